//! Branches and low-overhead loops.

use emu_isa::{Condition, LoopKind};

use super::micro::Binary::{Add, Mul, Shl, Sub};
use super::micro::{Compare, Indirect, Micro};
use crate::bus::Width;
use crate::cpu::{NO_TAIL_PREDICATION, Reg};

#[inline(always)]
pub fn direct<M: Micro>(e: &mut M, condition: Condition, target: u32) {
    if condition == Condition::ALWAYS {
        e.branch(target);
    } else {
        let passed = e.condition(condition);
        e.branch_if(passed, target, |_| {});
    }
}

#[inline(always)]
pub fn on_zero<M: Micro>(e: &mut M, n: Reg, if_zero: bool, target: u32) {
    let n = e.reg(n);
    let taken = e.compare_with(if if_zero { Compare::Equal } else { Compare::NotEqual }, n, 0);
    e.branch_if(taken, target, |_| {});
}

#[inline(always)]
fn link<M: Micro>(e: &mut M) {
    let return_address = e.constant(e.next_address() | 1);
    e.set_reg(Reg::LR, return_address);
}

#[inline(always)]
pub fn call<M: Micro>(e: &mut M, target: u32) {
    link(e);
    e.call(target);
}

#[inline(always)]
pub fn exchange<M: Micro>(e: &mut M, m: Reg, with_link: bool) {
    let target = e.reg(m);
    if with_link {
        link(e);
        e.branch_indirect(target, Indirect::Call);
    } else {
        e.branch_indirect(target, if m == Reg::LR { Indirect::Return } else { Indirect::Exchange });
    }
}

pub fn jump<M: Micro>(e: &mut M, m: Reg, offset: u32) {
    let m = e.reg(m);
    let target = e.with(Add, m, offset);
    e.branch_indirect(target, Indirect::Jump);
}

pub fn table<M: Micro>(e: &mut M, n: Reg, m: Reg, width: Width, offset: u32) -> Result<(), M::Abort> {
    let (n, m) = (e.reg(n), e.reg(m));
    let (start, index) = (e.with(Add, n, offset), e.with(Mul, m, width.bytes()));
    let address = e.binary(Add, start, index);
    let halfwords = e.load(address, width, false)?;
    let distance = e.with(Shl, halfwords, 1);
    let target = e.with(Add, distance, e.next_address());
    e.branch_indirect(target, Indirect::Jump);
    Ok(())
}

pub fn loop_start<M: Micro>(e: &mut M, n: Reg, ltpsize: Option<u8>, skip: Option<u32>) -> Result<(), M::Abort> {
    let count = e.reg(n);
    if let Some(target) = skip {
        let empty = e.compare_with(Compare::Equal, count, 0);
        if e.branch_if(empty, target, |_| {}) {
            return Ok(());
        }
    }
    if let Some(ltpsize) = ltpsize {
        e.require_fp()?;
        e.set_ltpsize(ltpsize.into());
    }
    e.set_reg(Reg::LR, count);
    Ok(())
}

#[inline(always)]
pub fn loop_end<M: Micro>(e: &mut M, kind: LoopKind, target: u32) -> Result<(), M::Abort> {
    let step = if kind == LoopKind::TailPredicated {
        e.require_fp()?;
        1 << NO_TAIL_PREDICATION.saturating_sub(e.ltpsize())
    } else {
        e.check_not_tail_predicated()?;
        1
    };
    if kind == LoopKind::Forever {
        e.branch(target);
        return Ok(());
    }
    let remaining = e.reg(Reg::LR);
    let more = e.compare_with(Compare::AtLeast, remaining, step + 1);
    let count_down = |e: &mut M| {
        let remaining = e.with(Sub, remaining, step);
        e.set_reg(Reg::LR, remaining);
    };
    if !e.branch_if(more, target, count_down) && kind == LoopKind::TailPredicated {
        e.set_ltpsize(NO_TAIL_PREDICATION);
    }
    Ok(())
}

pub fn end_tail_predication<M: Micro>(e: &mut M) -> Result<(), M::Abort> {
    e.require_fp()?;
    e.set_ltpsize(NO_TAIL_PREDICATION);
    Ok(())
}
