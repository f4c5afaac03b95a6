//! `emu npu`: a compiled model on the NPU alone, with no firmware.

mod compare;
mod disasm;
mod info;
mod options;
mod run;

use std::path::PathBuf;

use emu_base::finding::{Finding, Findings};
use emu_models::operations::first_difference;
pub use options::{LayerOptions, memory_profile};

use super::{Outcome, environment, terminal};

/// Run and inspect a compiled model on the NPU, with no firmware
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emu npu run model_vela.tflite --input input.npy --output output.npy")]
pub struct NpuCommand {
    #[command(subcommand)]
    command: NpuSubcommand,
}

#[derive(clap::Subcommand)]
enum NpuSubcommand {
    Run(run::NpuRunCommand),
    Compare(compare::NpuCompareCommand),
    Info(info::InfoCommand),
    Disasm(disasm::Disasm),
    /// Find the first operation at which two dumps from --dump-ops differ
    #[command(
        after_help = "Exit status:\n  0 if they are equal, 1 if they differ, 2 if one cannot be read\n\nExample:\n  emu npu diff good-ops bad-ops"
    )]
    Diff {
        /// A directory that --dump-ops wrote
        first: PathBuf,
        /// Another such directory
        second: PathBuf,
    },
}

impl NpuCommand {
    pub fn execute(self) -> Outcome {
        match self.command {
            NpuSubcommand::Run(run) => run.execute(),
            NpuSubcommand::Compare(compare) => compare.execute(),
            NpuSubcommand::Info(info) => info.execute(),
            NpuSubcommand::Disasm(disasm) => disasm.execute(),
            NpuSubcommand::Diff { first, second } => match first_difference([&first, &second])? {
                Ok(count) => terminal::print(format_args!("all {count} operations are equal\n")).map(|()| 0),
                Err(difference) => terminal::print(difference).map(|()| 1),
            },
        }
    }
}

fn say_warnings(warnings: &[Finding]) {
    let mut findings = Findings::allowing(&environment::allowed_findings());
    findings.extend(warnings.iter().cloned());
    terminal::say_findings(findings.all());
}
