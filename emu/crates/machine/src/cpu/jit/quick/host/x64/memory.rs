//! Guest addresses to host addresses on x86-64.
//!
//! A single access adds its base register to the window's bias by itself, so the check adds nothing to its latency.

use std::mem::offset_of;

use cranelift_assembler_x64::gpr::enc::{RAX, RCX};
use cranelift_assembler_x64::{Amode, inst};

use super::{Assembler, Numbers, Place, at, in_frame, in_frame_indexed, indexed};
use crate::cpu::jit::quick::frame::{PAGE_BITS, Window};
use crate::cpu::jit::quick::steps::Relation;
use crate::cpu::jit::quick::windows::WindowChoice;

/// The offsets that instructions have. A sum with any other may well be meant to wrap around.
const SMALL_OFFSETS: std::ops::Range<i32> = -0x1000..0x1000;

/// The translated bytes are at RAX plus these.
#[derive(Clone, Copy, Default)]
pub struct Pointer {
    /// Serves only the next access, and only if nothing has been written in between.
    pub base: Option<u8>,
    offset: i32,
}

impl Assembler {
    pub(super) fn find_bytes(&mut self, address: (Place, u32), size: u32, window: WindowChoice, stub: u32) {
        let (base, offset) = self.split_address(address);
        emit!(self, leaq_rm(RAX, at(base, offset)));
        let is_hinted = window.slot.is_none();
        if is_hinted {
            emit!(self, movl_rm(RCX, RAX));
            emit!(self, shrl_mi(RCX, PAGE_BITS as u8));
            emit!(self, movzbl_rm(RCX, in_frame_indexed(window.hints_offset(), RCX, 0)));
        }
        let field = |offset| match window.slot {
            Some(_) => in_frame(window.offset() + offset),
            None => in_frame_indexed(window.offset() + offset, RCX, 3),
        };
        emit!(self, subq_rm(RAX, field(offset_of!(Window, first))));
        if size > 4 {
            emit!(self, addq_mi_sxb(RAX, (size - 4) as i8));
            self.jump_if_flags(Relation::Below, stub);
        }
        emit!(self, cmpq_rm(RAX, field(offset_of!(Window, limit))));
        self.jump_if_flags(Relation::AtLeast, stub);
        emit!(self, movq_rm(RAX, field(offset_of!(Window, bias))));
        if is_hinted && base == RCX {
            self.split_address(address);
        }
        self.pointer = Pointer { base: Some(base), offset };
        if size > 4 {
            self.settle_pointer();
        }
    }

    /// Gives an address as a register and a small offset. Writes no register but RCX.
    fn split_address(&mut self, (base, offset): (Place, u32)) -> (u8, i32) {
        if let Place::Constant(base) = base {
            self.read(RCX, Place::Constant(base.wrapping_add(offset)));
            return (RCX, 0);
        }
        let (base, offset) = (self.in_register(base, RCX), offset as i32);
        if SMALL_OFFSETS.contains(&offset) {
            return (base, offset);
        }
        emit!(self, leal_rm(RCX, at(base, offset)));
        (RCX, 0)
    }

    /// Makes the pointer depend on RAX alone. Leaves the host's flags as they are.
    pub(super) fn settle_pointer(&mut self) {
        if let Some(base) = self.pointer.base.take() {
            emit!(self, leaq_rm(RAX, indexed(RAX, base, 0, 0)));
        }
    }

    /// The operand for an access at `offset` in the translated bytes.
    pub(super) fn guest_bytes(&mut self, offset: u32) -> Amode<u8> {
        let offset = self.pointer.offset + offset as i32;
        match self.pointer.base.take() {
            Some(base) => indexed(RAX, base, 0, offset),
            None => at(RAX, offset),
        }
    }
}
