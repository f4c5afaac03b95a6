//! The `profile` part of a report. Fields are only ever added, and `emu compare` reads them back.
//!
//! The core's cycles are estimates, and are there only if they were asked for.

use emu_machine::cpu::timing::Cycles;
use emu_models::operations::BeatsReport;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Figures {
    pub helium_instructions: u64,
    pub phases: Vec<PhaseFigures>,
    /// Those that ran, with the most cycles, or else instructions, of their own first.
    pub functions: Vec<FunctionFigures>,
    /// False if there were too many chains of calls, so that some totals lack their deepest callees.
    pub totals_are_complete: bool,
    /// The one in use at reset comes first.
    pub stacks: Vec<StackFigures>,
    /// Those of an RTOS, with the busiest first.
    #[serde(default)]
    pub threads: Vec<ThreadFigures>,
    pub heap: Option<HeapFigures>,
    pub sizes: Sizes,
    pub npu_jobs: Vec<JobFigures>,
    pub outputs: OutputDigests,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub savings: Vec<SavingFigures>,
}

/// Cycles that a small change may win back.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavingFigures {
    pub kind: String,
    pub cycles: u64,
    pub advice: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PhaseFigures {
    pub name: String,
    pub instructions: u64,
    /// An estimate, for the jobs that started in it.
    pub npu_cycles: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_by_cause: Option<Cycles>,
    /// Its virtual time: the cycles, and the sleep in which the core waits for the NPU or anything else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FunctionFigures {
    pub name: String,
    pub address: Option<u32>,
    pub calls: u64,
    pub self_instructions: u64,
    pub total_instructions: u64,
    /// Among its own.
    pub helium_instructions: u64,
    pub callees: Vec<CalleeFigures>,
    pub inlined: Vec<InlinedFigures>,
    pub lines: Vec<LineFigures>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_cycles: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_cycles: Option<u64>,
    /// Of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_by_cause: Option<Cycles>,
    /// Only if it was to be annotated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listing: Vec<InstructionFigures>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct InstructionFigures {
    pub address: u32,
    pub text: String,
    pub runs: u64,
    pub cycles: u64,
    pub cycles_by_cause: Cycles,
    /// Whether its row of the core's table is `documented`, `measured` or `assumed`.
    pub rule: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CalleeFigures {
    pub name: String,
    pub total_instructions: u64,
}

/// The part of a function's own instructions that came from one chain of inlined calls.
#[derive(Clone, Serialize, Deserialize)]
pub struct InlinedFigures {
    /// Outermost first.
    pub frames: Vec<String>,
    pub instructions: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LineFigures {
    pub file: String,
    pub line: u32,
    pub instructions: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_by_cause: Option<Cycles>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StackFigures {
    pub name: String,
    pub top: u32,
    pub peak_bytes: u64,
    pub size: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ThreadFigures {
    pub name: String,
    /// Without those of handlers.
    pub instructions: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HeapFigures {
    pub peak_bytes: u64,
    pub size: Option<u64>,
    /// `sbrk` or `written`.
    pub method: String,
}

/// The bytes of each kind of section.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sizes {
    pub code: u64,
    pub constants: u64,
    pub data: u64,
    pub zeroed: u64,
}

/// A command stream. All but `runs` is of its first run.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobFigures {
    pub stream_address: u64,
    pub runs: u64,
    pub estimated_cycles: u64,
    pub macs: u64,
    /// The share of the MAC units' time that went into those, from 0 to 1.
    pub mac_use: f64,
    pub operations: Vec<OperationFigures>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OperationFigures {
    pub offset: u32,
    pub name: String,
    pub layer: Option<String>,
    pub output_shape: [usize; 3],
    pub estimated_start_cycle: u64,
    pub estimated_cycles: u64,
    pub macs: u64,
    pub mac_use: f64,
    pub beats: BeatsReport,
    pub bound: String,
}

/// Enough to tell whether two runs gave the same.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OutputDigests {
    pub console: String,
    /// One for each `--dump`.
    pub dumps: Vec<String>,
}
