//! Watchpoints, and pauses before faults, for a debugger.

use std::ops::Range;

use gdbstub::common::Signal;
use gdbstub::target::ext::breakpoints::WatchKind;

use super::Core;
use super::engine::PAGE;
use super::system::{Access, Exception};
use crate::bus::Bus;
use crate::diagnose::Firmware;
use crate::diagnostic::Diagnostic;
use crate::stop::Stop;

/// What the core does on a debugger's behalf. It pauses the run to report.
#[derive(Default)]
pub struct Lookout {
    watchpoints: Vec<(Range<u64>, WatchKind)>,
    /// A page with a watchpoint has been lent, for one instruction only.
    pub has_lent_watched_page: bool,
    sighting: Option<Sighting>,
    /// The fault that was last reported, with its instruction count and address. It is then let through.
    fault: Option<(Exception, u64, u64)>,
}

/// Why the lookout has paused the run. The access or the fault is still to come.
#[derive(Clone, Copy)]
pub enum Sighting {
    Watchpoint(WatchKind, u64),
    Fault(Signal),
}

impl Core {
    /// Has runs pause before these accesses, and before faults.
    pub fn post_lookout(&mut self, watchpoints: &[(Range<u64>, WatchKind)]) {
        self.lookout.get_or_insert_default().watchpoints = watchpoints.to_vec();
        self.system.mapping_changed |= !watchpoints.is_empty();
    }

    pub fn dismiss_lookout(&mut self) {
        self.lookout = None;
    }

    pub fn take_sighting(&mut self) -> Option<Sighting> {
        self.lookout.as_mut()?.sighting.take()
    }

    pub fn explain_sighted_fault(&self, firmware: &Firmware, bus: &Bus) -> Option<Diagnostic> {
        let (exception, ..) = self.lookout.as_ref()?.fault?;
        Some(self.explain_coming(exception, firmware, bus))
    }

    /// To be called before the instruction at the PC gets to use `page`.
    pub(super) fn heed_watchpoints(&mut self, page: u64, access: Access) -> Result<(), Stop> {
        let Some(transfer) = self.lookout.as_ref().filter(|_| access != Access::Fetch).map(|_| self.transfer()) else {
            return Ok(());
        };
        let lookout = self.lookout.get_or_insert_default();
        let overlaps =
            |range: &Range<u64>, start: u64, bytes| start < range.end && range.start < start.saturating_add(bytes);
        lookout.has_lent_watched_page |= lookout.watchpoints.iter().any(|(range, _)| overlaps(range, page, PAGE));
        let unwatched = if access == Access::Read { WatchKind::Write } else { WatchKind::Read };
        lookout.sighting = transfer.and_then(|transfer| {
            let mut points = lookout.watchpoints.iter().filter(|(_, kind)| *kind != unwatched);
            let (range, kind) = points.find(|(range, _)| overlaps(range, transfer.address, transfer.bytes.into()))?;
            Some(Sighting::Watchpoint(*kind, transfer.address.max(range.start)))
        });
        lookout.sighting.map_or(Ok(()), |_| Err(Stop::Paused))
    }

    /// To be called before the exception is taken.
    pub(super) fn announce_fault(&mut self, exception: Exception) -> Result<(), Stop> {
        let fault = Some((exception, self.time.instructions, self.pc));
        let is_news = |lookout: &&mut Lookout| exception.is_fault() && lookout.fault != fault;
        let Some(lookout) = self.lookout.as_mut().filter(is_news) else { return Ok(()) };
        let signal = match exception {
            Exception::Abort { .. } => Signal::SIGSEGV,
            Exception::MisalignedPc => Signal::SIGBUS,
            Exception::Breakpoint(_) => Signal::SIGTRAP,
            _ => Signal::SIGILL,
        };
        (lookout.fault, lookout.sighting) = (fault, Some(Sighting::Fault(signal)));
        Err(Stop::Paused)
    }
}
