//! Products and quotients of singles for code that works on denormals. Intel's processors take some 150 cycles over
//! each of those, but no time over a conversion, and as a double no single is a denormal.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::Lowering;
use super::float::Arithmetic;

/// These bits of a double's fraction are clear if it lies half way between two singles.
const BELOW_A_TIE: i64 = (1 << 28) - 1;

impl Lowering<'_> {
    /// The same result as `compute` gives.
    pub(super) fn compute_among_denormals(&mut self, operation: Arithmetic) -> Value {
        let is_single = self.type_of(operation.operands()[0]) == types::F32;
        if !is_single || matches!(operation, Arithmetic::Add(..) | Arithmetic::Sub(..)) {
            return self.compute(operation);
        }
        let wide = operation.map(|operand| self.b.ins().fpromote(types::F64, operand));
        let wide = self.compute(wide);
        let result = self.b.ins().fdemote(types::F32, wide);
        if !matches!(operation, Arithmetic::Fused(..)) {
            // A double has over twice a single's digits, so rounding these twice does no harm.
            return result;
        }
        let bits = self.cast(types::I64, wide);
        let last_bits = self.b.ins().band_imm_u(bits, BELOW_A_TIE);
        let may_be_a_tie = self.b.ins().icmp_imm_u(IntCC::Equal, last_bits, 0);
        self.unless_suspect(may_be_a_tie, result, |this| this.compute(operation))
    }
}
