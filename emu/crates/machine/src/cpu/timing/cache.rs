//! The tags of one cache. It holds no data: every access still goes to memory.
//!
//! Ways are replaced in turn, so a hit changes nothing.

use serde::{Deserialize, Serialize};

pub const LINE_BYTES: u32 = 32;
const VALID: u32 = 1 << 0;
const DIRTY: u32 = 1 << 1;

pub fn line_of(address: u32) -> u32 {
    address & !(LINE_BYTES - 1)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Cache {
    ways: usize,
    /// By set and way: a line's address, with `VALID` and `DIRTY`.
    tags: Vec<u32>,
    /// The way that each set replaces next.
    #[serde(with = "serde_bytes")]
    victims: Vec<u8>,
}

/// A line that has left the cache, or has been cleaned.
#[derive(Clone, Copy)]
pub struct Released {
    pub line: u32,
    pub was_dirty: bool,
}

impl Cache {
    /// `bytes` is a power of two.
    pub fn new(bytes: u32, ways: usize) -> Self {
        let lines = (bytes / LINE_BYTES) as usize;
        Self { ways, tags: vec![0; lines], victims: vec![0; lines / ways] }
    }

    pub fn has_shape_of(&self, other: &Self) -> bool {
        (self.ways, self.tags.len(), self.sets()) == (other.ways, other.tags.len(), other.sets())
    }

    pub fn clear(&mut self) {
        self.tags.fill(0);
        self.victims.fill(0);
    }

    pub fn sets(&self) -> usize {
        self.victims.len()
    }

    pub fn places(&self) -> usize {
        self.tags.len()
    }

    pub fn place(&self, set: usize, way: usize) -> usize {
        set * self.ways + way % self.ways
    }

    fn set_of(&self, line: u32) -> usize {
        (line / LINE_BYTES) as usize & self.sets().wrapping_sub(1)
    }

    /// The place that holds `line`.
    #[inline]
    pub fn find(&self, line: u32) -> Option<usize> {
        let first = self.set_of(line) * self.ways;
        let way = self.tags.get(first..first + self.ways)?.iter().position(|tag| tag & !DIRTY == line | VALID)?;
        Some(first + way)
    }

    pub fn make_dirty(&mut self, place: usize) {
        self.tags[place] |= DIRTY;
    }

    /// Gives the new line's place, and the line that had it.
    pub fn allocate(&mut self, line: u32) -> (usize, Option<Released>) {
        let set = self.set_of(line);
        let place = self.place(set, self.victims[set].into());
        self.victims[set] = self.victims[set].wrapping_add(1);
        let evicted = self.release(place, true);
        self.tags[place] = line | VALID;
        (place, evicted)
    }

    /// Leaves the place clean, or empty.
    pub fn release(&mut self, place: usize, invalidates: bool) -> Option<Released> {
        let tag = self.tags[place];
        self.tags[place] = if invalidates { 0 } else { tag & !DIRTY };
        (tag & VALID != 0).then_some(Released { line: line_of(tag), was_dirty: tag & DIRTY != 0 })
    }
}
