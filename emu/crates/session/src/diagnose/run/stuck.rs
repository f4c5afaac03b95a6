//! Explains a sleep or a loop that nothing can end, by the interrupts that might have ended it.

use emu_base::finding::{Code, Finding};
use emu_machine::cpu::Cpu;
use emu_machine::cpu::system::{SPECIAL_REGISTERS, number};

use super::exception_name;
use crate::diagnose::firmware::FirmwareInfo;

const NVIC_ISER: u32 = 0xE000_E100;
const NVIC_ISPR: u32 = 0xE000_E200;
const SYST_CSR: u32 = 0xE000_E010;
const ICSR: u32 = 0xE000_ED04;
const PENDSTSET: u32 = 1 << 26;
/// Longer lists of interrupts are cut here.
const SHOWN: usize = 8;

pub fn explain(firmware: &FirmwareInfo, cpu: &Cpu, asleep: bool) -> Finding {
    let mut finding = match asleep {
        // The PC has already passed the WFI or WFE.
        true => Finding::error(
            Code::EndlessSleep,
            format!("{} sleeps, and nothing can end its wait", firmware.code(cpu.pc.wrapping_sub(2))),
        ),
        false => {
            Finding::error(Code::EndlessLoop, format!("{} repeats a loop that nothing can end", firmware.code(cpu.pc)))
        }
    };
    let register = |address| cpu.peek_system_register(address).unwrap_or(0);
    let bit = |base: u32, irq: u16| register(base + u32::from(irq / 32) * 4) >> (irq % 32) & 1 == 1;
    let name = |irq: u16| exception_name(firmware, number::FIRST_IRQ + irq);
    let (pending, quiet): (Vec<_>, Vec<_>) = (0..cpu.config.irq_count).partition(|&irq| bit(NVIC_ISPR, irq));
    for &irq in pending.iter().take(SHOWN) {
        let why =
            if bit(NVIC_ISER, irq) { obstacle(firmware, cpu) } else { "it is not enabled in the NVIC".to_owned() };
        finding.notes.push(format!("{} is pending, but {why}", name(irq)));
    }
    let enabled: Vec<_> = quiet.into_iter().filter(|&irq| bit(NVIC_ISER, irq)).take(SHOWN).map(name).collect();
    if !enabled.is_empty() {
        finding.notes.push(format!("enabled, but no device is about to raise it: {}", enabled.join(", ")));
    }
    match register(SYST_CSR) & 3 {
        _ if register(ICSR) & PENDSTSET != 0 => {
            finding.notes.push(format!("SysTick is pending, but {}", obstacle(firmware, cpu)))
        }
        3 if cpu.next_system_event().is_some() => {
            finding.notes.push("SysTick ticks, but its handler changes nothing that could end this".into())
        }
        1 => finding.notes.push("SysTick counts, but its interrupt is off (SYST_CSR.TICKINT)".into()),
        _ if finding.notes.is_empty() => finding.notes.push("no interrupt is enabled".into()),
        _ => {}
    }
    finding
}

/// Why an interrupt that is enabled and pending is not taken.
fn obstacle(firmware: &FirmwareInfo, cpu: &Cpu) -> String {
    let masks = SPECIAL_REGISTERS.iter().filter(|(name, _)| ["primask", "basepri", "faultmask"].contains(name));
    match masks.into_iter().find(|(_, sysm)| cpu.special_register(*sysm, cpu.security()) != 0) {
        Some((name, _)) => format!("{} masks it", name.to_uppercase()),
        None => format!("it cannot pre-empt {}", exception_name(firmware, cpu.exception_number())),
    }
}
