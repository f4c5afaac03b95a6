//! Four single-precision lanes at once, for the common case in which no flag changes.
//! The code has no branch for each lane, so that it compiles to host vector instructions.

use super::{Float, FpEnv, fpscr};

/// Of a double, the fraction bits that a single lacks, and their value halfway between two singles.
const DROPPED: u64 = (1 << 29) - 1;
const TIE: u64 = 1 << 28;

impl FpEnv {
    /// The result of one addition, multiplication or (with three operands) fused multiply-add in each lane, given
    /// as `operation` on doubles. `None` if the lanes must be done one by one.
    #[inline(always)]
    pub fn try_singles<const N: usize>(
        self,
        operands: [[u32; 4]; N],
        operation: impl Fn([f64; N]) -> f64,
    ) -> Option<[u32; 4]> {
        let mut plain = self.0 & (fpscr::ROUNDING | fpscr::INEXACT) == fpscr::INEXACT;
        let mut results = [0; 4];
        for (lane, result) in results.iter_mut().enumerate() {
            let operands = operands.map(|operand| operand[lane]);
            let wide = operation(operands.map(Float::widen));
            let normal = (wide.abs() > f32::MIN_POSITIVE.into()) & (wide.abs() < f32::MAX.into());
            // Only a fused sum can suffer from being rounded twice.
            let may_misround = N == 3 && wide.to_bits() & DROPPED == TIE;
            let denormal_input = operands.iter().fold(false, |any, operand| any | operand.is_denormal());
            plain &= (normal | (wide == 0.0)) & !may_misround & !denormal_input;
            *result = (wide as f32).to_bits();
        }
        plain.then_some(results)
    }
}
