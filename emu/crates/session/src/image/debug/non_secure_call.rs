//! Around a BLXNS, compilers save R4 to R11 and the floating-point registers, and leave that out of the call frame
//! information. A frame in there is moved on to where they have been restored.

use emu_isa::{AluOp, Op, Operand};
use emu_machine::cpu::Reg;

use super::{ReadWord, Registers, SP, pop};
use crate::image::Image;

const CALLEE_SAVED: u16 = 0x0FF0;
/// The most instructions from the save to the restore, and the most bytes from the BLXNS to the restore.
const MAX_INSTRUCTIONS: usize = 24;
const MAX_BYTES_AFTER: u32 = 32;

/// How many bytes an instruction adds to the stack pointer, if it pushes or pops floating-point registers or FPCXT.
pub fn floating_point_step(word: u32) -> Option<u32> {
    let words = match word & 0x1F80 {
        _ if word & 0x0E00 == 0x0A00 => word & 0xFF,
        0x0F80 => word & 0x7F,
        _ => return None,
    };
    match word & 0xFFBF_0000 {
        0xED2D_0000 => Some((4 * words).wrapping_neg()),
        0xECBD_0000 => Some(4 * words),
        _ => None,
    }
}

fn is_blxns(image: &Image, address: u32) -> bool {
    let halfword = image.bytes_at(address).and_then(|bytes| bytes.first_chunk().copied());
    halfword.is_some_and(|bytes| u16::from_le_bytes(bytes) & 0xFF87 == 0x4784)
}

/// The address and the registers after the restore, if the frame at `at` is between it and the save.
pub fn finish(image: &Image, at: u32, registers: &Registers, read: ReadWord) -> Option<(u32, Registers)> {
    let mut address = at.checked_next_multiple_of(2)?;
    let mut sp = registers[SP]?;
    for _ in 0..MAX_INSTRUCTIONS {
        let insn = image.instruction_at(address)?;
        match insn.op {
            Op::LoadMultiple { n: Reg::SP, list: CALLEE_SAVED, .. } => {
                (address.saturating_sub(MAX_BYTES_AFTER)..address).step_by(2).find(|&call| is_blxns(image, call))?;
                let mut restored = *registers;
                restored[SP] = Some(sp);
                pop(&mut restored, CALLEE_SAVED, read)?;
                return Some((insn.next_address(), restored));
            }
            Op::Alu { op, d: Reg::SP, n: Reg::SP, m: Operand::Constant(by) | Operand::RotatedConstant(by), .. } => {
                sp = if op == AluOp::Add { sp.wrapping_add(by) } else { sp.wrapping_sub(by) };
            }
            Op::StoreMultiple { .. } | Op::LoadMultiple { .. } => return None,
            Op::Branch { .. } | Op::Call { .. } | Op::BranchExchange { .. } => return None,
            _ => sp = sp.wrapping_add(floating_point_step(insn.word).unwrap_or(0)),
        }
        address = insn.next_address();
    }
    None
}
