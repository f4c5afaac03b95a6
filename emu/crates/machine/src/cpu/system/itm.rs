//! The ITM's stimulus ports. What is written to port 0 reaches the console if a debug probe reads it.

use emu_base::finding::{Code, Finding};

use crate::bus::{Bus, Width};
use crate::cpu::Cpu;

pub const PORTS: u32 = 0xE000_0000;
pub const TER: u32 = 0xE000_0E00;
pub const TPR: u32 = 0xE000_0E40;
pub const TCR: u32 = 0xE000_0E80;

const TCR_ITMENA: u32 = 1 << 0;
/// A bit of ITM_TPR keeps this many ports from unprivileged code.
const PORTS_IN_A_GROUP: u32 = 8;
/// Code that sets the ITM up reads ITM_TCR once or twice. `ITM_SendChar` reads it for each character that it drops.
const READS_OF_A_PRINTER: u8 = 4;

/// What the user has been told, which is no part of the machine.
#[derive(Clone, Copy, Default)]
pub struct ItmWarnings {
    reads_while_off: u8,
    of_port_0: bool,
    of_other_ports: bool,
}

impl Cpu {
    /// Turns the ITM and its port 0 on, which firmware commonly leaves to the debug probe.
    pub fn enable_itm(&mut self, bus: &mut Bus) {
        self.power_trace_units(bus);
        self.system.stored.write(TCR, self.itm_register(TCR) | TCR_ITMENA);
        self.system.stored.write(TER, self.itm_register(TER) | 1);
    }

    fn itm_register(&self, address: u32) -> u32 {
        self.system.stored.read(address).unwrap_or(0)
    }

    fn port_takes_writes(&self, port: u32) -> bool {
        let is_on = self.system.counters.powered && self.itm_register(TCR) & TCR_ITMENA != 0;
        is_on
            && port < u32::BITS
            && self.itm_register(TER) >> port & 1 == 1
            && (self.is_privileged() || self.itm_register(TPR) >> (port / PORTS_IN_A_GROUP) & 1 == 0)
    }

    pub(super) fn write_stimulus_port(&mut self, bus: &mut Bus, address: u32, width: Width, value: u32) {
        let port = (address - PORTS) / 4;
        if port == 0 && !bus.host.probe.reads_itm {
            return self.warn_of_unread_itm(bus);
        }
        if !self.port_takes_writes(port) {
            return;
        }
        if port == 0 {
            if let Err(stop) = bus.host.print_from_probe(&value.to_le_bytes()[..width.bytes() as usize]) {
                bus.signals.request_stop(stop);
            }
        } else if !std::mem::replace(&mut self.system.itm_warnings.of_other_ports, true) {
            let message = format!("the firmware writes to the ITM's port {port}, and only port 0 can be shown");
            bus.signals.report(Finding::warning(Code::UnreadOutput, message));
        }
    }

    /// The guest has read ITM_TCR.
    pub(super) fn note_look_at_itm(&mut self, bus: &mut Bus) {
        if self.itm_register(TCR) & TCR_ITMENA == 0 && !bus.host.probe.reads_itm {
            let reads = &mut self.system.itm_warnings.reads_while_off;
            *reads = reads.saturating_add(1);
            if *reads == READS_OF_A_PRINTER {
                self.warn_of_unread_itm(bus);
            }
        }
    }

    fn warn_of_unread_itm(&mut self, bus: &mut Bus) {
        if !std::mem::replace(&mut self.system.itm_warnings.of_port_0, true) {
            let message = "the firmware tries to print through the ITM, and nothing reads it";
            bus.signals.report(Finding::warning(Code::UnreadOutput, message).help("add --itm to see that output"));
        }
    }
}
