//! Finds missing waits. The model runs commands one after another, but the hardware runs its DMA
//! queue beside its kernel queue, so a stream that works here could race there.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use crate::access::RegionAccess;
use crate::memory::Regions;

/// Operations that the kernel queue holds. A chain counts as one.
pub(crate) const KERNEL_QUEUE: usize = 2;

/// Hazards past this many in a job are not listed.
const MAX_HAZARDS: usize = 64;

/// A DMA and a kernel operation that may run at once, where one writes what the other uses.
/// Its `Display` form is a complete message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hazard {
    /// The stream offset of the command that starts too early.
    pub offset: u32,
    /// The stream offset of the command that may still be running.
    pub earlier_offset: u32,
    /// The command that is missing between them: `DMA_WAIT` or `KERNEL_WAIT`.
    pub missing: &'static str,
    /// The region through which the later command goes. `None` is the NPU's table memory.
    pub region: Option<u8>,
    /// The addresses that both may touch.
    pub addresses: Range<u64>,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Hazard { offset, earlier_offset, missing, region, addresses } = self;
        let place = region.map_or("table memory".into(), |region| format!("region {region}"));
        write!(f, "no {missing} separates the commands at stream offsets {earlier_offset:#x} and {offset:#x}, ")?;
        write!(f, "which race for {addresses:#x?} ({place})")
    }
}

/// A range that an outstanding operation uses.
struct Claim {
    /// Operations are numbered within their queue, and those of a chain alike.
    number: usize,
    offset: u32,
    region: Option<u8>,
    is_write: bool,
    addresses: Range<u64>,
}

#[derive(Default)]
struct Queue {
    claims: VecDeque<Claim>,
    started: usize,
}

impl Queue {
    fn wait(&mut self, outstanding: usize) {
        while self.claims.pop_front_if(|claim| claim.number + outstanding <= self.started).is_some() {}
    }
}

pub(crate) struct HazardCheck {
    regions: Regions,
    dmas: Queue,
    kernels: Queue,
    in_chain: bool,
    pub found: Vec<Hazard>,
}

impl HazardCheck {
    pub fn new(regions: Regions) -> HazardCheck {
        HazardCheck { regions, dmas: Queue::default(), kernels: Queue::default(), in_chain: false, found: Vec::new() }
    }

    pub fn dma(&mut self, offset: u32, accesses: &[RegionAccess]) {
        self.dmas.started += 1;
        self.start(true, offset, accesses);
        self.dma_wait(self.regions.variant.dma_queue());
    }

    pub fn kernel(&mut self, offset: u32, accesses: &[RegionAccess], feeds_chain: bool) {
        /// More than two of the longest chains have, so that an endless one takes no memory.
        const MAX_CLAIMS: usize = 256;
        self.kernels.started += usize::from(!self.in_chain || self.kernels.claims.len() > MAX_CLAIMS);
        self.start(false, offset, accesses);
        self.in_chain = feeds_chain;
        self.kernel_wait(KERNEL_QUEUE);
    }

    pub fn dma_wait(&mut self, outstanding: usize) {
        self.dmas.wait(outstanding);
    }

    pub fn kernel_wait(&mut self, outstanding: usize) {
        self.kernels.wait(outstanding);
    }

    /// Adds an operation's claims to its own queue, and notes the first that clashes with the other queue.
    fn start(&mut self, is_dma: bool, offset: u32, accesses: &[RegionAccess]) {
        let (own, other, missing) = match is_dma {
            true => (&mut self.dmas, &self.kernels, "KERNEL_WAIT"),
            false => (&mut self.kernels, &self.dmas, "DMA_WAIT"),
        };
        let mut hazard = None;
        for access in accesses {
            let region = access.region;
            let is_write = access.role.is_write();
            let addresses = access.addresses(&self.regions);
            let race = |earlier: &Claim| {
                let addresses = addresses.start.max(earlier.addresses.start)..addresses.end.min(earlier.addresses.end);
                let races = !addresses.is_empty()
                    && region.is_some() == earlier.region.is_some()
                    && (is_write || earlier.is_write);
                races.then_some(Hazard { offset, earlier_offset: earlier.offset, missing, region, addresses })
            };
            hazard = hazard.or_else(|| other.claims.iter().rev().find_map(race));
            own.claims.push_back(Claim { number: own.started, offset, region, is_write, addresses });
        }
        if let Some(hazard) = hazard
            && self.found.len() < MAX_HAZARDS
            && !self.found.contains(&hazard)
        {
            self.found.push(hazard);
        }
    }
}
