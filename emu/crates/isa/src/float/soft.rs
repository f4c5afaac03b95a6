//! Arithmetic for any operands and mode. Results are computed in quadruple precision, which no
//! operands can overflow, truncated, and then rounded by Arm's rules.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float as _, FloatConvert, Round, Status, StatusAnd};

use super::round::Unrounded;
use super::{Float, FpEnv, Rounding, fpscr};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation<F> {
    Add(F, F),
    Sub(F, F),
    Mul(F, F),
    Div(F, F),
    Sqrt(F),
    /// The addend comes first.
    MulAdd(F, F, F),
}

impl FpEnv {
    #[cold]
    #[inline(never)]
    pub(super) fn soft<F: Float>(&mut self, operation: Operation<F>) -> F {
        match operation {
            Operation::Add(a, b) => self.in_quad([a, b], |[x, y], round| x.add_r(y, round)),
            Operation::Sub(a, b) => self.in_quad([a, b], |[x, y], round| x.sub_r(y, round)),
            Operation::Mul(a, b) => self.in_quad([a, b], |[x, y], round| x.mul_r(y, round)),
            Operation::Div(a, b) => self.in_quad([a, b], |[x, y], round| x.div_r(y, round)),
            Operation::Sqrt(a) => self.soft_sqrt(a),
            Operation::MulAdd(addend, a, b) => {
                // Zero times infinity is invalid even when the addend is a quiet NaN.
                let product = self.unpack(a) * self.unpack(b);
                let invalid_product = product.is_nan() && !a.is_nan() && !b.is_nan();
                if invalid_product && addend.is_nan() && !addend.is_signalling() {
                    return self.invalid();
                }
                // The product of two doubles is exact in quadruple precision.
                self.in_quad([addend, a, b], |[z, x, y], round| x.mul_r(y, round).value.add_r(z, round))
            }
        }
    }

    fn in_quad<F: Float, const N: usize>(
        &mut self,
        operands: [F; N],
        compute: impl Fn([Quad; N], Round) -> StatusAnd<Quad>,
    ) -> F {
        let values = operands.map(|x| self.unpack(x));
        if let Some(nan) = self.propagate_nan(&operands) {
            return nan;
        }
        let values = values.map(|x| Double::from_bits(x.to_bits().into()).convert(&mut false).value);
        let StatusAnd { status, value } = compute(values, Round::TowardZero);
        if value.is_nan() {
            self.invalid()
        } else if value.is_infinite() {
            if status.contains(Status::DIV_BY_ZERO) {
                self.raise(fpscr::DIVIDE_BY_ZERO);
            }
            F::infinity(value.is_negative())
        } else if value.is_zero() {
            // Only the sign of a sum that cancels depends on the mode.
            F::zero(match self.rounding() {
                Rounding::Down => compute(values, Round::TowardNegative).value.is_negative(),
                _ => value.is_negative(),
            })
        } else {
            const LEADING: u128 = 1 << 112;
            let sticky = u128::from(status.contains(Status::INEXACT));
            let unrounded = Unrounded {
                negative: value.is_negative(),
                significand: LEADING | value.to_bits() & (LEADING - 1) | sticky,
                exponent: value.ilogb() - 112,
            };
            self.round(unrounded, self.rounding())
        }
    }

    fn soft_sqrt<F: Float>(&mut self, a: F) -> F {
        let x = self.unpack(a);
        if let Some(nan) = self.propagate_nan(&[a]) {
            return nan;
        } else if x == 0.0 {
            return F::zero(a.is_negative());
        } else if x < 0.0 {
            return self.invalid();
        } else if x.is_infinite() {
            return a;
        }
        // Fill 128 bits, keeping the exponent even, so that the integer root has digits to spare.
        let Unrounded { significand, exponent, .. } = Unrounded::from_f64(x);
        let room = significand.leading_zeros() as i32;
        let shift = room - ((exponent - room) & 1);
        let square = significand << shift;
        let root = square.isqrt();
        let unrounded = Unrounded {
            negative: false,
            significand: root | u128::from(root * root != square),
            exponent: (exponent - shift) / 2,
        };
        self.round(unrounded, self.rounding())
    }
}
