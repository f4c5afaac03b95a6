//! Floating-point arithmetic on the host, for singles, doubles and vectors of singles alike.
//!
//! Host and guest agree on a result that is rounded to nearest and is a normal number or a true zero, and such a
//! result raises no flag but IXC. Everything else is left to the interpreter. IXC is sticky and soon set in real
//! programs, so code is compiled to assume that it is, and proves each result exact only where it was found clear.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::float::{Rounding, fpscr};

use super::Lowering;
use super::slots::{Checked, Slot};
use crate::cpu::jit::region::ExitReason;

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add(Value, Value),
    Sub(Value, Value),
    Mul(Value, Value),
    Div(Value, Value),
    Sqrt(Value),
    /// `a * b + c`, rounded once.
    Fused(Value, Value, Value),
}

/// The lanes that count, if not all do.
pub type Active = Option<Value>;

impl Lowering<'_> {
    fn is_double(&self, value: Value) -> bool {
        self.type_of(value) == types::F64
    }

    /// A constant of the same type as `like`.
    pub(super) fn float_like(&mut self, like: Value, constant: f64) -> Value {
        match self.type_of(like) {
            types::F64 => self.b.ins().f64const(constant),
            types::F32 => self.b.ins().f32const(constant as f32),
            ty => self.lanes_constant(ty, (constant as f32).to_bits().into()),
        }
    }

    pub(super) fn compare_float(&mut self, cc: FloatCC, value: Value, constant: f64) -> Value {
        let constant = self.float_like(value, constant);
        self.b.ins().fcmp(cc, value, constant)
    }

    fn compare_magnitude(&mut self, cc: FloatCC, value: Value, constant: f64) -> Value {
        let magnitude = self.b.ins().fabs(value);
        self.compare_float(cc, magnitude, constant)
    }

    fn all_of(&mut self, truths: &[Value]) -> Value {
        truths[1..].iter().fold(truths[0], |all, truth| self.b.ins().band(all, *truth))
    }

    fn any_of(&mut self, truths: &[Value]) -> Value {
        truths[1..].iter().fold(truths[0], |any, truth| self.b.ins().bor(any, *truth))
    }

    /// Whether a truth value, or any active lane of a vector of them, holds.
    pub(super) fn in_any_lane(&mut self, truth: Value, active: Active) -> Value {
        if !self.type_of(truth).is_vector() {
            return truth;
        }
        let truth = self.keep_active(truth, active);
        self.b.ins().vany_true(truth)
    }

    pub(super) fn reject(&mut self, truth: Value, active: Active) {
        let found = self.in_any_lane(truth, active);
        self.give_up_if(found, ExitReason::Operands);
    }

    pub(super) fn reject_nan(&mut self, a: Value, b: Value, active: Active) {
        let unordered = self.b.ins().fcmp(FloatCC::Unordered, a, b);
        self.reject(unordered, active);
    }

    fn require_fpscr(&mut self, mask: u32, expected: u32) {
        let status = self.get(Slot::Fpscr);
        let bits = self.b.ins().band_imm_u(status, i64::from(mask));
        let differs = self.b.ins().icmp_imm_u(IntCC::NotEqual, bits, i64::from(expected));
        self.give_up_if(differs, ExitReason::FpMode);
    }

    /// Scalar instructions obey FPSCR's modes. Vector instructions always flush and round to nearest.
    pub(super) fn require_scalar_modes(&mut self) {
        if self.first_time(Checked::ScalarModes) {
            self.require_fpscr(fpscr::ROUNDING | fpscr::FLUSH, if self.plan.flush_to_zero { fpscr::FLUSH } else { 0 });
        }
    }

    /// Gives up unless IXC is set already or `may_be_inexact` is false.
    pub(super) fn keep_inexact_flag(&mut self, active: Active, may_be_inexact: impl FnOnce(&mut Self) -> Value) {
        if self.plan.track_inexact {
            let doubt = may_be_inexact(self);
            let doubt = self.in_any_lane(doubt, active);
            let status = self.get(Slot::Fpscr);
            let flag = self.b.ins().band_imm_u(status, i64::from(fpscr::INEXACT));
            let clear = self.b.ins().icmp_imm_u(IntCC::Equal, flag, 0);
            let would_set = self.b.ins().band(doubt, clear);
            self.give_up_if(would_set, ExitReason::Operands);
        } else if self.first_time(Checked::InexactSet) {
            self.require_fpscr(fpscr::INEXACT, fpscr::INEXACT);
        }
    }

    /// Whether any of `operands` is a denormal that the guest would flush.
    fn flushed_operand(&mut self, operands: &[Value]) -> Option<Value> {
        let flushes = self.type_of(operands[0]).is_vector() || self.plan.flush_to_zero;
        let unknown: Vec<_> =
            operands.iter().filter(|operand| flushes && !self.is_free_of_denormals(**operand)).collect();
        let ty = self.type_of(operands[0]).as_int();
        // Without the sign and less one, denormals are the lowest numbers and zero is the highest.
        let lowest = unknown.into_iter().fold(None, |lowest, operand| {
            let bits = self.cast(ty, *operand);
            let unsigned = self.b.ins().iadd(bits, bits);
            let minus_one = self.integer_constant(ty, u64::MAX);
            let rank = self.b.ins().iadd(unsigned, minus_one);
            Some(lowest.map_or(rank, |lowest| self.b.ins().umin(lowest, rank)))
        })?;
        let smallest_normal =
            if ty == types::I64 { f64::MIN_POSITIVE.to_bits() } else { f32::MIN_POSITIVE.to_bits().into() };
        let last_denormal = self.integer_constant(ty, 2 * smallest_normal - 2);
        Some(self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, lowest, last_denormal))
    }

    fn integer_constant(&mut self, ty: types::Type, value: u64) -> Value {
        match ty.is_vector() {
            true => self.lanes_constant(ty, value),
            false => self.b.ins().iconst(ty, (value & u64::MAX >> (64 - ty.bits())) as i64),
        }
    }

    fn is_free_of_denormals(&self, value: Value) -> bool {
        self.free_of_denormals.contains(&self.without_casts(value))
    }

    pub(super) fn reject_flushed_operands(&mut self, operands: &[Value], active: Active) {
        if let Some(denormal) = self.flushed_operand(operands) {
            self.reject(denormal, active);
        }
    }

    /// Whether `value` is anything but a finite number above the smallest normal one.
    pub(super) fn is_unusual(&mut self, value: Value) -> Value {
        let ty = self.type_of(value);
        if ty.is_vector() {
            // The magnitude, moved so that the usual ones are the lowest signed numbers.
            let magnitude = self.b.ins().fabs(value);
            let first = f32::MIN_POSITIVE.to_bits() + 1;
            let bits = self.cast(types::I32X4, magnitude);
            let shift = self.lanes_constant(types::I32X4, (0x8000_0000 - first).into());
            let moved = self.b.ins().iadd(bits, shift);
            let last = self.lanes_constant(types::I32X4, (0x8000_0000 - first + f32::MAX.to_bits()).into());
            return self.b.ins().icmp(IntCC::SignedGreaterThan, moved, last);
        }
        let bits = self.cast(ty.as_int(), value);
        let (fraction_bits, highest_exponent) = if ty == types::F64 { (52, 2046) } else { (23, 254) };
        let unsigned = self.b.ins().iadd(bits, bits);
        let exponent = self.b.ins().ushr_imm_u(unsigned, fraction_bits + 1);
        let above_lowest = self.b.ins().iadd_imm_s(exponent, -2);
        self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, above_lowest, highest_exponent - 2)
    }

    /// Whether `result` is not zero, or may be so only because it underflowed.
    fn is_no_true_zero(&mut self, operation: Arithmetic, result: Value) -> Value {
        let mut non_zero = |value| self.compare_float(FloatCC::NotEqual, value, 0.0);
        let result_is_non_zero = non_zero(result);
        let may_underflow = match operation {
            Arithmetic::Add(..) | Arithmetic::Sub(..) | Arithmetic::Sqrt(_) => return result_is_non_zero,
            Arithmetic::Div(a, _) => vec![non_zero(a)],
            Arithmetic::Mul(a, b) => vec![non_zero(a), non_zero(b)],
            Arithmetic::Fused(a, b, c) => vec![non_zero(a), non_zero(b), self.is_near_underflow(c)],
        };
        let may_underflow = self.all_of(&may_underflow);
        self.b.ins().bor(result_is_non_zero, may_underflow)
    }

    /// Whether the low bits of an exact product as large as `value` could lie below the smallest denormal.
    fn is_near_underflow(&mut self, value: Value) -> Value {
        self.compare_magnitude(FloatCC::LessThan, value, 2f64.powi(if self.is_double(value) { -900 } else { -90 }))
    }

    fn sum_may_be_inexact(&mut self, a: Value, b: Value, sum: Value) -> Value {
        // Taking the larger operand from the sum is exact, and gives the other only if the sum was.
        let differences = [(a, b), (b, a)].map(|(taken, other)| {
            let rest = self.b.ins().fsub(sum, taken);
            self.b.ins().fcmp(FloatCC::NotEqual, rest, other)
        });
        self.any_of(&differences)
    }

    fn product_may_differ(&mut self, a: Value, b: Value, product: Value) -> Value {
        let negated = self.b.ins().fneg(product);
        let residue = self.b.ins().fma(a, b, negated);
        let [has_residue, a, b] = [residue, a, b].map(|value| self.compare_float(FloatCC::NotEqual, value, 0.0));
        let tiny = self.is_near_underflow(product);
        let residue_may_vanish = self.all_of(&[tiny, a, b]);
        self.b.ins().bor(has_residue, residue_may_vanish)
    }

    fn may_be_inexact(&mut self, operation: Arithmetic, result: Value) -> Value {
        match operation {
            Arithmetic::Add(a, b) => self.sum_may_be_inexact(a, b, result),
            Arithmetic::Sub(a, b) => {
                let negated = self.b.ins().fneg(b);
                self.sum_may_be_inexact(a, negated, result)
            }
            Arithmetic::Mul(a, b) => self.product_may_differ(a, b, result),
            Arithmetic::Div(a, b) => self.product_may_differ(result, b, a),
            Arithmetic::Sqrt(a) => self.product_may_differ(result, result, a),
            Arithmetic::Fused(a, b, c) => {
                let product = self.b.ins().fmul(a, b);
                let doubts = [self.product_may_differ(a, b, product), self.sum_may_be_inexact(product, c, result)];
                self.any_of(&doubts)
            }
        }
    }

    pub(super) fn arithmetic(&mut self, operation: Arithmetic, active: Active) -> Value {
        let ins = self.b.ins();
        let (result, operands) = match operation {
            Arithmetic::Add(a, b) => (ins.fadd(a, b), vec![a, b]),
            Arithmetic::Sub(a, b) => (ins.fsub(a, b), vec![a, b]),
            Arithmetic::Mul(a, b) => (ins.fmul(a, b), vec![a, b]),
            Arithmetic::Div(a, b) => (ins.fdiv(a, b), vec![a, b]),
            Arithmetic::Sqrt(a) => (ins.sqrt(a), vec![a]),
            Arithmetic::Fused(a, b, c) => (ins.fma(a, b, c), vec![a, b, c]),
        };
        let unusual = self.is_unusual(result);
        let flushed = self.flushed_operand(&operands);
        let or_flushed = |this: &mut Self, doubt| {
            let doubt = flushed.map_or(doubt, |flushed| this.b.ins().bor(doubt, flushed));
            this.in_any_lane(doubt, active)
        };
        let is_wrong = |this: &mut Self| {
            let no_true_zero = this.is_no_true_zero(operation, result);
            let doubt = this.b.ins().band(unusual, no_true_zero);
            or_flushed(this, doubt)
        };
        if self.type_of(result).is_vector() && !matches!(operation, Arithmetic::Fused(..)) {
            // Some lane of these is often zero, so a branch on that would be hard to predict.
            let wrong = is_wrong(self);
            self.give_up_if(wrong, ExitReason::Operands);
        } else {
            let suspect = or_flushed(self, unusual);
            let closer_look = self.cold_block();
            let fine = self.b.create_block();
            self.b.ins().brif(suspect, closer_look, &[], fine, &[]);
            self.continue_in(closer_look);
            let wrong = is_wrong(self);
            let stub = self.give_up(ExitReason::Operands, None);
            self.b.ins().brif(wrong, stub, &[], fine, &[]);
            self.continue_in(fine);
        }
        self.keep_inexact_flag(active, |this| this.may_be_inexact(operation, result));
        if active.is_none() {
            self.free_of_denormals.insert(result);
        }
        result
    }

    pub(super) fn round_to_integral(&mut self, value: Value, rounding: Rounding) -> Value {
        match rounding {
            Rounding::NearestEven => self.b.ins().nearest(value),
            Rounding::Up => self.b.ins().ceil(value),
            Rounding::Down => self.b.ins().floor(value),
            Rounding::Zero => self.b.ins().trunc(value),
            Rounding::NearestAway => {
                // With a whole half, the largest number below a half would round up.
                let nearly_half = if self.is_double(value) { 0.5f64.next_down() } else { 0.5f32.next_down().into() };
                let nearly_half = self.float_like(value, nearly_half);
                let sign_bit = self.float_like(value, -0.0);
                let sign = self.b.ins().band(value, sign_bit);
                let outward = self.b.ins().bor(nearly_half, sign);
                let moved = self.b.ins().fadd(value, outward);
                self.b.ins().trunc(moved)
            }
        }
    }

    /// VRINT.
    pub(super) fn integral(&mut self, value: Value, rounding: Rounding, report_inexact: bool, active: Active) -> Value {
        self.reject_flushed_operands(&[value], active);
        self.reject_nan(value, value, active);
        let rounded = self.round_to_integral(value, rounding);
        if report_inexact {
            self.keep_inexact_flag(active, |this| this.b.ins().fcmp(FloatCC::NotEqual, rounded, value));
        }
        rounded
    }

    /// To 32-bit integers with `fraction_bits` below the point.
    pub(super) fn float_to_fixed(
        &mut self,
        value: Value,
        signed: bool,
        fraction_bits: u8,
        rounding: Rounding,
        active: Active,
    ) -> Value {
        self.reject_flushed_operands(&[value], active);
        let scaled = self.scale(value, fraction_bits.into());
        let rounded = self.round_to_integral(scaled, rounding);
        let (lowest, end) = if signed { (-2f64.powi(31), 2f64.powi(31)) } else { (0.0, 2f64.powi(32)) };
        let below = self.compare_float(FloatCC::UnorderedOrLessThan, rounded, lowest);
        let above = self.compare_float(FloatCC::GreaterThanOrEqual, rounded, end);
        let out_of_range = self.b.ins().bor(below, above);
        self.reject(out_of_range, active);
        self.keep_inexact_flag(active, |this| this.b.ins().fcmp(FloatCC::NotEqual, rounded, scaled));
        let ty = if self.type_of(value).is_vector() { types::I32X4 } else { types::I32 };
        if signed { self.b.ins().fcvt_to_sint_sat(ty, rounded) } else { self.b.ins().fcvt_to_uint_sat(ty, rounded) }
    }

    pub(super) fn fixed_to_float(
        &mut self,
        ty: types::Type,
        value: Value,
        signed: bool,
        fraction_bits: u8,
        active: Active,
    ) -> Value {
        let float =
            if signed { self.b.ins().fcvt_from_sint(ty, value) } else { self.b.ins().fcvt_from_uint(ty, value) };
        if ty != types::F64 {
            self.keep_inexact_flag(active, |this| {
                this.compare_magnitude(FloatCC::GreaterThanOrEqual, float, 2f64.powi(24))
            });
        }
        let result = self.scale(float, -i32::from(fraction_bits));
        self.free_of_denormals.insert(result);
        result
    }

    fn scale(&mut self, value: Value, exponent: i32) -> Value {
        if exponent == 0 {
            return value;
        }
        let factor = self.float_like(value, 2f64.powi(exponent));
        self.b.ins().fmul(value, factor)
    }

    pub(super) fn min_or_max(&mut self, least: bool, a: Value, b: Value, active: Active) -> Value {
        self.reject_flushed_operands(&[a, b], active);
        self.reject_nan(a, b, active);
        if least { self.b.ins().fmin(a, b) } else { self.b.ins().fmax(a, b) }
    }
}
