//! The NPU's jobs. A command stream that runs again is only counted.

use std::sync::Arc;

use emu_models::operations::{Layer, Layers};
use npu_model::{Job, Operation};

use super::figures::{JobFigures, OperationFigures};

const MAX_JOBS: usize = 1024;
const MAX_OPERATIONS: usize = 1 << 18;

#[derive(Default)]
pub struct Jobs {
    /// The first run of each, and how many there were.
    kept: Vec<(Arc<Job>, u64)>,
    operations: usize,
    pub left_out: u64,
}

impl Jobs {
    /// Gives the job's index, unless a limit has been reached.
    pub fn add(&mut self, job: &Arc<Job>) -> Option<usize> {
        let identity = |job: &Job| (job.stream_address, job.stream_size, job.macs, job.operation_count);
        if let Some(index) = self.kept.iter().position(|(kept, _)| identity(kept) == identity(job)) {
            self.kept[index].1 += 1;
            return Some(index);
        }
        if self.kept.len() == MAX_JOBS || self.operations + job.operations.len() > MAX_OPERATIONS {
            self.left_out += 1;
            return None;
        }
        self.operations += job.operations.len();
        self.kept.push((job.clone(), 1));
        Some(self.kept.len() - 1)
    }

    pub fn figures(&self, mac_units: u32, layers: &Layers) -> Vec<JobFigures> {
        let mac_use = |macs: u64, cycles: u64| macs as f64 / (f64::from(mac_units.max(1)) * cycles.max(1) as f64);
        let operation = |operation: &Operation, layer: Option<&Layer>| {
            let shape = operation.output_shape;
            let cycles = operation.end_cycle - operation.start_cycle;
            OperationFigures {
                offset: operation.offset,
                name: operation.name.to_owned(),
                layer: layer.map(Layer::to_string),
                output_shape: [shape.height, shape.width, shape.depth],
                estimated_start_cycle: operation.start_cycle,
                estimated_cycles: cycles,
                macs: operation.macs,
                mac_use: mac_use(operation.macs, cycles),
                beats: operation.beats.into(),
                bound: operation.bound.to_string(),
            }
        };
        let job = |(job, runs): &(Arc<Job>, u64)| {
            let layers = layers.of_job(job);
            JobFigures {
                stream_address: job.stream_address,
                runs: *runs,
                estimated_cycles: job.cycles,
                macs: job.macs,
                mac_use: mac_use(job.macs, job.cycles),
                operations: job.operations.iter().map(|each| operation(each, layers.at(each.offset))).collect(),
            }
        };
        self.kept.iter().map(job).collect()
    }
}
