//! Integer encodings with a vector result.

use super::ImmediateShift::*;
use super::IntBinary::*;
use super::IntUnary::*;
use super::Narrowing::*;
use super::{
    Bitwise, ImmediateShift, IntBinary, IntUnary, Lane, LongProduct, MveOp, Narrowing, Operand, Product, lane, mve, q,
    scalar, signed, size, unsigned, vector,
};
use crate::float::Float;
use crate::table::encodings;
use crate::{Op, Reg};

encodings! { TWO_VECTORS, at;
    "vand"     "11101111 0000 nnn0 ddd0 0001 0101 mmm0" Mve |d, n, m| => bitwise(Bitwise::And, d, n, m);
    "vbic"     "11101111 0001 nnn0 ddd0 0001 0101 mmm0" Mve |d, n, m| => bitwise(Bitwise::AndNot, d, n, m);
    "vorr"     "11101111 0010 nnn0 ddd0 0001 0101 mmm0" Mve |d, n, m| => bitwise(Bitwise::Or, d, n, m);
    "vorn"     "11101111 0011 nnn0 ddd0 0001 0101 mmm0" Mve |d, n, m| => bitwise(Bitwise::OrNot, d, n, m);
    "veor"     "11111111 0000 nnn0 ddd0 0001 0101 mmm0" Mve |d, n, m| => bitwise(Bitwise::Xor, d, n, m);
    "vadd"     "11101111 00ss nnn0 ddd0 1000 0100 mmm0" Mve |s, d, n, m| if (s != 3) => binary(Add, unsigned(s), d, n, vector(m));
    "vsub"     "11111111 00ss nnn0 ddd0 1000 0100 mmm0" Mve |s, d, n, m| if (s != 3) => binary(Sub, unsigned(s), d, n, vector(m));
    "vmul"     "11101111 00ss nnn0 ddd0 1001 0101 mmm0" Mve |s, d, n, m| if (s != 3) => binary(Mul, unsigned(s), d, n, vector(m));
    "vhadd"    "111u1111 00ss nnn0 ddd0 0000 0100 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(HalvingAdd, lane(u, s), d, n, vector(m));
    "vqadd"    "111u1111 00ss nnn0 ddd0 0000 0101 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(SatAdd, lane(u, s), d, n, vector(m));
    "vrhadd"   "111u1111 00ss nnn0 ddd0 0001 0100 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(RoundingHalvingAdd, lane(u, s), d, n, vector(m));
    "vhsub"    "111u1111 00ss nnn0 ddd0 0010 0100 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(HalvingSub, lane(u, s), d, n, vector(m));
    "vqsub"    "111u1111 00ss nnn0 ddd0 0010 0101 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(SatSub, lane(u, s), d, n, vector(m));
    "vshl"     "111u1111 00ss mmm0 ddd0 0100 0100 nnn0" Mve |u, s, d, n, m| if (s != 3) => binary(Shift, lane(u, s), d, n, vector(m));
    "vqshl"    "111u1111 00ss mmm0 ddd0 0100 0101 nnn0" Mve |u, s, d, n, m| if (s != 3) => binary(SatShift, lane(u, s), d, n, vector(m));
    "vrshl"    "111u1111 00ss mmm0 ddd0 0101 0100 nnn0" Mve |u, s, d, n, m| if (s != 3) => binary(RoundingShift, lane(u, s), d, n, vector(m));
    "vqrshl"   "111u1111 00ss mmm0 ddd0 0101 0101 nnn0" Mve |u, s, d, n, m| if (s != 3) => binary(SatRoundingShift, lane(u, s), d, n, vector(m));
    "vmax"     "111u1111 00ss nnn0 ddd0 0110 0100 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(Max, lane(u, s), d, n, vector(m));
    "vmin"     "111u1111 00ss nnn0 ddd0 0110 0101 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(Min, lane(u, s), d, n, vector(m));
    "vabd"     "111u1111 00ss nnn0 ddd0 0111 0100 mmm0" Mve |u, s, d, n, m| if (s != 3) => binary(AbsDiff, lane(u, s), d, n, vector(m));
    "vqdmulh"  "11101111 00ss nnn0 ddd0 1011 0100 mmm0" Mve |s, d, n, m| if (s != 3) => binary(SatDoublingMulHigh, signed(s), d, n, vector(m));
    "vqrdmulh" "11111111 00ss nnn0 ddd0 1011 0100 mmm0" Mve |s, d, n, m| if (s != 3) => binary(SatRoundingDoublingMulHigh, signed(s), d, n, vector(m));
    "vmulh"    "111u1110 00ss nnn1 ddd0 1110 0000 mmm1" Mve |u, s, d, n, m| if (s != 3) => binary(MulHigh, lane(u, s), d, n, vector(m));
    "vrmulh"   "111u1110 00ss nnn1 ddd1 1110 0000 mmm1" Mve |u, s, d, n, m| if (s != 3) => binary(RoundingMulHigh, lane(u, s), d, n, vector(m));
    "vmaxa"    "11101110 0011 ss11 ddd0 1110 1000 mmm1" Mve |s, d, m| if (s != 3) => binary(MaxAbs, signed(s), d, d, vector(m));
    "vmina"    "11101110 0011 ss11 ddd1 1110 1000 mmm1" Mve |s, d, m| if (s != 3) => binary(MinAbs, signed(s), d, d, vector(m));
    "vmull"    "111u1110 00ss nnn1 dddt 1110 0000 mmm0" Mve |u, s, t, d, n, m| if (s != 3) => mul_long(LongProduct::Integer, lane(u, s), t, d, n, vector(m));
    "vmull"    "111s1110 0011 nnn1 dddt 1110 0000 mmm0" Mve |s, t, d, n, m| => mul_long(LongProduct::Polynomial, unsigned(s), t, d, n, vector(m));
    "vqdmull"  "111s1110 0011 nnn0 dddt 1111 0000 mmm1" Mve |s, t, d, n, m| => mul_long(LongProduct::SatDoubling, signed(1 + s), t, d, n, vector(m));
    "vqdmladh" "11101110 00ss nnn0 dddx 1110 0000 mmm0" Mve |s, x, d, n, m| if (s != 3) => dual_mul_high(false, false, s, x, [d, n, m]);
    "vqrdmladh" "11101110 00ss nnn0 dddx 1110 0000 mmm1" Mve |s, x, d, n, m| if (s != 3) => dual_mul_high(false, true, s, x, [d, n, m]);
    "vqdmlsdh" "11111110 00ss nnn0 dddx 1110 0000 mmm0" Mve |s, x, d, n, m| if (s != 3) => dual_mul_high(true, false, s, x, [d, n, m]);
    "vqrdmlsdh" "11111110 00ss nnn0 dddx 1110 0000 mmm1" Mve |s, x, d, n, m| if (s != 3) => dual_mul_high(true, true, s, x, [d, n, m]);
    "vhcadd"   "11101110 00ss nnn0 dddr 1111 0000 mmm0" Mve |s, r, d, n, m| if (s != 3) => complex_add(true, s, r, [d, n, m]);
    "vcadd"    "11111110 00ss nnn0 dddr 1111 0000 mmm0" Mve |s, r, d, n, m| if (s != 3) => complex_add(false, s, r, [d, n, m]);
    "vadc"     "11101110 0011 nnn0 dddi 1111 0000 mmm0" Mve |i, d, n, m| => add_with_carry(false, i, [d, n, m]);
    "vsbc"     "11111110 0011 nnn0 dddi 1111 0000 mmm0" Mve |i, d, n, m| => add_with_carry(true, i, [d, n, m]);
}

encodings! { VECTOR_AND_SCALAR, at;
    "vadd"      "11101110 00ss nnn1 ddd0 1111 0100 mmmm" Mve |s, d, n, m| if (s != 3) => binary(Add, unsigned(s), d, n, scalar(m));
    "vsub"      "11101110 00ss nnn1 ddd1 1111 0100 mmmm" Mve |s, d, n, m| if (s != 3) => binary(Sub, unsigned(s), d, n, scalar(m));
    "vmul"      "11101110 00ss nnn1 ddd1 1110 0110 mmmm" Mve |s, d, n, m| if (s != 3) => binary(Mul, unsigned(s), d, n, scalar(m));
    "vbrsr"     "11111110 00ss nnn1 ddd1 1110 0110 mmmm" Mve |s, d, n, m| if (s != 3) => binary(ReverseLowBits, unsigned(s), d, n, scalar(m));
    "vhadd"     "111u1110 00ss nnn0 ddd0 1111 0100 mmmm" Mve |u, s, d, n, m| if (s != 3) => binary(HalvingAdd, lane(u, s), d, n, scalar(m));
    "vhsub"     "111u1110 00ss nnn0 ddd1 1111 0100 mmmm" Mve |u, s, d, n, m| if (s != 3) => binary(HalvingSub, lane(u, s), d, n, scalar(m));
    "vqadd"     "111u1110 00ss nnn0 ddd0 1111 0110 mmmm" Mve |u, s, d, n, m| if (s != 3) => binary(SatAdd, lane(u, s), d, n, scalar(m));
    "vqsub"     "111u1110 00ss nnn0 ddd1 1111 0110 mmmm" Mve |u, s, d, n, m| if (s != 3) => binary(SatSub, lane(u, s), d, n, scalar(m));
    "vqdmulh"   "11101110 00ss nnn1 ddd0 1110 0110 mmmm" Mve |s, d, n, m| if (s != 3) => binary(SatDoublingMulHigh, signed(s), d, n, scalar(m));
    "vqrdmulh"  "11111110 00ss nnn1 ddd0 1110 0110 mmmm" Mve |s, d, n, m| if (s != 3) => binary(SatRoundingDoublingMulHigh, signed(s), d, n, scalar(m));
    "vshl"      "111u1110 0011 ss01 ddd1 1110 0110 mmmm" Mve |u, s, d, m| if (s != 3) => binary(Shift, lane(u, s), d, d, scalar(m));
    "vrshl"     "111u1110 0011 ss11 ddd1 1110 0110 mmmm" Mve |u, s, d, m| if (s != 3) => binary(RoundingShift, lane(u, s), d, d, scalar(m));
    "vqshl"     "111u1110 0011 ss01 ddd1 1110 1110 mmmm" Mve |u, s, d, m| if (s != 3) => binary(SatShift, lane(u, s), d, d, scalar(m));
    "vqrshl"    "111u1110 0011 ss11 ddd1 1110 1110 mmmm" Mve |u, s, d, m| if (s != 3) => binary(SatRoundingShift, lane(u, s), d, d, scalar(m));
    "vqdmull"   "111s1110 0011 nnn0 dddt 1111 0110 mmmm" Mve |s, t, d, n, m| => mul_long(LongProduct::SatDoubling, signed(1 + s), t, d, n, scalar(m));
    // Bit 28 once meant unsigned, which changes nothing, and GNU as still sets it.
    "vmla"      "111_1110 00ss nnn1 ddd0 1110 0100 mmmm" Mve |s, d, n, m| if (s != 3) => mul_add(Product::Low, false, unsigned(s), [d, n, m]);
    "vmlas"     "111_1110 00ss nnn1 ddd1 1110 0100 mmmm" Mve |s, d, n, m| if (s != 3) => mul_add(Product::Low, true, unsigned(s), [d, n, m]);
    "vqdmlah"   "11101110 00ss nnn0 ddd0 1110 0110 mmmm" Mve |s, d, n, m| if (s != 3) => mul_add(Product::SatDoublingHigh, false, signed(s), [d, n, m]);
    "vqdmlash"  "11101110 00ss nnn0 ddd1 1110 0110 mmmm" Mve |s, d, n, m| if (s != 3) => mul_add(Product::SatDoublingHigh, true, signed(s), [d, n, m]);
    "vqrdmlah"  "11101110 00ss nnn0 ddd0 1110 0100 mmmm" Mve |s, d, n, m| if (s != 3) => mul_add(Product::SatRoundingDoublingHigh, false, signed(s), [d, n, m]);
    "vqrdmlash" "11101110 00ss nnn0 ddd1 1110 0100 mmmm" Mve |s, d, n, m| if (s != 3) => mul_add(Product::SatRoundingDoublingHigh, true, signed(s), [d, n, m]);
    "vidup"     "11101110 00ss nnn1 ddd0 1111 i110 111i" Mve |s, d, n, i| if (s != 3) => sequence(s, d, n, None, 1 << i);
    "vddup"     "11101110 00ss nnn1 ddd1 1111 i110 111i" Mve |s, d, n, i| if (s != 3) => sequence(s, d, n, None, -1 << i);
    "viwdup"    "11101110 00ss nnn1 ddd0 1111 i110 mmmi" Mve |s, d, n, m, i| if (s != 3 && m != 7) => sequence(s, d, n, Some(m), 1 << i);
    "vdwdup"    "11101110 00ss nnn1 ddd1 1111 i110 mmmi" Mve |s, d, n, m, i| if (s != 3 && m != 7) => sequence(s, d, n, Some(m), -1 << i);
}

encodings! { ONE_VECTOR, at;
    "vrev"    "11111111 1011 ss00 ddd0 000c c100 mmm0" Mve |s, c, d, m| if (s + c < 3) => mve(MveOp::Reverse { size: size(s), container: size(3 - c), d: q(d), m: q(m) });
    "vcls"    "11111111 1011 ss00 ddd0 0100 0100 mmm0" Mve |s, d, m| if (s != 3) => unary(CountLeadingSigns, signed(s), d, m);
    "vclz"    "11111111 1011 ss00 ddd0 0100 1100 mmm0" Mve |s, d, m| if (s != 3) => unary(CountLeadingZeros, unsigned(s), d, m);
    "vmvn"    "11111111 1011 0000 ddd0 0101 1100 mmm0" Mve |d, m| => unary(Not, Lane::U32, d, m);
    "vqabs"   "11111111 1011 ss00 ddd0 0111 0100 mmm0" Mve |s, d, m| if (s != 3) => unary(SatAbs, signed(s), d, m);
    "vqneg"   "11111111 1011 ss00 ddd0 0111 1100 mmm0" Mve |s, d, m| if (s != 3) => unary(SatNeg, signed(s), d, m);
    "vabs"    "11111111 1011 ss01 ddd0 0011 0100 mmm0" Mve |s, d, m| if (s != 3) => unary(Abs, signed(s), d, m);
    "vneg"    "11111111 1011 ss01 ddd0 0011 1100 mmm0" Mve |s, d, m| if (s != 3) => unary(Neg, signed(s), d, m);
    "vmovl"   "111u1110 101s s000 dddt 1111 0100 mmm0" Mve |u, s, t, d, m| if (s == 1 || s == 2) => widen(lane(u, s - 1), t, 0, d, m);
    "vmovn"   "11111110 0011 0s01 dddt 1110 1000 mmm1" Mve |s, t, d, m| => narrow_move(Truncate, unsigned(1 + s), [t, d, m]);
    "vqmovn"  "111u1110 0011 0s11 dddt 1110 0000 mmm1" Mve |u, s, t, d, m| => narrow_move(Saturate, lane(u, 1 + s), [t, d, m]);
    "vqmovun" "11101110 0011 0s01 dddt 1110 1000 mmm1" Mve |s, t, d, m| => narrow_move(SaturateUnsigned, signed(1 + s), [t, d, m]);
}

// The leading one of `i` gives the lane size, and the rest the amount.
encodings! { SHIFTS, at;
    "vshr"     "111u1111 10ii iiii ddd0 0000 0101 mmm0" Mve |u, i, d, m| if (i >= 8) => shift(Right, u, i, d, m);
    "vrshr"    "111u1111 10ii iiii ddd0 0010 0101 mmm0" Mve |u, i, d, m| if (i >= 8) => shift(RoundingRight, u, i, d, m);
    "vsri"     "11111111 10ii iiii ddd0 0100 0101 mmm0" Mve |i, d, m| if (i >= 8) => shift(InsertRight, 1, i, d, m);
    "vshl"     "11101111 10ii iiii ddd0 0101 0101 mmm0" Mve |i, d, m| if (i >= 8) => shift(Left, 1, i, d, m);
    "vsli"     "11111111 10ii iiii ddd0 0101 0101 mmm0" Mve |i, d, m| if (i >= 8) => shift(InsertLeft, 1, i, d, m);
    "vqshlu"   "11111111 10ii iiii ddd0 0110 0101 mmm0" Mve |i, d, m| if (i >= 8) => shift(SatLeftUnsigned, 0, i, d, m);
    "vqshl"    "111u1111 10ii iiii ddd0 0111 0101 mmm0" Mve |u, i, d, m| if (i >= 8) => shift(SatLeft, u, i, d, m);
    "vshll"    "111u1110 101i iiii dddt 1111 0100 mmm0" Mve |u, i, t, d, m| if (i > 8 && i != 16) => widen(lane(u, i / 16), t, i - (8 << (i / 16)), d, m);
    "vshll"    "111u1110 0011 0s01 dddt 1110 0000 mmm1" Mve |u, s, t, d, m| => widen(lane(u, s), t, 8 << s, d, m);
    "vshrn"    "11101110 100i iiii dddt 1111 1100 mmm1" Mve |i, t, d, m| if (i >= 8) => narrow_shift(Truncate, false, 1, i, [t, d, m]);
    "vrshrn"   "11111110 100i iiii dddt 1111 1100 mmm1" Mve |i, t, d, m| if (i >= 8) => narrow_shift(Truncate, true, 1, i, [t, d, m]);
    "vqshrn"   "111u1110 100i iiii dddt 1111 0100 mmm0" Mve |u, i, t, d, m| if (i >= 8) => narrow_shift(Saturate, false, u, i, [t, d, m]);
    "vqrshrn"  "111u1110 100i iiii dddt 1111 0100 mmm1" Mve |u, i, t, d, m| if (i >= 8) => narrow_shift(Saturate, true, u, i, [t, d, m]);
    "vqshrun"  "11101110 100i iiii dddt 1111 1100 mmm0" Mve |i, t, d, m| if (i >= 8) => narrow_shift(SaturateUnsigned, false, 0, i, [t, d, m]);
    "vqrshrun" "11111110 100i iiii dddt 1111 1100 mmm0" Mve |i, t, d, m| if (i >= 8) => narrow_shift(SaturateUnsigned, true, 0, i, [t, d, m]);
    "vshlc"    "11101110 101i iiii ddd0 1111 1100 cccc" Mve |i, d, c| => mve(MveOp::ShiftWithCarry { d: q(d), carry: Reg::new(c), amount: if i == 0 { 32 } else { i as u8 } });
}

encodings! { MOVES, at;
    "vorr" "111i1111 1000 0iii ddd0 ccc1 0101 iiii" Mve |c, i, d| if (c < 6) => mve(MveOp::BitwiseConstant { op: Bitwise::Or, d: q(d), bits: expand(2 * c, i) });
    "vbic" "111i1111 1000 0iii ddd0 ccc1 0111 iiii" Mve |c, i, d| if (c < 6) => mve(MveOp::BitwiseConstant { op: Bitwise::AndNot, d: q(d), bits: expand(2 * c, i) });
    "vmov" "111i1111 1000 0iii ddd0 cccc 0101 iiii" Mve |c, i, d| if (c & 1 == 0 || c > 12) => mve(MveOp::Constant { d: q(d), words: [expand(c, i); 2] });
    "vmvn" "111i1111 1000 0iii ddd0 cccc 0111 iiii" Mve |c, i, d| if ((c & 1 == 0 || c > 12) && c < 14) => mve(MveOp::Constant { d: q(d), words: [!expand(c, i); 2] });
    "vmov" "111i1111 1000 0iii ddd0 1110 0111 iiii" Mve |i, d| => mve(MveOp::Constant { d: q(d), words: [i, i >> 4].map(bits_to_bytes) });
    "vdup" "11101110 1s10 ddd0 tttt 1011 00s1 0000" Mve |s, d, t| if (s != 3) => mve(MveOp::Duplicate { size: size(2 - s), d: q(d), t: Reg::new(t) });
    "vmov" "11101110 01i0 dddh tttt 1011 0ii1 0000" Mve |h, i, d, t| => set_lane(0, h << 3 | i, d, t);
    "vmov" "11101110 00i0 dddh tttt 1011 0i11 0000" Mve |h, i, d, t| => set_lane(1, h << 2 | i, d, t);
    "vmov" "11101110 00i0 dddh tttt 1011 0001 0000" Fp |h, i, d, t| => set_lane(2, h << 1 | i, d, t);
    "vmov" "11101110 u1i1 nnnh tttt 1011 0ii1 0000" Mve |u, h, i, n, t| => get_lane(lane(u, 0), h << 3 | i, n, t);
    "vmov" "11101110 u0i1 nnnh tttt 1011 0i11 0000" Mve |u, h, i, n, t| => get_lane(lane(u, 1), h << 2 | i, n, t);
    "vmov" "11101110 00i1 nnnh tttt 1011 0001 0000" Fp |h, i, n, t| => get_lane(Lane::U32, h << 1 | i, n, t);
    "vmov" "11101100 0000 uuuu nnn0 1111 000i tttt" Mve |i, n, t, u| => mve(MveOp::GetLanePair { index: i as u8, t: Reg::new(t), t2: Reg::new(u), n: q(n) });
    "vmov" "11101100 0001 uuuu ddd0 1111 000i tttt" Mve |i, d, t, u| => mve(MveOp::SetLanePair { index: i as u8, t: Reg::new(t), t2: Reg::new(u), d: q(d) });
}

fn bitwise(op: Bitwise, d: u32, n: u32, m: u32) -> Op {
    mve(MveOp::Bitwise { op, d: q(d), n: q(n), m: q(m) })
}

fn binary(op: IntBinary, lane: Lane, d: u32, n: u32, m: Operand) -> Op {
    mve(MveOp::Binary { op, lane, d: q(d), n: q(n), m })
}

fn unary(op: IntUnary, lane: Lane, d: u32, m: u32) -> Op {
    mve(MveOp::Unary { op, lane, d: q(d), m: q(m) })
}

fn mul_long(op: LongProduct, lane: Lane, top: u32, d: u32, n: u32, m: Operand) -> Op {
    mve(MveOp::MulLong { op, lane, top: top == 1, d: q(d), n: q(n), m })
}

fn mul_add(product: Product, scalar_is_addend: bool, lane: Lane, [d, n, m]: [u32; 3]) -> Op {
    mve(MveOp::MulAdd { product, scalar_is_addend, lane, d: q(d), n: q(n), m: Reg::new(m) })
}

fn dual_mul_high(subtract: bool, round: bool, size: u32, exchange: u32, registers: [u32; 3]) -> Op {
    let [d, n, m] = registers.map(q);
    mve(MveOp::DualMulHigh { lane: signed(size), subtract, exchange: exchange == 1, round, d, n, m })
}

fn complex_add(halve: bool, size: u32, rotation: u32, registers: [u32; 3]) -> Op {
    let [d, n, m] = registers.map(q);
    mve(MveOp::ComplexAdd { lane: signed(size), halve, quarter_turns: 1 + 2 * rotation as u8, d, n, m })
}

fn add_with_carry(subtract: bool, first: u32, registers: [u32; 3]) -> Op {
    let [d, n, m] = registers.map(q);
    mve(MveOp::AddWithCarry { subtract, first: first == 1, d, n, m })
}

fn sequence(lane_size: u32, d: u32, even: u32, odd: Option<u32>, step: i8) -> Op {
    let wrap = odd.map(|field| Reg::new(2 * field + 1));
    mve(MveOp::Sequence { size: size(lane_size), d: q(d), start: Reg::new(2 * even), wrap, step })
}

fn widen(lane: Lane, top: u32, shift: u32, d: u32, m: u32) -> Op {
    mve(MveOp::Widen { lane, top: top == 1, shift: shift as u8, d: q(d), m: q(m) })
}

fn narrow_move(op: Narrowing, lane: Lane, [top, d, m]: [u32; 3]) -> Op {
    mve(MveOp::Narrow { op, lane, top: top == 1, round: false, shift: 0, d: q(d), m: q(m) })
}

fn narrow_shift(op: Narrowing, round: bool, unsigned: u32, imm5: u32, [top, d, m]: [u32; 3]) -> Op {
    let (lane, shift) = (lane(unsigned, imm5.ilog2() - 2), ((2 << imm5.ilog2()) - imm5) as u8);
    mve(MveOp::Narrow { op, lane, top: top == 1, round, shift, d: q(d), m: q(m) })
}

fn shift(op: ImmediateShift, unsigned: u32, imm6: u32, d: u32, m: u32) -> Op {
    let bits = 1 << imm6.ilog2();
    let amount = if matches!(op, Right | RoundingRight | InsertRight) { 2 * bits - imm6 } else { imm6 - bits };
    mve(MveOp::Shift { op, lane: lane(unsigned, imm6.ilog2() - 3), d: q(d), m: q(m), amount: amount as u8 })
}

fn set_lane(lane_size: u32, index: u32, d: u32, t: u32) -> Op {
    mve(MveOp::SetLane { size: size(lane_size), index: index as u8, t: Reg::new(t), d: q(d) })
}

fn get_lane(lane: Lane, index: u32, n: u32, t: u32) -> Op {
    mve(MveOp::GetLane { lane, index: index as u8, t: Reg::new(t), n: q(n) })
}

/// `AdvSIMDExpandImm`, for the modes that repeat in every word.
fn expand(mode: u32, imm8: u32) -> u32 {
    match mode {
        0..8 => imm8 << (4 * mode),
        8..12 => (imm8 << (4 * (mode - 8))) * 0x0001_0001,
        12 => imm8 << 8 | 0xFF,
        13 => imm8 << 16 | 0xFFFF,
        14 => imm8 * 0x0101_0101,
        _ => u32::from_immediate(imm8 as u8),
    }
}

/// A byte of ones for each of the low four bits that is set.
fn bits_to_bytes(bits: u32) -> u32 {
    u32::from_le_bytes([0, 1, 2, 3].map(|bit| (bits >> bit & 1) as u8 * 0xFF))
}
