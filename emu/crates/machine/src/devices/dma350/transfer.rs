//! A channel's accesses to the bus: its elements, and the commands that it links to.

use emu_base::finding::{Code, Finding};

use super::registers::{self, Registers, Side};
use super::walk::Move;
use crate::bus::{Attributes, Context, Master, Width};

/// The width of the data bus, in bytes.
pub const LARGEST_ELEMENT: u32 = 16;

/// The bits of CH_ERRINFO.
const BUS_ERROR: u32 = 1 << 0;
const CONFIGURATION_ERROR: u32 = 1 << 1;
const READ_RESPONSE_ERROR: u32 = 1 << 16;
const WRITE_RESPONSE_ERROR: u32 = 1 << 17;

/// In the header of a linked command. Each bit from 2 up stands for the register at four times its number.
const HEADER_CLEARS_REGISTERS: u32 = 1 << 0;
const FIRST_REGISTER_BIT: u32 = 2;

/// Why a channel stops with STAT_ERR.
pub struct Failure {
    /// For CH_ERRINFO.
    pub bits: u32,
    pub problem: String,
}

impl Failure {
    pub fn configuration(problem: impl Into<String>) -> Self {
        Self { bits: CONFIGURATION_ERROR, problem: problem.into() }
    }

    fn reading(what: &str, address: u32) -> Self {
        let problem = format!("the read of {what} at {address:#010x} got a bus error");
        Self { bits: BUS_ERROR | READ_RESPONSE_ERROR, problem }
    }

    fn writing(address: u32) -> Self {
        Self {
            bits: BUS_ERROR | WRITE_RESPONSE_ERROR,
            problem: format!("the write to {address:#010x} got a bus error"),
        }
    }
}

/// The most that a channel's accesses may be.
#[derive(Clone, Copy)]
pub struct Rights {
    pub secure: bool,
    pub privileged: bool,
}

impl Rights {
    fn in_full(self) -> Attributes {
        Attributes { master: Master::Dma, secure: self.secure, privileged: self.privileged }
    }

    fn of_side(self, registers: &Registers, side: Side) -> Attributes {
        Attributes {
            master: Master::Dma,
            secure: self.secure && registers.asks_for_secure(side),
            privileged: self.privileged && registers.asks_for_privilege(side),
        }
    }
}

pub fn move_element(step: Move, registers: &Registers, rights: Rights, cx: &mut Context) -> Result<(), Failure> {
    let size = registers.element_size();
    let width = match size {
        1 => Width::Byte,
        2 => Width::Half,
        _ => Width::Word,
    };
    for offset in (0..size).step_by(4) {
        let value = match step.from.map(|from| from.wrapping_add(offset)) {
            Some(from) => {
                let mut port = cx.master_port(rights.of_side(registers, Side::Source));
                port.read(from, width).map_err(|_| Failure::reading("data", from))?
            }
            None => registers.get(registers::FILLVAL),
        };
        let to = step.to.wrapping_add(offset);
        let mut port = cx.master_port(rights.of_side(registers, Side::Destination));
        port.write(to, width, value).map_err(|_| Failure::writing(to))?;
    }
    Ok(())
}

/// Loads the registers from the command at `start`.
pub fn load_command(start: u32, registers: &mut Registers, rights: Rights, cx: &mut Context) -> Result<(), Failure> {
    warn_of_core_address(start, cx);
    let mut port = cx.master_port(rights.in_full());
    let mut address = start;
    let mut next_word = || {
        let word = port.read(address, Width::Word).map_err(|_| Failure::reading("a linked command", address));
        address = address.wrapping_add(4);
        word
    };
    let header = next_word()?;
    if header == 0 {
        return Err(Failure::configuration(format!("the linked command at {start:#010x} has a header of 0")));
    }
    if header & HEADER_CLEARS_REGISTERS != 0 {
        *registers = Registers::default();
    }
    for bit in FIRST_REGISTER_BIT..32 {
        if header >> bit & 1 == 1 {
            registers.set(4 * bit, next_word()?);
        }
    }
    Ok(())
}

/// Arm's driver moves a TCM's addresses into a window, so a board is unlikely to answer at the core's own.
pub fn warn_of_core_address(address: u32, cx: &mut Context) {
    let Some((memory, window)) = cx.dma_window_for(address) else { return };
    let message = format!("{} is given the core's own addresses for {memory}, which may work only here", cx.name());
    let finding = Finding::warning(Code::DmaAddress, message);
    cx.report(finding.help(format!("on a board, DMA reaches {address:#010x} at {window:#010x}")));
}
