//! The command stream: words set sticky registers, and an operation takes what it needs from them.

mod disassemble;
mod fields;
mod legality;
pub(crate) mod opcodes;
#[cfg(feature = "serde")]
mod save;
mod state;
mod u55_u65;
mod u85;

pub use disassemble::{Line, disassemble, region_sizes};
pub(crate) use disassemble::{describe_dma, describe_kernel, walk};
pub(crate) use legality::{CheckedStreams, LegalityCheck};
use opcodes as op;
pub(crate) use state::StreamState;

use crate::config::{Family, Variant};
use crate::dma::Dma;
use crate::fault::{Fault, FaultKind, Result};
use crate::op::Kernel;

/// One command as it stands in the stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Command {
    pub name: &'static str,
    pub opcode: u16,
    pub parameter: u16,
    pub payload: u32,
}

/// What a command asks for.
pub(crate) enum Action {
    /// It only set a register.
    None,
    Kernel(Box<Kernel>),
    Dma(Dma),
    /// Wait until at most this many are outstanding.
    DmaWait(usize),
    KernelWait(usize),
    Branch {
        conditional: bool,
        target: u32,
    },
    Interrupt {
        mask: u16,
    },
    Stop {
        mask: u16,
    },
    PmuMask,
}

impl Command {
    /// The command at byte `offset` of `stream`.
    #[inline]
    pub fn read(variant: Variant, stream: &[u8], offset: usize) -> Result<Command> {
        let word = |at: usize| Some(u32::from_le_bytes(*stream.get(at..)?.first_chunk()?));
        let malformed = |cause: String| Fault::new(FaultKind::Command, cause);
        let first = word(offset).ok_or_else(|| malformed("the stream ends without STOP".into()))?;
        let opcode = first as u16;
        let parameter = (first >> 16) as u16;
        let name = op::name(variant.family(), opcode)
            .ok_or_else(|| malformed(format!("{first:#010x} is no {} command", variant.family())))?;
        let payload = if opcode & op::PAYLOAD == 0 { Some(0) } else { word(offset + 4) };
        let payload = payload.ok_or_else(|| malformed(format!("the stream ends inside {name}")))?;
        Ok(Command { name, opcode, parameter, payload })
    }

    /// Bytes in the stream.
    pub fn size(self) -> usize {
        if self.opcode & op::PAYLOAD == 0 { 4 } else { 8 }
    }
}

impl StreamState {
    /// Applies a command if it is one that sets a register, and says whether it was.
    #[inline]
    pub fn set_register(&mut self, command: Command) -> bool {
        let sets_register = op::sets_register(command.opcode);
        if sets_register {
            self.set(command);
        }
        sets_register
    }

    /// Applies any command.
    pub fn step(&mut self, command: Command) -> Result<Action> {
        if self.set_register(command) {
            return Ok(Action::None);
        }
        let is_u85 = self.variant.family() == Family::U85;
        let parameter = command.parameter;
        Ok(match command.opcode {
            op::STOP => Action::Stop { mask: parameter },
            op::IRQ => Action::Interrupt { mask: parameter },
            op::PMU_MASK => Action::PmuMask,
            op::DMA_WAIT => Action::DmaWait(fields::OUTSTANDING.of(parameter)),
            op::KERNEL_WAIT => Action::KernelWait(fields::OUTSTANDING.of(parameter)),
            op::BRANCH => {
                Action::Branch { conditional: fields::u85::BRANCH_COND.is_set(parameter), target: command.payload }
            }
            op::DMA_START if is_u85 => Action::Dma(u85::dma(self)?),
            op::DMA_START => Action::Dma(u55_u65::dma(self)?),
            _ if is_u85 => Action::Kernel(Box::new(u85::kernel(self, command)?)),
            _ => Action::Kernel(Box::new(u55_u65::kernel(self, command)?)),
        })
    }
}

/// The low `width` bits of `value`, as a two's complement number.
pub(crate) fn sign_extend(value: i64, width: u32) -> i64 {
    value << (64 - width) >> (64 - width)
}
