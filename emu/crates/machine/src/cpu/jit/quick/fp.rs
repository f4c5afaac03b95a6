//! The floating-point instructions that only move bits. Even integer code has many of them.

use std::mem::offset_of;

use emu_isa::fp::{FReg, FpUnary, IndexedAddress, Indexing, Precision};
use emu_isa::{FpOp, Reg};

use super::record::{Recorder, Word};
use super::steps::{Field, Operand, Step};
use crate::bus::{Direction, Width};
use crate::cpu::Cpu;
use crate::cpu::exec::micro::{Binary, Micro};

const SIGN: u32 = 1 << 31;

pub fn single_offset(index: usize) -> usize {
    offset_of!(Cpu, fp.s) + 4 * index
}

fn words_in(precision: Precision) -> usize {
    if precision == Precision::Double { 2 } else { 1 }
}

impl Recorder<'_> {
    /// Returns false, having recorded nothing, if the instruction needs a routine.
    pub(super) fn record_fp_transfer(&mut self, op: &FpOp) -> bool {
        use Precision::{Double, Single};
        match *op {
            FpOp::Unary { op: op @ (FpUnary::Move | FpUnary::Abs | FpUnary::Neg), precision, d, m }
                if precision != Precision::Half =>
            {
                self.require_fp_ready();
                let (from, to) = (single_offset(m.index()), single_offset(d.index()));
                if precision == Double {
                    let bits = self.long_field(from);
                    let bits = self.with_sign(bits, op, true);
                    self.push(Step::SetField(Field::Long(to), bits));
                } else {
                    let bits = self.push(Step::Field(Field::Word(from)));
                    let bits = self.with_sign(Operand::Value(bits), op, false);
                    self.push(Step::SetField(Field::Word(to), bits));
                }
            }
            FpOp::Constant { precision, d, bits } => {
                self.require_fp_ready();
                if precision == Double {
                    let high = self.widen(Word::constant(bits), false);
                    let bits = self.long_with(Binary::Shl, high, 32);
                    self.push(Step::SetField(Field::Long(single_offset(d.index())), bits));
                } else {
                    self.set_state_word(single_offset(d.index()), Word::constant(bits));
                }
            }
            // A double is written whole, or the host would stall when it next reads it.
            FpOp::FromCorePair { t, t2, m, .. } => {
                self.require_fp_ready();
                let bits = self.pair(t, t2);
                self.push(Step::SetField(Field::Long(single_offset(m.index())), bits));
            }
            FpOp::FromCore { precision: Single, t, n } => {
                self.require_fp_ready();
                let word = self.reg(t);
                self.set_state_word(single_offset(n.index()), word);
            }
            FpOp::CopyFlags => {
                self.require_fp_ready();
                let status = self.state_word(offset_of!(Cpu, fp.status));
                self.set_flags_from_top(status);
            }
            FpOp::ToCore { precision: Single, t, n } => self.move_to_core(&[t], n),
            FpOp::ToCorePair { t, t2, m, .. } => self.move_to_core(&[t, t2], m),
            FpOp::Load { precision: precision @ (Single | Double), d, base, offset } => {
                let address = self.reg(base).plus(offset);
                self.transfer_singles(d, words_in(precision), address, Direction::Read);
            }
            FpOp::Store { precision: precision @ (Single | Double), d, base, offset } => {
                let address = self.reg(base).plus(offset);
                self.transfer_singles(d, words_in(precision), address, Direction::Write);
            }
            FpOp::LoadMultiple { first, words, address, .. } => {
                self.transfer_multiple(first, words, address, Direction::Read);
            }
            FpOp::StoreMultiple { first, words, address, .. } => {
                self.transfer_multiple(first, words, address, Direction::Write);
            }
            _ => return false,
        }
        true
    }

    fn long_field(&mut self, offset: usize) -> Operand {
        Operand::Value(self.push(Step::Field(Field::Long(offset))))
    }

    /// Applies VMOV, VABS or VNEG to the bits of a single or a `double`.
    pub(super) fn with_sign(&mut self, bits: Operand, op: FpUnary, double: bool) -> Operand {
        let word = match (op, double) {
            (FpUnary::Abs, true) => {
                let doubled = self.long_with(Binary::Shl, bits, 1);
                return self.long_with(Binary::Lshr, doubled, 1);
            }
            (FpUnary::Neg, true) => {
                let sign = self.long_with(Binary::Shl, Operand::Constant(1), 63);
                return self.long(Binary::Add, bits, sign);
            }
            (FpUnary::Abs, false) => self.with(Binary::And, bits.into(), !SIGN),
            (FpUnary::Neg, false) => self.with(Binary::Xor, bits.into(), SIGN),
            _ => return bits,
        };
        self.operand(word)
    }

    fn move_to_core(&mut self, regs: &[Reg], first: FReg) {
        self.require_fp_ready();
        for (index, reg) in regs.iter().enumerate() {
            let word = self.state_word(single_offset(first.index() + index));
            self.set_reg(*reg, word);
        }
    }

    fn transfer_multiple(&mut self, first: FReg, words: u8, address: IndexedAddress, direction: Direction) {
        let IndexedAddress { base, indexing, offset } = address;
        let start = self.reg(base);
        let moved = start.plus(offset as u32);
        if base == Reg::SP && indexing != Indexing::Offset {
            let Ok(()) = self.check_stack_limit(moved);
        }
        self.transfer_singles(first, words.into(), if indexing == Indexing::Post { start } else { moved }, direction);
        if indexing != Indexing::Offset {
            self.set_reg(base, moved);
        }
    }

    fn transfer_singles(&mut self, first: FReg, count: usize, address: Word, direction: Direction) {
        self.require_fp_ready();
        self.require_alignment(address, 4);
        self.translate(address, 4 * count as u32, direction);
        for index in (0..count).step_by(2) {
            let (field, offset) = (single_offset(first.index() + index), 4 * index as u32);
            if index + 1 < count && direction == Direction::Read {
                let long = Operand::Value(self.push(Step::LoadLong { offset }));
                self.push(Step::SetField(Field::Long(field), long));
            } else if index + 1 < count {
                let value = self.long_field(field);
                self.push(Step::StoreLong { offset, value });
            } else if direction == Direction::Read {
                let word = self.word(Step::Load { offset, width: Width::Word, signed: false });
                self.set_state_word(field, word);
            } else {
                let word = self.state_word(field);
                let value = self.operand(word);
                self.push(Step::Store { offset, width: Width::Word, value });
            }
        }
    }
}
