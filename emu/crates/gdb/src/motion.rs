//! Running forwards and backwards under a debugger. Going back means running again from an earlier checkpoint.

use std::time::Instant;

use emu_base::finding::Finding;
use emu_machine::bus::{Bus, Direction, Event};
use emu_machine::cpu::system::{FaultRecord, number};
use emu_machine::cpu::{Access, Cause, Cpu};
use emu_machine::machine::{Core, Limits, Observer, Step, Stop};
use emu_session::diagnose::explain_fault;

use super::history::History;
use super::{CortexMDebuggee, Halt, Points, Signal, WatchKind, can_be_examined};

/// A long replay leaves a checkpoint this many instructions short of its goal, since the next goal is often near.
const LEAD: u64 = 20_000;

/// Pauses the run for whatever the debugger has to know.
struct DebugObserver<'a> {
    points: &'a Points,
    is_called: &'a mut dyn FnMut() -> bool,
    checkpoint_due: Option<Instant>,
    watchpoint: Option<Halt>,
    fault: Option<FaultRecord>,
    called: bool,
}

impl<'a> DebugObserver<'a> {
    fn new(points: &'a Points, is_called: &'a mut dyn FnMut() -> bool) -> Self {
        Self { points, is_called, checkpoint_due: None, watchpoint: None, fault: None, called: false }
    }

    fn watching(&self, access: &Access, bus: &Bus) -> Option<Halt> {
        let unwatched = if access.direction == Direction::Read { WatchKind::Write } else { WatchKind::Read };
        let mut points = self.points.watchpoints.iter().filter(|(_, kind)| *kind != unwatched);
        points.find_map(|(range, kind)| {
            // The access may go through an alias of the watched address.
            let start = match (bus.memory.locate(range.start as u32), bus.memory.locate(access.address)) {
                (Some(watched), Some(used)) if watched.ram == used.ram => {
                    range.start.wrapping_sub(watched.offset.into()).wrapping_add(used.offset.into())
                }
                _ => access.address.into(),
            };
            let overlaps = start < range.end && range.start < start + u64::from(access.size);
            overlaps.then_some(Halt::Watchpoint(*kind, start.max(range.start)))
        })
    }
}

impl Observer for DebugObserver<'_> {
    fn wants_steps(&self) -> bool {
        !self.points.watchpoints.is_empty()
    }

    /// A loop that polls the host must take the same number of turns in every replay.
    fn counts_steps(&self) -> bool {
        true
    }

    fn step(&mut self, step: &Step, _: &Cpu, bus: &mut Bus) {
        if let Some(halt) = step.accesses.iter().find_map(|access| self.watching(access, bus)) {
            self.watchpoint = Some(halt);
            bus.signals.request_stop(Stop::Paused);
        }
    }

    fn event(&mut self, event: &Event, core: &Core, bus: &mut Bus) {
        if let Event::ExceptionEntered { number: number::HARD_FAULT..=number::SECURE_FAULT, .. } = event
            && let Some(cpu) = core.cpu()
        {
            self.fault = cpu.recent_faults().iter().find(|fault| fault.instructions == cpu.clock.instructions).copied();
            bus.signals.request_stop(Stop::Paused);
        }
    }

    fn tick(&mut self, _: &Core, bus: &mut Bus) {
        self.called |= (self.is_called)();
        if self.called || self.checkpoint_due.is_some_and(|due| Instant::now() >= due) {
            bus.signals.request_stop(Stop::Paused);
        }
    }
}

fn signal_for(cause: Cause) -> Signal {
    match (cause, cause.exception()) {
        (Cause::DebugEvent, _) => Signal::SIGTRAP,
        (Cause::DivideByZero, _) => Signal::SIGFPE,
        (Cause::Unaligned, _) | (_, number::BUS_FAULT) => Signal::SIGBUS,
        (Cause::StackOverflow, _) | (_, number::MEM_MANAGE | number::SECURE_FAULT) => Signal::SIGSEGV,
        _ => Signal::SIGILL,
    }
}

impl CortexMDebuggee<'_, '_> {
    fn now(&self) -> u64 {
        self.session.clock().instructions
    }

    fn history(&mut self) -> &mut History {
        self.history.get_or_insert_with(|| History::begin(&mut self.session.machine))
    }

    fn is_at_breakpoint(&self, points: &Points) -> bool {
        points.breakpoints.contains(&self.cpu().pc.into())
    }

    /// Runs towards `goal`. What has run before is not diagnosed or observed again.
    fn run(&mut self, goal: u64, observer: &mut DebugObserver) -> Stop {
        let frontier = self.history().frontier;
        let breakpoints = observer.points.breakpoints.iter().filter_map(|&address| address.try_into().ok());
        self.session.machine.set_breakpoints(breakpoints.collect());
        if self.now() < frontier {
            let limits = Limits { instructions: Some(goal.min(frontier)), ..Limits::default() };
            return match self.session.machine.run(&limits, &mut [observer]) {
                // The program did go on from here, so this is only the idle probe looking at another time.
                Stop::Spinning if self.now() < frontier => Stop::Paused,
                stop => stop,
            };
        }
        let limits =
            Limits { instructions: Some(goal.min(self.limits.instructions.unwrap_or(goal))), ..self.limits.clone() };
        let mut observers: Vec<&mut dyn Observer> = vec![observer];
        observers.extend(self.observers.iter_mut().map(|observer| &mut **observer as &mut dyn Observer));
        let stop = self.session.run(&limits, &mut observers);
        self.history().frontier = self.now();
        stop
    }

    pub(super) fn replay_to(&mut self, goal: u64) {
        let points = Points::default();
        let never = &mut || false;
        while self.now() < goal && matches!(self.run(goal, &mut DebugObserver::new(&points, never)), Stop::Paused) {}
    }

    fn restore_before(&mut self, moment: u64) {
        if let Some(history) = &self.history {
            history.before(moment).restore(&mut self.session.machine);
        }
        self.ending = None;
    }

    /// Goes to a moment that has been reached before.
    fn seek(&mut self, moment: u64) {
        self.restore_before(moment);
        if moment > self.now() + 2 * LEAD {
            self.replay_to(moment - LEAD);
            self.record();
        }
        self.replay_to(moment);
    }

    fn record(&mut self) {
        if let Some(history) = &mut self.history {
            history.record(&self.session.machine);
        }
    }

    pub(super) fn go_on(&mut self, single_step: bool, points: &Points, is_called: &mut dyn FnMut() -> bool) -> Halt {
        if self.known_fault.as_ref().is_some_and(|(moments, is_bkpt)| *is_bkpt && moments.start == self.now()) {
            let cpu = self.cpu_mut();
            cpu.set_pc(cpu.pc.wrapping_add(2));
            cpu.it = cpu.it.advanced();
            self.note_change();
        }
        let start = self.now();
        let goal = if single_step { start + 1 } else { u64::MAX };
        loop {
            let checkpoint_due = Some(self.history().next_due);
            let mut observer = DebugObserver { checkpoint_due, ..DebugObserver::new(points, is_called) };
            let stop = self.run(goal, &mut observer);
            let DebugObserver { watchpoint, fault, called, .. } = observer;
            let lockup = if stop == Stop::Lockup { self.cpu().recent_faults().last() } else { None };
            let is_known = |fault: &FaultRecord| {
                self.known_fault
                    .as_ref()
                    .is_some_and(|(moments, _)| moments.contains(&start) && moments.contains(&fault.instructions))
            };
            let is_over_limit = self.limits.instructions.is_some_and(|limit| self.now() >= limit);
            if let Some(halt) = watchpoint {
                self.seek(self.now() - 1);
                return halt;
            } else if let Some(fault) = fault.or(lockup.copied()).filter(|fault| !is_known(fault)) {
                return self.halt_at_fault(fault);
            } else if stop == Stop::Breakpoint {
                return Halt::Breakpoint;
            } else if !matches!(stop, Stop::Paused | Stop::InstructionLimit) || is_over_limit {
                return self.halt_at_end(stop);
            } else if self.now() >= goal {
                return Halt::Stepped;
            } else if self.is_at_breakpoint(points) && (self.now() > start || fault.is_some()) {
                // The next run would pass it.
                return Halt::Breakpoint;
            } else if called {
                return Halt::Called;
            }
            self.record();
        }
    }

    /// The core has taken the fault. The user is shown the moment before.
    fn halt_at_fault(&mut self, fault: FaultRecord) -> Halt {
        let is_bkpt = fault.fault.cause == Cause::DebugEvent;
        let finding = explain_fault(&self.session.firmware(), self.cpu(), &self.session.machine.bus, &fault);
        self.explain(if is_bkpt { None } else { finding });
        self.seek(fault.instructions);
        // A branch to where no code can run faults as it completes.
        if self.cpu().recent_faults().contains(&fault) {
            self.seek(fault.instructions.saturating_sub(1));
        }
        self.known_fault = Some((self.now()..fault.instructions + 1, is_bkpt));
        Halt::Signal(signal_for(fault.fault.cause))
    }

    fn halt_at_end(&mut self, stop: Stop) -> Halt {
        self.ending = Some(stop.clone());
        if !can_be_examined(&stop) {
            return Halt::Exited(self.session.verdict(stop).status);
        }
        let mut reasons = self.session.deadlocks(&stop);
        reasons.extend(self.session.explain(&stop));
        reasons.retain(|finding| !self.session.findings().is_allowed(finding.code));
        self.explain(reasons);
        Halt::Signal(Signal::SIGABRT)
    }

    /// Shows the findings that are new, then the reason for this halt.
    fn explain(&mut self, reason: impl IntoIterator<Item = Finding>) {
        self.explanation = self.session.take_new_findings().into_iter().chain(reason).collect();
        for finding in &self.explanation {
            (self.show)(finding);
        }
    }

    pub(super) fn go_back(&mut self, single_step: bool, points: &Points, is_called: &mut dyn FnMut() -> bool) -> Halt {
        let present = self.now();
        let start = self.history().start();
        if single_step && present > start {
            self.seek(present - 1);
            // The access of the instruction that is undone has to be reported first.
            if let Some((_, halt @ Halt::Watchpoint(..))) = self.last_halt_until(present, present, points) {
                return halt;
            }
            self.seek(present - 1);
            return Halt::Stepped;
        }
        let mut end = present;
        while end > start {
            self.restore_before(end);
            let begin = self.now();
            if let Some((moment, halt)) = self.last_halt_until(end, present, points) {
                self.return_to(moment, halt, points);
                return halt;
            }
            end = begin;
            if is_called() || self.limits.cutoff.check().is_err() {
                self.seek(end);
                return Halt::Called;
            }
        }
        self.restore_before(start);
        Halt::StartOfHistory
    }

    /// Replays up to `end`, and returns the last reason to halt for someone who comes backwards from `present`.
    fn last_halt_until(&mut self, end: u64, present: u64, points: &Points) -> Option<(u64, Halt)> {
        let mut last = None;
        loop {
            if self.is_at_breakpoint(points) && self.now() < present {
                last = last.filter(|(moment, _)| *moment == self.now()).or(Some((self.now(), Halt::Breakpoint)));
            }
            if self.now() >= end {
                return last;
            }
            let never = &mut || false;
            let mut observer = DebugObserver::new(points, never);
            let stop = self.run(end, &mut observer);
            last = observer.watchpoint.map(|halt| (self.now(), halt)).or(last);
            if !matches!(stop, Stop::Paused | Stop::Breakpoint | Stop::InstructionLimit) {
                return last;
            }
        }
    }

    fn return_to(&mut self, moment: u64, halt: Halt, points: &Points) {
        self.seek(moment);
        // A handler may be entered at the same moment, after a sleep or a fault.
        while halt == Halt::Breakpoint && !self.is_at_breakpoint(points) {
            if self.run(moment + 1, &mut DebugObserver::new(points, &mut || false)) != Stop::Paused {
                break;
            }
        }
    }
}
