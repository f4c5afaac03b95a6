//! Where a run's instructions, cycles and memory went.
//!
//! - [`Profiler`] follows a [`emu_machine::machine::flow::Flow`] while the firmware runs.
//! - [`Profile`] is what it found, with the firmware's names; its [`Figures`] are what reports hold.
//! - `show` writes that in each format, and [`Comparison`] sets several beside each other.
//!
//! Only `target` knows a core.

mod annotate;
mod compare;
mod counts;
mod figures;
mod follow;
mod gather;
mod memory;
mod npu;
mod program;
mod savings;
mod session;
pub mod show;
mod source;
mod stack_moves;
mod target;
pub(crate) mod threads;

pub use compare::{Build, Comparison, Gates, Output, Threshold};
pub use figures::Figures;
pub use follow::Profiler;
pub use gather::{Detail, Profile};
pub use program::Phase;
