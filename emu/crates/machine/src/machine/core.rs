//! The two kinds of core, and what the run loop needs of either.

use std::collections::BTreeSet;

use emu_base::Error;

use super::flow::Flow;
use super::{CortexM, Engine, Observers, Stop};
use crate::Clock;
#[cfg(feature = "unicorn")]
use crate::aarch64::AArch64;
use crate::bus::Bus;
use crate::cpu::system::Activity;
use crate::cpu::{CoreConfig, Cpu};

pub enum Core {
    CortexM(Box<CortexM>),
    #[cfg(feature = "unicorn")]
    AArch64(Box<AArch64>),
}

/// How far a core may run before the run loop must look again. The first three are instruction counts.
#[derive(Clone, Copy)]
pub(crate) struct TimeSlice {
    /// A device or a timer is due here.
    pub event: u64,
    /// A limit or the goal is reached here.
    pub limit: u64,
    /// The next tick is due here. A core may pass it, as long as it does so alike in every run.
    pub tick: u64,
    /// The cycle at which a limit or the goal is reached.
    pub last_cycle: u64,
    /// The run was started where the core stands, so a breakpoint there is passed.
    pub is_resuming: bool,
}

impl TimeSlice {
    /// The core must stop exactly here, or earlier.
    pub fn end(&self) -> u64 {
        self.event.min(self.limit)
    }
}

pub(crate) trait Processor {
    fn clock(&self) -> &Clock;

    fn clock_mut(&mut self) -> &mut Clock;

    fn pc(&self) -> u64;

    fn reset(&mut self, bus: &mut Bus);

    /// The host may have written memory since the last run.
    fn begin_run(&mut self, _bus: &Bus) -> Result<(), Stop> {
        Ok(())
    }

    /// `exception` is 16 + IRQ, or 2 for the NMI.
    fn set_interrupt_line(&mut self, exception: u16, level: bool, bus: &mut Bus);

    /// Brings the core's timers up to now, and takes the exceptions that are due.
    fn service(&mut self, bus: &mut Bus) -> Result<Activity, Stop>;

    /// The cycle at which one of the core's own timers next does something.
    fn next_timer_event(&self) -> Option<u64>;

    fn run_slice(&mut self, slice: TimeSlice, bus: &mut Bus, observers: Observers) -> Result<(), Stop>;

    fn set_breakpoints(&mut self, addresses: BTreeSet<u32>, bus: &Bus);

    fn record_flow(&mut self, flow: Box<Flow>);

    fn flow(&self) -> Option<&Flow>;
}

/// The run loop calls the core several times for every exception, so these calls are not through `dyn`.
macro_rules! with_processor {
    ($core:expr, $processor:ident => $action:expr) => {
        match $core {
            Core::CortexM($processor) => $action,
            #[cfg(feature = "unicorn")]
            Core::AArch64($processor) => $action,
        }
    };
}
pub(super) use with_processor;

impl Core {
    pub(super) fn new(config: CoreConfig, engine: Engine, entry_point: u32, bus: &mut Bus) -> Result<Self, Error> {
        if config.model.is_aarch64() {
            return Self::new_aarch64(&config, entry_point, bus);
        }
        Ok(Self::CortexM(Box::new(CortexM::new(config, engine)?)))
    }

    #[cfg(feature = "unicorn")]
    fn new_aarch64(config: &CoreConfig, entry_point: u32, bus: &mut Bus) -> Result<Self, Error> {
        Ok(Self::AArch64(Box::new(AArch64::new(config, entry_point, bus)?)))
    }

    #[cfg(not(feature = "unicorn"))]
    fn new_aarch64(_: &CoreConfig, _: u32, _: &mut Bus) -> Result<Self, Error> {
        Err(Error::usage("this build has no Unicorn, which runs AArch64 code", "build emu with the `unicorn` feature"))
    }

    /// The registers and the system of a Cortex-M.
    #[inline]
    pub fn cpu(&self) -> Option<&Cpu> {
        self.cortex_m().map(|core| &core.cpu)
    }

    /// The same, for a debugger to change.
    pub fn cpu_mut(&mut self) -> Option<&mut Cpu> {
        self.note_interference();
        self.cortex_m_mut().map(|core| &mut core.cpu)
    }

    /// The host has changed the registers or the memory, so the core may no longer do what it was seen to do.
    pub fn note_interference(&mut self) {
        if let Some(core) = self.cortex_m_mut() {
            core.idle.forget_probe();
        }
    }

    #[inline]
    pub(crate) fn cortex_m(&self) -> Option<&CortexM> {
        match self {
            Self::CortexM(core) => Some(core),
            #[cfg(feature = "unicorn")]
            Self::AArch64(_) => None,
        }
    }

    pub(crate) fn cortex_m_mut(&mut self) -> Option<&mut CortexM> {
        match self {
            Self::CortexM(core) => Some(core),
            #[cfg(feature = "unicorn")]
            Self::AArch64(_) => None,
        }
    }

    #[cfg(feature = "unicorn")]
    pub fn aarch64(&self) -> Option<&AArch64> {
        if let Self::AArch64(core) = self { Some(core) } else { None }
    }

    #[cfg(feature = "unicorn")]
    pub fn aarch64_mut(&mut self) -> Option<&mut AArch64> {
        if let Self::AArch64(core) = self { Some(core) } else { None }
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        with_processor!(self, core => core.clock())
    }

    /// The address of the next instruction.
    #[inline]
    pub fn pc(&self) -> u64 {
        with_processor!(self, core => core.pc())
    }

    /// What [`super::Machine::record_flow`] was given.
    pub fn flow(&self) -> Option<&Flow> {
        with_processor!(self, core => core.flow())
    }

    pub(super) fn reset(&mut self, bus: &mut Bus) {
        with_processor!(self, core => core.reset(bus));
    }

    pub(super) fn set_breakpoints(&mut self, addresses: BTreeSet<u32>, bus: &Bus) {
        with_processor!(self, core => core.set_breakpoints(addresses, bus));
    }

    pub(super) fn record_flow(&mut self, flow: Box<Flow>) {
        with_processor!(self, core => core.record_flow(flow));
    }
}
