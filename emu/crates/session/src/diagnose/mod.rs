//! Says why firmware fails, in its own section, symbol and source names.
//!
//! - `check` finds faults in the layout, and in what start-up code does with it.
//! - `run` notices that a run can never end, and explains how it stopped.
//! - `origin` follows a bad value back while a failed run is replayed.
//! - `sanitize` checks every access.
//! - `aarch64` has what an AArch64 core needs in place of the last two.
//! - `stages` knows which images are alive, `threads` and `census` what an RTOS is doing, and `deadlocks` what it
//!   never will.
//! - `checks` follows a run with them all.

#[cfg(feature = "unicorn")]
mod aarch64;
mod areas;
mod backtrace;
mod census;
mod check;
mod checks;
mod control_flow;
mod core_registers;
mod deadlocks;
mod firmware;
pub mod map;
mod npu;
mod npu_driver;
mod npu_extents;
pub(crate) mod operands;
pub(crate) mod origin;
mod ranges;
mod run;
mod sanitize;
mod scrutiny;
mod sections;
pub(crate) mod stacks;
mod stages;
mod threads;

pub(crate) use census::lead_notes_with;
pub use check::{check_layout, is_about_the_image};
pub(crate) use checks::{Checks, ChecksState};
pub(crate) use deadlocks::deadlocks;
pub use firmware::FirmwareInfo;
pub(crate) use npu_driver::{driver_family, has_driver};
pub use run::{backtrace_lines, explain_fault};
pub(crate) use run::{exception_name, exit_functions, is_unrecovered, lockup_message};
pub use sanitize::next_obstacle;
pub use scrutiny::Scrutiny;
pub(crate) use sections::occupies_memory;

/// From here up LR and the PC hold an EXC_RETURN, an FNC_RETURN or LR's value at reset.
const NO_CODE_FROM: u32 = 0xF000_0000;
