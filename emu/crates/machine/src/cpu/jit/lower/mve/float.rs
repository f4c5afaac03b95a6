//! Vectors of singles. Hosts lack half-precision arithmetic, so that is left to routines.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::fp::Precision;
use emu_isa::mve::{Comparison, Complex, FloatBinary, FloatUnary, Operand, QReg, Size};

use crate::cpu::exec::mve::turn_negates;
use crate::cpu::jit::lower::Lowering;
use crate::cpu::jit::lower::float::{Active, Arithmetic};

impl Lowering<'_> {
    fn singles(&mut self, operand: Operand) -> Value {
        let words = self.operand(operand, Size::Word);
        self.cast(types::F32X4, words)
    }

    /// The lanes to check, or None for half precision. A lane that is only partly active is written in part, so any
    /// active byte counts.
    fn active_singles(&mut self, precision: Precision) -> Option<Active> {
        (precision == Precision::Single).then(|| self.active_bytes())
    }

    pub(super) fn float_binary(
        &mut self,
        op: FloatBinary,
        precision: Precision,
        [d, n]: [QReg; 2],
        m: Operand,
    ) -> Option<Value> {
        let active = self.active_singles(precision)?;
        let (a, b) = (self.singles(Operand::Vector(n)), self.singles(m));
        let operation = match op {
            FloatBinary::Add => Arithmetic::Add(a, b),
            FloatBinary::Sub | FloatBinary::AbsDiff => Arithmetic::Sub(a, b),
            FloatBinary::Mul => Arithmetic::Mul(a, b),
            FloatBinary::MulAdd | FloatBinary::MulSub => {
                Arithmetic::Fused(self.negated_if(op == FloatBinary::MulSub, a), b, self.singles(Operand::Vector(d)))
            }
            FloatBinary::MulAddScalar => Arithmetic::Fused(a, self.singles(Operand::Vector(d)), b),
            FloatBinary::MaxNum | FloatBinary::MinNum => {
                return Some(self.min_or_max(op == FloatBinary::MinNum, a, b, active));
            }
            FloatBinary::MaxNumAbs | FloatBinary::MinNumAbs => {
                let (a, b) = (self.b.ins().fabs(a), self.b.ins().fabs(b));
                return Some(self.min_or_max(op == FloatBinary::MinNumAbs, a, b, active));
            }
        };
        let result = self.arithmetic(operation, active);
        Some(if op == FloatBinary::AbsDiff { self.b.ins().fabs(result) } else { result })
    }

    pub(super) fn float_unary(&mut self, op: FloatUnary, precision: Precision, m: QReg) -> Option<Value> {
        let active = self.active_singles(precision)?;
        let value = self.singles(Operand::Vector(m));
        Some(match op {
            FloatUnary::Abs => self.b.ins().fabs(value),
            FloatUnary::Neg => self.b.ins().fneg(value),
            FloatUnary::RoundToIntegral { rounding, report_inexact } => {
                self.integral(value, rounding, report_inexact, active)
            }
            FloatUnary::ToFixed(format, rounding) => {
                self.float_to_fixed(value, format.signed, format.fraction_bits, rounding, active)
            }
            FloatUnary::FromFixed(format) => {
                let words = self.q(m, Size::Word);
                self.fixed_to_float(types::F32X4, words, format.signed, format.fraction_bits, active)
            }
        })
    }

    pub(super) fn float_complex(
        &mut self,
        op: Complex,
        precision: Precision,
        quarter_turns: u8,
        [d, n, m]: [QReg; 3],
    ) -> Option<Value> {
        let active = self.active_singles(precision)?;
        let n = self.singles(Operand::Vector(n));
        let m = self.q(m, Size::Word);
        let odd_turn = u32::from(quarter_turns % 2);
        let swapped = self.shuffle(m, m, |byte| byte ^ (4 * odd_turn));
        let signs = self.bytes_constant(types::I32X4, |byte| {
            u8::from(byte % 4 == 3 && turn_negates(quarter_turns, byte as usize / 4)) << 7
        });
        let turned = self.b.ins().bxor(swapped, signs);
        let turned = self.cast(types::F32X4, turned);
        let part = self.shuffle(n, n, |byte| byte & !4 | (4 * odd_turn));
        let operation = match op {
            Complex::Add => Arithmetic::Add(n, turned),
            Complex::Mul => Arithmetic::Mul(part, turned),
            Complex::MulAdd => Arithmetic::Fused(part, turned, self.singles(Operand::Vector(d))),
        };
        Some(self.arithmetic(operation, active))
    }

    pub(super) fn compare_floats(
        &mut self,
        comparison: Comparison,
        precision: Precision,
        n: QReg,
        m: Operand,
    ) -> Option<()> {
        let active = self.active_singles(precision)?;
        let (a, b) = (self.singles(Operand::Vector(n)), self.singles(m));
        self.reject_flushed_operands(&[a, b], active);
        self.reject_nan(a, b, active);
        let cc = match comparison {
            Comparison::Eq => FloatCC::Equal,
            Comparison::Ne => FloatCC::NotEqual,
            Comparison::Ge => FloatCC::GreaterThanOrEqual,
            Comparison::Lt => FloatCC::LessThan,
            Comparison::Gt => FloatCC::GreaterThan,
            Comparison::Le => FloatCC::LessThanOrEqual,
        };
        let holds = self.b.ins().fcmp(cc, a, b);
        self.set_p0_mask(holds);
        Some(())
    }
}
