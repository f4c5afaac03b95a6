//! Scalar floating-point instructions. Those on halves are in `fp_half.rs`.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::float::Rounding;
use emu_isa::fp::{FReg, FpBinary, FpUnary, IndexedAddress, Indexing, Precision, SelectIf, StatusRegister};
use emu_isa::{Condition, FpOp};

use super::float::{Arithmetic, Calculate};
use super::memory::GUEST;
use super::slots::Slot;
use super::{Lowering, Word};
use crate::bus::Direction;
use crate::cpu::Reg;
use crate::cpu::exec::execute_comparison;
use crate::cpu::exec::micro::{Binary, Micro};

/// None for half precision.
fn slot(precision: Precision, reg: FReg) -> Option<Slot> {
    match precision {
        Precision::Half => None,
        Precision::Single => Some(Slot::Single(reg.index())),
        Precision::Double => Some(Slot::Double(reg.index() / 2)),
    }
}

impl Lowering<'_> {
    /// Returns None, having changed no register, if the instruction needs a routine.
    pub(super) fn lower_fp(&mut self, op: &FpOp) -> Option<()> {
        let Ok(()) = self.require_fp();
        if let Some((d, result)) = self.lower_half(op) {
            self.set_part_of_vector(Slot::Single(d.index()), result);
            return Some(());
        }
        let rounding = self.plan.fp_modes.rounding();
        let (destination, result) = match *op {
            FpOp::MulAdd { fused: true, precision: Precision::Double, .. } if rounding != Rounding::NearestEven => {
                return None;
            }
            FpOp::Binary { op, precision, d, n, m } => {
                let [n, m] = self.operands(precision, [n, m])?;
                (slot(precision, d)?, self.fp_binary(op, n, m, Self::arithmetic))
            }
            FpOp::MulAdd { fused, negate_addend, negate_product, precision, d, n, m } => {
                let [addend, n, m] = self.operands(precision, [d, n, m])?;
                let addend = self.negated_if(negate_addend, addend);
                (slot(precision, d)?, self.fp_mul_add(fused, negate_product, [addend, n, m], Self::arithmetic))
            }
            FpOp::Unary { op, precision, d, m } => {
                let m = self.get(slot(precision, m)?);
                (slot(precision, d)?, self.fp_unary(op, m))
            }
            FpOp::Constant { precision: Precision::Double, d, bits } => {
                (Slot::Double(d.index() / 2), self.b.ins().f64const(f64::from_bits(u64::from(bits) << 32)))
            }
            FpOp::Constant { d, bits, .. } => (Slot::Single(d.index()), self.value(Word::Constant(bits))),
            FpOp::Select { condition, precision, d, n, m } => {
                let (n, m) = (self.get(slot(precision, n)?), self.get(slot(precision, m)?));
                let passed = self.test_selection(condition);
                (slot(precision, d)?, self.b.ins().select(passed, n, m))
            }
            FpOp::Convert { from, to, d, m, .. } => {
                let destination = slot(to, d)?;
                let [m] = self.operands(from, [m])?;
                (destination, self.change_precision(m))
            }
            FpOp::ToInteger { precision, signed, rounding: own, d, m } => {
                let [m] = self.operands(precision, [m])?;
                (Slot::Single(d.index()), self.float_to_fixed(m, signed, 0, own.unwrap_or(rounding), None))
            }
            FpOp::FromInteger { precision, signed, d, m } => {
                let destination = slot(precision, d)?;
                self.require_scalar_modes();
                let m = self.single_as_word(m.index());
                if precision == Precision::Single && rounding != Rounding::NearestEven {
                    let exact = self.fixed_to_float(types::F64, m, signed, 0, None);
                    (destination, self.directed_to_single(exact))
                } else {
                    (destination, self.fixed_to_float(destination.ir_type(), m, signed, 0, None))
                }
            }
            FpOp::ToFixed { precision: Precision::Single, format, d } if format.bits == 32 => {
                let [value] = self.operands(Precision::Single, [d])?;
                (
                    Slot::Single(d.index()),
                    self.float_to_fixed(value, format.signed, format.fraction_bits, Rounding::Zero, None),
                )
            }
            FpOp::FromFixed { precision, format, d } if format.bits == 32 => {
                let destination = slot(precision, d)?;
                let value = self.single_as_word(d.index());
                (
                    destination,
                    self.fixed_to_float(destination.ir_type(), value, format.signed, format.fraction_bits, None),
                )
            }
            FpOp::FromCore { precision: Precision::Single, t, n } => (Slot::Single(n.index()), self.core(t)),
            FpOp::FromCorePair { t, t2, m, .. } if m.index() % 2 == 0 => {
                (Slot::Double(m.index() / 2), self.pair(t, t2))
            }
            FpOp::Load { precision, d, base, offset } => {
                let destination = slot(precision, d)?;
                let host = self.translate_fp(base, offset, destination, Direction::Read);
                (destination, self.b.ins().load(destination.ir_type(), GUEST, host, 0))
            }
            _ => return self.lower_fp_transfer(op),
        };
        self.set_part_of_vector(destination, result);
        Some(())
    }

    /// The instructions whose result is not one floating-point register.
    fn lower_fp_transfer(&mut self, op: &FpOp) -> Option<()> {
        match *op {
            FpOp::Compare { precision: Precision::Half, d, m, .. } => {
                self.require_half_modes(true)?;
                let [a, b] = [d, m.unwrap_or(d)].map(|reg| {
                    let lanes = self.half_operand(reg, false);
                    self.b.ins().extractlane(lanes, 0)
                });
                let b = if m.is_some() { b } else { self.float_like(a, 0.0) };
                self.fp_compare(a, b);
            }
            FpOp::ToCore { precision: Precision::Half, t, n } => {
                let word = self.single_as_word(n.index());
                let half = self.b.ins().band_imm_u(word, 0xFFFF);
                self.set_core(t, half);
            }
            FpOp::Store { precision: Precision::Half, d, base, offset } => {
                let host = self.translate_half(base, offset, Direction::Write);
                let word = self.single_as_word(d.index());
                self.b.ins().istore16(GUEST, word, host, 0);
            }
            FpOp::Compare { precision, d, m, .. } => {
                let [a, b] = self.operands(precision, [d, m.unwrap_or(d)])?;
                let b = if m.is_some() { b } else { self.float_like(a, 0.0) };
                self.fp_compare(a, b);
            }
            FpOp::CopyFlags => match self.path.derived.fp_order {
                // Less, equal and greater give the flags that 0, 1 and 2 give against 1.
                Some(order) => execute_comparison(self, Word::Value(order), Word::Constant(1)),
                None => {
                    let status = self.get(Slot::Fpscr);
                    self.set_flags_from_top(status);
                }
            },
            FpOp::ToCore { precision: Precision::Single, t, n } => {
                let word = self.single_as_word(n.index());
                self.set_core(t, word);
            }
            FpOp::ToCorePair { t, t2, m, .. } if m.index() % 2 == 0 => {
                let double = self.get(Slot::Double(m.index() / 2));
                let bits = self.cast(types::I64, double);
                self.set_pair(t, t2, bits);
            }
            FpOp::Store { precision, d, base, offset } => {
                let source = slot(precision, d)?;
                let host = self.translate_fp(base, offset, source, Direction::Write);
                let value = self.get(source);
                self.b.ins().store(GUEST, value, host, 0);
            }
            FpOp::LoadMultiple { first, words, address, .. } => {
                self.transfer_multiple(first, words, address, Direction::Read)
            }
            FpOp::StoreMultiple { first, words, address, .. } => {
                self.transfer_multiple(first, words, address, Direction::Write)
            }
            FpOp::ReadStatus { register: StatusRegister::P0, t } => {
                let p0 = self.p0();
                self.set_core(t, p0);
            }
            FpOp::WriteStatus { register: StatusRegister::P0, t } => {
                let value = self.core(t);
                self.set_p0_bits(value);
            }
            FpOp::LoadStatus { register: StatusRegister::P0, address } => {
                self.access_indexed(address, 4, 4, Direction::Read, |this, host| {
                    let value = this.b.ins().load(types::I32, GUEST, host, 0);
                    this.set_p0_bits(value);
                })
            }
            FpOp::StoreStatus { register: StatusRegister::P0, address } => {
                self.access_indexed(address, 4, 4, Direction::Write, |this, host| {
                    let p0 = this.p0();
                    this.b.ins().store(GUEST, p0, host, 0);
                })
            }
            _ => return None,
        }
        Some(())
    }

    /// The operands of an instruction that obeys FPSCR's modes.
    fn operands<const N: usize>(&mut self, precision: Precision, regs: [FReg; N]) -> Option<[Value; N]> {
        let slots: Vec<_> = regs.into_iter().map(|reg| slot(precision, reg)).collect::<Option<_>>()?;
        self.require_scalar_modes();
        Some(std::array::from_fn(|index| self.get(slots[index])))
    }

    pub(super) fn single_as_word(&mut self, index: usize) -> Value {
        let single = self.get(Slot::Single(index));
        self.cast(types::I32, single)
    }

    pub(super) fn negated_if(&mut self, negate: bool, value: Value) -> Value {
        if negate { self.b.ins().fneg(value) } else { value }
    }

    pub(super) fn fp_mul_add(
        &mut self,
        fused: bool,
        negate_product: bool,
        [addend, n, m]: [Value; 3],
        calculate: Calculate<Self>,
    ) -> Value {
        let operation = if fused {
            Arithmetic::Fused(self.negated_if(negate_product, n), m, addend)
        } else {
            let product = calculate(self, Arithmetic::Mul(n, m), None);
            Arithmetic::Add(addend, self.negated_if(negate_product, product))
        };
        calculate(self, operation, None)
    }

    pub(super) fn fp_binary(&mut self, op: FpBinary, n: Value, m: Value, calculate: Calculate<Self>) -> Value {
        let operation = match op {
            FpBinary::Add => Arithmetic::Add(n, m),
            FpBinary::Sub => Arithmetic::Sub(n, m),
            FpBinary::Mul | FpBinary::NegatedMul => Arithmetic::Mul(n, m),
            FpBinary::Div => Arithmetic::Div(n, m),
            FpBinary::MinNum | FpBinary::MaxNum => return self.min_or_max(op == FpBinary::MinNum, n, m, None),
        };
        let result = calculate(self, operation, None);
        self.negated_if(op == FpBinary::NegatedMul, result)
    }

    pub(super) fn test_selection(&mut self, condition: SelectIf) -> Value {
        self.test(Condition(match condition {
            SelectIf::Eq => 0,
            SelectIf::Vs => 6,
            SelectIf::Ge => 10,
            SelectIf::Gt => 12,
        }))
    }

    fn fp_unary(&mut self, op: FpUnary, m: Value) -> Value {
        match op {
            FpUnary::Move => m,
            FpUnary::Abs => self.b.ins().fabs(m),
            FpUnary::Neg => self.b.ins().fneg(m),
            FpUnary::Sqrt => {
                self.require_scalar_modes();
                self.arithmetic(Arithmetic::Sqrt(m), None)
            }
            FpUnary::RoundToIntegral { rounding, report_inexact } => {
                self.require_scalar_modes();
                self.integral(m, rounding.unwrap_or(self.plan.fp_modes.rounding()), report_inexact, None)
            }
        }
    }

    fn change_precision(&mut self, value: Value) -> Value {
        self.reject_flushed_operands(&[value], None);
        if self.type_of(value) == types::F32 {
            self.reject_nan(value, value, None);
            return self.b.ins().fpromote(types::F64, value);
        }
        if self.rounding_of(value) != Rounding::NearestEven {
            return self.directed_to_single(value);
        }
        let single = self.b.ins().fdemote(types::F32, value);
        let unusual = self.is_unusual(single);
        let non_zero = self.compare_float(FloatCC::NotEqual, value, 0.0);
        let doubt = self.b.ins().band(unusual, non_zero);
        self.reject(doubt, None);
        self.keep_inexact_flag(None, |this| {
            let back = this.b.ins().fpromote(types::F64, single);
            this.b.ins().fcmp(FloatCC::NotEqual, back, value)
        });
        single
    }

    fn fp_compare(&mut self, a: Value, b: Value) {
        /// NZCV for less, equal and greater, a nibble each.
        const FLAGS: u32 = 0x268;
        self.reject_flushed_operands(&[a, b], None);
        self.reject_nan(a, b, None);
        let [greater, at_least] = [FloatCC::GreaterThan, FloatCC::GreaterThanOrEqual].map(|cc| {
            let holds = self.b.ins().fcmp(cc, a, b);
            self.b.ins().uextend(types::I32, holds)
        });
        let order = self.b.ins().iadd(greater, at_least);
        let place = self.with(Binary::Shl, Word::Value(order), 2);
        let nzcv = self.binary(Binary::Lshr, Word::Constant(FLAGS), place);
        let nzcv = self.with(Binary::Shl, nzcv, 28);
        let status = self.get(Slot::Fpscr);
        let status = self.merge(0xF000_0000, nzcv, Word::Value(status));
        let status = self.value(status);
        self.set(Slot::Fpscr, status);
        self.path.derived.fp_order = Some(order);
    }

    fn translate_fp(&mut self, base: Reg, offset: u32, register: Slot, direction: Direction) -> Value {
        let base = self.reg(base);
        let address = self.with(Binary::Add, base, offset);
        self.translate_aligned(address, 4, register.ir_type().bytes(), direction)
    }

    /// Runs `access` on the host's copy of `size` bytes, and then writes the base back.
    pub(super) fn access_indexed(
        &mut self,
        IndexedAddress { base, indexing, offset }: IndexedAddress,
        alignment: u32,
        size: u32,
        direction: Direction,
        access: impl FnOnce(&mut Self, Value),
    ) {
        let start = self.reg(base);
        let moved = self.with(Binary::Add, start, offset as u32);
        if base == Reg::SP && indexing != Indexing::Offset {
            let Ok(()) = self.check_stack_limit(moved);
        }
        let host =
            self.translate_aligned(if indexing == Indexing::Post { start } else { moved }, alignment, size, direction);
        access(self, host);
        if indexing != Indexing::Offset {
            self.set_reg(base, moved);
        }
    }

    fn transfer_multiple(&mut self, first: FReg, words: u8, address: IndexedAddress, direction: Direction) {
        let (first, end) = (first.index(), first.index() + usize::from(words));
        self.access_indexed(address, 4, 4 * u32::from(words), direction, |this, host| {
            let mut word = first;
            while word < end {
                let slot = if word % 2 == 0 && word + 1 < end { Slot::Double(word / 2) } else { Slot::Single(word) };
                let offset = 4 * (word - first) as i32;
                if direction == Direction::Read {
                    let value = this.b.ins().load(slot.ir_type(), GUEST, host, offset);
                    this.set(slot, value);
                } else {
                    let value = this.get(slot);
                    this.b.ins().store(GUEST, value, host, offset);
                }
                word += slot.ir_type().bytes() as usize / 4;
            }
        });
    }
}
