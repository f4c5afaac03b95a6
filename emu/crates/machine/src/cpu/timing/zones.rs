//! How each address is reached: through which memory, and with what use of the caches.

use super::Controls;
use crate::bus::{Direction, Span};
use crate::cpu::PRIVATE_PERIPHERAL_BUS;
use crate::cpu::system::narrow;
use crate::platform::{MemorySpec, MemoryTiming};

const RECENT: usize = 256;
/// Bits of the inner half of a MAIR attribute.
const WRITE_ALLOCATE: u8 = 1 << 0;
const READ_ALLOCATE: u8 = 1 << 1;
const WRITE_BACK: u8 = 1 << 2;
const DEVICE: u8 = 0x00;
const NON_CACHEABLE: u8 = 0x44;
const WRITE_THROUGH_WITH_READS: u8 = 0xAA;
const WRITE_BACK_WITH_BOTH: u8 = 0xFF;
/// The default memory map, by eighths of the address space.
const DEFAULT_ATTRIBUTES: [u8; 8] = [
    WRITE_THROUGH_WITH_READS,
    WRITE_BACK_WITH_BOTH,
    DEVICE,
    WRITE_BACK_WITH_BOTH,
    WRITE_THROUGH_WITH_READS,
    DEVICE,
    DEVICE,
    DEVICE,
];
const EIGHTH: u32 = 1 << 29;
/// Assumed, for the core's own registers.
const PRIVATE_BUS_LATENCY: u32 = 2;

/// An enabled region of the MPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RegionAttributes {
    pub span: Span,
    /// Its byte of MAIR.
    pub attributes: u8,
    pub is_shareable: bool,
}

/// Addresses that are all reached in the same way.
#[derive(Clone, Copy)]
pub struct Zone {
    span: Span,
    /// Its index in the platform's list. Devices have none.
    pub memory: Option<usize>,
    pub timing: MemoryTiming,
    pub is_itcm: bool,
    attributes: u8,
    is_shareable: bool,
}

impl Zone {
    pub fn is_cacheable(&self, for_data: bool) -> bool {
        let is_normal = self.attributes >> 4 != 0 && self.memory.is_some();
        // These cores never cache shareable data.
        is_normal && self.attributes & 0xF != NON_CACHEABLE & 0xF && !(for_data && self.is_shareable)
    }

    pub fn writes_back(&self) -> bool {
        self.attributes & WRITE_BACK != 0
    }

    pub fn allocates_on(&self, direction: Direction) -> bool {
        self.attributes & if direction == Direction::Read { READ_ALLOCATE } else { WRITE_ALLOCATE } != 0
    }
}

pub struct Zones {
    /// Every alias of every memory.
    memories: Vec<Zone>,
    device_latency: u32,
    recent: Vec<Option<Zone>>,
}

impl Zones {
    pub fn new(specs: &[MemorySpec], device_latency: u32) -> Self {
        let mut memories = Vec::new();
        for (index, memory) in specs.iter().enumerate() {
            for &first in &memory.place.bases {
                memories.push(Zone {
                    span: Span { first, last: first + (memory.place.size - 1) },
                    memory: Some(index),
                    timing: memory.timing,
                    is_itcm: memory.name == "itcm",
                    attributes: DEVICE,
                    is_shareable: false,
                });
            }
        }
        Self { memories, device_latency, recent: vec![None; RECENT] }
    }

    pub fn forget(&mut self) {
        self.recent.fill(None);
    }

    #[inline]
    pub fn at(&mut self, address: u32, controls: &Controls) -> Zone {
        let index = (address >> 16 ^ address >> 24) as usize % RECENT;
        match self.recent[index] {
            Some(zone) if zone.span.contains(address) => zone,
            _ => {
                let zone = self.find(address, controls);
                *self.recent[index].insert(zone)
            }
        }
    }

    fn find(&self, address: u32, controls: &Controls) -> Zone {
        let mut span = Span { first: address & !(EIGHTH - 1), last: address | (EIGHTH - 1) };
        let is_private = narrow(&mut span, address, PRIVATE_PERIPHERAL_BUS);
        let latency = if is_private { PRIVATE_BUS_LATENCY } else { self.device_latency };
        let timing = MemoryTiming { is_tcm: false, latency, write_latency: latency, beat: latency };
        let mut zone = Zone { span, memory: None, timing, is_itcm: false, attributes: DEVICE, is_shareable: false };
        for memory in &self.memories {
            if narrow(&mut span, address, memory.span) {
                zone = *memory;
            }
        }
        zone.attributes = DEFAULT_ATTRIBUTES[(address / EIGHTH) as usize];
        for region in &controls.regions {
            if narrow(&mut span, address, region.span) {
                (zone.attributes, zone.is_shareable) = (region.attributes, region.is_shareable);
            }
        }
        Zone { span, ..zone }
    }
}
