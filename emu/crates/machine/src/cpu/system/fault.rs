//! Faults: their status registers, their escalation to HardFault and to lockup, and a record of the latest.

use serde::{Deserialize, Serialize};

use super::bank::{Banked, Security};
use super::nvic::{Exception, number};
use super::{Obstacle, Reason, State, System};
use crate::bus::Bus;
use crate::cpu::{Cause, Cpu, Fault, Intent};

/// How many faults are remembered.
const RECORDS: usize = 16;

const CFSR_MMARVALID: u32 = 1 << 7;
const CFSR_BFARVALID: u32 = 1 << 15;
/// The part of the CFSR that is not banked.
pub const CFSR_BUS_FAULT: u32 = 0xFF00;
const SFSR_SFARVALID: u32 = 1 << 6;
const HFSR_FORCED: u32 = 1 << 30;
const DFSR_BKPT: u32 = 1 << 1;

/// A fault, and the state that is to handle it.
pub type BankedFault = (Fault, Security);

/// The state that handles a fault which code of the state `origin` ran into.
pub fn fault_bank(cause: Cause, origin: Security) -> Security {
    if cause == Cause::SecureCoprocessor { Security::Secure } else { origin }
}

/// Why a fault became a HardFault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escalation {
    /// Its own handler is not enabled in SHCSR.
    Disabled,
    /// Its own handler could not pre-empt what was running.
    Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultRecord {
    pub fault: Fault,
    /// The instruction that faulted or, for a fault on exception entry, the one that was to run next.
    pub pc: u32,
    pub sp: u32,
    pub lr: u32,
    /// The exception whose handler was running; 0 in Thread mode.
    pub during: u16,
    pub security: Security,
    /// The instruction count at the time.
    pub instructions: u64,
    pub escalation: Option<Escalation>,
    /// The exception that was made pending; `None` if the core locked up.
    pub taken_as: Option<u16>,
    /// R0 to R12. Older snapshots lack them.
    #[serde(default)]
    pub registers: Option<[u32; 13]>,
    #[serde(default)]
    pub reason: Option<Reason>,
    /// What kept its own handler from running, if it escalated.
    #[serde(default)]
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Faults {
    /// The BusFault bits are in the Secure one.
    pub cfsr: Banked<u32>,
    pub hfsr: u32,
    pub dfsr: u32,
    pub sfsr: u32,
    pub mmfar: Banked<u32>,
    pub bfar: u32,
    pub sfar: u32,
    /// Oldest first.
    pub records: Vec<FaultRecord>,
}

impl Cause {
    /// The exception that reports it, and the position and name of its bit in the CFSR, SFSR or HFSR.
    fn status(self) -> (u16, u32, &'static str) {
        use number::*;
        match self {
            Self::InstructionAccessViolation => (MEM_MANAGE, 0, "IACCVIOL"),
            Self::DataAccessViolation => (MEM_MANAGE, 1, "DACCVIOL"),
            Self::UnstackingViolation => (MEM_MANAGE, 3, "MUNSTKERR"),
            Self::StackingViolation => (MEM_MANAGE, 4, "MSTKERR"),
            Self::LazyStackingViolation => (MEM_MANAGE, 5, "MLSPERR"),
            Self::InstructionBusError => (BUS_FAULT, 8, "IBUSERR"),
            Self::DataBusError => (BUS_FAULT, 9, "PRECISERR"),
            Self::UnstackingBusError => (BUS_FAULT, 11, "UNSTKERR"),
            Self::StackingBusError => (BUS_FAULT, 12, "STKERR"),
            Self::LazyStackingBusError => (BUS_FAULT, 13, "LSPERR"),
            Self::UndefinedInstruction => (USAGE_FAULT, 16, "UNDEFINSTR"),
            Self::InvalidState => (USAGE_FAULT, 17, "INVSTATE"),
            Self::InvalidReturn => (USAGE_FAULT, 18, "INVPC"),
            Self::NoCoprocessor | Self::SecureCoprocessor => (USAGE_FAULT, 19, "NOCP"),
            Self::StackOverflow => (USAGE_FAULT, 20, "STKOF"),
            Self::Unaligned => (USAGE_FAULT, 24, "UNALIGNED"),
            Self::DivideByZero => (USAGE_FAULT, 25, "DIVBYZERO"),
            Self::InvalidEntryPoint => (SECURE_FAULT, 0, "INVEP"),
            Self::InvalidIntegritySignature => (SECURE_FAULT, 1, "INVIS"),
            Self::InvalidSecureReturn => (SECURE_FAULT, 2, "INVER"),
            Self::AttributionViolation => (SECURE_FAULT, 3, "AUVIOL"),
            Self::InvalidTransition => (SECURE_FAULT, 4, "INVTRAN"),
            Self::LazyAttributionViolation => (SECURE_FAULT, 5, "LSPERR"),
            Self::LazyStateError => (SECURE_FAULT, 7, "LSERR"),
            Self::VectorTableRead => (HARD_FAULT, 1, "VECTTBL"),
            Self::DebugEvent => (HARD_FAULT, 31, "DEBUGEVT"),
            Self::SupervisorCall => (SVCALL, 30, "FORCED"),
        }
    }

    /// The number of the exception that reports it, unless it escalates.
    pub fn exception(self) -> u16 {
        self.status().0
    }

    /// The manual's name for its status bit.
    pub fn bit_name(self) -> &'static str {
        self.status().2
    }

    fn is_lazy(self) -> bool {
        matches!(self, Self::LazyStackingViolation | Self::LazyStackingBusError | Self::LazyAttributionViolation)
    }
}

impl Faults {
    fn set_status(&mut self, Fault { cause, address }: Fault, bank: Security) {
        let (exception, position, _) = cause.status();
        let register = match exception {
            number::MEM_MANAGE | number::USAGE_FAULT => &mut self.cfsr[bank],
            number::BUS_FAULT => &mut self.cfsr[Security::Secure],
            number::SECURE_FAULT => &mut self.sfsr,
            _ => &mut self.hfsr,
        };
        *register |= 1 << position;
        let (valid, address_register) = match cause {
            Cause::DataAccessViolation => (CFSR_MMARVALID, &mut self.mmfar[bank]),
            Cause::DataBusError => (CFSR_BFARVALID, &mut self.bfar),
            Cause::AttributionViolation | Cause::LazyAttributionViolation => (SFSR_SFARVALID, &mut self.sfar),
            _ => return,
        };
        *register |= valid;
        *address_register = address;
    }
}

impl System {
    pub(super) fn preempts(&self, exception: Exception) -> bool {
        self.nvic.group_priority(exception) < self.execution_priority()
    }

    /// Why `exception` cannot be taken now, if it cannot.
    pub(super) fn obstacle(&self, exception: Exception) -> Option<Escalation> {
        if !self.nvic.is_enabled(exception) {
            return Some(Escalation::Disabled);
        }
        (!self.preempts(exception)).then_some(Escalation::Priority)
    }

    /// What becomes pending for a fault of the state `bank` (`None` for a lockup), and why if that is a HardFault.
    pub(super) fn route(&self, cause: Cause, bank: Security) -> (Option<Exception>, Option<Escalation>) {
        let own = Exception::new(cause.exception(), bank);
        let hard_fault = self.nvic.hard_fault(self.nvic.target(own));
        if cause.is_lazy() {
            // What counts is whether the fault could have been taken where the frame was made.
            // A handler that has been disabled since would never run, and the instruction would fault for ever.
            if self.fp.was_ready_for(own.number(), bank) && self.nvic.is_enabled(own) {
                return (Some(own), None);
            }
            let possible = self.fp.was_ready_for(number::HARD_FAULT, bank) || self.preempts(hard_fault);
            return (possible.then_some(hard_fault), Some(self.obstacle(own).unwrap_or(Escalation::Priority)));
        }
        let escalation = if own.number() == number::HARD_FAULT { None } else { self.obstacle(own) };
        if escalation.is_none() && own.number() != number::HARD_FAULT {
            return (Some(own), None);
        }
        (self.preempts(hard_fault).then_some(hard_fault), escalation)
    }
}

impl Cpu {
    /// The instruction at `pc` faulted. The next `service` takes the exception.
    pub fn raise(&mut self, bus: &mut Bus, fault: Fault) {
        if fault.cause == Cause::InstructionBusError {
            // A fetch is judged with no side effects. If a gate has refused it, that gate learns of it now.
            self.pass_gates(bus, self.security(), fault.address, Intent::Fetch).ok();
        }
        let bank = match fault.cause {
            // The MPU that refused is the one of the memory's state: an SG is fetched under the Secure one.
            Cause::InstructionAccessViolation if self.is_gateway(&bus.memory, self.pc) => Security::Secure,
            cause if cause.is_lazy() => self.system.fp.owner(),
            cause => fault_bank(cause, self.system.special.security),
        };
        self.pend_fault(fault, bank);
    }

    /// The instruction at `pc` is a BKPT that nobody serves.
    pub fn raise_debug_event(&mut self, _bus: &mut Bus) {
        self.system.faults.dfsr |= DFSR_BKPT;
        let monitor = super::monitor::exception();
        if self.system.counters.monitor_enabled && self.system.preempts(monitor) {
            self.system.nvic.set_pending(monitor, true);
        } else {
            self.pend_fault(Fault { cause: Cause::DebugEvent, address: self.pc }, self.system.special.security);
        }
    }

    pub(super) fn call_supervisor(&mut self) {
        let bank = self.system.special.security;
        let call = Exception::new(number::SVCALL, bank);
        if self.system.preempts(call) {
            self.system.nvic.set_pending(call, true);
        } else {
            self.pend_fault(Fault { cause: Cause::SupervisorCall, address: self.pc }, bank);
        }
        self.end_slice();
    }

    /// Records a fault of the state `bank`, and makes its exception pending or locks up.
    #[cold]
    pub(super) fn pend_fault(&mut self, fault: Fault, bank: Security) {
        let (exception, escalation) = self.system.route(fault.cause, bank);
        self.deliver(fault, bank, exception, escalation);
    }

    /// The vector of the reset, the NMI or a HardFault could not be read.
    pub(super) fn lock_up_on_vector(&mut self, fault: Fault) {
        self.deliver(fault, Security::Secure, None, None);
    }

    fn deliver(&mut self, fault: Fault, bank: Security, exception: Option<Exception>, escalation: Option<Escalation>) {
        let reason = self.system.history.failed_return.take().map(Reason::Return);
        let reason = reason.or_else(|| self.reason_for(fault, bank));
        let obstacle = escalation.and_then(|_| self.obstacle_to(Exception::new(fault.cause.exception(), bank)));
        let system = &mut self.system;
        system.faults.set_status(fault, bank);
        match exception {
            Some(exception) => {
                if escalation.is_some() {
                    system.faults.hfsr |= HFSR_FORCED;
                }
                system.nvic.set_pending(exception, true);
            }
            None => system.state = State::LockedUp,
        }
        if system.faults.records.len() == RECORDS {
            system.faults.records.remove(0);
        }
        system.faults.records.push(FaultRecord {
            fault,
            pc: self.pc,
            sp: self.r[13],
            lr: self.r[14],
            during: system.special.ipsr,
            security: system.special.security,
            instructions: self.clock.instructions,
            escalation,
            taken_as: exception.map(Exception::number),
            registers: self.r.first_chunk().copied(),
            reason,
            obstacle,
        });
    }
}
