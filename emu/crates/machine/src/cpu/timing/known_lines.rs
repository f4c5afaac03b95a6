//! The lines whose access is known to change nothing, and so to cost the same each time. Forgetting one costs only the
//! host's time.

use super::cache::LINE_BYTES;
use super::usage::Transfer;
use crate::bus::Direction;

const LINES: u16 = 1 << 14;
const ENTRIES: usize = 1 << u16::BITS;
/// No key has these bits. An entry that has been removed is still among the used.
const UNUSED: u32 = 1 << 4;
const REMOVED: u32 = 1 << 3;
/// Room to count the accesses of a whole tape.
const HIT_BITS: u32 = 14;

/// Its value is the index of its first entry.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub enum Port {
    /// Of at most a word. Wider loads, and stores, are known only where they cost nothing.
    Load = 0,
    WideLoad = LINES,
    Store = 2 * LINES,
    Fetch = 3 * LINES,
}

impl Port {
    pub fn of(transfer: Transfer) -> Self {
        match transfer.direction {
            Direction::Read if transfer.bytes <= 4 && transfer.lanes == 1 => Self::Load,
            Direction::Read => Self::WideLoad,
            Direction::Write => Self::Store,
        }
    }

    #[inline(always)]
    fn index_of(self, address: u32) -> usize {
        (self as u16 | ((address / LINE_BYTES) as u16 % LINES)).into()
    }
}

/// Cycles, and hits in the data cache, in a form that one addition sums.
#[derive(Clone, Copy, Default)]
pub struct Price(u64);

impl Price {
    pub const HIT: Self = Self(1);

    pub fn of_cycles(cycles: u64) -> Self {
        Self(cycles << HIT_BITS)
    }

    #[inline(always)]
    pub fn cycles(self) -> u64 {
        self.0 >> HIT_BITS
    }

    #[inline(always)]
    pub fn hits(self) -> u64 {
        self.0 % (1 << HIT_BITS)
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    line: u32,
    /// A [`Price`].
    price: u32,
}

pub struct KnownLines {
    entries: Box<[Entry; ENTRIES]>,
    /// The entries that have been used, so that clearing costs no more than filling did.
    used: Vec<usize>,
    /// Changes whenever the price of fetching a line may have.
    pub fetch_epoch: u64,
}

impl Default for KnownLines {
    fn default() -> Self {
        let entries = vec![Entry { line: UNUSED, price: 0 }; ENTRIES].try_into().expect("it has that length");
        Self { entries, used: Vec::new(), fetch_epoch: 1 }
    }
}

impl KnownLines {
    /// The price of an access, if the line of `address` is known and is `key`.
    #[inline(always)]
    pub fn look_up(&self, port: Port, address: u32, key: u32) -> Option<Price> {
        let entry = &self.entries[port.index_of(address)];
        (entry.line == key).then_some(Price(entry.price.into()))
    }

    #[inline]
    pub fn add(&mut self, port: Port, line: u32, price: Price) {
        let Ok(price) = u32::try_from(price.0) else { return };
        let index = port.index_of(line);
        if std::mem::replace(&mut self.entries[index], Entry { line, price }).line == UNUSED {
            self.used.push(index);
        }
    }

    #[inline]
    pub fn remove(&mut self, port: Port, line: u32) {
        self.fetch_epoch += u64::from(port == Port::Fetch);
        let entry = &mut self.entries[port.index_of(line)];
        if entry.line == line {
            entry.line = REMOVED;
        }
    }

    pub fn clear(&mut self) {
        self.fetch_epoch += 1;
        for index in self.used.drain(..) {
            self.entries[index].line = UNUSED;
        }
    }
}
