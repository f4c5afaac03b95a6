//! Arithmetic, logic, shifts and bit fields.

use emu_isa::{AluOp, Condition, Operand, Otherwise, Shift, UnaryOp};

use super::micro::Binary::{Add, And, Ashr, Lshr, Or, Ror, Shl, Smin, Sub, Xor};
use super::micro::{Binary, Compare, Micro, Unary};
use crate::cpu::Reg;

pub fn micro_shift(shift: Shift) -> Binary {
    match shift {
        Shift::Lsl => Shl,
        Shift::Lsr => Lshr,
        Shift::Asr => Ashr,
        Shift::Ror => Ror,
    }
}

/// By 0 to 32.
#[inline(always)]
pub fn shift_by_constant<M: Micro>(e: &mut M, value: M::Word, shift: Shift, amount: u32) -> M::Word {
    match shift {
        Shift::Lsl => e.with(Shl, value, amount),
        Shift::Lsr if amount == 32 => e.constant(0),
        Shift::Lsr => e.with(Lshr, value, amount),
        Shift::Asr => e.with(Ashr, value, amount.min(31)),
        Shift::Ror => e.with(Ror, value, amount),
    }
}

/// The result, and the last bit shifted out if `amount` (0 to 255) is not 0.
fn shift_by_value<M: Micro>(e: &mut M, value: M::Word, shift: Shift, amount: M::Word) -> (M::Word, M::Word) {
    if shift == Shift::Ror {
        let result = e.binary(Ror, value, amount);
        return (result, e.with(Lshr, result, 31));
    }
    // In 64 bits there is room for the carry, and every amount past 33 gives the same.
    let amount = e.with(Smin, amount, 33);
    let (amount, wide) = (e.widen(amount, false), e.widen(value, shift == Shift::Asr));
    let shifted = e.long(micro_shift(shift), wide, amount);
    let carry = if shift == Shift::Lsl {
        e.high_word(shifted)
    } else {
        let doubled = e.long_with(Shl, wide, 1);
        let with_carry = e.long(micro_shift(shift), doubled, amount);
        e.low_word(with_carry)
    };
    (e.low_word(shifted), e.with(And, carry, 1))
}

/// The operand's value, and the shifter's carry where it has one.
#[inline(always)]
fn operand<M: Micro>(e: &mut M, operand: Operand) -> (M::Word, Option<M::Word>) {
    match operand {
        Operand::Constant(value) => (e.constant(value), None),
        Operand::RotatedConstant(value) => (e.constant(value), Some(e.constant(value >> 31))),
        Operand::Register(m) => (e.reg(m), None),
        Operand::Shifted { m, shift, amount } => {
            let m = e.reg(m);
            let amount = u32::from(amount);
            let last_out = if shift == Shift::Lsl { 32 - amount } else { amount - 1 };
            (shift_by_constant(e, m, shift, amount), Some(e.field(m, last_out, 1, false)))
        }
        Operand::ShiftedByRegister { m, shift, amount } => {
            let m = e.reg(m);
            let amount = e.reg(amount);
            let old_carry = e.carry();
            let amount = e.with(And, amount, 0xFF);
            let (result, carry) = shift_by_value(e, m, shift, amount);
            let unshifted = e.compare_with(Compare::Equal, amount, 0);
            (result, Some(e.select(unshifted, old_carry, carry)))
        }
        Operand::RotatedThroughCarry(m) => {
            let m = e.reg(m);
            let carry = e.carry();
            let (low, top) = (e.with(Lshr, m, 1), e.with(Shl, carry, 31));
            (e.binary(Or, top, low), Some(e.with(And, m, 1)))
        }
    }
}

/// Bit 31 says whether `a + b = sum` overflowed.
#[inline(always)]
pub fn addition_overflow<M: Micro>(e: &mut M, a: M::Word, b: M::Word, sum: M::Word) -> M::Word {
    let (from_a, from_b) = (e.binary(Xor, a, sum), e.binary(Xor, b, sum));
    e.binary(And, from_a, from_b)
}

#[inline(always)]
pub fn arithmetic<M: Micro>(e: &mut M, op: AluOp, d: Reg, n: Reg, m: Operand, set_flags: bool) -> Result<(), M::Abort> {
    let a = e.reg(n);
    let (b, shifter_carry) = operand(e, m);
    let not_b = e.unary(Unary::Not, b);
    let with_carry = |e: &mut M, b| {
        let sum = e.binary(Add, a, b);
        let carry = e.carry();
        e.binary(Add, sum, carry)
    };
    let result = match op {
        AluOp::Mov => b,
        AluOp::And => e.binary(And, a, b),
        AluOp::Bic => e.binary(And, a, not_b),
        AluOp::Orr => e.binary(Or, a, b),
        AluOp::Orn => e.binary(Or, a, not_b),
        AluOp::Eor => e.binary(Xor, a, b),
        AluOp::Add => e.binary(Add, a, b),
        AluOp::Adc => with_carry(e, b),
        AluOp::Sub => e.binary(Sub, a, b),
        AluOp::Sbc => with_carry(e, not_b),
        AluOp::Rsb => e.binary(Sub, b, a),
    };
    if d == Reg::SP {
        e.check_stack_limit(result)?;
    }
    e.set_reg(d, result);
    if set_flags {
        e.set_nz(result);
        match op {
            AluOp::Sub => subtraction_flags(e, a, b, result),
            AluOp::Rsb => subtraction_flags(e, b, a, result),
            AluOp::Add => sum_flags(e, a, b, result),
            AluOp::Adc | AluOp::Sbc => {
                let b = if op == AluOp::Adc { b } else { not_b };
                let sum = e.binary(Add, a, b);
                let (first, second) = (e.compare(Compare::Below, sum, a), e.compare(Compare::Below, result, sum));
                let carry = e.binary(Or, first, second);
                addition_flags(e, a, b, result, carry);
            }
            _ => {
                if let Some(carry) = shifter_carry {
                    e.set_carry(carry);
                }
            }
        }
    }
    Ok(())
}

/// Sets the flags as `CMP a, b` does.
pub fn execute_comparison<M: Micro>(e: &mut M, a: M::Word, b: M::Word) {
    let difference = e.binary(Sub, a, b);
    e.set_nz(difference);
    subtraction_flags(e, a, b, difference);
}

/// Sets the flags as `CMN a, b` does.
pub fn execute_addition<M: Micro>(e: &mut M, a: M::Word, b: M::Word) {
    let sum = e.binary(Add, a, b);
    e.set_nz(sum);
    sum_flags(e, a, b, sum);
}

#[inline(always)]
fn sum_flags<M: Micro>(e: &mut M, a: M::Word, b: M::Word, result: M::Word) {
    let carry = e.compare(Compare::Below, result, a);
    addition_flags(e, a, b, result, carry);
    e.note_addition(a, b);
}

#[inline(always)]
fn addition_flags<M: Micro>(e: &mut M, a: M::Word, b: M::Word, result: M::Word, carry: M::Word) {
    let overflow = addition_overflow(e, a, b, result);
    e.set_carry(carry);
    e.set_overflow(overflow);
}

#[inline(always)]
fn subtraction_flags<M: Micro>(e: &mut M, a: M::Word, b: M::Word, result: M::Word) {
    let carry = e.compare(Compare::AtLeast, a, b);
    // `a - b` overflows just when `result + b = a` does.
    addition_flags(e, result, b, a, carry);
    e.note_subtraction(a, b);
}

pub fn move_top<M: Micro>(e: &mut M, d: Reg, value: u16) {
    let top = e.constant(u32::from(value) << 16);
    let old = e.reg(d);
    let result = e.merge(0xFFFF_0000, top, old);
    e.set_reg(d, result);
}

pub fn select<M: Micro>(e: &mut M, d: Reg, n: Reg, m: Reg, condition: Condition, otherwise: Otherwise) {
    let n = e.reg(n);
    let m = e.reg(m);
    let zero = e.constant(0);
    let passed = e.condition(condition);
    let m = match otherwise {
        Otherwise::Keep => m,
        Otherwise::Increment => e.with(Add, m, 1),
        Otherwise::Invert => e.unary(Unary::Not, m),
        Otherwise::Negate => e.binary(Sub, zero, m),
    };
    let result = e.select(passed, n, m);
    e.set_reg(d, result);
}

pub fn unary<M: Micro>(e: &mut M, op: UnaryOp, d: Reg, m: Reg) {
    let m = e.reg(m);
    let reversed = e.unary(Unary::ReverseBytes, m);
    let result = match op {
        UnaryOp::CountLeadingZeros => e.unary(Unary::CountLeadingZeros, m),
        UnaryOp::ReverseBits => e.unary(Unary::ReverseBits, m),
        UnaryOp::ReverseBytes => reversed,
        UnaryOp::ReverseBytesInHalves => e.with(Ror, reversed, 16),
        UnaryOp::ReverseSignedHalf => e.with(Ashr, reversed, 16),
    };
    e.set_reg(d, result);
}

#[inline(always)]
pub fn extend<M: Micro>(e: &mut M, d: Reg, n: Reg, value: M::Word, bits: u32, signed: bool, dual: bool) {
    let n = e.reg(n);
    let low = e.field(value, 0, bits, signed);
    let mut result = e.binary(Add, n, low);
    if dual {
        let high = e.field(value, 16, bits, signed);
        let high = e.with(Shl, high, 16);
        let high = e.binary(Add, n, high);
        result = e.merge(0xFFFF, result, high);
    }
    e.set_reg(d, result);
}

pub fn insert<M: Micro>(e: &mut M, d: Reg, n: Reg, lsb: u32, bits: u32) {
    let (n, old) = (e.reg(n), e.reg(d));
    let placed = e.with(Shl, n, lsb);
    let result = e.merge(u32::MAX >> (32 - bits) << lsb, placed, old);
    e.set_reg(d, result);
}
