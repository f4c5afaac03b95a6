//! Whether an access is allowed: first by the SAU and the IDAU, then by the MPU.

use super::System;
use super::bank::Security;
use crate::bus::{Attributes, Bus, Direction, Master, Memory, Span};
use crate::cpu::{Cause, Cpu, Intent, Trap};

/// What an access is checked by.
#[derive(Clone, Copy, Debug)]
pub struct Rights {
    pub security: Security,
    pub privileged: bool,
    /// If not, the default memory map applies.
    pub uses_mpu: bool,
}

/// Narrows `span`, which holds `address`, so that it lies wholly inside or wholly outside `region`. Returns which.
pub fn narrow(span: &mut Span, address: u32, region: Span) -> bool {
    if region.first > region.last {
        return false;
    }
    if address < region.first {
        span.last = span.last.min(region.first - 1);
    } else if address > region.last {
        span.first = span.first.max(region.last + 1);
    } else {
        *span = span.intersect(region);
    }
    region.contains(address)
}

impl System {
    #[inline]
    pub(super) fn rights_of(&self, security: Security, privileged: bool) -> Rights {
        let mpu = &self.mpu[security];
        let uses_mpu = mpu.applies(false) && mpu.applies(self.wants_negative_priority(security));
        Rights { security, privileged, uses_mpu }
    }

    #[inline]
    pub(super) fn rights(&self) -> Rights {
        self.rights_of(self.special.security, self.special.is_privileged())
    }

    /// Without an MPU, privilege makes no difference to what RAM may be accessed.
    #[inline]
    pub(super) fn context_of(&self, rights: Rights) -> u8 {
        let level = if rights.uses_mpu { 2 - u8::from(rights.privileged) } else { 0 };
        2 * level + rights.security as u8
    }

    pub(super) fn permit_data(&self, rights: Rights, address: u32, direction: Direction) -> Result<Span, Cause> {
        let mut span = Span::ALL;
        if !rights.security.is_secure() {
            let found = self.sau.attribute(address);
            if found.is_secure() {
                return Err(Cause::AttributionViolation);
            }
            span = found.span;
        }
        if !rights.uses_mpu {
            return Ok(span);
        }
        let verdict = self.mpu[rights.security].check(address, rights);
        if verdict.allows(direction) { Ok(span.intersect(verdict.span)) } else { Err(Cause::DataAccessViolation) }
    }
}

impl Cpu {
    /// The addresses around `address` that the MPU and SAU allow for `intent` in the same way.
    #[inline]
    pub fn permit(&self, memory: &Memory, address: u32, intent: Intent) -> Result<Span, Trap> {
        let rights = self.system.rights();
        let permitted = match intent {
            Intent::Fetch => self.permit_fetch(memory, rights, address),
            Intent::Data(direction) => self.system.permit_data(rights, address, direction),
            Intent::Unprivileged(direction) => {
                self.system.permit_data(Rights { privileged: false, ..rights }, address, direction)
            }
        };
        permitted.map_err(|cause| cause.at(address))
    }

    /// What the core puts on the bus with an access. Secure code reaches Non-secure addresses as Non-secure.
    pub fn bus_attributes(&self, address: u32, intent: Intent) -> Attributes {
        Attributes {
            master: Master::Core,
            secure: self.security().is_secure() && !self.system.sau.attribute(address).is_non_secure(),
            privileged: self.is_privileged() && !matches!(intent, Intent::Unprivileged(_)),
        }
    }

    fn permit_fetch(&self, memory: &Memory, mut rights: Rights, address: u32) -> Result<Span, Cause> {
        let found = self.system.sau.attribute(address);
        let mut span = found.span;
        if rights.security.is_secure() && found.is_non_secure() {
            return Err(Cause::InvalidTransition);
        }
        if !rights.security.is_secure() && found.is_secure() {
            if !self.is_gateway(memory, address) {
                return Err(Cause::InvalidEntryPoint);
            }
            // Only the SG itself is fetched in this state.
            span = span.intersect(Span { first: address, last: address.saturating_add(3) });
            rights = self.system.rights_of(Security::Secure, rights.privileged);
        }
        let verdict = self.system.mpu[rights.security].check(address, rights);
        if verdict.executable { Ok(span.intersect(verdict.span)) } else { Err(Cause::InstructionAccessViolation) }
    }

    /// The rules of some context have changed.
    pub(super) fn protection_changed(&mut self, bus: &mut Bus) {
        bus.memory.close_windows();
        self.system.protection_epoch += 1;
        self.end_slice();
    }
}
