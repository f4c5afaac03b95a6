//! The run loop of both cores: slices of instructions, with timers, exceptions, limits and observers in between.

use super::core::with_processor;
use super::{Core, CortexM, Goal, Limits, Machine, Observers, Processor, Stop, TimeSlice};
use crate::Clock;
use crate::bus::Event;
use crate::clock::END_OF_TIME;
use crate::cpu::system::Activity;

/// Cycles between looks at the host's clock, and between observers' ticks.
pub(super) const TICK: u64 = 1 << 20;

/// The limits and the goal of a run, in the form that is quickest to check.
struct Bounds<'a> {
    limits: &'a Limits,
    /// The earliest instruction count and the earliest cycle at which the run stops.
    instructions: u64,
    cycles: u64,
}

impl<'a> Bounds<'a> {
    fn of(limits: &'a Limits) -> Self {
        let mut instructions = limits.instructions.unwrap_or(u64::MAX);
        let mut cycles = limits.cycles.unwrap_or(u64::MAX).min(END_OF_TIME);
        match limits.goal {
            Some(Goal::Instructions(goal)) => instructions = instructions.min(goal),
            Some(Goal::Cycles(goal)) => cycles = cycles.min(goal),
            None => {}
        }
        Self { limits, instructions, cycles }
    }

    #[inline]
    fn check(&self, clock: &Clock) -> Result<(), Stop> {
        if clock.instructions < self.instructions && clock.cycles() < self.cycles {
            return Ok(());
        }
        Err(match self.limits.goal {
            Some(Goal::Instructions(goal)) if clock.instructions >= goal => Stop::Arrived,
            Some(Goal::Cycles(goal)) if clock.cycles() >= goal => Stop::Arrived,
            _ if clock.instructions >= self.instructions => Stop::InstructionLimit,
            _ => Stop::CycleLimit,
        })
    }
}

impl Machine {
    /// Runs until something stops it. It can be called again, and then passes a breakpoint that it stands on.
    pub fn run(&mut self, limits: &Limits, observers: Observers) -> Stop {
        self.bus.signals.observed = !observers.is_empty();
        self.bus.host.cutoff = limits.cutoff.clone();
        if let Some(Goal::Cycles(cycle)) = limits.goal {
            self.bus.set_alarm(Some(cycle));
        }
        let Err(stop) = self.run_slices(&Bounds::of(limits), observers);
        self.bus.set_alarm(None);
        stop
    }

    fn run_slices(&mut self, bounds: &Bounds, observers: Observers) -> Result<std::convert::Infallible, Stop> {
        with_processor!(&mut self.core, core => core.begin_run(&self.bus))?;
        let start = (self.clock().instructions, self.core.pc());
        loop {
            self.settle(bounds, observers)?;
            let clock = *self.clock();
            // Whatever is due, a slice has an instruction.
            let count_at = |cycle| clock.instructions_at(cycle).max(clock.instructions + 1);
            let event = self.next_event();
            let mut slice = TimeSlice {
                event: event.map_or(u64::MAX, count_at),
                limit: bounds.instructions.min(count_at(bounds.cycles)),
                tick: count_at(self.next_tick),
                last_cycle: bounds.cycles,
                is_resuming: (clock.instructions, self.core.pc()) == start,
            };
            if let Some(CortexM { cpu, .. }) = self.core.cortex_m_mut()
                && cpu.timing.is_on()
            {
                let event = event.unwrap_or(u64::MAX).min(self.next_tick);
                let end = cpu.plan_timed_slice(&mut self.bus, event, bounds.cycles).unwrap_or(slice.event);
                slice = TimeSlice { event: end, limit: bounds.instructions, tick: u64::MAX, ..slice };
            }
            with_processor!(&mut self.core, core => core.run_slice(slice, &mut self.bus, observers))?;
        }
    }

    /// Does all that is due before the next instruction, sleep included.
    #[inline]
    fn settle(&mut self, bounds: &Bounds, observers: Observers) -> Result<(), Stop> {
        loop {
            self.bus.wake_due_devices(self.core.clock().cycles());
            self.handle_signals(observers)?;
            let activity = with_processor!(&mut self.core, core => core.service(&mut self.bus))?;
            if self.clock().cycles() >= self.next_tick {
                self.tick(observers);
            }
            if self.bus.signals.attention {
                continue;
            }
            if activity == Activity::LockedUp {
                return Err(Stop::Lockup);
            }
            bounds.check(self.clock())?;
            if activity == Activity::Running {
                return Ok(());
            }
            let wake = self.next_event().ok_or(Stop::Asleep)?;
            self.sleep_until(wake.min(bounds.cycles));
        }
    }

    fn sleep_until(&mut self, cycle: u64) {
        let clock = with_processor!(&mut self.core, core => core.clock_mut());
        let cycles = cycle.saturating_sub(clock.cycles()).max(1);
        clock.pass(cycles);
        self.bus.host.idle(cycles, clock.hz());
        self.bus.signals.emit(Event::Slept { cycles });
    }

    #[inline]
    fn handle_signals(&mut self, observers: Observers) -> Result<(), Stop> {
        while std::mem::take(&mut self.bus.signals.attention) {
            if std::mem::take(&mut self.bus.signals.reset_requested) {
                self.bus.signals.emit(Event::ResetRequested(self.bus.signals.reset_cause));
                self.deliver_events(observers);
                self.reset();
            }
            if !self.bus.signals.line_changes.is_empty() {
                self.deliver_line_changes();
            }
            self.deliver_events(observers);
        }
        if let Some(error) = self.bus.memory.host_failure.take() {
            return Err(Stop::HostFailure(error));
        }
        self.bus.signals.stop.take().map_or(Ok(()), Err)
    }

    fn deliver_line_changes(&mut self) {
        for index in 0..self.bus.signals.line_changes.len() {
            let (exception, level) = self.bus.signals.line_changes[index];
            with_processor!(&mut self.core, core => core.set_interrupt_line(exception, level, &mut self.bus));
        }
        self.bus.signals.line_changes.clear();
    }

    #[inline]
    fn deliver_events(&mut self, observers: Observers) {
        let mut events = std::mem::take(&mut self.bus.signals.events);
        for event in events.drain(..) {
            for observer in observers.iter_mut() {
                observer.event(&event, &self.core, &mut self.bus);
            }
        }
        if self.bus.signals.events.is_empty() {
            // Keeps the allocation: every exception is two events.
            self.bus.signals.events = events;
        }
    }

    fn tick(&mut self, observers: Observers) {
        self.next_tick = (self.clock().cycles() / TICK + 1) * TICK;
        if let Err(stop) = self.bus.host.flush() {
            self.bus.signals.request_stop(stop);
        }
        for observer in observers.iter_mut() {
            observer.tick(&self.core, &mut self.bus);
        }
        if let Err(reason) = self.bus.host.cutoff.check() {
            self.bus.signals.request_stop(reason.into());
        }
    }

    /// The cycle at which a device or one of the core's timers next does something.
    #[inline]
    fn next_event(&self) -> Option<u64> {
        let timer = with_processor!(&self.core, core => core.next_timer_event());
        self.bus.next_wake().into_iter().chain(timer).min()
    }
}
