//! The scalar integer encodings of Armv8.1-M Mainline with the DSP extension.
//!
//! Where the manual calls the PC as an operand UNPREDICTABLE, the encoding is UNDEFINED here. SP as an operand is allowed.

mod branch;
mod data;
mod dsp;
mod load_store;
mod narrow;

use super::{Address, AluOp, Encoding, Indexing, Op, Operand, Shift};
use crate::Reg;

pub static TABLES: &[&[Encoding]] = &[
    narrow::NARROW,
    data::ARMV81_SHIFTS_AND_SELECTS,
    data::DATA_PROCESSING,
    dsp::MULTIPLY,
    dsp::PACKED,
    load_store::MULTIPLE_AND_DUAL,
    load_store::SINGLE,
    branch::BRANCHES_AND_CONTROL,
];

const PC: u32 = 15;
const SP: u32 = 13;

fn r(number: u32) -> Reg {
    Reg::new(number)
}

fn undefined_if(unpredictable: bool, op: Op) -> Op {
    if unpredictable { Op::Undefined } else { op }
}

fn without_pc<const N: usize>(registers: [u32; N], op: Op) -> Op {
    undefined_if(registers.contains(&PC), op)
}

fn sign_extend(value: u32, bits: u32) -> u32 {
    ((value << (32 - bits)) as i32 >> (32 - bits)) as u32
}

fn alu(op: AluOp, d: u32, n: u32, m: Operand, set_flags: bool) -> Op {
    Op::Alu { op, d: r(d), n: r(n), m, set_flags }
}

fn move_constant(d: u32, value: u32) -> Op {
    alu(AluOp::Mov, d, PC, Operand::Constant(value), false)
}

fn shift_type(bits: u32) -> Shift {
    [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror][bits as usize]
}

/// For the fields in which 0 stands for 32.
fn one_to_32(amount: u32) -> u8 {
    if amount == 0 { 32 } else { amount as u8 }
}

fn shifted(m: u32, shift: Shift, amount: u32) -> Operand {
    match (shift, amount) {
        (Shift::Lsl, 0) => Operand::Register(r(m)),
        (Shift::Ror, 0) => Operand::RotatedThroughCarry(r(m)),
        _ => Operand::Shifted { m: r(m), shift, amount: one_to_32(amount) },
    }
}

fn offset_from(base: u32, offset: u32) -> Address {
    Address { base: r(base), index: Reg::ZERO, shift: 0, indexing: Indexing::Offset, offset }
}

fn absolute(address: u32) -> Address {
    offset_from(PC, address)
}

fn indexed(base: u32, index: u32, shift: u32) -> Address {
    Address { index: r(index), shift: shift as u8, ..offset_from(base, 0) }
}
