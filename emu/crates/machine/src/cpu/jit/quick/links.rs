//! How blocks reach each other: direct jumps that are aimed at code as it comes and goes, and the jump tables.

use rustc_hash::FxHashMap;

use super::UnitId;
use super::frame::{Frame, JumpSlot, JumpTable};
use super::host::Site;
use crate::cpu::blocks::BlockKey;

/// A direct jump or call in the code of `from`.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: UnitId,
    pub site: Site,
    /// Where it goes while its target has no code.
    pub stub: u32,
}

/// A block that has code, or that code jumps to.
#[derive(Default)]
pub struct Target {
    /// The position of its code.
    pub code: Option<u32>,
    pub incoming: Vec<Link>,
}

#[derive(Default)]
pub struct Links {
    targets: FxHashMap<BlockKey, Target>,
    /// The jump slots that may be in use, so that clearing costs no more than filling did.
    used_slots: Vec<usize>,
}

impl Links {
    pub fn target(&mut self, key: BlockKey) -> &mut Target {
        self.targets.entry(key).or_default()
    }

    #[inline]
    pub fn add_jump(&mut self, frame: &mut Frame, table: JumpTable, address: u32, code: usize) {
        let index = table.index_of(address);
        let slot = &mut frame.jumps[index];
        if slot.code == 0 {
            self.used_slots.push(index);
        }
        *slot = JumpSlot { target: address | 1, code };
    }

    pub fn remove_jump(&mut self, frame: &mut Frame, table: JumpTable, address: u32) {
        let index = table.index_of(address);
        let slot = &mut frame.jumps[index];
        if slot.target == address | 1 {
            slot.target = JumpSlot::empty(index).target;
        }
    }

    pub fn clear(&mut self, frame: &mut Frame) {
        self.targets.clear();
        for index in self.used_slots.drain(..) {
            frame.jumps[index] = JumpSlot::empty(index);
        }
    }
}
