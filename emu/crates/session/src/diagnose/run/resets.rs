//! Notices a system that resets for ever in the same way.
//!
//! If two resets find the same state in all that outlives them, what happened between them will happen for ever. One
//! reset is kept to compare the next few with, and replaced whenever the number of resets has doubled. Firmware that
//! counts its boots never repeats itself like that, so it is given a great many.

use emu_base::finding::{Code, Finding};
use emu_machine::bus::{Bus, ResetCause};
use emu_machine::cpu::Cpu;
use emu_machine::machine::Stop;
use serde::{Deserialize, Serialize};

use super::{fault, giving_up};
use crate::diagnose::backtrace::WithBacktrace;
use crate::diagnose::firmware::FirmwareInfo;

/// The first reset that is kept. Secure boot takes a handful to provision a chip.
const FIRST_KEPT: u64 = 8;
/// How many resets are compared with each that is kept, since each comparison reads all memory.
const COMPARISONS: u64 = 4;
/// How often in a row the system may reset from one place although its memory changes.
const MAX_RESETS_FROM_ONE_PLACE: u64 = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ResetLoops {
    resets: u64,
    /// The number of the reset that is kept, and the digest of its state.
    kept: Option<(u64, u64)>,
    /// What caused the latest reset and where, and how often in a row that was the same.
    latest: Option<(ResetCause, u32)>,
    repeats: u64,
}

impl ResetLoops {
    /// The system is about to reset.
    pub fn note_reset(&mut self, cause: ResetCause, firmware: &FirmwareInfo, cpu: &Cpu, bus: &mut Bus) {
        // A fault whose handler resets has an explanation of its own.
        if bus.signals.is_allowed(Code::ResetLoop) || !fault::unhandled(cpu).is_empty() && !cause.is_watchdog() {
            return;
        }
        self.resets = self.resets.saturating_add(1);
        // A watchdog strikes wherever the core happens to be.
        let place = Some((cause, if cause.is_watchdog() { 0 } else { cpu.pc }));
        self.repeats = if place == self.latest { self.repeats.saturating_add(1) } else { 1 };
        self.latest = place;
        let evidence = match self.period(bus) {
            Some(1) => "each boot leaves memory exactly as the one before did".to_owned(),
            Some(period) => format!("every {period} boots, memory is exactly as it was"),
            None if self.repeats == MAX_RESETS_FROM_ONE_PLACE => {
                format!("memory changes, but it has reset in this way {MAX_RESETS_FROM_ONE_PLACE} times in a row")
            }
            None => return,
        };
        let place = if cause.is_watchdog() { cpu.pc } else { cpu.pc.wrapping_sub(2) };
        let message = format!("the system resets for ever: {} resets it in {}", cause.agent(), firmware.code(place));
        let mut finding = Finding::error(Code::ResetLoop, message).note(evidence);
        if let Some(fault) = fault::explain(firmware, cpu, bus, fault::unhandled(cpu), "") {
            finding.notes.push(format!("it is handling a fault: {}", fault.message));
        }
        finding.notes.extend(giving_up::find(firmware, cpu, &bus.memory).map(|surrender| surrender.message));
        bus.signals.report(finding.traced(firmware, cpu, &bus.memory));
        bus.signals.request_stop(Stop::Resetting);
    }

    /// After how many resets the state has come round, if it has.
    fn period(&mut self, bus: &Bus) -> Option<u64> {
        if self.resets >= FIRST_KEPT && self.resets.is_power_of_two() {
            self.kept = Some((self.resets, bus.lasting_state()));
            return None;
        }
        let (number, digest) = self.kept?;
        let period = self.resets.checked_sub(number)?;
        (period <= COMPARISONS && bus.lasting_state() == digest).then_some(period)
    }
}
