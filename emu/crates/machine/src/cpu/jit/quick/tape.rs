//! Writes the same [`crate::cpu::timing::tape`] from quick code as the interpreter does.

use std::mem::offset_of;

use super::record::{Recorder, Word};
use super::steps::Step;
use crate::cpu::Cpu;
use crate::cpu::timing::tape::{Probe, SKIPPED, Slot};

/// The hosts scale the budget by this to find a slot.
pub const SLOT_SHIFT: u8 = size_of::<Slot>().ilog2() as u8;

impl Recorder<'_> {
    /// The current instruction is the first of a block.
    pub(super) fn note_block(&mut self) {
        self.note(offset_of!(Slot, pc), Word::constant(self.insn().address));
    }

    /// The current instruction may not run.
    pub(super) fn note_skipped(&mut self) {
        if self.source.is_timed && Probe::of(&self.insn().op).is_some() {
            self.note(offset_of!(Slot, operand), Word::constant(SKIPPED));
        }
    }

    /// The current instruction is about to run.
    pub(super) fn note_operand(&mut self) {
        if self.source.is_timed
            && let Some(probe) = Probe::of(&self.insn().op)
        {
            let operand = probe.read(self, |this, register| this.state_word(offset_of!(Cpu, fp.s) + 4 * register));
            self.note(offset_of!(Slot, operand), operand);
            // The instruction reads its registers again, so that none has to be kept for it.
            self.regs = [None; 16];
        }
    }

    fn note(&mut self, field: usize, word: Word) {
        if self.source.is_timed {
            let value = self.operand(word);
            self.push(Step::Note { offset: (usize::from(self.unspent()) * size_of::<Slot>() + field) as u32, value });
        }
    }
}
