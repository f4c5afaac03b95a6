//! Scalar floating-point instructions.

mod transfer;

use emu_isa::FpOp;
use emu_isa::float::{Fixed, Float, FpEnv, Rounding};
use emu_isa::fp::{FReg, FpBinary, FpUnary, Precision, SelectIf};
pub(super) use transfer::{check_alignment, with_address};

use crate::bus::Bus;
use crate::cpu::{Cpu, FpRegisters, Trap};

/// Evaluates `$body` with `$F` as the [`Float`] of `$precision`.
macro_rules! with_format {
    ($precision:expr, $F:ident => $body:expr) => {
        match $precision {
            Precision::Half => {
                type $F = u16;
                $body
            }
            Precision::Single => {
                type $F = u32;
                $body
            }
            Precision::Double => {
                type $F = u64;
                $body
            }
        }
    };
}

impl FpRegisters {
    #[inline(always)]
    fn get<F: Float>(&self, reg: FReg) -> F {
        let high = if F::BITS == 64 { self.s[reg.index() | 1] } else { 0 };
        F::from_raw(u64::from(high) << 32 | u64::from(self.s[reg.index()]))
    }

    #[inline(always)]
    fn set<F: Float>(&mut self, reg: FReg, value: F) {
        self.s[reg.index()] = value.raw() as u32;
        if F::BITS == 64 {
            self.s[reg.index() | 1] = (value.raw() >> 32) as u32;
        }
    }

    fn set_half(&mut self, reg: FReg, top: bool, half: u16) {
        let shift = 16 * u32::from(top);
        self.s[reg.index()] = self.s[reg.index()] & !(0xFFFF << shift) | u32::from(half) << shift;
    }

    /// Runs `operation` in the modes of FPSCR, and keeps the flags that it raises.
    #[inline(always)]
    fn compute<R>(&mut self, operation: impl FnOnce(&mut FpEnv, &Self) -> R) -> R {
        let mut env = FpEnv::new(self.status);
        let result = operation(&mut env, self);
        self.status |= env.flags();
        result
    }

    #[inline(always)]
    fn assign<F: Float>(&mut self, d: FReg, operation: impl FnOnce(&mut FpEnv, &Self) -> F) {
        let result = self.compute(operation);
        self.set(d, result);
    }
}

pub fn execute(cpu: &mut Cpu, bus: &mut Bus, op: &FpOp) -> Result<(), Trap> {
    cpu.require_fp(bus)?;
    let fp = &mut cpu.fp;
    match *op {
        FpOp::Binary { op, precision, d, n, m } => {
            with_format!(precision, F => fp.assign::<F>(d, |env, fp| binary(env, op, fp.get(n), fp.get(m))))
        }
        FpOp::MulAdd { fused, negate_addend, negate_product, precision, d, n, m } => {
            with_format!(precision, F => fp.assign::<F>(d, |env, fp| {
                let addend = fp.get::<F>(d).negated_if(negate_addend);
                if fused {
                    env.mul_add(addend, fp.get::<F>(n).negated_if(negate_product), fp.get(m))
                } else {
                    let product: F = env.mul(fp.get(n), fp.get(m));
                    env.add(addend, product.negated_if(negate_product))
                }
            }))
        }
        FpOp::Unary { op, precision, d, m } => {
            with_format!(precision, F => fp.assign::<F>(d, |env, fp| unary(env, op, fp.get(m))))
        }
        FpOp::Constant { precision: Precision::Double, d, bits } => fp.set(d, u64::from(bits) << 32),
        FpOp::Constant { d, bits, .. } => fp.set(d, bits),
        FpOp::Compare { precision, quiet_nan_is_invalid, d, m } => {
            let nzcv = with_format!(precision, F => fp.compute(|env, fp| {
                env.compare::<F>(fp.get(d), m.map_or(0, |m| fp.get(m)), quiet_nan_is_invalid)
            }));
            fp.status = fp.status & 0x0FFF_FFFF | nzcv << 28;
        }
        FpOp::Select { condition, precision, d, n, m } => {
            let source = if holds(condition, cpu.flags.nzcv()) { n } else { m };
            with_format!(precision, F => fp.set::<F>(d, fp.get(source)))
        }

        FpOp::Convert { from: Precision::Half, to, top, d, m } => {
            let half = (fp.get::<u32>(m) >> (16 * u32::from(top))) as u16;
            with_format!(to, F => fp.assign::<F>(d, |env, _| env.convert(half)))
        }
        FpOp::Convert { from, to: Precision::Half, top, d, m } => {
            let half = with_format!(from, F => fp.compute(|env, fp| env.convert(fp.get::<F>(m))));
            fp.set_half(d, top, half);
        }
        FpOp::Convert { to: Precision::Single, d, m, .. } => fp.assign(d, |env, fp| env.convert::<u64, u32>(fp.get(m))),
        FpOp::Convert { d, m, .. } => fp.assign(d, |env, fp| env.convert::<u32, u64>(fp.get(m))),
        FpOp::ToInteger { precision, signed, rounding, d, m } => with_format!(precision, F => fp.assign(d, |env, fp| {
            env.float_to_fixed(fp.get::<F>(m), Fixed::integer(signed), rounding.unwrap_or(env.rounding()))
        })),
        FpOp::FromInteger { precision, signed, d, m } => with_format!(precision, F => fp.assign::<F>(d, |env, fp| {
            env.fixed_to_float(fp.get(m), Fixed::integer(signed), env.rounding())
        })),
        FpOp::ToFixed { precision, format, d } => {
            let fixed = with_format!(precision, F => fp.compute(|env, fp| env.float_to_fixed(fp.get::<F>(d), format, Rounding::Zero)));
            match precision {
                Precision::Double if format.signed => fp.set(d, fixed as i32 as u64),
                Precision::Double => fp.set(d, u64::from(fixed)),
                _ => fp.set(d, fixed),
            }
        }
        FpOp::FromFixed { precision, format, d } => with_format!(precision, F => fp.assign::<F>(d, |env, fp| {
            env.fixed_to_float(fp.get(d), format, Rounding::NearestEven)
        })),

        FpOp::InsertHalf { d, m } => fp.set_half(d, true, fp.get(m)),
        FpOp::ExtractHalf { d, m } => fp.set(d, fp.get::<u32>(m) >> 16),
        FpOp::ToCore { precision, t, n } => cpu.set_reg(t, truncate(precision, cpu.fp.get(n))),
        FpOp::FromCore { precision, t, n } => cpu.fp.set(n, truncate(precision, cpu.reg(t))),
        FpOp::ToCorePair { t, t2, m, .. } => {
            cpu.set_reg(t, cpu.fp.s[m.index()]);
            cpu.set_reg(t2, cpu.fp.s[m.index() + 1]);
        }
        FpOp::FromCorePair { t, t2, m, .. } => {
            cpu.fp.s[m.index()] = cpu.reg(t);
            cpu.fp.s[m.index() + 1] = cpu.reg(t2);
        }

        FpOp::Load { precision, d, base, offset } => {
            return transfer::load(cpu, bus, precision, d, cpu.reg(base).wrapping_add(offset));
        }
        FpOp::Store { precision, d, base, offset } => {
            return transfer::store(cpu, bus, precision, d, cpu.reg(base).wrapping_add(offset));
        }
        FpOp::LoadMultiple { first, words, address, .. } => {
            return with_address(cpu, address, |cpu, at| transfer::load_words(cpu, bus, first, words.into(), at));
        }
        FpOp::StoreMultiple { first, words, address, .. } => {
            return with_address(cpu, address, |cpu, at| transfer::store_words(cpu, bus, first, words.into(), at));
        }

        FpOp::CopyFlags => cpu.flags.set_nzcv(fp.status >> 28),
        FpOp::ReadStatus { register, t } => {
            if let Some(value) = transfer::read_status(cpu, register) {
                cpu.set_reg(t, value);
            }
        }
        FpOp::WriteStatus { register, t } => transfer::write_status(cpu, register, cpu.reg(t)),
        FpOp::LoadStatus { register, address } => {
            return with_address(cpu, address, |cpu, at| transfer::load_status(cpu, bus, register, at));
        }
        FpOp::StoreStatus { register, address } => {
            return with_address(cpu, address, |cpu, at| transfer::store_status(cpu, bus, register, at));
        }
    }
    Ok(())
}

#[inline(always)]
fn binary<F: Float>(env: &mut FpEnv, op: FpBinary, a: F, b: F) -> F {
    match op {
        FpBinary::Add => env.add(a, b),
        FpBinary::Sub => env.sub(a, b),
        FpBinary::Mul => env.mul(a, b),
        FpBinary::NegatedMul => env.mul(a, b).negated_if(true),
        FpBinary::Div => env.div(a, b),
        FpBinary::MinNum => env.min_num(a, b),
        FpBinary::MaxNum => env.max_num(a, b),
    }
}

#[inline(always)]
fn unary<F: Float>(env: &mut FpEnv, op: FpUnary, x: F) -> F {
    match op {
        FpUnary::Move => x,
        FpUnary::Abs => x.absolute(),
        FpUnary::Neg => x.negated_if(true),
        FpUnary::Sqrt => env.sqrt(x),
        FpUnary::RoundToIntegral { rounding, report_inexact } => {
            env.round_to_integral(x, rounding.unwrap_or(env.rounding()), report_inexact)
        }
    }
}

fn holds(condition: SelectIf, nzcv: u32) -> bool {
    let [n, z, v] = [8, 4, 1].map(|flag| nzcv & flag != 0);
    match condition {
        SelectIf::Eq => z,
        SelectIf::Vs => v,
        SelectIf::Ge => n == v,
        SelectIf::Gt => n == v && !z,
    }
}

fn truncate(precision: Precision, word: u32) -> u32 {
    if precision == Precision::Half { word & 0xFFFF } else { word }
}
