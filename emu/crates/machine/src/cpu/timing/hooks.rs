//! Where the run loop and the core's accesses meet the estimate. All of it does nothing unless timing is on.

use super::branches::{Prediction, Predictor};
use super::pipeline::Pipeline;
use super::tape::TAPE_SLOTS;
use super::usage::Transfer;
use super::{Maintenance, Timing};
use crate::bus::{Bus, Direction};
use crate::cpu::{Cpu, Reg};
use crate::platform::MemorySpec;

/// R0 to R3, R12, LR, the return address and the xPSR.
const FRAME_BYTES: u8 = 32;

impl Timing {
    fn owe_for_frame(&mut self, direction: Direction, address: u32) {
        let transfer = Transfer { direction, bytes: FRAME_BYTES, lanes: 1 };
        let now = self.state.now + self.state.owed.total();
        self.state.owed.data += self.memory.access(address & !3, transfer, now).cycles;
    }

    /// Since the last instruction, the core has entered exceptions and returned from some.
    fn owe_for_exceptions(&mut self, cpu: &Cpu, entries: u64, returns: u64) {
        let chained = entries.min(returns);
        self.state.owed.branch += chained * self.core.tail_chain
            + (entries - chained) * self.core.exception_entry
            + (returns - chained) * self.core.exception_return;
        if returns > chained {
            self.owe_for_frame(Direction::Read, cpu.reg(Reg::SP).wrapping_sub(FRAME_BYTES.into()));
        } else if entries > chained
            && let Some(active) = cpu.active_exceptions().last()
        {
            self.owe_for_frame(Direction::Write, active.frame);
        }
        self.state.predictor.forget_loop();
    }

    /// Takes in all that has happened between two slices.
    fn resume(&mut self, cpu: &Cpu, bus: &mut Bus) {
        // Sleep has moved the clock on.
        self.state.now += cpu.clock.cycles() - self.state.shown;
        self.state.shown = cpu.clock.cycles();
        if self.controls_of != Some(cpu.security()) {
            self.controls_of = Some(cpu.security());
            self.memory.set_controls(cpu.timing_controls());
            self.prediction = Prediction::of(self.core, &self.memory.controls);
        }
        if self.graph.is_outdated(&bus.memory) {
            self.clear_graph();
        }

        let here = (cpu.pc, cpu.it);
        let expected = match &self.detached {
            Some((position, _)) => *position,
            None => self.graph.position(self.node, self.index),
        };
        let (taken, returned) = cpu.exception_counts();
        let before = std::mem::replace(&mut self.state.exceptions, (taken, returned));
        let has_exceptions = before != (taken, returned);
        if has_exceptions {
            self.owe_for_exceptions(cpu, taken - before.0, returned - before.1);
        }
        if has_exceptions || here != expected {
            self.detached = Some((here, Pipeline::EMPTY));
        }
        if let Some((position, pipeline)) = self.detached.take() {
            self.node = self.graph.enter(position, &pipeline, &mut bus.memory);
            self.index = 0;
        }
    }
}

impl Cpu {
    pub(crate) fn start_timing(&mut self, memories: &[MemorySpec]) {
        let mut timing = Timing::new(&self.config, memories);
        timing.restart(&self.clock, self.exception_counts());
        self.timing.0 = Some(Box::new(timing));
    }

    /// Starts a slice. `event` is the next cycle at which the guest may see a change, and `limit` one at which the run
    /// is to stop. Gives the instruction count at which the slice must end.
    pub(crate) fn plan_timed_slice(&mut self, bus: &mut Bus, event: u64, limit: u64) -> Option<u64> {
        let mut timing = self.timing.0.take()?;
        timing.resume(self, bus);
        let (instructions, cycles) = (self.clock.instructions, self.clock.cycles());
        timing.event = event.max(cycles + 1);
        let state = &mut timing.state;
        let next_start = state.now + state.owed.total();
        if state.plan.is_over(instructions, cycles, event) {
            state.plan.renew(instructions, state.spent.total(), next_start, timing.event);
        }
        let end = state.plan.look_at.min(instructions + state.plan.steps_within(limit.saturating_sub(next_start)));
        self.timing.0 = Some(timing);
        Some(end)
    }

    /// To be called when the deadline is set, before any instruction runs.
    #[inline]
    pub(crate) fn open_tape(&mut self) {
        if let Some(timing) = &mut self.timing.0 {
            self.deadline = self.deadline.min(self.clock.instructions + TAPE_SLOTS);
            timing.tape.end = self.deadline;
            timing.replayed = self.clock.instructions;
        }
    }

    /// Brings the clock up to the instructions that have completed. How often this is done changes nothing.
    #[inline]
    pub(crate) fn catch_up(&mut self, bus: &mut Bus) {
        if self.timing.is_on() {
            self.replay_tape(bus);
        }
    }

    #[inline(never)]
    fn replay_tape(&mut self, bus: &mut Bus) {
        let Some(timing) = &mut self.timing.0 else { return };
        if timing.replayed < self.clock.instructions {
            timing.replay(self.clock.instructions, self.pc, &mut bus.memory);
            timing.state.shown = timing.state.plan.shown(self.clock.instructions, timing.state.now);
            self.clock.set_cycles(timing.state.shown);
        }
    }

    /// The core is about to access a device or one of its own registers, which may tell the time.
    #[inline]
    pub(crate) fn show_true_time(&mut self, bus: &mut Bus) {
        if self.timing.is_on() {
            self.look_at_time(bus);
        }
    }

    #[inline(never)]
    fn look_at_time(&mut self, bus: &mut Bus) {
        self.replay_tape(bus);
        let Some(timing) = &mut self.timing.0 else { return };
        let state = &mut timing.state;
        if state.plan.look_early(self.clock.instructions, state.now) {
            state.now += self.clock.cycles() - state.shown;
            state.shown = state.now;
            self.clock.set_cycles(state.now);
            bus.wake_due_devices(state.now);
            self.end_slice();
        }
    }

    /// CCR or the MPU has been written, or those of the other security state apply. That takes effect from the next instruction.
    #[inline]
    pub(crate) fn note_new_controls(&mut self) {
        if let Some(timing) = &mut self.timing.0 {
            timing.controls_of = None;
            self.end_slice();
        }
    }

    #[inline]
    pub(crate) fn maintain_timed_cache(&mut self, operation: impl FnOnce() -> Option<Maintenance>) {
        if let Some(timing) = &mut self.timing.0
            && let Some(operation) = operation()
        {
            timing.memory.maintain(operation);
        }
    }

    /// The totals go on through a reset.
    pub(crate) fn reset_timing(&mut self) {
        if let Some(timing) = &mut self.timing.0 {
            timing.state.exceptions = (0, 0);
            timing.state.predictor = Predictor::default();
            timing.memory.empty_caches();
            timing.controls_of = None;
            timing.detached = Some(((self.pc, self.it), Pipeline::EMPTY));
        }
    }
}
