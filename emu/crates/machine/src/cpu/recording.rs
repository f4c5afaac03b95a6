//! How the core writes a [`Flow`]: from the interpreter, and between slices. Compiled code writes the same.

use std::ops::RangeInclusive;

use emu_isa::{Condition, LoopKind, Op, Operand, SystemOp};

use super::blocks::Insn;
use super::interp::{self, SPECIAL_TARGETS};
use super::{Cpu, Reg, Trap};
use crate::bus::Bus;
use crate::machine::flow::{Flow, Record, RecordKind};

/// No exception frame is larger.
const MAX_FRAME_BYTES: u32 = 256;

/// How an instruction can change the flow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FlowChange {
    None,
    Direct(u32),
    Indirect,
    Call,
}

impl FlowChange {
    #[inline]
    pub(super) fn of(op: &Op) -> Self {
        match *op {
            Op::Branch { target, .. } | Op::BranchOnZero { target, .. } | Op::LoopEnd { target, .. } => {
                Self::Direct(target)
            }
            Op::LoopStart { skip: Some(target), .. } => Self::Direct(target),
            Op::Call { .. }
            | Op::BranchExchange { link: true, .. }
            | Op::System(SystemOp::BranchNonSecure { link: true, .. }) => Self::Call,
            Op::BranchExchange { .. }
            | Op::System(SystemOp::BranchNonSecure { .. })
            | Op::LoadPc { .. }
            | Op::Jump { .. }
            | Op::BranchTable { .. } => Self::Indirect,
            Op::LoadMultiple { list, .. } if list >> 15 != 0 => Self::Indirect,
            _ => Self::None,
        }
    }
}

/// How `op` may take SP to another stack. Setting it from itself or from a frame pointer stays on the same one.
#[inline]
fn stack_change(op: &Op) -> Option<RecordKind> {
    let in_frame = |reg: Reg| matches!(reg.index(), 7 | 11 | 13);
    match *op {
        Op::System(_) | Op::Load { t: Reg::SP, .. } => Some(RecordKind::SWITCH_STACK),
        Op::Alu { d: Reg::SP, n, m, .. } if !in_frame(n) && !matches!(m, Operand::Register(m) if in_frame(m)) => {
            Some(RecordKind::MOVE_STACK)
        }
        _ => None,
    }
}

/// Whether there may be more to record than a branch that is taken. Compiled code has the interpreter run these.
pub(super) fn needs_interpreter(flow: &Flow, insn: &Insn) -> bool {
    let always_branches = match insn.op {
        _ if insn.condition != Condition::ALWAYS => false,
        Op::Branch { condition, .. } => condition == Condition::ALWAYS,
        Op::LoopEnd { kind, .. } => kind == LoopKind::Forever,
        op => matches!(FlowChange::of(&op), FlowChange::Call | FlowChange::Indirect),
    };
    stack_change(&insn.op).is_some() || !always_branches && !flow.zone_of(insn.address).contains(&insn.next_address())
}

/// As [`interp::run`], with the flow recorded. `zone` is the one that the PC is in.
#[inline(never)]
pub(super) fn interpret(
    mut zone: RangeInclusive<u32>,
    cpu: &mut Cpu,
    bus: &mut Bus,
    insns: &[Insn],
) -> Result<(), Trap> {
    let mut sp = cpu.reg(Reg::SP);
    interp::run_with(cpu, bus, insns, |cpu, insn| {
        let sp_before = std::mem::replace(&mut sp, cpu.reg(Reg::SP));
        if sp != sp_before || cpu.pc > *zone.end() || std::ptr::eq(insn, &insns[insns.len() - 1]) {
            let Some(flow) = cpu.flow.get() else { return };
            cpu.record_instruction(flow, insn, sp_before);
            if !zone.contains(&insn.next_address()) {
                zone = flow.zone_of(cpu.pc);
            }
        }
    })
}

impl Cpu {
    #[inline]
    fn record(&self, kind: RecordKind, from: u32, to: u32, value: u32) -> Record {
        Record { kind: kind.0, from, to, count: self.clock.instructions as u32, sp: self.reg(Reg::SP), value }
    }

    /// Records an instruction that has just completed.
    #[inline]
    pub fn record_instruction(&self, flow: &Flow, insn: &Insn, sp_before: u32) {
        let sp = self.reg(Reg::SP);
        let next = insn.next_address();
        if sp != sp_before {
            if let Some(kind) = stack_change(&insn.op) {
                let left = self.record(RecordKind::LEAVE, next, next, flow.lowest_sp.replace(sp));
                flow.push(Record { sp: sp_before, ..left });
                flow.push(self.record(kind, next, next, self.exception_number().into()));
            }
            flow.lowest_sp.update(|lowest| lowest.min(sp));
        }
        // Branches leave the flags alone, so they still tell whether this one ran.
        let ran = || self.flags.satisfy(insn.condition);
        let kind = match FlowChange::of(&insn.op) {
            FlowChange::Call if ran() => RecordKind::CALL,
            FlowChange::Indirect if ran() => RecordKind::JUMP,
            _ if !flow.zone_of(insn.address).contains(&self.pc) => RecordKind::JUMP,
            _ if self.pc == next => return,
            _ => return flow.count_branch(next, self.pc),
        };
        flow.push(self.record(kind, next, self.pc, self.r[0]));
    }

    /// Records the exceptions, returns and resets since the last batch. A slice is about to start.
    pub fn record_arrival(&self, flow: &Flow) {
        flow.start.set(self.clock.instructions);
        let position = flow.position.get();
        if position == Some((self.pc, self.reg(Reg::SP))) {
            return;
        }
        if let Some((pc, sp)) = position {
            let frames = self.active_exceptions().iter().map(|active| active.frame);
            let lowest = frames.filter(|frame| sp.wrapping_sub(*frame) <= MAX_FRAME_BYTES).min().unwrap_or(sp);
            let kind = if pc >= SPECIAL_TARGETS { RecordKind::END } else { RecordKind::LEAVE };
            flow.push(Record { sp, ..self.record(kind, pc, pc, lowest) });
        }
        flow.push(self.record(RecordKind::ARRIVE, self.pc, self.pc, self.exception_number().into()));
    }
}
