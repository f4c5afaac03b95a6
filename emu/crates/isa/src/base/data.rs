//! The 32-bit data-processing encodings.

use super::{PC, SP, alu, move_constant, one_to_32, r, shift_type, shifted, undefined_if, without_pc};
use crate::AluOp::{self, Adc, Add, And, Bic, Eor, Mov, Orn, Orr, Rsb, Sbc, Sub};
use crate::table::encodings;
use crate::{Amount, Condition, Op, Operand, Otherwise, RoundingShift, Shift, UnaryOp};

/// The manual's T32ExpandImm_C.
fn expand(imm12: u32) -> Operand {
    let byte = imm12 & 0xFF;
    match imm12 >> 8 {
        0 => Operand::Constant(byte),
        1 => Operand::Constant(byte * 0x0001_0001),
        2 => Operand::Constant(byte * 0x0100_0100),
        3 => Operand::Constant(byte * 0x0101_0101),
        _ => Operand::RotatedConstant((byte | 0x80).rotate_right(imm12 >> 7)),
    }
}

fn with_constant(op: AluOp, s: u32, d: u32, n: u32, imm12: u32) -> Op {
    without_pc([d, n], alu(op, d, n, expand(imm12), s == 1))
}

fn with_register(op: AluOp, s: u32, d: u32, n: u32, m: u32, shift: u32, amount: u32) -> Op {
    without_pc([d, n, m], alu(op, d, n, shifted(m, shift_type(shift), amount), s == 1))
}

fn compare_register(op: AluOp, n: u32, m: u32, shift: u32, amount: u32) -> Op {
    without_pc([n, m], alu(op, PC, n, shifted(m, shift_type(shift), amount), true))
}

fn move_register(op: AluOp, s: u32, d: u32, m: u32, shift: Shift, amount: u32) -> Op {
    // MOVS from SP is where Armv8.1-M put its shifts by a register.
    without_pc([d, m], undefined_if(op == Mov && s == 1 && m == SP, alu(op, d, PC, shifted(m, shift, amount), s == 1)))
}

fn shift_by_register(shift: Shift, s: u32, d: u32, n: u32, m: u32) -> Op {
    without_pc([d, n, m], alu(Mov, d, PC, Operand::ShiftedByRegister { m: r(n), shift, amount: r(m) }, s == 1))
}

fn saturate(d: u32, n: u32, right: u32, amount: u32, bits: u32, signed: bool) -> Op {
    let shift = if right == 1 { Shift::Asr } else { Shift::Lsl };
    without_pc([d, n], Op::Saturate { d: r(d), n: r(n), shift, amount: amount as u8, bits: bits as u8, signed })
}

fn extract(d: u32, n: u32, lsb: u32, bits: u32, signed: bool) -> Op {
    let op = Op::ExtractField { d: r(d), n: r(n), lsb: lsb as u8, bits: bits as u8, signed };
    without_pc([d, n], undefined_if(lsb + bits > 32, op))
}

fn insert(d: u32, n: u32, lsb: u32, msb: u32) -> Op {
    let op = Op::InsertField { d: r(d), n: r(n), lsb: lsb as u8, bits: (msb + 1).saturating_sub(lsb) as u8 };
    without_pc([d], undefined_if(msb < lsb, op))
}

fn extend(d: u32, n: u32, m: u32, rotation: u32, bits: u8, signed: bool, dual: bool) -> Op {
    without_pc([d, m], Op::Extend { d: r(d), n: r(n), m: r(m), rotation: rotation as u8 * 8, bits, signed, dual })
}

/// These encodings name their operand twice.
fn unary(op: UnaryOp, d: u32, m: u32, m_again: u32) -> Op {
    without_pc([d, m], undefined_if(m != m_again, Op::Unary { op, d: r(d), m: r(m) }))
}

encodings! { DATA_PROCESSING, at;
    "tst"     "11110i0 0000 1 nnnn 0iii 1111 iiiiiiii" Main |i, n| => without_pc([n], alu(And, PC, n, expand(i), true));
    "teq"     "11110i0 0100 1 nnnn 0iii 1111 iiiiiiii" Main |i, n| => without_pc([n], alu(Eor, PC, n, expand(i), true));
    "cmn"     "11110i0 1000 1 nnnn 0iii 1111 iiiiiiii" Main |i, n| => without_pc([n], alu(Add, PC, n, expand(i), true));
    "cmp"     "11110i0 1101 1 nnnn 0iii 1111 iiiiiiii" Main |i, n| => without_pc([n], alu(Sub, PC, n, expand(i), true));
    "mov"     "11110i0 0010 s 1111 0iii dddd iiiiiiii" Main |i, s, d| => without_pc([d], alu(Mov, d, PC, expand(i), s == 1));
    "mvn"     "11110i0 0011 s 1111 0iii dddd iiiiiiii" Main |i, s, d| => without_pc([d], alu(Orn, d, PC, expand(i), s == 1));
    "and"     "11110i0 0000 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(And, s, d, n, i);
    "bic"     "11110i0 0001 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Bic, s, d, n, i);
    "orr"     "11110i0 0010 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Orr, s, d, n, i);
    "orn"     "11110i0 0011 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Orn, s, d, n, i);
    "eor"     "11110i0 0100 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Eor, s, d, n, i);
    "add"     "11110i0 1000 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Add, s, d, n, i);
    "adc"     "11110i0 1010 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Adc, s, d, n, i);
    "sbc"     "11110i0 1011 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Sbc, s, d, n, i);
    "sub"     "11110i0 1101 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Sub, s, d, n, i);
    "rsb"     "11110i0 1110 s nnnn 0iii dddd iiiiiiii" Main |i, s, n, d| => with_constant(Rsb, s, d, n, i);

    "adr"     "11110i1 00000 1111 0iii dddd iiiiiiii"  Main |i, d| => without_pc([d], move_constant(d, at.literal(i)));
    "adr"     "11110i1 01010 1111 0iii dddd iiiiiiii"  Main |i, d| => without_pc([d], move_constant(d, at.literal(i.wrapping_neg())));
    "addw"    "11110i1 00000 nnnn 0iii dddd iiiiiiii"  Main |i, n, d| => without_pc([d], alu(Add, d, n, Operand::Constant(i), false));
    "subw"    "11110i1 01010 nnnn 0iii dddd iiiiiiii"  Main |i, n, d| => without_pc([d], alu(Sub, d, n, Operand::Constant(i), false));
    "movw"    "11110i1 00100 hhhh 0iii dddd iiiiiiii"  Main |i, h, d| => without_pc([d], move_constant(d, h << 12 | i));
    "movt"    "11110i1 01100 hhhh 0iii dddd iiiiiiii"  Main |i, h, d| => without_pc([d], Op::MoveTop { d: r(d), value: (h << 12 | i) as u16 });
    "ssat16"  "1111001 10010 nnnn 0000 dddd 0000 bbbb" Dsp  |n, d, b| =>
        without_pc([d, n], Op::SaturateHalves { d: r(d), n: r(n), bits: b as u8 + 1, signed: true });
    "usat16"  "1111001 11010 nnnn 0000 dddd 0000 bbbb" Dsp  |n, d, b| =>
        without_pc([d, n], Op::SaturateHalves { d: r(d), n: r(n), bits: b as u8, signed: false });
    "ssat"    "1111001 100t0 nnnn 0iii dddd ii0 bbbbb" Main |t, n, i, d, b| if (t == 0 || i != 0) => saturate(d, n, t, i, b + 1, true);
    "usat"    "1111001 110t0 nnnn 0iii dddd ii0 bbbbb" Main |t, n, i, d, b| if (t == 0 || i != 0) => saturate(d, n, t, i, b, false);
    "sbfx"    "1111001 10100 nnnn 0iii dddd ii0 wwwww" Main |n, i, d, w| => extract(d, n, i, w + 1, true);
    "ubfx"    "1111001 11100 nnnn 0iii dddd ii0 wwwww" Main |n, i, d, w| => extract(d, n, i, w + 1, false);
    "bfc"     "1111001 10110 1111 0iii dddd ii0 hhhhh" Main |i, d, h| => insert(d, PC, i, h);
    "bfi"     "1111001 10110 nnnn 0iii dddd ii0 hhhhh" Main |n, i, d, h| => insert(d, n, i, h);

    "tst"     "1110101 0000 1 nnnn 0iii 1111 iitt mmmm" Main |n, i, t, m| => compare_register(And, n, m, t, i);
    "teq"     "1110101 0100 1 nnnn 0iii 1111 iitt mmmm" Main |n, i, t, m| => compare_register(Eor, n, m, t, i);
    "cmn"     "1110101 1000 1 nnnn 0iii 1111 iitt mmmm" Main |n, i, t, m| => compare_register(Add, n, m, t, i);
    "cmp"     "1110101 1101 1 nnnn 0iii 1111 iitt mmmm" Main |n, i, t, m| => compare_register(Sub, n, m, t, i);
    "mov"     "1110101 0010 s 1111 0000 dddd 0000 mmmm" Main |s, d, m| => move_register(Mov, s, d, m, Shift::Lsl, 0);
    "rrx"     "1110101 0010 s 1111 0000 dddd 0011 mmmm" Main |s, d, m| => move_register(Mov, s, d, m, Shift::Ror, 0);
    "lsl"     "1110101 0010 s 1111 0iii dddd ii00 mmmm" Main |s, i, d, m| => move_register(Mov, s, d, m, Shift::Lsl, i);
    "lsr"     "1110101 0010 s 1111 0iii dddd ii01 mmmm" Main |s, i, d, m| => move_register(Mov, s, d, m, Shift::Lsr, i);
    "asr"     "1110101 0010 s 1111 0iii dddd ii10 mmmm" Main |s, i, d, m| => move_register(Mov, s, d, m, Shift::Asr, i);
    "ror"     "1110101 0010 s 1111 0iii dddd ii11 mmmm" Main |s, i, d, m| => move_register(Mov, s, d, m, Shift::Ror, i);
    "mvn"     "1110101 0011 s 1111 0iii dddd iitt mmmm" Main |s, i, d, t, m| => move_register(Orn, s, d, m, shift_type(t), i);
    "and"     "1110101 0000 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(And, s, d, n, m, t, i);
    "bic"     "1110101 0001 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Bic, s, d, n, m, t, i);
    // ORRS with SP or the PC as `m` is where Armv8.1-M put its shifts.
    "orr"     "1110101 0010 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| if (s == 0 || m != SP) => with_register(Orr, s, d, n, m, t, i);
    "orn"     "1110101 0011 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Orn, s, d, n, m, t, i);
    "eor"     "1110101 0100 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Eor, s, d, n, m, t, i);
    "add"     "1110101 1000 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Add, s, d, n, m, t, i);
    "adc"     "1110101 1010 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Adc, s, d, n, m, t, i);
    "sbc"     "1110101 1011 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Sbc, s, d, n, m, t, i);
    "sub"     "1110101 1101 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Sub, s, d, n, m, t, i);
    "rsb"     "1110101 1110 s nnnn 0iii dddd iitt mmmm" Main |s, n, i, d, t, m| => with_register(Rsb, s, d, n, m, t, i);
    "pkhbt"   "1110101 0110 0 nnnn 0iii dddd ii00 mmmm" Dsp  |n, i, d, m| =>
        without_pc([d, n, m], Op::PackHalves { d: r(d), n: r(n), m: r(m), shift: Shift::Lsl, amount: i as u8 });
    "pkhtb"   "1110101 0110 0 nnnn 0iii dddd ii10 mmmm" Dsp  |n, i, d, m| =>
        without_pc([d, n, m], Op::PackHalves { d: r(d), n: r(n), m: r(m), shift: Shift::Asr, amount: one_to_32(i) });

    "lsl"     "11111010 000s nnnn 1111 dddd 0000 mmmm" Main |s, n, d, m| => shift_by_register(Shift::Lsl, s, d, n, m);
    "lsr"     "11111010 001s nnnn 1111 dddd 0000 mmmm" Main |s, n, d, m| => shift_by_register(Shift::Lsr, s, d, n, m);
    "asr"     "11111010 010s nnnn 1111 dddd 0000 mmmm" Main |s, n, d, m| => shift_by_register(Shift::Asr, s, d, n, m);
    "ror"     "11111010 011s nnnn 1111 dddd 0000 mmmm" Main |s, n, d, m| => shift_by_register(Shift::Ror, s, d, n, m);
    "sxth"    "11111010 0000 1111 1111 dddd 10oo mmmm" Main |d, o, m| => extend(d, PC, m, o, 16, true, false);
    "uxth"    "11111010 0001 1111 1111 dddd 10oo mmmm" Main |d, o, m| => extend(d, PC, m, o, 16, false, false);
    "sxtb16"  "11111010 0010 1111 1111 dddd 10oo mmmm" Dsp  |d, o, m| => extend(d, PC, m, o, 8, true, true);
    "uxtb16"  "11111010 0011 1111 1111 dddd 10oo mmmm" Dsp  |d, o, m| => extend(d, PC, m, o, 8, false, true);
    "sxtb"    "11111010 0100 1111 1111 dddd 10oo mmmm" Main |d, o, m| => extend(d, PC, m, o, 8, true, false);
    "uxtb"    "11111010 0101 1111 1111 dddd 10oo mmmm" Main |d, o, m| => extend(d, PC, m, o, 8, false, false);
    "sxtah"   "11111010 0000 nnnn 1111 dddd 10oo mmmm" Dsp  |n, d, o, m| => extend(d, n, m, o, 16, true, false);
    "uxtah"   "11111010 0001 nnnn 1111 dddd 10oo mmmm" Dsp  |n, d, o, m| => extend(d, n, m, o, 16, false, false);
    "sxtab16" "11111010 0010 nnnn 1111 dddd 10oo mmmm" Dsp  |n, d, o, m| => extend(d, n, m, o, 8, true, true);
    "uxtab16" "11111010 0011 nnnn 1111 dddd 10oo mmmm" Dsp  |n, d, o, m| => extend(d, n, m, o, 8, false, true);
    "sxtab"   "11111010 0100 nnnn 1111 dddd 10oo mmmm" Dsp  |n, d, o, m| => extend(d, n, m, o, 8, true, false);
    "uxtab"   "11111010 0101 nnnn 1111 dddd 10oo mmmm" Dsp  |n, d, o, m| => extend(d, n, m, o, 8, false, false);
    "rev"     "11111010 1001 nnnn 1111 dddd 1000 mmmm" Main |n, d, m| => unary(UnaryOp::ReverseBytes, d, m, n);
    "rev16"   "11111010 1001 nnnn 1111 dddd 1001 mmmm" Main |n, d, m| => unary(UnaryOp::ReverseBytesInHalves, d, m, n);
    "rbit"    "11111010 1001 nnnn 1111 dddd 1010 mmmm" Main |n, d, m| => unary(UnaryOp::ReverseBits, d, m, n);
    "revsh"   "11111010 1001 nnnn 1111 dddd 1011 mmmm" Main |n, d, m| => unary(UnaryOp::ReverseSignedHalf, d, m, n);
    "clz"     "11111010 1011 nnnn 1111 dddd 1000 mmmm" Main |n, d, m| => unary(UnaryOp::CountLeadingZeros, d, m, n);
}

fn by(amount: u32) -> Amount {
    Amount::Constant(one_to_32(amount))
}

/// Whether a shift of these registers is UNPREDICTABLE.
fn clashes(targets: [u32; 2], amount: Amount) -> bool {
    let bad_amount = matches!(amount, Amount::Register(m) if [SP, PC, targets[0], targets[1]].map(r).contains(&m));
    bad_amount || targets.contains(&SP) || targets.contains(&PC)
}

fn shift_long(l: u32, h: u32, shift: Shift, amount: Amount) -> Op {
    let (low, high) = (l * 2, h * 2 + 1);
    undefined_if(clashes([low, high], amount), Op::ShiftLong { low: r(low), high: r(high), shift, amount })
}

fn round_word(d: u32, amount: Amount, right: bool, signed: bool) -> Op {
    let shift = RoundingShift { low: r(d), high: None, amount, right, signed, bits: 32 };
    undefined_if(clashes([d, d], amount), Op::ShiftRounding(shift))
}

fn round_long(l: u32, h: u32, amount: Amount, right: bool, signed: bool, to_48_bits: u32) -> Op {
    let (low, high, bits) = (l * 2, h * 2 + 1, if to_48_bits == 1 { 48 } else { 64 });
    let shift = RoundingShift { low: r(low), high: Some(r(high)), amount, right, signed, bits };
    undefined_if(clashes([low, high], amount), Op::ShiftRounding(shift))
}

fn select(d: u32, n: u32, m: u32, condition: u32, otherwise: Otherwise) -> Op {
    let op = Op::Select { d: r(d), n: r(n), m: r(m), condition: Condition(condition as u8), otherwise };
    undefined_if(d == PC || [d, n, m].contains(&SP) || condition >= 14, op)
}

encodings! { ARMV81_SHIFTS_AND_SELECTS, at;
    "uqshl"   "11101010 0101 dddd 0iii 1111 ii00 1111" Mve |d, i| => round_word(d, by(i), false, false);
    "urshr"   "11101010 0101 dddd 0iii 1111 ii01 1111" Mve |d, i| => round_word(d, by(i), true, false);
    "srshr"   "11101010 0101 dddd 0iii 1111 ii10 1111" Mve |d, i| => round_word(d, by(i), true, true);
    "sqshl"   "11101010 0101 dddd 0iii 1111 ii11 1111" Mve |d, i| => round_word(d, by(i), false, true);
    "uqrshl"  "11101010 0101 dddd mmmm 1111 0000 1101" Mve |d, m| => round_word(d, Amount::Register(r(m)), false, false);
    "sqrshr"  "11101010 0101 dddd mmmm 1111 0010 1101" Mve |d, m| => round_word(d, Amount::Register(r(m)), true, true);
    "lsll"    "11101010 0101 lll0 0iii hhh1 ii00 1111" Mve |l, i, h| => shift_long(l, h, Shift::Lsl, by(i));
    "lsrl"    "11101010 0101 lll0 0iii hhh1 ii01 1111" Mve |l, i, h| => shift_long(l, h, Shift::Lsr, by(i));
    "asrl"    "11101010 0101 lll0 0iii hhh1 ii10 1111" Mve |l, i, h| => shift_long(l, h, Shift::Asr, by(i));
    "lsll"    "11101010 0101 lll0 mmmm hhh1 0000 1101" Mve |l, m, h| => shift_long(l, h, Shift::Lsl, Amount::Register(r(m)));
    "asrl"    "11101010 0101 lll0 mmmm hhh1 0010 1101" Mve |l, m, h| => shift_long(l, h, Shift::Asr, Amount::Register(r(m)));
    "uqshll"  "11101010 0101 lll1 0iii hhh1 ii00 1111" Mve |l, i, h| => round_long(l, h, by(i), false, false, 0);
    "urshrl"  "11101010 0101 lll1 0iii hhh1 ii01 1111" Mve |l, i, h| => round_long(l, h, by(i), true, false, 0);
    "srshrl"  "11101010 0101 lll1 0iii hhh1 ii10 1111" Mve |l, i, h| => round_long(l, h, by(i), true, true, 0);
    "sqshll"  "11101010 0101 lll1 0iii hhh1 ii11 1111" Mve |l, i, h| => round_long(l, h, by(i), false, true, 0);
    "uqrshll" "11101010 0101 lll1 mmmm hhh1 s000 1101" Mve |l, m, h, s| => round_long(l, h, Amount::Register(r(m)), false, false, s);
    "sqrshrl" "11101010 0101 lll1 mmmm hhh1 s010 1101" Mve |l, m, h, s| => round_long(l, h, Amount::Register(r(m)), true, true, s);
    "csel"    "11101010 0101 nnnn 1000 dddd cccc mmmm" V81 |n, d, c, m| => select(d, n, m, c, Otherwise::Keep);
    "csinc"   "11101010 0101 nnnn 1001 dddd cccc mmmm" V81 |n, d, c, m| => select(d, n, m, c, Otherwise::Increment);
    "csinv"   "11101010 0101 nnnn 1010 dddd cccc mmmm" V81 |n, d, c, m| => select(d, n, m, c, Otherwise::Invert);
    "csneg"   "11101010 0101 nnnn 1011 dddd cccc mmmm" V81 |n, d, c, m| => select(d, n, m, c, Otherwise::Negate);
}
