//! The micro-operations as Cranelift IR.

use std::convert::Infallible;
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Value, types};
use emu_isa::{Condition, LoopKind, Op};

use super::flags::Flag;
use super::memory::GUEST;
use super::slots::{Checked, Slot};
use super::{Lowering, Word};
use crate::bus::{Direction, Width};
use crate::cpu::exec::micro::{Binary, Compare, Indirect, Micro, Sticky, Unary};
use crate::cpu::jit::graph::InlinedCalls;
use crate::cpu::jit::region::ExitReason;
use crate::cpu::{Cpu, NO_TAIL_PREDICATION, Reg};

type Done<T = ()> = Result<T, Infallible>;

impl Lowering<'_> {
    pub(super) fn core(&mut self, reg: Reg) -> Value {
        let word = self.reg(reg);
        self.value(word)
    }

    pub(super) fn set_core(&mut self, reg: Reg, value: Value) {
        self.set_reg(reg, Word::Value(value));
    }

    pub(super) fn is_plain_loop_in_tail_predication(&self, kind: LoopKind) -> bool {
        kind != LoopKind::TailPredicated && u32::from(self.path.mode.ltpsize) != NO_TAIL_PREDICATION
    }

    fn translate_single(&mut self, address: Word, width: Width, direction: Direction) -> Value {
        let alignment = if self.plan.variant.traps_unaligned() { width.bytes() } else { 1 };
        self.translate_aligned(address, alignment, width.bytes(), direction)
    }

    fn constant_in(&self, value: Value) -> Option<u32> {
        let dfg = &self.b.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits() as u32),
            _ => None,
        }
    }

    fn truth(&mut self, condition: Value) -> Word {
        Word::Value(self.b.ins().uextend(types::I32, condition))
    }

    fn operate(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ins = self.b.ins();
        match op {
            Binary::Add => ins.iadd(a, b),
            Binary::Sub => ins.isub(a, b),
            Binary::Mul => ins.imul(a, b),
            Binary::And => ins.band(a, b),
            Binary::Or => ins.bor(a, b),
            Binary::Xor => ins.bxor(a, b),
            Binary::Shl => ins.ishl(a, b),
            Binary::Lshr => ins.ushr(a, b),
            Binary::Ashr => ins.sshr(a, b),
            Binary::Ror => ins.rotr(a, b),
            Binary::Smin => ins.smin(a, b),
            Binary::Smax => ins.smax(a, b),
            // `check_divisor` has left the divisors on which the host would trap to the interpreter.
            Binary::Sdiv => ins.sdiv(a, b),
            Binary::Udiv => ins.udiv(a, b),
        }
    }
}

impl Micro for Lowering<'_> {
    type Word = Word;
    type Long = Value;
    type Abort = Infallible;

    fn constant(&mut self, value: u32) -> Word {
        Word::Constant(value)
    }

    fn unary(&mut self, op: Unary, a: Word) -> Word {
        if let Word::Constant(a) = a {
            return Word::Constant(op.apply(a));
        }
        let a = self.value(a);
        Word::Value(match op {
            Unary::Not => self.b.ins().bnot(a),
            Unary::CountLeadingZeros => self.b.ins().clz(a),
            Unary::ReverseBits => self.b.ins().bitrev(a),
            Unary::ReverseBytes => self.b.ins().bswap(a),
            Unary::SignExtendByte | Unary::SignExtendHalf => {
                let low = self.b.ins().ireduce(if op == Unary::SignExtendByte { types::I8 } else { types::I16 }, a);
                self.b.ins().sextend(types::I32, low)
            }
        })
    }

    fn binary(&mut self, op: Binary, a: Word, b: Word) -> Word {
        use Binary::{Add, Ashr, Lshr, Or, Ror, Shl, Sub, Xor};
        match (op, a, b) {
            (_, Word::Constant(a), Word::Constant(b)) => return Word::Constant(op.apply(a, b)),
            (Add | Sub | Or | Xor | Shl | Lshr | Ashr | Ror, same, Word::Constant(0))
            | (Add | Or, Word::Constant(0), same) => return same,
            _ => {}
        }
        let (x, y) = (self.value(a), self.value(b));
        let result = self.operate(op, x, y);
        if matches!((op, b), (Add | Sub, Word::Constant(step)) if step % 4 == 0) && self.word_aligned.contains(&x) {
            self.word_aligned.insert(result);
        }
        Word::Value(result)
    }

    fn compare(&mut self, op: Compare, a: Word, b: Word) -> Word {
        if let (Word::Constant(a), Word::Constant(b)) = (a, b) {
            return Word::Constant(op.holds(a, b).into());
        }
        let cc = match op {
            Compare::Equal => IntCC::Equal,
            Compare::NotEqual => IntCC::NotEqual,
            Compare::Below => IntCC::UnsignedLessThan,
            Compare::AtLeast => IntCC::UnsignedGreaterThanOrEqual,
            Compare::SignedLess => IntCC::SignedLessThan,
        };
        let (a, b) = (self.value(a), self.value(b));
        let holds = self.b.ins().icmp(cc, a, b);
        self.truth(holds)
    }

    fn select(&mut self, condition: Word, a: Word, b: Word) -> Word {
        let [condition, a, b] = [condition, a, b].map(|word| self.value(word));
        Word::Value(self.b.ins().select(condition, a, b))
    }

    fn widen(&mut self, a: Word, signed: bool) -> Value {
        let a = self.value(a);
        if signed { self.b.ins().sextend(types::I64, a) } else { self.b.ins().uextend(types::I64, a) }
    }

    fn long(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.operate(op, a, b)
    }

    fn low_word(&mut self, a: Value) -> Word {
        Word::Value(self.b.ins().ireduce(types::I32, a))
    }

    fn reg(&mut self, reg: Reg) -> Word {
        if reg == Reg::ZERO {
            return Word::Constant(0);
        }
        let value = self.get(Slot::Core(reg.index()));
        if let Some(constant) = self.constant_in(value) {
            return Word::Constant(constant);
        }
        if reg == Reg::SP {
            self.word_aligned.insert(value);
        }
        Word::Value(value)
    }

    fn set_reg(&mut self, reg: Reg, value: Word) {
        if reg == Reg::ZERO {
            return;
        }
        let mut value = self.value(value);
        if reg == Reg::SP && !self.word_aligned.contains(&value) {
            value = self.b.ins().band_imm_u(value, 0xFFFF_FFFC);
        }
        if let Some(predicate) = self.predicate {
            let old = self.core(reg);
            value = self.b.ins().select(predicate, value, old);
        }
        if reg == Reg::SP {
            self.record_stack_pointer(value);
        }
        self.set(Slot::Core(reg.index()), value);
    }

    fn carry(&mut self) -> Word {
        Word::Value(self.flag(Flag::Carry, 0))
    }

    fn condition(&mut self, condition: Condition) -> Word {
        let passed = self.test(condition);
        self.truth(passed)
    }

    fn set_nz(&mut self, result: Word) {
        self.set_flag(Flag::Nz, result);
    }

    fn set_carry(&mut self, carry: Word) {
        self.set_flag(Flag::Carry, carry);
    }

    fn set_overflow(&mut self, overflow: Word) {
        self.set_flag(Flag::Overflow, overflow);
    }

    fn note_subtraction(&mut self, a: Word, b: Word) {
        self.path.flags.subtraction = Some((a, b));
    }

    fn sticky(&mut self, flag: Sticky) -> Word {
        Word::Value(self.get(Slot::Sticky(flag)))
    }

    fn set_sticky(&mut self, flag: Sticky, value: Word) {
        let value = self.value(value);
        self.set(Slot::Sticky(flag), value);
    }

    fn ltpsize(&mut self) -> u32 {
        self.path.mode.ltpsize.into()
    }

    fn set_ltpsize(&mut self, ltpsize: u32) {
        let value = self.value(Word::Constant(ltpsize));
        self.store_state(offset_of!(Cpu, fp.ltpsize), value);
        self.path.mode.ltpsize = ltpsize as u8;
        self.path.derived.tail_mask = None;
    }

    fn load(&mut self, address: Word, width: Width, signed: bool) -> Done<Word> {
        let host = self.translate_single(address, width, Direction::Read);
        let ins = self.b.ins();
        Ok(Word::Value(match (width, signed) {
            (Width::Byte, false) => ins.uload8(types::I32, GUEST, host, 0),
            (Width::Byte, true) => ins.sload8(types::I32, GUEST, host, 0),
            (Width::Half, false) => ins.uload16(types::I32, GUEST, host, 0),
            (Width::Half, true) => ins.sload16(types::I32, GUEST, host, 0),
            (Width::Word, _) => ins.load(types::I32, GUEST, host, 0),
        }))
    }

    fn store(&mut self, address: Word, width: Width, value: Word) -> Done {
        let value = self.value(value);
        let host = self.translate_single(address, width, Direction::Write);
        match width {
            Width::Byte => self.b.ins().istore8(GUEST, value, host, 0),
            Width::Half => self.b.ins().istore16(GUEST, value, host, 0),
            Width::Word => self.b.ins().store(GUEST, value, host, 0),
        };
        Ok(())
    }

    fn load_words(&mut self, address: Word, words: &mut [Word]) -> Done {
        let host = self.translate_aligned(address, 4, 4 * words.len() as u32, Direction::Read);
        for (index, word) in (0..).zip(words) {
            *word = Word::Value(self.b.ins().load(types::I32, GUEST, host, 4 * index));
        }
        Ok(())
    }

    fn store_words(&mut self, address: Word, words: &[Word]) -> Done {
        let host = self.translate_aligned(address, 4, 4 * words.len() as u32, Direction::Write);
        for (index, word) in (0..).zip(words) {
            let value = self.value(*word);
            self.b.ins().store(GUEST, value, host, 4 * index);
        }
        Ok(())
    }

    fn check_alignment(&mut self, address: Word, width: Width) -> Done {
        let address = self.value(address);
        self.require_alignment(address, width.bytes());
        Ok(())
    }

    fn check_stack_limit(&mut self, new_sp: Word) -> Done {
        let new_sp = self.value(new_sp);
        let limit = self.load_state(types::I32, offset_of!(Cpu, stack_limit));
        let overflows = self.b.ins().icmp(IntCC::UnsignedLessThan, new_sp, limit);
        self.give_up_if(overflows, ExitReason::Interpret);
        Ok(())
    }

    fn check_divisor(&mut self, divisor: Word) -> Done {
        let divisor = self.value(divisor);
        let next = self.b.ins().iadd_imm_u(divisor, 1);
        let zero_or_minus_one = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, next, 2);
        self.give_up_if(zero_or_minus_one, ExitReason::Operands);
        Ok(())
    }

    fn require_fp(&mut self) -> Done {
        if self.first_time(Checked::FpReady) {
            let ready = self.load_state(types::I8, offset_of!(Cpu, fp_ready));
            let not_ready = self.b.ins().icmp_imm_u(IntCC::Equal, ready, 0);
            self.give_up_if(not_ready, ExitReason::Interpret);
        }
        Ok(())
    }

    /// Such a loop is given to a routine before it gets here.
    fn check_not_tail_predicated(&mut self) -> Done {
        Ok(())
    }

    fn when(&mut self, condition: Word, body: impl FnOnce(&mut Self)) {
        match condition {
            Word::Constant(0) => {}
            Word::Constant(_) => body(self),
            Word::Value(condition) => self.only_if(condition, body),
        }
    }

    fn is_usually(&mut self, condition: Word) -> bool {
        let condition = self.value(condition);
        let fails = self.b.ins().icmp_imm_u(IntCC::Equal, condition, 0);
        self.give_up_if(fails, ExitReason::Operands);
        true
    }

    fn next_address(&self) -> u32 {
        self.insn.next_address()
    }

    fn branch(&mut self, target: u32) {
        self.record_branch(Word::Constant(target));
        self.branch_to(target);
    }

    fn call(&mut self, target: u32) {
        let recursive = target == self.plan.entry;
        self.path.calls =
            if recursive { InlinedCalls::default() } else { self.path.calls.entering(self.insn.next_address()) };
        self.branch(target);
    }

    fn branch_if(&mut self, condition: Word, target: u32, first: impl FnOnce(&mut Self)) -> bool {
        let condition = self.value(condition);
        self.only_if(condition, |this| {
            first(this);
            this.branch(target);
        });
        false
    }

    fn branch_indirect(&mut self, target: Word, kind: Indirect) {
        self.record_branch(target);
        let target = self.value(target);
        self.branch_to_value(target, kind);
    }

    fn routine(&mut self, op: &Op) -> Done {
        let lowered = match op {
            Op::Fp(op) if self.has_vector_unit => self.lower_fp(op),
            Op::Mve(op) if self.has_vector_unit => self.lower_mve(op),
            _ => None,
        };
        if lowered.is_none() {
            self.call_routine();
        }
        Ok(())
    }
}
