//! The tables that quick code reads. They lie together, so that one host register reaches them all.

use std::mem::offset_of;

use crate::cpu::Variant;

pub const CONTEXTS: usize = 8;
/// How many windows each context has for reading, and for writing.
pub const WINDOW_SLOTS: usize = 32;
/// Each page of this size has a hint at its window.
pub const PAGE_BITS: u32 = 12;
pub const SPILL_SLOTS: usize = 32;
pub const JUMP_SLOTS: usize = 1 << 14;
const JUMP_TABLES: usize = 2 * Variant::COUNT;
/// At the bottom of the stack of return addresses. It is no word's sign extension, nor its zero extension.
pub const NO_RETURN_ADDRESS: u64 = 1 << 32;

/// A word at `address` is inside if `address - first < limit`, and is then at `bias + address`. So the access itself
/// need not wait for the subtraction. With 64 bits, a base and an offset that wrap around are outside.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Window {
    pub first: u64,
    pub limit: u64,
    pub bias: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct JumpSlot {
    /// With the Thumb bit.
    pub target: u32,
    pub code: usize,
}

impl JumpSlot {
    /// Its target belongs in a slot far from `index` in every table, so nothing matches it.
    pub fn empty(index: usize) -> Self {
        Self { target: 2 * ((index + JUMP_SLOTS / 2) % JUMP_SLOTS) as u32, code: 0 }
    }
}

/// Where indirect branches find code. The tables overlap, each one slot on from the last, so a target's place in the
/// slots tells which table it is of.
#[derive(Clone, Copy)]
pub struct JumpTable(usize);

impl JumpTable {
    /// The targets in a table of `landing_pads` start with an instruction that BTI accepts.
    pub fn new(variant: Variant, landing_pads: bool) -> Self {
        Self(2 * variant.index() + usize::from(landing_pads))
    }

    pub fn offset(self) -> usize {
        offset_of!(Frame, jumps) + self.0 * size_of::<JumpSlot>()
    }

    pub fn index_of(self, target: u32) -> usize {
        self.0 + (target as usize >> 1) % JUMP_SLOTS
    }
}

/// All zeros is a valid value. It is large, but the host pays only for the pages that are touched.
#[repr(C)]
pub struct Frame {
    /// By context, slot and direction.
    pub windows: [[[Window; 2]; WINDOW_SLOTS]; CONTEXTS],
    pub spills: [u64; SPILL_SLOTS],
    /// The host's stack pointer before the first guest call.
    pub host_stack: usize,
    /// The address of the function that exits call, and of what it works on.
    pub on_exit: usize,
    pub stay: usize,
    /// If cycles are estimated, the address of the tape's slot for a budget of zero.
    pub tape: usize,
    pub jumps: [JumpSlot; JUMP_SLOTS + JUMP_TABLES],
    /// By context, direction and page: where the window that last held that page is, in units of 8 bytes from the
    /// context's first. A wrong hint costs only time.
    pub hints: [[[u8; 1 << (32 - PAGE_BITS)]; 2]; CONTEXTS],
}

impl Frame {
    /// A slot of zeros would match a branch to address 0, but only these few slots are asked for that.
    pub fn prepare_jumps(&mut self) {
        for index in 0..JUMP_TABLES {
            self.jumps[index] = JumpSlot::empty(index);
        }
    }
}
