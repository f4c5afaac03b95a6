//! Puts an access that a protection controller has refused into the firmware's names.

use emu_base::finding::{Code, Finding};
use emu_machine::bus::gates::{Refusal, Response};
use emu_machine::bus::{Direction, Master};
use emu_machine::cpu::Cpu;

use crate::diagnose::firmware::FirmwareInfo;

/// It is a warning, since firmware that tests its isolation does this on purpose.
pub fn explain_blocked_access(firmware: &FirmwareInfo, refusal: &Refusal, cpu: &Cpu) -> Finding {
    let Refusal { name, reason, attempt, response, .. } = refusal;
    let master = match (attempt.attributes.master, attempt.direction, response) {
        (Master::Core, Some(_), Response::BusError) => firmware.code(cpu.pc),
        // An instruction that takes no fault has completed.
        (Master::Core, Some(_), Response::Ignore) => firmware.code(cpu.pc.wrapping_sub(2)),
        _ => attempt.master().to_owned(),
    };
    let outcome = match (response, attempt.direction) {
        (Response::BusError, _) => "the access gets a bus error",
        (Response::Ignore, Some(Direction::Write)) => "the write is lost",
        (Response::Ignore, _) => "the read gives zero",
    };
    let message = format!("{name} blocks {} of {} by {master}", attempt.kind(), firmware.data(attempt.address));
    Finding::warning(Code::AccessBlocked, message)
        .note(format!("{reason}, so {outcome}"))
        .help("make the controller's settings agree with the SAU's, or with those of the master")
}
