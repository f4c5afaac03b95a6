//! `emu direct-drive`, driven by a client for each interface. Each is built for the host and for AArch64.
//!
//! `subtract` is a generated graph with two inputs, compiled by Vela 5.2.0 for ethos-u85-2048 with
//! `--cop-format COP2 --separate-io-regions`; its output is the TOSA reference model's. That of `whole_model` is LiteRT's.

mod arm;
#[cfg(feature = "unicorn")]
mod emulated;
mod mainline;
mod nxp;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::TempDir;

use crate::support::{Outcome, Program, emu, root, tool};

const BUILT_IN: &str = "emu/crates/direct-drive/src/uapi.h";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Host,
    Aarch64,
    /// Linked dynamically.
    #[cfg(feature = "unicorn")]
    Aarch64Shared,
}

/// Builds a file of this folder with the header for `/dev/ethosu0`, once.
fn compile(source: &'static str, header: &'static str, target: Target) -> Option<Vec<u8>> {
    type Recipe = (&'static str, &'static str, Target);
    static BUILT: Mutex<BTreeMap<Recipe, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let compiler = tool(if target == Target::Host { "cc" } else { "aarch64-linux-gnu-gcc" })?;
    let build = || {
        let directory = tempfile::tempdir().unwrap();
        let compiler = Program::new(compiler).current_dir(&directory).args(["-Wall", "-g", "-pthread", "-o", "client"]);
        let compiler = compiler.args((target == Target::Aarch64).then_some("-static"));
        let compiler = compiler.arg(format!("-DUAPI=\"{}\"", root().join(header).display()));
        compiler.arg(fixture(source)).run().expect_status(0);
        fs::read(directory.path().join("client")).unwrap()
    };
    Some(BUILT.lock().unwrap().entry((source, header, target)).or_insert_with(build).clone())
}

/// A working directory with a client and a case's files.
struct Bench {
    directory: TempDir,
    target: Target,
}

impl Bench {
    fn new(source: &'static str, header: &'static str, target: Target, case: Option<&Path>) -> Option<Self> {
        let bench = Self { directory: tempfile::tempdir().unwrap(), target };
        for entry in case.into_iter().flat_map(|case| fs::read_dir(case).unwrap()).map(Result::unwrap) {
            fs::write(bench.path(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
        // A file that this process wrote could not be run while another test's child still held it open.
        bench.write("client.bin", &compile(source, header, target)?);
        Program::new("install").args(["client.bin", "client"]).current_dir(&bench.directory).run().expect_status(0);
        Some(bench)
    }

    /// One for each way of running a program.
    fn each(source: &'static str, case: &Path) -> impl Iterator<Item = Self> {
        let targets = [Target::Host].into_iter().chain(cfg!(feature = "unicorn").then_some(Target::Aarch64));
        let benches: Vec<_> = targets.filter_map(|target| Self::new(source, BUILT_IN, target, Some(case))).collect();
        benches.into_iter()
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn command(&self, options: &str, arguments: &str) -> Program {
        let emu = emu("direct-drive").current_dir(&self.directory).args(options.split_whitespace());
        let emu = emu.args((cfg!(target_arch = "aarch64") && self.target != Target::Host).then_some("--emulate"));
        emu.args(["--", "./client"]).args(arguments.split_whitespace())
    }

    fn run(&self, options: &str, arguments: &str) -> Outcome {
        self.command(options, arguments).run()
    }

    /// Each thread's file must hold all the outputs. It is removed, so that a later run has to write it again.
    #[track_caller]
    fn expect_outputs(&self, threads: usize) {
        let expected = (0..).map_while(|index| fs::read(self.path(format!("expected{index}.bin"))).ok());
        let expected = expected.collect::<Vec<_>>().concat();
        for thread in 0..threads {
            let name = format!("out{thread}.bin");
            assert!(!expected.is_empty() && self.read(&name) == expected, "thread {thread} differs");
            fs::remove_file(self.path(name)).unwrap();
        }
    }
}

fn fixture(name: &str) -> PathBuf {
    root().join("tests/direct_drive").join(name)
}

fn npu_case(name: &str) -> PathBuf {
    root().join("tests/npu/cases").join(name)
}

#[cfg(not(feature = "unicorn"))]
#[test]
fn an_aarch64_program_is_told_that_it_needs_unicorn() {
    let Some(bench) = Bench::new("client.c", BUILT_IN, Target::Aarch64, None) else { return };
    bench.run("", "info").expect_status(2).expect_stderr("needs Unicorn");
}
