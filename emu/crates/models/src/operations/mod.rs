//! The view inside the NPU: a description of each operation, dumps of their outputs, and the comparison of two dumps.

mod costs;
mod diff;
mod dump;
mod layers;
mod outputs;
mod pmu_trace;
mod table;

pub use costs::{BoundCycles, LayerCost, layer_costs};
pub use diff::first_difference;
pub use dump::OperationDump;
pub use layers::{LabelledJob, Layer, Layers, StreamLayers};
use npu_model::{Access, Beats, Line, Operation};
pub use outputs::{LayerOutput, layer_outputs};
pub use pmu_trace::PmuTrace;
use serde::{Deserialize, Serialize};
pub use table::operation_table;

/// Whether a line of a listing is a kernel operation or a DMA.
pub fn is_operation(line: &Line) -> bool {
    let is_control = line.name.ends_with("_WAIT") || matches!(line.name, "STOP" | "BRANCH" | "IRQ" | "PMU_MASK");
    !line.sets_register && !is_control
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BeatsReport {
    pub sram_read: u64,
    pub sram_write: u64,
    pub ext_read: u64,
    pub ext_write: u64,
}

impl From<Beats> for BeatsReport {
    fn from(Beats { sram_read, sram_write, ext_read, ext_write, .. }: Beats) -> Self {
        Self { sram_read, sram_write, ext_read, ext_write }
    }
}

/// One operation, as reports and dumps hold it. Fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct OperationReport {
    /// Both count from 0.
    job: u64,
    index: usize,
    offset: u32,
    name: String,
    operands: String,
    input_shapes: Vec<[usize; 3]>,
    output_shape: [usize; 3],
    reads: Vec<AccessReport>,
    writes: Vec<AccessReport>,
    macs: u64,
    estimated_start_cycle: u64,
    estimated_end_cycle: u64,
    beats: BeatsReport,
    bound: String,
    /// With a debug database: the source operator, and its PyTorch module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    layer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    /// The name of the file in the dump that holds its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct AccessReport {
    role: String,
    /// `None` is the NPU's own table memory.
    region: Option<u8>,
    address: u64,
    size: u64,
}

impl OperationReport {
    pub fn new(job: u64, index: usize, operation: &Operation, layers: &StreamLayers) -> Self {
        let layer = layers.at(operation.offset);
        let axes = |shape: &npu_model::Shape| [shape.height, shape.width, shape.depth];
        let access = |access: &Access| AccessReport {
            role: access.role.to_string().to_lowercase(),
            region: access.region,
            address: access.addresses.start,
            size: access.addresses.end - access.addresses.start,
        };
        let accesses = |write| operation.accesses.iter().filter(|a| a.role.is_write() == write).map(access).collect();
        Self {
            job,
            index,
            offset: operation.offset,
            name: operation.name.to_owned(),
            operands: operation.operands.clone(),
            input_shapes: operation.input_shapes.iter().map(axes).collect(),
            output_shape: axes(&operation.output_shape),
            reads: accesses(false),
            writes: accesses(true),
            macs: operation.macs,
            estimated_start_cycle: operation.start_cycle,
            estimated_end_cycle: operation.end_cycle,
            beats: operation.beats.into(),
            bound: operation.bound.to_string(),
            layer: layer.map(Layer::to_string),
            module: layer.and_then(|layer| layer.module.clone()),
            output: None,
        }
    }
}
