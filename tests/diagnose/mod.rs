//! `emu check`, `emu map`, the explanation of a failed run, `--sanitize` and the GDB server.

mod corpus;
mod gdb;
mod layouts;
mod memory;
mod npu_regions;
mod running;
mod start_up;

use std::io::Write;
use std::path::Path;

use crate::support::{Outcome, Program, emu};

fn on_300(subcommand: &str, image: &Path) -> Program {
    emu(subcommand).arg(image).args(["--platform", "corstone300"])
}

/// Runs the case called `name` of an image that holds several.
fn run_case(image: &Path, name: &str, options: &[&str]) -> Outcome {
    let mut choice = tempfile::NamedTempFile::new().unwrap();
    write!(choice, "{name}\0").unwrap();
    on_300("run", image).arg("--data").arg(format!("{}@0x90000000", choice.path().display())).args(options).run()
}

#[track_caller]
fn expect_finding(outcome: Outcome, status: i32, code: &str, names: &[&str]) -> Outcome {
    let outcome = outcome.expect_stderr(&format!("error[{code}]")).expect_status(status);
    names.iter().fold(outcome, |outcome, name| outcome.expect_stderr(name))
}
