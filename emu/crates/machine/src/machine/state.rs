//! The whole state of a Cortex-M machine at one moment, without the host's.

use serde::{Deserialize, Serialize};

use super::Machine;
use super::idle::IdleSearch;
use super::run::TICK;
use crate::bus::BusState;
use crate::cpu::CpuState;
use crate::{BadState, Clock, ensure};

#[derive(Clone, Serialize, Deserialize)]
pub struct MachineState {
    cpu: CpuState,
    pub bus: BusState,
    idle: IdleSearch,
    next_tick: u64,
}

impl MachineState {
    pub fn clock(&self) -> &Clock {
        &self.cpu.clock
    }
}

impl Machine {
    /// None for an AArch64 core. Memory that is the same as in `earlier` is shared with it.
    pub fn save(&self, earlier: Option<&MachineState>) -> Option<MachineState> {
        let core = self.core.cortex_m()?;
        Some(MachineState {
            cpu: core.cpu.save(),
            bus: self.bus.save(earlier.map(|earlier| &earlier.bus)),
            idle: core.idle.clone(),
            next_tick: self.next_tick,
        })
    }

    /// The state must be of a machine with the same platform. After a failure this one is half loaded, and of no use.
    pub fn load(&mut self, state: &MachineState) -> Result<(), BadState> {
        let core = self.core.cortex_m_mut().ok_or_else(|| BadState("the core is not a Cortex-M".into()))?;
        core.cpu.load_state(&state.cpu).map_err(|bad| bad.within("the core"))?;
        let clock = state.clock();
        state.idle.check_saved(clock.instructions)?;
        core.idle = state.idle.clone();
        ensure(state.next_tick <= clock.cycles() + TICK, "the next tick")?;
        self.next_tick = state.next_tick;
        self.bus.load(&state.bus, clock.cycles())?;
        core.cpu.publish_tcm_gates(&mut self.bus);
        Ok(())
    }
}
