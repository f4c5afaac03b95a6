//! Which addresses the program has, and what it may do with them. A private page gets its frame when it is first used.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::ram::{Frame, Ram, SharedMemory};
use super::{ADDRESS_LIMIT, LOWEST_ADDRESS};
use crate::Errno;

/// Linux's default for `vm.max_map_count`.
const MAX_AREAS: usize = 65530;
/// `mmap` works downwards from here, which leaves a gap below the stack.
const MAPPING_LIMIT: u64 = ADDRESS_LIMIT - (1 << 30);

#[derive(Clone)]
pub enum Backing {
    Anonymous,
    /// A private copy of part of a file.
    File(Rc<Path>),
    Shared(SharedMemory),
}

#[derive(Clone)]
pub struct Area {
    pub range: Range<u64>,
    pub protection: u8,
    pub backing: Backing,
    /// Where in the backing it starts.
    pub offset: u64,
}

impl Area {
    pub fn anonymous(range: Range<u64>, protection: u8) -> Self {
        Self { range, protection, backing: Backing::Anonymous, offset: 0 }
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address - self.range.start)
    }

    fn continues(&self, before: &Self) -> bool {
        matches!((&before.backing, &self.backing), (Backing::Anonymous, Backing::Anonymous))
            && before.range.end == self.range.start
            && before.protection == self.protection
    }
}

/// Why a page cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Unmapped,
    Forbidden,
    OutOfMemory,
}

#[derive(Default)]
pub struct AddressSpace {
    /// By their starts.
    areas: BTreeMap<u64, Area>,
    /// The private pages that have been used.
    pages: BTreeMap<u64, Frame>,
    ram: Ram,
    /// A page has moved, or its protection has changed, since the engine last heard.
    pub has_changed: bool,
}

impl AddressSpace {
    pub fn ram(&self) -> &Ram {
        &self.ram
    }

    pub fn areas(&self) -> impl Iterator<Item = &Area> {
        self.areas.values()
    }

    pub fn area(&self, address: u64) -> Option<&Area> {
        let (_, area) = self.areas.range(..=address).next_back()?;
        area.range.contains(&address).then_some(area)
    }

    /// The frame of a page that has all the `needed` rights, and the rights that it has.
    pub fn translate(&mut self, page: u64, needed: u8) -> Result<(Frame, u8), Miss> {
        let area = self.area(page).ok_or(Miss::Unmapped)?;
        let protection = area.protection;
        if protection & needed != needed {
            return Err(Miss::Forbidden);
        }
        if let Backing::Shared(memory) = &area.backing {
            return Ok((memory.frame(area.offset_of(page)).ok_or(Miss::Unmapped)?, protection));
        }
        if let Some(&frame) = self.pages.get(&page) {
            return Ok((frame, protection));
        }
        let frame = self.ram.frames().allocate().ok_or(Miss::OutOfMemory)?;
        self.pages.insert(page, frame);
        Ok((frame, protection))
    }

    /// How many of the `length` bytes at `address` have the `needed` rights, up to the first that has not.
    pub fn reach(&self, address: u64, length: u64, needed: u8) -> u64 {
        let mut reached = 0;
        while reached < length {
            match self.area(address + reached) {
                Some(area) if area.protection & needed == needed => reached = area.range.end - address,
                _ => return reached,
            }
        }
        length
    }

    pub fn is_free(&self, range: &Range<u64>) -> bool {
        let last_before = self.areas.range(..range.end).next_back();
        let is_valid = range.start >= LOWEST_ADDRESS && range.end <= ADDRESS_LIMIT;
        is_valid && last_before.is_none_or(|(_, area)| area.range.end <= range.start)
    }

    /// The highest place for so many bytes.
    pub fn find_room(&self, length: u64) -> Result<u64, Errno> {
        let mut end = MAPPING_LIMIT;
        for (_, area) in self.areas.range(..MAPPING_LIMIT).rev() {
            if end.saturating_sub(area.range.end) >= length {
                break;
            }
            end = area.range.start;
        }
        end.checked_sub(length).filter(|&start| start >= LOWEST_ADDRESS).ok_or(Errno::ENOMEM)
    }

    /// Puts `area` in the place of whatever was there.
    pub fn map(&mut self, area: Area) -> Result<(), Errno> {
        self.unmap(area.range.clone())?;
        self.insert(area);
        Ok(())
    }

    pub fn unmap(&mut self, range: Range<u64>) -> Result<(), Errno> {
        let removed = self.take_areas(range.clone())?;
        self.has_changed |= removed.iter().any(|area| matches!(area.backing, Backing::Shared(_)));
        self.discard(range);
        Ok(())
    }

    /// Makes private pages read as zeros again.
    pub fn discard(&mut self, range: Range<u64>) {
        let mut frames = self.ram.frames();
        for (_, frame) in self.pages.extract_if(range, |_, _| true) {
            frames.release(frame);
            self.has_changed = true;
        }
    }

    pub fn protect(&mut self, range: Range<u64>, protection: u8) -> Result<(), Errno> {
        for area in self.take_areas(range)? {
            // The engine holds no page to which there were no rights.
            self.has_changed |= area.protection != 0;
            self.insert(Area { protection, ..area });
        }
        Ok(())
    }

    /// Moves part of one area to a free range that is at least as long.
    pub fn move_to(&mut self, from: Range<u64>, to: Range<u64>) -> Result<(), Errno> {
        let area = self.take_areas(from.clone())?.pop().ok_or(Errno::EFAULT)?;
        let moved: Vec<_> = self.pages.extract_if(from.clone(), |_, _| true).collect();
        for (page, frame) in moved {
            self.pages.insert(page - from.start + to.start, frame);
        }
        self.insert(Area { range: to, ..area });
        self.has_changed = true;
        Ok(())
    }

    fn take_areas(&mut self, range: Range<u64>) -> Result<Vec<Area>, Errno> {
        let is_whole_area = self.area(range.start).is_some_and(|area| area.range == range);
        if self.areas.len() >= MAX_AREAS && !is_whole_area {
            return Err(Errno::ENOMEM);
        }
        self.split(range.start);
        self.split(range.end);
        Ok(self.areas.extract_if(range, |_, _| true).map(|(_, area)| area).collect())
    }

    fn split(&mut self, address: u64) {
        if let Some((_, area)) = self.areas.range_mut(..address).next_back()
            && address < area.range.end
        {
            let upper = Area { range: address..area.range.end, offset: area.offset_of(address), ..area.clone() };
            area.range.end = address;
            self.areas.insert(address, upper);
        }
    }

    fn insert(&mut self, mut area: Area) {
        if let Some(after) = self.areas.get(&area.range.end)
            && after.continues(&area)
        {
            let Range { start, end } = after.range;
            self.areas.remove(&start);
            area.range.end = end;
        }
        match self.areas.range_mut(..area.range.start).next_back() {
            Some((_, before)) if area.continues(before) => before.range.end = area.range.end,
            _ => drop(self.areas.insert(area.range.start, area)),
        }
    }
}
