//! What the estimate of cycles needs to know of the system.

use super::ccr;
use crate::cpu::Cpu;
use crate::cpu::timing::Controls;

impl Cpu {
    pub(in crate::cpu) fn timing_controls(&self) -> Controls {
        let is_set = |bit| self.system.scb.ccr[self.security()] & bit != 0;
        Controls {
            caches_instructions: is_set(ccr::IC),
            caches_data: is_set(ccr::DC),
            caches_loops: is_set(ccr::LOB),
            predicts_branches: is_set(ccr::BP),
            regions: self.system.mpu[self.security()].region_attributes(),
        }
    }

    /// How many exceptions have been taken since reset, and how many have returned.
    pub(in crate::cpu) fn exception_counts(&self) -> (u64, u64) {
        (self.system.counters.exceptions_taken, self.system.counters.exception_returns)
    }
}
