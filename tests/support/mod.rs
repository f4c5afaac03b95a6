//! What the integration tests share: finding tools and data, building firmware, running programs.
//!
//! A function that needs something which may be missing returns `None` after saying so, and the test
//! returns early. With `EMU_TEST_REQUIRE_TOOLS=1` a missing tool fails the test instead.

mod firmware;
mod process;
mod tools;

pub use firmware::{Build, Toolchain, keep, prebuilt, scenario, zephyr_like};
pub use process::{Outcome, Program, emu, engines, qemu, test_engines};
pub use tools::{arm_runner, cmsis_dsp, corpus, root, tool};
