//! Guest addresses to host addresses, through windows.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};

use super::{Lowering, STATE, Word};
use crate::bus::{Direction, SiteWindow, Window};
use crate::cpu::jit::region::{ExitReason, Hint};

/// For guest RAM, which a window has vouched for.
pub const GUEST: MemFlagsData = MemFlagsData::new().with_notrap();

impl Lowering<'_> {
    /// Leaves the instruction to the interpreter, which will fault, unless `address` is a multiple of `bytes`.
    pub(super) fn require_alignment(&mut self, address: Value, bytes: u32) {
        if bytes > 1 && !self.word_aligned.contains(&address) {
            let excess = self.b.ins().band_imm_u(address, i64::from(bytes - 1));
            self.give_up_if(excess, ExitReason::Interpret);
        }
    }

    /// Where the host has the `size` bytes at `address`.
    pub(super) fn translate(&mut self, address: Value, size: u32, direction: Direction) -> Value {
        self.translate_if(None, address, size, direction)
    }

    pub(super) fn translate_aligned(
        &mut self,
        address: Word,
        alignment: u32,
        size: u32,
        direction: Direction,
    ) -> Value {
        let value = self.value(address);
        if !matches!(address, Word::Constant(constant) if constant % alignment == 0) {
            self.require_alignment(value, alignment);
        }
        self.translate(value, size, direction)
    }

    /// If `wanted` is zero, gives some other place in guest RAM that allows the access.
    pub(super) fn translate_if(
        &mut self,
        wanted: Option<Value>,
        address: Value,
        size: u32,
        direction: Direction,
    ) -> Value {
        self.translate_in_window(wanted, address, None, size, direction)
    }

    /// The same for accesses at `address` and up to `reach` bytes after it, which is a 64-bit value.
    pub(super) fn translate_span(&mut self, address: Value, reach: Value, size: u32, direction: Direction) -> Value {
        self.translate_in_window(None, address, Some(reach), size, direction)
    }

    fn translate_in_window(
        &mut self,
        wanted: Option<Value>,
        address: Value,
        reach: Option<Value>,
        size: u32,
        direction: Direction,
    ) -> Value {
        let shared = self.plan.hints.get(&self.insn.address) == Some(&Hint::SharedWindow);
        let site = (!shared).then(|| self.plan.first_site + self.site_count);
        self.site_count += u32::from(!shared);
        let (base, [first, bound, host]) = match site {
            Some(site) => {
                let fields =
                    [offset_of!(SiteWindow, first), offset_of!(SiteWindow, limit), offset_of!(SiteWindow, host)];
                (self.sites, fields.map(|field| (site as usize * size_of::<SiteWindow>() + field) as i32))
            }
            None => {
                let fields = [offset_of!(Window, first), offset_of!(Window, length), offset_of!(Window, host)];
                (self.shared_window(address, direction), fields.map(|field| field as i32))
            }
        };

        let first = self.b.ins().load(types::I32, STATE, base, first);
        let mut offset = self.b.ins().isub(address, first);
        if let Some(wanted) = wanted {
            let zero = self.b.ins().iconst(types::I32, 0);
            offset = self.b.ins().select(wanted, offset, zero);
        }
        let wide_offset = self.b.ins().uextend(types::I64, offset);
        let outside = if shared {
            let end = self.b.ins().iadd_imm_u(wide_offset, i64::from(size));
            let length = self.b.ins().uload32(STATE, base, bound);
            self.b.ins().icmp(IntCC::UnsignedGreaterThan, end, length)
        } else {
            let limit = self.b.ins().load(types::I32, STATE, base, bound);
            self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, offset, limit)
        };
        self.give_up_at_if(outside, ExitReason::Window { site, direction, size }, Some(address));
        if let Some(reach) = reach {
            let last = self.b.ins().iadd(wide_offset, reach);
            let last = self.b.ins().iadd_imm_u(last, if shared { i64::from(size) } else { 1 });
            let bound = self.b.ins().uload32(STATE, base, bound);
            let outside = self.b.ins().icmp(IntCC::UnsignedGreaterThan, last, bound);
            self.give_up_if(outside, ExitReason::Operands);
        }
        let host = self.b.ins().load(types::I64, STATE, base, host);
        self.b.ins().iadd(host, wide_offset)
    }

    fn shared_window(&mut self, address: Value, direction: Direction) -> Value {
        let [low, high] = Window::INDEX_SHIFTS.map(|shift| self.b.ins().ushr_imm_u(address, i64::from(shift)));
        let page = self.b.ins().bxor(low, high);
        let page = self.b.ins().band_imm_u(page, Window::PAGES as i64 - 1);
        let page = self.b.ins().uextend(types::I64, page);
        let offset = self.b.ins().imul_imm_u(page, size_of::<Window>() as i64);
        let first = Window::first_index(direction, self.plan.variant.context());
        let table = self.host_address(self.plan.addresses.shared_windows + first * size_of::<Window>());
        self.b.ins().iadd(table, offset)
    }
}
