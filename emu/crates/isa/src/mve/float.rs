//! Floating-point vector encodings. `h` is set for half precision, and a one-bit `s` for single.

use super::FloatBinary::*;
use super::{Complex, FloatBinary, FloatUnary, MveOp, Operand, half_if, mve, q, scalar, vector};
use crate::float::{Fixed, Rounding};
use crate::fp::directed;
use crate::table::encodings;
use crate::{Op, Reg};

encodings! { ARITHMETIC, at;
    "vadd"     "11101111 000h nnn0 ddd0 1101 0100 mmm0" MveFloat |h, d, n, m| => binary(Add, h, d, n, vector(m));
    "vsub"     "11101111 001h nnn0 ddd0 1101 0100 mmm0" MveFloat |h, d, n, m| => binary(Sub, h, d, n, vector(m));
    "vabd"     "11111111 001h nnn0 ddd0 1101 0100 mmm0" MveFloat |h, d, n, m| => binary(AbsDiff, h, d, n, vector(m));
    "vmul"     "11111111 000h nnn0 ddd0 1101 0101 mmm0" MveFloat |h, d, n, m| => binary(Mul, h, d, n, vector(m));
    "vfma"     "11101111 000h nnn0 ddd0 1100 0101 mmm0" MveFloat |h, d, n, m| => binary(MulAdd, h, d, n, vector(m));
    "vfms"     "11101111 001h nnn0 ddd0 1100 0101 mmm0" MveFloat |h, d, n, m| => binary(MulSub, h, d, n, vector(m));
    "vmaxnm"   "11111111 000h nnn0 ddd0 1111 0101 mmm0" MveFloat |h, d, n, m| => binary(MaxNum, h, d, n, vector(m));
    "vminnm"   "11111111 001h nnn0 ddd0 1111 0101 mmm0" MveFloat |h, d, n, m| => binary(MinNum, h, d, n, vector(m));
    "vmaxnma"  "111h1110 0011 1111 ddd0 1110 1000 mmm1" MveFloat |h, d, m| => binary(MaxNumAbs, h, d, d, vector(m));
    "vminnma"  "111h1110 0011 1111 ddd1 1110 1000 mmm1" MveFloat |h, d, m| => binary(MinNumAbs, h, d, d, vector(m));
    "vadd"     "111h1110 0011 nnn0 ddd0 1111 0100 mmmm" MveFloat |h, d, n, m| => binary(Add, h, d, n, scalar(m));
    "vsub"     "111h1110 0011 nnn0 ddd1 1111 0100 mmmm" MveFloat |h, d, n, m| => binary(Sub, h, d, n, scalar(m));
    "vmul"     "111h1110 0011 nnn1 ddd0 1110 0110 mmmm" MveFloat |h, d, n, m| => binary(Mul, h, d, n, scalar(m));
    "vfma"     "111h1110 0011 nnn1 ddd0 1110 0100 mmmm" MveFloat |h, d, n, m| => binary(MulAdd, h, d, n, scalar(m));
    "vfmas"    "111h1110 0011 nnn1 ddd1 1110 0100 mmmm" MveFloat |h, d, n, m| => binary(MulAddScalar, h, d, n, scalar(m));
    "vcadd"    "1111110r 100s nnn0 ddd0 1000 0100 mmm0" MveFloat |r, s, d, n, m| => complex(Complex::Add, s, 1 + 2 * r, [d, n, m]);
    "vcmla"    "1111110r r01s nnn0 ddd0 1000 0100 mmm0" MveFloat |r, s, d, n, m| => complex(Complex::MulAdd, s, r, [d, n, m]);
    "vcmul"    "111s1110 0011 nnn0 dddr 1110 0000 mmmr" MveFloat |r, s, d, n, m| => complex(Complex::Mul, s, r, [d, n, m]);
    "vabs"     "11111111 1011 sh01 ddd0 0111 0100 mmm0" MveFloat |s, h, d, m| if (s != h) => unary(FloatUnary::Abs, h, d, m);
    "vneg"     "11111111 1011 sh01 ddd0 0111 1100 mmm0" MveFloat |s, h, d, m| if (s != h) => unary(FloatUnary::Neg, h, d, m);
    "vmaxnmv"  "111h1110 1110 1110 aaaa 1111 0000 mmm0" MveFloat |h, a, m| => extreme(false, false, h, a, m);
    "vminnmv"  "111h1110 1110 1110 aaaa 1111 1000 mmm0" MveFloat |h, a, m| => extreme(true, false, h, a, m);
    "vmaxnmav" "111h1110 1110 1100 aaaa 1111 0000 mmm0" MveFloat |h, a, m| => extreme(false, true, h, a, m);
    "vminnmav" "111h1110 1110 1100 aaaa 1111 1000 mmm0" MveFloat |h, a, m| => extreme(true, true, h, a, m);
}

encodings! { CONVERSIONS, at;
    "vrint" "11111111 1011 sh10 ddd0 01rr r100 mmm0" MveFloat |s, h, r, d, m| if (s != h) => unary(integral(r)?, h, d, m);
    "vcvt"  "11111111 1011 sh11 ddd0 00rr u100 mmm0" MveFloat |s, h, r, u, d, m| if (s != h) => unary(FloatUnary::ToFixed(fixed(h, u, 0), directed(r)), h, d, m);
    "vcvt"  "11111111 1011 sh11 ddd0 011o u100 mmm0" MveFloat |s, h, o, u, d, m| if (s != h) => unary(convert(o, fixed(h, u, 0)), h, d, m);
    "vcvt"  "111u1111 1011 iiii ddd0 110o 0101 mmm0" MveFloat |o, u, i, d, m| => unary(convert(o, fixed(1, u, 16 - i)), 1, d, m);
    "vcvt"  "111u1111 101i iiii ddd0 111o 0101 mmm0" MveFloat |o, u, i, d, m| => unary(convert(o, fixed(0, u, 32 - i)), 0, d, m);
    "vcvt"  "11101110 0011 1111 dddt 1110 0000 mmm1" MveFloat |t, d, m| => mve(MveOp::FloatNarrow { top: t == 1, d: q(d), m: q(m) });
    "vcvt"  "11111110 0011 1111 dddt 1110 0000 mmm1" MveFloat |t, d, m| => mve(MveOp::FloatWiden { top: t == 1, d: q(d), m: q(m) });
}

fn binary(op: FloatBinary, half: u32, d: u32, n: u32, m: Operand) -> Op {
    mve(MveOp::FloatBinary { op, precision: half_if(half == 1), d: q(d), n: q(n), m })
}

fn unary(op: FloatUnary, half: u32, d: u32, m: u32) -> Op {
    mve(MveOp::FloatUnary { op, precision: half_if(half == 1), d: q(d), m: q(m) })
}

fn complex(op: Complex, single: u32, quarter_turns: u32, registers: [u32; 3]) -> Op {
    let [d, n, m] = registers.map(q);
    mve(MveOp::FloatComplex { op, precision: half_if(single == 0), quarter_turns: quarter_turns as u8, d, n, m })
}

fn extreme(least: bool, absolute: bool, half: u32, a: u32, m: u32) -> Op {
    mve(MveOp::FloatExtreme { precision: half_if(half == 1), least, absolute, a: Reg::new(a), m: q(m) })
}

fn integral(field: u32) -> Option<FloatUnary> {
    let rounding = match field {
        0 | 1 => Rounding::NearestEven,
        2 => Rounding::NearestAway,
        3 => Rounding::Zero,
        5 => Rounding::Down,
        7 => Rounding::Up,
        _ => return None,
    };
    Some(FloatUnary::RoundToIntegral { rounding, report_inexact: field == 1 })
}

fn fixed(half: u32, unsigned: u32, fraction_bits: u32) -> Fixed {
    Fixed { signed: unsigned == 0, bits: 32 >> half, fraction_bits: fraction_bits as u8 }
}

fn convert(to_fixed: u32, format: Fixed) -> FloatUnary {
    if to_fixed == 1 { FloatUnary::ToFixed(format, Rounding::Zero) } else { FloatUnary::FromFixed(format) }
}
