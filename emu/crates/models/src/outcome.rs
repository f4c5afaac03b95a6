//! What NPU jobs came to, with or without a machine around them: their totals, and what was wrong with them as findings.

use std::ops::AddAssign;

use emu_base::finding::{Code, Finding, Severity};
use npu_model::{Beats, Fault, FaultKind, Hazard, Job, Violation, ViolationKind};
use serde::{Deserialize, Serialize};

/// What all jobs add up to.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NpuTotals {
    pub jobs: u64,
    /// Jobs that ended in an error.
    pub faults: u64,
    pub macs: u64,
    /// An estimate.
    pub active_cycles: u64,
    pub beats: Beats,
}

impl NpuTotals {
    pub fn add(&mut self, job: &Job) {
        self.jobs += 1;
        self.faults += u64::from(job.fault.is_some());
        self.macs += job.macs;
        self.active_cycles = self.active_cycles.saturating_add(job.cycles);
        self.beats += job.beats;
    }
}

impl AddAssign for NpuTotals {
    fn add_assign(&mut self, other: Self) {
        self.jobs += other.jobs;
        self.faults += other.faults;
        self.macs += other.macs;
        self.active_cycles = self.active_cycles.saturating_add(other.active_cycles);
        self.beats += other.beats;
    }
}

/// The rules that it breaks and its hazards, then its fault.
pub fn job_findings(job: &Job) -> impl Iterator<Item = Finding> {
    stream_findings(job).chain(job.fault.iter().map(fault_finding))
}

/// What is wrong with a job's stream, though it did not stop the model.
pub fn stream_findings(job: &Job) -> impl Iterator<Item = Finding> {
    job.violations.iter().map(violation_finding).chain(job.hazards.iter().map(hazard_finding))
}

fn violation_finding(violation: &Violation) -> Finding {
    let code = match violation.kind {
        ViolationKind::Unwritten => Code::NpuUnwritten,
        ViolationKind::BlockDependency => Code::NpuBlockdep,
        _ => Code::NpuIllegal,
    };
    let mut finding = Finding::warning(code, violation.to_string());
    if violation.count > 1 {
        finding = finding.note(format!("the job does this {} times", violation.count));
    }
    let mut help = match violation.mended_in {
        Some(version) => format!("compile the model with Vela {version} or later"),
        None => "compile the model with the newest Vela, and check that nothing overwrote it".to_owned(),
    };
    if violation.fails_on_fvp {
        finding.severity = Severity::Error;
        finding = finding.note("Arm's FVP is known to give wrong results for this");
        help += &format!("; to go on with the results that were meant, allow {code} with --allow or EMU_ALLOW");
    } else {
        finding = finding.note("the results here are those that were meant; hardware may give others");
    }
    finding.help(help)
}

pub fn hazard_finding(hazard: &Hazard) -> Finding {
    Finding::warning(Code::NpuHazard, hazard.to_string())
        .note("the results here are those of running the commands in order; hardware may give others")
        .help("if Vela made this stream, check that its regions do not overlap in memory")
}

pub fn fault_finding(fault: &Fault) -> Finding {
    let (code, help) = match fault.kind {
        FaultKind::Cancelled => {
            return Finding::error(Code::Interrupted, format!("the run was interrupted in {fault}"));
        }
        FaultKind::Bus => {
            (Code::NpuBusError, "keep the model and its arena in memory that the NPU can reach, at their full size")
        }
        FaultKind::Misaligned => (Code::NpuMisaligned, "align the model and its arena to 16 bytes"),
        FaultKind::Weights => {
            (Code::NpuBadWeights, "check that nothing overwrote the model, and that it is compiled for this NPU")
        }
        FaultKind::Data => (Code::NpuBadData, "check the model's inputs: an index or a divisor is illegal"),
        FaultKind::Limit => (Code::NpuLimit, "check the stream's loops and sizes with `emu npu disasm`"),
        FaultKind::Unsupported => {
            (Code::NpuUnmodelled, "Vela 5.2 never asks for this; if it made the stream, the stream is damaged")
        }
        _ => (Code::NpuBadStream, "check that nothing overwrote the model, and look at it with `emu npu disasm`"),
    };
    Finding::error(code, format!("the NPU stopped: {fault}")).help(help)
}
