//! The options that connect the board's virtual interfaces to the host.

use std::path::PathBuf;

use emu_base::files::InputFile;
use emu_machine::host::ScriptsConfig;
use emu_session::Config;

use super::environment;

#[derive(Clone, clap::Args)]
pub struct VirtualIoOptions {
    /// Run Arm's Python scripts for VSI and VIO from this folder
    #[arg(long, value_name = "DIRECTORY")]
    scripts: Option<PathBuf>,
    /// Let the Python files that the platform file names run
    #[arg(long)]
    allow_scripts: bool,
    /// Feed the audio input, the first VSI, from a WAV file
    #[arg(long, value_name = "FILE")]
    pub audio_in: Option<PathBuf>,
}

impl VirtualIoOptions {
    pub fn apply(&self, config: &mut Config) {
        config.scripts = ScriptsConfig {
            folder: self.scripts.clone(),
            folder_may_be_missing: false,
            allows_platform_scripts: self.allow_scripts,
            python: environment::python(),
        };
        config.audio_input = self.audio_in.as_ref().map(InputFile::at);
    }
}
