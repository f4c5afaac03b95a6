//! Stage 1 translation with 4, 16 and 64 KiB granules and 48-bit addresses. Memory types have no effect.

use super::registers::{SCTLR, TCR, TTBR0, TTBR1_EL1};
use super::{Abort, AccessType, System, pstate};
use crate::bus::Memory;

const OUTPUT_ADDRESS: u64 = (1 << 48) - 1;

/// The translation tables that cover an address.
struct Tables {
    base: u64,
    address_bits: u32,
    granule_bits: u32,
}

/// A block or page descriptor.
struct Leaf {
    descriptor: u64,
    /// All the table descriptors above it, ORed.
    inherited: u64,
    level: u32,
    physical: u64,
}

fn bit(value: u64, number: u32) -> bool {
    value >> number & 1 == 1
}

impl System {
    /// The physical address, if the current level may make the access.
    pub fn translate(&self, memory: &Memory, address: u64, access: AccessType) -> Result<u64, Abort> {
        self.translate_as(self.level(), memory, address, access)
    }

    pub fn translate_as(&self, level: usize, memory: &Memory, address: u64, access: AccessType) -> Result<u64, Abort> {
        if !self.bit(SCTLR[level], 0) {
            return Ok(address);
        }
        let leaf = self.tables(level, address).ok_or(Abort::Translation(0))?.walk(memory, address)?;
        if !bit(leaf.descriptor, 10) {
            return Err(Abort::AccessFlag(leaf.level));
        }
        if self.permits(level, &leaf, access) { Ok(leaf.physical) } else { Err(Abort::Permission(leaf.level)) }
    }

    fn tables(&self, level: usize, address: u64) -> Option<Tables> {
        let tcr = self.get(TCR[level]);
        let is_upper = level <= 1 && bit(address, 55);
        let (ttbr, control, granules) = match is_upper {
            false => (TTBR0[level], tcr, [12, 16, 14, 12]),
            true => (TTBR1_EL1, tcr >> 16, [12, 14, 12, 16]),
        };
        let address_bits = (64 - (control & 63) as u32).clamp(25, 48);
        let ignores_tag = bit(tcr, if level <= 1 { 37 + u32::from(is_upper) } else { 20 });
        let excess = if is_upper { !address } else { address } & u64::MAX >> (8 * u32::from(ignores_tag));
        let is_disabled = level <= 1 && bit(control, 7);
        (excess >> address_bits == 0 && !is_disabled).then(|| Tables {
            base: self.get(ttbr) & OUTPUT_ADDRESS & !7,
            address_bits,
            granule_bits: granules[(control >> 14 & 3) as usize],
        })
    }

    fn permits(&self, level: usize, leaf: &Leaf, access: AccessType) -> bool {
        let forbids = |own, inherited| bit(leaf.descriptor, own) || bit(leaf.inherited, inherited);
        let writable = !forbids(7, 62);
        let is_users = bit(leaf.descriptor, 6) && !bit(leaf.inherited, 61);
        let reachable = match level {
            0 => is_users,
            1 => !is_users || self.pstate & pstate::PAN == 0,
            _ => true,
        };
        match access {
            AccessType::Read => reachable,
            AccessType::Write => reachable && writable,
            AccessType::Fetch if writable && reachable && self.bit(SCTLR[level], 19) => false,
            AccessType::Fetch if level == 1 => !(forbids(53, 59) || is_users && writable),
            AccessType::Fetch => !forbids(54, 60),
        }
    }
}

impl Tables {
    fn walk(&self, memory: &Memory, address: u64) -> Result<Leaf, Abort> {
        let stride = self.granule_bits - 3;
        let address = address & ((1 << self.address_bits) - 1);
        let mut table = self.base;
        let mut inherited = 0;
        let mut level = 4 - (self.address_bits - self.granule_bits).div_ceil(stride);
        loop {
            let shift = self.granule_bits + stride * (3 - level);
            let entry = table + 8 * (address >> shift & ((1 << stride) - 1));
            let mut bytes = [0; 8];
            let read = u32::try_from(entry).ok().and_then(|entry| memory.read(entry, &mut bytes).ok());
            read.ok_or(Abort::ExternalOnWalk(level))?;
            let descriptor = u64::from_le_bytes(bytes);
            let output = |low_bits: u32| (descriptor & OUTPUT_ADDRESS) >> low_bits << low_bits;
            match (descriptor & 3, level) {
                (3, 0..=2) => {
                    table = output(self.granule_bits);
                    inherited |= descriptor;
                }
                (3, _) | (1, 1 | 2) if shift <= 30 => {
                    let physical = output(shift) | address & ((1 << shift) - 1);
                    return Ok(Leaf { descriptor, inherited, level, physical });
                }
                _ => return Err(Abort::Translation(level)),
            }
            level += 1;
        }
    }
}
