//! The 16-bit encodings.

use super::{
    PC, SP, absolute, alu, indexed, move_constant, offset_from, r, shifted, sign_extend, undefined_if, without_pc,
};
use crate::AluOp::{self, Adc, Add, And, Bic, Eor, Mov, Orn, Orr, Rsb, Sbc, Sub};
use crate::Operand::{self, Constant, Register};
use crate::Width::{self, Byte, Half, Word};
use crate::table::encodings;
use crate::{Address, Condition, ItState, Op, Reg, Shift, Site, UnaryOp};

/// Most 16-bit arithmetic sets the flags, except in an IT block.
fn short(at: Site, op: AluOp, d: u32, n: u32, m: Operand) -> Op {
    alu(op, d, n, m, !at.in_it_block)
}

fn shift_by_register(at: Site, shift: Shift, d: u32, m: u32) -> Op {
    short(at, Mov, d, PC, Operand::ShiftedByRegister { m: r(d), shift, amount: r(m) })
}

fn any_register(at: Site, m: u32) -> Operand {
    if m == PC { Constant(at.relative(0)) } else { Register(r(m)) }
}

fn load(t: u32, width: Width, signed: bool, address: Address) -> Op {
    Op::Load { t: r(t), width, signed, address }
}

fn store(t: u32, width: Width, address: Address) -> Op {
    Op::Store { t: r(t), width, address }
}

fn extend(d: u32, m: u32, bits: u8, signed: bool) -> Op {
    Op::Extend { d: r(d), n: Reg::ZERO, m: r(m), rotation: 0, bits, signed, dual: false }
}

fn pc_if_named(at: Site, m: u32) -> u32 {
    if m == PC { at.relative(0) } else { 0 }
}

encodings! { NARROW, at;
    "lsl"   "000 00 iiiii mmm ddd"  Main |i, m, d| if (i != 0) => short(at, Mov, d, PC, shifted(m, Shift::Lsl, i));
    "mov"   "000 00 00000 mmm ddd"  Main |m, d| => short(at, Mov, d, PC, Register(r(m)));
    "lsr"   "000 01 iiiii mmm ddd"  Main |i, m, d| => short(at, Mov, d, PC, shifted(m, Shift::Lsr, i));
    "asr"   "000 10 iiiii mmm ddd"  Main |i, m, d| => short(at, Mov, d, PC, shifted(m, Shift::Asr, i));
    "add"   "0001100 mmm nnn ddd"   Main |m, n, d| => short(at, Add, d, n, Register(r(m)));
    "sub"   "0001101 mmm nnn ddd"   Main |m, n, d| => short(at, Sub, d, n, Register(r(m)));
    "add"   "0001110 iii nnn ddd"   Main |i, n, d| => short(at, Add, d, n, Constant(i));
    "sub"   "0001111 iii nnn ddd"   Main |i, n, d| => short(at, Sub, d, n, Constant(i));
    "mov"   "00100 ddd iiiiiiii"    Main |d, i| => short(at, Mov, d, PC, Constant(i));
    "cmp"   "00101 nnn iiiiiiii"    Main |n, i| => alu(Sub, PC, n, Constant(i), true);
    "add"   "00110 ddd iiiiiiii"    Main |d, i| => short(at, Add, d, d, Constant(i));
    "sub"   "00111 ddd iiiiiiii"    Main |d, i| => short(at, Sub, d, d, Constant(i));

    "and"   "010000 0000 mmm ddd"   Main |m, d| => short(at, And, d, d, Register(r(m)));
    "eor"   "010000 0001 mmm ddd"   Main |m, d| => short(at, Eor, d, d, Register(r(m)));
    "lsl"   "010000 0010 mmm ddd"   Main |m, d| => shift_by_register(at, Shift::Lsl, d, m);
    "lsr"   "010000 0011 mmm ddd"   Main |m, d| => shift_by_register(at, Shift::Lsr, d, m);
    "asr"   "010000 0100 mmm ddd"   Main |m, d| => shift_by_register(at, Shift::Asr, d, m);
    "adc"   "010000 0101 mmm ddd"   Main |m, d| => short(at, Adc, d, d, Register(r(m)));
    "sbc"   "010000 0110 mmm ddd"   Main |m, d| => short(at, Sbc, d, d, Register(r(m)));
    "ror"   "010000 0111 mmm ddd"   Main |m, d| => shift_by_register(at, Shift::Ror, d, m);
    "tst"   "010000 1000 mmm nnn"   Main |m, n| => alu(And, PC, n, Register(r(m)), true);
    "rsb"   "010000 1001 nnn ddd"   Main |n, d| => short(at, Rsb, d, n, Constant(0));
    "cmp"   "010000 1010 mmm nnn"   Main |m, n| => alu(Sub, PC, n, Register(r(m)), true);
    "cmn"   "010000 1011 mmm nnn"   Main |m, n| => alu(Add, PC, n, Register(r(m)), true);
    "orr"   "010000 1100 mmm ddd"   Main |m, d| => short(at, Orr, d, d, Register(r(m)));
    "mul"   "010000 1101 nnn ddd"   Main |n, d| =>
        Op::Multiply { d: r(d), n: r(n), m: r(d), a: Reg::ZERO, subtract: false, set_flags: !at.in_it_block };
    "bic"   "010000 1110 mmm ddd"   Main |m, d| => short(at, Bic, d, d, Register(r(m)));
    "mvn"   "010000 1111 mmm ddd"   Main |m, d| => short(at, Orn, d, PC, Register(r(m)));

    "add"   "01000100 1 mmmm 111"   Main |m| => without_pc([m], Op::Jump { m: r(m), offset: at.relative(0) });
    "add"   "01000100 d mmmm ddd"   Main |d, m| => alu(Add, d, d, any_register(at, m), false);
    "cmp"   "01000101 n mmmm nnn"   Main |n, m| => without_pc([n, m], alu(Sub, PC, n, Register(r(m)), true));
    "mov"   "01000110 1 mmmm 111"   Main |m| => Op::Jump { m: r(m), offset: pc_if_named(at, m) };
    "mov"   "01000110 d mmmm ddd"   Main |d, m| => alu(Mov, d, PC, any_register(at, m), false);
    "bx"    "01000111 0 mmmm 000"   Main |m| => without_pc([m], Op::BranchExchange { m: r(m), link: false });
    "blx"   "01000111 1 mmmm 000"   Main |m| => without_pc([m], Op::BranchExchange { m: r(m), link: true });

    "ldr"   "01001 ttt iiiiiiii"    Main |t, i| => load(t, Word, false, absolute(at.literal(i * 4)));
    "str"   "0101 000 mmm nnn ttt"  Main |m, n, t| => store(t, Word, indexed(n, m, 0));
    "strh"  "0101 001 mmm nnn ttt"  Main |m, n, t| => store(t, Half, indexed(n, m, 0));
    "strb"  "0101 010 mmm nnn ttt"  Main |m, n, t| => store(t, Byte, indexed(n, m, 0));
    "ldrsb" "0101 011 mmm nnn ttt"  Main |m, n, t| => load(t, Byte, true, indexed(n, m, 0));
    "ldr"   "0101 100 mmm nnn ttt"  Main |m, n, t| => load(t, Word, false, indexed(n, m, 0));
    "ldrh"  "0101 101 mmm nnn ttt"  Main |m, n, t| => load(t, Half, false, indexed(n, m, 0));
    "ldrb"  "0101 110 mmm nnn ttt"  Main |m, n, t| => load(t, Byte, false, indexed(n, m, 0));
    "ldrsh" "0101 111 mmm nnn ttt"  Main |m, n, t| => load(t, Half, true, indexed(n, m, 0));
    "str"   "01100 iiiii nnn ttt"   Main |i, n, t| => store(t, Word, offset_from(n, i * 4));
    "ldr"   "01101 iiiii nnn ttt"   Main |i, n, t| => load(t, Word, false, offset_from(n, i * 4));
    "strb"  "01110 iiiii nnn ttt"   Main |i, n, t| => store(t, Byte, offset_from(n, i));
    "ldrb"  "01111 iiiii nnn ttt"   Main |i, n, t| => load(t, Byte, false, offset_from(n, i));
    "strh"  "10000 iiiii nnn ttt"   Main |i, n, t| => store(t, Half, offset_from(n, i * 2));
    "ldrh"  "10001 iiiii nnn ttt"   Main |i, n, t| => load(t, Half, false, offset_from(n, i * 2));
    "str"   "10010 ttt iiiiiiii"    Main |t, i| => store(t, Word, offset_from(SP, i * 4));
    "ldr"   "10011 ttt iiiiiiii"    Main |t, i| => load(t, Word, false, offset_from(SP, i * 4));

    "adr"   "10100 ddd iiiiiiii"    Main |d, i| => move_constant(d, at.literal(i * 4));
    "add"   "10101 ddd iiiiiiii"    Main |d, i| => alu(Add, d, SP, Constant(i * 4), false);
    "add"   "10110000 0 iiiiiii"    Main |i| => alu(Add, SP, SP, Constant(i * 4), false);
    "sub"   "10110000 1 iiiiiii"    Main |i| => alu(Sub, SP, SP, Constant(i * 4), false);
    "cbz"   "1011 00i1 iiiii nnn"   Main |i, n| => Op::BranchOnZero { n: r(n), if_zero: true, target: at.relative(i * 2) };
    "cbnz"  "1011 10i1 iiiii nnn"   Main |i, n| => Op::BranchOnZero { n: r(n), if_zero: false, target: at.relative(i * 2) };
    "sxth"  "10110010 00 mmm ddd"   Main |m, d| => extend(d, m, 16, true);
    "sxtb"  "10110010 01 mmm ddd"   Main |m, d| => extend(d, m, 8, true);
    "uxth"  "10110010 10 mmm ddd"   Main |m, d| => extend(d, m, 16, false);
    "uxtb"  "10110010 11 mmm ddd"   Main |m, d| => extend(d, m, 8, false);
    "rev"   "10111010 00 mmm ddd"   Main |m, d| => Op::Unary { op: UnaryOp::ReverseBytes, d: r(d), m: r(m) };
    "rev16" "10111010 01 mmm ddd"   Main |m, d| => Op::Unary { op: UnaryOp::ReverseBytesInHalves, d: r(d), m: r(m) };
    "revsh" "10111010 11 mmm ddd"   Main |m, d| => Op::Unary { op: UnaryOp::ReverseSignedHalf, d: r(d), m: r(m) };
    "push"  "1011 010 x llllllll"   Main |x, l| =>
        undefined_if(x | l == 0, Op::StoreMultiple { n: Reg::SP, list: (x << 14 | l) as u16, descending: true, write_back: true });
    "pop"   "1011 110 x llllllll"   Main |x, l| =>
        undefined_if(x | l == 0, Op::LoadMultiple { n: Reg::SP, list: (x << 15 | l) as u16, descending: false, write_back: true });
    "bkpt"  "10111110 iiiiiiii"     Main |i| => Op::BreakInstruction(i as u8);
    "nop"   "10111111 0000 0000"    Main => Op::Nop;
    "yield" "10111111 0001 0000"    Main => Op::Nop;
    "hint"  "10111111 ____ 0000"    Main => Op::Nop;
    "it"    "10111111 iiii iiii"    Main |i| => Op::If(ItState(i as u8));

    "stm"   "11000 nnn llllllll"    Main |n, l| =>
        undefined_if(l == 0, Op::StoreMultiple { n: r(n), list: l as u16, descending: false, write_back: true });
    "ldm"   "11001 nnn llllllll"    Main |n, l| =>
        undefined_if(l == 0, Op::LoadMultiple { n: r(n), list: l as u16, descending: false, write_back: l >> n & 1 == 0 });
    "udf"   "1101 1110 ________"    Main => Op::Undefined;
    "b"     "1101 cccc iiiiiiii"    Main |c, i| if (c < 14) =>
        undefined_if(at.in_it_block, Op::Branch { condition: Condition(c as u8), target: at.relative(sign_extend(i * 2, 9)) });
    "b"     "11100 iiiiiiiiiii"     Main |i| => Op::Branch { condition: Condition::ALWAYS, target: at.relative(sign_extend(i * 2, 12)) };
}
