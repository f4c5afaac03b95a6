//! The options that connect the board's virtual interfaces to the host.

use std::path::PathBuf;

use emu_base::Error;
use emu_base::files::InputFile;
use emu_machine::host::ScriptsConfig;
use emu_machine::host::network::{Forward, Reach, Subnet};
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
    /// Turn on VSocket and Ethernet, for loopback; REACH adds addresses, ranges, `dns` or `any`
    #[arg(long, value_name = "REACH", num_args = 0..=1, require_equals = true, default_missing_value = "loopback")]
    network: Option<Reach>,
    /// Lead a TCP port of loopback to one of the firmware's, over Ethernet
    #[arg(long, value_name = "PORT=GUEST_PORT")]
    forward: Vec<Forward>,
    /// The private network behind the Ethernet chip [default: 172.20.51.0/24]
    #[arg(long, value_name = "RANGE")]
    subnet: Option<Subnet>,
}

impl VirtualIoOptions {
    pub fn apply(&self, config: &mut Config) -> Result<(), Error> {
        config.scripts = ScriptsConfig {
            folder: self.scripts.clone(),
            folder_may_be_missing: false,
            allows_platform_scripts: self.allow_scripts,
            python: environment::python(),
            ..ScriptsConfig::default()
        };
        config.audio_input = self.audio_in.as_ref().map(InputFile::at);
        config.network.reach = match &self.network {
            Some(reach) => Some(reach.clone()),
            None => environment::network()?,
        };
        if config.network.reach.is_none() && (self.subnet.is_some() || !self.forward.is_empty()) {
            return Err(Error::usage("--forward and --subnet need the network, which is off", "add --network"));
        }
        config.network.subnet = self.subnet.unwrap_or_default();
        config.network.forwards.clone_from(&self.forward);
        Ok(())
    }
}
