//! The memory behind the bus ports, described as the timing adapters of Arm's reference systems describe it.

use super::Bound;
use super::traffic::{BURST_SIZES, Flow};
use crate::config::{self, Family, Variant};
use crate::memory::{Port, Role};

/// How quickly one memory answers. The default is a memory with no delay and no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct PortTiming {
    /// Cycles from a read's request to its first beat.
    pub read_latency: u32,
    /// Cycles from a write's last beat to its response.
    pub write_latency: u32,
    /// The most bursts that can be read at once. 0 is no limit.
    pub max_reads: u32,
    /// The most bursts that can be written at once. 0 is no limit.
    pub max_writes: u32,
    /// The memory works for this many cycles, then pauses for `pulse_off`.
    pub pulse_on: u32,
    /// The length of each pause.
    pub pulse_off: u32,
    /// The most beats, read and written together, between two pauses. 0 is no limit.
    pub beats_per_pulse: u32,
}

impl PortTiming {
    const fn new(latency: [u32; 2], outstanding: [u32; 2], pulse: [u32; 3]) -> PortTiming {
        let [read_latency, write_latency] = latency;
        let [max_reads, max_writes] = outstanding;
        let [pulse_on, pulse_off, beats_per_pulse] = pulse;
        PortTiming { read_latency, write_latency, max_reads, max_writes, pulse_on, pulse_off, beats_per_pulse }
    }

    fn period(&self) -> f64 {
        f64::from(self.pulse_on) + f64::from(self.pulse_off)
    }

    /// The cycles that a beat takes of the cap. A burst that starts within the cap is served whole.
    fn capped_beat_cycles(&self, burst_beats: u64) -> f64 {
        if self.pulse_on == 0 || self.beats_per_pulse == 0 {
            return 0.0;
        }
        self.period() / u64::from(self.beats_per_pulse).next_multiple_of(burst_beats) as f64
    }

    /// How much longer the pauses make work take that can go on for `reserve` cycles into each.
    fn slowdown(&self, reserve: f64) -> f64 {
        if self.pulse_on == 0 {
            return 1.0;
        }
        let stall = (f64::from(self.pulse_off) - reserve.max(0.0)).max(0.0);
        self.period() / (self.period() - stall)
    }
}

/// The memories behind both ports. It affects the cycle estimate and nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct MemoryTiming {
    /// The memory behind [`Port::Sram`].
    pub sram: PortTiming,
    /// The memory behind [`Port::External`].
    pub external: PortTiming,
}

const fn sram(latency: u32, outstanding: u32) -> PortTiming {
    PortTiming::new([latency; 2], [outstanding; 2], [3999, 1, 4000])
}

const fn system(sram: PortTiming, external: PortTiming) -> MemoryTiming {
    MemoryTiming { sram, external }
}

const U55_HIGH_END: MemoryTiming = system(sram(32, 8), PortTiming::new([64, 0], [2, 0], [320, 80, 50]));
const U65_HIGH_END: MemoryTiming = system(sram(32, 16), PortTiming::new([500, 250], [24, 12], [4000, 1000, 1172]));
const U85_LOW: MemoryTiming = system(sram(16, 8), PortTiming::new([250, 125], [24, 12], [4000, 1000, 2344]));
const U85_MID: MemoryTiming = system(sram(32, 8), PortTiming::new([500, 250], [64, 32], [4000, 1000, 3750]));
const NO_DELAY: PortTiming = PortTiming::new([0; 2], [0; 2], [0; 3]);

impl MemoryTiming {
    /// Named memory systems. The first four are settings of Arm's ML Embedded Evaluation Kit.
    pub const PROFILES: &'static [(&'static str, MemoryTiming)] = &[
        ("u55-high-end", U55_HIGH_END),
        ("u65-high-end", U65_HIGH_END),
        ("u85-low", U85_LOW),
        ("u85-mid", U85_MID),
        ("sram-only", system(sram(32, 8), sram(32, 8))),
        ("ideal", system(NO_DELAY, NO_DELAY)),
    ];

    /// The profile that Arm's evaluation kit pairs with `variant`.
    pub fn typical(variant: Variant) -> MemoryTiming {
        match variant.family() {
            Family::U55 => U55_HIGH_END,
            Family::U65 => U65_HIGH_END,
            Family::U85 if variant.macs() <= 256 => U85_LOW,
            Family::U85 => U85_MID,
        }
    }

    /// How long `flow` takes if it has the port to itself.
    pub(super) fn transfer(&self, variant: Variant, port: Port, role: Role, flow: &Flow) -> Transfer {
        let timing = if port == Port::Sram { self.sram } else { self.external };
        let mut transfer = Transfer {
            latency: 0.0,
            cycles: 0.0,
            bound: Bound::of_port(port),
            bursts: 0,
            channel_cycles: [0.0; CHANNELS],
            timing,
            buffered_share: None,
        };
        if flow.beats == 0 {
            return transfer;
        }
        let (latency, limit, channel) = match role.is_write() {
            true => (timing.write_latency, timing.max_writes, WRITES),
            false => (timing.read_latency, timing.max_reads, READS),
        };
        let latency = f64::from(latency);
        let outstanding = f64::from(if limit == 0 { MAX_OUTSTANDING } else { limit });
        let burst_size = usize::from(port == Port::External && variant.family() != Family::U55);
        let bursts = flow.bursts[burst_size];
        let beats = flow.beats as f64;
        let ports = f64::from(port_count(variant, port));

        // A burst holds one of the outstanding places for the latency and its own beats.
        let on_wires = ((bursts as f64 * latency + beats) / outstanding).max(beats) / ports;
        let burst_beats = (BURST_SIZES[burst_size] / variant.beat_bytes()) as u64;
        let of_cap = beats * timing.capped_beat_cycles(burst_beats) / ports;
        transfer.channel_cycles[channel] = on_wires * timing.slowdown(0.0);
        transfer.channel_cycles[CAP] = of_cap;
        // No more beats can be outstanding than fit the read buffer.
        let buffered_share = read_buffer_beats(variant, role).map(|capacity| capacity / beats);
        let through_buffer = buffered_share.map_or(0.0, |share| latency / share);
        Transfer { latency, cycles: on_wires.max(of_cap).max(through_buffer), bursts, buffered_share, ..transfer }
    }
}

/// Bursts that the NPU itself can have outstanding on a port.
const MAX_OUTSTANDING: u32 = 64;

/// A port has wires for reads and wires for writes, and both draw on one cap on its beats.
pub(super) const CHANNELS: usize = 3;
const READS: usize = 0;
const WRITES: usize = 1;
const CAP: usize = 2;

/// The timing of one flow.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub latency: f64,
    /// Without the memory's pauses.
    pub cycles: f64,
    pub bound: Bound,
    pub bursts: u64,
    pub channel_cycles: [f64; CHANNELS],
    timing: PortTiming,
    /// The part of the flow that its read buffer holds, if it has one.
    buffered_share: Option<f64>,
}

impl Transfer {
    /// How much the memory's pauses slow a unit that would use up the flow in `cycles`.
    pub fn slowdown(&self, cycles: f64) -> f64 {
        self.buffered_share.map_or(1.0, |share| self.timing.slowdown(cycles * share - self.latency))
    }
}

/// How many ports of a kind share the traffic.
fn port_count(variant: Variant, port: Port) -> u32 {
    match (variant.family(), port) {
        (Family::U85, Port::Sram) => 1 << config::NUM_AXI_SRAM.of(variant.config()),
        (Family::U85, Port::External) => 1 << config::NUM_AXI_EXT.of(variant.config()),
        _ => 1,
    }
}

/// The beats that fit the buffer into which `role` is read.
fn read_buffer_beats(variant: Variant, role: Role) -> Option<f64> {
    const SCALE_BYTES: i64 = 256;
    /// Vela 5.2 states the other sizes, but not this of the U55 and U65. It is that of the U85-256's weights.
    const ASSUMED_BEATS: usize = 128;
    let scale_beats = (SCALE_BYTES / variant.beat_bytes()) as usize;
    let beats = if variant.family() == Family::U85 {
        let by_size = match role {
            Role::Scales => [scale_beats; 5],
            Role::Source => [64, 104, 128, 256, 256],
            Role::Ifm | Role::Ifm2 => [104, 128, 128, 256, 256],
            Role::Weights => [128, 128, 256, 416, 512],
            _ => return None,
        };
        by_size[variant.macs().ilog2() as usize - 7]
    } else {
        // Each core of a U65 reads its own weights and scales.
        let cores = variant.cores();
        match role {
            Role::Scales => scale_beats * cores,
            Role::Weights => ASSUMED_BEATS * cores,
            Role::Source => ASSUMED_BEATS,
            _ => return None,
        }
    };
    Some(beats as f64)
}

/// One channel of a port, which the kernel queue and the DMA queue share.
#[derive(Default)]
pub(super) struct Channel {
    /// Recent transfers: start, end, and the part of that time for which they take the wires.
    loads: Vec<(f64, f64, f64)>,
}

impl Channel {
    /// When a transfer that needs the wires for `busy` cycles can end, in what earlier transfers leave free.
    pub fn earliest_end(&self, start: f64, mut busy: f64) -> f64 {
        let mut now = start;
        loop {
            let mut taken = 0.0;
            let mut change = f64::INFINITY;
            for &(from, to, share) in self.loads.iter().filter(|load| load.1 > now) {
                taken += if from <= now { share } else { 0.0 };
                change = change.min(if from <= now { to } else { from });
            }
            let free = (1.0f64 - taken).max(0.01);
            if busy <= (change - now) * free {
                return now + busy / free;
            }
            busy -= (change - now) * free;
            now = change;
        }
    }

    /// Notes a transfer. Nothing will start before `horizon` any more.
    pub fn occupy(&mut self, start: f64, end: f64, busy: f64, horizon: f64) {
        self.loads.retain(|load| load.1 > horizon);
        if busy > 0.0 && self.loads.len() < 32 {
            self.loads.push((start, end, busy / (end - start)));
        }
    }
}
