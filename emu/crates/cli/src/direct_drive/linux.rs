//! Runs the program, and gathers what the device says meanwhile.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use emu_base::finding::{Code, Finding};
use emu_base::{Error, StopReason, files, status};
use emu_direct_drive::{DeviceEvent, Interface, Settings};
use emu_models::operations::{OperationDump, StreamLayers, operation_table};
use emu_models::outcome::NpuTotals;
use emu_session::report::{NpuReport, Report};
use npu_model::{Options, Recording, Variant};

use super::DirectDrive;
use crate::failure::{as_host_failure, reported_to};
use crate::named_files::{NamedFiles, Use};
use crate::{Outcome, environment, terminal};

const MAX_FINDINGS: usize = 100;

#[derive(Default)]
struct Log {
    findings: Vec<Finding>,
    totals: NpuTotals,
    last_variant: Option<Variant>,
    dump: Option<OperationDump>,
    stats: bool,
    allowed: Vec<Code>,
}

impl Log {
    fn add(&mut self, event: DeviceEvent) {
        match event {
            DeviceEvent::Finding(finding) => self.show(finding),
            DeviceEvent::Job(variant, job) => {
                self.last_variant = Some(variant);
                self.totals.add(&job);
                if let Some(dump) = &mut self.dump {
                    dump.add(&job, &StreamLayers::default());
                }
                if self.stats {
                    terminal::say(format_args!(
                        "inference {} on {variant}\n{}",
                        self.totals.jobs,
                        operation_table(&job, &StreamLayers::default())
                    ));
                }
            }
        }
    }

    /// A program that repeats a mistake is told once.
    fn show(&mut self, finding: Finding) {
        if self.findings.len() < MAX_FINDINGS
            && !self.findings.contains(&finding)
            && !self.allowed.contains(&finding.code)
        {
            terminal::say(&finding);
            self.findings.push(finding);
        }
    }
}

impl DirectDrive {
    pub fn execute(self) -> Outcome {
        let files = NamedFiles::default().with(Use::Read, &self.command).with(Use::Read, &self.uapi);
        files.with(Use::Written, &self.report).check()?;
        reported_to(self.report.as_deref(), self.run())
    }

    fn interface(&self) -> Result<Interface, Error> {
        let Some(path) = &self.uapi else { return Ok(Interface::built_in()) };
        Interface::parse(&files::read_text(path)?).map_err(|problem| {
            let help =
                "give uapi/ethosu.h of Arm's Linux driver stack, in a release that has ETHOSU_UAPI_NETWORK_USER_BUFFER";
            Error::usage(format!("cannot serve the interface in {}: {problem}", path.display()), help)
        })
    }

    fn run(&self) -> Outcome {
        let interface = self.interface()?;
        if let Some(path) = &self.report {
            files::check_writable(path)?;
        }
        let dump = self.dump_ops.as_deref().map(OperationDump::create).transpose()?;
        let mut options = Options::default();
        options.threads = self.threads.map_or(0, usize::from);
        options.recording = if dump.is_some() { Recording::Outputs } else { Recording::Off };
        let mut log = Log { dump, stats: self.stats, allowed: environment::allowed_findings(), ..Log::default() };
        for member in interface.unknown_members() {
            log.show(Finding::warning(Code::DirectDriveUapi, format!("{member} is not modelled, and is ignored or 0")));
        }

        // The terminal sends Ctrl-C to the program too, which decides what it means. It may be a debugger.
        ctrlc::set_handler(|| {}).ok();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let settings = Settings { interface, npu: self.npu, memory: self.memory, options };
        let ended = emu_direct_drive::run(command, settings, |event| log.add(event))?;
        let mut status = ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        if ended.signal().is_some() {
            log.show(Finding::error(Code::Signal, format!("the program was ended by {ended}")));
        }
        match log.dump.take().map(OperationDump::finish) {
            Some(Ok(Some(warning))) => log.show(warning),
            Some(Err(error)) => {
                log.show(error.to_host_failure());
                status = if status == 0 { status::HOST_FAILURE } else { status };
            }
            _ => {}
        }
        if let Some(path) = &self.report {
            let mut report = Report::new(
                if ended.code().is_some() { StopReason::Exit } else { StopReason::Signal },
                status,
                &log.findings,
            );
            if let Some(variant) = log.last_variant.or(self.npu) {
                report.npu = NpuReport::new(variant, log.totals);
            }
            report.write(path).map_err(as_host_failure)?;
        }
        Ok(status)
    }
}
