//! Comparison, minimum and maximum.

use std::cmp::Ordering;

use super::{Float, FpEnv, fpscr};

impl FpEnv {
    /// `FPCompare`, as the flags N, Z, C and V in bits 3 to 0. A signalling NaN is always invalid.
    #[inline]
    pub fn compare<F: Float>(&mut self, a: F, b: F, quiet_nan_is_invalid: bool) -> u32 {
        match self.order(a, b, quiet_nan_is_invalid) {
            Some(Ordering::Less) => 0b1000,
            Some(Ordering::Equal) => 0b0110,
            Some(Ordering::Greater) => 0b0010,
            None => 0b0011,
        }
    }

    /// How `a` stands to `b`, or `None` if either is a NaN.
    #[inline]
    pub fn order<F: Float>(&mut self, a: F, b: F, quiet_nan_is_invalid: bool) -> Option<Ordering> {
        let order = self.unpack(a).partial_cmp(&self.unpack(b));
        if order.is_none() && (quiet_nan_is_invalid || a.is_signalling() || b.is_signalling()) {
            self.raise(fpscr::INVALID);
        }
        order
    }

    /// `FPMaxNum`: a number wins over a quiet NaN.
    #[inline]
    pub fn max_num<F: Float>(&mut self, a: F, b: F) -> F {
        self.choose(a, b, Ordering::Greater)
    }

    /// `FPMinNum`: a number wins over a quiet NaN.
    #[inline]
    pub fn min_num<F: Float>(&mut self, a: F, b: F) -> F {
        self.choose(a, b, Ordering::Less)
    }

    /// Makes a signalling NaN quiet, as MVE's reductions do to each operand before comparing it.
    #[inline]
    pub fn quieten<F: Float>(&mut self, x: F) -> F {
        if x.is_signalling() { self.propagate_nan(&[x]).unwrap_or(x) } else { x }
    }

    #[inline]
    fn choose<F: Float>(&mut self, a: F, b: F, wanted: Ordering) -> F {
        let (a, b) = (self.flush_input(a), self.flush_input(b));
        match (a.is_nan(), b.is_nan()) {
            // The total order puts -0 below +0, as Arm does.
            (false, false) if a.widen().total_cmp(&b.widen()) == wanted => a,
            (false, false) => b,
            (true, false) if !a.is_signalling() => b,
            (false, true) if !b.is_signalling() => a,
            _ => self.propagate_nan(&[a, b]).unwrap_or(a),
        }
    }
}
