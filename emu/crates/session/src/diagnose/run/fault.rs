//! Puts a fault into words: its first cause, how it escalated, and what the status registers say.

use emu_base::finding::{Code, Finding};
use emu_isa::{Feature, Insn, Op, Requirement, Site, find_encoding};
use emu_machine::bus::Bus;
use emu_machine::cpu::blocks::fetch;
use emu_machine::cpu::system::{Escalation, FaultRecord, number};
use emu_machine::cpu::{Cause, Cpu, ItState};
use emu_machine::semihosting;

use super::exception_name;
use super::handlers::vector_of;
use crate::diagnose::firmware::{FirmwareInfo, show_range};
use crate::diagnose::sanitize::GROW_STACK_HELP;

pub fn is_fault(exception: u16) -> bool {
    (number::HARD_FAULT..=number::SECURE_FAULT).contains(&exception)
}

/// The faults since the outermost fault handler that is still running was entered, the one that it handles first.
pub fn unhandled(cpu: &Cpu) -> &[FaultRecord] {
    let records = cpu.recent_faults();
    let handler = cpu.active_exceptions().iter().find(|active| is_fault(active.number));
    let first = handler.and_then(|handler| records.iter().position(|record| record.instructions >= handler.entered_at));
    first.map_or(&[], |first| &records[first..])
}

pub fn explain_lockup(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus) -> Finding {
    let records = cpu.recent_faults();
    let at_once = &records[records.partition_point(|record| record.instructions < cpu.clock.instructions)..];
    let chain = Some(unhandled(cpu)).filter(|chain| !chain.is_empty()).unwrap_or(at_once);
    match explain(firmware, cpu, bus, chain, "no handler could take that fault, so the core locked up") {
        Some(first) => {
            Finding { code: Code::Lockup, message: format!("the core locked up: {}", first.message), ..first }
        }
        None => Finding::error(Code::Lockup, format!("the core locked up in {}", firmware.code(cpu.pc))),
    }
}

/// `chain` is the first cause and what followed from it; `outcome` says how it all ended.
pub fn explain(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, chain: &[FaultRecord], outcome: &str) -> Option<Finding> {
    let (first, later) = chain.split_first()?;
    let mut finding = describe(firmware, cpu, bus, first);
    finding.notes.extend(blocked_by(bus, first));
    finding.notes.push(escalation(firmware, first));
    for record in later {
        let then = describe(firmware, cpu, bus, record).message;
        finding.notes.push(format!("then {then}: {}", escalation(firmware, record)));
    }
    finding.notes.push(outcome.to_owned());
    finding.notes.extend(status_registers(cpu));
    Some(finding)
}

fn escalation(firmware: &FirmwareInfo, record: &FaultRecord) -> String {
    let cause = record.fault.cause;
    let own = exception_name(firmware, cause.exception());
    let reason = match record.escalation {
        None => return format!("{own} ({})", cause.bit_name()),
        Some(Escalation::Disabled) => format!("{own} is not enabled in SHCSR"),
        Some(Escalation::Priority) if record.during == 0 => "it is masked".to_owned(),
        Some(Escalation::Priority) => format!("it cannot pre-empt {}", exception_name(firmware, record.during)),
    };
    format!("{own} ({}), escalated to HardFault because {reason}", cause.bit_name())
}

/// The registers that hold something, each with the names of its bits.
fn status_registers(cpu: &Cpu) -> Option<String> {
    const CFSR: &str = "IACCVIOL DACCVIOL - MUNSTKERR MSTKERR MLSPERR - MMARVALID IBUSERR PRECISERR IMPRECISERR UNSTKERR \
                        STKERR LSPERR - BFARVALID UNDEFINSTR INVSTATE INVPC NOCP STKOF - - - UNALIGNED DIVBYZERO";
    const HFSR: &str = "- VECTTBL - - - - - - - - - - - - - - - - - - - - - - - - - - - - FORCED DEBUGEVT";
    const SFSR: &str = "INVEP INVIS INVER AUVIOL INVTRAN LSPERR SFARVALID LSERR";
    let flags = [
        ("CFSR", 0xE000_ED28, CFSR),
        ("CFSR_NS", 0xE002_ED28, CFSR),
        ("HFSR", 0xE000_ED2C, HFSR),
        ("SFSR", 0xE000_EDE4, SFSR),
    ];
    let mut parts = Vec::new();
    for (name, address, bits) in flags {
        let Some(value) = cpu.peek_system_register(address).filter(|&value| value != 0) else { continue };
        let set: Vec<_> =
            bits.split_whitespace().zip(0..).filter(|(_, bit)| value >> bit & 1 == 1).map(|(name, _)| name).collect();
        parts.push(format!("{name} = {value:#010x} ({})", set.join(" ")));
        for (valid, name, offset) in [("MMARVALID", "MMFAR", 12), ("BFARVALID", "BFAR", 16), ("SFARVALID", "SFAR", 4)] {
            if set.contains(&valid)
                && let Some(value) = cpu.peek_system_register(address + offset)
            {
                parts.push(format!("{name} = {value:#010x}"));
            }
        }
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn describe(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, record: &FaultRecord) -> Finding {
    use Cause::*;
    if let Some(finding) = bad_jump(firmware, cpu, bus, record).or_else(|| stack_overflow(firmware, record)) {
        return finding;
    }
    let code = firmware.code(record.pc);
    let target = firmware.data(record.fault.address);
    let insn = fetch(&bus.memory, record.pc, ItState(0)).ok();
    let verb = match insn.map(|insn| insn.op) {
        Some(Op::Load { .. } | Op::LoadPair { .. } | Op::LoadMultiple { .. } | Op::LoadSpecial { .. }) => "reads",
        Some(Op::Store { .. } | Op::StorePair { .. } | Op::StoreMultiple { .. } | Op::StoreSpecial { .. }) => "writes",
        _ => "accesses",
    };
    let word = insn.map_or(0, |insn| insn.word);
    let (what, help) = match record.fault.cause {
        DataBusError => (format!("{verb} {target}"), ""),
        DataAccessViolation => (format!("{verb} {target}, which the MPU forbids"), ""),
        AttributionViolation => (format!("{verb} {target}, which is Secure, from Non-secure code"), ""),
        Unaligned => (
            format!("{verb} {target}, which is not aligned as that access needs"),
            "look for a cast to a type with a stricter alignment",
        ),
        DivideByZero => ("divides by zero".into(), ""),
        UndefinedInstruction | NoCoprocessor | SecureCoprocessor
            if let Some((what, help)) = insn.and_then(|insn| missing_extension(cpu, &insn)) =>
        {
            (format!("uses {what}, which this core is configured without"), help)
        }
        UndefinedInstruction if word >> 8 == 0xDE || word >> 20 == 0xF7F => (
            "reaches a trap instruction".into(),
            "a failed check or __builtin_trap() leads there, and so can undefined behaviour",
        ),
        UndefinedInstruction => (format!("holds the undefined instruction {word:#x}"), ""),
        NoCoprocessor if insn.is_some_and(|insn| insn.op == Op::NoCoprocessor) => {
            ("uses a coprocessor that the core lacks".into(), "")
        }
        NoCoprocessor => (
            "uses floating point or Helium before CPACR enables it".into(),
            "set CP10 and CP11 in CPACR first thing after reset",
        ),
        SecureCoprocessor => ("uses floating point, which NSACR keeps from Non-secure code".into(), ""),
        InvalidState => (
            "cannot run in this state: a branch target check or an authentication failed, or LTPSIZE is wrong".into(),
            "",
        ),
        InstructionBusError | InstructionAccessViolation => ("is in memory that cannot be executed".into(), ""),
        InvalidReturn | InvalidSecureReturn | InvalidIntegritySignature => {
            ("returns from an exception with a wrong EXC_RETURN or a damaged frame".into(), "")
        }
        StackOverflow => ("overflows its stack".into(), ""),
        StackingBusError | StackingViolation => {
            (format!("is interrupted, and the frame cannot be saved at {target}"), "")
        }
        UnstackingBusError | UnstackingViolation => {
            (format!("returns from an exception whose frame at {target} cannot be read"), "")
        }
        LazyStackingBusError | LazyStackingViolation | LazyAttributionViolation | LazyStateError => {
            (format!("needs the floating-point registers saved, which fails at {target}"), "")
        }
        InvalidEntryPoint => (
            "is Secure, and Non-secure code entered it with no gateway".into(),
            "call it through its cmse_nonsecure_entry veneer",
        ),
        InvalidTransition => (
            "is Non-secure, and Secure code entered it with a plain branch".into(),
            "call it through a cmse_nonsecure_call pointer",
        ),
        VectorTableRead => (format!("needs the vector at {target}, which cannot be read"), "check VTOR"),
        DebugEvent if insn.is_some_and(|insn| insn.op == Op::BreakInstruction(semihosting::BKPT)) => (
            "makes a semihosting call, but semihosting is off".into(),
            "leave out --no-semihosting; for an FVP, add -C cpu0.semihosting-enable=1",
        ),
        DebugEvent => ("holds a BKPT that no debugger serves".into(), ""),
        SupervisorCall => ("makes an SVC call at a priority that does not allow one".into(), ""),
    };
    let mut finding = Finding::error(Code::Fault, format!("{code} {what}"));
    finding.help = (!help.is_empty()).then(|| help.to_owned());
    finding.notes.extend(damaged_code(firmware, bus, record.pc));
    finding
}

/// The extension that `insn` needs and the core lacks, and what to do about it.
fn missing_extension(cpu: &Cpu, insn: &Insn) -> Option<(&'static str, &'static str)> {
    let is_for_trustzone = find_encoding(insn.word, Site::default())?.0.feature == Feature::Security;
    if is_for_trustzone && !cpu.config.trustzone {
        return Some(("TrustZone", "build without -mcmse, or set cpu.trustzone (for an FVP, cpu0.SECEXT=1)"));
    }
    Some(match cpu.config.extensions.missing_for(insn)? {
        Requirement::Fpu | Requirement::FpuOrMve => {
            ("an FPU", "add +nofp to -mcpu, or set cpu.fpu (for an FVP, cpu0.FPU=1)")
        }
        Requirement::Mve => ("Helium", "add +nomve to -mcpu, or set cpu.mve (for an FVP, cpu0.MVE=2)"),
        Requirement::MveFloat => {
            ("floating-point Helium", "add +nomve.fp to -mcpu, or set cpu.mve to float (for an FVP, cpu0.MVE=2)")
        }
    })
}

/// Says so if a protection controller is behind the fault.
fn blocked_by(bus: &Bus, record: &FaultRecord) -> Option<String> {
    let refusal = bus.memory.gates.latest_refusal()?;
    let is_bus_fault =
        record.fault.cause.exception() == number::BUS_FAULT || record.fault.cause == Cause::VectorTableRead;
    let is_cause = is_bus_fault && refusal.attempt.address == record.fault.address;
    is_cause.then(|| format!("{} blocks the access: {}", refusal.name, refusal.reason))
}

/// Says so if memory does not hold the instruction that the image has for `pc`.
fn damaged_code(firmware: &FirmwareInfo, bus: &Bus, pc: u32) -> Option<String> {
    let (debug, section, linked) = firmware.locate(pc)?;
    let is_damaged = section.executable && debug.image.word_at(linked)? != bus.memory.read_u32(pc)?;
    let how =
        if firmware.copied_from(section).is_some() { "never copied there, or overwritten" } else { "overwritten" };
    is_damaged.then(|| format!("memory does not hold the image's code there: {} was {how}", section.name))
}

fn stack_overflow(firmware: &FirmwareInfo, record: &FaultRecord) -> Option<Finding> {
    use Cause::*;
    let address = record.fault.address;
    let how = match record.fault.cause {
        StackOverflow => "passes the limit in MSPLIM or PSPLIM",
        DataBusError | DataAccessViolation | StackingBusError | StackingViolation
            if address.abs_diff(record.sp) <= 128 =>
        {
            "has left the memory that it may use"
        }
        _ => return None,
    };
    let message = format!("{} overflows the stack, which {how}", firmware.code(record.pc));
    let mut finding =
        Finding::error(Code::StackOverflow, message).note(format!("it reaches {}", firmware.data(address)));
    let stack = firmware.stack_holding(record.sp.wrapping_add(4)).or_else(|| firmware.main_stack());
    finding.notes.extend(stack.map(|stack| format!("the stack is {} ({})", stack.name, show_range(&stack.range))));
    Some(finding.help(GROW_STACK_HELP))
}

/// A fault at an address that holds no code is the doing of whatever went there.
fn bad_jump(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, record: &FaultRecord) -> Option<Finding> {
    use Cause::*;
    let cause = record.fault.cause;
    let is_code = firmware.function_at(record.pc).is_some() && firmware.object_at(record.pc).is_none();
    let is_wild = match cause {
        InstructionBusError | InstructionAccessViolation => !is_code,
        UndefinedInstruction => firmware.section_at(record.pc).is_some_and(|section| !section.executable),
        InvalidState => {
            !is_code
                || !cpu.variant.checks_branch_targets()
                    && firmware.function_at(record.pc).is_some_and(|f| f.address == record.pc)
        }
        _ => false,
    };
    if !is_wild && record.pc != 0 {
        return None;
    }
    let state = if cause == InvalidState { ", with the Thumb bit clear" } else { "" };
    let target = if record.pc == 0 { "address 0".to_owned() } else { format!("{}{state}", firmware.data(record.pc)) };
    let just_entered =
        cpu.active_exceptions().iter().find(|e| e.number == record.during && e.entered_at == record.instructions);
    if let Some(active) = just_entered {
        let exception = exception_name(firmware, active.number);
        let vector = firmware.data(vector_of(cpu, active));
        let finding = Finding::error(
            Code::UnhandledInterrupt,
            format!("{exception} has no handler: its vector leads to {target}"),
        );
        return Some(
            finding.note(format!("the vector is at {vector}")).help("put a handler in the table that VTOR points at"),
        );
    }
    if record.lr == u32::MAX {
        return Some(Finding::error(Code::Fault, format!("the reset vector or the reset handler leads to {target}")));
    }
    let call = (record.lr & !1).wrapping_sub(2);
    let called = match fetch(&bus.memory, call, ItState(0)).map(|insn| insn.op) {
        Ok(Op::BranchExchange { link: true, .. }) => None,
        _ => Some(fetch(&bus.memory, call.wrapping_sub(2), ItState(0)).map(|insn| insn.op)),
    };
    let (code, goal) =
        if record.pc == 0 { (Code::NullCall, "a null pointer".to_owned()) } else { (Code::Fault, target) };
    Some(match called {
        None => Finding::error(code, format!("{} calls {goal}", firmware.code(call))),
        Some(last) => {
            let callee = match last {
                Ok(Op::Call { target }) => {
                    firmware.function_at(target).map(|function| format!("{} from ", function.demangled()))
                }
                _ => None,
            };
            let note =
                format!("the last call was to {}{}", callee.unwrap_or("a function from ".into()), firmware.code(call));
            let help = "look for a tail call through a bad pointer, or a return address that was overwritten";
            Finding::error(code, format!("the core jumps to {goal}")).note(note).help(help)
        }
    })
}
