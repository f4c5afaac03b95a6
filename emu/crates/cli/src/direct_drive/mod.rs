//! `emu direct-drive`. Every host has its options, and Linux has the rest.

use std::ffi::OsString;
use std::path::PathBuf;

use npu_model::{MemoryTiming, Variant};

use super::npu::memory_profile;

#[cfg(target_os = "linux")]
mod linux;

const EXAMPLES: &str = "\
Examples:
  emu direct-drive --uapi kernel/include/uapi/ethosu.h -- ./executor_runner --model_path model.pte
  emu direct-drive --npu ethos-u85-512 --stats --dump-ops dump -- ./client

Exit status:
  the program's own, or 128 plus the signal that ended it; 2 bad usage or input; 122 output cannot be written";

/// Run a Linux program that drives an Ethos-U through /dev/ethosu0
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct DirectDrive {
    /// The program, built for this host, and its arguments; put `--` first
    #[arg(required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// The NPU, such as ethos-u85-256 [default: the one that each network is compiled for]
    #[arg(long)]
    npu: Option<Variant>,
    /// Serve the driver version and layouts of this uapi/ethosu.h: the one that the program was built with
    #[arg(long, value_name = "HEADER")]
    uapi: Option<PathBuf>,
    /// Use at most N host threads for the NPU [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// The memory system that the cycle estimate assumes [default: the one typical of the NPU]
    #[arg(long, value_name = "PROFILE", value_parser = memory_profile())]
    memory: Option<MemoryTiming>,
    /// After each inference, show each operation's estimated cycles, its beats and what bounds it, on standard error
    #[arg(long)]
    stats: bool,
    /// Save each NPU operation's output and the address ranges that it used
    #[arg(long, value_name = "DIRECTORY")]
    dump_ops: Option<PathBuf>,
    /// Write the result, counts and findings as JSON, also when the run fails
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[cfg(not(target_os = "linux"))]
impl DirectDrive {
    pub fn execute(self) -> super::Outcome {
        let help = "use a Linux container or virtual machine, or run the model alone with `emu npu run`";
        Err(emu_base::Error::usage("Direct Drive serves a Linux device, so it needs Linux", help))
    }
}
