//! What runs one inference: the NPU with no firmware, or else a runner on a whole machine.

use std::borrow::Cow;

use emu_base::finding::{Code, Finding};
use emu_base::{Cutoff, Error, StopReason};
use npu_model::{Job, Recording, Variant};

use crate::outcome::NpuTotals;

pub trait Executor: Send {
    fn variant(&self) -> Option<Variant>;

    /// The tensors have the right sizes, and the order in which the runtime stores them.
    fn run(&mut self, inputs: &[Cow<[u8]>], request: &Request) -> Result<Pass, Error>;

    /// Another one for the same model, which shares nothing that a run changes.
    fn twin(&mut self) -> Result<Box<dyn Executor>, Error>;
}

#[derive(Clone)]
pub struct Request {
    /// It starts from the state that the last inference left, and not from the model's first.
    pub goes_on: bool,
    /// 0 is one for each core.
    pub threads: usize,
    pub recording: Recording,
    /// Errors with these codes do not end it.
    pub allowed: Vec<Code>,
    pub cutoff: Cutoff,
}

/// What one inference came to.
pub struct Pass {
    /// Empty unless the status is 0.
    pub outputs: Vec<Vec<u8>>,
    pub jobs: Vec<Job>,
    /// Only [`Recording::Outputs`] keeps them, and only with no runner.
    pub job_tensors: Vec<JobTensors>,
    pub totals: NpuTotals,
    pub instructions: u64,
    pub findings: Vec<Finding>,
    pub reason: StopReason,
    pub status: u8,
}

impl Default for Pass {
    fn default() -> Self {
        Self {
            outputs: Vec::new(),
            jobs: Vec::new(),
            job_tensors: Vec::new(),
            totals: NpuTotals::default(),
            instructions: 0,
            findings: Vec::new(),
            reason: StopReason::Exit,
            status: 0,
        }
    }
}

impl Pass {
    pub fn add_job(&mut self, job: Job) {
        /// A model may have thousands of jobs, and firmware can start them for ever.
        const MAX_JOBS: usize = 1 << 16;
        self.totals.add(&job);
        if self.jobs.len() < MAX_JOBS {
            self.jobs.push(job);
        }
    }
}

/// The bytes of each input and output of the graph that Vela compiled into one job.
pub struct JobTensors {
    pub inputs: Vec<Vec<u8>>,
    pub outputs: Vec<Vec<u8>>,
}
