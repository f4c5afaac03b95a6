//! The run loop: slices of instructions, with timers, exceptions, limits and observers in between.

use super::idle::Probe;
use super::{Limits, Machine, Observer, Step};
use crate::bus::{Bus, Event};
use crate::cpu::blocks::{Insn, fetch};
use crate::cpu::isa::{Site, find_encoding};
use crate::cpu::system::Activity;
use crate::cpu::{Cpu, Trap};
use crate::semihosting;
use crate::stop::Stop;

/// Cycles between looks at the host's clock, and between observers' ticks.
const TICK: u64 = 1 << 20;

type Observers<'a, 'b> = &'a mut [&'b mut dyn Observer];

impl Machine {
    /// Runs until something stops it. It can be called again, and then passes a breakpoint that it stands on.
    pub fn run(&mut self, limits: &Limits, observers: Observers) -> Stop {
        self.bus.signals.observed = !observers.is_empty();
        let start = (self.cpu.instructions, self.cpu.pc);
        loop {
            if let Err(stop) = self.settle(limits, observers).and_then(|()| self.run_slice(limits, observers, start)) {
                return stop;
            }
        }
    }

    /// Does all that is due before the next instruction, sleep included.
    fn settle(&mut self, limits: &Limits, observers: Observers) -> Result<(), Stop> {
        loop {
            self.bus.wake_due_devices(self.cpu.now());
            self.heed_signals(observers)?;
            let activity = self.cpu.service(&mut self.bus);
            if self.cpu.now() >= self.next_tick {
                self.tick(limits, observers);
            }
            if self.bus.signals.attention {
                continue;
            }
            if activity == Activity::LockedUp {
                return Err(Stop::Lockup);
            } else if limits.instructions.is_some_and(|limit| self.cpu.instructions >= limit) {
                return Err(Stop::InstructionLimit);
            } else if limits.cycles.is_some_and(|limit| self.cpu.now() >= limit) {
                return Err(Stop::CycleLimit);
            } else if activity == Activity::Running {
                return Ok(());
            }
            let wake = self.next_event().ok_or(Stop::Asleep)?.min(limits.cycles.unwrap_or(u64::MAX));
            let cycles = wake.saturating_sub(self.cpu.now()).max(1);
            self.cpu.slept_cycles += cycles;
            self.bus.host.idle(cycles, self.cpu.config.clock_hz);
            self.bus.signals.emit(Event::Slept { cycles });
        }
    }

    fn heed_signals(&mut self, observers: Observers) -> Result<(), Stop> {
        while std::mem::take(&mut self.bus.signals.attention) {
            if std::mem::take(&mut self.bus.signals.reset_requested) {
                self.reset();
            }
            for (exception, level) in self.bus.signals.line_changes.drain(..) {
                self.cpu.set_interrupt_line(exception, level);
            }
            let mut events = std::mem::take(&mut self.bus.signals.events);
            for event in events.drain(..) {
                observers.iter_mut().for_each(|observer| observer.event(&event, &self.cpu, &mut self.bus));
            }
            if self.bus.signals.events.is_empty() {
                // Keeps the allocation: every exception is two events.
                self.bus.signals.events = events;
            }
        }
        let host_failure = self.bus.memory.host_failure.take().map(Stop::HostFailure);
        host_failure.or_else(|| self.bus.signals.stop.take()).map_or(Ok(()), Err)
    }

    fn tick(&mut self, limits: &Limits, observers: Observers) {
        self.next_tick = (self.cpu.now() / TICK + 1) * TICK;
        if let Err(stop) = self.bus.host.flush() {
            self.bus.signals.request_stop(stop);
        }
        observers.iter_mut().for_each(|observer| observer.tick(&self.cpu, &mut self.bus));
        limits.cutoff.reached().into_iter().for_each(|stop| self.bus.signals.request_stop(stop));
    }

    /// When a device or one of the core's timers next does something.
    fn next_event(&self) -> Option<u64> {
        self.bus.next_wake().into_iter().chain(self.cpu.next_system_event()).min()
    }

    /// The instruction count at which an event or a limit is due.
    fn horizon(&self, limits: &Limits) -> u64 {
        let time = self.next_event().into_iter().chain(limits.cycles).min();
        let count = time.map(|time| time.saturating_sub(self.cpu.slept_cycles).max(self.cpu.instructions + 1));
        count.into_iter().chain(limits.instructions).min().unwrap_or(u64::MAX)
    }

    fn run_slice(&mut self, limits: &Limits, observers: Observers, start: (u64, u32)) -> Result<(), Stop> {
        let stepping = observers.iter().any(|observer| observer.wants_steps());
        let horizon = self.horizon(limits).min(self.next_tick - self.cpu.slept_cycles);
        let resuming =
            (self.cpu.instructions, self.cpu.pc) == start && self.executor.blocks.has_breakpoint(self.cpu.pc);
        let mut probe = self.idle.is_due(&self.cpu).then(|| Probe::new(&self.cpu));
        self.cpu.deadline = horizon.min(self.idle.slice_end(&self.cpu));
        self.open_batch();
        let outcome = if stepping || resuming || probe.is_some() {
            if !stepping && probe.is_none() {
                self.cpu.deadline = self.cpu.instructions + 1;
            }
            self.cpu.access_log = Some(Vec::new());
            let steppers = &mut steppers(observers);
            let outcome =
                self.executor.run_stepping(&mut self.cpu, &mut self.bus, resuming, |insn, executed, cpu, bus| {
                    if let Some(probe) = &mut probe {
                        probe.step(cpu, bus);
                    }
                    report_step(insn, executed, cpu, bus, steppers);
                });
            self.cpu.access_log = None;
            outcome
        } else {
            self.executor.run(&mut self.cpu, &mut self.bus)
        };
        self.close_batch(observers);
        if let Some(probe) = probe {
            let period = probe.period().filter(|_| outcome.is_ok());
            self.idle.note_probe(&self.cpu, period.is_some());
            if let Some(period) = period {
                self.skip_idle_loop(period, probe.steady_until, limits, observers)?;
            }
        }
        outcome.or_else(|trap| self.handle_trap(trap, observers))
    }

    /// The core repeats itself every `period` instructions, so whole turns can be counted without running them.
    fn skip_idle_loop(
        &mut self,
        period: u64,
        steady_until: Option<u64>,
        limits: &Limits,
        observers: Observers,
    ) -> Result<(), Stop> {
        self.next_event().or(steady_until).ok_or(Stop::Spinning)?;
        if !observers.iter().any(|observer| observer.counts_steps()) {
            let change = steady_until.map_or(u64::MAX, |time| time.saturating_sub(self.cpu.slept_cycles));
            let turns = self.horizon(limits).min(change).saturating_sub(self.cpu.instructions + 1) / period;
            self.count_idle_turns(turns, period, observers);
            self.bus.host.idle(turns * period, self.cpu.config.clock_hz);
        }
        Ok(())
    }

    fn handle_trap(&mut self, trap: Trap, observers: Observers) -> Result<(), Stop> {
        let (cpu, bus) = (&mut self.cpu, &mut self.bus);
        match trap {
            Trap::Fault(fault) => cpu.raise(bus, fault),
            Trap::HostBreakpoint => return Err(Stop::Breakpoint),
            Trap::BreakInstruction(code) => match fetch(&bus.memory, cpu.pc, cpu.it) {
                Ok(insn) if code == semihosting::BKPT && bus.host.semihosting.is_some() => {
                    let answer = semihosting::call(bus, cpu.r[0], cpu.r[1], cpu.now(), cpu.config.clock_hz);
                    bus.signals.take_cutoff()?;
                    (cpu.r[0], cpu.next_pc) = (answer, insn.next_address());
                    cpu.retire(insn.it_after);
                    report_step(&insn, true, cpu, bus, &mut steppers(observers));
                    // What follows an exit is never entered.
                    if let Some(flow) =
                        cpu.flow.as_ref().filter(|_| !matches!(bus.signals.stop, Some(Stop::Exit { .. })))
                    {
                        cpu.record_instruction(flow, &insn, cpu.r[13]);
                    }
                    self.close_batch(observers);
                }
                _ => cpu.raise_debug_event(bus),
            },
            Trap::Unmodelled => {
                let word = fetch(&bus.memory, cpu.pc, cpu.it).map_or(0, |insn| insn.word);
                let name = find_encoding(word, Site::default()).map_or("?", |(row, _)| row.name);
                return Err(Stop::Unmodelled(format!("the instruction `{name}` ({word:#x}) at {:#010x}", cpu.pc)));
            }
        }
        Ok(())
    }
}

/// The observers that want steps now.
fn steppers<'a>(observers: Observers<'a, '_>) -> Vec<&'a mut dyn Observer> {
    observers.iter_mut().filter(|observer| observer.wants_steps()).map(|observer| &mut **observer as _).collect()
}

#[inline(always)]
fn report_step(insn: &Insn, executed: bool, cpu: &mut Cpu, bus: &mut Bus, steppers: Observers) {
    let accesses = cpu.access_log.as_deref().unwrap_or_default();
    let step = Step { address: insn.address, word: insn.word, op: &insn.op, executed, accesses };
    for observer in steppers {
        observer.step(&step, cpu, bus);
    }
    if let Some(log) = &mut cpu.access_log {
        log.clear();
    }
    cpu.heed_bus(bus);
}
