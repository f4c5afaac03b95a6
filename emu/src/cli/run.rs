//! `emu run`.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::named_files::Use;
use super::options::{MachineOptions, parse_listen_address};
use super::outputs::{OutputOptions, Outputs, note_failure};
use super::trace::TraceOptions;
use super::{Failure, Outcome, supervise, terminal};
use crate::machine::Observer;
use crate::npu_view::Dump;
use crate::session::Session;

const EXAMPLES: &str = "\
Examples:
  emu run firmware.elf --platform corstone320
  emu run runner.axf --data model.tflite@0x90000000 --data input.bin@0x92000000 --dump output.bin@0x93000000,1000
  emu run runner.elf -- -m model.pte -o out

Exit status:
  the firmware's own if it ends itself; 2 bad usage or input; 122 output cannot be written; 123 a fault;
  124 it can never go on, or reached a limit; 125 it needs something that is not modelled";

/// Run firmware from reset to its exit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// An ELF or Intel HEX image
    firmware: PathBuf,
    /// The firmware's command line, through semihosting; put `--` first
    guest_arguments: Vec<String>,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    outputs: OutputOptions,
    #[command(flatten)]
    trace: TraceOptions,
    /// Save each NPU operation's output and the address ranges that it used
    #[arg(long, value_name = "DIRECTORY")]
    dump_ops: Option<PathBuf>,
    /// Wait at reset for GDB, on this port of loopback or at ADDRESS:PORT; 0 takes a free port
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "1234", value_parser = parse_listen_address)]
    gdb: Option<SocketAddr>,
}

impl Run {
    pub fn execute(self) -> Outcome {
        let files = self.machine.named_files(&self.guest_arguments).with(Use::Read, [&self.firmware]);
        self.outputs.name_files(files).with(Use::Written, &self.trace.trace_file).check()?;
        let report = self.outputs.report.as_deref();
        let (mut session, outputs) = self.prepare().map_err(|failure| failure.reported_to(report))?;
        let dump = self.dump_ops.as_deref().map(Dump::create).transpose();
        let mut dump = dump.map_err(|error| Failure::from(error).reported_to(report))?;
        dump.iter().for_each(|dump| dump.attach(&mut session.machine.bus));
        let mut trace = self.trace.start(&session).map_err(|failure| failure.reported_to(report))?;
        let mut observers: Vec<&mut dyn Observer> = dump.iter_mut().map(|dump| dump as _).collect();
        observers.extend(trace.iter_mut().map(|trace| trace as &mut dyn Observer));
        let limits = self.machine.limits();
        if let Some(address) = self.gdb {
            supervise::debug(&mut session, address, &limits, &mut observers)
                .map_err(|failure| failure.reported_to(report))?;
        }
        let mut verdict = supervise::run(&mut session, &limits, &mut observers);
        self.trace.finish(trace, &mut verdict);
        if let Some(dump) = dump.filter(|_| !verdict.stop.cuts_output_short()) {
            note_failure(dump.finish().map(|warning| warning.iter().for_each(terminal::say)), &mut verdict);
        }
        outputs.write(&session, &mut verdict);
        Ok(verdict.status)
    }

    fn prepare(&self) -> Result<(Session, Outputs), Failure> {
        let session = self.machine.session(&self.firmware, &self.guest_arguments)?;
        let outputs = self.outputs.check(&session)?;
        Ok((session, outputs))
    }
}
