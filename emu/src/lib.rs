//! An emulator for Arm Cortex-M55/M85 with an Ethos-U NPU.
//!
//! As a library it runs firmware under `cargo test`:
//!
//! ```
//! # fn main() -> Result<(), emu::Error> {
//! let mut board = emu::Firmware::new("../firmware-tests/runner/corstone320.elf").platform("corstone320").start()?;
//! board.run_until_symbol("check_scores")?;
//! assert_eq!(board.read("scores")?, board.read("model_expected")?);
//! board.run_until_output("PASS")?;
//! assert!(board.run().is_success());
//! # Ok(())
//! # }
//! ```
// Only the AArch64 core, which needs Unicorn, uses the GIC and some other shared parts.
#![cfg_attr(not(feature = "unicorn"), allow(dead_code, unused_imports))]

#[cfg_attr(not(feature = "unicorn"), path = "a64/absent.rs")]
mod a64;
mod api;
mod bus;
mod cli;
mod cpu;
mod devices;
mod diagnose;
mod diagnostic;
mod digest;
#[cfg(target_os = "linux")]
mod direct_drive;
mod files;
mod flow;
#[cfg(test)]
mod fuzz;
mod gdb;
mod host;
mod image;
mod json;
mod machine;
mod model;
mod npu_outcome;
mod npu_view;
mod platform;
mod profile;
mod report;
mod semihosting;
mod session;
mod stop;
mod table;
mod trace;
mod units;

pub use api::{Emulator, Error, Firmware, Verdict};
// Only for the `emu` binary. It is no part of the library's interface.
#[doc(hidden)]
pub use cli::main as command_line_main;
