//! Exact bus beats and an estimate of cycles. Nothing here changes a result.
//!
//! | File | Works out |
//! |---|---|
//! | `traffic` | the beats and bursts of each tensor and stream |
//! | `units` | the cycles for which an operation keeps each unit busy |
//! | `ports` | how long a memory takes over those beats |
//! | `pipeline` | how the stages overlap, within an operation and from one to the next |
//! | `timeline` | how the two queues share the ports, and so when each operation starts and ends |

mod pipeline;
mod ports;
mod timeline;
mod traffic;
mod units;

use std::fmt;
use std::ops::{AddAssign, Range};

use pipeline::Cut;
pub use ports::{MemoryTiming, PortTiming};
use rustc_hash::FxHashMap;
pub(crate) use timeline::Timeline;
use traffic::Traffic;
use units::UnitCycles;

use crate::blocks::U85Rams;
use crate::config::{Family, Variant};
use crate::memory::Port;
use crate::op::{Compute, Kernel};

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

impl Bound {
    fn of_port(port: Port) -> Bound {
        match port {
            Port::Sram => Bound::Sram,
            Port::External => Bound::External,
        }
    }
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
    cut: Cut,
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
        let traffic = traffic::of(variant, kernel);
        let cost = Cost { traffic, units: units::of(variant, kernel, &traffic), cut: Cut::of(variant, kernel) };
        self.0.insert(address, Box::new((kernel.clone(), cost)));
        cost
    }
}

impl Cut {
    fn of(variant: Variant, kernel: &Kernel) -> Cut {
        let blocks = kernel.blocks().elements();
        // The U85 keeps no blocks for an operation without accumulators: its values stream through the chain buffers.
        let streams =
            variant.family() == Family::U85 && matches!(kernel.compute, Compute::Elementwise(..) | Compute::Resize(_));
        let most = if streams { U85Rams::of(variant).chain_buffer } else { usize::MAX };
        let share = |block: usize| {
            let elements: usize = kernel.block_area(block).iter().map(Range::len).product();
            elements.min(most) as f64 / kernel.shape.elements() as f64
        };
        Cut {
            blocks: blocks as f64,
            fetches: blocks as f64 * kernel.fetches_per_block(variant) as f64,
            first_share: share(0),
            last_share: share(blocks - 1),
        }
    }
}
