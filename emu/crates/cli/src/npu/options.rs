//! The options that say which model is meant, and what runs it.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use emu_base::Error;
use emu_base::files::InputFile;
use emu_models::inference::InferenceConfig;
use emu_models::model::runner::MemoryMode;
use emu_models::model::{ModelSource, system};
use emu_models::operations::Layers;
use emu_session::runner::RunnerConfig;
use npu_model::{MemoryTiming, Recording};

use crate::options::SilenceOptions;

#[derive(clap::Args)]
pub struct ProgramOptions {
    /// The method of an ExecuTorch program [default: forward]
    #[arg(long, value_name = "NAME")]
    pub method: Option<String>,
    /// A .ptd file with data that an ExecuTorch program leaves out; may be repeated
    #[arg(long, value_name = "FILE")]
    pub external: Vec<PathBuf>,
}

impl ProgramOptions {
    pub fn source(&self, model: &Path) -> ModelSource {
        let external = self.external.iter().map(InputFile::at).collect();
        ModelSource { file: InputFile::at(model), method: self.method.clone(), external }
    }
}

#[derive(clap::Args)]
pub struct LayerOptions {
    /// Name the NPU's operations from Vela's debug database, MODEL_debug.xml; may be repeated, also for ExecuTorch's .tosa
    #[arg(long, value_name = "FILE")]
    pub debug_db: Vec<PathBuf>,
}

impl LayerOptions {
    pub fn read(&self) -> Result<Layers, Error> {
        Layers::read(&self.debug_db)
    }
}

#[derive(clap::Args)]
pub struct ExecutionOptions {
    #[command(flatten)]
    pub program: ProgramOptions,
    /// Run it in this firmware: Arm's inference runner, or ExecuTorch's semihosting one
    #[arg(long, value_name = "ELF")]
    runner: Option<PathBuf>,
    /// The runner's platform [default: the one that it fits]
    #[arg(long, value_name = "NAME", requires = "runner")]
    platform: Option<PathBuf>,
    /// Use at most N host threads [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// The memory system that the cycle estimate assumes [default: the one that a .pte records, else the one typical of the NPU]
    #[arg(long, value_name = "PROFILE", value_parser = memory_profile())]
    memory: Option<MemoryTiming>,
    /// The memory mode that the model was compiled for [default: the one that a .pte records, else dedicated-sram if it has a fast scratch area, else shared-sram]
    #[arg(long, value_name = "MODE")]
    memory_mode: Option<MemoryModeName>,
    #[command(flatten)]
    layers: LayerOptions,
    #[command(flatten)]
    silence: SilenceOptions,
}

impl ExecutionOptions {
    pub fn files_read(&self) -> impl Iterator<Item = &PathBuf> {
        self.program.external.iter().chain(&self.runner).chain(&self.platform).chain(&self.layers.debug_db)
    }

    pub fn runner(&self) -> Option<RunnerConfig> {
        let firmware = InputFile::at(self.runner.as_ref()?);
        Some(RunnerConfig { firmware, platform: self.platform.clone() })
    }

    pub fn config(&self, recording: Recording) -> Result<InferenceConfig, Error> {
        Ok(InferenceConfig {
            threads: self.threads.map_or(0, usize::from),
            memory: self.memory,
            memory_mode: self.memory_mode.map(MemoryMode::from),
            recording,
            layers: self.layers.read()?,
            allowed: self.silence.allowed(),
            ..InferenceConfig::default()
        })
    }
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
    PossibleValuesParser::new(MemoryTiming::PROFILES.iter().map(|profile| profile.0))
        .map(|name| system::profile(&name).unwrap_or_default())
}
