//! The NPU model: recorded cases, streams that are assembled here, its registers, its timing and `emu npu`.

mod assembler;
mod batches;
mod cases;
mod command_line;
mod exporter;
mod faults;
mod firmware;
mod formats;
mod legality;
mod registers;
mod runners;
mod streams;
mod timing;
mod views;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Program, emu, root};

/// A compiled model, with its inputs and with the outputs of a reference interpreter.
struct Case {
    directory: PathBuf,
    facts: Value,
}

impl Case {
    fn open(directory: PathBuf) -> Self {
        let facts = serde_json::from_slice(&fs::read(directory.join("case.json")).unwrap()).unwrap();
        Self { directory, facts }
    }

    /// One of the cases that the project keeps.
    fn kept(name: &str) -> Self {
        Self::open(root().join("tests/npu/cases").join(name))
    }

    fn all_in(folder: &Path) -> Vec<Self> {
        let mut directories: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        directories.sort();
        directories.into_iter().filter(|path| path.is_dir()).map(Self::open).collect()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn model(&self) -> PathBuf {
        ["model.tflite", "model.npz", "model.pte"]
            .map(|name| self.file(name))
            .into_iter()
            .find(|path| path.exists())
            .unwrap()
    }

    fn count(&self, tensors: &str) -> usize {
        self.facts[tensors].as_array().unwrap().len()
    }

    /// `emu npu run` with this case's inputs.
    fn command_for(&self, model: &Path) -> Program {
        let inputs = (0..self.count("inputs")).map(|i| self.file(&format!("input{i}.bin")));
        inputs.fold(npu("run").arg(model), |program, input| program.arg("--input").arg(input))
    }

    fn command(&self) -> Program {
        self.command_for(&self.model())
    }

    /// Checks that a run with `options` is silent and gives the expected bytes.
    fn check(&self, options: &[&str]) {
        let scratch = tempfile::tempdir().unwrap();
        let outputs: Vec<_> = (0..self.count("outputs")).map(|i| scratch.path().join(i.to_string())).collect();
        let program = outputs.iter().fold(self.command(), |program, output| program.arg("--output").arg(output));
        program.args(options).run().expect_quiet_success();
        for (i, output) in outputs.iter().enumerate() {
            let expected = fs::read(self.file(&format!("expected{i}.bin"))).unwrap();
            assert!(fs::read(output).unwrap() == expected, "output {i} of {} {options:?}", self.directory.display());
        }
    }
}

fn npu(subcommand: &str) -> Program {
    emu("npu").arg(subcommand)
}

/// A temporary directory.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The shape as its header spells it, and the data.
    fn read_npy(&self, name: &str) -> (String, Vec<u8>) {
        let mut header = self.read(name);
        let data = header.split_off(128);
        (String::from_utf8_lossy(&header).split(['(', ')']).nth(1).unwrap().to_owned(), data)
    }
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00".as_slice(), &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
}

fn floats(values: &[f32]) -> Vec<u8> {
    bytemuck::cast_slice(values).to_vec()
}

/// A repeatable source of numbers below a bound.
fn numbers(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    }
}
