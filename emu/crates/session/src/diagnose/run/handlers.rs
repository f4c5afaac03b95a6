//! Handlers that keep busy yet never let the program go on.

use emu_base::finding::{Code, Finding, Severity};
use emu_isa::{Condition, LoopKind, Op, Reg, SystemOp};
use emu_machine::bus::{Bus, Event, Memory};
use emu_machine::cpu::blocks::fetch;
use emu_machine::cpu::system::{ActiveException, ExcReturn};
use emu_machine::cpu::{Cpu, ItState};
use emu_machine::machine::Stop;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::fault::{self, is_fault};
use super::vectors::{self, table_of, vector_of};
use super::{exception_name, giving_up, interrupts};
use crate::diagnose::backtrace::{Calls, WithBacktrace, unwind};
use crate::diagnose::firmware::FirmwareInfo;

/// Instructions after which a handler that is still running is looked at.
const PATIENCE: u64 = 1 << 24;
/// How often the same fault may come back at once, and how often it may end in a reset.
const MAX_RETRIES: u32 = 100_000;
const MAX_RESETS: u32 = 32;
/// A handler in this many vectors is the default one.
const SHARED_VECTORS: usize = 4;

/// The handler of `active`, if it is a stand-in: one that many vectors share, or that only branches to itself.
fn default_handler(cpu: &Cpu, memory: &Memory, active: &ActiveException) -> Option<u32> {
    let handler = memory.read_u32(vector_of(cpu, active))?;
    let table = table_of(cpu, active);
    let vectors =
        (2..16 + u32::from(cpu.config.irq_count)).map(|number| memory.read_u32(table.wrapping_add(4 * number)));
    let is_shared = vectors.filter(|&other| other == Some(handler)).count() >= SHARED_VECTORS;
    let is_empty = cpu.pc.wrapping_sub(handler & !1) <= 8 && is_endless(memory, handler & !1);
    (is_shared || is_empty).then_some(handler & !1)
}

/// For a core that will never leave the handler that it is in.
pub fn unhandled_interrupt(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus) -> Option<Finding> {
    let active = cpu.active_exceptions().last()?;
    let handler = default_handler(cpu, &bus.memory, active)?;
    let calls = unwind(firmware, cpu, &bus.memory);
    // An RTOS sends all interrupts through one dispatcher, and a real handler behind it may merely be waiting.
    if !calls[0].addresses.iter().any(|&address| is_endless(&bus.memory, address)) {
        return None;
    }
    Some(explain_default(
        firmware,
        cpu,
        bus,
        active,
        &calls,
        &format!("{}, which never returns", firmware.code(handler)),
    ))
}

/// For firmware that has ended itself, if it did so from a default handler.
pub fn ended_by_default_handler(firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus, status: i32) -> Option<Finding> {
    let active = cpu.active_exceptions().last()?;
    let handler = default_handler(cpu, &bus.memory, active)?;
    let calls = unwind(firmware, cpu, &bus.memory);
    let fate = format!("{}, which ends the program with status {status}", firmware.code(handler));
    let is_unwanted = status != 0 && !is_dispatcher(firmware, &bus.memory, handler);
    is_unwanted.then(|| explain_default(firmware, cpu, bus, active, &calls, &fate))
}

fn explain_default(
    firmware: &FirmwareInfo,
    cpu: &Cpu,
    bus: &Bus,
    active: &ActiveException,
    calls: &[Calls],
    fate: &str,
) -> Finding {
    let name = exception_name(firmware, active.number);
    let interrupted = calls.get(1).and_then(|calls| calls.addresses.first());
    let interrupted = interrupted.map(|&address| format!(" in {}", firmware.code(address))).unwrap_or_default();
    let finding = Finding::error(Code::UnhandledInterrupt, format!("{name} arrives{interrupted} and goes to {fate}"));
    let mut finding = vectors::explain(finding, firmware, cpu, bus, active);
    let handler = bus.memory.read_u32(vector_of(cpu, active)).unwrap_or(0) & !1;
    // The interrupt may well have a handler, in the dispatcher's own table.
    if is_dispatcher(firmware, &bus.memory, handler) {
        finding.help = None;
        finding.notes.push(format!("it passes the interrupt on, and the core stays in {}", firmware.code(cpu.pc)));
    }
    finding.notes.extend(giving_up::find(firmware, cpu, &bus.memory).map(|surrender| surrender.message));
    finding
}

/// Whether the function at `handler` calls or jumps through a pointer.
fn is_dispatcher(firmware: &FirmwareInfo, memory: &Memory, handler: u32) -> bool {
    const MAX_BYTES: u32 = 256;
    let size = firmware.function_at(handler).map_or(0, |function| function.size.min(MAX_BYTES));
    let mut address = handler;
    while address.wrapping_sub(handler) < size
        && let Ok(insn) = fetch(memory, address, ItState(0))
    {
        if matches!(insn.op, Op::BranchExchange { m, .. } if m != Reg::LR) {
            return true;
        }
        address = insn.next_address();
    }
    false
}

/// Whether `start` is in a loop that has no way out, and stores nothing.
pub fn is_halt(memory: &Memory, start: u32) -> bool {
    const MAX_INSTRUCTIONS: usize = 8;
    let mut address = start;
    for _ in 0..MAX_INSTRUCTIONS {
        let Ok(insn) = fetch(memory, address, ItState(0)) else { break };
        address = match insn.op {
            Op::Branch { condition: Condition::ALWAYS, target } => target,
            Op::Nop
            | Op::Alu { .. }
            | Op::Load { .. }
            | Op::System(SystemOp::WaitForInterrupt | SystemOp::WaitForEvent) => insn.next_address(),
            _ => break,
        };
        if address == start {
            return true;
        }
    }
    false
}

/// The instructions that can follow `start` in its function, if none of them leaves it. Calls are taken to return.
fn reachable(memory: &Memory, start: u32) -> Option<FxHashSet<u32>> {
    const MAX_INSTRUCTIONS: usize = 2000;
    let mut seen = FxHashSet::default();
    let mut pending = vec![(start, ItState(0))];
    while let Some((address, it)) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let insn = fetch(memory, address, it).ok()?;
        if seen.len() >= MAX_INSTRUCTIONS {
            return None;
        }
        let (target, goes_on) = match insn.op {
            Op::Branch { condition, target } => (Some(target), condition != Condition::ALWAYS || it.is_active()),
            Op::LoopEnd { kind, target } => (Some(target), kind != LoopKind::Forever),
            Op::BranchOnZero { target, .. } => (Some(target), true),
            Op::LoopStart { skip, .. } => (skip, true),
            Op::Call { .. } | Op::BranchExchange { link: true, .. } | Op::System(_) => (None, true),
            op if op.ends_block() => return None,
            _ => (None, true),
        };
        pending.extend(target.map(|target| (target, ItState(0))));
        pending.extend(goes_on.then_some((insn.next_address(), insn.it_after)));
    }
    Some(seen)
}

fn is_endless(memory: &Memory, start: u32) -> bool {
    reachable(memory, start).is_some()
}

/// Whether the instruction before `address`, which is a call or part of the same loop, comes round again for ever.
fn goes_round(memory: &Memory, address: u32) -> bool {
    reachable(memory, address)
        .is_some_and(|code| code.contains(&address.wrapping_sub(2)) || code.contains(&address.wrapping_sub(4)))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Handlers {
    /// The instruction count before which no handler is looked at.
    next_look: u64,
    /// The place and the registers of the latest fault, and how often in a row they were the same.
    last_fault: Option<(u32, [Option<u32>; 8], [u32; 8])>,
    retries: u32,
    /// Where the fault was whose handler is running, and where it was at the latest reset.
    handling: Option<u32>,
    reset_by: Option<u32>,
    resets: u32,
    #[serde(default)]
    has_warned_of_storm: bool,
}

impl Handlers {
    /// Stops a fault handler or a default handler that has long been going round a loop with no way out.
    pub fn tick(&mut self, firmware: &FirmwareInfo, cpu: &Cpu, bus: &mut Bus) {
        let Some(active) = cpu.active_exceptions().last() else { return };
        if !self.has_warned_of_storm
            && interrupts::is_storm(cpu)
            && let Some(storm) = interrupts::never_cleared(firmware, cpu, Code::InterruptStorm)
        {
            self.has_warned_of_storm = true;
            bus.signals.report(Finding { severity: Severity::Warning, ..storm });
        }
        if cpu.clock.instructions < self.next_look.max(active.entered_at + PATIENCE) {
            return;
        }
        self.next_look = cpu.clock.instructions + PATIENCE / 4;
        let code = if is_fault(active.number) { Code::Fault } else { Code::UnhandledInterrupt };
        let is_suspect = !fault::unhandled(cpu).is_empty() || default_handler(cpu, &bus.memory, active).is_some();
        // Firmware that has jumped out of the handler has given up its stack.
        let has_left = !active.exc_return.has(ExcReturn::PROCESS_STACK) && cpu.r[13] > active.frame;
        if is_suspect && !has_left && !bus.signals.is_allowed(code) {
            let calls = unwind(firmware, cpu, &bus.memory);
            if calls[0].addresses.iter().any(|&address| goes_round(&bus.memory, address)) {
                bus.signals.request_stop(Stop::Spinning);
            }
        }
    }

    /// Reports a fault that comes back again and again, because its handler only returns or resets the core.
    pub fn event(&mut self, event: &Event, firmware: &FirmwareInfo, cpu: &Cpu, bus: &Bus) -> Option<Finding> {
        match *event {
            Event::ExceptionEntered { number, frame, .. } if is_fault(number) => {
                let chain = fault::unhandled(cpu);
                let pc = chain.first()?.pc;
                let stacked = std::array::from_fn(|index| bus.memory.read_u32(frame.wrapping_add(4 * index as u32)));
                let state = Some((pc, stacked, std::array::from_fn(|index| cpu.r[4 + index])));
                self.retries = if self.last_fault == state { self.retries.saturating_add(1) } else { 0 };
                self.last_fault = state;
                self.handling = Some(pc);
                let outcome = if self.retries == MAX_RETRIES {
                    format!("the handler returns without curing it: it has come back {MAX_RETRIES} times")
                } else if self.resets == MAX_RESETS && self.reset_by == Some(pc) {
                    format!("the handler resets the core, and it has come back {MAX_RESETS} times")
                } else {
                    return None;
                };
                return Some(fault::explain(firmware, cpu, bus, chain, &outcome)?.traced(firmware, cpu, &bus.memory));
            }
            Event::ExceptionReturned { number } if is_fault(number) => {
                self.handling = None;
                // A handler that skips the instruction lets the program go on.
                self.last_fault.take_if(|(pc, ..)| *pc != cpu.pc && cpu.exception_number() == 0);
            }
            Event::Reset => {
                let cause = self.handling.take();
                self.resets = if cause == self.reset_by { self.resets.saturating_add(1) } else { 1 };
                self.reset_by = cause;
                self.last_fault = None;
            }
            _ => {}
        }
        None
    }
}
