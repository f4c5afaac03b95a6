//! Conversions between formats, to and from fixed point, and rounding to an integral value.

use super::format::{power_of_two, widen_finite_half};
use super::round::{Unrounded, round_unbounded};
use super::{Float, FpEnv, Rounding, fpscr};

/// A fixed-point format. With no fraction bits it is an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub signed: bool,
    /// 16 or 32.
    pub bits: u8,
    pub fraction_bits: u8,
}

impl Fixed {
    pub const fn integer(signed: bool) -> Self {
        Self { signed, bits: 32, fraction_bits: 0 }
    }
}

impl FpEnv {
    /// Changes precision. Conversions never flush half precision, and they alone obey FPSCR.AHP.
    #[inline]
    pub fn convert<From: Float, To: Float>(&mut self, x: From) -> To {
        let mut env = Self(self.0 & !fpscr::FLUSH_HALF);
        let alternative = env.has(fpscr::ALTERNATIVE_HALF);
        let value = match From::BITS {
            16 if alternative => widen_finite_half(x.raw() as u16),
            _ => env.unpack(x),
        };
        let result = if To::BITS == 16 && alternative {
            To::with_sign(x.is_negative(), env.alternative_half_magnitude(value))
        } else if value.is_finite() {
            env.round_exact(value, env.rounding())
        } else {
            // An infinity or NaN keeps its sign and the top of its fraction.
            let x = env.propagate_nan(&[x]).unwrap_or(x);
            let fraction = x.raw() << (64 - From::FRACTION_BITS) >> (64 - To::FRACTION_BITS);
            To::with_sign(x.is_negative(), To::INFINITY | fraction)
        };
        self.raise(env.flags());
        result
    }

    /// The alternative format has no infinity or NaN, so what does not fit is invalid.
    fn alternative_half_magnitude(&mut self, value: f64) -> u64 {
        const LARGEST: u64 = 0x7fff;
        let (magnitude, flags) = if value == 0.0 {
            (0, 0)
        } else if value.is_nan() {
            (0, fpscr::INVALID)
        } else if value.is_infinite() {
            (u64::MAX, 0)
        } else {
            round_unbounded::<u16>(Unrounded::from_f64(value), self.rounding())
        };
        self.raise(if magnitude > LARGEST { fpscr::INVALID } else { flags });
        magnitude.min(LARGEST)
    }

    /// `FPToFixed`, extended to 32 bits. It saturates, and a NaN gives zero.
    #[inline]
    pub fn float_to_fixed<F: Float>(&mut self, x: F, format: Fixed, mode: Rounding) -> u32 {
        let scaled = self.unpack(x) * power_of_two(format.fraction_bits.into());
        // The cast truncates by itself, which spares the commonest mode a library call.
        let integer = match mode {
            Rounding::Zero => scaled as i64,
            _ => integral(scaled, mode) as i64,
        };
        let saturated = if format.signed {
            integer.clamp(-1 << (format.bits - 1), (1 << (format.bits - 1)) - 1)
        } else {
            integer.clamp(0, (1 << format.bits) - 1)
        };
        if saturated != integer || scaled.is_nan() {
            self.raise(fpscr::INVALID);
        } else if integer as f64 != scaled {
            self.raise(fpscr::INEXACT);
        }
        saturated as u32
    }

    /// `FixedToFP`, of the low `format.bits` bits of `x`.
    #[inline]
    pub fn fixed_to_float<F: Float>(&mut self, x: u32, format: Fixed, mode: Rounding) -> F {
        let unused = 32 - format.bits;
        let integer =
            if format.signed { f64::from((x << unused) as i32 >> unused) } else { f64::from(x << unused >> unused) };
        self.round_exact(integer * power_of_two(-i32::from(format.fraction_bits)), mode)
    }

    /// `FPRoundInt`. Only VRINTX reports that the value changed.
    #[inline]
    pub fn round_to_integral<F: Float>(&mut self, x: F, mode: Rounding, report_inexact: bool) -> F {
        let value = self.unpack(x);
        if !value.is_finite() {
            return self.propagate_nan(&[x]).unwrap_or(x);
        }
        let rounded = integral(value, mode);
        if report_inexact && rounded != value {
            self.raise(fpscr::INEXACT);
        }
        self.round_exact(rounded, Rounding::NearestEven)
    }
}

#[inline]
fn integral(value: f64, mode: Rounding) -> f64 {
    match mode {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::NearestAway => value.round(),
        Rounding::Up => value.ceil(),
        Rounding::Down => value.floor(),
        Rounding::Zero => value.trunc(),
    }
}
