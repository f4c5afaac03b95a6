//! A Cortex-M as the run loop drives it: its engines, the search for idle loops, and what is done about a trap.

use std::collections::BTreeSet;

use emu_base::Error;
use emu_isa::{Insn, Reg, Site, find_encoding};

use super::flow::{Flow, MAX_SLICE};
use super::idle::{Found, IdleLoop, IdleSearch, SHORTEST_INTERVAL};
use super::{Engine, Observer, Observers, Processor, Step, Stop, TimeSlice, polling};
use crate::bus::{Bus, Event};
use crate::cpu::blocks::fetch;
use crate::cpu::system::Activity;
use crate::cpu::{CoreConfig, Cpu, Executor, Trap};
use crate::{Clock, semihosting};

/// Few instructions make more accesses than this.
const USUAL_ACCESSES: usize = 32;

pub struct CortexM {
    pub(crate) cpu: Cpu,
    pub(super) executor: Executor,
    pub(super) idle: IdleSearch,
    /// The blocks have a breakpoint for each of these and for each waypoint.
    breakpoints: BTreeSet<u32>,
    waypoints: BTreeSet<u32>,
}

impl Processor for CortexM {
    #[inline]
    fn clock(&self) -> &Clock {
        &self.cpu.clock
    }

    fn clock_mut(&mut self) -> &mut Clock {
        &mut self.cpu.clock
    }

    #[inline]
    fn pc(&self) -> u64 {
        self.cpu.pc.into()
    }

    fn reset(&mut self, bus: &mut Bus) {
        if let Some(table) = bus.signals.core_pins.init_svtor {
            self.cpu.config.init_svtor = table;
        }
        self.cpu.reset(bus);
        self.idle.forget_probe();
    }

    fn set_interrupt_line(&mut self, exception: u16, level: bool, _bus: &mut Bus) {
        self.cpu.set_interrupt_line(exception, level);
    }

    #[inline]
    fn service(&mut self, bus: &mut Bus) -> Result<Activity, Stop> {
        Ok(self.cpu.service(bus))
    }

    #[inline]
    fn next_timer_event(&self) -> Option<u64> {
        self.cpu.next_system_event()
    }

    #[inline]
    fn run_slice(&mut self, slice: TimeSlice, bus: &mut Bus, observers: Observers) -> Result<(), Stop> {
        let passes_breakpoint = slice.is_resuming && self.breakpoints.contains(&self.cpu.pc);
        if passes_breakpoint {
            self.pass_waypoint(bus);
            // The turns of a loop with a breakpoint in it must not be skipped.
            self.idle.forget_probe();
        }
        let idle_end = self.idle.begin_slice(&self.cpu, slice.event.min(slice.tick));
        self.cpu.deadline = slice.end().min(slice.tick).min(idle_end);
        self.open_batch();
        let is_debugged = self.cpu.begin_debug_steps();
        let outcome =
            if is_debugged || self.idle.is_probing() || observers.iter().any(|observer| observer.wants_steps()) {
                self.run_stepping(passes_breakpoint, bus, observers)
            } else if passes_breakpoint {
                self.cpu.deadline = self.cpu.clock.instructions + 1;
                self.run_stepping(passes_breakpoint, bus, observers)
            } else {
                self.executor.run(&mut self.cpu, bus)
            };
        self.close_batch(observers);
        match self.idle.end_slice(&self.cpu, outcome) {
            Some(Found::Idle(idle_loop)) => self.skip_idle_loop(idle_loop, slice, bus, observers)?,
            Some(Found::CounterRead) if !is_debugged => self.skip_polling_loop(slice, bus, observers),
            Some(Found::CounterRead) | None => {}
        }
        outcome.or_else(|trap| self.handle_trap(trap, bus, observers))
    }

    fn set_breakpoints(&mut self, addresses: BTreeSet<u32>, bus: &Bus) {
        if !addresses.is_subset(&self.breakpoints) {
            self.idle.forget_probe();
        }
        self.breakpoints = addresses;
        self.mark_blocks(bus);
    }

    fn record_flow(&mut self, flow: Box<Flow>) {
        // What has been compiled so far records nothing, or into another flow.
        self.executor.blocks.clear();
        self.cpu.flow.0 = Some(flow);
        self.cpu.timing.keep_ledger();
    }

    fn flow(&self) -> Option<&Flow> {
        self.cpu.flow.get()
    }
}

impl CortexM {
    pub(super) fn new(config: CoreConfig, engine: Engine) -> Result<Self, Error> {
        Ok(Self {
            cpu: Cpu::new(config),
            executor: Executor::new(engine)?,
            idle: IdleSearch::default(),
            breakpoints: BTreeSet::new(),
            waypoints: BTreeSet::new(),
        })
    }

    pub(super) fn set_waypoints(&mut self, addresses: BTreeSet<u32>, bus: &Bus) {
        self.waypoints = addresses;
        self.mark_blocks(bus);
    }

    fn mark_blocks(&mut self, bus: &Bus) {
        self.executor.blocks.set_breakpoints(&self.breakpoints | &self.waypoints, &bus.memory);
    }

    /// Tells the observers if the core stands at a waypoint, which is then gone.
    fn pass_waypoint(&mut self, bus: &mut Bus) -> bool {
        let is_there = self.waypoints.remove(&self.cpu.pc);
        if is_there {
            bus.signals.emit(Event::Waypoint { address: self.cpu.pc, argument: self.cpu.r[0] });
            self.mark_blocks(bus);
        }
        is_there
    }

    /// Interprets the slice, and shows each instruction to the idle probe and to the observers that want it.
    pub(super) fn run_stepping(
        &mut self,
        passes_breakpoint: bool,
        bus: &mut Bus,
        observers: Observers,
    ) -> Result<(), Trap> {
        // Every exception starts a slice, so the log must not have to grow in each.
        self.cpu.access_log = Some(Vec::with_capacity(USUAL_ACCESSES));
        let steppers = &mut steppers(observers);
        bus.signals.stepped = !steppers.is_empty();
        let mut probe = self.idle.probe_mut();
        let outcome = self.executor.run_stepping(&mut self.cpu, bus, passes_breakpoint, |insn, executed, cpu, bus| {
            if let Some(probe) = &mut probe {
                probe.step(cpu, bus);
            }
            report_step(insn, executed, cpu, bus, steppers);
        });
        bus.signals.stepped = false;
        self.cpu.access_log = None;
        outcome
    }

    /// The core repeats itself, so whole turns can be counted without running them.
    fn skip_idle_loop(
        &mut self,
        IdleLoop { period, steady_until }: IdleLoop,
        slice: TimeSlice,
        bus: &mut Bus,
        observers: Observers,
    ) -> Result<(), Stop> {
        let timers = bus.next_wake().into_iter().chain(self.cpu.next_system_event());
        let next_change = timers.chain(steady_until).min().ok_or(Stop::Spinning)?;
        if observers.iter().any(|observer| observer.counts_steps()) {
            return Ok(());
        }
        if self.cpu.timing.is_on() {
            self.skip_timed_loop(period, next_change, slice, bus, observers);
            return Ok(());
        }
        let now = self.cpu.clock.instructions;
        let end = self.cpu.clock.instructions_at(next_change).min(slice.limit);
        let turns = end.saturating_sub(now + 1) / period;
        if turns > 0 && self.cpu.flow.get().is_some() {
            self.run_idle_turn(turns, period, bus, observers);
        }
        self.cpu.clock.instructions = now + turns * period;
        bus.host.idle(turns * period, self.cpu.clock.hz());
        Ok(())
    }

    fn skip_polling_loop(&mut self, slice: TimeSlice, bus: &mut Bus, observers: Observers) {
        if bus.signals.attention
            || self.cpu.flow.get().is_some()
            || self.cpu.timing.is_on()
            || observers.iter().any(|observer| observer.counts_steps())
        {
            return;
        }
        // Ending by the tick keeps a run that is cancelled there from showing the middle of a skip.
        let end = slice.end().min(slice.tick);
        let skipped = polling::skip(&mut self.cpu, bus, &self.executor.blocks, end).unwrap_or(0);
        if skipped >= SHORTEST_INTERVAL {
            tracing::debug!("skipped {skipped} instructions of the loop that polls at {:#010x}", self.cpu.pc);
            self.idle.note_skip(&self.cpu);
        }
    }

    /// Runs one turn, which stands for all the `turns` in the flow.
    pub(super) fn run_idle_turn(&mut self, turns: u64, period: u64, bus: &mut Bus, observers: Observers) {
        if let Some(flow) = self.cpu.flow.get() {
            flow.repeats.set(turns);
        }
        self.cpu.deadline = self.cpu.clock.instructions + period;
        // The loop has just made the same turn twice, without a trap.
        self.executor.run_stepping(&mut self.cpu, bus, false, |_, _, _, _| {}).ok();
        self.close_batch(observers);
    }

    fn handle_trap(&mut self, trap: Trap, bus: &mut Bus, observers: Observers) -> Result<(), Stop> {
        if trap == Trap::HostBreakpoint && self.pass_waypoint(bus) {
            return Ok(());
        }
        let cpu = &mut self.cpu;
        match trap {
            Trap::Fault(fault) => cpu.raise(bus, fault),
            Trap::HostBreakpoint => return Err(Stop::Breakpoint),
            Trap::BreakInstruction(code) => match fetch(&bus.memory, cpu.pc, cpu.it) {
                Ok(insn) if code == semihosting::BKPT && bus.host.semihosting.is_some() => {
                    self.call_host(&insn, bus, observers)?;
                }
                _ => cpu.raise_debug_event(bus),
            },
            Trap::Unmodelled => {
                let word = fetch(&bus.memory, cpu.pc, cpu.it).map_or(0, |insn| insn.word);
                let name = find_encoding(word, Site::default()).map_or("?", |(row, _)| row.name);
                return Err(Stop::unmodelled(format!("the instruction `{name}` ({word:#x}) at {:#010x}", cpu.pc)));
            }
        }
        Ok(())
    }

    /// Serves the semihosting call `insn`, and completes it.
    fn call_host(&mut self, insn: &Insn, bus: &mut Bus, observers: Observers) -> Result<(), Stop> {
        let cpu = &mut self.cpu;
        cpu.show_true_time(bus);
        let answer = semihosting::call(bus, cpu.r[0], cpu.r[1], cpu.clock);
        bus.signals.take_cutoff()?;
        cpu.r[0] = answer;
        cpu.next_pc = insn.next_address();
        cpu.retire(insn.it_after);
        cpu.catch_up(bus);
        report_step(insn, true, cpu, bus, &mut steppers(observers));
        // What follows an exit is never entered.
        let has_exited = matches!(bus.signals.stop, Some(Stop::Exit { .. }));
        if !has_exited && let Some(flow) = cpu.flow.get() {
            cpu.record_instruction(flow, insn, cpu.reg(Reg::SP));
        }
        self.close_batch(observers);
        Ok(())
    }

    /// To be called when the slice's deadline is set.
    #[inline]
    fn open_batch(&mut self) {
        if let Some(flow) = self.cpu.flow.get() {
            self.cpu.record_arrival(flow);
            self.cpu.deadline = self.cpu.deadline.min(self.cpu.clock.instructions + MAX_SLICE);
        }
    }

    #[inline]
    pub(super) fn close_batch(&mut self, observers: Observers) {
        if let Some(flow) = self.cpu.flow.get() {
            flow.position.set(Some((self.cpu.pc, self.cpu.reg(Reg::SP))));
            flow.deliver(self.cpu.clock.instructions, self.cpu.timing.slice_cycles(), observers);
            self.cpu.timing.forget_slice();
        }
    }
}

/// The observers that want steps now.
fn steppers<'a>(observers: Observers<'a, '_>) -> Vec<&'a mut dyn Observer> {
    observers.iter_mut().filter(|observer| observer.wants_steps()).map(|observer| &mut **observer as _).collect()
}

#[inline(always)]
fn report_step(insn: &Insn, executed: bool, cpu: &mut Cpu, bus: &mut Bus, steppers: Observers) {
    cpu.finish_debug_step(insn.address);
    let accesses = cpu.access_log.as_deref().unwrap_or_default();
    let step = Step { address: insn.address, word: insn.word, op: &insn.op, executed, accesses };
    for observer in steppers {
        observer.step(&step, cpu, bus);
    }
    if let Some(log) = &mut cpu.access_log {
        log.clear();
    }
    cpu.end_slice_if_signalled(bus);
}
