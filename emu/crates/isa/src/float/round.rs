//! `FPRound`: the one place where a real number becomes a floating-point one.
//!
//! Arm detects underflow before rounding, and a flushed result is not inexact. Hosts and soft-float
//! libraries differ on both, so they only ever supply the unrounded value.

use super::{Float, FpEnv, Rounding, fpscr};

/// A non-zero real number, `significand * 2^exponent`. If digits were lost, the lowest bit is set
/// and lies at least two places below the last digit of any format.
#[derive(Clone, Copy)]
pub(super) struct Unrounded {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

impl Unrounded {
    /// `value` must be finite and not zero.
    pub fn from_f64(value: f64) -> Self {
        let biased = (value.to_bits().magnitude() >> 52) as i32;
        let fraction = value.to_bits() & (u64::MIN_NORMAL - 1);
        Self {
            negative: value < 0.0,
            significand: u128::from(fraction | u64::from(biased != 0) << 52),
            exponent: biased.max(1) - 1023 - 52,
        }
    }

    /// The exponent of the leading digit.
    fn scale(self) -> i32 {
        self.exponent + self.significand.ilog2() as i32
    }
}

impl FpEnv {
    pub(super) fn round<F: Float>(&mut self, value: Unrounded, mode: Rounding) -> F {
        if value.scale() < 1 - F::BIAS && self.has(F::FLUSH_MODE) {
            self.raise(fpscr::UNDERFLOW);
            return F::zero(value.negative);
        }
        let (magnitude, flags) = round_unbounded::<F>(value, mode);
        if magnitude < F::INFINITY {
            self.raise(flags);
            return F::with_sign(value.negative, magnitude);
        }
        self.raise(fpscr::OVERFLOW | fpscr::INEXACT);
        let stays_finite = match mode {
            Rounding::NearestEven | Rounding::NearestAway => false,
            Rounding::Up => value.negative,
            Rounding::Down => !value.negative,
            Rounding::Zero => true,
        };
        F::with_sign(value.negative, F::INFINITY - u64::from(stays_finite))
    }

    /// Rounds a finite number that the host holds exactly.
    #[inline]
    pub(super) fn round_exact<F: Float>(&mut self, value: f64, mode: Rounding) -> F {
        if mode == Rounding::NearestEven
            && let Some(result) = self.round_host_result(value, || 0.0)
        {
            result
        } else if value == 0.0 {
            F::zero(value.is_sign_negative())
        } else {
            self.round(Unrounded::from_f64(value), mode)
        }
    }

    /// The fast path: rounds the host's double-precision result to nearest, if it is zero or normal.
    ///
    /// `residue` gives what the host's own rounding lost, or NaN if that is unknown. It is called only
    /// when it could change the result or a flag.
    #[inline(always)]
    pub(super) fn round_host_result<F: Float>(&mut self, value: f64, residue: impl FnOnce() -> f64) -> Option<F> {
        let negative = value.is_sign_negative();
        let dropped = 52 - F::FRACTION_BITS;
        let rebias = ((1023 - F::BIAS) as u64) << 52;
        let mut bits = value.to_bits().magnitude().wrapping_sub(rebias);
        if bits <= F::MIN_NORMAL << dropped || bits >= (F::INFINITY - 1) << dropped {
            return (value == 0.0 && residue() == 0.0).then(|| F::zero(negative));
        }
        if dropped == 0 {
            if !self.has(fpscr::INEXACT) {
                let residue = residue();
                if residue.is_nan() {
                    return None;
                }
                self.raise(if residue == 0.0 { 0 } else { fpscr::INEXACT });
            }
            return Some(F::with_sign(negative, bits));
        }
        let below_half = ((1 << dropped) - 1) >> 1;
        if bits & below_half == 0 {
            // It looks exact, or like a tie. Nudge it towards the true value, lest it be rounded twice.
            let residue = residue();
            if residue != 0.0 {
                bits = if (residue < 0.0) == negative { bits + 1 } else { bits - 1 };
            }
        }
        self.raise(if bits & ((1 << dropped) - 1) == 0 { 0 } else { fpscr::INEXACT });
        let rounded = (bits + below_half + (bits >> dropped & 1)) >> dropped;
        Some(F::with_sign(negative, rounded))
    }
}

/// The rounded magnitude as if the format had no top exponent, and the flags that rounding raises.
pub(super) fn round_unbounded<F: Float>(value: Unrounded, mode: Rounding) -> (u64, u32) {
    const HALF: u128 = 1 << 127;
    let tiny = value.scale() < 1 - F::BIAS;
    let scale = value.scale().max(1 - F::BIAS);
    let (kept, lost) = match scale - F::FRACTION_BITS as i32 - value.exponent {
        shift @ ..=0 => (value.significand << -shift, 0),
        shift @ 1..128 => (value.significand >> shift, value.significand << (128 - shift)),
        _ => (0, 1),
    };
    let round_up = match mode {
        Rounding::NearestEven => lost > HALF || (lost == HALF && kept & 1 == 1),
        Rounding::NearestAway => lost >= HALF,
        Rounding::Up => lost != 0 && !value.negative,
        Rounding::Down => lost != 0 && value.negative,
        Rounding::Zero => false,
    };
    // The leading digit and any carry out of the fraction add to the exponent field.
    let exponent_field = ((scale + F::BIAS - 1) as u128) << F::FRACTION_BITS;
    let magnitude = exponent_field + kept + u128::from(round_up);
    let flags = match (lost != 0, tiny) {
        (false, _) => 0,
        (true, false) => fpscr::INEXACT,
        (true, true) => fpscr::INEXACT | fpscr::UNDERFLOW,
    };
    (u64::try_from(magnitude).unwrap_or(u64::MAX), flags)
}
