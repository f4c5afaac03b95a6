//! Watchpoints, and pauses before faults, for a debugger.

use std::ops::Range;

use super::AArch64;
use super::engine::PAGE;
use super::system::{AccessType, Exception};
use crate::machine::Stop;

#[derive(Clone)]
pub struct Watchpoint {
    pub range: Range<u64>,
    pub on_read: bool,
    pub on_write: bool,
}

impl Watchpoint {
    fn overlaps(&self, start: u64, bytes: u64) -> bool {
        start < self.range.end && self.range.start < start.saturating_add(bytes)
    }
}

/// Why the run has paused. The access or the fault is still to come.
#[derive(Clone, Copy)]
pub enum DebugEvent {
    Watchpoint { index: usize, address: u64 },
    Fault(Exception),
}

#[derive(Default)]
pub(super) struct DebugState {
    watchpoints: Vec<Watchpoint>,
    /// Unicorn may use a page that has a watchpoint, for one instruction only.
    pub has_mapped_watched_page: bool,
    event: Option<DebugEvent>,
    /// The fault that was last reported, with its instruction count and address. It is then let through.
    reported_fault: Option<(Exception, u64, u64)>,
}

impl AArch64 {
    /// Has runs pause before these accesses, and before faults.
    pub fn attach_debugger(&mut self, watchpoints: Vec<Watchpoint>) {
        self.system.mapping_changed |= !watchpoints.is_empty();
        self.debug.get_or_insert_default().watchpoints = watchpoints;
    }

    pub fn detach_debugger(&mut self) {
        self.debug = None;
    }

    pub fn take_debug_event(&mut self) -> Option<DebugEvent> {
        self.debug.as_mut()?.event.take()
    }

    /// To be called before the instruction at the PC gets to use `page`.
    pub(super) fn check_watchpoints(&mut self, page: u64, access: AccessType) -> Result<(), Stop> {
        if self.debug.is_none() || access == AccessType::Fetch {
            return Ok(());
        }
        let transfer = self.transfer();
        let debug = self.debug.get_or_insert_default();
        debug.has_mapped_watched_page |= debug.watchpoints.iter().any(|point| point.overlaps(page, PAGE));
        let Some(transfer) = transfer else { return Ok(()) };
        let is_hit = |point: &Watchpoint| {
            let is_of_this_kind = if access == AccessType::Read { point.on_read } else { point.on_write };
            is_of_this_kind && point.overlaps(transfer.address, transfer.bytes.into())
        };
        let Some(index) = debug.watchpoints.iter().position(is_hit) else { return Ok(()) };
        let address = transfer.address.max(debug.watchpoints[index].range.start);
        debug.event = Some(DebugEvent::Watchpoint { index, address });
        Err(Stop::Paused)
    }

    /// The one instruction has run.
    pub(super) fn unmap_watched_page(&mut self) {
        if let Some(debug) = &mut self.debug {
            debug.has_mapped_watched_page = false;
            self.system.mapping_changed = true;
        }
    }

    /// To be called before the exception is taken.
    pub(super) fn announce_fault(&mut self, exception: Exception) -> Result<(), Stop> {
        let fault = Some((exception, self.clock.instructions, self.pc));
        let Some(debug) = &mut self.debug else { return Ok(()) };
        if !exception.is_fault() || debug.reported_fault == fault {
            return Ok(());
        }
        debug.reported_fault = fault;
        debug.event = Some(DebugEvent::Fault(exception));
        Err(Stop::Paused)
    }
}
