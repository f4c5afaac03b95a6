//! What the run loop does otherwise when a Cortex-M's cycles are estimated.

use emu_base::Error;

use super::{CortexM, Machine, Observers, TimeSlice};
use crate::bus::Bus;
use crate::cpu::timing::{Lap, Timing};
use crate::platform::MemorySpec;

/// A pipeline that issues in pairs can take more than one turn of a loop to come round.
const MOST_TURNS_IN_A_LAP: u64 = 4;

impl Machine {
    /// From now on virtual time advances by estimated cycles. `memories` must be those of the bus.
    pub fn estimate_cycles(&mut self, memories: &[MemorySpec]) -> Result<(), Error> {
        let Some(cpu) = self.core.cpu_mut() else {
            let problem = "cycles are estimated only for the Cortex-M55 and M85, and this core is an AArch64 one";
            return Err(Error::usage(problem, "run it without CPU timing"));
        };
        cpu.start_timing(memories);
        Ok(())
    }

    /// The estimate, if one is made.
    pub fn timing(&self) -> Option<&Timing> {
        self.core.cpu()?.timing.get()
    }
}

impl CortexM {
    /// The core repeats itself every `period` instructions, and can do so until the cycle `until`.
    pub(super) fn skip_timed_loop(
        &mut self,
        period: u64,
        until: u64,
        slice: TimeSlice,
        bus: &mut Bus,
        observers: Observers,
    ) {
        let measured = self.measure_lap(period, until.min(slice.last_cycle), slice, bus, observers);
        self.close_batch(observers);
        let Some((lap, laps)) = measured else { return };
        let laps = laps.min(slice.limit.saturating_sub(self.cpu.clock.instructions + 1) / lap.instructions());
        if laps < 2 {
            return;
        }
        self.cpu.begin_laps(&lap, laps);
        self.run_idle_turn(laps, lap.instructions(), bus, observers);
        self.cpu.skip_laps(&lap, laps - 1);
        bus.host.idle(laps * lap.cycles(), self.cpu.clock.hz());
    }

    /// Runs turns until the estimate comes round too. Gives them, and how often they can be repeated.
    fn measure_lap(
        &mut self,
        period: u64,
        until: u64,
        slice: TimeSlice,
        bus: &mut Bus,
        observers: Observers,
    ) -> Option<(Lap, u64)> {
        let mut lap = Lap::start(self.cpu.timing.get()?);
        for _ in 0..MOST_TURNS_IN_A_LAP {
            for _ in 0..period {
                self.cpu.deadline = self.cpu.clock.instructions + 1;
                if self.cpu.deadline >= slice.end() || bus.signals.attention || self.cpu.is_self_debugged() {
                    return None;
                }
                // The next slice meets a trap again.
                self.run_stepping(false, bus, observers).ok()?;
                if self.cpu.has_ended_slice() {
                    return None;
                }
                lap.note_step(self.cpu.timing.get()?);
            }
            if let Some(laps) = lap.repeats_before(until, self.cpu.timing.get()?) {
                return Some((lap, laps));
            }
        }
        None
    }
}
