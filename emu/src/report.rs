//! The JSON that `--report` writes.

use std::path::Path;

use npu_model::Variant;
use serde::Serialize;

use crate::devices::ethos_u::EthosU;
use crate::diagnostic::Diagnostic;
use crate::files::FileError;
use crate::json::{self, BeatsReport, FORMAT};
use crate::npu_outcome::NpuTotals;
use crate::npu_view::OperationReport;
use crate::profile::Figures;
use crate::session::{Session, Verdict, status};
use crate::stop::Stop;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    stop: StopReport,
    pub cpu: CpuReport,
    pub npu: NpuReport,
    diagnostics: Vec<DiagnosticReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Figures>,
}

#[derive(Serialize)]
struct StopReport {
    reason: &'static str,
    /// The firmware's own code in full if it ended itself, and otherwise the same as `status`.
    exit_code: i32,
    status: u8,
}

#[derive(Default, Serialize)]
pub struct CpuReport {
    pub instructions: u64,
    simulated_seconds: f64,
}

#[derive(Default, Serialize)]
pub struct NpuReport {
    pub variant: Option<String>,
    pub jobs: u64,
    pub macs: u64,
    /// An estimate.
    pub active_cycles: u64,
    pub beats: BeatsReport,
    /// Those of the last job, from `emu npu run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operations: Option<Vec<OperationReport>>,
}

impl NpuReport {
    pub fn new(variant: Variant, NpuTotals { jobs, macs, active_cycles, beats, .. }: NpuTotals) -> Self {
        Self { variant: Some(variant.to_string()), jobs, macs, active_cycles, beats: beats.into(), operations: None }
    }
}

#[derive(Serialize)]
struct DiagnosticReport {
    code: &'static str,
    severity: &'static str,
    message: String,
    notes: Vec<String>,
    help: Option<String>,
}

impl Report {
    /// A report with no counts.
    pub fn new(reason: &'static str, status: u8, diagnostics: &[Diagnostic]) -> Self {
        let diagnostic = |Diagnostic { code, severity, message, notes, help }| DiagnosticReport {
            code,
            severity: severity.name(),
            message,
            notes,
            help,
        };
        Self {
            format: FORMAT,
            platform: None,
            stop: StopReport { reason, exit_code: status.into(), status },
            cpu: CpuReport::default(),
            npu: NpuReport::default(),
            diagnostics: diagnostics.iter().cloned().map(diagnostic).collect(),
            profile: None,
        }
    }

    /// For a run that could not start.
    pub fn of_bad_input(problem: &Diagnostic) -> Self {
        Self::new("bad-input", status::BAD_INPUT, std::slice::from_ref(problem))
    }

    pub fn of_run(session: &Session, verdict: &Verdict) -> Self {
        let mut report = Self::new(reason(&verdict.stop), verdict.status, &verdict.diagnostics);
        if let Stop::Exit { code, .. } = verdict.stop {
            report.stop.exit_code = code;
        }
        let cpu = &session.machine.cpu;
        let simulated_seconds = cpu.now() as f64 / cpu.config.clock_hz as f64;
        report.platform = Some(session.platform.name.clone());
        report.cpu = CpuReport { instructions: cpu.instructions, simulated_seconds };
        if let Some(npu) = session.machine.bus.devices::<EthosU>().next() {
            report.npu = NpuReport::new(npu.variant(), npu.totals());
        }
        report
    }

    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        json::write(path, self)
    }
}

fn reason(stop: &Stop) -> &'static str {
    match stop {
        Stop::Exit { .. } => "exit",
        Stop::Lockup => "lockup",
        Stop::Diagnosed => "fault",
        Stop::Asleep => "endless-sleep",
        Stop::Spinning => "endless-loop",
        Stop::Unmodelled(_) => "unmodelled",
        Stop::InstructionLimit => "instruction-limit",
        Stop::CycleLimit => "simulated-time-limit",
        Stop::Timeout => "timeout",
        Stop::Interrupted | Stop::Breakpoint | Stop::Paused => "interrupted",
        Stop::HostFailure(_) => "host-failure",
    }
}
