//! What the instruction behind a fault did. Advice is given only where the fault's record shows the cause.

use emu_base::finding::{Code, Finding};
use emu_isa::fp::FpOp;
use emu_isa::mve::MveOp;
use emu_isa::{Insn, Op, Reg, disasm};
use emu_machine::bus::{Bus, Direction};
use emu_machine::cpu::blocks::fetch;
use emu_machine::cpu::system::{ExcReturn, FaultRecord, Obstacle, Reason, ReturnRule};
use emu_machine::cpu::{Cause, Cpu, ItState};
use emu_machine::semihosting;

use super::interrupts::obstacle_text;
use super::{addresses, encoding, exception_name, giving_up, jumps, overflow, protection, vectors};
use crate::diagnose::firmware::FirmwareInfo;
use crate::diagnose::operands::base_register;

/// How an instruction reaches memory.
#[derive(Clone, Copy)]
pub struct Addressing {
    pub direction: Direction,
    pub base: Reg,
    pub index: Reg,
}

impl Addressing {
    pub fn of(op: &Op) -> Option<Self> {
        let direction = match *op {
            Op::Store { .. }
            | Op::StorePair { .. }
            | Op::StoreMultiple { .. }
            | Op::StoreSpecial { .. }
            | Op::Fp(FpOp::Store { .. } | FpOp::StoreMultiple { .. })
            | Op::Mve(MveOp::Store { .. } | MveOp::StoreInterleaved(_) | MveOp::Scatter { .. }) => Direction::Write,
            _ => Direction::Read,
        };
        let index = match *op {
            Op::Load { address, .. } | Op::LoadPc { address } | Op::Store { address, .. } => address.index,
            Op::BranchTable { m, .. } => m,
            _ => Reg::ZERO,
        };
        Some(Self { direction, base: base_register(op)?, index })
    }
}

/// What a register held as the fault was raised.
pub fn register_at(record: &FaultRecord, register: Reg) -> Option<u32> {
    match register {
        Reg::SP => Some(record.sp),
        Reg::LR => Some(record.lr),
        _ => record.registers?.get(register.index()).copied(),
    }
}

pub fn describe(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, record: &FaultRecord) -> Finding {
    let insn = fetch(&bus.memory, record.pc, ItState(0)).ok();
    let mut finding = jumps::explain(firmware, cpu, bus, record)
        .or_else(|| overflow::explain(firmware, cpu, bus, record, insn.as_ref()))
        .unwrap_or_else(|| describe_instruction(firmware, cpu, bus, record, insn.as_ref()));
    finding.notes.extend(protection::rule(record));
    finding
}

fn describe_instruction(
    firmware: &FirmwareInfo,
    cpu: &Cpu,
    bus: &Bus,
    record: &FaultRecord,
    insn: Option<&Insn>,
) -> Finding {
    let (what, help) = deed(firmware, cpu, bus, record, insn);
    let mut finding = Finding::error(Code::Fault, format!("{} {what}", firmware.code(record.pc)));
    match damaged_code(firmware, bus, record.pc) {
        // Advice about an instruction that the user never wrote would mislead.
        Some(note) => finding.notes.push(note),
        None => finding.help = help.map(str::to_owned),
    }
    if let Some(addressing) = insn.and_then(|insn| Addressing::of(&insn.op))
        && is_about_data(record.fault.cause)
        && register_at(record, addressing.base) == Some(0)
    {
        finding.notes.push(format!("the pointer in {} is null", addressing.base));
    }
    if record.fault.cause == Cause::DataBusError {
        finding.notes.extend(addresses::near_misses(firmware.platform, record.fault.address));
    }
    if record.fault.cause == Cause::VectorTableRead {
        finding.notes.extend(vectors::unreadable(firmware, cpu, record.fault.address));
    }
    // Libraries give up through a trap or a BKPT.
    if matches!(record.fault.cause, Cause::UndefinedInstruction | Cause::DebugEvent) {
        let surrender = giving_up::find_below(firmware, cpu, &bus.memory, record.during);
        finding.notes.extend(surrender.map(|surrender| surrender.message));
    }
    finding
}

/// Whether the instruction's own load or store has failed.
pub fn is_about_data(cause: Cause) -> bool {
    matches!(cause, Cause::DataBusError | Cause::DataAccessViolation | Cause::AttributionViolation | Cause::Unaligned)
}

/// The rest of a sentence that starts with the instruction's place, and any advice.
pub type Deed = (String, Option<&'static str>);

fn deed(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, record: &FaultRecord, insn: Option<&Insn>) -> Deed {
    use Cause::*;
    let address = record.fault.address;
    let target = firmware.data(address);
    let direction = insn.and_then(|insn| Addressing::of(&insn.op)).map(|addressing| addressing.direction);
    let access = match direction {
        Some(Direction::Read) => format!("reads {target}"),
        Some(Direction::Write) => format!("writes {target}"),
        None => format!("accesses {target}"),
    };
    let is_read_only = bus.memory.locate(address).is_some_and(|location| bus.memory.spec(location.ram).read_only);
    let fact = match record.fault.cause {
        DataBusError if record.reason == Some(Reason::Unprivileged) => format!("{access} from unprivileged code"),
        DataBusError if is_read_only && direction == Some(Direction::Write) => format!("{access}, which is read-only"),
        DataBusError => access,
        DataAccessViolation => format!("{access}, which the MPU forbids"),
        AttributionViolation => format!("{access}, which is Secure, from Non-secure code"),
        Unaligned => return unaligned(firmware, record, insn, &access),
        DivideByZero => "divides by zero".into(),
        UndefinedInstruction | NoCoprocessor | SecureCoprocessor => return encoding::deed(cpu, record, insn),
        InvalidState if insn.is_some_and(|insn| matches!(insn.op, Op::LoopEnd { .. })) => {
            "ends a plain loop while FPSCR.LTPSIZE is set for tail predication".into()
        }
        InvalidState => "fails the check of a branch target, or the authentication of a pointer".into(),
        InstructionBusError | InstructionAccessViolation => "is in memory that cannot be executed".into(),
        InvalidReturn | InvalidSecureReturn => return bad_return(firmware, record),
        InvalidIntegritySignature => format!("returns to Secure code whose frame at {target} lacks its signature"),
        StackOverflow => "passes a stack limit".into(),
        StackingBusError | StackingViolation => format!("is interrupted, and the frame cannot be saved at {target}"),
        UnstackingBusError | UnstackingViolation => {
            format!("returns from an exception whose frame at {target} cannot be read")
        }
        LazyStackingBusError | LazyStackingViolation | LazyAttributionViolation | LazyStateError => {
            format!("needs the floating-point registers saved, which fails at {target}")
        }
        InvalidEntryPoint => return protection::bad_entry(bus, record),
        InvalidTransition => return protection::bad_exit(firmware, record),
        VectorTableRead => format!("needs the vector at {target}, to which VTOR leads, and it cannot be read"),
        DebugEvent if insn.is_some_and(|insn| insn.op == Op::BreakInstruction(semihosting::BKPT)) => {
            let help = "leave out --no-semihosting; for an FVP, add -C cpu0.semihosting-enable=1";
            return ("makes a semihosting call, but semihosting is off".into(), Some(help));
        }
        DebugEvent => "holds a BKPT that no debugger serves".into(),
        SupervisorCall => return refused_call(firmware, record),
    };
    (fact, None)
}

fn unaligned(firmware: &FirmwareInfo, record: &FaultRecord, insn: Option<&Insn>, access: &str) -> Deed {
    let address = record.fault.address;
    let is_plain = insn.is_some_and(|insn| matches!(insn.op, Op::Load { .. } | Op::Store { .. }));
    if is_plain && record.reason == Some(Reason::UnalignedTrap) {
        let help = "align the data, or build with -mno-unaligned-access, or leave that bit clear";
        return (format!("{access}, which is not aligned, while CCR.UNALIGN_TRP is set"), Some(help));
    }
    if is_plain {
        return (format!("{access}, which is not aligned as Device memory needs"), None);
    }
    let text = insn.map(|insn| format!("`{}`", disasm::disassemble(insn.word, insn.address, ItState(0))));
    let what = format!("{access}, which is not aligned as {} needs", text.unwrap_or("that access".into()));
    // A pointer to nothing in particular is wrong in more than its alignment.
    let is_into_data = firmware.section_at(address).is_some_and(|section| !section.executable)
        || firmware.object_at(address).is_some();
    (what, is_into_data.then_some("align the data, or look for a cast to a type with a stricter alignment"))
}

fn bad_return(firmware: &FirmwareInfo, record: &FaultRecord) -> Deed {
    let value = record.fault.address;
    let Some(Reason::Return(rule)) = record.reason else {
        return (format!("returns through {value:#010x}, which does not fit the state that was saved"), None);
    };
    let why = match rule {
        ReturnRule::OtherState if record.security.is_secure() => {
            let what = format!("returns from a Secure handler through {value:#010x}, which is for a Non-secure one");
            let help = "this code is built for the Non-secure state or for a core without TrustZone; build it for the \
                        Secure state (in FreeRTOS, configRUN_FREERTOS_SECURE_ONLY)";
            // One stray bit shows nothing of the kind.
            return (what, (!ExcReturn(value).has(ExcReturn::SECURE_FRAME)).then_some(help));
        }
        ReturnRule::OtherState => "which is for a Secure handler, and this one is Non-secure".to_owned(),
        ReturnRule::Malformed => "which is no valid EXC_RETURN".to_owned(),
        ReturnRule::NotActive => format!("but {} is not active", exception_name(firmware, record.during)),
        ReturnRule::OtherMode { frame, xpsr } => {
            let (wanted, found) =
                if ExcReturn(value).has(ExcReturn::THREAD) { ("Thread", "a handler") } else { ("Handler", "a thread") };
            let frame = firmware.data(frame);
            format!("which is for {wanted} mode, but the frame at {frame} has the xPSR of {found}, {xpsr:#010x}")
        }
    };
    (format!("returns through {value:#010x}, {why}"), None)
}

fn refused_call(firmware: &FirmwareInfo, record: &FaultRecord) -> Deed {
    let Some(obstacle) = record.obstacle else {
        return ("makes an SVC call at a priority that does not allow one".into(), None);
    };
    let help = match obstacle {
        Obstacle::Active { .. } => "make no SVC call from that handler, or give SVCall the more urgent priority",
        _ => "an SVC cannot wait as an interrupt does, so clear the mask before it",
    };
    (format!("makes an SVC call, but {}", obstacle_text(firmware, obstacle)), Some(help))
}

/// Says so if memory does not hold the instruction that the image has for `pc`.
pub fn damaged_code(firmware: &FirmwareInfo, bus: &Bus, pc: u32) -> Option<String> {
    let (debug, section, linked) = firmware.locate(pc)?;
    let is_damaged = section.executable && debug.image.word_at(linked)? != bus.memory.read_u32(pc)?;
    let how =
        if firmware.copied_from(section).is_some() { "never copied there, or overwritten" } else { "overwritten" };
    is_damaged.then(|| format!("memory does not hold the image's code there: {} was {how}", section.name))
}
