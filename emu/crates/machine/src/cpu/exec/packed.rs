//! Saturation, and arithmetic on the bytes and halfwords of a register.

use emu_isa::{ParallelOp, ParallelResult, Shift};

use super::alu::{addition_overflow, shift_by_constant};
use super::micro::Binary::{Add, And, Ashr, Lshr, Mul, Or, Ror, Shl, Smax, Smin, Sub, Xor};
use super::micro::{Compare, Micro, Sticky};
use crate::cpu::Reg;

fn clamp<M: Micro>(e: &mut M, value: M::Word, bits: u32, signed: bool) -> M::Word {
    let highest = (1u32 << (bits - u32::from(signed))) - 1;
    let value = e.with(Smax, value, if signed { !highest } else { 0 });
    e.with(Smin, value, highest)
}

/// Clamps a signed value to `bits`, and sets Q if that changes it.
pub fn saturate<M: Micro>(e: &mut M, value: M::Word, bits: u32, signed: bool) -> M::Word {
    let clamped = clamp(e, value, bits, signed);
    let changed = e.compare(Compare::NotEqual, clamped, value);
    e.note_saturation(changed);
    clamped
}

pub fn saturate_halves<M: Micro>(e: &mut M, d: Reg, n: Reg, bits: u32, signed: bool) {
    let n = e.reg(n);
    let [low, high] = [0, 16].map(|lsb| {
        let half = e.field(n, lsb, 16, true);
        saturate(e, half, bits, signed)
    });
    let high = e.with(Shl, high, 16);
    let result = e.merge(0xFFFF, low, high);
    e.set_reg(d, result);
}

fn add_words<M: Micro>(e: &mut M, a: M::Word, b: M::Word, subtract: bool) -> M::Word {
    let wrapped = e.binary(if subtract { Sub } else { Add }, a, b);
    let overflow = if subtract { addition_overflow(e, wrapped, b, a) } else { addition_overflow(e, a, b, wrapped) };
    let (overflowed, sign) = (e.with(Lshr, overflow, 31), e.with(Ashr, a, 31));
    let limit = e.with(Xor, sign, i32::MAX as u32);
    e.note_saturation(overflowed);
    e.select(overflowed, limit, wrapped)
}

pub fn saturating_add<M: Micro>(e: &mut M, [d, n, m]: [Reg; 3], subtract: bool, double: bool) {
    let (n, m) = (e.reg(n), e.reg(m));
    let n = if double { add_words(e, n, n, false) } else { n };
    let result = add_words(e, m, n, subtract);
    e.set_reg(d, result);
}

pub fn parallel<M: Micro>(e: &mut M, [d, n, m]: [Reg; 3], op: ParallelOp, kind: ParallelResult, signed: bool) {
    // The lane width, a bit for each lane that subtracts, and how far `m` is rotated.
    let (bits, subtracting, rotation) = match op {
        ParallelOp::Add8 => (8, 0b0000, 0),
        ParallelOp::Sub8 => (8, 0b1111, 0),
        ParallelOp::Add16 => (16, 0b00, 0),
        ParallelOp::Sub16 => (16, 0b11, 0),
        ParallelOp::AddSubtract => (16, 0b01, 16),
        ParallelOp::SubtractAdd => (16, 0b10, 16),
    };
    let (n, m) = (e.reg(n), e.reg(m));
    let m = e.with(Ror, m, rotation);
    let mut result = e.constant(0);
    let mut ge = e.constant(0);
    for lane in 0..32 / bits {
        let lsb = lane * bits;
        let subtract = subtracting >> lane & 1 == 1;
        let (a, b) = (e.field(n, lsb, bits, signed), e.field(m, lsb, bits, signed));
        let exact = e.binary(if subtract { Sub } else { Add }, a, b);
        let value = match kind {
            ParallelResult::Wrapped => exact,
            ParallelResult::Saturated => clamp(e, exact, bits, signed),
            ParallelResult::Halved => e.with(Ashr, exact, 1),
        };
        let placed = e.with(Shl, value, lsb);
        result = e.merge(((1 << bits) - 1) << lsb, placed, result);

        let below = e.compare_with(Compare::SignedLess, exact, if signed || subtract { 0 } else { 1 << bits });
        let reached = e.with(Xor, below, 1);
        let lane_flags = e.with(Mul, reached, ((1 << (bits / 8)) - 1) << (lsb / 8));
        ge = e.binary(Or, ge, lane_flags);
    }
    if kind == ParallelResult::Wrapped {
        e.set_sticky(Sticky::GreaterOrEqual, ge);
    }
    e.set_reg(d, result);
}

pub fn select_bytes<M: Micro>(e: &mut M, [d, n, m]: [Reg; 3]) {
    let n = e.reg(n);
    let m = e.reg(m);
    let ge = e.sticky(Sticky::GreaterOrEqual);
    // The multiplier moves flag k to bit 8k.
    let spread = e.with(Mul, ge, 0x0020_4081);
    let spread = e.with(And, spread, 0x0101_0101);
    let mask = e.with(Mul, spread, 0xFF);
    let differing = e.binary(Xor, n, m);
    let flipped = e.binary(And, differing, mask);
    let result = e.binary(Xor, m, flipped);
    e.set_reg(d, result);
}

pub fn sum_differences<M: Micro>(e: &mut M, [d, n, m, a]: [Reg; 4]) {
    let (n, m, a) = (e.reg(n), e.reg(m), e.reg(a));
    let sum = [0, 8, 16, 24].into_iter().fold(a, |sum, lsb| {
        let (x, y) = (e.field(n, lsb, 8, false), e.field(m, lsb, 8, false));
        let (larger, smaller) = (e.binary(Smax, x, y), e.binary(Smin, x, y));
        let difference = e.binary(Sub, larger, smaller);
        e.binary(Add, sum, difference)
    });
    e.set_reg(d, sum);
}

pub fn pack_halves<M: Micro>(e: &mut M, [d, n, m]: [Reg; 3], shift: Shift, amount: u32) {
    let (n, m) = (e.reg(n), e.reg(m));
    let m = shift_by_constant(e, m, shift, amount);
    let result = e.merge(if shift == Shift::Lsl { 0xFFFF } else { 0xFFFF_0000 }, n, m);
    e.set_reg(d, result);
}
