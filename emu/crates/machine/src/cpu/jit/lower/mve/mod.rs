//! MVE instructions as host vectors. The VPT block and the loop's element size are known at compile time.

mod complex;
mod float;
mod gather;
mod integer;
mod memory;
mod predicate;
mod reduce;
mod shift;

use cranelift_codegen::ir::{ConstantData, InstBuilder, Type, Value, types};
use emu_isa::mve::{Bitwise, Lane, Operand, QReg, Size};
use emu_isa::{MveOp, Op};

use super::Lowering;
use super::float::Active;
use super::slots::Slot;
use crate::bus::Direction;
use crate::cpu::Reg;
use crate::cpu::exec::micro::Micro;

fn lanes_of(size: Size) -> Type {
    match size {
        Size::Byte => types::I8X16,
        Size::Half => types::I16X8,
        Size::Word => types::I32X4,
        Size::Double => types::I64X2,
    }
}

impl Lowering<'_> {
    /// Returns None, having changed no register, if the instruction needs a routine.
    pub(super) fn lower_mve(&mut self, op: &MveOp) -> Option<()> {
        let Ok(()) = self.require_fp();
        match *op {
            MveOp::Load { element, d, address } => self.load_vector(element, d, address),
            MveOp::Store { element, d, address } => self.store_vector(element, d, address),
            MveOp::Gather { element, d, addresses } => {
                self.gather_or_scatter(element, d, addresses, Direction::Read)?
            }
            MveOp::Scatter { element, d, addresses } => {
                self.gather_or_scatter(element, d, addresses, Direction::Write)?
            }
            MveOp::LoadInterleaved(group) => self.load_interleaved(group),
            MveOp::StoreInterleaved(group) => self.store_interleaved(group),

            MveOp::GetLane { lane, index, t, n } => self.get_lane(lane, index, t, n),
            MveOp::SetLane { size, index, t, d } => self.set_lane(size, index, t, d),
            MveOp::GetLanePair { index, t, t2, n } => {
                self.get_lane(Lane::U32, index, t, n);
                self.get_lane(Lane::U32, index + 2, t2, n);
            }
            MveOp::SetLanePair { index, t, t2, d } => {
                self.set_lane(Size::Word, index, t, d);
                self.set_lane(Size::Word, index + 2, t2, d);
            }

            MveOp::Sum { lane, accumulator, m } => self.sum(lane, accumulator, m),
            MveOp::Dot { lane, accumulator, exchange, subtract, round_high, n, m } => {
                let (mut n, m) = (self.q(n, lane.size()), self.active_part(m, lane.size()));
                if exchange {
                    n = self.swap_pairs(n);
                }
                match subtract || round_high {
                    true => self.adjusted_dot(lane, accumulator, [n, m], subtract, round_high),
                    false => self.dot(lane, accumulator, n, m),
                }
            }
            MveOp::Extreme { lane, least, absolute: false, a, m } => self.extreme(lane, least, a, m),

            MveOp::Compare { comparison, lane, n, m, .. } => self.compare_lanes(comparison, lane, n, m),
            MveOp::FloatCompare { comparison, precision, n, m, .. } => {
                self.compare_floats(comparison, precision, n, m)?
            }
            MveOp::OpenBlock { .. } => {}
            MveOp::InvertPredicate => {
                let p0 = self.p0_mask();
                let inverse = self.b.ins().bnot(p0);
                self.set_p0_mask(inverse);
            }
            MveOp::TailPredicate { size, n } => {
                let mask = self.first_lanes(n, size as u32);
                self.set_p0_mask(mask);
            }
            _ => {
                let active = self.active_bytes();
                let (d, result) = self.vector_result(op)?;
                self.write_vector(d, result, active);
            }
        }
        self.advance_vpt_block(self.path.mode.after(&Op::Mve(*op)), op.advances_vpt_block());
        Some(())
    }

    /// The instructions that give one vector, before predication.
    fn vector_result(&mut self, op: &MveOp) -> Option<(QReg, Value)> {
        Some(match *op {
            MveOp::Bitwise { op, d, n, m } => {
                let (n, m) = (self.q(n, Size::Byte), self.q(m, Size::Byte));
                (d, self.bitwise(op, n, m))
            }
            MveOp::BitwiseConstant { op, d, bits } => {
                let old = self.q(d, Size::Word);
                let bits = self.lanes_constant(types::I32X4, bits.into());
                (d, self.bitwise(op, old, bits))
            }
            MveOp::Constant { d, words: [low, high] } => {
                (d, self.lanes_constant(types::I64X2, u64::from(high) << 32 | u64::from(low)))
            }
            MveOp::Duplicate { size, d, t } => (d, self.operand(Operand::Scalar(t), size)),
            MveOp::Binary { op, lane, d, n, m } => (d, self.integer_binary(op, lane, n, m)?),
            MveOp::Unary { op, lane, d, m } => (d, self.integer_unary(op, lane, m)?),
            MveOp::Shift { op, lane, d, m, amount } => (d, self.shift_by_constant(op, lane, d, m, amount.into())),
            MveOp::MulAdd { product, scalar_is_addend, lane, d, n, m } => {
                (d, self.mul_add(product, scalar_is_addend, lane, [d, n], m))
            }
            MveOp::MulLong { op, lane, top, d, n, m } => (d, self.mul_long(op, lane, top, n, m)?),
            MveOp::Widen { lane, top, shift, d, m } => {
                let m = self.q(m, lane.size());
                let wide = self.alternate_lanes(m, lane, top);
                (d, self.b.ins().ishl_imm_u(wide, i64::from(shift)))
            }
            MveOp::Narrow { op, lane, top, round, shift, d, m } => {
                let m = self.q(m, lane.size());
                let shifted = self.shift_right(m, lane, shift.into(), round);
                (d, self.narrow(op, lane, top, d, shifted))
            }
            MveOp::Reverse { size, container, d, m } => {
                let m = self.q(m, Size::Byte);
                (d, self.shuffle(m, m, |byte| byte ^ (container.bytes() - size.bytes())))
            }
            MveOp::Sequence { size, d, start, wrap: None, step } => (d, self.sequence(size, start, step)),
            MveOp::Select { d, n, m } => {
                let p0 = self.p0_mask();
                let n = self.q(n, Size::Byte);
                let m = self.q(m, Size::Byte);
                (d, self.b.ins().bitselect(p0, n, m))
            }
            MveOp::FloatBinary { op, precision, d, n, m } => (d, self.float_binary(op, precision, [d, n], m)?),
            MveOp::FloatUnary { op, precision, d, m } => (d, self.float_unary(op, precision, m)?),
            MveOp::FloatComplex { op, precision, quarter_turns, d, n, m } => {
                (d, self.float_complex(op, precision, quarter_turns, [d, n, m])?)
            }
            MveOp::FloatWiden { top, d, m } => (d, self.widen_floats(top, m)?),
            MveOp::FloatNarrow { top, d, m } => (d, self.narrow_floats(top, d, m)?),
            MveOp::ComplexAdd { lane, halve, quarter_turns, d, n, m } => {
                (d, self.complex_add(lane, halve, quarter_turns, n, m))
            }
            MveOp::DualMulHigh { lane, subtract, exchange, round, d, n, m } => {
                (d, self.dual_mul_high(lane, subtract, exchange, round, [d, n, m]))
            }
            _ => return None,
        })
    }

    fn q(&mut self, reg: QReg, size: Size) -> Value {
        let bytes = self.get(Slot::Vector(reg.index()));
        self.cast(lanes_of(size), bytes)
    }

    fn operand(&mut self, operand: Operand, size: Size) -> Value {
        match operand {
            Operand::Vector(reg) => self.q(reg, size),
            Operand::Scalar(reg) => {
                let scalar = self.core(reg);
                let scalar = self.narrow_scalar(scalar, size);
                self.b.ins().splat(lanes_of(size), scalar)
            }
        }
    }

    fn narrow_scalar(&mut self, word: Value, size: Size) -> Value {
        if size == Size::Word { word } else { self.b.ins().ireduce(lanes_of(size).lane_type(), word) }
    }

    fn widen_scalar(&mut self, value: Value, signed: bool) -> Value {
        match (self.type_of(value) == types::I32, signed) {
            (true, _) => value,
            (false, true) => self.b.ins().sextend(types::I32, value),
            (false, false) => self.b.ins().uextend(types::I32, value),
        }
    }

    fn write_vector(&mut self, d: QReg, mut result: Value, active: Active) {
        if let Some(active) = active {
            let new = self.cast(types::I8X16, result);
            let old = self.q(d, Size::Byte);
            result = self.b.ins().bitselect(active, new, old);
        }
        self.set(Slot::Vector(d.index()), result);
    }

    fn bytes_constant(&mut self, ty: Type, byte: impl Fn(u32) -> u8) -> Value {
        let constant = self.b.func.dfg.constants.insert((0..16).map(byte).collect());
        self.b.ins().vconst(ty, constant)
    }

    /// The low bits of `value` in every lane.
    pub(super) fn lanes_constant(&mut self, ty: Type, value: u64) -> Value {
        self.bytes_constant(ty, |byte| value.to_le_bytes()[(byte % ty.lane_type().bytes()) as usize])
    }

    /// Byte `i` of the result is byte `source(i)` of `a` followed by `b`.
    fn shuffle(&mut self, a: Value, b: Value, source: impl Fn(u32) -> u32) -> Value {
        let ty = self.type_of(a);
        let mask = self.b.func.dfg.immediates.push((0..16).map(|byte| source(byte) as u8).collect::<ConstantData>());
        let (a, b) = (self.cast(types::I8X16, a), self.cast(types::I8X16, b));
        let shuffled = self.b.ins().shuffle(a, b, mask);
        self.cast(ty, shuffled)
    }

    fn bitwise(&mut self, op: Bitwise, n: Value, m: Value) -> Value {
        let m = if matches!(op, Bitwise::AndNot | Bitwise::OrNot) { self.b.ins().bnot(m) } else { m };
        match op {
            Bitwise::And | Bitwise::AndNot => self.b.ins().band(n, m),
            Bitwise::Or | Bitwise::OrNot => self.b.ins().bor(n, m),
            Bitwise::Xor => self.b.ins().bxor(n, m),
        }
    }

    fn get_lane(&mut self, lane: Lane, index: u8, t: Reg, n: QReg) {
        let n = self.q(n, lane.size());
        let value = self.b.ins().extractlane(n, index);
        let value = self.widen_scalar(value, lane.is_signed());
        self.set_core(t, value);
    }

    fn set_lane(&mut self, size: Size, index: u8, t: Reg, d: QReg) {
        let old = self.q(d, size);
        let value = self.core(t);
        let value = self.narrow_scalar(value, size);
        let new = self.b.ins().insertlane(old, value, index);
        self.set(Slot::Vector(d.index()), new);
    }
}
