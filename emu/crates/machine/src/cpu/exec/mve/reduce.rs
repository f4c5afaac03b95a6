//! Integer operations that reduce vectors to core registers.

use emu_isa::mve::{Accumulator, QReg};

use super::Unit;
use super::lanes::{Int, Vector};
use crate::cpu::Reg;

impl Unit<'_> {
    /// A register with zeros in the lanes that are switched off, which then add nothing to a sum.
    #[inline(always)]
    fn active_lanes<T: Int>(&self, reg: QReg) -> Vector {
        self.active.keep_lanes::<T>(self.q(reg))
    }

    #[inline(always)]
    fn accumulate<T: Int>(&mut self, Accumulator { low, high, accumulate }: Accumulator, term: impl Fn(usize) -> i64) {
        let start = |reg| if accumulate { self.cpu.reg(reg) } else { 0 };
        if let Some(high) = high {
            let start = i64::from(start(high)) << 32 | i64::from(start(low));
            let sum = (0..T::COUNT).fold(start, |sum, index| sum.wrapping_add(term(index)));
            self.cpu.r[low.index()] = sum as u32;
            self.cpu.r[high.index()] = (sum >> 32) as u32;
        } else {
            self.cpu.r[low.index()] = (0..T::COUNT).fold(start(low), |sum, index| sum.wrapping_add(term(index) as u32));
        }
    }
}

pub fn sum<T: Int>(unit: &mut Unit, accumulator: Accumulator, m: QReg) {
    let m = unit.active_lanes::<T>(m);
    unit.accumulate::<T>(accumulator, |i| m.get::<T>(i));
}

pub fn dot<T: Int>(unit: &mut Unit, accumulator: Accumulator, n: QReg, m: QReg) {
    let (n, m) = (unit.q(n), unit.active_lanes::<T>(m));
    unit.accumulate::<T>(accumulator, |i| n.get::<T>(i).wrapping_mul(m.get::<T>(i)));
}

pub fn dot_of_pairs<T: Int>(
    unit: &mut Unit,
    accumulator: Accumulator,
    exchange: bool,
    subtract: bool,
    round_high: bool,
    n: QReg,
    m: QReg,
) {
    let (n, m) = (unit.q(n), unit.active_lanes::<T>(m));
    unit.accumulate::<T>(accumulator, |i| {
        let product = i128::from(n.get::<T>(i ^ usize::from(exchange))) * i128::from(m.get::<T>(i));
        let term = if subtract && i % 2 == 1 { -product } else { product };
        (if round_high { (term + 0x80) >> 8 } else { term }) as i64
    });
}

pub fn sum_abs_diff<T: Int>(unit: &mut Unit, a: Reg, n: QReg, m: QReg) {
    let (n, m) = (unit.active_lanes::<T>(n), unit.active_lanes::<T>(m));
    let accumulator = Accumulator { low: a, high: None, accumulate: true };
    unit.accumulate::<T>(accumulator, |i| (n.get::<T>(i) - m.get::<T>(i)).abs());
}

pub fn extreme<T: Int>(unit: &mut Unit, least: bool, absolute: bool, a: Reg, m: QReg) {
    let m = unit.q(m);
    let start = i64::from(unit.cpu.reg(a));
    let start = if absolute { T::Unsigned::wrap(start).value() } else { T::wrap(start).value() };
    let lanes = (0..T::COUNT).filter(|&i| unit.active.has_lane::<T>(i)).map(|i| m.get::<T>(i));
    let values = lanes.map(|value| if absolute { value.abs() } else { value });
    let result = if least { values.fold(start, i64::min) } else { values.fold(start, i64::max) };
    unit.cpu.set_reg(a, result as u32);
}
