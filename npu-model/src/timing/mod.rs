//! Exact bus beats and an estimate of cycles. Nothing here changes a result.
//!
//! Each operation takes as long as its busiest unit or port, plus the time to fill and drain the pipeline. Kernel
//! operations and DMAs stand in two queues, which the wait commands join and which share the ports.

mod ports;
mod traffic;
mod units;

use std::collections::VecDeque;
use std::fmt;
use std::ops::AddAssign;

use ports::{Channel, port_count, read_buffer_beats};
pub use ports::{MemoryTiming, PortTiming};
use rustc_hash::FxHashMap;
use traffic::{Flow, Traffic};
use units::UnitCycles;

use crate::config::{Family, Variant};
use crate::dma::Dma;
use crate::hazard::KERNEL_QUEUE;
use crate::memory::{Port, Regions, Role};
use crate::op::Kernel;

/// Data beats on the bus ports. A beat is 8 bytes on the U55, and 16 on the U65 and U85.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Beats {
    /// Read through [`Port::Sram`].
    pub sram_read: u64,
    /// Written through [`Port::Sram`].
    pub sram_write: u64,
    /// Read through [`Port::External`].
    pub ext_read: u64,
    /// Written through [`Port::External`].
    pub ext_write: u64,
}

impl Beats {
    fn count(&mut self, port: Port, write: bool, beats: u64) {
        let counter = match (port, write) {
            (Port::Sram, false) => &mut self.sram_read,
            (Port::Sram, true) => &mut self.sram_write,
            (Port::External, false) => &mut self.ext_read,
            (Port::External, true) => &mut self.ext_write,
        };
        *counter = counter.saturating_add(beats);
    }
}

impl AddAssign for Beats {
    fn add_assign(&mut self, other: Beats) {
        self.count(Port::Sram, false, other.sram_read);
        self.count(Port::Sram, true, other.sram_write);
        self.count(Port::External, false, other.ext_read);
        self.count(Port::External, true, other.ext_write);
    }
}

/// The part of the NPU that an operation keeps busiest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bound {
    /// The MAC array.
    Mac,
    /// The output unit, which scales and does elementwise operations.
    Output,
    /// The weight decoders.
    WeightDecoder,
    /// The SRAM port.
    Sram,
    /// The external port.
    External,
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Bound::Mac => "mac",
            Bound::Output => "output",
            Bound::WeightDecoder => "weight-decoder",
            Bound::Sram => "sram",
            Bound::External => "external",
        })
    }
}

/// What a job gives the PMU to count.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Activity {
    pub cycles: u64,
    pub mac_cycles: u64,
    pub output_cycles: u64,
    pub decoder_cycles: u64,
    pub beats: Beats,
    pub bursts: Beats,
}

/// An operation's place in time.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub start: u64,
    pub end: u64,
    pub beats: Beats,
    pub bound: Bound,
}

/// What an operation needs, whatever the memory system.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    traffic: Traffic,
    units: UnitCycles,
}

/// The costs of the operations seen so far, by the address of their command, since a network is mostly run again and again.
#[derive(Default)]
pub(crate) struct Costs(FxHashMap<u64, Box<(Kernel, Cost)>>);

impl Costs {
    pub fn of(&mut self, variant: Variant, address: u64, kernel: &Kernel) -> Cost {
        const CAPACITY: usize = 1 << 15;
        if let Some(known) = self.0.get(&address).filter(|known| known.0 == *kernel) {
            return known.1;
        }
        if self.0.len() == CAPACITY {
            self.0.clear();
        }
        let cost = Cost { traffic: traffic::of(variant, kernel), units: units::of(variant, kernel) };
        self.0.insert(address, Box::new((kernel.clone(), cost)));
        cost
    }
}

/// The time that an operation's transfers take on each port's read and write channels.
#[derive(Default)]
struct Demand {
    busy: [[f64; 2]; 2],
    beats: Beats,
}

/// The timing of one flow.
struct Transfer {
    latency: f64,
    cycles: f64,
    bound: Bound,
}

const PORT_BOUNDS: [Bound; 2] = [Bound::Sram, Bound::External];
/// Bursts that the NPU itself can have outstanding on a port.
const MAX_OUTSTANDING: u32 = 64;

pub(crate) struct Timeline {
    regions: Regions,
    memory: MemoryTiming,
    /// When the next command is read.
    now: f64,
    /// When each outstanding operation ends.
    kernels: VecDeque<f64>,
    dmas: VecDeque<f64>,
    /// For each port, reads and writes.
    channels: [[Channel; 2]; 2],
    /// The start of the chain that the next operation joins, and its time in the output unit so far.
    chain: Option<(f64, f64)>,
    /// How long before its end the last kernel operation leaves the MAC array.
    drain: f64,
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
            chain: None,
            drain: 0.0,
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

    pub fn kernel(&mut self, kernel: &Kernel, Cost { traffic, units }: Cost) -> Slot {
        let mut demand = Demand::default();
        let mut add = |flow: Flow, role| self.add_flow(&mut demand, self.regions.port(flow.region), role, flow);
        let ifm = add(traffic.inputs[0], Role::Ifm);
        let ifm2 = add(traffic.inputs[1], Role::Ifm2);
        let weights = add(traffic.weights, Role::Weights);
        let scales = add(traffic.scales, Role::Scales);
        let ofm = add(traffic.output, Role::Ofm);
        self.activity.mac_cycles += units.mac as u64;
        self.activity.output_cycles += units.output as u64;
        self.activity.decoder_cycles += units.decoder as u64;

        // Blocks pass three stages. Each fetch of input waits for its own latency, and the output unit for its scales.
        let fetch = if units.mac > 0.0 { ifm.latency * traffic.fetches } else { 0.0 } + ifm.cycles.max(ifm2.cycles);
        let multiply = units.mac.max(units.decoder).max(weights.cycles);
        let mut output = units.output + scales.cycles;
        // The operations of a chain take turns in the output unit.
        let chain = self.chain.take();
        let chain_end = if chain.is_some() { self.kernels.pop_back().unwrap_or(0.0) } else { 0.0 };
        output += chain.map_or(0.0, |(_, busy)| busy);
        let stages = [
            (units.mac, Bound::Mac),
            (output, if scales.cycles > units.output { scales.bound } else { Bound::Output }),
            (units.decoder, Bound::WeightDecoder),
            (weights.cycles, weights.bound),
            (fetch, ifm.bound),
        ];
        // The slowest stage sets the pace. The others add their time for one block, before it or after it.
        let blocks = kernel.shape.zip(kernel.block, usize::div_ceil).elements() as f64;
        let pace = fetch.max(multiply).max(output).max(ofm.cycles);
        let first_fetch = (ifm.cycles / traffic.fetches + ifm.latency).max(ifm2.latency).max(weights.latency);
        let last_output = output.max(ofm.cycles) / blocks;
        let ends = first_fetch + last_output.min(multiply / blocks) + ofm.latency;

        // BLOCKDEP lets some fetches, and the work on them, start while the operation before is draining.
        self.kernel_wait(KERNEL_QUEUE - 1);
        // The U85's input buffer is its own. The older NPUs divide one RAM anew for each operation, so cannot fetch early.
        let prefetch = if self.regions.variant.family() == Family::U85 { first_fetch } else { 0.0 };
        let lead = (f64::from(kernel.block_dependency) * pace / traffic.fetches.max(blocks)).min(self.drain + prefetch);
        let previous_end = self.kernels.back().copied().unwrap_or(0.0);
        let start = chain.map_or(self.now.max(previous_end - lead), |(start, _)| start);
        let (busy_end, bound) = self.occupy(start, &demand, stages);
        let end = (busy_end + ends).max(chain_end).max(previous_end);
        self.chain = kernel.feeds_chain().then_some((start, output));
        self.drain = last_output.min(multiply / blocks) + ofm.latency;
        self.kernels.push_back(end);
        Slot { start: start as u64, end: end.ceil() as u64, beats: demand.beats, bound }
    }

    pub fn dma(&mut self, dma: &Dma) -> Slot {
        let beat = self.regions.variant.beat_bytes();
        let sides = [(dma.source, Role::Source), (dma.destination, Role::Destination)];
        let sides = sides.map(|(side, role)| side.region.map(|region| (region, dma.tile(&side), role)));
        let indices = dma.index_tile().map(|(region, tile)| (region, tile, Role::Indices));
        let mut demand = Demand::default();
        let mut latency = 0.0;
        let mut slowest = (0.0, Bound::Sram);
        for (region, tile, role) in sides.into_iter().chain([indices]).flatten() {
            if dma.bytes() == 0 {
                break;
            }
            let mut flow = Flow::new(region);
            if tile.shape.height * tile.shape.width == 1 {
                flow.add(beat, tile.base, (tile.shape.depth * tile.size) as i64, 1);
            } else {
                flow.add_tile(beat, &tile, false, &tile.shape.axes().map(|size| std::iter::once(0..size).collect()), 1);
            }
            let transfer = self.add_flow(&mut demand, self.regions.port(region), role, flow);
            latency += transfer.latency;
            if transfer.cycles > slowest.0 {
                slowest = (transfer.cycles, transfer.bound);
            }
        }
        self.dma_wait(self.regions.variant.dma_queue() - 1);
        // A queued transfer sends its requests while the one before still waits for its data.
        let previous_end = self.dmas.back().copied().unwrap_or(0.0);
        let start = self.now.max(previous_end - latency);
        let (busy_end, bound) = self.occupy(start, &demand, [slowest]);
        self.dmas.push_back(busy_end + latency);
        Slot { start: start as u64, end: (busy_end + latency).ceil() as u64, beats: demand.beats, bound }
    }

    /// Adds a flow to `demand` and to the job's counts, and says how long it would take alone.
    fn add_flow(&mut self, demand: &mut Demand, port: Port, role: Role, flow: Flow) -> Transfer {
        if flow.beats == 0 {
            return Transfer { latency: 0.0, cycles: 0.0, bound: PORT_BOUNDS[port as usize] };
        }
        let variant = self.regions.variant;
        let timing = self.memory.port(port);
        let write = role.is_write();
        let (latency, limit) =
            if write { (timing.write_latency, timing.max_writes) } else { (timing.read_latency, timing.max_reads) };
        let latency = f64::from(latency);
        let bursts = flow.bursts[usize::from(port == Port::External && variant.family() != Family::U55)];
        let beats = flow.beats as f64;
        // A burst holds one of the outstanding places for the latency and its own beats.
        let waiting = (bursts as f64 * latency + beats) / f64::from(if limit == 0 { MAX_OUTSTANDING } else { limit });
        let busy = waiting.max(beats * timing.beat_cycles()) / f64::from(port_count(variant, port));
        demand.busy[port as usize][usize::from(write)] += busy;
        demand.beats.count(port, write, flow.beats);
        self.activity.beats.count(port, write, flow.beats);
        self.activity.bursts.count(port, write, bursts);
        // No more beats can be outstanding than fit the read buffer.
        let buffered = read_buffer_beats(variant, role).map_or(0.0, |capacity| beats / capacity * latency);
        Transfer { latency, cycles: busy.max(buffered), bound: PORT_BOUNDS[port as usize] }
    }

    /// Runs `demand` from `start`, beside units that are busy for `compute`. Gives the end and its cause.
    fn occupy<const N: usize>(&mut self, start: f64, demand: &Demand, compute: [(f64, Bound); N]) -> (f64, Bound) {
        let mut slowest = (start, compute[0].1);
        let mut consider = |end: f64, bound| {
            if end > slowest.0 {
                slowest = (end, bound);
            }
        };
        for (cycles, bound) in compute {
            consider(start + cycles, bound);
        }
        for (port, bound) in PORT_BOUNDS.into_iter().enumerate() {
            for (channel, &busy) in self.channels[port].iter().zip(&demand.busy[port]) {
                if busy > 0.0 {
                    consider(channel.earliest_end(start, busy), bound);
                }
            }
        }
        for (channel, &busy) in self.channels.as_flattened_mut().iter_mut().zip(demand.busy.as_flattened()) {
            channel.occupy(start, slowest.0, busy, self.now);
        }
        slowest
    }
}

/// Lets all but `outstanding` operations of `queue` end, and gives the time after that.
fn wait(queue: &mut VecDeque<f64>, outstanding: usize, now: f64) -> f64 {
    queue.drain(..queue.len().saturating_sub(outstanding)).fold(now, f64::max)
}
