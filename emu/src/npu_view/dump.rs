//! A dump: a directory with each operation's output as a `.npy` file, and `operations.json`, which lists them.

use std::fs;
use std::path::{Path, PathBuf};

use npu_model::{Job, Recording, Tensor};
use serde::{Deserialize, Serialize};

use super::OperationReport;
use crate::bus::{Bus, Event};
use crate::cpu::Cpu;
use crate::devices::ethos_u::EthosU;
use crate::diagnostic::Diagnostic;
use crate::files::{self, FileError};
use crate::json::{self, FORMAT};
use crate::machine::Observer;
use crate::model::{DataType, Kind, npy};

const INDEX: &str = "operations.json";
/// Firmware can start jobs for ever, so a dump ends at one of these.
const MAX_OPERATIONS: usize = 100_000;
const MAX_BYTES: usize = 2 << 30;

#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} holds other files\n  help: name a new or empty directory, or an earlier dump", .0.display())]
    Occupied(PathBuf),
    #[error("{} is not a dump of NPU operations: {problem}\n  help: make one with --dump-ops DIRECTORY", .path.display())]
    Malformed { path: PathBuf, problem: String },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    format: u32,
    /// False if a limit was reached.
    complete: bool,
    pub operations: Vec<OperationReport>,
}

impl Index {
    pub fn read(directory: &Path) -> Result<Self, DumpError> {
        let malformed = |problem| DumpError::Malformed { path: directory.to_owned(), problem };
        let text = files::read(&directory.join(INDEX), files::MAX_INPUT_BYTES).map_err(|e| malformed(e.to_string()))?;
        let index: Self = serde_json::from_slice(&text).map_err(|error| malformed(format!("{INDEX}: {error}")))?;
        if index.format != FORMAT {
            return Err(malformed(format!("it has format {}, and this version reads {FORMAT}", index.format)));
        }
        Ok(index)
    }
}

/// A dump that is being written.
pub struct Dump {
    directory: PathBuf,
    index: Index,
    jobs: u64,
    bytes: usize,
    failure: Option<FileError>,
}

impl Dump {
    pub fn create(directory: &Path) -> Result<Self, DumpError> {
        let failed = |source| FileError::Write { path: directory.to_owned(), source };
        fs::create_dir_all(directory).map_err(failed)?;
        if fs::read_dir(directory).map_err(failed)?.next().is_some() && Index::read(directory).is_err() {
            return Err(DumpError::Occupied(directory.to_owned()));
        }
        // An earlier dump's list must not outlive its files.
        let mut index = Index { format: FORMAT, complete: false, operations: Vec::new() };
        json::write(&directory.join(INDEX), &index)?;
        index.complete = true;
        Ok(Self { directory: directory.to_owned(), index, jobs: 0, bytes: 0, failure: None })
    }

    /// Has the machine's NPU record what this observer needs.
    pub fn attach(&self, bus: &mut Bus) {
        bus.devices_mut::<EthosU>().for_each(|npu| npu.options_mut().recording = Recording::Outputs);
    }

    pub fn add(&mut self, job: &Job) {
        for (index, operation) in job.operations.iter().enumerate() {
            if self.index.operations.len() == MAX_OPERATIONS || self.bytes > MAX_BYTES || self.failure.is_some() {
                self.index.complete = false;
                break;
            }
            let mut report = OperationReport::new(self.jobs, index, operation);
            if let Some(tensor) = &operation.output {
                let name = format!("job{}-{index:05}-{}.npy", self.jobs, operation.name.to_lowercase());
                let path = self.directory.join(&name);
                self.failure = fs::write(&path, npy_file(tensor)).err().map(|source| FileError::Write { path, source });
                self.bytes += tensor.bytes.len();
                report.output = self.failure.is_none().then_some(name);
            }
            self.index.operations.push(report);
        }
        self.index.complete &= job.operations.len() as u64 == job.operation_count;
        self.jobs += 1;
    }

    /// Writes the list of operations. Gives a warning if the dump is cut short.
    pub fn finish(self) -> Result<Option<Diagnostic>, FileError> {
        json::write(&self.directory.join(INDEX), &self.index)?;
        let message = format!("the dump holds only the first {} operations", self.index.operations.len());
        let warning = Diagnostic::warning("npu-dump-limit", message)
            .note(format!("a dump ends after {MAX_OPERATIONS} operations or {} GiB", MAX_BYTES >> 30));
        self.failure.map_or(Ok((!self.index.complete).then_some(warning)), Err)
    }
}

impl Observer for Dump {
    fn event(&mut self, event: &Event, _cpu: &Cpu, _bus: &mut Bus) {
        if let Event::NpuJob(job) = event {
            self.add(job);
        }
    }
}

fn npy_file(Tensor { shape, element, bytes, .. }: &Tensor) -> Vec<u8> {
    let data_type = DataType::new(if element.is_signed() { Kind::Signed } else { Kind::Unsigned }, element.size());
    let shape = [shape.height, shape.width, shape.depth].map(|size| size as u64).to_vec();
    npy::Array { shape, data_type, data: bytes }.to_file()
}
