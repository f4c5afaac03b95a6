//! Integer arithmetic on vectors.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value};
use emu_isa::mve::{IntBinary, IntUnary, Lane, LongProduct, Narrowing, Operand, Product, QReg, Size};

use super::lanes_of;
use crate::cpu::Reg;
use crate::cpu::jit::lower::Lowering;

pub(super) fn highest_signed(size: Size) -> u64 {
    (1 << (size.bits() - 1)) - 1
}

impl Lowering<'_> {
    pub(super) fn constant_like(&mut self, like: Value, constant: u64) -> Value {
        self.lanes_constant(self.type_of(like), constant)
    }

    pub(super) fn min_or_max_lanes(&mut self, least: bool, signed: bool, a: Value, b: Value) -> Value {
        match (least, signed) {
            (true, true) => self.b.ins().smin(a, b),
            (true, false) => self.b.ins().umin(a, b),
            (false, true) => self.b.ins().smax(a, b),
            (false, false) => self.b.ins().umax(a, b),
        }
    }

    /// The low half of each product. Not every host multiplies bytes.
    pub(super) fn multiply_lanes(&mut self, a: Value, b: Value) -> Value {
        match self.type_of(a) == lanes_of(Size::Byte) {
            true => self.product_bits(Lane::U8, a, b, 0, false),
            false => self.b.ins().imul(a, b),
        }
    }

    pub(super) fn integer_binary(&mut self, op: IntBinary, lane: Lane, n: QReg, m: Operand) -> Option<Value> {
        let a = self.q(n, lane.size());
        let b = self.operand(m, lane.size());
        let signed = lane.is_signed();
        let bits = lane.size().bits();
        Some(match op {
            IntBinary::Add => self.b.ins().iadd(a, b),
            IntBinary::Sub => self.b.ins().isub(a, b),
            IntBinary::Mul => self.multiply_lanes(a, b),
            IntBinary::Max | IntBinary::Min => self.min_or_max_lanes(op == IntBinary::Min, signed, a, b),
            IntBinary::MaxAbs | IntBinary::MinAbs => {
                let magnitude = self.b.ins().iabs(b);
                self.min_or_max_lanes(op == IntBinary::MinAbs, false, a, magnitude)
            }
            IntBinary::AbsDiff => {
                let [larger, smaller] = [false, true].map(|least| self.min_or_max_lanes(least, signed, a, b));
                self.b.ins().isub(larger, smaller)
            }
            IntBinary::HalvingAdd | IntBinary::RoundingHalvingAdd | IntBinary::HalvingSub => self.halve(op, lane, a, b),
            IntBinary::SatAdd | IntBinary::SatSub => self.saturating_add(op == IntBinary::SatSub, lane, a, b),
            IntBinary::MulHigh | IntBinary::RoundingMulHigh => {
                self.product_bits(lane, a, b, bits, op == IntBinary::RoundingMulHigh)
            }
            IntBinary::SatDoublingMulHigh | IntBinary::SatRoundingDoublingMulHigh => {
                let high = self.product_bits(lane, a, b, bits - 1, op == IntBinary::SatRoundingDoublingMulHigh);
                // Only the lowest number squared overflows, and nothing else gives the lowest number.
                let lowest = self.constant_like(high, !highest_signed(lane.size()));
                let overflowed = self.b.ins().icmp(IntCC::Equal, high, lowest);
                self.note_saturated_lanes(overflowed, lane.size());
                self.b.ins().bxor(high, overflowed)
            }
            IntBinary::Shift | IntBinary::RoundingShift => {
                self.shift_either_way(lane, a, m, op == IntBinary::RoundingShift, false)
            }
            IntBinary::SatShift | IntBinary::SatRoundingShift => {
                self.shift_either_way(lane, a, m, op == IntBinary::SatRoundingShift, true)
            }
            IntBinary::ReverseLowBits => return None,
        })
    }

    /// The bits on which the operands agree carry, and those on which they differ are halved.
    pub(super) fn halve(&mut self, op: IntBinary, lane: Lane, a: Value, b: Value) -> Value {
        let differing = self.b.ins().bxor(a, b);
        let half = self.shift_right(differing, lane, 1, false);
        match op {
            IntBinary::HalvingAdd => {
                let both = self.b.ins().band(a, b);
                self.b.ins().iadd(both, half)
            }
            IntBinary::RoundingHalvingAdd => {
                let either = self.b.ins().bor(a, b);
                self.b.ins().isub(either, half)
            }
            _ => {
                let borrows = self.b.ins().band(differing, b);
                self.b.ins().isub(half, borrows)
            }
        }
    }

    fn saturating_add(&mut self, subtract: bool, lane: Lane, a: Value, b: Value) -> Value {
        let wrapped = if subtract { self.b.ins().isub(a, b) } else { self.b.ins().iadd(a, b) };
        let saturated = match (lane, subtract) {
            (Lane::S8 | Lane::S16, false) => self.b.ins().sadd_sat(a, b),
            (Lane::S8 | Lane::S16, true) => self.b.ins().ssub_sat(a, b),
            (Lane::U8 | Lane::U16, false) => self.b.ins().uadd_sat(a, b),
            (Lane::U8 | Lane::U16, true) => self.b.ins().usub_sat(a, b),
            (Lane::U32, _) => {
                let room = if subtract { a } else { self.b.ins().bnot(a) };
                let b = self.b.ins().umin(b, room);
                if subtract { self.b.ins().isub(a, b) } else { self.b.ins().iadd(a, b) }
            }
            (Lane::S32, _) => {
                let (addend, sum) = if subtract { (wrapped, a) } else { (a, wrapped) };
                let (from_a, from_b) = (self.b.ins().bxor(addend, sum), self.b.ins().bxor(b, sum));
                let overflow = self.b.ins().band(from_a, from_b);
                let overflowed = self.b.ins().sshr_imm_u(overflow, 31);
                let sign = self.b.ins().sshr_imm_u(a, 31);
                let highest = self.constant_like(a, highest_signed(Size::Word));
                let limit = self.b.ins().bxor(sign, highest);
                self.b.ins().bitselect(overflowed, limit, wrapped)
            }
        };
        let changed = self.b.ins().bxor(saturated, wrapped);
        self.note_saturated_lanes(changed, lane.size());
        saturated
    }

    /// The low and the high half of the lanes, at twice the width.
    pub(super) fn widen_halves(&mut self, value: Value, signed: bool) -> [Value; 2] {
        match signed {
            true => [self.b.ins().swiden_low(value), self.b.ins().swiden_high(value)],
            false => [self.b.ins().uwiden_low(value), self.b.ins().uwiden_high(value)],
        }
    }

    pub(super) fn full_products(&mut self, a: Value, b: Value, signed: bool) -> [Value; 2] {
        let (a, b) = (self.widen_halves(a, signed), self.widen_halves(b, signed));
        [0, 1].map(|half| self.b.ins().imul(a[half], b[half]))
    }

    /// A lane's worth of each product, from bit `lowest` up.
    fn product_bits(&mut self, lane: Lane, a: Value, b: Value, lowest: u32, round: bool) -> Value {
        let [low, high] = self.full_products(a, b, lane.is_signed()).map(|mut product| {
            if round {
                let half = self.constant_like(product, 1 << (lowest - 1));
                product = self.b.ins().iadd(product, half);
            }
            self.b.ins().ushr_imm_u(product, i64::from(lowest))
        });
        let bytes = lane.size().bytes();
        let packed = self.shuffle(low, high, |byte| byte / bytes * 2 * bytes + byte % bytes);
        self.cast(lanes_of(lane.size()), packed)
    }

    pub(super) fn integer_unary(&mut self, op: IntUnary, lane: Lane, m: QReg) -> Option<Value> {
        let m = self.q(m, lane.size());
        let result = match op {
            IntUnary::Abs | IntUnary::SatAbs => self.b.ins().iabs(m),
            IntUnary::Neg | IntUnary::SatNeg => self.b.ins().ineg(m),
            IntUnary::Not => self.b.ins().bnot(m),
            IntUnary::CountLeadingSigns | IntUnary::CountLeadingZeros => return None,
        };
        if !matches!(op, IntUnary::SatAbs | IntUnary::SatNeg) {
            return Some(result);
        }
        let lowest = self.constant_like(m, !highest_signed(lane.size()));
        let overflowed = self.b.ins().icmp(IntCC::Equal, m, lowest);
        self.note_saturated_lanes(overflowed, lane.size());
        Some(self.b.ins().bxor(result, overflowed))
    }

    pub(super) fn mul_add(
        &mut self,
        product: Product,
        scalar_is_addend: bool,
        lane: Lane,
        [d, n]: [QReg; 2],
        m: Reg,
    ) -> Value {
        let old = self.q(d, lane.size());
        let n = self.q(n, lane.size());
        let scalar = self.operand(Operand::Scalar(m), lane.size());
        let (addend, factor) = if scalar_is_addend { (scalar, old) } else { (old, scalar) };
        if product == Product::Low {
            let product = self.multiply_lanes(n, factor);
            return self.b.ins().iadd(addend, product);
        }
        let high =
            self.product_bits(lane, n, factor, lane.size().bits() - 1, product == Product::SatRoundingDoublingHigh);
        // The square of the lowest number wraps to itself, and so has the right negation.
        let negated = self.b.ins().ineg(high);
        self.saturating_add(true, lane, addend, negated)
    }

    /// The even or the odd lanes, at twice the width.
    pub(super) fn alternate_lanes(&mut self, value: Value, lane: Lane, odd: bool) -> Value {
        let size = lane.size();
        let bits = i64::from(lane.size().bits());
        if size == Size::Word {
            let gathered = self.shuffle(value, value, |byte| byte % 8 / 4 * 8 + 4 * u32::from(odd) + byte % 4);
            return self.widen_halves(gathered, lane.is_signed())[0];
        }
        let wide = self.cast(lanes_of(if size == Size::Byte { Size::Half } else { Size::Word }), value);
        let at_top = if odd { wide } else { self.b.ins().ishl_imm_u(wide, bits) };
        if lane.is_signed() { self.b.ins().sshr_imm_u(at_top, bits) } else { self.b.ins().ushr_imm_u(at_top, bits) }
    }

    pub(super) fn mul_long(&mut self, op: LongProduct, lane: Lane, top: bool, n: QReg, m: Operand) -> Option<Value> {
        if op == LongProduct::Polynomial {
            return None;
        }
        let operands = [self.q(n, lane.size()), self.operand(m, lane.size())];
        let [a, b] = operands.map(|operand| self.alternate_lanes(operand, lane, top));
        let product = self.b.ins().imul(a, b);
        if op == LongProduct::Integer {
            return Some(product);
        }
        // Only the lowest number squared overflows when it is doubled.
        let square = self.constant_like(product, 1 << (2 * lane.size().bits() - 2));
        let overflows = self.b.ins().icmp(IntCC::Equal, product, square);
        let active = self.active_bytes();
        self.reject(overflows, active);
        Some(self.b.ins().iadd(product, product))
    }

    /// `d` with the even or odd lanes replaced by the lanes of `value`, which are twice as wide.
    pub(super) fn narrow(&mut self, op: Narrowing, lane: Lane, top: bool, d: QReg, mut value: Value) -> Value {
        let narrow = if lane.size() == Size::Word { Size::Half } else { Size::Byte };
        let bits = i64::from(narrow.bits());
        let place = |this: &mut Self, value| if top { this.b.ins().ishl_imm_u(value, bits) } else { value };
        let mask = self.constant_like(value, ((1 << bits) - 1) << (if top { bits } else { 0 }));
        if op != Narrowing::Truncate {
            let to_signed = op == Narrowing::Saturate && lane.is_signed();
            let highest = if to_signed { highest_signed(narrow) } else { (1 << bits) - 1 };
            let [lowest, highest] =
                [if to_signed { !highest } else { 0 }, highest].map(|limit| self.constant_like(value, limit));
            let raised = self.min_or_max_lanes(false, lane.is_signed(), value, lowest);
            let clamped = self.min_or_max_lanes(true, lane.is_signed(), raised, highest);
            let changed = self.b.ins().icmp(IntCC::NotEqual, clamped, value);
            let changed = self.b.ins().band(changed, mask);
            self.note_saturated_lanes(changed, narrow);
            value = clamped;
        }
        let placed = place(self, value);
        let old = self.q(d, lane.size());
        self.b.ins().bitselect(mask, placed, old)
    }

    /// VIDUP and VDDUP.
    pub(super) fn sequence(&mut self, size: Size, start: Reg, step: i8) -> Value {
        let bytes = size.bytes();
        let step = i32::from(step);
        let steps = self.bytes_constant(lanes_of(size), |byte| {
            ((byte / bytes) as i32 * step).to_le_bytes()[(byte % bytes) as usize]
        });
        let first = self.operand(Operand::Scalar(start), size);
        let scalar = self.core(start);
        let next = self.b.ins().iadd_imm_s(scalar, i64::from(step) * i64::from(16 / bytes));
        self.set_core(start, next);
        self.b.ins().iadd(first, steps)
    }
}
