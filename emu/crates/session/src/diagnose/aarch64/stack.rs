//! The stack that `main` runs on, and the heap that may grow towards it.

use std::ops::Range;

use emu_base::finding::{Code, Finding};
use emu_base::units::Bytes;
use emu_machine::aarch64::AArch64;

use crate::diagnose::FirmwareInfo;
use crate::diagnose::sanitize::{GROW_STACK_HELP, heap_meets_stack, next_obstacle};

#[derive(Default)]
pub struct MainStack {
    /// What `sbrk` has handed out.
    heap: Range<u64>,
    /// The stack pointer on entry to `main`; 0 before that.
    top: u64,
    /// The lowest address that the image sets aside for it.
    limit: Option<u64>,
    /// The end of the highest section below it.
    obstacle: u64,
    /// Whether the engine checks the stack pointer before each block.
    is_guarded: bool,
    has_collided: bool,
}

impl MainStack {
    /// `main` is entered with `sp`.
    pub fn begin(&mut self, firmware: &FirmwareInfo, sp: u64) {
        let area = u32::try_from(sp).ok().and_then(|sp| firmware.stack_holding(sp));
        self.top = sp;
        self.limit = area.map(|area| area.range.start);
        let lowest = u32::try_from(self.limit.map_or(sp, |limit| limit + 1));
        self.obstacle = lowest.map_or(0, |lowest| next_obstacle(firmware, lowest)).into();
    }

    /// The stack must stay at or above this.
    fn floor(&self) -> u64 {
        if self.heap.end <= self.top { self.obstacle.max(self.heap.end) } else { self.obstacle }
    }

    /// A call of `sbrk` for `increment` bytes has just returned to `back`.
    pub fn grow_heap(
        &mut self,
        increment: i64,
        back: u32,
        firmware: &FirmwareInfo,
        core: &mut AArch64,
    ) -> Option<Finding> {
        // A refusal is -1.
        let start = u64::from(u32::try_from(core.x_or_zero(0)).ok()?);
        if self.heap.is_empty() {
            self.heap.start = start;
        }
        self.heap.end = start.saturating_add_signed(increment);
        let bottom = self.limit.unwrap_or(core.sp());
        if !self.heap.contains(&bottom) || self.has_collided {
            return None;
        }
        self.has_collided = true;
        core.set_stack_floor(None);
        let caller = firmware.code(back.wrapping_sub(4));
        Some(heap_meets_stack("sbrk", self.heap.end, bottom).note(format!("called from {caller}")))
    }

    /// A stack pointer below the floor is an overflow, unless the firmware has changed to another stack.
    pub fn guard(&mut self, firmware: &FirmwareInfo, core: &mut AArch64) -> Option<Finding> {
        if self.top == 0 || self.has_collided {
            return None;
        }
        let floor = self.floor();
        self.has_collided = core.sp() < floor && self.is_guarded && core.stack_grew();
        self.is_guarded = core.sp() >= floor;
        core.set_stack_floor(self.is_guarded.then_some(floor));
        self.has_collided.then(|| self.overflow(firmware, core))
    }

    fn overflow(&self, firmware: &FirmwareInfo, core: &AArch64) -> Finding {
        let floor = self.floor();
        let (code, victim) = match floor == self.heap.end {
            true => (Code::StackHeapCollision, format!("the heap, which is in use up to {floor:#010x}")),
            false => (Code::StackOverflow, firmware.data(floor as u32 - 1)),
        };
        let sp = core.sp();
        Finding::error(code, format!("{} overflows the stack into {victim}", firmware.wide_code(core.last_run())))
            .note(format!("SP is {sp:#010x}, {} below where `main` began", Bytes(self.top - sp)))
            .help(GROW_STACK_HELP)
    }

    /// A note for a fault's explanation, if `sp` is below the stack's area.
    pub fn overrun(&self, firmware: &FirmwareInfo, sp: u64) -> Option<String> {
        if sp == 0 || sp >= self.limit.unwrap_or(self.floor()) {
            return None;
        }
        let place = firmware.data(u32::try_from(sp).ok()?);
        Some(format!("SP is {place}, below the room of the main stack; --sanitize looks for an overflow"))
    }
}
