//! The three IEEE 754 formats, as bit patterns.

use super::fpscr;

/// The bits of a half (`u16`), single (`u32`) or double (`u64`) precision number.
pub trait Float: Copy + Eq + std::fmt::Debug {
    const BITS: u32;
    const FRACTION_BITS: u32;
    /// The FPSCR bit that flushes this format's denormals.
    const FLUSH_MODE: u32;

    const SIGN: u64 = 1 << (Self::BITS - 1);
    const BIAS: i32 = (1 << (Self::BITS - Self::FRACTION_BITS - 2)) - 1;
    const MIN_NORMAL: u64 = 1 << Self::FRACTION_BITS;
    const INFINITY: u64 = Self::SIGN - Self::MIN_NORMAL;
    const QUIET: u64 = Self::MIN_NORMAL >> 1;

    /// Keeps the low bits.
    fn from_raw(raw: u64) -> Self;
    fn raw(self) -> u64;
    /// The exact value. A NaN's payload is not kept.
    fn widen(self) -> f64;

    #[inline]
    fn with_sign(negative: bool, magnitude: u64) -> Self {
        Self::from_raw(u64::from(negative) << (Self::BITS - 1) | magnitude)
    }
    #[inline]
    fn zero(negative: bool) -> Self {
        Self::with_sign(negative, 0)
    }
    fn infinity(negative: bool) -> Self {
        Self::with_sign(negative, Self::INFINITY)
    }
    fn default_nan() -> Self {
        Self::from_raw(Self::INFINITY | Self::QUIET)
    }
    #[inline]
    fn magnitude(self) -> u64 {
        self.raw() & !Self::SIGN
    }
    #[inline]
    fn is_negative(self) -> bool {
        self.raw() & Self::SIGN != 0
    }
    #[inline]
    fn is_denormal(self) -> bool {
        (1..Self::MIN_NORMAL).contains(&self.magnitude())
    }
    #[inline]
    fn is_nan(self) -> bool {
        self.magnitude() > Self::INFINITY
    }
    #[inline]
    fn is_signalling(self) -> bool {
        self.is_nan() && self.raw() & Self::QUIET == 0
    }
    fn quieted(self) -> Self {
        Self::from_raw(self.raw() | Self::QUIET)
    }
    #[inline]
    fn negated_if(self, negate: bool) -> Self {
        Self::from_raw(self.raw() ^ Self::zero(negate).raw())
    }
    #[inline]
    fn absolute(self) -> Self {
        Self::from_raw(self.magnitude())
    }
    /// The number that an 8-bit immediate stands for (`VFPExpandImm`).
    fn from_immediate(imm8: u8) -> Self {
        let exponent = Self::BIAS + i32::from((imm8 >> 4 & 7) ^ 4) - 3;
        let fraction = u64::from(imm8 & 15) << (Self::FRACTION_BITS - 4);
        Self::with_sign(imm8 >= 0x80, (exponent as u64) << Self::FRACTION_BITS | fraction)
    }
}

/// 2 to the power of `exponent`, which must be in the normal range.
#[inline]
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A half's value, taking the top exponent as an ordinary one (the alternative format).
#[inline]
pub(super) fn widen_finite_half(half: u16) -> f64 {
    let magnitude = match half.magnitude() {
        denormal @ ..0x400 => denormal as f64 * power_of_two(-24),
        normal => f64::from_bits((normal << 42) + ((1023 - 15) << 52)),
    };
    f64::from_bits(magnitude.to_bits() | u64::from(half >> 15) << 63)
}

impl Float for u16 {
    const BITS: u32 = 16;
    const FRACTION_BITS: u32 = 10;
    const FLUSH_MODE: u32 = fpscr::FLUSH_HALF;

    #[inline]
    fn from_raw(raw: u64) -> Self {
        raw as u16
    }
    #[inline]
    fn raw(self) -> u64 {
        self.into()
    }
    #[inline]
    fn widen(self) -> f64 {
        if self.magnitude() < Self::INFINITY {
            widen_finite_half(self)
        } else if self.is_nan() {
            f64::NAN
        } else {
            u64::infinity(self.is_negative()).widen()
        }
    }
}

impl Float for u32 {
    const BITS: u32 = 32;
    const FRACTION_BITS: u32 = 23;
    const FLUSH_MODE: u32 = fpscr::FLUSH;

    #[inline]
    fn from_raw(raw: u64) -> Self {
        raw as u32
    }
    #[inline]
    fn raw(self) -> u64 {
        self.into()
    }
    #[inline]
    fn widen(self) -> f64 {
        f32::from_bits(self).into()
    }
}

impl Float for u64 {
    const BITS: u32 = 64;
    const FRACTION_BITS: u32 = 52;
    const FLUSH_MODE: u32 = fpscr::FLUSH;

    #[inline]
    fn from_raw(raw: u64) -> Self {
        raw
    }
    #[inline]
    fn raw(self) -> u64 {
        self
    }
    #[inline]
    fn widen(self) -> f64 {
        f64::from_bits(self)
    }
}
