//! A record of where a core's control goes, from which the count of every instruction and every call follows.
//!
//! Only changes of flow are noted, so straight-line code costs nothing. The addresses are cut into zones. A direct
//! branch within a zone bumps a counter; every other change of flow, and every step into another zone, goes on a tape
//! that the run loop hands to observers after each slice. Nothing here depends on the instruction set.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::Observers;
use crate::cpu::timing::Cycles;
use crate::identity::Identity;

/// The most instructions in a slice that is recorded.
pub const MAX_SLICE: u64 = 100_000;
/// A power of two, with room for the three records that an instruction can cause.
pub const TAPE_RECORDS: u32 = 1 << 19;

const RECORD_WORDS: usize = size_of::<Record>() / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct RecordKind(pub u32);

impl RecordKind {
    /// A return, an indirect branch or a step into another zone. `value` is the first argument or the result.
    pub const JUMP: Self = Self(0);
    /// `from` is the return address, and `value` the first argument.
    pub const CALL: Self = Self(1);
    /// The code at `from` is set aside, with its stack at `sp`. `value` is the lowest that it has been.
    pub const LEAVE: Self = Self(2);
    /// The same for code that will not go on, such as a handler that has returned.
    pub const END: Self = Self(3);
    /// Something else goes on at `to`, after an exception, its return or a reset. `value` is the handler's number or 0.
    pub const ARRIVE: Self = Self(4);
    /// The code that was left goes on, with a stack pointer from memory or from a special register.
    pub const SWITCH_STACK: Self = Self(5);
    /// The same with a stack pointer that it worked out, which is also how variable-length arrays are made.
    pub const MOVE_STACK: Self = Self(6);
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Record {
    /// A [`RecordKind`].
    pub kind: u32,
    /// The address after the last instruction that ran.
    pub from: u32,
    pub to: u32,
    /// The low bits of the instruction count, that last instruction included.
    pub count: u32,
    pub sp: u32,
    pub value: u32,
}

/// The records of one slice.
pub struct Batch<'a> {
    words: &'a [u32],
    /// The low bits of the instruction count at its start and its end.
    pub counts: (u32, u32),
    /// The lowest stack pointer since the last [`RecordKind::LEAVE`], [`RecordKind::END`] or batch.
    pub lowest_sp: u32,
    /// Above 1 for the turn of an idle loop, which stands for this many.
    pub repeats: u64,
    /// Of each of its instructions, if they are estimated.
    pub cycles: Option<&'a [Cycles]>,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn record(&self, index: usize) -> Option<Record> {
        let &[kind, from, to, count, sp, value] = self.words.as_chunks().0.get(index)?;
        Some(Record { kind, from, to, count, sp, value })
    }
}

/// Boxed, because compiled code holds its address.
type Counter = Box<Cell<u64>>;

/// The flow that a core writes, if any. A copy of a core runs ahead of the real one, so it records nothing.
#[derive(Default)]
pub struct FlowSlot(pub(crate) Option<Box<Flow>>);

impl FlowSlot {
    #[inline(always)]
    pub fn get(&self) -> Option<&Flow> {
        self.0.as_deref()
    }

    #[inline(always)]
    pub(crate) fn identity(&self) -> Option<Identity> {
        self.get().map(|flow| flow.identity)
    }
}

impl Clone for FlowSlot {
    fn clone(&self) -> Self {
        Self(None)
    }
}

/// Compiled code holds the addresses of its parts, so a core keeps it boxed and nothing in it moves.
pub struct Flow {
    identity: Identity,
    /// Where zones start, in rising order from 0.
    zones: Vec<u32>,
    /// The top of the stack as the image names it. It counts for a core that has yet to set its stack pointer.
    pub initial_sp: u32,
    recent_zone: Cell<(u32, u32)>,
    tape: RefCell<Box<[u32]>>,
    pub length: Cell<u32>,
    pub lowest_sp: Cell<u32>,
    /// How often each direct branch within a zone was taken, by the address after it and its target.
    branches: RefCell<FxHashMap<(u32, u32), Counter>>,
    /// What the interpreter counts each branch as, and the next batch's [`Batch::repeats`].
    pub repeats: Cell<u64>,
    /// The instruction count at which the batch on the tape starts.
    pub start: Cell<u64>,
    /// The program counter and the stack pointer when the last batch ended.
    pub position: Cell<Option<(u32, u32)>>,
}

impl Flow {
    /// `zones` are the addresses at which zones start.
    pub fn new(zones: impl IntoIterator<Item = u32>, initial_sp: u32) -> Self {
        let mut zones: Vec<_> = zones.into_iter().chain([0]).collect();
        zones.sort_unstable();
        zones.dedup();
        Self {
            identity: Identity::default(),
            zones,
            initial_sp,
            recent_zone: Cell::new((1, 0)),
            tape: RefCell::new(vec![0; TAPE_RECORDS as usize * RECORD_WORDS].into()),
            length: Cell::new(0),
            lowest_sp: Cell::new(u32::MAX),
            branches: RefCell::default(),
            repeats: Cell::new(1),
            start: Cell::new(0),
            position: Cell::new(None),
        }
    }

    #[inline]
    pub fn zone_of(&self, address: u32) -> RangeInclusive<u32> {
        let (mut first, mut last) = self.recent_zone.get();
        if !(first..=last).contains(&address) {
            let next = self.zones.partition_point(|&start| start <= address);
            (first, last) = (self.zones[next - 1], self.zones.get(next).map_or(u32::MAX, |start| start - 1));
            self.recent_zone.set((first, last));
        }
        first..=last
    }

    #[inline]
    pub fn push(&self, Record { kind, from, to, count, sp, value }: Record) {
        let index = self.length.replace((self.length.get() + 1) % TAPE_RECORDS);
        self.tape.borrow_mut().as_chunks_mut().0[index as usize] = [kind, from, to, count, sp, value];
    }

    #[inline]
    pub fn count_branch(&self, from: u32, to: u32) {
        let mut branches = self.branches.borrow_mut();
        branches.entry((from, to)).or_default().update(|count| count + self.repeats.get());
    }

    /// The host address of the `u64` that [`Self::count_branch`] adds to.
    pub fn counter_address(&self, from: u32, to: u32) -> usize {
        self.branches.borrow_mut().entry((from, to)).or_default().as_ptr().expose_provenance()
    }

    /// The host address of [`TAPE_RECORDS`] records.
    pub fn tape_address(&self) -> usize {
        self.tape.borrow_mut().as_mut_ptr().expose_provenance()
    }

    /// The branches that are on no tape: from, to and how often.
    pub fn branches(&self) -> Vec<(u32, u32, u64)> {
        self.branches.borrow().iter().map(|(&(from, to), count)| (from, to, count.get())).collect()
    }

    /// Shows observers what is on the tape, up to the instruction count `end`, and empties it.
    pub fn deliver(&self, end: u64, cycles: Option<&[Cycles]>, observers: Observers) {
        let batch = Batch {
            words: &self.tape.borrow()[..self.length.take() as usize * RECORD_WORDS],
            counts: (self.start.replace(end) as u32, end as u32),
            lowest_sp: self.lowest_sp.replace(u32::MAX),
            repeats: self.repeats.replace(1),
            cycles,
        };
        for observer in observers {
            observer.flow(&batch);
        }
    }
}
