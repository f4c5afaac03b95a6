//! The NPU's thread. It takes inferences in the order of their creation, and runs each on copies of its buffers.

use std::collections::HashMap;
use std::error::Error;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use emu_base::finding::{Code, Finding, Severity};
use emu_models::model::runner::{MemoryMode, Runner};
use emu_models::model::{CONSTANTS, INPUTS, Model, ModelError, OUTPUTS, SCRATCH};
use emu_models::outcome::{fault_finding, stream_findings};
use npu_model::{Family, MemoryTiming, Npu, Options, Recording, Variant};

use super::handle::Buffer;
use super::inference::{Inference, Status};
use super::network::Network;
use super::{DeviceEvent, Events, fit, pmu};

const RESET_REGISTER: u32 = 0x0C;

pub struct Task {
    pub inference: Arc<Inference>,
    pub network: Network,
    pub constant: Option<Buffer>,
    pub intermediate: Option<Buffer>,
    pub inputs: Vec<Buffer>,
    pub outputs: Vec<Buffer>,
}

/// A buffer, and the part of the NPU's memory that stands for it.
pub struct Binding<'a> {
    pub buffer: &'a Buffer,
    pub region: usize,
    pub range: Range<u64>,
}

impl Task {
    /// For a bare stream, each kind of buffer has a region, which starts with the first.
    fn bind_regions(&self) -> Vec<Binding<'_>> {
        let constant = self.constant.as_slice();
        let intermediate = self.intermediate.as_slice();
        let regions =
            [(CONSTANTS, constant), (SCRATCH, intermediate), (INPUTS, &self.inputs), (OUTPUTS, &self.outputs)];
        let bindings = regions.into_iter().flat_map(|(region, buffers)| {
            buffers.iter().map(move |buffer| {
                let start = buffer.offset.saturating_sub(buffers[0].offset);
                Binding { buffer, region, range: start..start.saturating_add(buffer.size) }
            })
        });
        bindings.collect()
    }

    /// A whole model says where each tensor goes.
    fn bind_tensors(&self, model: &Model) -> Vec<Binding<'_>> {
        let pairs = self.inputs.iter().zip(&model.inputs).chain(self.outputs.iter().zip(&model.outputs));
        let bindings = pairs.filter_map(|(buffer, tensor)| {
            let place = tensor.place?;
            let range = place.offset..place.offset.saturating_add(tensor.bytes());
            Some(Binding { buffer, region: place.region, range })
        });
        bindings.collect()
    }
}

pub struct Worker {
    options: Options,
    memory: Option<MemoryTiming>,
    events: Events,
    /// Kept for their threads and decoded weights.
    npus: HashMap<Variant, Npu>,
}

impl Worker {
    pub fn new(mut options: Options, memory: Option<MemoryTiming>, events: Events) -> Self {
        // The buffers are checked against what each operation touched.
        options.recording = options.recording.max(Recording::Operations);
        Self { options, memory, events, npus: HashMap::new() }
    }

    pub fn serve(mut self, tasks: Receiver<Task>) {
        for task in tasks {
            if task.inference.is_closed() || !task.inference.advance(|| Status::Running) {
                continue;
            }
            if let Err(error) = self.run(&task) {
                let subject = if error.is::<ModelError>() { "the network " } else { "" };
                let message = format!("an inference fails: {subject}{error}");
                self.events.report(Finding::error(Code::DirectDriveInference, message));
            }
            task.inference.advance(|| Status::Error);
        }
    }

    /// Ends the inference if it succeeds.
    fn run(&mut self, task: &Task) -> Result<(), Box<dyn Error>> {
        let Network { part, model } = &task.network;
        let bindings = match model {
            Some(model) => {
                let misfits = fit::to_model(model, &task.inputs, &task.outputs);
                if self.report_all(misfits) {
                    return Ok(());
                }
                task.bind_tensors(model)
            }
            None => task.bind_regions(),
        };
        let mut runner = self.runner(task, &bindings)?;
        // In a whole model, an output may lie where an input did.
        let (filled, kept) = match model {
            Some(_) => bindings.split_at(task.inputs.len()),
            None => (&bindings[..], &bindings[..]),
        };
        for Binding { buffer, region, range } in filled {
            buffer.read_into(runner.bytes(*region, range.clone())?)?;
        }
        pmu::start(&mut runner.npu, &task.inference.wanted, &self.events);
        let job = runner.run();
        let mut findings = if model.is_none() { fit::to_stream(part, &bindings, &job) } else { Vec::new() };
        findings.extend(job.fault.iter().map(fault_finding));
        // Hardware reports no error for these, so the program sees none.
        for finding in stream_findings(&job) {
            self.events.report(finding);
        }
        self.events.send(DeviceEvent::Job(part.variant, job.into()));
        if self.report_all(findings) {
            return Ok(());
        }
        let mut stored = Ok(());
        task.inference.advance(|| {
            stored = store(&mut runner, kept);
            if stored.is_ok() { Status::Ok(pmu::read(&runner.npu, &task.inference.wanted)) } else { Status::Error }
        });
        stored
    }

    /// A reset NPU with room for both the buffers and all that the stream reaches, so that a misfit can be measured.
    fn runner(&mut self, task: &Task, bindings: &[Binding]) -> Result<Runner, Box<dyn Error>> {
        let mut part = task.network.part.clone();
        if task.network.model.is_none() {
            for Binding { region, range, .. } in bindings {
                part.region_sizes[*region] = part.region_sizes[*region].max(range.end);
            }
        }
        let variant = part.variant;
        // Linux's buffers are in DRAM, but a U55 cannot write there.
        let mode = if variant.family() == Family::U55 { MemoryMode::SharedSram } else { MemoryMode::DedicatedSram };
        self.options.memory_timing = self.memory.unwrap_or(MemoryTiming::typical(variant));
        let mut runner = Runner::new(part, mode, self.options.clone())?;
        runner.npu = self.npus.entry(variant).or_insert(runner.npu).clone();
        runner.npu.write_register(RESET_REGISTER, 0);
        Ok(runner)
    }

    /// Returns whether there was an error among them.
    fn report_all(&self, findings: Vec<Finding>) -> bool {
        let failed = findings.iter().any(|finding| finding.severity == Severity::Error);
        for finding in findings {
            self.events.report(finding);
        }
        failed
    }
}

fn store(runner: &mut Runner, bindings: &[Binding]) -> Result<(), Box<dyn Error>> {
    for Binding { buffer, region, range } in bindings.iter().filter(|binding| binding.region != CONSTANTS) {
        buffer.write(runner.bytes(*region, range.clone())?)?;
    }
    Ok(())
}
