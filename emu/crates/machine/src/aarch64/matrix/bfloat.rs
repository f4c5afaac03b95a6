//! BFloat16 arithmetic, without FEAT_EBF16.
//!
//! Dot products ignore the FPCR: every step rounds to odd, flushes denormals, gives the default NaN and sets no flag.

use emu_isa::float::{FpEnv, Rounding, fpscr};

use super::{Vector, words};

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0xFF << 23;
const QUIET: u32 = 1 << 22;
const DEFAULT_NAN: u32 = EXPONENT | QUIET;

/// A single-precision value, with a denormal flushed.
#[inline(always)]
fn unpack(bits: u32) -> f64 {
    f32::from_bits(if bits & EXPONENT == 0 { bits & SIGN } else { bits }).into()
}

#[inline(always)]
fn pack(value: f64) -> u32 {
    if value.is_nan() { DEFAULT_NAN } else { (value as f32).to_bits() }
}

/// Makes what is too small for single precision zero, and what is too large infinite.
#[inline(always)]
fn confine(value: f64) -> f64 {
    const TOO_LARGE: f64 = f64::from_bits((1023 + 128) << 52);
    match value.abs() {
        size if size < f32::MIN_POSITIVE.into() => 0f64.copysign(value),
        size if size >= TOO_LARGE => f64::INFINITY.copysign(value),
        _ => value,
    }
}

/// `BFAdd`.
#[inline(always)]
fn add(a: f64, b: f64) -> f64 {
    /// The bits that double precision has and single precision lacks.
    const EXTRA: u64 = (1 << 29) - 1;
    let sum = a + b;
    if !sum.is_finite() {
        return sum;
    }
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    let truncated = sum.to_bits() - u64::from(error * sum < 0.0);
    let inexact = error != 0.0 || truncated & EXTRA != 0;
    confine(f64::from_bits(truncated & !EXTRA | (u64::from(inexact) * (EXTRA + 1))))
}

/// `BFDotAdd`, of two pairs. A product has 16 significant bits, so it needs no rounding.
#[inline(always)]
fn dot_add(sum: f64, a: u32, b: u32) -> f64 {
    let product = |a, b| confine(unpack(a) * unpack(b));
    add(sum, add(product(a << 16, b << 16), product(a & 0xFFFF_0000, b & 0xFFFF_0000)))
}

pub fn dot(sums: Vector, a: Vector, b: Vector) -> Vector {
    let (mut sums, a, b) = (words(sums), words(a), words(b));
    for (lane, sum) in sums.iter_mut().enumerate() {
        *sum = pack(dot_add(unpack(*sum), a[lane], b[lane]));
    }
    bytemuck::cast(sums)
}

/// Adds to the 2×2 matrix `sums` the product of the 2×4 matrix `a` and the transpose of `b`.
pub fn multiply(sums: Vector, a: Vector, b: Vector) -> Vector {
    let (mut sums, a, b) = (words(sums), words(a), words(b));
    for (lane, sum) in sums.iter_mut().enumerate() {
        let (row, column) = (lane / 2 * 2, lane % 2 * 2);
        *sum = pack(dot_add(dot_add(unpack(*sum), a[row], b[column]), a[row + 1], b[column + 1]));
    }
    bytemuck::cast(sums)
}

/// BFMLALB, or with `odd` BFMLALT.
pub fn widening_add(env: &mut FpEnv, sums: Vector, a: Vector, b: Vector, odd: bool) -> Vector {
    let (mut sums, a, b) = (words(sums), words(a), words(b));
    let widen = |pair: u32| if odd { pair & 0xFFFF_0000 } else { pair << 16 };
    for (lane, sum) in sums.iter_mut().enumerate() {
        *sum = env.mul_add(*sum, widen(a[lane]), widen(b[lane]));
    }
    bytemuck::cast(sums)
}

/// `FPConvertBF`.
pub fn narrow(env: &mut FpEnv, single: u32) -> u16 {
    let (kept, lost) = ((single >> 16) as u16, single as u16);
    if single & !SIGN > EXPONENT {
        if single & QUIET == 0 {
            env.raise(fpscr::INVALID);
        }
        return (if env.has(fpscr::DEFAULT_NAN) { DEFAULT_NAN } else { single | QUIET } >> 16) as u16;
    }
    let is_denormal = single & EXPONENT == 0 && single & !SIGN != 0;
    if is_denormal && env.has(fpscr::FLUSH) {
        env.raise(fpscr::INPUT_DENORMAL);
        return kept & 0x8000;
    }
    if lost == 0 {
        return kept;
    }
    let away_from_zero = match env.rounding() {
        Rounding::Up => single & SIGN == 0,
        Rounding::Down => single & SIGN != 0,
        Rounding::Zero => false,
        _ => lost > 0x8000 || lost == 0x8000 && kept & 1 == 1,
    };
    let result = kept + u16::from(away_from_zero);
    let overflows = u32::from(result) << 16 & EXPONENT == EXPONENT;
    env.raise(fpscr::INEXACT | (u32::from(is_denormal) * fpscr::UNDERFLOW) | (u32::from(overflows) * fpscr::OVERFLOW));
    result
}
