//! Integer operations that double or halve the width of lanes. `T` is the type of the source lanes.

use emu_isa::mve::{LongProduct, Narrowing, Operand, QReg};

use super::Unit;
use super::integer::shift_right;
use super::lanes::Int;

pub fn widen<T: Int>(unit: &mut Unit, top: bool, shift: u8, d: QReg, m: QReg) {
    let m = unit.q(m);
    unit.write_wrapped::<T::Wide>(d, |i| m.get::<T>(2 * i + usize::from(top)) << shift);
}

pub fn mul_long<T: Int>(unit: &mut Unit, op: LongProduct, top: bool, d: QReg, n: QReg, m: Operand) {
    let n = unit.q(n);
    let m = unit.operand::<T>(m);
    let active = unit.active;
    let source = |index| 2 * index + usize::from(top);
    let (a, b) = (|index| n.get::<T>(source(index)), |index| m.get::<T>(source(index)));
    match op {
        LongProduct::Integer => unit.write_wrapped::<T::Wide>(d, |i| a(i).wrapping_mul(b(i))),
        LongProduct::Polynomial => unit.write_wrapped::<T::Wide>(d, |i| {
            (0..T::BITS).fold(0, |product, bit| product ^ ((a(i) >> bit & 1) * (b(i) << bit)))
        }),
        LongProduct::SatDoubling => {
            let mut saturated = false;
            unit.write_wrapped::<T::Wide>(d, |i| {
                if a(i) != T::MIN || b(i) != T::MIN {
                    return 2 * a(i) * b(i);
                }
                // A 64-bit result takes two beats, and either can set the flag.
                saturated |= active.has_lane::<T>(source(i)) || (T::BITS == 32 && active.has_lane::<T>(source(i) ^ 1));
                T::Wide::MAX
            });
            unit.note_saturation(saturated);
        }
    }
}

pub fn narrow<T: Int>(unit: &mut Unit, op: Narrowing, top: bool, round: bool, shift: u8, d: QReg, m: QReg) {
    let m = unit.q(m);
    let value = |index: usize| shift_right(m.get::<T>(index / 2 % T::COUNT), shift.into(), round);
    unit.active = unit.active.alternate::<T::Narrow>(top);
    match op {
        Narrowing::Truncate => unit.write_wrapped::<T::Narrow>(d, value),
        Narrowing::Saturate => unit.write_saturated::<T::Narrow>(d, value),
        Narrowing::SaturateUnsigned => unit.write_saturated::<<T::Narrow as Int>::Unsigned>(d, value),
    }
}
