//! Floating-point vector operations.

use std::cmp::Ordering;

use emu_isa::float::{Float, FpEnv, Rounding};
use emu_isa::mve::{Comparison, Complex, FloatBinary, FloatUnary, Operand, QReg};

use super::Unit;
use super::integer::turn_negates;
use super::lanes::{Int, Vector};
use super::predicate::Predicate;
use crate::cpu::Reg;

/// The flags of one instruction, to which only the lanes that are switched on contribute.
struct LaneEnv {
    env: FpEnv,
    active: Predicate,
}

impl LaneEnv {
    #[inline(always)]
    fn run<T: Int, R>(&mut self, index: usize, operation: impl FnOnce(&mut FpEnv) -> R) -> R {
        let mut env = self.env;
        let result = operation(&mut env);
        if self.active.has_lane::<T>(index) {
            self.env = env;
        }
        result
    }
}

impl Unit<'_> {
    #[inline(always)]
    fn with_env<R>(&mut self, operation: impl FnOnce(&mut Self, &mut LaneEnv) -> R) -> R {
        let mut lanes = LaneEnv { env: FpEnv::standard(self.cpu.fp.status), active: self.active };
        let result = operation(self, &mut lanes);
        self.cpu.fp.status |= lanes.env.flags();
        result
    }

    #[inline(always)]
    fn write_floats<F: Int>(&mut self, d: QReg, value: impl Fn(&mut FpEnv, usize) -> F) {
        self.with_env(|unit, lanes| unit.write_wrapped::<F>(d, |i| lanes.run::<F, _>(i, |env| value(env, i)).value()));
    }
}

pub fn binary<F: Float + Int>(unit: &mut Unit, op: FloatBinary, d: QReg, n: QReg, m: Operand) {
    let old = unit.q(d);
    let n = unit.q(n);
    let m = unit.operand::<F>(m);
    if F::BYTES == 4
        && let Some(result) = try_singles(FpEnv::standard(unit.cpu.fp.status), op, [old, n, m])
    {
        return unit.write(d, Vector(bytemuck::cast(result)));
    }
    let (a, b) = (|index| n.lane::<F>(index), |index| m.lane::<F>(index));
    match op {
        FloatBinary::Add => unit.write_floats(d, |env, i| env.add(a(i), b(i))),
        FloatBinary::Sub => unit.write_floats(d, |env, i| env.sub(a(i), b(i))),
        FloatBinary::Mul => unit.write_floats(d, |env, i| env.mul(a(i), b(i))),
        FloatBinary::AbsDiff => unit.write_floats(d, |env, i| env.sub(a(i), b(i)).absolute()),
        FloatBinary::MaxNum => unit.write_floats(d, |env, i| env.max_num(a(i), b(i))),
        FloatBinary::MinNum => unit.write_floats(d, |env, i| env.min_num(a(i), b(i))),
        FloatBinary::MaxNumAbs => unit.write_floats(d, |env, i| env.max_num(a(i).absolute(), b(i).absolute())),
        FloatBinary::MinNumAbs => unit.write_floats(d, |env, i| env.min_num(a(i).absolute(), b(i).absolute())),
        FloatBinary::MulAdd => unit.write_floats(d, |env, i| env.mul_add(old.lane(i), a(i), b(i))),
        FloatBinary::MulSub => unit.write_floats(d, |env, i| env.mul_add(old.lane(i), a(i).negated_if(true), b(i))),
        FloatBinary::MulAddScalar => unit.write_floats(d, |env, i| env.mul_add(b(i), a(i), old.lane(i))),
    }
}

#[inline(always)]
fn try_singles(env: FpEnv, op: FloatBinary, operands: [Vector; 3]) -> Option<[u32; 4]> {
    let [d, n, m] = operands.map(|vector| bytemuck::cast(vector.0));
    match op {
        FloatBinary::Add => env.try_singles([n, m], |[n, m]| n + m),
        FloatBinary::Sub => env.try_singles([n, m], |[n, m]| n - m),
        FloatBinary::Mul => env.try_singles([n, m], |[n, m]| n * m),
        FloatBinary::MulAdd => env.try_singles([d, n, m], |[d, n, m]| d + n * m),
        FloatBinary::MulSub => env.try_singles([d, n, m], |[d, n, m]| d - n * m),
        FloatBinary::MulAddScalar => env.try_singles([d, n, m], |[d, n, m]| m + n * d),
        _ => None,
    }
}

pub fn unary<F: Float + Int>(unit: &mut Unit, op: FloatUnary, d: QReg, m: QReg) {
    let m = unit.q(m);
    let a = |index| m.lane::<F>(index);
    match op {
        FloatUnary::Abs => unit.write_floats(d, |_, i| a(i).absolute()),
        FloatUnary::Neg => unit.write_floats(d, |_, i| a(i).negated_if(true)),
        FloatUnary::RoundToIntegral { rounding, report_inexact } => {
            unit.write_floats(d, |env, i| env.round_to_integral(a(i), rounding, report_inexact))
        }
        FloatUnary::ToFixed(format, rounding) => {
            unit.write_floats(d, |env, i| F::from_raw(env.float_to_fixed(a(i), format, rounding).into()))
        }
        FloatUnary::FromFixed(format) => {
            unit.write_floats::<F>(d, |env, i| env.fixed_to_float(a(i).raw() as u32, format, Rounding::NearestEven))
        }
    }
}

pub fn complex<F: Float + Int>(unit: &mut Unit, op: Complex, quarter_turns: u8, [d, n, m]: [QReg; 3]) {
    let old = unit.q(d);
    let n = unit.q(n);
    let m = unit.q(m);
    let odd_turn = usize::from(quarter_turns % 2);
    let turned = |index| m.lane::<F>(index ^ odd_turn).negated_if(turn_negates(quarter_turns, index));
    // A product takes only the real part of `n`, or after an odd turn only the imaginary part.
    let part = |index: usize| n.lane::<F>(index & !1 | odd_turn);
    match op {
        Complex::Add => unit.write_floats(d, |env, i| env.add(n.lane(i), turned(i))),
        Complex::Mul => unit.write_floats(d, |env, i| env.mul(part(i), turned(i))),
        Complex::MulAdd => unit.write_floats(d, |env, i| env.mul_add(old.lane(i), part(i), turned(i))),
    }
}

pub fn compare<F: Float + Int>(unit: &mut Unit, comparison: Comparison, n: QReg, m: Operand) {
    let (n, m) = (unit.q(n), unit.operand::<F>(m));
    let holds = |order: Option<Ordering>| match comparison {
        Comparison::Eq => order.is_some_and(Ordering::is_eq),
        Comparison::Ne => order.is_none_or(Ordering::is_ne),
        Comparison::Ge => order.is_some_and(Ordering::is_ge),
        Comparison::Lt => order.is_none_or(Ordering::is_lt),
        Comparison::Gt => order.is_some_and(Ordering::is_gt),
        Comparison::Le => order.is_none_or(Ordering::is_le),
    };
    let result = unit.with_env(|_, lanes| {
        Predicate::from_lanes::<F>(|i| holds(lanes.run::<F, _>(i, |env| env.order::<F>(n.lane(i), m.lane(i), true))))
    });
    unit.set_p0(result);
}

pub fn extreme<F: Float + Int>(unit: &mut Unit, least: bool, absolute: bool, a: Reg, m: QReg) {
    let m = unit.q(m);
    let start = F::from_raw(unit.cpu.reg(a).into());
    let result = unit.with_env(|_, LaneEnv { env, active }| {
        (0..F::COUNT).filter(|&i| active.has_lane::<F>(i)).fold(start, |best, i| {
            let (best, next) = (env.quieten(best), env.quieten::<F>(m.lane(i)));
            let next = if absolute { next.absolute() } else { next };
            if least { env.min_num(best, next) } else { env.max_num(best, next) }
        })
    });
    unit.cpu.set_reg(a, result.raw() as u32);
}

pub fn widen(unit: &mut Unit, top: bool, d: QReg, m: QReg) {
    let m = unit.q(m);
    // Here and in `narrow`, the source lane decides whether flags are raised.
    let singles = unit.with_env(|_, lanes| {
        Vector::build::<u32>(|i| {
            let source = 2 * i + usize::from(top);
            lanes.run::<u16, u32>(source, |env| env.convert(m.lane::<u16>(source))).into()
        })
    });
    unit.write(d, singles);
}

pub fn narrow(unit: &mut Unit, top: bool, d: QReg, m: QReg) {
    let m = unit.q(m);
    let halves = unit.with_env(|_, lanes| {
        Vector::build::<u32>(|i| i64::from(lanes.run::<u32, u16>(i, |env| env.convert(m.lane::<u32>(i)))) * 0x0001_0001)
    });
    unit.active = unit.active.alternate::<u16>(top);
    unit.write(d, halves);
}
