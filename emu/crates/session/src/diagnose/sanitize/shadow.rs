//! A byte of flags for each byte of RAM that the run touches, the same through every alias.

use std::ops::Range;

use crate::diagnose::firmware::{FirmwareInfo, intersection};

/// The loader, the CPU, the host or the NPU has written it.
pub const WRITTEN: u8 = 1 << 0;
/// It belongs to a variable that start-up may have been meant to initialise, and has not been written.
pub const UNINITIALISED: u8 = 1 << 1;
/// The running NPU job reads it, or writes it.
pub const NPU_READS: u8 = 1 << 2;
pub const NPU_WRITES: u8 = 1 << 3;
/// With the data cache on, the CPU has touched it since the last invalidation, or written it since the last clean.
pub const CACHED: u8 = 1 << 4;
pub const DIRTY: u8 = 1 << 5;
/// The NPU wrote it behind a line that may be in the cache.
pub const STALE: u8 = 1 << 6;

const PAGE: usize = 4096;
const UNSEEN: u32 = 0;
/// All that is not RAM shares this page, whose flags mean nothing.
const NOT_RAM: u32 = 1;

pub struct Shadow {
    /// For each page of the address space, an index into `pages`.
    index: Vec<u32>,
    pages: Vec<[u8; PAGE]>,
    /// Canonical ranges, with the flags that they start with. A later one wins.
    initial: Vec<(Range<u64>, u8)>,
}

impl Shadow {
    pub fn new(initial: Vec<(Range<u64>, u8)>) -> Self {
        Self { index: vec![UNSEEN; (1 << 32) / PAGE], pages: vec![[0; PAGE]; 2], initial }
    }

    #[cold]
    fn add_page(&mut self, firmware: &FirmwareInfo, page: usize) -> u32 {
        let address = (page * PAGE) as u32;
        let canonical = firmware.canonical(address) as usize;
        let last = address + (PAGE - 1) as u32;
        self.index[page] = if firmware.platform.memory_at(address).or(firmware.platform.memory_at(last)).is_none() {
            NOT_RAM
        } else if canonical != page * PAGE && canonical.is_multiple_of(PAGE) {
            self.page_of(firmware, canonical as u32) as u32
        } else {
            let whole = canonical as u64..(canonical + PAGE) as u64;
            let mut flags = [0; PAGE];
            for (range, value) in &self.initial {
                let Some(part) = intersection(range, &whole) else { continue };
                flags[(part.start - whole.start) as usize..(part.end - whole.start) as usize].fill(*value);
            }
            self.pages.push(flags);
            self.pages.len() as u32 - 1
        };
        self.index[page]
    }

    #[inline(always)]
    fn page_of(&mut self, firmware: &FirmwareInfo, address: u32) -> usize {
        match self.index[address as usize / PAGE] {
            UNSEEN => self.add_page(firmware, address as usize / PAGE) as usize,
            page => page as usize,
        }
    }

    /// Clears and sets flags on the bytes of one access. Returns all that any of them had before.
    #[inline(always)]
    pub fn touch(&mut self, firmware: &FirmwareInfo, address: u32, size: usize, clear: u8, set: u8) -> u8 {
        let (page, offset) = (self.page_of(firmware, address), address as usize % PAGE);
        // Eight flags at a time, under a mask, is much faster than a loop of varying length.
        match self.pages[page][offset..].first_chunk_mut::<8>() {
            Some(flags) if (1..=8).contains(&size) => {
                let mask = u64::MAX >> (64 - 8 * size);
                let spread = |flag: u8| u64::from_le_bytes([flag; 8]) & mask;
                let before = u64::from_le_bytes(*flags);
                *flags = (before & !spread(clear) | spread(set)).to_le_bytes();
                let folded = [32, 16, 8].into_iter().fold(before & mask, |bits, shift| bits | bits >> shift);
                folded as u8
            }
            _ => self.change(firmware, address.into()..u64::from(address) + size as u64, clear, set),
        }
    }

    /// [`Self::touch`] for any range.
    pub fn change(&mut self, firmware: &FirmwareInfo, range: Range<u64>, clear: u8, set: u8) -> u8 {
        let mut before = 0;
        self.visit(firmware, range, |_, flags| {
            for flag in flags {
                before |= *flag;
                *flag = *flag & !clear | set;
            }
        });
        before
    }

    /// The first byte of `range` whose flags under `mask` are `value`.
    pub fn find(&mut self, firmware: &FirmwareInfo, range: Range<u64>, mask: u8, value: u8) -> Option<u32> {
        let mut found = None;
        self.visit(firmware, range, |address, flags| {
            found = found.or_else(|| Some(address + flags.iter().position(|flag| flag & mask == value)? as u32));
        });
        found
    }

    pub fn clear_everywhere(&mut self, clear: u8) {
        for flag in self.pages.as_flattened_mut() {
            *flag &= !clear;
        }
    }

    /// Calls `action` with the address and the flags of each piece of `range` that is RAM.
    fn visit(&mut self, firmware: &FirmwareInfo, range: Range<u64>, mut action: impl FnMut(u32, &mut [u8])) {
        let mut address = range.start;
        let end = range.end.min(1 << 32);
        while address < end {
            let offset = address as usize % PAGE;
            let size = (end - address).min((PAGE - offset) as u64) as usize;
            let page = self.page_of(firmware, address as u32);
            if page != NOT_RAM as usize {
                action(address as u32, &mut self.pages[page][offset..offset + size]);
            }
            address += size as u64;
        }
    }
}
