//! The chain of calls and exceptions that led to where the core is.

use emu_base::finding::Finding;
use emu_isa::Op;
use emu_machine::bus::Memory;
use emu_machine::cpu::blocks::fetch;
use emu_machine::cpu::system::{ActiveException, ExcReturn};
use emu_machine::cpu::{Cpu, ItState};

use super::firmware::FirmwareInfo;
use super::run::exception_name;
use crate::image::debug::{LR, PC, Registers, SP};

/// How many frames are unwound in one handler or thread, and how many lines of them are shown.
const MAX_FRAMES: usize = 4096;
const MAX_LINES: usize = 32;

/// The frames of one handler or thread, innermost first.
pub struct Calls {
    /// 0 for Thread mode.
    pub exception: u16,
    /// Where the innermost frame is, then each return address.
    pub addresses: Vec<u32>,
}

/// The running handler first, Thread mode last.
pub fn unwind(firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Vec<Calls> {
    let mut registers: Registers = cpu.r.map(Some);
    registers[PC] = Some(cpu.pc);
    let mut all = Vec::new();
    for active in cpu.active_exceptions().iter().rev() {
        all.push(Calls { exception: active.number, addresses: follow_calls(firmware, &mut registers, memory) });
        leave_handler(&mut registers, active, cpu, memory);
    }
    all.push(Calls { exception: 0, addresses: follow_calls(firmware, &mut registers, memory) });
    all
}

fn follow_calls(firmware: &FirmwareInfo, registers: &mut Registers, memory: &Memory) -> Vec<u32> {
    let mut addresses = Vec::from_iter(registers[PC]);
    while let Some(&address) = addresses.last()
        && addresses.len() < MAX_FRAMES
    {
        // A return address may be the first byte of the next function.
        let at = if addresses.len() == 1 { address } else { address.wrapping_sub(1) };
        let code = firmware.locate(at).filter(|(_, section, _)| section.executable);
        let unwound = code.and_then(|(debug, _, at)| debug.unwind(at, registers, &|word| memory.read_u32(word)));
        let caller = unwound.unwrap_or_else(|| {
            // With nothing better, the innermost frame is taken for one that was just called.
            let mut caller = *registers;
            caller[PC] = caller[LR].take();
            caller
        });
        let is_progress = caller[SP] > registers[SP] || addresses.len() == 1;
        *registers = caller;
        match caller[PC].filter(|&address| address & 1 == 1 && is_progress && follows_call(memory, address & !1)) {
            Some(address) => addresses.push(address & !1),
            None => break,
        }
    }
    addresses
}

/// The outermost frame of a thread holds a made-up return address.
fn follows_call(memory: &Memory, address: u32) -> bool {
    let before = |size| fetch(memory, address.wrapping_sub(size), ItState(0)).map(|insn| insn.op);
    matches!(before(4), Ok(Op::Call { .. })) || matches!(before(2), Ok(Op::BranchExchange { link: true, .. }))
}

/// Restores the registers that the exception's entry saved.
fn leave_handler(registers: &mut Registers, active: &ActiveException, cpu: &Cpu, memory: &Memory) {
    const PADDED: u32 = 1 << 9;
    let word = |index: u32| memory.read_u32(active.frame.wrapping_add(4 * index));
    for (index, number) in (0..).zip([0, 1, 2, 3, 12, LR, PC]) {
        registers[number] = word(index);
    }
    let size = if active.exc_return.has(ExcReturn::NO_FP) { 0x20 } else { 0x68 };
    registers[SP] = word(7).map(|xpsr| active.frame.wrapping_add(size + if xpsr & PADDED != 0 { 4 } else { 0 }));
    // The frame of a stack overflow was never written.
    let mut faults = cpu.recent_faults().iter();
    if let Some(fault) = faults.find(|f| f.instructions == active.entered_at && f.taken_as == Some(active.number)) {
        registers[PC] = Some(fault.pc);
        registers[SP] = Some(fault.sp);
        registers[LR] = Some(fault.lr);
    }
}

fn lines_of(firmware: &FirmwareInfo, calls: &Calls) -> Vec<String> {
    let Some((&innermost, callers)) = calls.addresses.split_first() else { return Vec::new() };
    let callers = callers.chunk_by(|a, b| a == b).map(|same| (same[0], same[0].wrapping_sub(1), same.len()));
    let mut places = [(innermost, innermost, 1)].into_iter().chain(callers);
    let mut lines = Vec::new();
    for (address, at, times) in places.by_ref().take(MAX_LINES) {
        let frames = firmware.frames_at(at);
        for (index, frame) in frames.iter().enumerate() {
            let function = frame.function.as_deref().unwrap_or("?");
            let line = frame.line.as_ref().map(|line| format!(" ({line})")).unwrap_or_default();
            let remark = match times {
                _ if index + 1 < frames.len() => ", inlined".to_owned(),
                1 => String::new(),
                _ => format!(", {times} times"),
            };
            lines.push(format!("  {address:#010x} {function}{line}{remark}"));
        }
    }
    let left_out: usize = places.map(|(.., times)| times).sum();
    lines.extend((left_out > 0).then(|| format!("  and {left_out} more frames")));
    lines
}

fn append(finding: &mut Finding, firmware: &FirmwareInfo, all: &[Calls]) {
    finding.notes.push("backtrace:".to_owned());
    for calls in all {
        finding.notes.extend(lines_of(firmware, calls));
        if calls.exception != 0 {
            finding.notes.push(format!("  -- {} was taken in --", exception_name(firmware, calls.exception)));
        }
    }
}

pub(super) trait WithBacktrace {
    /// Adds the backtrace from the instruction that is to run next.
    fn traced(self, firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Self;

    /// Adds the backtrace from the instruction at `address`, which has just run.
    fn traced_from(self, address: u32, firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Self;
}

impl WithBacktrace for Finding {
    fn traced(mut self, firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Self {
        append(&mut self, firmware, &unwind(firmware, cpu, memory));
        self
    }

    fn traced_from(mut self, address: u32, firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Self {
        let mut all = unwind(firmware, cpu, memory);
        // The registers belong to the next instruction, which is elsewhere after a return.
        if cpu.pc.wrapping_sub(address) <= 4
            && let Some(innermost) = all.first_mut()
        {
            innermost.addresses[0] = address;
        }
        append(&mut self, firmware, &all);
        self
    }
}
