//! Places a job's operations in time. Kernel operations and DMAs stand in two queues, which the wait commands join and
//! which share the ports.

use std::collections::VecDeque;
use std::ops::Range;

use super::pipeline::{Pipeline, Stage, Work};
use super::ports::{CHANNELS, Channel, MemoryTiming, Transfer};
use super::traffic::{self, Flow};
use super::{Activity, Beats, Bound, Cost, Slot};
use crate::config::Family;
use crate::dma::Dma;
use crate::hazard::KERNEL_QUEUE;
use crate::memory::{Port, Regions, Role};
use crate::op::Kernel;

/// The time that an operation's transfers take on each port's channels.
#[derive(Default)]
struct Demand {
    busy: [[f64; CHANNELS]; 2],
    beats: Beats,
}

/// A chain so far. It passes through the pipeline as one operation.
struct Chain {
    before: Pipeline,
    work: Work,
}

pub(crate) struct Timeline {
    regions: Regions,
    memory: MemoryTiming,
    /// When the next command is read.
    now: f64,
    /// When each outstanding operation ends.
    kernels: VecDeque<f64>,
    dmas: VecDeque<f64>,
    channels: [[Channel; CHANNELS]; 2],
    pipeline: Pipeline,
    /// The chain that the next operation joins.
    chain: Option<Chain>,
    /// Cycles to fetch a word of the stream.
    word_cycles: f64,
    activity: Activity,
}

impl Timeline {
    pub fn new(regions: Regions, memory: MemoryTiming) -> Timeline {
        Timeline {
            regions,
            memory,
            now: 0.0,
            kernels: VecDeque::new(),
            dmas: VecDeque::new(),
            channels: Default::default(),
            pipeline: Pipeline::default(),
            chain: None,
            word_cycles: 1.0,
            activity: Activity::default(),
        }
    }

    pub fn fetch_stream(&mut self, port: Port, size: u32) {
        let mut flow = Flow::default();
        flow.add(self.regions.variant.beat_bytes(), 0, size.into(), 1);
        // Like indices, commands have no buffer whose size is known.
        let transfer = self.add_flow(&mut Demand::default(), port, Role::Indices, flow);
        self.now += transfer.latency;
        self.word_cycles = (4.0 * transfer.cycles / f64::from(size.max(1))).max(1.0);
    }

    /// The command processor takes a word a cycle, if its port can keep up.
    pub fn read_command(&mut self, bytes: usize) {
        self.now += (bytes / 4) as f64 * self.word_cycles;
    }

    pub fn kernel_wait(&mut self, outstanding: usize) {
        self.now = wait(&mut self.kernels, outstanding, self.now);
    }

    pub fn dma_wait(&mut self, outstanding: usize) {
        self.now = wait(&mut self.dmas, outstanding, self.now);
    }

    /// When all that has been started will have ended.
    pub fn drained(&self) -> u64 {
        self.kernels.iter().chain(&self.dmas).fold(self.now, |a, &b| a.max(b)).ceil() as u64
    }

    pub fn finish(self) -> Activity {
        let cycles = self.drained().max(1);
        let Activity { mac_cycles, output_cycles, decoder_cycles, .. } = self.activity;
        let [mac_cycles, output_cycles, decoder_cycles] =
            [mac_cycles, output_cycles, decoder_cycles].map(|busy| busy.min(cycles));
        Activity { cycles, mac_cycles, output_cycles, decoder_cycles, ..self.activity }
    }

    pub fn kernel(&mut self, kernel: &Kernel, cost: Cost) -> Slot {
        let units = cost.units;
        self.activity.mac_cycles += units.mac as u64;
        self.activity.output_cycles += units.output as u64;
        self.activity.decoder_cycles += units.decoder as u64;
        let mut demand = Demand::default();
        let (mut work, own_limit) = self.work(kernel, &cost, &mut demand);

        let before = if let Some(Chain { before, work: earlier }) = self.chain.take() {
            self.kernels.pop_back();
            // The operations of a chain take turns in the output unit, into which their inputs stream.
            let latency = earlier.output.latency.max(work.fetch.latency);
            let output = Stage { latency, busy: work.pace().max(earlier.output.busy + units.output) };
            work = Work { output, write_latency: work.write_latency, ..earlier };
            before
        } else {
            self.kernel_wait(KERNEL_QUEUE - 1);
            self.pipeline
        };
        let start = before.start(self.now, &work);
        let after = before.after(self.now, &work);
        let (busy_end, bound) = self.occupy(start..after.written, &demand, own_limit);
        let earliest_end = busy_end + work.fetch.latency + work.write_latency;
        self.pipeline = after.held_until(earliest_end.max(self.pipeline.written));
        self.chain = kernel.feeds_chain().then_some(Chain { before, work });
        self.kernels.push_back(self.pipeline.written);
        Slot { start: start as u64, end: self.pipeline.written.ceil() as u64, beats: demand.beats, bound }
    }

    /// What an operation asks of each stage if it has the ports to itself, and the time and name of its busiest part.
    fn work(
        &mut self,
        kernel: &Kernel,
        Cost { traffic, units, cut }: &Cost,
        demand: &mut Demand,
    ) -> (Work, (f64, Bound)) {
        let mut add = |flow: Flow, role| self.add_flow(demand, self.regions.port(flow.region), role, flow);
        let ifm = add(traffic.inputs[0], Role::Ifm);
        let ifm2 = add(traffic.inputs[1], Role::Ifm2);
        let weights = add(traffic.weights, Role::Weights);
        let scales = add(traffic.scales, Role::Scales);
        let ofm = add(traffic.output, Role::Ofm);
        let is_u85 = self.regions.variant.family() == Family::U85;

        let input = if ifm2.cycles > ifm.cycles { ifm2 } else { ifm };
        let input_latency = ifm.latency.max(ifm2.latency);
        let multiply = units.multiply.max(weights.cycles);
        let output = units.output.max(scales.cycles).max(ofm.cycles).max(units.store);
        let mut fetch = input.cycles.max(units.load);
        if !is_u85 {
            // Each of two buffers is in turn asked for, filled and used.
            let used = if units.mac > 0.0 { multiply } else { units.output };
            fetch = fetch.max((input_latency * cut.fetches + fetch + used) / 2.0);
        }

        // While a memory pauses, a stage goes on only until the buffer that it reads through is empty.
        let pace = fetch.max(multiply).max(output);
        let input_stalls = pace * (ifm.slowdown(pace).max(ifm2.slowdown(pace)) - 1.0);
        let work = Work {
            fetch: Stage { latency: input_latency, busy: fetch + input_stalls },
            mac: Stage { latency: weights.latency, busy: multiply * weights.slowdown(pace) },
            output: Stage { latency: scales.latency, busy: output * scales.slowdown(pace) },
            write_latency: ofm.latency,
            cut: *cut,
            block_dependency: kernel.block_dependency.into(),
            // The older NPUs divide one RAM anew for each operation.
            fetches_early: is_u85,
        };
        let parts = [
            (units.mac, Bound::Mac),
            (units.output, Bound::Output),
            (units.decoder, Bound::WeightDecoder),
            (weights.cycles, weights.bound),
            (scales.cycles, scales.bound),
            (ofm.cycles.max(units.store), ofm.bound),
            (fetch, input.bound),
        ];
        (work, parts.into_iter().fold(parts[0], slower))
    }

    pub fn dma(&mut self, dma: &Dma) -> Slot {
        let mut demand = Demand::default();
        let mut latency = 0.0;
        let mut slowest = (0.0, Bound::Sram);
        for (role, flow) in traffic::of_dma(self.regions.variant, dma) {
            let transfer = self.add_flow(&mut demand, self.regions.port(flow.region), role, flow);
            latency += transfer.latency;
            slowest = slower(slowest, (transfer.cycles * transfer.slowdown(transfer.cycles), transfer.bound));
        }
        self.dma_wait(self.regions.variant.dma_queue() - 1);
        // A queued transfer sends its requests while the one before still waits for its data.
        let previous_end = self.dmas.back().copied().unwrap_or(0.0);
        let start = self.now.max(previous_end - latency);
        let (busy_end, bound) = self.occupy(start..start, &demand, slowest);
        self.dmas.push_back(busy_end + latency);
        Slot { start: start as u64, end: (busy_end + latency).ceil() as u64, beats: demand.beats, bound }
    }

    /// Adds a flow to `demand` and to the job's counts, and says how long it would take alone.
    fn add_flow(&mut self, demand: &mut Demand, port: Port, role: Role, flow: Flow) -> Transfer {
        let transfer = self.memory.transfer(self.regions.variant, port, role, &flow);
        for (total, busy) in demand.busy[port as usize].iter_mut().zip(transfer.channel_cycles) {
            *total += busy;
        }
        demand.beats.count(port, role.is_write(), flow.beats);
        self.activity.beats.count(port, role.is_write(), flow.beats);
        self.activity.bursts.count(port, role.is_write(), transfer.bursts);
        transfer
    }

    /// Spreads `demand` over `span`, or longer if earlier transfers or the operation's own limit leave too little time.
    /// Gives the soonest end that those allow, and its cause.
    fn occupy(&mut self, span: Range<f64>, demand: &Demand, (cycles, bound): (f64, Bound)) -> (f64, Bound) {
        let mut slowest = (span.start + cycles, bound);
        for port in [Port::Sram, Port::External] {
            for (channel, &busy) in self.channels[port as usize].iter().zip(&demand.busy[port as usize]) {
                if busy > 0.0 {
                    slowest = slower(slowest, (channel.earliest_end(span.start, busy), Bound::of_port(port)));
                }
            }
        }
        for (channel, &busy) in self.channels.as_flattened_mut().iter_mut().zip(demand.busy.as_flattened()) {
            channel.occupy(span.start, slowest.0.max(span.end), busy, self.now);
        }
        slowest
    }
}

fn slower(first: (f64, Bound), second: (f64, Bound)) -> (f64, Bound) {
    if second.0 > first.0 { second } else { first }
}

/// Lets all but `outstanding` operations of `queue` end, and gives the time after that.
fn wait(queue: &mut VecDeque<f64>, outstanding: usize, now: f64) -> f64 {
    queue.drain(..queue.len().saturating_sub(outstanding)).fold(now, f64::max)
}
