//! What is pending and why it is not taken, and what became of the interrupts that are enabled.

use emu_base::finding::{Code, Finding};
use emu_machine::cpu::Cpu;
use emu_machine::cpu::system::{InterruptHistory, Obstacle, Security, number};

use super::exception_name;
use crate::diagnose::firmware::FirmwareInfo;

/// Longer lists of interrupts are cut here.
const SHOWN: usize = 8;
/// A handler that has run this often for one rise of its line is not clearing it.
const REPEATS: u64 = 4;
/// The same while the run goes on, where it may yet be feeding a device a word at a time.
const STORM: u64 = 1 << 20;

/// It continues "but" or "because".
pub fn obstacle_text(firmware: &FirmwareInfo, obstacle: Obstacle) -> String {
    let suffix = |security: Security| if security.is_secure() || !firmware.platform.cpu.trustzone { "" } else { "_NS" };
    let level = |priority: i16| if priority < 0 { priority.to_string() } else { format!("{priority:#04x}") };
    match obstacle {
        Obstacle::NotEnabled => "it is not enabled in the NVIC".to_owned(),
        Obstacle::Active { number, priority, own } => {
            let name = exception_name(firmware, number);
            format!("it cannot pre-empt {name}, whose priority is {} against its own {}", level(priority), level(own))
        }
        Obstacle::Primask(security) => format!("PRIMASK{} masks it", suffix(security)),
        Obstacle::Faultmask(security) => format!("FAULTMASK{} masks it", suffix(security)),
        Obstacle::Basepri { security, value, own } => {
            format!("BASEPRI{} masks it: that is {value:#04x}, and its priority is {}", suffix(security), level(own))
        }
    }
}

fn ago(cpu: &Cpu, cycle: u64) -> String {
    format!("{} cycles ago", cpu.clock.cycles().saturating_sub(cycle))
}

fn irqs(cpu: &Cpu) -> impl Iterator<Item = u16> {
    number::FIRST_IRQ..number::FIRST_IRQ + cpu.config.irq_count
}

/// A note for each exception that is pending and cannot be taken.
pub fn pending(firmware: &FirmwareInfo, cpu: &Cpu) -> Vec<String> {
    let mut notes = Vec::new();
    for waiting in cpu.waiting_exceptions().into_iter().take(SHOWN) {
        let Some(obstacle) = waiting.obstacle else { continue };
        let history = cpu.interrupt(waiting.number).map(|status| status.history).unwrap_or_default();
        let mut why = obstacle_text(firmware, obstacle);
        if cpu.active_exceptions().iter().any(|active| active.number == waiting.number) {
            why = "its handler is still running".to_owned();
        } else if obstacle == Obstacle::NotEnabled {
            why.push_str(&why_not_enabled(firmware, &history, waiting.target).unwrap_or_default());
        }
        let since = history.raised.map(|cycle| format!(" (raised {})", ago(cpu, cycle))).unwrap_or_default();
        notes.push(format!("{} is pending{since}, but {why}", exception_name(firmware, waiting.number)));
    }
    notes
}

fn why_not_enabled(firmware: &FirmwareInfo, history: &InterruptHistory, target: Security) -> Option<String> {
    if let Some(at) = history.ignored_enable {
        let tense = if target.is_secure() { "keeps" } else { "then kept" };
        let place = firmware.code(at);
        return Some(format!(": {place} enabled it from Non-secure code, in vain, since ITNS {tense} it Secure"));
    }
    Some(format!(": {} disabled it", firmware.code(history.disabled_by?)))
}

/// Notes on the interrupts that are enabled and idle. `is_final` says that no device will do anything more.
pub fn idle(firmware: &FirmwareInfo, cpu: &Cpu, is_final: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let mut never_raised = Vec::new();
    for exception in irqs(cpu) {
        let Some(status) = cpu.interrupt(exception).filter(|status| !status.is_pending && !status.is_active) else {
            continue;
        };
        let name = || exception_name(firmware, exception);
        if !status.is_enabled {
            if let Some(at) = status.history.ignored_enable {
                notes.push(format!("{} could not enable {}, which ITNS kept Secure", firmware.code(at), name()));
            }
        } else if let Some(past) = past(firmware, cpu, &status.history) {
            let outlook = if is_final { "; no device will raise it again" } else { "" };
            notes.push(format!("{} {past}{outlook}", name()));
        } else {
            never_raised.push(name());
        }
    }
    notes.truncate(SHOWN);
    never_raised.truncate(SHOWN);
    if !never_raised.is_empty() {
        let outlook = if is_final { ", and no device is about to raise it" } else { "" };
        notes.push(format!("enabled but never raised{outlook}: {}", never_raised.join(", ")));
    }
    notes
}

fn past(firmware: &FirmwareInfo, cpu: &Cpu, history: &InterruptHistory) -> Option<String> {
    let Some((taken, handler)) = history.taken.filter(|_| history.times_taken_since_raised > 0) else {
        return Some(format!("was raised {}, and cleared before it was taken", ago(cpu, history.raised?)));
    };
    let times =
        if history.times_taken == 1 { "once,".to_owned() } else { format!("{} times, last", history.times_taken) };
    let cleared = if history.cleared >= history.raised && history.cleared.is_some() { ", and was cleared" } else { "" };
    Some(format!("has already been handled {times} {}, by {}{cleared}", ago(cpu, taken), firmware.code(handler)))
}

/// For a core whose handler is entered again and again, since the line stays high.
pub fn never_cleared(firmware: &FirmwareInfo, cpu: &Cpu, code: Code) -> Option<Finding> {
    let exception = cpu.exception_number();
    let status = cpu.interrupt(exception)?;
    let times = status.history.times_taken_since_raised;
    let (_, handler) = status.history.taken?;
    if !status.is_line_high || times < REPEATS {
        return None;
    }
    let name = exception_name(firmware, exception);
    let message = format!("{name} is taken again and again, since {} does not clear it", firmware.code(handler));
    let note = format!("its device has held the line high through {times} runs of the handler");
    Some(Finding::error(code, message).note(note).help("clear the interrupt in the device, and not only in the NVIC"))
}

/// Whether the running handler has been entered so often for one rise of its line that the user should know.
pub fn is_storm(cpu: &Cpu) -> bool {
    cpu.interrupt(cpu.exception_number()).is_some_and(|status| status.history.times_taken_since_raised >= STORM)
}
