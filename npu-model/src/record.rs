//! What a job did, as a whole and operation by operation.

use crate::access::{Access, Extent};
use crate::fault::Fault;
use crate::hazard::Hazard;
use crate::kernels::Tensor;
use crate::layout::Shape;
use crate::timing::{Beats, Bound};
use crate::violation::Violation;

/// One run of a command stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// Where the stream starts.
    pub stream_address: u64,
    /// The stream's length in bytes.
    pub stream_size: u32,
    /// The base pointers of the eight regions.
    pub bases: [u64; 8],
    /// An estimate of the cycles from start to stop. Never 0.
    pub cycles: u64,
    /// Data beats on the bus ports, the stream's own included.
    pub beats: Beats,
    /// Multiply-accumulates.
    pub macs: u64,
    /// How many operations, DMAs included, were completed.
    pub operation_count: u64,
    /// Why the job did not reach its `STOP`. Memory holds the results of the operations before.
    pub fault: Option<Fault>,
    /// Missing waits, which did not affect this job's results. At most 64 are listed.
    pub hazards: Vec<Hazard>,
    /// The rules of the hardware that the stream breaks, which did not affect its results either. Each is listed once,
    /// up to about 64.
    pub violations: Vec<Violation>,
    /// How far the completed operations reached in each of the eight regions.
    pub extents: [Extent; 8],
    /// The completed operations in stream order, if a [`Recording`] was asked for. At most 262,144.
    pub operations: Vec<Operation>,
}

/// How much a [`Job`] tells about its operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Recording {
    /// Only totals.
    #[default]
    Off,
    /// An [`Operation`] for each.
    Operations,
    /// Also a copy of each one's output, up to 1 GiB in a job.
    Outputs,
}

/// A completed kernel operation or DMA.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// Its command's offset in the stream, in bytes.
    pub offset: u32,
    /// What it computes: `CONV`, `DEPTHWISE`, `MAX_POOL`, `ADD`, `DMA` and so on.
    pub name: &'static str,
    /// Its operands in words, as [`disassemble`](crate::disassemble) gives them.
    pub operands: String,
    /// The shapes of its input feature maps.
    pub input_shapes: Vec<Shape>,
    /// The shape of its result as stored. A DMA's is planes, rows and bytes.
    pub output_shape: Shape,
    /// The memory that it read and wrote.
    pub accesses: Vec<Access>,
    /// Multiply-accumulates.
    pub macs: u64,
    /// An estimate of the cycle of the job at which it started. Operations overlap.
    pub start_cycle: u64,
    /// An estimate of the cycle at which it ended.
    pub end_cycle: u64,
    /// Its data beats on the bus ports.
    pub beats: Beats,
    /// What limits its speed.
    pub bound: Bound,
    /// Its result as stored, with [`Recording::Outputs`]. `None` if it stayed in the accumulators.
    pub output: Option<Tensor>,
}
