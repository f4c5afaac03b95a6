//! What observers can ask of the core, in place of the steps that a Cortex-M gives them.

use super::{AArch64, Store, TakenException};
use crate::machine::Stop;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The instruction at this waypoint is next.
    Waypoint(u32),
    /// So many instructions have just run.
    SliceEnded { instructions: u64 },
}

impl AArch64 {
    pub fn set_waypoint(&mut self, address: u32, is_wanted: bool) -> Result<(), Stop> {
        if is_wanted {
            self.waypoints.insert(address);
        } else {
            self.waypoints.remove(&address);
        }
        self.update_breakpoint(address)
    }

    /// Starts or ends the record of stores, which makes every access slow.
    pub fn record_stores(&mut self, on: bool) -> Result<(), Stop> {
        Ok(self.engine.record_stores(on)?)
    }

    /// The stores of the slice that has just ended.
    pub fn take_stores(&mut self) -> Vec<Store> {
        self.engine.take_stores()
    }

    /// Makes a slice end before a block if the stack pointer is below `floor`.
    pub fn set_stack_floor(&mut self, floor: Option<u64>) {
        self.engine.set_stack_floor(floor);
    }

    /// The address of the last instruction of the block that started last.
    pub fn last_run(&self) -> u64 {
        self.engine.last_run()
    }

    /// Whether that block moved the stack pointer, and by arithmetic on its old value.
    pub fn stack_grew(&self) -> bool {
        self.engine.stack_grew()
    }

    /// The first exception that has not been returned from. A fault displaces any other kind.
    pub fn unreturned_exception(&self) -> Option<TakenException> {
        self.unreturned
    }
}
