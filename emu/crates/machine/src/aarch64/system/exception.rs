//! Taking an exception, and returning from one.

use super::registers::{ELR, ESR, FAR, HCR_EL2, SCR_EL3, SCTLR, SPSR, VBAR};
use super::{AccessType, System, pstate};

/// Why an access failed. The number is the level of the translation table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    Translation(u32),
    AccessFlag(u32),
    Permission(u32),
    /// Nothing answered.
    External,
    /// A translation table is not in memory.
    ExternalOnWalk(u32),
    Alignment,
}

impl Abort {
    pub(super) fn status_code(self) -> u32 {
        match self {
            Self::Translation(level) => 0x04 + level,
            Self::AccessFlag(level) => 0x08 + level,
            Self::Permission(level) => 0x0C + level,
            Self::External => 0x10,
            Self::ExternalOnWalk(level) => 0x14 + level,
            Self::Alignment => 0x21,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    Undefined,
    /// Floating point is disabled by a control of this level.
    FpTrap(usize),
    /// SVC, HVC or SMC, by the level that it calls.
    Call {
        level: usize,
        immediate: u16,
    },
    Breakpoint(u16),
    Abort {
        address: u64,
        access: AccessType,
        reason: Abort,
    },
    MisalignedPc,
    Interrupt {
        level: usize,
        fiq: bool,
    },
}

impl Exception {
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Call { .. } | Self::Interrupt { .. })
    }

    /// The exception class and the syndrome.
    fn syndrome(self, from_lower_level: bool) -> Option<(u32, u32)> {
        let same_level = u32::from(!from_lower_level);
        Some(match self {
            Self::Undefined => (0x00, 0),
            Self::FpTrap(_) => (0x07, 0x1E0_0000),
            Self::Call { level, immediate } => (0x14 + level as u32, immediate.into()),
            Self::Breakpoint(immediate) => (0x3C, immediate.into()),
            Self::Abort { access: AccessType::Fetch, reason, .. } => (0x20 + same_level, reason.status_code()),
            Self::Abort { access, reason, .. } => {
                (0x24 + same_level, u32::from(access == AccessType::Write) << 6 | reason.status_code())
            }
            Self::MisalignedPc => (0x22, 0),
            Self::Interrupt { .. } => return None,
        })
    }
}

impl System {
    /// Whether HVC (for level 2) or SMC (for level 3) is an instruction here.
    pub fn may_call(&self, level: usize) -> bool {
        match level {
            2 => self.level() > 0 && self.bit(SCR_EL3, 8) && (self.has_el2() || self.level() == 3),
            3 => self.level() > 0 && !self.bit(SCR_EL3, 7),
            _ => true,
        }
    }

    /// Enters the handler, which is to return to `pc`, and gives its address.
    pub fn take(&mut self, exception: Exception, pc: u64, nzcv: u32, sp: &mut u64) -> u64 {
        let (wanted, kind) = match exception {
            Exception::Interrupt { level, fiq } => (level, 0x80 << u32::from(fiq)),
            Exception::Call { level, .. } | Exception::FpTrap(level) => (level, 0),
            _ => (1, 0),
        };
        let target = wanted.max(self.level());
        let from_lower_level = target > self.level();
        let origin = if from_lower_level { 0x400 } else { u64::from(self.pstate & pstate::SP_SELECT) * 0x200 };
        if let Some((class, syndrome)) = exception.syndrome(from_lower_level) {
            self.stored.insert(ESR[target], (class << 26 | 1 << 25 | syndrome).into());
        }
        match exception {
            Exception::Abort { address, .. } => _ = self.stored.insert(FAR[target], address),
            Exception::MisalignedPc => _ = self.stored.insert(FAR[target], pc),
            _ => {}
        }
        self.stored.extend([(ELR[target], pc), (SPSR[target], (self.pstate | nzcv).into())]);
        let pan = if target == 1 && !self.bit(SCTLR[1], 23) { pstate::PAN } else { 0 };
        let kept = self.pstate & (pstate::PAN | pstate::DIT);
        self.set_pstate(kept | pan | pstate::DAIF | (target as u32) << 2 | pstate::SP_SELECT, sp);
        (self.get(VBAR[target]) & !0x7FF) + origin + kind
    }

    /// ERET. Gives the address to go on at and the condition flags, or names what it would need.
    pub fn leave(&mut self, sp: &mut u64) -> Result<(u64, u32), String> {
        let from = self.level();
        let pc = self.get(ELR[from]);
        let spsr = self.get(SPSR[from]) as u32;
        let to = (spsr & pstate::LEVEL) as usize >> 2;
        let obstacle = match () {
            () if spsr & pstate::AARCH32 != 0 => return Err(format!("AArch32, which SPSR_EL{from} asks for,")),
            () if to > from || spsr & 2 != 0 || spsr & 15 == 1 => "no mode that can be entered from here",
            () if to < 3 && !self.bit(SCR_EL3, 10) => "AArch64 while SCR_EL3.RW is 0",
            () if to == 2 && !self.has_el2() => "EL2 while SCR_EL3.NS is 0",
            () if to < 2 && self.has_el2() && !self.bit(HCR_EL2, 31) => "AArch64 while HCR_EL2.RW is 0",
            () => {
                self.set_pstate(spsr, sp);
                return Ok((pc, spsr & 0xF000_0000));
            }
        };
        Err(format!("an illegal exception return (SPSR_EL{from} is {spsr:#x}, which names {obstacle})"))
    }
}
