//! M-profile Vector Extension instructions.
//!
//! An instruction runs whole, never beat by beat, so there are no ECI states. One that faults has changed no register.

mod float;
mod integer;
mod lanes;
mod memory;
mod predicate;
mod reduce;
mod resize;

use emu_isa::MveOp;
use emu_isa::float::fpscr;
use emu_isa::fp::Precision;
use emu_isa::mve::{Lane, Operand, QReg, Size};
pub use integer::turn_negates;
use lanes::{Int, Vector, for_lane, for_precision, for_size};
use predicate::Predicate;

use crate::bus::Bus;
use crate::cpu::{Cpu, Trap};

/// The core during one instruction. Results go through here, which is where predication is applied.
struct Unit<'a> {
    cpu: &'a mut Cpu,
    active: Predicate,
}

impl Unit<'_> {
    #[inline(always)]
    fn q(&self, reg: QReg) -> Vector {
        self.cpu.fp.q(reg)
    }

    #[inline(always)]
    fn operand<T: Int>(&self, operand: Operand) -> Vector {
        match operand {
            Operand::Vector(reg) => self.q(reg),
            Operand::Scalar(reg) => Vector::splat::<T>(self.cpu.reg(reg)),
        }
    }

    #[inline(always)]
    fn write(&mut self, d: QReg, result: Vector) {
        let merged = if self.active == Predicate::ALL { result } else { self.active.select(result, self.q(d)) };
        self.cpu.fp.set_q(d, merged);
    }

    /// Writes the low bits of `value(index)` to each lane.
    #[inline(always)]
    fn write_wrapped<T: Int>(&mut self, d: QReg, value: impl FnMut(usize) -> i64) {
        self.write(d, Vector::build::<T>(value));
    }

    /// Writes `value(index)` to each lane, saturated.
    #[inline(always)]
    fn write_saturated<T: Int>(&mut self, d: QReg, value: impl Fn(usize) -> i64) {
        let active = self.active;
        let mut saturated = false;
        self.write_wrapped::<T>(d, |index| {
            let exact = value(index);
            let clamped = exact.clamp(T::MIN, T::MAX);
            saturated |= (clamped != exact) & active.has_lane::<T>(index);
            clamped
        });
        self.note_saturation(saturated);
    }

    #[inline(always)]
    fn note_saturation(&mut self, saturated: bool) {
        self.cpu.fp.status |= u32::from(saturated) * fpscr::SATURATED;
    }

    #[inline(always)]
    fn set_p0(&mut self, value: Predicate) {
        predicate::set_p0(self.cpu, value, self.active);
    }
}

pub fn execute(cpu: &mut Cpu, bus: &mut Bus, op: &MveOp) -> Result<(), Trap> {
    cpu.require_fp(bus)?;
    let active = Predicate::current(cpu);
    dispatch(&mut Unit { cpu, active }, bus, op)?;
    if cpu.fp.vpr >> 16 != 0 && op.advances_vpt_block() {
        cpu.fp.vpr = predicate::advance_block(cpu.fp.vpr);
    }
    if let Some(block) = op.opens_vpt_block() {
        cpu.fp.vpr = predicate::open_block(cpu.fp.vpr, block);
    }
    Ok(())
}

#[inline(always)]
fn dispatch(unit: &mut Unit, bus: &mut Bus, op: &MveOp) -> Result<(), Trap> {
    match *op {
        MveOp::Bitwise { op, d, n, m } => unit.write(d, integer::bitwise(op, unit.q(n), unit.q(m))),
        MveOp::BitwiseConstant { op, d, bits } => {
            unit.write(d, integer::bitwise(op, unit.q(d), Vector::splat::<u32>(bits)))
        }
        MveOp::Constant { d, words } => unit.write_wrapped::<u32>(d, |index| words[index % 2].into()),
        MveOp::Duplicate { size, d, t } => unit.write(d, for_size!(size, Vector::splat(unit.cpu.reg(t)))),
        MveOp::Binary { op, lane, d, n, m } => for_lane!(lane, integer::binary(unit, op, d, n, m)),
        MveOp::Unary { op, lane, d, m } => for_lane!(lane, integer::unary(unit, op, d, m)),
        MveOp::Shift { op, lane, d, m, amount } => for_lane!(lane, integer::shift(unit, op, d, m, amount.into())),
        MveOp::MulAdd { product, scalar_is_addend, lane, d, n, m } => {
            for_lane!(lane, integer::mul_add(unit, product, scalar_is_addend, d, n, m))
        }
        MveOp::MulLong { op, lane, top, d, n, m } => for_lane!(lane, resize::mul_long(unit, op, top, d, n, m)),
        MveOp::Widen { lane, top, shift, d, m } => for_lane!(lane, resize::widen(unit, top, shift, d, m)),
        MveOp::Narrow { op, lane, top, round, shift, d, m } => {
            for_lane!(lane, resize::narrow(unit, op, top, round, shift, d, m))
        }
        MveOp::Reverse { size, container, d, m } => for_size!(size, integer::reverse(unit, container, d, m)),
        MveOp::ComplexAdd { lane, halve, quarter_turns, d, n, m } => {
            for_lane!(lane, integer::complex_add(unit, halve, quarter_turns, [d, n, m]))
        }
        MveOp::DualMulHigh { lane, subtract, exchange, round, d, n, m } => {
            for_lane!(lane, integer::dual_mul_high(unit, subtract, exchange, round, [d, n, m]))
        }
        MveOp::AddWithCarry { subtract, first, d, n, m } => integer::add_with_carry(unit, subtract, first, [d, n, m]),
        MveOp::ShiftWithCarry { d, carry, amount } => integer::shift_with_carry(unit, d, carry, amount),
        MveOp::Sequence { size, d, start, wrap, step } => {
            for_size!(size, integer::sequence(unit, d, start, wrap, step))
        }

        MveOp::GetLane { lane, index, t, n } => {
            unit.cpu.set_reg(t, for_lane!(lane, Vector::get(&unit.q(n), index.into())) as u32)
        }
        MveOp::SetLane { size, index, t, d } => for_size!(size, integer::set_lane(unit, d, index, t)),
        MveOp::GetLanePair { index, t, t2, n } => {
            unit.cpu.set_reg(t, unit.q(n).lane(index.into()));
            unit.cpu.set_reg(t2, unit.q(n).lane(usize::from(index) + 2));
        }
        MveOp::SetLanePair { index, t, t2, d } => {
            integer::set_lane::<u32>(unit, d, index, t);
            integer::set_lane::<u32>(unit, d, index + 2, t2);
        }

        MveOp::Sum { lane, accumulator, m } => for_lane!(lane, reduce::sum(unit, accumulator, m)),
        MveOp::Dot { lane, accumulator, exchange: false, subtract: false, round_high: false, n, m } => {
            for_lane!(lane, reduce::dot(unit, accumulator, n, m))
        }
        MveOp::Dot { lane, accumulator, exchange, subtract, round_high, n, m } => {
            for_lane!(lane, reduce::dot_of_pairs(unit, accumulator, exchange, subtract, round_high, n, m))
        }
        MveOp::SumAbsDiff { lane, a, n, m } => for_lane!(lane, reduce::sum_abs_diff(unit, a, n, m)),
        MveOp::Extreme { lane, least, absolute, a, m } => for_lane!(lane, reduce::extreme(unit, least, absolute, a, m)),

        MveOp::Compare { comparison, lane, n, m, .. } => {
            unit.set_p0(for_lane!(lane, predicate::compare(unit, comparison, n, m)))
        }
        MveOp::FloatCompare { comparison, precision, n, m, .. } => {
            for_precision!(precision, float::compare(unit, comparison, n, m))
        }
        MveOp::OpenBlock { .. } => {}
        MveOp::InvertPredicate => unit.set_p0(Predicate(!predicate::p0(unit.cpu).0)),
        MveOp::TailPredicate { size, n } => unit.set_p0(Predicate::first(unit.cpu.reg(n), size as u32)),
        MveOp::Select { d, n, m } => unit.write(d, predicate::p0(unit.cpu).select(unit.q(n), unit.q(m))),

        MveOp::FloatBinary { op, precision, d, n, m } => for_precision!(precision, float::binary(unit, op, d, n, m)),
        MveOp::FloatUnary { op, precision, d, m } => for_precision!(precision, float::unary(unit, op, d, m)),
        MveOp::FloatComplex { op, precision, quarter_turns, d, n, m } => {
            for_precision!(precision, float::complex(unit, op, quarter_turns, [d, n, m]))
        }
        MveOp::FloatExtreme { precision, least, absolute, a, m } => {
            for_precision!(precision, float::extreme(unit, least, absolute, a, m))
        }
        MveOp::FloatWiden { top, d, m } => float::widen(unit, top, d, m),
        MveOp::FloatNarrow { top, d, m } => float::narrow(unit, top, d, m),

        MveOp::Load { element, d, address } => return memory::load(unit, bus, element, d, address),
        MveOp::Store { element, d, address } => return memory::store(unit, bus, element, d, address),
        MveOp::Gather { element, d, addresses } => {
            return for_size!(element.lane, memory::gather(unit, bus, element, d, addresses));
        }
        MveOp::Scatter { element, d, addresses } => {
            return for_size!(element.lane, memory::scatter(unit, bus, element, d, addresses));
        }
        MveOp::LoadInterleaved(group) => return for_size!(group.size, memory::load_interleaved(unit.cpu, bus, group)),
        MveOp::StoreInterleaved(group) => {
            return for_size!(group.size, memory::store_interleaved(unit.cpu, bus, group));
        }
    }
    Ok(())
}
