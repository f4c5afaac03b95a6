//! A core and its bus, run in virtual time on one thread.

mod builder;
mod idle;
mod observer;
#[cfg(test)]
mod random_tests;
mod recording;
mod run;
mod snapshot;

use std::collections::BTreeSet;

pub use builder::{BuildError, Fittings, UartWiring};
pub use observer::{Observer, Step};
pub use snapshot::Snapshot;

use crate::bus::{Bus, Event};
use crate::cpu::{CoreConfig, Cpu, Executor};
pub use crate::cpu::{Engine, EngineError};
use crate::devices::SystemControl;
use crate::stop::Cutoff;

/// When a run is to stop although the firmware goes on. Counts are totals since power-on.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub instructions: Option<u64>,
    pub cycles: Option<u64>,
    pub cutoff: Cutoff,
}

pub struct Machine {
    pub cpu: Cpu,
    pub bus: Bus,
    executor: Executor,
    idle: idle::Schedule,
    next_tick: u64,
}

impl Machine {
    /// Load memory next, then call [`Self::reset`].
    pub fn new(config: CoreConfig, bus: Bus, engine: Engine) -> Result<Self, EngineError> {
        Ok(Self {
            cpu: Cpu::new(config),
            bus,
            executor: Executor::new(engine)?,
            idle: Default::default(),
            next_tick: 0,
        })
    }

    pub fn reset(&mut self) {
        self.bus.reset_devices(self.cpu.now());
        if let Some(control) = self.bus.devices::<SystemControl>().next() {
            self.cpu.config.init_svtor = control.vector_table();
        }
        self.cpu.reset(&mut self.bus);
        self.bus.signals.emit(Event::Reset);
    }

    /// Makes runs end with [`crate::stop::Stop::Breakpoint`] before the instructions at `addresses`, on every engine.
    pub fn set_breakpoints(&mut self, addresses: BTreeSet<u32>) {
        self.executor.blocks.set_breakpoints(addresses, &self.bus.memory);
    }
}
