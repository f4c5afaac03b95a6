//! Writes the same [`crate::machine::flow::Flow`] from compiled code as the interpreter does.

use std::mem::offset_of;

use cranelift_codegen::ir::{InstBuilder, Value, types};
use rustc_hash::FxHashMap;

use super::{Lowering, STATE, Word};
use crate::cpu::blocks::Insn;
use crate::cpu::jit::native::DispatchState;
use crate::cpu::jit::region::Hint;
use crate::cpu::recording::{FlowChange, needs_interpreter};
use crate::cpu::{Cpu, Reg};
use crate::machine::flow::{Flow, Record, RecordKind, TAPE_RECORDS};

/// The host addresses of a flow's parts.
pub struct Recording {
    tape: usize,
    length: usize,
    lowest_sp: usize,
    /// For the direct branches that stay in their zone, by the address after them and their target.
    counters: FxHashMap<(u32, u32), usize>,
}

impl Recording {
    /// Also hints at the instructions that only the interpreter can record.
    pub fn new<'a>(flow: &Flow, insns: impl Iterator<Item = &'a Insn>, hints: &mut FxHashMap<u32, Hint>) -> Self {
        let mut counters = FxHashMap::default();
        for insn in insns {
            if needs_interpreter(flow, insn) {
                hints.insert(insn.address, Hint::Routine);
            } else if let FlowChange::Direct(target) = FlowChange::of(&insn.op)
                && flow.zone_of(insn.address).contains(&target)
            {
                counters.insert((insn.next_address(), target), flow.counter_address(insn.next_address(), target));
            }
        }
        let [length, lowest_sp] = [&flow.length, &flow.lowest_sp].map(|cell| cell.as_ptr().expose_provenance());
        Self { tape: flow.tape_address(), length, lowest_sp, counters }
    }
}

impl Lowering<'_> {
    /// The current instruction has done all else, and now branches to `target`.
    pub(super) fn record_branch(&mut self, target: Word) {
        let Some(recording) = &self.plan.recording else { return };
        let from = self.insn.next_address();
        if let (FlowChange::Direct(_), Word::Constant(to)) = (FlowChange::of(&self.insn.op), target)
            && let Some(&counter) = recording.counters.get(&(from, to))
        {
            let counter = self.host_address(counter);
            let count = self.b.ins().load(types::I64, STATE, counter, 0);
            let count = self.b.ins().iadd_imm_u(count, 1);
            self.b.ins().store(STATE, count, counter, 0);
            return;
        }

        let kind = if FlowChange::of(&self.insn.op) == FlowChange::Call { RecordKind::CALL } else { RecordKind::JUMP };
        let target = self.value(target);
        let fields = [
            (offset_of!(Record, kind), self.value(Word::Constant(kind.0))),
            (offset_of!(Record, from), self.value(Word::Constant(from))),
            (offset_of!(Record, to), self.b.ins().band_imm_u(target, 0xFFFF_FFFE)),
            (offset_of!(Record, count), self.count_after_this_instruction()),
            (offset_of!(Record, sp), self.load_state(types::I32, offset_of!(Cpu, r) + 4 * Reg::SP.index())),
            (offset_of!(Record, value), self.load_state(types::I32, offset_of!(Cpu, r))),
        ];
        let record = self.claim_record(recording);
        for (offset, value) in fields {
            self.b.ins().store(STATE, value, record, offset as i32);
        }
    }

    pub(super) fn record_stack_pointer(&mut self, sp: Value) {
        let Some(recording) = &self.plan.recording else { return };
        let field = self.host_address(recording.lowest_sp);
        let lowest = self.b.ins().load(types::I32, STATE, field, 0);
        let lowest = self.b.ins().umin(lowest, sp);
        self.b.ins().store(STATE, lowest, field, 0);
    }

    fn count_after_this_instruction(&mut self) -> Value {
        let field = self.host_address(self.plan.addresses.frame + offset_of!(DispatchState, deadline));
        let deadline = self.b.ins().load(types::I64, STATE, field, 0);
        let remaining = self.b.use_var(self.remaining);
        let counted = self.b.ins().isub(deadline, remaining);
        let count = self.b.ins().iadd_imm_s(counted, i64::from(self.path.uncounted) + 1);
        self.b.ins().ireduce(types::I32, count)
    }

    /// A slice cannot fill the tape. The length wraps all the same, so that no store can ever miss it.
    fn claim_record(&mut self, recording: &Recording) -> Value {
        let field = self.host_address(recording.length);
        let tape = self.host_address(recording.tape);
        let index = self.b.ins().uload32(STATE, field, 0);
        let length = self.b.ins().iadd_imm_u(index, 1);
        let length = self.b.ins().band_imm_u(length, i64::from(TAPE_RECORDS - 1));
        self.b.ins().istore32(STATE, length, field, 0);
        let offset = self.b.ins().imul_imm_u(index, size_of::<Record>() as i64);
        self.b.ins().iadd(tape, offset)
    }
}
