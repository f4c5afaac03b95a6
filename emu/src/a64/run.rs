//! The run loop: slices of instructions in Unicorn, with devices, interrupts and limits in between.

use super::engine::Exit;
use super::system::{Access, Exception};
use super::{Core, Taken};
use crate::bus::{Bus, Event};
use crate::devices::{Gic, Pl011, Viewer};
use crate::diagnose::Firmware;
use crate::flow::{Batch, Kind, MAX_SLICE};
use crate::machine::{Limits, Machine, Observer};
use crate::stop::Stop;

/// Instructions between looks at the host's clock, and between observers' ticks.
const TICK: u64 = 1 << 20;
/// The bus numbers interrupt lines as a Cortex-M numbers its exceptions.
const FIRST_LINE: u16 = 16;
const MAX_NESTING: usize = 64;

type Observers<'a, 'b> = &'a mut [&'b mut dyn Observer];

impl Core {
    /// Runs on the bus of `machine` until something stops it. It can be called again, and then passes a breakpoint
    /// that it stands on. The machine's own core never runs; it shows observers and reports our PC and counts.
    pub fn run(&mut self, machine: &mut Machine, firmware: &Firmware, limits: &Limits, observers: Observers) -> Stop {
        machine.bus.signals.observed = !observers.is_empty();
        let start = (self.time.instructions, self.pc);
        if self.flow.is_none() && machine.cpu.flow.is_some() {
            self.flow = machine.cpu.flow.clone();
            self.first_sp = firmware.initial_stack_pointer().unwrap_or(0).into();
            self.record_flow();
            self.record_arrival();
        }
        let Err(stop) = (|| -> Result<std::convert::Infallible, Stop> {
            self.engine.synchronise_code(&machine.bus.memory, true)?;
            loop {
                self.settle(machine, limits, observers)?;
                let outcome = self.run_slice(&mut machine.bus, firmware, limits, start);
                self.record_flow();
                if let Some(flow) = &self.flow {
                    let deliver = |batch: &Batch| observers.iter_mut().for_each(|observer| observer.flow(batch));
                    flow.drain(self.time.instructions, deliver);
                    flow.position.set(Some((self.pc as u32, self.engine.registers().x(31) as u32)));
                }
                outcome?;
            }
        })();
        self.publish(machine);
        match stop {
            Stop::Breakpoint | Stop::Paused | Stop::HostFailure(_) => stop,
            _ => {
                self.conclude_watch(firmware, &mut machine.bus, &stop);
                // What follows an exit through a UART is not the firmware's concern.
                let exit = machine.bus.devices::<Pl011>().find_map(Pl011::pending_exit);
                exit.filter(|_| !matches!(stop, Stop::Exit { .. })).unwrap_or(stop)
            }
        }
    }

    fn publish(&self, Machine { cpu, .. }: &mut Machine) {
        (cpu.pc, cpu.instructions, cpu.slept_cycles) = (self.pc as u32, self.time.instructions, self.time.slept);
    }

    /// Does all that is due before the next instruction, sleep included.
    fn settle(&mut self, machine: &mut Machine, limits: &Limits, observers: Observers) -> Result<(), Stop> {
        loop {
            machine.bus.wake_due_devices(self.time.now());
            self.publish(machine);
            for event in std::mem::take(&mut machine.bus.signals.events) {
                observers.iter_mut().for_each(|observer| observer.event(&event, &machine.cpu, &mut machine.bus));
            }
            if self.time.now() >= self.next_tick {
                self.next_tick = self.time.now() + TICK;
                observers.iter_mut().for_each(|observer| observer.tick(&machine.cpu, &mut machine.bus));
                machine.bus.host.flush()?;
                limits.cutoff.reached().map_or(Ok(()), Err)?;
            }
            let bus = &mut machine.bus;
            bus.signals.stop.take().map_or(Ok(()), Err)?;
            if bus.signals.reset_requested {
                return Err(Stop::Unmodelled("a reset of an AArch64 core".into()));
            } else if limits.instructions.is_some_and(|limit| self.time.instructions >= limit) {
                return Err(Stop::InstructionLimit);
            } else if limits.cycles.is_some_and(|limit| self.time.now() >= limit) {
                return Err(Stop::CycleLimit);
            }
            if let Some(fiq) = self.interrupt_request(bus) {
                self.is_asleep = false;
                if let Some(level) = self.system.interrupt_target(fiq) {
                    self.take(Exception::Interrupt { level, fiq })?;
                }
            }
            if !self.is_asleep {
                return Ok(());
            }
            let wake = self.next_event(bus).ok_or(Stop::Asleep)?.min(limits.cycles.unwrap_or(u64::MAX));
            let cycles = wake.saturating_sub(self.time.now()).max(1);
            self.time.slept += cycles;
            bus.host.idle(cycles, self.clock_hz);
            bus.signals.emit(Event::Slept { cycles });
        }
    }

    pub(super) fn viewer(&self) -> Viewer {
        Viewer { is_secure: self.system.is_secure(), is_el3: self.system.level() == 3 }
    }

    /// Brings the GIC's lines up to date, and asks it whether it wants an interrupt, and if so whether an FIQ.
    fn interrupt_request(&mut self, bus: &mut Bus) -> Option<bool> {
        let changes = std::mem::take(&mut bus.signals.line_changes);
        let gic = bus.devices_mut::<Gic>().next()?;
        for (line, level) in changes {
            line.checked_sub(FIRST_LINE).into_iter().for_each(|id| gic.set_line(id.into(), level));
        }
        self.system.timers.interrupts(self.time.now()).for_each(|(id, left)| gic.set_line(id, left == Some(0)));
        gic.request(self.viewer())
    }

    /// When a device or a timer next does something.
    pub(super) fn next_event(&self, bus: &Bus) -> Option<u64> {
        let now = self.time.now();
        let timers = self.system.timers.interrupts(now).filter_map(|(_, left)| left.filter(|&left| left > 0));
        timers.map(|left| now + left).chain(bus.next_wake()).min()
    }

    /// How many instructions may run before an event or a limit is due.
    fn allowance(&self, bus: &Bus, limits: &Limits) -> u64 {
        let cycles = self.next_event(bus).into_iter().chain(limits.cycles).map(|at| at.saturating_sub(self.time.now()));
        let instructions = limits.instructions.map(|limit| limit - self.time.instructions);
        cycles.chain(instructions).min().unwrap_or(u64::MAX).max(1)
    }

    fn run_slice(
        &mut self,
        bus: &mut Bus,
        firmware: &Firmware,
        limits: &Limits,
        start: (u64, u64),
    ) -> Result<(), Stop> {
        if !self.pc.is_multiple_of(4) {
            return self.take(Exception::MisalignedPc);
        }
        if std::mem::take(&mut self.system.mapping_changed) {
            self.engine.take_back_pages()?;
        }
        self.engine.enable_fp(self.system.fp_trap().is_none())?;
        let mut allowance = self.allowance(bus, limits);
        let stands_on = u32::try_from(self.pc).ok().filter(|_| self.engine.has_breakpoint(self.pc));
        if let Some(address) = stands_on {
            if self.breakpoints.contains(&address) && (self.time.instructions, self.pc) != start {
                return Err(Stop::Breakpoint);
            }
            self.reach_watched_place(address, firmware, bus)?;
            bus.signals.stop.take().map_or(Ok(()), Err)?;
            self.engine.set_breakpoint(self.pc, false)?;
            allowance = 1;
        }
        let has_watched_page = self.lookout.as_ref().is_some_and(|lookout| lookout.has_lent_watched_page);
        if has_watched_page {
            allowance = 1;
        }
        let slice = self.watch.longest_slice().min(if self.flow.is_some() { MAX_SLICE } else { TICK });
        let (exit, ran) = self.engine.run(&mut self.pc, allowance.min(slice), allowance <= slice)?;
        self.time.instructions += ran;
        if let Some(address) = stands_on {
            self.update_breakpoint(address)?;
        }
        if let Some(lookout) = self.lookout.as_mut().filter(|_| has_watched_page && !matches!(exit, Exit::Page(..))) {
            (lookout.has_lent_watched_page, self.system.mapping_changed) = (false, true);
        }
        self.watch_slice(ran, firmware, bus)?;
        match exit {
            Exit::BetweenBlocks => Ok(()),
            Exit::Instruction if stands_on.is_none() && self.engine.has_breakpoint(self.pc) => Ok(()),
            Exit::Instruction => self.run_instruction(bus, allowance - ran),
            Exit::Page(_, Access::Fetch) if !self.pc.is_multiple_of(4) => Ok(()),
            Exit::Page(page, access) => self.provide_page(page, access, bus),
        }
    }

    /// Without what only taking it tells.
    pub(super) fn about_to_take(&self, exception: Exception) -> Taken {
        let (lr, fp, level) = (self.x_or_zero(30), self.x_or_zero(29), self.system.level());
        Taken { exception, pc: self.pc, lr, fp, from_level: level, to_level: level, vector: 0 }
    }

    /// Enters the handler, which is to return to the PC.
    pub(super) fn take(&mut self, exception: Exception) -> Result<(), Stop> {
        let (pc, from_level) = (self.pc, self.system.level());
        // A handler whose first instruction faults into the same handler does so for ever.
        let repeats = self.latest.is_some_and(|(last, at)| {
            at == self.time.instructions && last.pc == pc && last.vector == pc && last.from_level == from_level
        });
        if repeats {
            return Err(Stop::Lockup);
        }
        self.announce_fault(exception)?;
        self.record_departure(Kind::LEAVE);
        let (registers, cause) = (self.engine.registers(), self.about_to_take(exception));
        let mut sp = registers.x(31);
        self.pc = self.system.take(exception, pc, registers.nzcv(), &mut sp);
        registers.set_x(31, sp);
        let taken = Taken { to_level: self.system.level(), vector: self.pc, ..cause };
        self.latest = Some((taken, self.time.instructions));
        self.handlers.truncate(MAX_NESTING);
        self.handlers.push(self.pc);
        self.record_arrival();
        let is_in_vector = |first: Taken| first.vector == pc;
        if self.unreturned.is_none_or(|first| !first.exception.is_fault() && !is_in_vector(first)) {
            self.unreturned = Some(taken);
        }
        Ok(())
    }
}
