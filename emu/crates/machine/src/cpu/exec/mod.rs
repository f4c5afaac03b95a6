//! What instructions mean.

mod alu;
mod branch;
pub mod fp;
mod load_store;
mod long_shift;
pub mod micro;
mod multiply;
pub mod mve;
mod packed;
mod routine;

pub use alu::{execute_addition, execute_comparison};
use emu_isa::{AccessKind, Op};
use micro::Micro;
pub use routine::routine;

/// Runs, or compiles, one instruction whose condition has passed.
#[inline(always)]
pub fn execute<M: Micro>(e: &mut M, op: &Op) -> Result<(), M::Abort> {
    match *op {
        // The decoder of blocks has already given each instruction its condition.
        Op::Nop | Op::If(_) => {}

        Op::Alu { op, d, n, set_flags, m } => alu::arithmetic(e, op, d, n, m, set_flags)?,
        Op::MoveTop { d, value } => alu::move_top(e, d, value),
        Op::Select { d, n, m, condition, otherwise } => alu::select(e, d, n, m, condition, otherwise),
        Op::Unary { op, d, m } => alu::unary(e, op, d, m),
        Op::Extend { d, n, m, rotation, bits, signed, dual } => {
            let m = e.reg(m);
            let rotated = e.with(micro::Binary::Ror, m, rotation.into());
            alu::extend(e, d, n, rotated, bits.into(), signed, dual);
        }
        Op::ExtractField { d, n, lsb, bits, signed } => {
            let n = e.reg(n);
            let field = e.field(n, lsb.into(), bits.into(), signed);
            e.set_reg(d, field);
        }
        Op::InsertField { d, n, lsb, bits } => alu::insert(e, d, n, lsb.into(), bits.into()),
        Op::ShiftLong { low, high, shift, amount } => long_shift::plain(e, low, high, shift, amount),
        Op::ShiftRounding(shift) => long_shift::rounding(e, shift),

        Op::Multiply { d, n, m, a, subtract, set_flags } => multiply::word(e, [d, n, m, a], subtract, set_flags),
        Op::MultiplyLong { low, high, n, m, product, addend } => multiply::long(e, [low, high, n, m], product, addend),
        Op::MultiplyHalves { d, n, m, a, product } => multiply::halves(e, [d, n, m, a], product),
        Op::MultiplyHigh { d, n, m, a, subtract, round } => multiply::high(e, [d, n, m, a], subtract, round),
        Op::Divide { d, n, m, signed } => multiply::divide(e, [d, n, m], signed)?,

        Op::Saturate { d, n, shift, amount, bits, signed } => {
            let n = e.reg(n);
            let shifted = alu::shift_by_constant(e, n, shift, amount.into());
            let saturated = packed::saturate(e, shifted, bits.into(), signed);
            e.set_reg(d, saturated);
        }
        Op::SaturateHalves { d, n, bits, signed } => packed::saturate_halves(e, d, n, bits.into(), signed),
        Op::SaturatingAdd { d, n, m, subtract, double } => packed::saturating_add(e, [d, n, m], subtract, double),
        Op::Parallel { d, n, m, op, result, signed } => packed::parallel(e, [d, n, m], op, result, signed),
        Op::SelectBytes { d, n, m } => packed::select_bytes(e, [d, n, m]),
        Op::SumDifferences { d, n, m, a } => packed::sum_differences(e, [d, n, m, a]),
        Op::PackHalves { d, n, m, shift, amount } => packed::pack_halves(e, [d, n, m], shift, amount.into()),

        Op::Load { t, width, signed, address } => load_store::load(e, t, width, signed, address)?,
        Op::LoadPc { address } => load_store::load_pc(e, address)?,
        Op::Store { t, width, address } => load_store::store(e, t, width, address)?,
        Op::LoadPair { t, t2, address } => load_store::load_pair(e, t, t2, address)?,
        Op::StorePair { t, t2, address } => load_store::store_pair(e, t, t2, address)?,
        Op::LoadMultiple { n, list, descending, write_back } => {
            load_store::load_multiple(e, n, list, descending, write_back)?
        }
        Op::StoreMultiple { n, list, descending, write_back } => {
            load_store::store_multiple(e, n, list, descending, write_back)?
        }

        Op::LoadSpecial { t, n, offset, width, kind: kind @ (AccessKind::Ordered | AccessKind::Exclusive), .. } => {
            load_store::load_ordered(e, t, n, offset, width, kind == AccessKind::Exclusive)?
        }
        Op::StoreSpecial { t, n, offset, width, kind: AccessKind::Ordered, .. } => {
            load_store::store_ordered(e, t, n, offset, width)?
        }
        Op::StoreSpecial { t, n, offset, width, status, kind: AccessKind::Exclusive } => {
            load_store::store_exclusive(e, [t, n, status], offset, width)?
        }
        Op::ClearExclusive => load_store::open_monitor(e),
        Op::Branch { condition, target } => branch::direct(e, condition, target),
        Op::BranchOnZero { n, if_zero, target } => branch::on_zero(e, n, if_zero, target),
        Op::Call { target } => branch::call(e, target),
        Op::BranchExchange { m, link } => branch::exchange(e, m, link),
        Op::Jump { m, offset } => branch::jump(e, m, offset),
        Op::BranchTable { n, m, width, offset } => branch::table(e, n, m, width, offset)?,
        Op::LoopStart { n, ltpsize, skip } => branch::loop_start(e, n, ltpsize, skip)?,
        Op::LoopEnd { kind, target } => branch::loop_end(e, kind, target)?,
        Op::EndTailPredication => branch::end_tail_predication(e)?,

        _ => e.routine(op)?,
    }
    Ok(())
}
