//! Integer operations whose result has lanes of the operands' width.

use emu_isa::mve::{Bitwise, ImmediateShift, IntBinary, IntUnary, Operand, Product, QReg, Size};

use super::Unit;
use super::lanes::{Int, Vector};
use crate::cpu::Reg;

#[inline(always)]
pub fn bitwise(op: Bitwise, n: Vector, m: Vector) -> Vector {
    match op {
        Bitwise::And => n.zip(m, |a, b| a & b),
        Bitwise::AndNot => n.zip(m, |a, b| a & !b),
        Bitwise::Or => n.zip(m, |a, b| a | b),
        Bitwise::OrNot => n.zip(m, |a, b| a | !b),
        Bitwise::Xor => n.zip(m, |a, b| a ^ b),
    }
}

pub fn binary<T: Int>(unit: &mut Unit, op: IntBinary, d: QReg, n: QReg, m: Operand) {
    let (n, m) = (unit.q(n), unit.operand::<T>(m));
    let (a, b) = (|index| n.get::<T>(index), |index| m.get::<T>(index));
    let unsigned_a = |index| n.get::<T::Unsigned>(index);
    let half = 1 << (T::BITS - 1);
    match op {
        IntBinary::Add => unit.write_wrapped::<T>(d, |i| a(i) + b(i)),
        IntBinary::Sub => unit.write_wrapped::<T>(d, |i| a(i) - b(i)),
        IntBinary::Mul => unit.write_wrapped::<T>(d, |i| a(i).wrapping_mul(b(i))),
        IntBinary::AbsDiff => unit.write_wrapped::<T>(d, |i| (a(i) - b(i)).abs()),
        IntBinary::Max => unit.write_wrapped::<T>(d, |i| a(i).max(b(i))),
        IntBinary::Min => unit.write_wrapped::<T>(d, |i| a(i).min(b(i))),
        IntBinary::MaxAbs => unit.write_wrapped::<T>(d, |i| unsigned_a(i).max(b(i).abs())),
        IntBinary::MinAbs => unit.write_wrapped::<T>(d, |i| unsigned_a(i).min(b(i).abs())),
        IntBinary::HalvingAdd => unit.write_wrapped::<T>(d, |i| (a(i) + b(i)) >> 1),
        IntBinary::RoundingHalvingAdd => unit.write_wrapped::<T>(d, |i| (a(i) + b(i) + 1) >> 1),
        IntBinary::HalvingSub => unit.write_wrapped::<T>(d, |i| (a(i) - b(i)) >> 1),
        IntBinary::SatAdd => unit.write_saturated::<T>(d, |i| a(i) + b(i)),
        IntBinary::SatSub => unit.write_saturated::<T>(d, |i| a(i) - b(i)),
        IntBinary::MulHigh => unit.write_wrapped::<T>(d, |i| a(i).wrapping_mul(b(i)) >> T::BITS),
        IntBinary::RoundingMulHigh => {
            unit.write_wrapped::<T>(d, |i| a(i).wrapping_mul(b(i)).wrapping_add(half) >> T::BITS)
        }
        IntBinary::SatDoublingMulHigh => unit.write_saturated::<T>(d, |i| doubled_high::<T>(a(i) * b(i), false)),
        IntBinary::SatRoundingDoublingMulHigh => unit.write_saturated::<T>(d, |i| doubled_high::<T>(a(i) * b(i), true)),
        IntBinary::Shift => unit.write_wrapped::<T>(d, |i| shift_either_way::<T>(a(i), b(i), false)),
        IntBinary::RoundingShift => unit.write_wrapped::<T>(d, |i| shift_either_way::<T>(a(i), b(i), true)),
        IntBinary::SatShift => unit.write_saturated::<T>(d, |i| shift_either_way::<T>(a(i), b(i), false)),
        IntBinary::SatRoundingShift => unit.write_saturated::<T>(d, |i| shift_either_way::<T>(a(i), b(i), true)),
        IntBinary::ReverseLowBits => unit.write_wrapped::<T>(d, |i| {
            i64::from((a(i) as u32).reverse_bits()) >> (32 - u32::from(b(i) as u8).min(T::BITS))
        }),
    }
}

#[inline(always)]
pub fn shift_right(value: i64, amount: u32, round: bool) -> i64 {
    value.saturating_add(i64::from(round) << amount >> 1) >> amount
}

/// The high half of twice a product.
#[inline(always)]
fn doubled_high<T: Int>(product: i64, round: bool) -> i64 {
    shift_right(product, T::BITS - 1, round)
}

#[inline(always)]
fn shift_either_way<T: Int>(value: i64, amount: i64, round: bool) -> i64 {
    let amount = amount as i8;
    let distance = u32::from(amount.unsigned_abs());
    if amount < 0 {
        shift_right(value, distance.min(T::BITS + 1), round)
    } else if distance < T::BITS {
        value << distance
    } else {
        // Wraps and saturates as the true result would, which may not fit.
        value.signum() << T::BITS
    }
}

pub fn unary<T: Int>(unit: &mut Unit, op: IntUnary, d: QReg, m: QReg) {
    let m = unit.q(m);
    let a = |index| m.get::<T>(index);
    let leading_zeros = |value: i64| i64::from(value.leading_zeros() + T::BITS) - 64;
    match op {
        IntUnary::Abs => unit.write_wrapped::<T>(d, |i| a(i).abs()),
        IntUnary::Neg => unit.write_wrapped::<T>(d, |i| -a(i)),
        IntUnary::SatAbs => unit.write_saturated::<T>(d, |i| a(i).abs()),
        IntUnary::SatNeg => unit.write_saturated::<T>(d, |i| -a(i)),
        IntUnary::CountLeadingSigns => unit.write_wrapped::<T>(d, |i| leading_zeros(a(i) ^ a(i) >> 63) - 1),
        IntUnary::CountLeadingZeros => unit.write_wrapped::<T>(d, |i| leading_zeros(a(i))),
        IntUnary::Not => unit.write_wrapped::<T>(d, |i| !a(i)),
    }
}

pub fn shift<T: Int>(unit: &mut Unit, op: ImmediateShift, d: QReg, m: QReg, amount: u32) {
    let (old, m) = (unit.q(d), unit.q(m));
    let a = |index| m.get::<T>(index);
    match op {
        ImmediateShift::Left => unit.write_wrapped::<T>(d, |i| a(i) << amount),
        ImmediateShift::SatLeft => unit.write_saturated::<T>(d, |i| a(i) << amount),
        ImmediateShift::SatLeftUnsigned => unit.write_saturated::<T::Unsigned>(d, |i| a(i) << amount),
        ImmediateShift::Right => unit.write_wrapped::<T>(d, |i| a(i) >> amount),
        ImmediateShift::RoundingRight => unit.write_wrapped::<T>(d, |i| shift_right(a(i), amount, true)),
        ImmediateShift::InsertLeft => {
            unit.write_wrapped::<T>(d, |i| old.get::<T>(i) & !(-1 << amount) | a(i) << amount)
        }
        ImmediateShift::InsertRight => {
            unit.write_wrapped::<T>(d, |i| old.get::<T>(i) & !(T::MAX >> amount) | a(i) >> amount)
        }
    }
}

pub fn mul_add<T: Int>(unit: &mut Unit, product: Product, scalar_is_addend: bool, d: QReg, n: QReg, m: Reg) {
    let old = unit.q(d);
    let n = unit.q(n);
    let scalar = Vector::splat::<T>(unit.cpu.reg(m));
    let (addend, factor) = if scalar_is_addend { (scalar, old) } else { (old, scalar) };
    let multiplied = |index| n.get::<T>(index).wrapping_mul(factor.get::<T>(index));
    if product == Product::Low {
        unit.write_wrapped::<T>(d, |i| addend.get::<T>(i).wrapping_add(multiplied(i)));
    } else {
        let round = product == Product::SatRoundingDoublingHigh;
        unit.write_saturated::<T>(d, |i| addend.get::<T>(i) + doubled_high::<T>(multiplied(i), round));
    }
}

pub fn reverse<T: Int>(unit: &mut Unit, container: Size, d: QReg, m: QReg) {
    let m = unit.q(m);
    let last = container.bytes() as usize / T::BYTES - 1;
    unit.write_wrapped::<T>(d, |i| m.get::<T>((i ^ last) % T::COUNT));
}

pub fn complex_add<T: Int>(unit: &mut Unit, halve: bool, quarter_turns: u8, [d, n, m]: [QReg; 3]) {
    let (n, m) = (unit.q(n), unit.q(m));
    unit.write_wrapped::<T>(d, |i| {
        let turned = if turn_negates(quarter_turns, i) { -m.get::<T>(i ^ 1) } else { m.get::<T>(i ^ 1) };
        (n.get::<T>(i) + turned) >> u32::from(halve)
    });
}

/// Whether turning a complex number negates what lands in its real (even) or imaginary (odd) lane.
#[inline(always)]
pub fn turn_negates(quarter_turns: u8, index: usize) -> bool {
    if index.is_multiple_of(2) { quarter_turns == 1 || quarter_turns == 2 } else { quarter_turns >= 2 }
}

pub fn dual_mul_high<T: Int>(unit: &mut Unit, subtract: bool, exchange: bool, round: bool, [d, n, m]: [QReg; 3]) {
    let (n, m) = (unit.q(n), unit.q(m));
    unit.active = unit.active.alternate::<T>(exchange);
    unit.write_saturated::<T>(d, |i| {
        let (first, second) = (n.get::<T>(i) * m.get::<T>(i & !1), n.get::<T>(i ^ 1) * m.get::<T>(i | 1));
        doubled_high::<T>(first.saturating_add(if subtract { -second } else { second }), round)
    });
}

pub fn add_with_carry(unit: &mut Unit, subtract: bool, first: bool, [d, n, m]: [QReg; 3]) {
    const CARRY_BIT: u32 = 29;
    let n = unit.q(n);
    let m = unit.q(m);
    let active = unit.active;
    let mut carry = i64::from(if first { subtract } else { unit.cpu.fp.status >> CARRY_BIT & 1 == 1 });
    let mut sets_flags = first;
    unit.write_wrapped::<u32>(d, |i| {
        let addend = if subtract { !m.lane::<u32>(i) } else { m.lane(i) };
        let sum = n.get::<u32>(i) + i64::from(addend) + carry;
        if active.has_lane::<u32>(i) {
            carry = sum >> 32;
            sets_flags = true;
        }
        sum
    });
    if sets_flags {
        unit.cpu.fp.status = unit.cpu.fp.status & 0x0FFF_FFFF | (carry as u32) << CARRY_BIT;
    }
}

pub fn shift_with_carry(unit: &mut Unit, d: QReg, carry_reg: Reg, amount: u8) {
    let old = unit.q(d);
    let active = unit.active;
    let mut carry = unit.cpu.reg(carry_reg);
    unit.write_wrapped::<u32>(d, |i| {
        let shifted = old.get::<u32>(i) << amount | i64::from(carry) & !(-1 << amount);
        if active.has_lane::<u32>(i) {
            carry = (shifted >> 32) as u32;
        }
        shifted
    });
    unit.cpu.set_reg(carry_reg, carry);
}

pub fn sequence<T: Int>(unit: &mut Unit, d: QReg, start: Reg, wrap: Option<Reg>, step: i8) {
    // Without a limit it wraps at 2^32, which is the same as a limit of zero.
    let mut next = unit.cpu.reg(start);
    let limit = wrap.map_or(0, |wrap| unit.cpu.reg(wrap));
    unit.write_wrapped::<T>(d, |_| {
        let current = next;
        next = if step < 0 && current == 0 { limit } else { current }.wrapping_add_signed(step.into());
        if step > 0 && next == limit {
            next = 0;
        }
        current.into()
    });
    unit.cpu.set_reg(start, next);
}

pub fn set_lane<T: Int>(unit: &mut Unit, d: QReg, index: u8, t: Reg) {
    let value = T::wrap(unit.cpu.reg(t).into());
    bytemuck::cast_slice_mut(&mut unit.cpu.fp.s)[d.index() * T::COUNT + usize::from(index)] = value;
}
