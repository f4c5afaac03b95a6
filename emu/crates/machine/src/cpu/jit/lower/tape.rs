//! Writes the same [`crate::cpu::timing::tape`] from compiled code as the interpreter does.

use std::mem::offset_of;

use cranelift_codegen::ir::{InstBuilder, types};

use super::{Lowering, STATE, Word};
use crate::cpu::Cpu;
use crate::cpu::timing::tape::{Probe, SKIPPED, Slot};

impl Lowering<'_> {
    /// The current instruction is the first of a block.
    pub(super) fn note_block(&mut self, address: u32) {
        self.note(offset_of!(Slot, pc), Word::Constant(address));
    }

    /// The current instruction may not run.
    pub(super) fn note_skipped(&mut self) {
        if Probe::of(&self.insn.op).is_some() {
            self.note(offset_of!(Slot, operand), Word::Constant(SKIPPED));
        }
    }

    /// The current instruction is about to run.
    pub(super) fn note_operand(&mut self) {
        if self.plan.tape.is_some()
            && let Some(probe) = Probe::of(&self.insn.op)
        {
            let single = |this: &mut Self, register: usize| {
                Word::Value(this.load_state(types::I32, offset_of!(Cpu, fp.s) + 4 * register))
            };
            let operand = probe.read(self, single);
            self.note(offset_of!(Slot, operand), operand);
        }
    }

    fn note(&mut self, field: usize, word: Word) {
        let Some(tape) = self.plan.tape else { return };
        let (value, tape) = (self.value(word), self.host_address(tape));
        let remaining = self.b.use_var(self.remaining);
        let offset = self.b.ins().imul_imm_u(remaining, size_of::<Slot>() as i64);
        let slot = self.b.ins().iadd(tape, offset);
        self.b.ins().store(STATE, value, slot, field as i32 - self.path.uncounted * size_of::<Slot>() as i32);
    }
}
