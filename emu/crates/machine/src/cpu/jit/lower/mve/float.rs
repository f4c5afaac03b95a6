//! Vectors of singles and of halves. Halves are worked on as two vectors of singles: the even lanes, and the odd ones.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::fp::Precision;
use emu_isa::mve::{Comparison, Complex, FloatBinary, FloatUnary, Operand, QReg, Size};

use super::lanes_of;
use crate::cpu::exec::mve::turn_negates;
use crate::cpu::jit::lower::Lowering;
use crate::cpu::jit::lower::float::{Active, Arithmetic, Calculate};

fn lane_size(precision: Precision) -> Size {
    if precision == Precision::Half { Size::Half } else { Size::Word }
}

impl Lowering<'_> {
    /// Applies `operation` to `operands` as singles, and gives the bits of its result in `precision`. A lane that is
    /// only partly active is written in part, so any active byte has it checked.
    fn on_floats(
        &mut self,
        precision: Precision,
        operands: &[Value],
        operation: impl Fn(&mut Self, &[Value], Calculate<Self>, Active) -> Value,
    ) -> Option<Value> {
        let active = self.active_bytes();
        if precision != Precision::Half {
            let singles: Vec<_> = operands.iter().map(|operand| self.cast(types::F32X4, *operand)).collect();
            return Some(operation(self, &singles, Self::arithmetic, active));
        }
        self.require_half_modes(false)?;
        let [even, odd] = [false, true].map(|top| {
            let singles: Vec<_> =
                operands.iter().map(|operand| self.widen_halves_to_singles(*operand, top, active)).collect();
            operation(self, &singles, Self::half_arithmetic, active)
        });
        let (bottom, top) = (self.pack_halves(even), self.pack_halves(odd));
        let top = self.b.ins().ishl_imm_u(top, 16);
        let halves = self.b.ins().bor(bottom, top);
        self.unpacked_halves.extend([((halves, false), even), ((halves, true), odd)]);
        Some(halves)
    }

    pub(super) fn float_binary(
        &mut self,
        op: FloatBinary,
        precision: Precision,
        [d, n]: [QReg; 2],
        m: Operand,
    ) -> Option<Value> {
        let size = lane_size(precision);
        let mut operands = vec![self.q(n, size), self.operand(m, size)];
        if matches!(op, FloatBinary::MulAdd | FloatBinary::MulSub | FloatBinary::MulAddScalar) {
            operands.push(self.q(d, size));
        }
        self.on_floats(precision, &operands, |this, singles, calculate, active| {
            let (a, b) = (singles[0], singles[1]);
            let operation = match op {
                FloatBinary::Add => Arithmetic::Add(a, b),
                FloatBinary::Sub | FloatBinary::AbsDiff => Arithmetic::Sub(a, b),
                FloatBinary::Mul => Arithmetic::Mul(a, b),
                FloatBinary::MulAdd | FloatBinary::MulSub => {
                    Arithmetic::Fused(this.negated_if(op == FloatBinary::MulSub, a), b, singles[2])
                }
                FloatBinary::MulAddScalar => Arithmetic::Fused(a, singles[2], b),
                FloatBinary::MaxNum | FloatBinary::MinNum => {
                    return this.min_or_max(op == FloatBinary::MinNum, a, b, active);
                }
                FloatBinary::MaxNumAbs | FloatBinary::MinNumAbs => {
                    let (a, b) = (this.b.ins().fabs(a), this.b.ins().fabs(b));
                    return this.min_or_max(op == FloatBinary::MinNumAbs, a, b, active);
                }
            };
            let result = calculate(this, operation, active);
            if op == FloatBinary::AbsDiff { this.b.ins().fabs(result) } else { result }
        })
    }

    pub(super) fn float_unary(&mut self, op: FloatUnary, precision: Precision, m: QReg) -> Option<Value> {
        let size = lane_size(precision);
        let bits = self.q(m, size);
        let active = self.active_bytes();
        match op {
            FloatUnary::Abs | FloatUnary::Neg => {
                let sign = self.constant_like(bits, 1 << (size.bits() - 1));
                Some(if op == FloatUnary::Abs {
                    self.b.ins().band_not(bits, sign)
                } else {
                    self.b.ins().bxor(bits, sign)
                })
            }
            FloatUnary::RoundToIntegral { rounding, report_inexact } => {
                self.on_floats(precision, &[bits], |this, singles, _, active| {
                    this.integral(singles[0], rounding, report_inexact, active)
                })
            }
            _ if precision == Precision::Half => None,
            FloatUnary::ToFixed(format, rounding) => {
                let value = self.cast(types::F32X4, bits);
                Some(self.float_to_fixed(value, format.signed, format.fraction_bits, rounding, active))
            }
            FloatUnary::FromFixed(format) => {
                Some(self.fixed_to_float(types::F32X4, bits, format.signed, format.fraction_bits, active))
            }
        }
    }

    pub(super) fn float_complex(
        &mut self,
        op: Complex,
        precision: Precision,
        quarter_turns: u8,
        [d, n, m]: [QReg; 3],
    ) -> Option<Value> {
        let size = lane_size(precision);
        let bytes = size.bytes();
        let (n, m) = (self.q(n, size), self.q(m, size));
        let odd_turn = u32::from(quarter_turns % 2);
        let swapped = self.shuffle(m, m, |byte| byte ^ (bytes * odd_turn));
        let signs = self.bytes_constant(lanes_of(size), |byte| {
            u8::from(byte % bytes == bytes - 1 && turn_negates(quarter_turns, (byte / bytes) as usize)) << 7
        });
        let turned = self.b.ins().bxor(swapped, signs);
        let part = self.shuffle(n, n, |byte| byte & !bytes | (bytes * odd_turn));
        let operands = match op {
            Complex::Add => vec![n, turned],
            Complex::Mul => vec![part, turned],
            Complex::MulAdd => vec![part, turned, self.q(d, size)],
        };
        self.on_floats(precision, &operands, |this, singles, calculate, active| {
            let operation = match op {
                Complex::Add => Arithmetic::Add(singles[0], singles[1]),
                Complex::Mul => Arithmetic::Mul(singles[0], singles[1]),
                Complex::MulAdd => Arithmetic::Fused(singles[0], singles[1], singles[2]),
            };
            calculate(this, operation, active)
        })
    }

    pub(super) fn widen_floats(&mut self, top: bool, m: QReg) -> Option<Value> {
        self.require_half_modes(false)?;
        let halves = self.q(m, Size::Word);
        let active = self.active_bytes();
        Some(self.widen_halves_to_singles(halves, top, active))
    }

    pub(super) fn narrow_floats(&mut self, top: bool, d: QReg, m: QReg) -> Option<Value> {
        self.require_half_modes(false)?;
        let active = self.active_bytes();
        let singles = self.q(m, Size::Word);
        let singles = self.cast(types::F32X4, singles);
        self.reject_flushed_operands(&[singles], active);
        let rounded = self.round_to_half(singles, None, active);
        let halves = self.pack_halves(rounded);
        let shift = 16 * i64::from(top);
        let placed = self.b.ins().ishl_imm_u(halves, shift);
        let mask = self.constant_like(placed, 0xFFFF << shift);
        let old = self.q(d, Size::Word);
        Some(self.b.ins().bitselect(mask, placed, old))
    }

    pub(super) fn compare_floats(
        &mut self,
        comparison: Comparison,
        precision: Precision,
        n: QReg,
        m: Operand,
    ) -> Option<()> {
        let cc = match comparison {
            Comparison::Eq => FloatCC::Equal,
            Comparison::Ne => FloatCC::NotEqual,
            Comparison::Ge => FloatCC::GreaterThanOrEqual,
            Comparison::Lt => FloatCC::LessThan,
            Comparison::Gt => FloatCC::GreaterThan,
            Comparison::Le => FloatCC::LessThanOrEqual,
        };
        let size = lane_size(precision);
        let active = self.active_bytes();
        let operands = [self.q(n, size), self.operand(m, size)];
        let holds = if precision == Precision::Half {
            self.require_half_modes(false)?;
            let [even, odd] = [false, true].map(|top| {
                let [a, b] = operands.map(|operand| self.widen_halves_to_singles(operand, top, active));
                self.b.ins().fcmp(cc, a, b)
            });
            let even_lanes = self.constant_like(even, 0xFFFF);
            self.b.ins().bitselect(even_lanes, even, odd)
        } else {
            let [a, b] = operands.map(|operand| self.cast(types::F32X4, operand));
            self.reject_flushed_operands(&[a, b], active);
            self.reject_nan(a, b, active);
            self.b.ins().fcmp(cc, a, b)
        };
        self.set_p0_mask(holds);
        Some(())
    }
}
