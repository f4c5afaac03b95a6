//! The memory behind the bus ports, described as the timing adapters of Arm's reference systems describe it.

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
    /// The most beats between two pauses. 0 is no limit.
    pub beats_per_pulse: u32,
}

impl PortTiming {
    const fn new(latency: [u32; 2], outstanding: [u32; 2], pulse: [u32; 3]) -> PortTiming {
        let [read_latency, write_latency] = latency;
        let [max_reads, max_writes] = outstanding;
        let [pulse_on, pulse_off, beats_per_pulse] = pulse;
        PortTiming { read_latency, write_latency, max_reads, max_writes, pulse_on, pulse_off, beats_per_pulse }
    }

    /// Cycles per beat in the long run.
    pub(super) fn beat_cycles(&self) -> f64 {
        if self.pulse_on == 0 {
            return 1.0;
        }
        let beats = if self.beats_per_pulse == 0 { self.pulse_on } else { self.beats_per_pulse.min(self.pulse_on) };
        (f64::from(self.pulse_on) + f64::from(self.pulse_off)) / f64::from(beats)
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

    pub(super) fn port(&self, port: Port) -> &PortTiming {
        match port {
            Port::Sram => &self.sram,
            Port::External => &self.external,
        }
    }
}

/// How many ports of a kind share the traffic.
pub(super) fn port_count(variant: Variant, port: Port) -> u32 {
    match (variant.family(), port) {
        (Family::U85, Port::Sram) => 1 << config::NUM_AXI_SRAM.of(variant.config()),
        (Family::U85, Port::External) => 1 << config::NUM_AXI_EXT.of(variant.config()),
        _ => 1,
    }
}

/// The beats that fit the buffer into which `role` is read, where Vela 5.2 states it.
pub(super) fn read_buffer_beats(variant: Variant, role: Role) -> Option<f64> {
    const SCALE_BYTES: f64 = 256.0;
    let by_size = match role {
        Role::Scales => return Some(SCALE_BYTES / variant.beat_bytes() as f64),
        _ if variant.family() != Family::U85 => return None,
        Role::Source => [64, 104, 128, 256, 256],
        Role::Ifm | Role::Ifm2 => [104, 128, 128, 256, 256],
        Role::Weights => [128, 128, 256, 416, 512],
        _ => return None,
    };
    Some(by_size[variant.macs().ilog2() as usize - 7].into())
}

/// The data wires of a port, which the kernel queue and the DMA queue share.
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
