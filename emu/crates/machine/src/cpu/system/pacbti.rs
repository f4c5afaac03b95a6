//! Pointer authentication and branch target identification.
//!
//! The architecture lets a core choose its own algorithm for the codes. Ours is a quick keyed mix: it shows a changed
//! pointer, modifier or key, but it is no cipher, and its codes differ from those of silicon.

use super::special::{Special, control};
use super::trustzone::SG;
use crate::bus::Bus;
use crate::cpu::{Cause, Cpu, Reg, Trap};

/// As they lie in memory.
const BTI: u32 = 0x800F_F3AF;
const PACBTI: u32 = 0x800D_F3AF;
const BKPT_HIGH_BYTE: u32 = 0xBE;

/// `word` has its first halfword on top.
pub fn is_landing_pad(word: u32) -> bool {
    matches!(word.rotate_left(16), BTI | PACBTI | SG)
}

impl Special {
    #[inline]
    fn enables(&self, privileged: u32, unprivileged: u32) -> bool {
        self.control[self.security] & if self.is_privileged() { privileged } else { unprivileged } != 0
    }

    #[inline]
    pub fn checks_branch_targets(&self) -> bool {
        self.enables(control::BTI_EN, control::UBTI_EN)
    }
}

impl Cpu {
    /// Called after an indirect branch of the kind that sets EPSR.B.
    pub fn expect_landing_pad(&mut self) {
        if self.system.special.checks_branch_targets() && self.system.returning.is_none() {
            self.system.special.landing_pad_due = true;
            self.end_slice();
        }
    }

    /// Clears EPSR.B if the next instruction may be the target of an indirect branch. Returns whether it may.
    pub(super) fn reach_landing_pad(&mut self, bus: &Bus) -> bool {
        let word = bus.memory.read_u32(self.pc).unwrap_or(0);
        let lands = is_landing_pad(word.rotate_left(16));
        self.system.special.landing_pad_due = !lands;
        // A breakpoint may stand in for the landing pad, and leaves the check for later.
        lands || word >> 8 & 0xFF == BKPT_HIGH_BYTE
    }

    /// The code for a pointer, or `None` while authentication is off.
    fn pointer_code(&self, pointer: Reg, modifier: Reg, hint: bool) -> Result<Option<u32>, Trap> {
        let special = &self.system.special;
        if !hint && !self.config.pacbti {
            return Err(Cause::UndefinedInstruction.into());
        }
        if !special.enables(control::PAC_EN, control::UPAC_EN) {
            return Ok(None);
        }
        let key = &special.keys[special.security][if special.is_privileged() { 0 } else { 4 }..][..4];
        let input = u64::from(self.reg(pointer)) << 32 | u64::from(self.reg(modifier));
        let mixed = key.iter().fold(input, |state, word| {
            let product = (state ^ u64::from(*word)).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            product ^ product >> 29
        });
        Ok(Some((mixed >> 32) as u32))
    }

    pub(super) fn sign(&mut self, destination: Reg, pointer: Reg, modifier: Reg, hint: bool) -> Result<(), Trap> {
        if let Some(code) = self.pointer_code(pointer, modifier, hint)? {
            self.set_reg(destination, code);
        }
        Ok(())
    }

    pub(super) fn authenticate(&self, code: Reg, pointer: Reg, modifier: Reg, hint: bool) -> Result<(), Trap> {
        match self.pointer_code(pointer, modifier, hint)? {
            Some(expected) if expected != self.reg(code) => Err(Cause::InvalidState.at(self.reg(pointer))),
            _ => Ok(()),
        }
    }
}
