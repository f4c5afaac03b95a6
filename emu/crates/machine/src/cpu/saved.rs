//! The core's state as plain data, between two instructions. `crate::state` has the rules for it.

use emu_isa::ItState;
use serde::{Deserialize, Serialize};

use super::system::SystemState;
use super::timing::{Timing, TimingState};
use super::{Cpu, FpRegisters, LocalMonitor};
use crate::{BadState, Clock, ensure};

#[derive(Clone, Serialize, Deserialize)]
pub struct CpuState {
    pub clock: Clock,
    /// R0 to R12, the stack pointer in use, and LR.
    r: [u32; 15],
    pc: u32,
    apsr: u32,
    /// EPSR.IT and EPSR.T.
    it: u8,
    thumb: bool,
    fp: FpRegisters,
    exclusive: Option<u32>,
    system: SystemState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timing: Option<TimingState>,
}

impl Cpu {
    pub fn save(&self) -> CpuState {
        CpuState {
            clock: self.clock,
            r: std::array::from_fn(|index| self.r[index]),
            pc: self.pc,
            apsr: self.flags.apsr(),
            it: self.it.0,
            thumb: self.thumb,
            fp: self.fp.clone(),
            exclusive: self.monitor.held(),
            system: self.save_system(),
            timing: self.timing.get().map(Timing::save),
        }
    }

    /// The caller must close the memory's windows.
    pub fn load_state(&mut self, state: &CpuState) -> Result<(), BadState> {
        state.clock.check_saved(self.config.clock_hz)?;
        ensure(state.pc.is_multiple_of(2), "the PC")?;
        ensure(state.fp.ltpsize < 8 && state.fp.vpr >> 24 == 0, "FPSCR or VPR")?;
        self.clock = state.clock;
        self.r[..15].copy_from_slice(&state.r);
        self.pc = state.pc;
        self.next_pc = state.pc;
        self.flags.set_apsr(state.apsr);
        self.it = ItState(state.it);
        self.thumb = state.thumb;
        self.fp = state.fp.clone();
        self.monitor = LocalMonitor::holding(state.exclusive);
        self.load_system(&state.system)?;
        let exceptions = self.exception_counts();
        self.timing.0.as_mut().map_or(Ok(()), |timing| timing.load(state.timing.as_ref(), &state.clock, exceptions))
    }
}
