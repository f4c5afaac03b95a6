//! P0, VPT blocks and loop tails, as vectors whose bytes are all ones where an instruction acts.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use emu_isa::float::fpscr;
use emu_isa::mve::{Comparison, Lane, Operand, QReg, Size};

use super::lanes_of;
use crate::cpu::exec::micro::Micro;
use crate::cpu::jit::lower::float::Active;
use crate::cpu::jit::lower::memory::GUEST;
use crate::cpu::jit::lower::slots::Slot;
use crate::cpu::jit::lower::{Lowering, Word};
use crate::cpu::jit::region::Mode;
use crate::cpu::{NO_TAIL_PREDICATION, Reg};

const P0: u32 = 0xFFFF;

/// The 16 bytes that start `n` before the middle have the first `n` set.
static RAMP: [[u8; 16]; 2] = [[0xFF; 16], [0; 16]];

impl Lowering<'_> {
    pub(in crate::cpu::jit::lower) fn p0(&mut self) -> Value {
        let vpr = self.get(Slot::Vpr);
        self.b.ins().band_imm_u(vpr, i64::from(P0))
    }

    pub(in crate::cpu::jit::lower) fn set_p0_bits(&mut self, bits: Value) {
        let vpr = self.merge(P0, Word::Value(bits), Word::Constant(u32::from(self.path.mode.vpt) << 16));
        let vpr = self.value(vpr);
        self.set(Slot::Vpr, vpr);
        self.path.derived.p0_mask = None;
    }

    pub(super) fn p0_mask(&mut self) -> Value {
        if let Some(mask) = self.path.derived.p0_mask {
            return mask;
        }
        let vpr = self.get(Slot::Vpr);
        let words = self.b.ins().scalar_to_vector(types::I32X4, vpr);
        let bytes = self.cast(types::I8X16, words);
        let spread = self.shuffle(bytes, bytes, |byte| byte / 8);
        let bit = self.bytes_constant(types::I8X16, |byte| 1 << (byte % 8));
        let own_bit = self.b.ins().band(spread, bit);
        *self.path.derived.p0_mask.insert(self.b.ins().icmp(IntCC::Equal, own_bit, bit))
    }

    /// Bytes that are switched off become false.
    pub(super) fn set_p0_mask(&mut self, mask: Value) {
        let mask = self.cast(types::I8X16, mask);
        let active = self.active_bytes();
        let mask = self.keep_active(mask, active);
        let bits = self.b.ins().vhigh_bits(types::I32, mask);
        self.set_p0_bits(bits);
        self.path.derived.p0_mask = Some(mask);
    }

    /// The first `count` lanes, each of `1 << log2_bytes` bytes.
    pub(super) fn first_lanes(&mut self, count: Reg, log2_bytes: u32) -> Value {
        let count = self.core(count);
        let all = self.value(Word::Constant(16 >> log2_bytes));
        let lanes = self.b.ins().umin(count, all);
        let lanes = self.b.ins().uextend(types::I64, lanes);
        let bytes = self.b.ins().ishl_imm_u(lanes, i64::from(log2_bytes));
        let middle = self.host_address(RAMP.as_ptr().expose_provenance() + 16);
        let start = self.b.ins().isub(middle, bytes);
        self.b.ins().load(types::I8X16, GUEST, start, 0)
    }

    pub(super) fn active_bytes(&mut self) -> Active {
        let Mode { ltpsize, vpt } = self.path.mode;
        let tail = (u32::from(ltpsize) < NO_TAIL_PREDICATION).then(|| {
            let mask = self.path.derived.tail_mask.unwrap_or_else(|| self.first_lanes(Reg::LR, ltpsize.into()));
            *self.path.derived.tail_mask.insert(mask)
        });
        if vpt == 0 {
            return tail;
        }
        let p0 = self.p0_mask();
        Some(self.keep_active(p0, tail))
    }

    /// Whole lanes, each as its first byte is.
    pub(super) fn active_lanes(&mut self, size: Size) -> Active {
        let bytes = self.active_bytes()?;
        let Mode { ltpsize, vpt } = self.path.mode;
        let already_whole = size == Size::Byte || vpt == 0 && ltpsize >= size as u8;
        let lanes = if already_whole { bytes } else { self.shuffle(bytes, bytes, |byte| byte & !(size.bytes() - 1)) };
        Some(self.cast(lanes_of(size), lanes))
    }

    pub(in crate::cpu::jit::lower) fn keep_active(&mut self, value: Value, active: Active) -> Value {
        let Some(active) = active else { return value };
        let active = self.cast(self.type_of(value), active);
        self.b.ins().band(value, active)
    }

    /// Moves to the next place in the VPT block, or into a new block.
    pub(super) fn advance_vpt_block(&mut self, next: Mode, takes_place: bool) {
        let inverts = takes_place && self.path.mode.vpt & 15 > 8;
        if next == self.path.mode && !inverts {
            return;
        }
        let mut vpr = self.get(Slot::Vpr);
        let mut mask = self.path.derived.p0_mask;
        if inverts {
            vpr = self.b.ins().bnot(vpr);
            mask = mask.map(|mask| self.b.ins().bnot(mask));
        }
        self.path.mode = next;
        self.set_p0_bits(vpr);
        self.path.derived.p0_mask = mask;
    }

    /// Sets FPSCR.QC if an active lane of `saturated` is not zero.
    pub(super) fn note_saturated_lanes(&mut self, saturated: Value, size: Size) {
        let active = self.active_lanes(size);
        let any = self.in_any_lane(saturated, active);
        let any = self.b.ins().uextend(types::I32, any);
        let status = self.get(Slot::Fpscr);
        let flag = self.b.ins().ishl_imm_u(any, i64::from(fpscr::SATURATED.trailing_zeros()));
        let status = self.b.ins().bor(status, flag);
        self.set(Slot::Fpscr, status);
    }

    pub(super) fn compare_lanes(&mut self, comparison: Comparison, lane: Lane, n: QReg, m: Operand) {
        let signed = match comparison {
            Comparison::Eq => IntCC::Equal,
            Comparison::Ne => IntCC::NotEqual,
            Comparison::Ge => IntCC::SignedGreaterThanOrEqual,
            Comparison::Lt => IntCC::SignedLessThan,
            Comparison::Gt => IntCC::SignedGreaterThan,
            Comparison::Le => IntCC::SignedLessThanOrEqual,
        };
        let (n, m) = (self.q(n, lane.size()), self.operand(m, lane.size()));
        let holds = self.b.ins().icmp(if lane.is_signed() { signed } else { signed.unsigned() }, n, m);
        self.set_p0_mask(holds);
    }
}
