//! Runs one command stream, command by command, and keeps its accounts.

use std::sync::Arc;

use crate::access::{RegionAccess, dma_accesses, kernel_accesses};
use crate::dma::Dma;
use crate::fault::{Fault, FaultKind, Result};
use crate::hazard::HazardCheck;
use crate::kernels::{Engine, OnChip, Tensor};
use crate::layout::Shape;
use crate::memory::{ALIGNMENT, Bus, Port};
use crate::op::{Compute, Kernel, Weights};
use crate::record::{Job, Operation, Recording};
use crate::stream::{Action, Command, LegalityCheck, StreamState, describe_dma, describe_kernel};
use crate::timing::{Activity, Slot, Timeline};
use crate::weights::Filter;
use crate::{Options, dma};

/// The largest stream, which is also the hardware's limit.
const MAX_STREAM_BYTES: u32 = 1 << 24;
/// Commands that a job may execute, loops included.
const MAX_COMMANDS: u32 = 1 << 24;
/// `IRQ` commands that a job may execute.
const MAX_INTERRUPTS: usize = 1 << 16;
const MAX_RECORDED_OPERATIONS: usize = 1 << 18;
const MAX_RECORDED_BYTES: usize = 1 << 30;

/// Where the stream is, and the port that fetches it.
pub(crate) struct Queue {
    pub address: u64,
    pub size: u32,
    pub port: Port,
}

/// A finished job, with what the registers will show of it.
pub(crate) struct Outcome {
    pub job: Job,
    pub activity: Activity,
    /// The cycle and mask of each `IRQ` command.
    pub interrupts: Vec<(u64, u16)>,
    pub stop_mask: u16,
    /// The offset after the last command that was read.
    pub read_offset: u32,
}

pub(crate) struct Runner<'a> {
    bus: Bus<'a>,
    state: &'a mut StreamState,
    on_chip: &'a mut OnChip,
    engine: &'a mut Engine,
    options: &'a Options,
    /// The PMU obeys `PMU_MASK` commands.
    pub pmu_mask_enabled: bool,
    timeline: Timeline,
    hazards: HazardCheck,
    /// `None` for a stream that has been checked before.
    legality: Option<LegalityCheck>,
    /// Another job might take another way through the stream.
    has_tested_condition: bool,
    outcome: Outcome,
    work: u64,
    has_looked_ahead: bool,
    recorded_bytes: usize,
    /// Those of the operation under way.
    region_accesses: Vec<RegionAccess>,
}

impl<'a> Runner<'a> {
    pub fn new(
        bus: Bus<'a>,
        state: &'a mut StreamState,
        on_chip: &'a mut OnChip,
        engine: &'a mut Engine,
        options: &'a Options,
    ) -> Runner<'a> {
        let job = Job { bases: bus.regions.bases, ..Job::default() };
        Runner {
            timeline: Timeline::new(bus.regions, options.memory_timing),
            hazards: HazardCheck::new(bus.regions),
            legality: None,
            has_tested_condition: false,
            outcome: Outcome {
                job,
                activity: Activity::default(),
                interrupts: Vec::new(),
                stop_mask: 0,
                read_offset: 0,
            },
            bus,
            state,
            on_chip,
            engine,
            options,
            pmu_mask_enabled: false,
            work: 0,
            has_looked_ahead: false,
            recorded_bytes: 0,
            region_accesses: Vec::new(),
        }
    }

    pub fn run(mut self, queue: Queue) -> Outcome {
        self.outcome.job.stream_address = queue.address;
        self.outcome.job.stream_size = queue.size;
        let result = self.fetch(&queue).and_then(|stream| {
            self.timeline.fetch_stream(queue.port, queue.size);
            self.engine.set_threads(self.options.threads);
            self.check_and_execute(stream)
        });
        let Runner { mut outcome, timeline, hazards, .. } = self;
        outcome.activity = timeline.finish();
        outcome.job = Job {
            cycles: outcome.activity.cycles,
            beats: outcome.activity.beats,
            fault: result.err().map(|fault| *fault),
            hazards: hazards.found,
            ..outcome.job
        };
        outcome
    }

    fn fetch(&mut self, &Queue { address, size, .. }: &Queue) -> Result<Vec<u8>> {
        let fault = |kind, cause: String| Fault::new(kind, cause).at(None, address);
        if !address.is_multiple_of(ALIGNMENT as u64) {
            return Err(fault(FaultKind::Misaligned, format!("QBASE is not a multiple of {ALIGNMENT}")));
        }
        if size > MAX_STREAM_BYTES {
            return Err(fault(FaultKind::Limit, format!("QSIZE is {size}, above the limit of {MAX_STREAM_BYTES}")));
        }
        let unreachable = || format!("the {size} bytes of the stream are not in memory that the NPU can read");
        let stream = self.bus.memory.read(address, size as usize);
        stream.map(<[u8]>::to_vec).ok_or_else(|| fault(FaultKind::Bus, unreachable()))
    }

    fn check_and_execute(&mut self, stream: Vec<u8>) -> Result<()> {
        match self.engine.checked_streams.violations(&stream) {
            Some(known) => self.outcome.job.violations = known.to_vec(),
            None => self.legality = Some(LegalityCheck::new(self.state.variant.family())),
        }
        let result = self.execute(&stream);
        if let Some(legality) = self.legality.take() {
            self.outcome.job.violations = legality.finish();
            if result.is_ok() && !self.has_tested_condition {
                self.engine.checked_streams.note(stream, &self.outcome.job.violations);
            }
        }
        result
    }

    fn execute(&mut self, stream: &[u8]) -> Result<()> {
        self.check_cancelled()?;
        let mut control = Control::default();
        loop {
            let offset = control.next;
            let located = |name, fault: Box<Fault>| Box::new(Fault { command: name, offset, ..*fault });
            let command = Command::read(self.state.variant, stream, offset as usize).map_err(|f| located(None, f))?;
            control.next += command.size() as u32;
            self.outcome.read_offset = control.next;
            self.timeline.read_command(command.size());
            control.count().map_err(|fault| located(Some(command.name), fault))?;
            if let Some(legality) = &mut self.legality {
                legality.command(offset, command);
            }
            // Most commands only set a register.
            if self.state.set_register(command) {
                continue;
            }
            let action = self.state.step(command).map_err(|fault| located(Some(command.name), fault))?;
            let mut name = command.name;
            let mut result = Ok(());
            match action {
                Action::None => {}
                Action::Kernel(kernel) => {
                    name = kernel.name();
                    result = self.kernel(stream, offset, &kernel);
                }
                Action::Dma(dma) => {
                    name = "DMA";
                    result = self.dma(offset, &dma);
                }
                Action::DmaWait(outstanding) => {
                    self.timeline.dma_wait(outstanding);
                    self.hazards.dma_wait(outstanding);
                }
                Action::KernelWait(outstanding) => self.kernel_wait(outstanding),
                Action::Branch { conditional, target } => {
                    let condition = conditional.then(|| self.condition()).transpose();
                    result = condition.and_then(|condition| control.branch(condition, target, stream.len()));
                }
                Action::Interrupt { mask } => result = self.interrupt(mask),
                Action::PmuMask if self.pmu_mask_enabled => {
                    result = Err(Fault::unsupported("switching the PMU from the stream (PMCR.mask_en)"));
                }
                Action::PmuMask => {}
                Action::Stop { mask } => {
                    self.outcome.stop_mask = mask;
                    return Ok(());
                }
            }
            result.map_err(|fault| located(Some(name), fault))?;
        }
    }

    fn kernel_wait(&mut self, outstanding: usize) {
        self.timeline.kernel_wait(outstanding);
        self.hazards.kernel_wait(outstanding);
        if let Some(legality) = &mut self.legality {
            legality.kernel_wait(outstanding);
        }
    }

    /// The result flag, once the operation that sets it has finished.
    fn condition(&mut self) -> Result<bool> {
        self.kernel_wait(0);
        self.has_tested_condition = true;
        let undefined = || Fault::new(FaultKind::Branch, "the last OFM did not have exactly one element to test");
        self.on_chip.result_flag.ok_or_else(undefined)
    }

    fn interrupt(&mut self, mask: u16) -> Result<()> {
        if self.outcome.interrupts.len() == MAX_INTERRUPTS {
            return Err(Fault::new(FaultKind::Limit, format!("the job has raised {MAX_INTERRUPTS} interrupts")));
        }
        self.outcome.interrupts.push((self.timeline.drained(), mask));
        Ok(())
    }

    fn check_cancelled(&mut self) -> Result<()> {
        if self.bus.memory.is_cancelled() {
            Err(Fault::new(FaultKind::Cancelled, "the job was cancelled"))
        } else {
            Ok(())
        }
    }

    fn spend(&mut self, work: u64) -> Result<()> {
        self.check_cancelled()?;
        self.work = self.work.saturating_add(work);
        let limit = self.options.work_limit;
        if self.work > limit {
            let cause = format!("the job has passed its limit of work, which is worth {limit} multiply-accumulates");
            return Err(Fault::new(FaultKind::Limit, cause));
        }
        Ok(())
    }

    fn kernel(&mut self, stream: &[u8], offset: u32, kernel: &Kernel) -> Result<()> {
        self.spend(crate::kernels::work(kernel)?)?;
        if let Some(legality) = &mut self.legality {
            legality.kernel(self.state, kernel);
        }
        let filter = match &kernel.compute {
            Compute::Convolution(weights) => Some(self.filter(weights, &stream[offset as usize..])?),
            _ => None,
        };
        let keep_output = self.wants_output();
        let output = self.engine.run(
            kernel,
            filter.as_deref(),
            &mut self.bus,
            self.on_chip,
            self.options.kernels,
            keep_output,
        )?;
        let address = self.outcome.job.stream_address + u64::from(offset);
        let slot = self.timeline.kernel(kernel, self.engine.costs.of(self.state.variant, address, kernel));
        kernel_accesses(kernel, &mut self.region_accesses);
        self.hazards.kernel(offset, &self.region_accesses, kernel.feeds_chain());
        self.outcome.job.macs += kernel.macs();
        self.record(|| Operation {
            name: kernel.name(),
            operands: describe_kernel(kernel),
            input_shapes: [kernel.ifm, kernel.ifm2].iter().flatten().map(|input| input.shape).collect(),
            output_shape: kernel.output.as_ref().map_or(kernel.shape, |output| output.stored_shape(kernel.shape)),
            macs: kernel.macs(),
            output,
            ..operation(offset, slot)
        });
        Ok(())
    }

    /// The first weights that are not cached are a sign that the `rest` of the stream's are not either.
    fn filter(&mut self, weights: &Weights, rest: &[u8]) -> Result<Arc<Filter>> {
        if let Some(filter) = self.engine.cached_filter(weights, &mut self.bus)? {
            return Ok(filter);
        }
        if !std::mem::replace(&mut self.has_looked_ahead, true) {
            self.engine.decode_ahead(rest, self.state.clone(), &mut self.bus);
        }
        self.engine.filter(weights, &mut self.bus)
    }

    fn dma(&mut self, offset: u32, dma: &Dma) -> Result<()> {
        self.spend(crate::kernels::dma_work(dma))?;
        if let Some(legality) = &mut self.legality {
            legality.dma(self.state, dma);
        }
        let mut copy = (self.wants_output() && dma.bytes() <= MAX_RECORDED_BYTES as u64).then(Vec::new);
        dma::run(dma, &mut self.bus, &mut self.on_chip.tables, self.engine.pool(), copy.as_mut())?;
        let slot = self.timeline.dma(dma);
        dma_accesses(dma, &mut self.region_accesses);
        self.hazards.dma(offset, &self.region_accesses);
        let shape = dma.tile(&dma.source).shape;
        self.record(|| Operation {
            operands: describe_dma(dma),
            output_shape: shape,
            output: copy.map(|bytes| Tensor { shape, element: crate::ElementType::U8, bytes }),
            ..operation(offset, slot)
        });
        Ok(())
    }

    fn wants_output(&self) -> bool {
        self.options.recording >= Recording::Outputs && self.recorded_bytes < MAX_RECORDED_BYTES
    }

    fn record(&mut self, operation: impl FnOnce() -> Operation) {
        let job = &mut self.outcome.job;
        job.operation_count += 1;
        for access in &self.region_accesses {
            if let Some(region) = access.region {
                job.extents[usize::from(region)].add(access.role.is_write(), access.addresses(&self.bus.regions));
            }
        }
        if self.options.recording >= Recording::Operations && job.operations.len() < MAX_RECORDED_OPERATIONS {
            let accesses = self.region_accesses.iter().map(|access| access.resolve(&self.bus.regions)).collect();
            let operation = Operation { accesses, ..operation() };
            self.recorded_bytes += operation.output.as_ref().map_or(0, |output| output.bytes.len());
            job.operations.push(operation);
        }
        self.region_accesses.clear();
    }
}

fn operation(offset: u32, slot: Slot) -> Operation {
    Operation {
        offset,
        name: "DMA",
        operands: String::new(),
        input_shapes: Vec::new(),
        output_shape: Shape::default(),
        accesses: Vec::new(),
        macs: 0,
        start_cycle: slot.start,
        end_cycle: slot.end,
        beats: slot.beats,
        bound: slot.bound,
        output: None,
    }
}

/// Where the stream goes next, and whether it will ever end.
#[derive(Default)]
struct Control {
    next: u32,
    commands: u32,
    /// The targets of the jumps since the last conditional branch.
    jumps: rustc_hash::FxHashSet<u32>,
}

impl Control {
    fn count(&mut self) -> Result<()> {
        self.commands += 1;
        if self.commands > MAX_COMMANDS {
            return Err(Fault::new(
                FaultKind::Limit,
                format!("the stream has not ended after {MAX_COMMANDS} commands"),
            ));
        }
        Ok(())
    }

    /// Follows a branch, whose `condition` is `None` if it is always taken.
    fn branch(&mut self, condition: Option<bool>, target: u32, stream_size: usize) -> Result<()> {
        if condition.is_some() {
            self.jumps.clear();
        } else if !self.jumps.insert(target) {
            return Err(Fault::new(FaultKind::Limit, format!("the loop from offset {target:#x} has no way out")));
        }
        if condition == Some(false) {
            return Ok(());
        }
        if !target.is_multiple_of(4) || target as usize >= stream_size {
            let cause = format!("the target {target:#x} is no word of the {stream_size}-byte stream");
            return Err(Fault::new(FaultKind::Branch, cause));
        }
        self.next = target;
        Ok(())
    }
}
