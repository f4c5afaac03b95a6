//! Runs the instructions of [`SystemOp`].

use emu_isa::SystemOp;

use super::{State, sysm};
use crate::bus::Bus;
use crate::cpu::{Cause, Cpu, Trap};

impl Cpu {
    pub fn execute_system(&mut self, bus: &mut Bus, op: SystemOp) -> Result<(), Trap> {
        match op {
            SystemOp::SupervisorCall => self.call_supervisor(),
            SystemOp::WaitForInterrupt => self.sleep(State::WaitingForInterrupt),
            SystemOp::WaitForEvent => self.sleep(State::WaitingForEvent),
            SystemOp::SendEvent => self.system.nvic.event = true,
            SystemOp::AbsentExtension => {
                self.system.check_fp_enabled()?;
                return Err(Cause::UndefinedInstruction.into());
            }
            SystemOp::ReadSpecial { d, sysm } => self.set_reg(d, self.move_from_special(sysm)),
            SystemOp::TestTarget { d, n, alternate, unprivileged } => {
                self.set_reg(d, self.test_target(self.reg(n), alternate, unprivileged)?);
            }
            SystemOp::Sign { d, pointer, modifier, hint } => self.sign(d, pointer, modifier, hint)?,
            SystemOp::Authenticate { code, pointer, modifier, hint, branch } => {
                self.authenticate(code, pointer, modifier, hint)?;
                if branch {
                    self.exchange(self.reg(pointer));
                }
            }
            SystemOp::WriteSpecial { n, sysm, mask } => {
                // It ends its block, so the engines see what it changes with no new slice.
                self.move_to_special(sysm, mask, self.reg(n))?;
                if !matches!(sysm, sysm::MSP | sysm::PSP) && !Self::is_priority_mask(sysm) {
                    self.refresh();
                }
                if self.system.ready_exception().is_some() {
                    self.end_slice();
                }
            }
            SystemOp::ChangeMasks { disable, primask, faultmask } => self.change_masks(disable, primask, faultmask),
            SystemOp::SecureGateway => self.settled(|cpu| cpu.secure_gateway(bus))?,
            SystemOp::BranchNonSecure { m, link } => self.settled(|cpu| cpu.branch_non_secure(bus, m, link))?,
            SystemOp::LazyStore { n } => self.settled(|cpu| cpu.lazy_store(bus, n))?,
            SystemOp::LazyLoad { n } => self.settled(|cpu| cpu.lazy_load(bus, n))?,
            SystemOp::ClearFp { first, count } => self.clear_secure_fp(bus, first, count)?,
            SystemOp::SaveFpContext { secure, to } => self.settled(|cpu| cpu.save_fp_context(bus, secure, to))?,
            SystemOp::RestoreFpContext { secure, from } => {
                self.settled(|cpu| cpu.restore_fp_context(bus, secure, from))?
            }
        }
        Ok(())
    }

    fn settled(&mut self, change: impl FnOnce(&mut Self) -> Result<(), Trap>) -> Result<(), Trap> {
        let outcome = change(self);
        self.settle();
        outcome
    }

    fn sleep(&mut self, state: State) {
        self.system.state = state;
        if !self.system.wake() {
            self.end_slice();
        }
    }

    fn change_masks(&mut self, disable: bool, primask: bool, faultmask: bool) {
        let bank = self.system.special.security;
        if !self.system.special.is_privileged() {
            return;
        }
        if primask {
            self.system.special.primask[bank] = disable;
        }
        if faultmask && (!disable || self.may_set_faultmask(bank)) {
            self.system.special.faultmask[bank] = disable;
            self.settle();
        } else if !disable && self.system.ready_exception().is_some() {
            self.end_slice();
        }
    }
}
