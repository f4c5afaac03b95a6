//! Guest registers as Cranelift variables: loaded when first needed, and written through at once.

use std::mem::offset_of;

use cranelift_codegen::ir::{InstBuilder, Type, Value, types};

use super::{Lowering, STATE};
use crate::cpu::exec::micro::Sticky;
use crate::cpu::{Cpu, Reg};

/// How many guest registers a loop holds, so that the host has some left to work with.
const LOOP_CORE_REGISTERS: usize = 8;
const LOOP_VECTOR_REGISTERS: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Core(usize),
    Single(usize),
    Double(usize),
    Vector(usize),
    Fpscr,
    Vpr,
    Sticky(Sticky),
}

/// Checks that need not be made again on the same path. They are kept among the slots, whose life they share.
#[derive(Clone, Copy)]
pub enum Checked {
    FpReady = 124,
    HalfModes,
    InexactSet,
    ScalarModes,
}

impl Slot {
    pub fn all() -> impl Iterator<Item = Self> {
        let files = [(16, Self::Core as fn(usize) -> Self), (32, Self::Single), (16, Self::Double), (8, Self::Vector)];
        let registers = files.into_iter().flat_map(|(count, slot)| (0..count).map(slot));
        registers.chain([Self::Fpscr, Self::Vpr]).chain(Sticky::ALL.map(Self::Sticky))
    }

    fn number(self) -> usize {
        match self {
            Self::Core(index) => index,
            Self::Single(index) => 16 + index,
            Self::Double(index) => 48 + index,
            Self::Vector(index) => 64 + index,
            Self::Fpscr => 72,
            Self::Vpr => 73,
            Self::Sticky(sticky) => 74 + sticky as usize,
        }
    }

    pub fn ir_type(self) -> Type {
        match self {
            Self::Single(_) => types::F32,
            Self::Double(_) => types::F64,
            Self::Vector(_) => types::I8X16,
            _ => types::I32,
        }
    }

    fn offset(self) -> usize {
        match self {
            Self::Core(index) => offset_of!(Cpu, r) + 4 * index,
            Self::Single(index) | Self::Double(index) | Self::Vector(index) => {
                offset_of!(Cpu, fp.s) + self.ir_type().bytes() as usize * index
            }
            Self::Fpscr => offset_of!(Cpu, fp.status),
            Self::Vpr => offset_of!(Cpu, fp.vpr),
            Self::Sticky(sticky) => sticky.offset(),
        }
    }

    /// The slots that share bits with this one.
    fn aliases(self) -> SlotSet {
        let words = match self {
            Self::Single(index) => index..index + 1,
            Self::Double(index) => 2 * index..2 * index + 2,
            Self::Vector(index) => 4 * index..4 * index + 4,
            _ => 0..0,
        };
        words.flat_map(|word| [Self::Single(word), Self::Double(word / 2), Self::Vector(word / 4)]).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotSet(u128);

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self(slots.into_iter().fold(0, |bits, slot| bits | 1 << slot.number()))
    }
}

impl SlotSet {
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn contains(self, slot: Slot) -> bool {
        self.0 >> slot.number() & 1 == 1
    }

    fn insert(&mut self, slot: Slot) {
        self.0 |= 1 << slot.number();
    }

    fn iter(self) -> impl Iterator<Item = Slot> {
        Slot::all().filter(move |slot| self.contains(*slot))
    }

    /// As many as a loop can hold. Those that it also writes come first: reloading them would wait for the store.
    pub fn fitting_host_registers(self, written: Self) -> Self {
        let by_priority = || self.intersection(written).iter().chain(self.without(written).iter());
        let core = by_priority().filter(|slot| slot.ir_type() == types::I32).take(LOOP_CORE_REGISTERS);
        core.chain(by_priority().filter(|slot| slot.ir_type() != types::I32).take(LOOP_VECTOR_REGISTERS)).collect()
    }
}

impl Lowering<'_> {
    pub(super) fn get(&mut self, slot: Slot) -> Value {
        let variable = self.variables[slot.number()];
        if self.path.loaded.contains(slot) {
            return self.b.use_var(variable);
        }
        let value = self.load_state(slot.ir_type(), slot.offset());
        if slot.aliases().intersection(self.summary.writes) == SlotSet::default() {
            self.summary.reads.insert(slot);
        }
        self.b.def_var(variable, value);
        self.path.loaded.insert(slot);
        value
    }

    /// `value` may be of any type of the slot's size.
    pub(super) fn set(&mut self, slot: Slot, value: Value) {
        self.store_slot(slot, value);
        let value = self.cast(slot.ir_type(), value);
        self.b.def_var(self.variables[slot.number()], value);
        self.path.loaded = self.path.loaded.without(slot.aliases());
        self.path.loaded.insert(slot);
        self.summary.writes.insert(slot);
        match slot {
            Slot::Core(index) if index == Reg::LR.index() => self.path.derived.tail_mask = None,
            Slot::Fpscr => self.path.derived.fp_order = None,
            _ => {}
        }
    }

    /// A store to a core register takes the place of an earlier one that nothing has seen: one in the same block, since
    /// exits end blocks, with no load in between.
    fn store_slot(&mut self, slot: Slot, value: Value) {
        let store = self.b.ins().store(STATE, value, self.cpu, slot.offset() as i32);
        let Slot::Core(index) = slot else { return };
        let layout = &mut self.b.func.layout;
        if let Some(earlier) = self.last_stores[index].replace(store)
            && layout.inst_block(earlier) == layout.inst_block(store)
        {
            layout.remove_inst(earlier);
        }
    }

    /// The core's state is about to be read at `offset`.
    pub(super) fn keep_store_at(&mut self, offset: usize) {
        let register = offset.wrapping_sub(offset_of!(Cpu, r)) / 4;
        if let Some(store) = self.last_stores.get_mut(register) {
            *store = None;
        }
    }

    /// `slot` has been written straight in the core's state.
    pub(super) fn note_stored(&mut self, slot: Slot) {
        self.path.loaded = self.path.loaded.without(slot.aliases());
        self.summary.writes.insert(slot);
    }

    /// Writes a single or a double. If its vector is at hand, it goes into that, which spares the host a stall
    /// when the vector is read next.
    pub(super) fn set_part_of_vector(&mut self, slot: Slot, value: Value) {
        let (vector, lane, lanes) = match slot {
            Slot::Single(index) => (Slot::Vector(index / 4), index % 4, types::F32X4),
            Slot::Double(index) => (Slot::Vector(index / 2), index % 2, types::F64X2),
            _ => return self.set(slot, value),
        };
        let whole = self.path.loaded.contains(vector).then(|| self.get(vector));
        self.set(slot, value);
        if let Some(whole) = whole {
            let whole = self.cast(lanes, whole);
            let value = self.get(slot);
            let whole = self.b.ins().insertlane(whole, value, lane as u8);
            let whole = self.cast(vector.ir_type(), whole);
            self.b.def_var(self.variables[vector.number()], whole);
            self.path.loaded.insert(vector);
        }
    }

    pub(super) fn load_slots(&mut self, slots: SlotSet) -> SlotSet {
        for slot in slots.without(self.path.loaded).iter() {
            self.get(slot);
        }
        slots
    }

    /// Returns whether `check` is still to be made on this path, and takes it as made from now on.
    pub(super) fn first_time(&mut self, check: Checked) -> bool {
        let bit = 1 << check as u32;
        let first = self.path.loaded.0 & bit == 0;
        self.path.loaded.0 |= bit;
        first
    }
}
