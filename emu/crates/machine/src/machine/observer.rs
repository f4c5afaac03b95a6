//! The one way in which tracing, profiling, checks and debuggers watch a run.

use emu_isa::Op;

use super::Core;
#[cfg(feature = "unicorn")]
use crate::aarch64::{AArch64, Milestone};
use crate::bus::{Bus, Event};
use crate::cpu::{Access, Cpu};
use crate::machine::flow::Batch;

pub type Observers<'a, 'b> = &'a mut [&'b mut dyn Observer];

/// An instruction that a Cortex-M has completed.
pub struct Step<'a> {
    pub address: u32,
    /// A 32-bit instruction has its first halfword on top.
    pub word: u32,
    pub op: &'a Op,
    /// False if its IT condition failed.
    pub executed: bool,
    pub accesses: &'a [Access],
}

/// An observer reports and stops through `bus.signals`.
pub trait Observer {
    /// Whether [`Self::step`] is wanted. While any observer says so, the interpreter runs everything.
    /// It is asked again after each event and tick, and whenever `bus.signals.attention` is set.
    fn wants_steps(&self) -> bool {
        false
    }

    /// Whether the steps must include every turn of a loop that changes nothing.
    fn counts_steps(&self) -> bool {
        self.wants_steps()
    }

    fn step(&mut self, _step: &Step, _cpu: &Cpu, _bus: &mut Bus) {}

    fn event(&mut self, _event: &Event, _core: &Core, _bus: &mut Bus) {}

    /// Called after each slice and before its events, once [`super::Machine::record_flow`] has been.
    fn flow(&mut self, _batch: &Batch) {}

    /// Called every million cycles or so, at times that depend on the guest alone.
    fn tick(&mut self, _core: &Core, _bus: &mut Bus) {}

    /// An AArch64 core gives no steps. In their place it can be asked for waypoints and for a record of its stores.
    #[cfg(feature = "unicorn")]
    fn milestone(&mut self, _milestone: Milestone, _core: &mut AArch64, _bus: &mut Bus) {}
}
