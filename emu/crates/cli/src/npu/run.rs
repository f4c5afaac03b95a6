//! `emu npu run`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use emu_base::Cutoff;
use emu_base::files::{self, InputFile};
use emu_models::inference::{InferenceConfig, LoadedModel};
use emu_models::model::runner::MemoryMode;
use emu_models::operations::{OperationDump, operation_table};
use emu_models::tensor_file;
use emu_session::report::Report;
use npu_model::{MemoryTiming, Recording};

use crate::failure::{as_host_failure, reported_to};
use crate::named_files::{NamedFiles, Use};
use crate::{Outcome, environment, supervise, terminal};

const EXAMPLES: &str = "\
Examples:
  emu npu run model_vela.tflite --input image.npy --output scores.npy
  emu npu run model.pte --stats --memory u85-mid

Exit status:
  0 done; 2 bad usage or input; 122 output cannot be written; 123 an NPU fault; 124 it reached a limit;
  125 it needs something that is not modelled";

/// Run a compiled model, on the NPU that its file names
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct NpuRunCommand {
    /// A .tflite or .npz file from Vela, or a .pte file from ExecuTorch
    model: PathBuf,
    /// A raw or .npy file for each input, in order; with none, the inputs are zeros
    #[arg(long, short, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// A raw or .npy file for each output, in order; with none, the first values are shown
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Use at most N host threads [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Run N whole inferences, each from the model's first state
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    repeat: u64,
    /// Show each operation's estimated cycles, its beats and what bounds it
    #[arg(long)]
    stats: bool,
    /// The memory system that the cycle estimate assumes [default: the one typical of the NPU]
    #[arg(long, value_name = "PROFILE", value_parser = memory_profile())]
    memory: Option<MemoryTiming>,
    /// The memory mode that the model was compiled for [default: dedicated-sram if it has a fast scratch area, else shared-sram]
    #[arg(long, value_name = "MODE")]
    memory_mode: Option<MemoryModeName>,
    /// Compute with the plain reference kernels, which give the same bytes slowly
    #[arg(long)]
    reference: bool,
    /// Save each operation's output and the address ranges that it used
    #[arg(long, value_name = "DIRECTORY")]
    dump_ops: Option<PathBuf>,
    /// Write the result, counts, operations and findings as JSON, also when the run fails
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MemoryModeName {
    /// Everything is in SRAM
    SramOnly,
    /// The stream and the constants are in external memory, and the scratch area is in SRAM
    SharedSram,
    /// Only the fast scratch area is in SRAM
    DedicatedSram,
}

impl From<MemoryModeName> for MemoryMode {
    fn from(name: MemoryModeName) -> Self {
        match name {
            MemoryModeName::SramOnly => Self::SramOnly,
            MemoryModeName::SharedSram => Self::SharedSram,
            MemoryModeName::DedicatedSram => Self::DedicatedSram,
        }
    }
}

pub fn memory_profile() -> impl TypedValueParser<Value = MemoryTiming> {
    let profiles = || MemoryTiming::PROFILES.iter();
    PossibleValuesParser::new(profiles().map(|profile| profile.0))
        .map(move |name| profiles().find(|profile| profile.0 == name).map(|profile| profile.1).unwrap_or_default())
}

impl NpuRunCommand {
    pub fn execute(self) -> Outcome {
        let files = NamedFiles::default().with(Use::Read, self.input.iter().chain([&self.model]));
        files.with(Use::Written, self.output.iter().chain(&self.report)).check()?;
        reported_to(self.report.as_deref(), self.run())
    }

    fn config(&self) -> InferenceConfig {
        InferenceConfig {
            threads: self.threads.map_or(0, usize::from),
            reference_kernels: self.reference,
            memory: self.memory,
            memory_mode: self.memory_mode.map(MemoryMode::from),
            recording: match self.dump_ops {
                Some(_) => Recording::Outputs,
                None if self.stats || self.report.is_some() => Recording::Operations,
                None => Recording::Off,
            },
            allowed: environment::allowed_findings(),
        }
    }

    fn run(&self) -> Outcome {
        let mut model = LoadedModel::open(&InputFile::at(&self.model), self.config())?;
        model.check_output_files(&self.output)?;
        let inputs = model.read_inputs(&self.input)?;
        for path in self.output.iter().chain(&self.report) {
            files::check_writable(path)?;
        }
        let dump = self.dump_ops.as_deref().map(OperationDump::create).transpose()?;

        let mut inference = model.infer(&inputs, self.repeat, Cutoff::new(None, supervise::ctrl_c()))?;

        model.write_files(&mut inference, &self.output, dump);
        terminal::say_findings(inference.findings.all());
        if let Some(path) = &self.report {
            Report::of_inference(&inference).write(path).map_err(as_host_failure)?;
        }
        if self.stats {
            terminal::print(operation_table(&inference.job))?;
        } else if self.output.is_empty() {
            for (index, (tensor, bytes)) in model.outputs.iter().zip(&inference.outputs).enumerate() {
                terminal::print(tensor_file::preview(index, tensor, bytes))?;
            }
        }
        Ok(inference.status)
    }
}
