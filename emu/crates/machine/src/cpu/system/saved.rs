//! The system's share of the core's saved state. What follows from the rest is worked out again, and not saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::nvic::NvicState;
use super::{
    ActiveException, Banked, Counters, Dwt, Faults, FpContext, History, Monitor, Mpu, Return, Sau, Scb, Security,
    Special, State, SysTick, System, TcmGate, number,
};
use crate::cpu::Cpu;
use crate::{BadState, ensure};

#[derive(Clone, Serialize, Deserialize)]
pub struct SystemState {
    state: State,
    returning: Option<Return>,
    timers_due: u64,
    special: Special,
    nvic: NvicState,
    scb: Scb,
    fp: FpContext,
    systick: Banked<SysTick>,
    mpu: Banked<Mpu>,
    sau: Sau,
    #[serde(default)]
    tcm_gates: [TcmGate; 2],
    faults: Faults,
    counters: Counters,
    #[serde(default)]
    dwt: Dwt,
    #[serde(default)]
    monitor: Monitor,
    /// By address.
    stored: BTreeMap<u32, u32>,
    active: Vec<ActiveException>,
    #[serde(default)]
    history: History,
}

impl Cpu {
    pub(in crate::cpu) fn save_system(&self) -> SystemState {
        let system = &self.system;
        SystemState {
            state: system.state,
            returning: system.returning,
            timers_due: system.timers_due,
            special: system.special.clone(),
            nvic: system.nvic.save(),
            scb: system.scb.clone(),
            fp: system.fp.clone(),
            systick: system.systick,
            mpu: system.mpu.clone(),
            sau: system.sau.clone(),
            tcm_gates: system.tcm_gates.clone(),
            faults: system.faults.clone(),
            counters: system.counters,
            dwt: system.dwt.clone(),
            monitor: system.monitor,
            stored: system.stored.save(),
            active: system.active.clone(),
            history: system.history.clone(),
        }
    }

    /// The clock has been loaded already.
    pub(in crate::cpu) fn load_system(&mut self, saved: &SystemState) -> Result<(), BadState> {
        let mut system = System::new(&self.config);
        self.check_saved_system(saved, &system)?;
        // Engines remember epochs, so none may come twice.
        system.protection_epoch = self.system.protection_epoch + 1;
        system.state = saved.state;
        system.returning = saved.returning;
        system.timers_due = saved.timers_due;
        system.special = saved.special.clone();
        system.nvic.load(&saved.nvic)?;
        system.scb = saved.scb.clone();
        system.fp = saved.fp.clone();
        system.systick = saved.systick;
        system.mpu = saved.mpu.clone();
        system.sau.load(&saved.sau)?;
        system.tcm_gates = saved.tcm_gates.clone();
        system.faults = saved.faults.clone();
        system.counters = saved.counters;
        system.dwt = saved.dwt.clone();
        system.dwt.arm(system.counters.powered);
        system.monitor = saved.monitor;
        system.stored.load(&saved.stored);
        system.active = saved.active.clone();
        system.history = saved.history.clone();
        self.system = system;
        self.refresh();
        Ok(())
    }

    fn check_saved_system(&self, saved: &SystemState, at_reset: &System) -> Result<(), BadState> {
        let clock = &self.clock;
        for bank in Security::BOTH {
            saved.systick[bank].check_saved(clock.cycles())?;
            ensure(saved.mpu[bank].region_count() == at_reset.mpu[bank].region_count(), "the number of MPU regions")?;
        }
        saved.counters.check_saved(clock)?;
        ensure(self.config.trustzone || !saved.special.security.is_secure(), "the security state")?;
        // IPSR has nine bits, and a debugger can set them all.
        ensure(saved.special.ipsr < 512, "IPSR")?;
        let exceptions = number::FIRST_IRQ + self.config.irq_count;
        let is_possible =
            |active: &ActiveException| active.number < exceptions && active.entered_at <= clock.instructions;
        ensure(saved.active.iter().all(is_possible), "an active exception")?;
        ensure(saved.faults.records.iter().all(|record| record.instructions <= clock.instructions), "a past fault")
    }
}
