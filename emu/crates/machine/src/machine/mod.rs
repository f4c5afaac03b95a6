//! A core and its bus, run in virtual time on one thread.

mod builder;
mod core;
mod cortex_m;
pub mod flow;
mod idle;
mod observer;
mod polling;
#[cfg(test)]
mod random_tests;
mod run;
mod state;
mod stop;
mod timed;

use std::collections::BTreeSet;

pub use builder::Fittings;
pub use cortex_m::CortexM;
use emu_base::{Cutoff, Error};
use flow::Flow;
pub use observer::{Observer, Observers, Step};
pub use state::MachineState;
pub use stop::{ExitRoute, Stop};

pub use self::core::Core;
pub(crate) use self::core::{Processor, TimeSlice};
use crate::Clock;
use crate::bus::{Bus, Event};
use crate::cpu::CoreConfig;
pub use crate::cpu::Engine;

/// When a run is to stop although the firmware goes on. Counts are totals since power-on.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub instructions: Option<u64>,
    pub cycles: Option<u64>,
    pub cutoff: Cutoff,
    pub goal: Option<Goal>,
}

/// Where a run pauses with [`Stop::Arrived`]. Unlike a limit, reaching it is no failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Instructions(u64),
    /// Time passes up to here even if the core sleeps or waits for something that never comes.
    Cycles(u64),
}

pub struct Machine {
    /// Engines point into the bus's RAM, so the core comes first, and is dropped first.
    pub core: Core,
    pub bus: Bus,
    /// The cycle of the next tick.
    next_tick: u64,
}

impl Machine {
    /// Load memory next, then call [`Self::reset`]. An AArch64 core with no reset address starts at `entry_point`.
    pub fn new(config: CoreConfig, mut bus: Bus, engine: Engine, entry_point: u32) -> Result<Self, Error> {
        let core = Core::new(config, engine, entry_point, &mut bus)?;
        Ok(Self { core, bus, next_tick: 0 })
    }

    pub fn clock(&self) -> &Clock {
        self.core.clock()
    }

    /// A warm reset: memory keeps its contents, and the clock goes on.
    pub fn reset(&mut self) {
        self.bus.reset_devices(self.core.clock().cycles());
        self.core.reset(&mut self.bus);
        self.bus.signals.emit(Event::Reset);
    }

    /// Makes runs end with [`Stop::Breakpoint`] before the instructions at `addresses`, on every engine.
    pub fn set_breakpoints(&mut self, addresses: BTreeSet<u32>) {
        self.core.set_breakpoints(addresses, &self.bus);
    }

    /// Makes a Cortex-M give [`Event::Waypoint`] the next time that it comes to each of `addresses`, on every engine.
    pub fn set_waypoints(&mut self, addresses: BTreeSet<u32>) {
        if let Some(core) = self.core.cortex_m_mut() {
            core.set_waypoints(addresses, &self.bus);
        }
    }

    /// From now on the core writes to `flow`, and observers get [`Observer::flow`].
    pub fn record_flow(&mut self, flow: Flow) {
        self.core.record_flow(Box::new(flow));
    }
}
