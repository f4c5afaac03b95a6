//! Scalar instructions on halves, and conversions from them.

use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::FpOp;
use emu_isa::float::Rounding;
use emu_isa::fp::{FReg, FpUnary, Precision};

use super::float::Arithmetic;
use super::memory::GUEST;
use super::slots::Slot;
use super::{Lowering, Word};
use crate::bus::Direction;
use crate::cpu::Reg;
use crate::cpu::exec::micro::{Binary, Micro};

const HALF: u32 = 0xFFFF;
const SIGN: u32 = 0x8000;

impl Lowering<'_> {
    /// The destination and its new bits, for an instruction that involves halves and gives one S register.
    pub(super) fn lower_half(&mut self, op: &FpOp) -> Option<(FReg, Value)> {
        if let Some((d, word)) = self.move_half(op) {
            return Some((d, self.value(word)));
        }
        let (d, result) = match *op {
            FpOp::Binary { op, precision: Precision::Half, d, n, m } => {
                let [n, m] = self.half_operands([n, m])?;
                (d, self.fp_binary(op, n, m, Self::half_arithmetic))
            }
            FpOp::MulAdd { fused, negate_addend, negate_product, precision: Precision::Half, d, n, m } => {
                let [addend, n, m] = self.half_operands([d, n, m])?;
                let addend = self.negated_if(negate_addend, addend);
                (d, self.fp_mul_add(fused, negate_product, [addend, n, m], Self::half_arithmetic))
            }
            FpOp::Unary { op: FpUnary::Sqrt, precision: Precision::Half, d, m } => {
                let [m] = self.half_operands([m])?;
                (d, self.half_arithmetic(Arithmetic::Sqrt(m), None))
            }
            FpOp::FromInteger { precision: Precision::Half, signed, d, m } => {
                self.require_half_modes(true)?;
                let integer = self.single_as_word(m.index());
                let single = self.fixed_to_float(types::F32, integer, signed, 0, None);
                let lanes = self.b.ins().splat(types::F32X4, single);
                (d, self.round_to_half(lanes, None, None))
            }
            FpOp::ToInteger { precision: Precision::Half, signed, rounding, d, m } => {
                let [m] = self.half_operands([m])?;
                let m = self.b.ins().extractlane(m, 0);
                return Some((d, self.float_to_fixed(m, signed, 0, rounding.unwrap_or(Rounding::NearestEven), None)));
            }
            FpOp::Convert { from: Precision::Half, to: Precision::Single, top, d, m } => {
                self.require_half_modes(true)?;
                let lanes = self.half_operand(m, top);
                return Some((d, self.b.ins().extractlane(lanes, 0)));
            }
            FpOp::Convert { from: Precision::Single, to: Precision::Half, top, d, m } => {
                self.require_half_modes(true)?;
                return Some((d, self.convert_to_half(top, d, m)));
            }
            _ => return None,
        };
        let bits = self.pack_halves(result);
        let bits = self.cast(types::F32X4, bits);
        let half = self.b.ins().extractlane(bits, 0);
        self.unpacked_halves.insert((half, false), result);
        Some((d, half))
    }

    /// The instructions that only move bits.
    fn move_half(&mut self, op: &FpOp) -> Option<(FReg, Word)> {
        let bits_of = |this: &mut Self, reg: FReg| Word::Value(this.single_as_word(reg.index()));
        let (d, word) = match *op {
            FpOp::Load { precision: Precision::Half, d, base, offset } => {
                let host = self.translate_half(base, offset, Direction::Read);
                return Some((d, Word::Value(self.b.ins().uload16(types::I32, GUEST, host, 0))));
            }
            FpOp::InsertHalf { d, m } => {
                let (old, new) = (bits_of(self, d), bits_of(self, m));
                return Some((d, self.with_half(old, true, new)));
            }
            FpOp::ExtractHalf { d, m } => {
                let word = bits_of(self, m);
                (d, self.with(Binary::Lshr, word, 16))
            }
            FpOp::FromCore { precision: Precision::Half, t, n } => (n, self.reg(t)),
            FpOp::Unary { op: FpUnary::Abs, precision: Precision::Half, d, m } => {
                let word = bits_of(self, m);
                (d, self.with(Binary::And, word, !SIGN))
            }
            FpOp::Unary { op: FpUnary::Neg, precision: Precision::Half, d, m } => {
                let word = bits_of(self, m);
                (d, self.with(Binary::Xor, word, SIGN))
            }
            FpOp::Select { condition, precision: Precision::Half, d, n, m } => {
                let (n, m) = (self.single_as_word(n.index()), self.single_as_word(m.index()));
                let passed = self.test_selection(condition);
                (d, Word::Value(self.b.ins().select(passed, n, m)))
            }
            _ => return None,
        };
        Some((d, self.with(Binary::And, word, HALF)))
    }

    fn with_half(&mut self, old: Word, top: bool, half: Word) -> Word {
        let shift = 16 * u32::from(top);
        let placed = self.with(Binary::Shl, half, shift);
        self.merge(HALF << shift, placed, old)
    }

    fn convert_to_half(&mut self, top: bool, d: FReg, m: FReg) -> Value {
        let single = self.get(Slot::Single(m.index()));
        self.reject_flushed_operands(&[single], None);
        let lanes = self.b.ins().splat(types::F32X4, single);
        let rounded = self.round_to_half(lanes, None, None);
        let bits = self.pack_halves(rounded);
        let half = self.b.ins().extractlane(bits, 0);
        let old = self.single_as_word(d.index());
        let new = self.with_half(Word::Value(old), top, Word::Value(half));
        self.value(new)
    }

    /// As a single, in every lane.
    pub(super) fn half_operand(&mut self, reg: FReg, top: bool) -> Value {
        let bits = self.get(Slot::Single(reg.index()));
        if let Some(known) = self.known_singles(bits, top) {
            return known;
        }
        let lanes = self.b.ins().splat(types::F32X4, bits);
        self.widen_halves_to_singles(lanes, top, None)
    }

    fn half_operands<const N: usize>(&mut self, regs: [FReg; N]) -> Option<[Value; N]> {
        self.require_half_modes(true)?;
        Some(regs.map(|reg| self.half_operand(reg, false)))
    }

    pub(super) fn translate_half(&mut self, base: Reg, offset: u32, direction: Direction) -> Value {
        let base = self.reg(base);
        let address = self.with(Binary::Add, base, offset);
        self.translate_aligned(address, 2, 2, direction)
    }
}
