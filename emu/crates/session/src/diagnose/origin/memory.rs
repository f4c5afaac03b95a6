//! The last store to each word of memory.

use std::ops::Range;
use std::rc::Rc;

use emu_machine::bus::{Location, Memory};
use rustc_hash::FxHashMap;

use super::{Origin, Store};

const PAGE_BYTES: u32 = 4096;
/// Past either limit something is forgotten. A full page takes about 100 KiB.
const MAX_PAGES: usize = 2048;
const MAX_SPANS: usize = 64;

type Page = Vec<Option<Rc<Store>>>;

#[derive(Default)]
pub struct Stores {
    /// By the page's first byte.
    pages: FxHashMap<Location, Page>,
    /// What other masters have written, oldest first. A word in `pages` is newer.
    spans: Vec<(Location, u32, Rc<Store>)>,
    has_forgotten: bool,
}

fn page_and_index(location: Location) -> (Location, usize) {
    let within = location.offset % PAGE_BYTES;
    (Location { offset: location.offset - within, ..location }, within as usize / 4)
}

/// A bit for each byte of its word that an access reaches.
pub fn byte_mask(address: u32, size: u32) -> u8 {
    (((1u32 << size.min(4)) - 1) << (address % 4) & 15) as u8
}

impl Stores {
    pub fn last(&self, location: Location) -> Option<&Rc<Store>> {
        let (page, index) = page_and_index(location);
        if let Some(Some(store)) = self.pages.get(&page).map(|page| &page[index]) {
            return Some(store);
        }
        let holds = |start: &Location, length: u32| {
            start.ram == location.ram && location.offset.wrapping_sub(start.offset) < length
        };
        self.spans.iter().rev().find(|(start, length, _)| holds(start, *length)).map(|(.., store)| store)
    }

    /// The origin of what a load from here gets.
    pub fn origin(&self, memory: &Memory, address: u32, size: u32) -> Origin {
        let Some(location) = memory.locate(address) else { return Origin::Device(address) };
        match self.last(location) {
            Some(store) if store.bytes & byte_mask(address, size) != 0 => Origin::Stored(address, store.clone()),
            // Only the word's latest store is kept, and that was to a neighbour.
            Some(_) => Origin::Unknown,
            None if self.has_forgotten => Origin::Unknown,
            None => Origin::Unwritten(address),
        }
    }

    pub fn put(&mut self, location: Location, store: Rc<Store>) {
        let (page, index) = page_and_index(location);
        if self.pages.len() == MAX_PAGES && !self.pages.contains_key(&page) {
            *self = Self { has_forgotten: true, ..Self::default() };
        }
        self.pages.entry(page).or_insert_with(|| vec![None; PAGE_BYTES as usize / 4])[index] = Some(store);
    }

    pub fn put_span(&mut self, memory: &Memory, range: Range<u64>, store: Rc<Store>) {
        let start = u32::try_from(range.start).ok().and_then(|start| memory.locate(start));
        let Some(start) = start else { return };
        let length = range.end.saturating_sub(range.start).min(u64::from(memory.spec(start.ram).size - start.offset));
        let end = start.offset + length as u32;
        if length < PAGE_BYTES.into() {
            for offset in (start.offset & !3..end).step_by(4) {
                self.put(Location { offset, ..start }, store.clone());
            }
            return;
        }
        for first in (start.offset - start.offset % PAGE_BYTES..end).step_by(PAGE_BYTES as usize) {
            if let Some(page) = self.pages.get_mut(&Location { offset: first, ..start }) {
                let words = start.offset.saturating_sub(first) / 4..(end - first).min(PAGE_BYTES).div_ceil(4);
                page[words.start as usize..words.end as usize].fill(None);
            }
        }
        self.spans.retain(|&(other, other_length, _)| (other, other_length) != (start, length as u32));
        if self.spans.len() == MAX_SPANS {
            self.spans.remove(0);
            self.has_forgotten = true;
        }
        self.spans.push((start, length as u32, store));
    }
}
