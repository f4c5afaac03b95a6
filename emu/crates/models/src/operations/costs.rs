//! Shares a job's cycles out among its layers, although its operations overlap.

use std::collections::HashMap;

use npu_model::{Bound, Job, Operation, Role};
use serde::Serialize;

use super::{LabelledJob, Layer};
use crate::model::CONSTANTS;

/// The stretch of a job from the end of one operation to the end of the next.
pub(super) struct Turn<'a> {
    pub operation: &'a Operation,
    pub start: u64,
    pub cycles: u64,
    /// How many of them pass before the operation starts because it awaits its weights, and what limits those.
    wait: Option<(u64, Bound)>,
}

fn fetches_constants(operation: &Operation) -> bool {
    let is_from_constants = |access: &npu_model::Access| {
        access.role == Role::Source && access.region.is_some_and(|region| usize::from(region) == CONSTANTS)
    };
    operation.name == "DMA" && operation.accesses.iter().any(is_from_constants)
}

/// A turn for each operation but the DMAs that fetch weights and tables for others. They add up to the job's cycles.
pub(super) fn turns(job: &Job) -> Vec<Turn<'_>> {
    let only_fetches = job.operations.iter().all(fetches_constants);
    let mut turns = Vec::new();
    let mut fetches: Vec<&Operation> = Vec::new();
    let mut now = 0;
    for operation in &job.operations {
        if fetches_constants(operation) && !only_fetches {
            fetches.push(operation);
            continue;
        }
        let end = operation.end_cycle.min(job.cycles).max(now);
        let begin = operation.start_cycle.clamp(now, end);
        let awaited = fetches.iter().rfind(|fetch| fetch.end_cycle <= begin).filter(|fetch| fetch.end_cycle > now);
        let wait = awaited.map(|fetch| (fetch.end_cycle - now, fetch.bound));
        turns.push(Turn { operation, start: now, cycles: end - now, wait });
        now = end;
        fetches.retain(|fetch| fetch.end_cycle > now);
    }
    if let Some(last) = turns.last_mut() {
        last.cycles += job.cycles - now;
    }
    turns
}

/// Cycles, by the unit that sets their pace.
#[derive(Clone, Debug, Default)]
pub struct BoundCycles(Vec<(Bound, u64)>);

impl BoundCycles {
    fn add(&mut self, bound: Bound, cycles: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == bound) {
            Some((_, sum)) => *sum += cycles,
            None => self.0.push((bound, cycles)),
        }
        self.0.sort_by_key(|&(_, cycles)| std::cmp::Reverse(cycles));
    }

    pub fn of_all(layers: &[LayerCost]) -> Self {
        let mut all = Self::default();
        for (bound, cycles) in layers.iter().flat_map(|layer| layer.bounds.iter()) {
            all.add(bound, cycles);
        }
        all
    }

    /// The largest first.
    pub fn iter(&self) -> impl Iterator<Item = (Bound, u64)> {
        self.0.iter().copied()
    }

    /// The name of the unit with the most.
    pub fn limit(&self) -> String {
        self.iter().next().map(|(bound, _)| bound.to_string()).unwrap_or_default()
    }
}

impl Serialize for BoundCycles {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(bound, cycles)| (bound.to_string(), cycles)))
    }
}

/// All the operations of one layer. Without a debug database, each operation is a layer.
#[derive(Clone, Debug, Serialize)]
pub struct LayerCost {
    /// Its place in the list of jobs.
    #[serde(skip)]
    pub job: usize,
    pub name: String,
    pub module: Option<String>,
    pub operations: usize,
    pub estimated_cycles: u64,
    pub macs: u64,
    #[serde(rename = "estimated_cycles_by_bound")]
    pub bounds: BoundCycles,
}

/// For an operation of job number `job` out of `jobs`.
pub(super) fn layer_name(operation: &Operation, layer: Option<&Layer>, job: usize, jobs: usize) -> String {
    match layer.map(ToString::to_string) {
        Some(name) if !name.is_empty() => name,
        _ => {
            let of_job = if jobs > 1 { format!(" of job {job}") } else { String::new() };
            format!("{} {} at {:#x}{of_job}", operation.name, operation.output_shape, operation.offset)
        }
    }
}

/// In the order in which they start.
pub fn layer_costs(jobs: &[LabelledJob]) -> Vec<LayerCost> {
    let mut costs: Vec<LayerCost> = Vec::new();
    let mut indices = HashMap::new();
    for (number, LabelledJob { job, layers }) in jobs.iter().enumerate() {
        for Turn { operation, cycles, wait, .. } in turns(job) {
            let layer = layers.at(operation.offset);
            let name = layer_name(operation, layer, number, jobs.len());
            let index = *indices.entry((number, name.clone())).or_insert(costs.len());
            if index == costs.len() {
                let module = layer.and_then(|layer| layer.module.clone());
                let bounds = BoundCycles::default();
                costs.push(LayerCost {
                    job: number,
                    name,
                    module,
                    operations: 0,
                    estimated_cycles: 0,
                    macs: 0,
                    bounds,
                });
            }
            let cost = &mut costs[index];
            cost.operations += 1;
            cost.estimated_cycles += cycles;
            cost.macs += operation.macs;
            cost.bounds.add(operation.bound, cycles - wait.map_or(0, |(waited, _)| waited));
            if let Some((waited, bound)) = wait {
                cost.bounds.add(bound, waited);
            }
        }
    }
    costs
}
