//! Quick code's copies of the memory's windows.
//!
//! A program uses few windows, so its loads and stores share a few slots, which stay in the host's cache and are soon
//! filled again after the MPU changes. An access names the slot that it needed when it was compiled. One that moves
//! between windows finds its slot through a hint for each page.

use std::mem::offset_of;

use super::frame::{CONTEXTS, Frame, PAGE_BITS, WINDOW_SLOTS, Window};
use crate::bus::{self, Bus, Direction, Memory};
use crate::cpu::{Access, Cpu};

/// The slot that follows the stack pointer wherever it goes.
pub const STACK_SLOT: u8 = 0;

/// Which window an access uses. With no slot, it goes by the hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowChoice {
    pub context: u8,
    pub direction: Direction,
    pub slot: Option<u8>,
}

impl WindowChoice {
    /// The offset in the frame of the slot's window, or with no slot, of the window that hints count from.
    pub fn offset(self) -> usize {
        let slot = usize::from(self.context) * WINDOW_SLOTS + usize::from(self.slot.unwrap_or(0));
        offset_of!(Frame, windows) + (2 * slot + self.direction as usize) * size_of::<Window>()
    }

    pub fn hints_offset(self) -> usize {
        offset_of!(Frame, hints) + ((2 * usize::from(self.context) + self.direction as usize) << (32 - PAGE_BITS))
    }
}

/// A load or a store in quick code, and how often its slot has lately been the wrong one.
#[derive(Clone, Copy, Debug)]
pub struct WindowSite {
    pub slot: Option<u8>,
    pub misses: u8,
    /// It has been reaching a device, so for this many more times it is not worth watching.
    pub unwatched: u8,
    /// The low word of the instruction count when `misses` was last zero.
    pub counted_since: u32,
}

/// The slots of one context and direction.
#[derive(Default)]
struct Bank {
    /// For each slot after the stack's, an address that it is for. It is filled with the window around that.
    anchors: Vec<u32>,
    /// The next anchor to be replaced when there is no room.
    oldest: usize,
}

#[derive(Default)]
pub struct Windows {
    banks: [[Bank; 2]; CONTEXTS],
    filled: Vec<(u8, u8, Direction)>,
    /// The memory's count of closings when the slots were filled.
    epoch: u64,
}

impl Windows {
    /// Empties the slots if the memory has closed its windows. Quick code must not run in between.
    #[inline(always)]
    pub fn follow(&mut self, frame: &mut Frame, memory: &Memory) {
        if self.epoch != memory.window_epoch() {
            self.epoch = memory.window_epoch();
            for (context, slot, direction) in self.filled.drain(..) {
                frame.windows[usize::from(context)][usize::from(slot)][direction as usize] = Window::default();
            }
        }
    }

    /// Fills a slot for an access that the core has just made, if that was to plain RAM, and gives its number.
    /// It is `wanted` if that slot is for this window.
    pub fn fill(
        &mut self,
        frame: &mut Frame,
        cpu: &Cpu,
        bus: &mut Bus,
        access: Access,
        wanted: Option<u8>,
    ) -> Option<u8> {
        let Access { address, direction, .. } = access;
        self.follow(frame, &bus.memory);
        let mut window = bus.memory.window_at(cpu.context, direction, address)?;
        let context = usize::from(cpu.context);
        let bank = &mut self.banks[context][direction as usize];
        let slot = match bank.find(window, wanted) {
            Some(slot) if wanted.is_none_or(|wanted| wanted == slot) => slot,
            _ => {
                // The window may have grown since it was opened.
                cpu.open_window(bus, address, direction);
                window = bus.memory.window_at(cpu.context, direction, address)?;
                bank.find(window, wanted).unwrap_or_else(|| bank.add(address))
            }
        };
        let copy = Window {
            first: window.first.into(),
            limit: window.length.saturating_sub(3).into(),
            bias: window.host.wrapping_sub(window.first as usize),
        };
        let old = std::mem::replace(&mut frame.windows[context][usize::from(slot)][direction as usize], copy);
        if old.limit == 0 && copy.limit != 0 {
            self.filled.push((cpu.context, slot, direction));
        }
        let hint = usize::from(slot) * size_of::<[Window; 2]>() / 8;
        frame.hints[context][direction as usize][(address >> PAGE_BITS) as usize] = hint as u8;
        Some(slot)
    }
}

impl Bank {
    fn find(&self, window: bus::Window, wanted: Option<u8>) -> Option<u8> {
        let is_inside = |anchor: &u32| anchor.wrapping_sub(window.first) < window.length;
        match wanted {
            Some(STACK_SLOT) => wanted,
            Some(slot) if self.anchors.get(usize::from(slot) - 1).is_some_and(is_inside) => wanted,
            _ => self.anchors.iter().position(is_inside).map(|index| index as u8 + 1),
        }
    }

    fn add(&mut self, anchor: u32) -> u8 {
        if self.anchors.len() < WINDOW_SLOTS - 1 {
            self.anchors.push(anchor);
            return self.anchors.len() as u8;
        }
        let index = self.oldest;
        self.oldest = (index + 1) % self.anchors.len();
        self.anchors[index] = anchor;
        index as u8 + 1
    }
}
