//! Runs the program, and gathers what the device says meanwhile.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use npu_model::{Options, Recording, Variant};

use super::DirectDrive;
use crate::cli::named_files::{NamedFiles, Use};
use crate::cli::{Failure, Outcome, terminal};
use crate::diagnostic::Diagnostic;
use crate::direct_drive::{self, Event, Interface, Settings};
use crate::files;
use crate::npu_outcome::NpuTotals;
use crate::npu_view::{Dump, operation_table};
use crate::report::{NpuReport, Report};
use crate::session::status;

const MAX_FINDINGS: usize = 100;

#[derive(Default)]
struct Log {
    findings: Vec<Diagnostic>,
    totals: NpuTotals,
    last_variant: Option<Variant>,
    dump: Option<Dump>,
    stats: bool,
}

impl Log {
    fn add(&mut self, event: Event) {
        match event {
            Event::Finding(finding) => self.show(finding),
            Event::Job(variant, job) => {
                self.last_variant = Some(variant);
                self.totals.add(&job);
                self.dump.iter_mut().for_each(|dump| dump.add(&job));
                if self.stats {
                    terminal::say(format_args!(
                        "inference {} on {variant}\n{}",
                        self.totals.jobs,
                        operation_table(&job)
                    ));
                }
            }
        }
    }

    /// A program that repeats a mistake is told once.
    fn show(&mut self, finding: Diagnostic) {
        if self.findings.len() < MAX_FINDINGS
            && !self.findings.contains(&finding)
            && !finding.is_silenced_by_environment()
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
        self.run().map_err(|failure| failure.reported_to(self.report.as_deref()))
    }

    fn interface(&self) -> Result<Interface, Failure> {
        let Some(path) = &self.uapi else { return Ok(Interface::built_in()) };
        Interface::parse(&files::read_text(path)?).map_err(|problem| {
            let help =
                "give uapi/ethosu.h of Arm's Linux driver stack, in a release that has ETHOSU_UAPI_NETWORK_USER_BUFFER";
            Failure::new(format_args!("cannot serve the interface in {}: {problem}\n  help: {help}", path.display()))
        })
    }

    fn run(&self) -> Outcome {
        let interface = self.interface()?;
        self.report.iter().try_for_each(|path| files::check_writable(path))?;
        let dump = self.dump_ops.as_deref().map(Dump::create).transpose()?;
        let mut options = Options::default();
        options.threads = self.threads.map_or(0, usize::from);
        options.recording = if dump.is_some() { Recording::Outputs } else { Recording::Off };
        let mut log = Log { dump, stats: self.stats, ..Log::default() };
        for member in interface.unknown_members() {
            log.show(Diagnostic::warning(
                "direct-drive-uapi",
                format!("{member} is not modelled, and is ignored or 0"),
            ));
        }

        // The terminal sends Ctrl-C to the program too, which decides what it means. It may be a debugger.
        ctrlc::set_handler(|| {}).ok();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let settings = Settings { interface, npu: self.npu, memory: self.memory, options };
        let ended = direct_drive::run(command, settings, |event| log.add(event))?;
        let mut status = ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        if ended.signal().is_some() {
            log.show(Diagnostic::error("signal", format!("the program was ended by {ended}")));
        }
        match log.dump.take().map(Dump::finish) {
            Some(Ok(Some(warning))) => log.show(warning),
            Some(Err(error)) => {
                log.show(Diagnostic::error("host-failure", error.to_string()));
                status = if status == 0 { status::HOST_FAILURE } else { status };
            }
            _ => {}
        }
        if let Some(path) = &self.report {
            let mut report = Report::new(if ended.code().is_some() { "exit" } else { "signal" }, status, &log.findings);
            if let Some(variant) = log.last_variant.or(self.npu) {
                report.npu = NpuReport::new(variant, log.totals);
            }
            report.write(path).map_err(|error| Failure::from(error).with_status(status::HOST_FAILURE))?;
        }
        Ok(status)
    }
}
