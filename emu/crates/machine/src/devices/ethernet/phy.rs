//! The 91C111's own PHY, and the serial management interface to it (IEEE 802.3, clause 22).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const CONTROL: u32 = 0;
const STATUS: u32 = 1;
const IDENTIFIER_HIGH: u32 = 2;
const IDENTIFIER_LOW: u32 = 3;
const ADVERTISEMENT: u32 = 4;
const PARTNER_ABILITY: u32 = 5;
const STATUS_OUTPUT: u32 = 18;

const CONTROL_RESET: u16 = 1 << 15;
const CONTROL_RESTART_NEGOTIATION: u16 = 1 << 9;
const CONTROL_AT_RESET: u16 = 0x3000;
const STATUS_ABILITIES: u16 = 0x7809;
const STATUS_NEGOTIATED_AND_LINKED: u16 = 0x0024;
const ALL_SPEEDS_AND_DUPLEXES: u16 = 0x01E1;
const OUTPUT_100_FULL_DUPLEX: u16 = 0x00C0;
const OUTPUT_LINK_FAILED: u16 = 0x4000;

// The bits of a frame, counted from its start: the start, an operation, two addresses, a turnaround, and data.
const HEADER_BITS: u32 = 14;
const FRAME_BITS: u32 = 32;
/// The start and the operation, and then PHY address 0.
const READ: u32 = 0b0110 << ADDRESS_BITS;
const WRITE: u32 = 0b0101 << ADDRESS_BITS;
const ADDRESS_BITS: u32 = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Phy {
    written: BTreeMap<u32, u16>,
    /// The bits of the present frame so far, and how many they are.
    frame: u32,
    count: u32,
    /// Whether it pulls the data line low. Otherwise the line is high.
    pulls_low: bool,
}

impl Phy {
    pub fn data_line(&self) -> bool {
        !self.pulls_low
    }

    /// A rising edge of the clock, with the level that the chip leaves on the data line.
    pub fn clock(&mut self, level: bool, has_link: bool) {
        let is_preamble = self.count == 0 && level;
        if is_preamble {
            return;
        }
        self.frame = self.frame << 1 | u32::from(level);
        self.count = self.count.saturating_add(1).min(FRAME_BITS);
        self.pulls_low = false;
        if self.count <= HEADER_BITS {
            return;
        }
        let header = self.frame >> (self.count - HEADER_BITS);
        let (operation, register) = (header >> ADDRESS_BITS, header & 0x1F);
        if self.count == FRAME_BITS {
            if operation == WRITE {
                self.write(register, self.frame as u16);
            }
            (self.frame, self.count) = (0, 0);
        } else if operation == READ {
            // It drives the next bit: the turnaround's zero, and then the value from the top.
            self.pulls_low = u32::from(self.read(register, has_link)) >> (FRAME_BITS - 1 - self.count) & 1 == 0;
        }
    }

    fn read(&self, register: u32, has_link: bool) -> u16 {
        let written = self.written.get(&register).copied();
        match register {
            CONTROL => written.unwrap_or(CONTROL_AT_RESET),
            STATUS if has_link => STATUS_ABILITIES | STATUS_NEGOTIATED_AND_LINKED,
            STATUS => STATUS_ABILITIES,
            IDENTIFIER_HIGH => 0x0016,
            IDENTIFIER_LOW => 0xF840,
            ADVERTISEMENT => written.unwrap_or(ALL_SPEEDS_AND_DUPLEXES),
            PARTNER_ABILITY if has_link => ALL_SPEEDS_AND_DUPLEXES,
            STATUS_OUTPUT if has_link => OUTPUT_100_FULL_DUPLEX,
            STATUS_OUTPUT => OUTPUT_LINK_FAILED,
            _ => written.unwrap_or(0),
        }
    }

    fn write(&mut self, register: u32, value: u16) {
        if register != CONTROL {
            self.written.insert(register, value);
        } else if value & CONTROL_RESET != 0 {
            self.written.clear();
        } else {
            self.written.insert(CONTROL, value & !CONTROL_RESTART_NEGOTIATION);
        }
    }
}
