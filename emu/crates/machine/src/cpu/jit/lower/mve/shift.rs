//! Vector shifts. Hosts shift all lanes by one amount, so amounts that differ by lane take some work.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::mve::{ImmediateShift, Lane, Operand, QReg, Size};

use super::integer::highest_signed;
use super::lanes_of;
use crate::cpu::exec::micro::{Binary, Micro};
use crate::cpu::jit::lower::{Lowering, Word};

impl Lowering<'_> {
    fn shift_right_by(&mut self, value: Value, lane: Lane, amount: Word) -> Value {
        let amount = self.value(amount);
        if lane.is_signed() { self.b.ins().sshr(value, amount) } else { self.b.ins().ushr(value, amount) }
    }

    /// By 0 up to the whole width of the lane.
    pub(super) fn shift_right(&mut self, value: Value, lane: Lane, amount: u32, round: bool) -> Value {
        if amount == 0 {
            value
        } else if !round && amount < lane.size().bits() {
            self.shift_right_by(value, lane, Word::Constant(amount))
        } else {
            let nearly = self.shift_right_by(value, lane, Word::Constant(amount - 1));
            self.last_step_right(nearly, lane, round)
        }
    }

    /// Shifts by one more. Adding the bit that falls out rounds, and cannot overflow.
    fn last_step_right(&mut self, value: Value, lane: Lane, round: bool) -> Value {
        let halved = self.shift_right_by(value, lane, Word::Constant(1));
        if round { self.b.ins().isub(value, halved) } else { halved }
    }

    pub(super) fn shift_by_constant(&mut self, op: ImmediateShift, lane: Lane, d: QReg, m: QReg, amount: u32) -> Value {
        let m = self.q(m, lane.size());
        let ones = u64::MAX >> (64 - lane.size().bits());
        let (shifted, inserted) = match op {
            ImmediateShift::Left => return self.b.ins().ishl_imm_u(m, i64::from(amount)),
            ImmediateShift::Right | ImmediateShift::RoundingRight => {
                return self.shift_right(m, lane, amount, op == ImmediateShift::RoundingRight);
            }
            ImmediateShift::InsertLeft => (self.b.ins().ishl_imm_u(m, i64::from(amount)), ones << amount),
            ImmediateShift::InsertRight => (self.shift_right(m, lane, amount, false), ones >> amount),
            ImmediateShift::SatLeft => return self.saturating_left(m, lane, amount),
            ImmediateShift::SatLeftUnsigned => {
                let zero = self.constant_like(m, 0);
                let raised = self.b.ins().smax(m, zero);
                let changed = self.b.ins().bxor(raised, m);
                self.note_saturated_lanes(changed, lane.size());
                let unsigned = match lane.size() {
                    Size::Byte => Lane::U8,
                    Size::Half => Lane::U16,
                    _ => Lane::U32,
                };
                return self.saturating_left(raised, unsigned, amount);
            }
        };
        let mask = self.constant_like(m, inserted);
        let old = self.q(d, lane.size());
        self.b.ins().bitselect(mask, shifted, old)
    }

    fn saturating_left(&mut self, value: Value, lane: Lane, amount: u32) -> Value {
        let shifted = self.b.ins().ishl_imm_u(value, i64::from(amount));
        let restored = self.shift_right(shifted, lane, amount, false);
        let overflows = self.b.ins().icmp(IntCC::NotEqual, restored, value);
        self.saturate_where(overflows, lane, value, shifted)
    }

    /// `result`, or in the lanes that have `overflowed`, the limit on the side of `original`.
    fn saturate_where(&mut self, overflowed: Value, lane: Lane, original: Value, result: Value) -> Value {
        self.note_saturated_lanes(overflowed, lane.size());
        if !lane.is_signed() {
            return self.b.ins().bor(result, overflowed);
        }
        let zero = self.constant_like(original, 0);
        let negative = self.b.ins().icmp(IntCC::SignedGreaterThan, zero, original);
        let highest = self.constant_like(original, highest_signed(lane.size()));
        let limit = self.b.ins().bxor(highest, negative);
        self.b.ins().bitselect(overflowed, limit, result)
    }

    /// Left by the signed low byte of each amount, so right where that is negative.
    pub(super) fn shift_either_way(
        &mut self,
        lane: Lane,
        value: Value,
        amounts: Operand,
        round: bool,
        saturate: bool,
    ) -> Value {
        let size = lane.size();
        let bits = lane.size().bits();
        let lanes = self.operand(amounts, size);
        let at_top = self.b.ins().ishl_imm_u(lanes, i64::from(bits - 8));
        let signed = self.b.ins().sshr_imm_u(at_top, i64::from(bits - 8));
        // One less than the distance to the right.
        let nearly = self.b.ins().bnot(signed);

        let (left, mut right) = match amounts {
            Operand::Scalar(reg) => {
                let amount = self.reg(reg);
                let amount = self.field(amount, 0, 8, true);
                let count = self.value(amount);
                let inverse = self.with(Binary::Xor, amount, u32::MAX);
                let left = self.b.ins().ishl(value, count);
                let width = self.constant_like(value, bits.into());
                let in_range = self.b.ins().icmp(IntCC::SignedGreaterThan, width, signed);
                let steps = self.with(Binary::Smin, inverse, bits - 1);
                (self.b.ins().band(left, in_range), self.shift_right_by(value, lane, steps))
            }
            Operand::Vector(_) => {
                let factors = self.powers_of_two(lanes, lane);
                (self.multiply_lanes(value, factors), self.shift_each_right(value, lane, nearly))
            }
        };
        if !lane.is_signed() {
            let width = self.constant_like(value, bits.into());
            let in_range = self.b.ins().icmp(IntCC::SignedGreaterThan, width, nearly);
            right = self.b.ins().band(right, in_range);
        }
        let right = self.last_step_right(right, lane, round);
        let zero = self.constant_like(value, 0);
        let rightward = self.b.ins().icmp(IntCC::SignedGreaterThan, zero, signed);
        let result = self.b.ins().bitselect(rightward, right, left);
        if !saturate {
            return result;
        }
        let restored = match amounts {
            Operand::Scalar(reg) => {
                let amount = self.reg(reg);
                self.shift_right_by(left, lane, amount)
            }
            Operand::Vector(_) => self.shift_each_right(left, lane, signed),
        };
        let differs = self.b.ins().icmp(IntCC::NotEqual, restored, value);
        let overflows = self.b.ins().band_not(differs, rightward);
        self.saturate_where(overflows, lane, value, result)
    }

    /// 2 to the power of each lane's low byte, or zero where that does not fit. Each byte is looked up by itself.
    fn powers_of_two(&mut self, exponents: Value, lane: Lane) -> Value {
        let bytes = lane.size().bytes();
        let exponents = self.cast(types::I8X16, exponents);
        let spread = self.shuffle(exponents, exponents, |byte| byte & !(bytes - 1));
        let below = self.bytes_constant(types::I8X16, |byte| (byte % bytes * 8) as u8);
        let bit = self.b.ins().isub(spread, below);
        let table = self.bytes_constant(types::I8X16, |index| (1u32 << index) as u8);
        let powers = self.b.ins().swizzle(table, bit);
        self.cast(lanes_of(lane.size()), powers)
    }

    /// A stage for each bit of the amounts, which are first limited to the lane's width less one.
    fn shift_each_right(&mut self, value: Value, lane: Lane, amounts: Value) -> Value {
        let bits = lane.size().bits();
        let most = self.constant_like(value, (bits - 1).into());
        let amounts = self.b.ins().smin(amounts, most);
        (0..bits.ilog2()).fold(value, |value, stage| {
            let bit = self.constant_like(value, 1 << stage);
            let own_bit = self.b.ins().band(amounts, bit);
            let wanted = self.b.ins().icmp(IntCC::Equal, own_bit, bit);
            let shifted = self.shift_right_by(value, lane, Word::Constant(1 << stage));
            self.b.ins().bitselect(wanted, shifted, value)
        })
    }
}
