//! Finds the faults in an image's layout and start-up code, without running the rest of it.

use emu_base::finding::{Code, Finding, Severity};
use emu_base::{Error, StopReason};
use emu_machine::machine::{Engine, Limits};

use super::{Session, Setup};
use crate::config::{Config, ReplayConfig, SemihostingConfig};
use crate::diagnose::Scrutiny;
use crate::report::Report;

/// Start-up code that sleeps or polls is given up on after this many cycles.
const MAX_CYCLES: u64 = 1 << 28;

/// Only the images and the board count in `config`. The report's status is 1 if there is an error.
pub fn check(config: &Config) -> Result<Report, Error> {
    if config.snapshot.is_some() {
        return Err(Error::usage("a snapshot cannot be checked, since it is past reset", "check its image"));
    }
    // The firmware gets no input and no files, and its output is dropped.
    let sealed = Config {
        images: config.images.clone(),
        symbols: config.symbols.clone(),
        platform: config.platform.clone(),
        npu: config.npu,
        vector_table: config.vector_table.clone(),
        may_overhang: true,
        engine: Engine::Interp,
        scrutiny: Scrutiny::StartUp,
        replay: ReplayConfig::OFF,
        semihosting: Some(SemihostingConfig::default()),
        ..Config::default()
    };
    let setup = Setup::new(&sealed)?;
    let platform = setup.platform.name.clone();
    let mut findings = setup.platform.warnings.clone();
    findings.extend(setup.layout_findings(&[]));
    findings.extend(setup.npu_mismatches());
    // Code that cannot start has no start-up to watch.
    let is_fatal =
        |finding: &Finding| is_error(finding) && matches!(finding.code, Code::WrongCore | Code::VectorTableMissing);
    if !findings.iter().any(is_fatal) {
        findings.extend(start_up_errors(Session::with_setup(&sealed, setup)?));
    }

    findings.retain(|finding| !config.allowed.contains(&finding.code));
    let status = findings.iter().any(is_error).into();
    Ok(Report { platform: Some(platform), ..Report::new(StopReason::Checked, status, &findings) })
}

fn is_error(finding: &Finding) -> bool {
    finding.severity == Severity::Error
}

fn start_up_errors(mut session: Session) -> Vec<Finding> {
    session.machine.bus.signals.findings.replace([]);
    session.run(&Limits { cycles: Some(MAX_CYCLES), ..Limits::default() }, &mut []);
    session.findings().all().iter().filter(|finding| is_error(finding)).cloned().collect()
}
