//! Unwinding with nothing but symbols: replays what the function's code has done to the stack so far.

use emu_isa::{Address, AluOp, Indexing, Op, Operand};
use emu_machine::bus::Width;
use emu_machine::cpu::Reg;

use super::non_secure_call::floating_point_step;
use super::{ReadWord, Registers, SP};
use crate::image::Image;

/// How far into a function its frame may still be built, in instructions.
const MAX_PROLOGUE: usize = 256;

pub fn unwind(image: &Image, at: u32, registers: &Registers, read: ReadWord) -> Option<Registers> {
    let mut address = image.symbols().function_at(at)?.address;
    // Distances below the caller's stack pointer.
    let mut depth = 0u32;
    let mut saved = [None; 16];
    let mut frame_pointer = None;
    for _ in 0..MAX_PROLOGUE {
        let Some(insn) = image.instruction_at(address).filter(|insn| insn.next_address() <= at) else { break };
        let mut push = |register: usize| {
            depth = depth.wrapping_add(4);
            saved[register].get_or_insert(depth);
        };
        match insn.op {
            Op::StoreMultiple { n: Reg::SP, list, descending: true, write_back: true } => {
                for number in (0..16).rev() {
                    if list >> number & 1 == 1 {
                        push(number);
                    }
                }
            }
            Op::Store {
                t,
                width: Width::Word,
                address: Address { base: Reg::SP, indexing: Indexing::Pre, offset, .. },
            } => {
                push(t.index());
                depth = depth.wrapping_sub(offset).wrapping_sub(4);
            }
            Op::Alu { op: op @ (AluOp::Add | AluOp::Sub | AluOp::Mov), d, n, m, .. } => {
                let offset = match (op, n, m) {
                    (AluOp::Mov, _, Operand::Register(Reg::SP)) => Some(0),
                    (AluOp::Add, Reg::SP, Operand::Constant(by) | Operand::RotatedConstant(by)) => Some(by),
                    (AluOp::Sub, Reg::SP, Operand::Constant(by) | Operand::RotatedConstant(by)) => {
                        Some(by.wrapping_neg())
                    }
                    _ => None,
                };
                match (d, offset) {
                    (Reg::SP, Some(offset)) if (offset as i32) < 0 => depth = depth.wrapping_sub(offset),
                    // The stack pointer moves by an unknown amount, so only a frame pointer can help.
                    (Reg::SP, None) => return restore(registers, 7, frame_pointer?, &saved, read),
                    (_, Some(offset)) if d.index() == 7 => frame_pointer = Some(depth.wrapping_sub(offset)),
                    _ => {}
                }
            }
            _ if let Some(step) = floating_point_step(insn.word).filter(|&step| (step as i32) < 0) => {
                depth = depth.wrapping_sub(step);
            }
            Op::Call { .. } | Op::BranchExchange { link: true, .. } => break,
            _ => {}
        }
        address = insn.next_address();
    }
    restore(registers, SP, depth, &saved, read)
}

/// The caller's registers, given that `base` points `depth` bytes below its stack pointer.
fn restore(
    registers: &Registers,
    base: usize,
    depth: u32,
    saved: &[Option<u32>; 16],
    read: ReadWord,
) -> Option<Registers> {
    let top = registers[base]?.wrapping_add(depth);
    let mut caller: Registers =
        std::array::from_fn(|number| saved[number].map_or(registers[number], |depth| read(top.wrapping_sub(depth))));
    caller[SP] = Some(top);
    Some(caller)
}
