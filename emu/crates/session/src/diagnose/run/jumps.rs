//! A fault at an address that holds no code is the doing of whatever went there.

use emu_base::finding::{Code, Finding};
use emu_isa::Op;
use emu_machine::bus::Bus;
use emu_machine::cpu::blocks::fetch;
use emu_machine::cpu::system::{ActiveException, ExcReturn, FaultRecord, Reason};
use emu_machine::cpu::{Cause, Cpu, ItState};

use super::cause::register_at;
use super::{exception_name, vectors};
use crate::diagnose::firmware::FirmwareInfo;

/// Whether the core should never have come to the place of the fault.
pub fn is_wild(firmware: &FirmwareInfo, bus: &Bus, record: &FaultRecord) -> bool {
    let pc = record.pc;
    if pc == 0 || record.reason == Some(Reason::ThumbClear) {
        return true;
    }
    if firmware.function_at(pc).is_some() && firmware.object_at(pc).is_none() {
        return false;
    }
    let Some(location) = bus.memory.locate(pc) else { return true };
    let fill = bus.memory.spec(location.ram).fill[pc as usize / 4 % 2];
    let is_data =
        firmware.object_at(pc).is_some() || firmware.section_at(pc).is_some_and(|section| !section.executable);
    is_data || bus.memory.read_u32(pc & !3) == Some(fill) || is_failed_fetch(record.fault.cause)
}

fn is_failed_fetch(cause: Cause) -> bool {
    matches!(cause, Cause::InstructionBusError | Cause::InstructionAccessViolation)
}

/// The exception whose handler faulted before its first instruction.
pub fn just_entered<'a>(cpu: &'a Cpu, record: &FaultRecord) -> Option<&'a ActiveException> {
    cpu.active_exceptions().iter().find(|e| e.number == record.during && e.entered_at == record.instructions)
}

/// Names the place that the core should not have come to.
pub fn goal(firmware: &FirmwareInfo, address: u32, record: &FaultRecord) -> String {
    match address {
        0 => "a null pointer".to_owned(),
        0xFFFF_FFFE if record.during == 0 => "0xfffffffe, which is what LR holds at reset".to_owned(),
        ExcReturn::ONES.. if record.during == 0 => format!("{address:#010x}, an EXC_RETURN, but in Thread mode"),
        _ if record.reason == Some(Reason::ThumbClear) => {
            format!("{}, with the Thumb bit clear", firmware.data(address))
        }
        _ => firmware.data(address),
    }
}

pub fn explain(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, record: &FaultRecord) -> Option<Finding> {
    if record.fault.cause == Cause::VectorTableRead || !is_wild(firmware, bus, record) {
        return None;
    }
    let goal = goal(firmware, record.pc, record);
    if let Some(active) = just_entered(cpu, record) {
        let exception = exception_name(firmware, active.number);
        let goal = if record.pc == 0 { "address 0" } else { &goal };
        let message = format!("{exception} has no handler: its vector leads to {goal}");
        return Some(vectors::explain(Finding::error(Code::UnhandledInterrupt, message), firmware, cpu, bus, active));
    }
    let code = if record.pc == 0 { Code::NullCall } else { Code::Fault };
    // LR names the caller only if the call before it went through a register that still holds this address.
    let call = (record.lr & !1).wrapping_sub(2);
    let message = match fetch(&bus.memory, call, ItState(0)).map(|insn| insn.op) {
        Ok(Op::BranchExchange { m, link: true }) if register_at(record, m).is_some_and(|to| to & !1 == record.pc) => {
            format!("{} calls {goal}", firmware.code(call))
        }
        _ if record.lr == u32::MAX && record.during == 0 => {
            return Some(Finding::error(Code::Fault, format!("the reset vector or the reset handler leads to {goal}")));
        }
        _ if is_failed_fetch(record.fault.cause) || record.fault.cause == Cause::InvalidState => {
            format!("the core jumps to {goal}")
        }
        _ => format!("the core has strayed to {goal}, which holds no code"),
    };
    Some(Finding::error(code, message))
}
