//! Floating-point data-processing encodings. The field `s` is the precision, and 0 there is another instruction.

use super::FpBinary::*;
use super::Precision::{Double, Half, Single};
use super::{FReg, FpBinary, FpOp, FpUnary, Precision, SelectIf};
use crate::Op;
use crate::float::{Fixed, Float, Rounding};
use crate::table::encodings;

// The signs of the addend and of the product.
const PLUS: bool = false;
const MINUS: bool = true;

encodings! { ARITHMETIC, at;
    "vmla"   "11101110 0d00 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(false, [PLUS, PLUS], s, [d, n, m]);
    "vmls"   "11101110 0d00 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(false, [PLUS, MINUS], s, [d, n, m]);
    "vnmls"  "11101110 0d01 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(false, [MINUS, PLUS], s, [d, n, m]);
    "vnmla"  "11101110 0d01 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(false, [MINUS, MINUS], s, [d, n, m]);
    "vfnms"  "11101110 1d01 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(true, [MINUS, PLUS], s, [d, n, m]);
    "vfnma"  "11101110 1d01 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(true, [MINUS, MINUS], s, [d, n, m]);
    "vfma"   "11101110 1d10 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(true, [PLUS, PLUS], s, [d, n, m]);
    "vfms"   "11101110 1d10 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => mul_add(true, [PLUS, MINUS], s, [d, n, m]);
    "vmul"   "11101110 0d10 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(Mul, s, [d, n, m]);
    "vnmul"  "11101110 0d10 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(NegatedMul, s, [d, n, m]);
    "vadd"   "11101110 0d11 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(Add, s, [d, n, m]);
    "vsub"   "11101110 0d11 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(Sub, s, [d, n, m]);
    "vdiv"   "11101110 1d00 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(Div, s, [d, n, m]);
    "vmaxnm" "11111110 1d00 nnnn dddd 10ss n0m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(MaxNum, s, [d, n, m]);
    "vminnm" "11111110 1d00 nnnn dddd 10ss n1m0 mmmm" Fp |s, d, n, m| if (s != 0) => binary(MinNum, s, [d, n, m]);
    "vsel"   "11111110 0dcc nnnn dddd 10ss n0m0 mmmm" Fp |c, s, d, n, m| if (s != 0) => select(c, s, [d, n, m]);

    "vmov"   "11101110 1d11 iiii dddd 10ss 0000 iiii" Fp |s, d, i| if (s != 0) => constant(s, d, i as u8);
    "vmov"   "11101110 1d11 0000 dddd 101s 01m0 mmmm" Fp |s, d, m| => unary(FpUnary::Move, 2 + s, d, m);
    "vabs"   "11101110 1d11 0000 dddd 10ss 11m0 mmmm" Fp |s, d, m| if (s != 0) => unary(FpUnary::Abs, s, d, m);
    "vneg"   "11101110 1d11 0001 dddd 10ss 01m0 mmmm" Fp |s, d, m| if (s != 0) => unary(FpUnary::Neg, s, d, m);
    "vsqrt"  "11101110 1d11 0001 dddd 10ss 11m0 mmmm" Fp |s, d, m| if (s != 0) => unary(FpUnary::Sqrt, s, d, m);
    "vcmp"   "11101110 1d11 0100 dddd 10ss e1m0 mmmm" Fp |s, e, d, m| if (s != 0) => compare(s, e, d, Some(m));
    "vcmp"   "11101110 1d11 0101 dddd 10ss e100 0000" Fp |s, e, d| if (s != 0) => compare(s, e, d, None);
    "vrintr" "11101110 1d11 0110 dddd 10ss 01m0 mmmm" Fp |s, d, m| if (s != 0) => unary(integral(None, false), s, d, m);
    "vrintz" "11101110 1d11 0110 dddd 10ss 11m0 mmmm" Fp |s, d, m| if (s != 0) => unary(integral(Some(Rounding::Zero), false), s, d, m);
    "vrintx" "11101110 1d11 0111 dddd 10ss 01m0 mmmm" Fp |s, d, m| if (s != 0) => unary(integral(None, true), s, d, m);
    "vrint"  "11111110 1d11 10rr dddd 10ss 01m0 mmmm" Fp |r, s, d, m| if (s != 0) => unary(integral(Some(directed(r)), false), s, d, m);
    "vmovx"  "11111110 1d11 0000 dddd 1010 01m0 mmmm" Fp |d, m| => Op::Fp(FpOp::ExtractHalf { d: single(d), m: single(m) });
    "vins"   "11111110 1d11 0000 dddd 1010 11m0 mmmm" Fp |d, m| => Op::Fp(FpOp::InsertHalf { d: single(d), m: single(m) });
}

encodings! { CONVERSIONS, at;
    "vcvt"  "11101110 1d11 0010 dddd 101s t1m0 mmmm" Fp |s, t, d, m| => convert(Half, precision(2 + s), t, d, m);
    "vcvt"  "11101110 1d11 0011 dddd 101s t1m0 mmmm" Fp |s, t, d, m| => convert(precision(2 + s), Half, t, d, m);
    "vcvt"  "11101110 1d11 0111 dddd 101s 11m0 mmmm" Fp |s, d, m| => convert(precision(2 + s), precision(3 - s), 0, d, m);
    "vcvt"  "11101110 1d11 1000 dddd 10ss g1m0 mmmm" Fp |s, g, d, m| if (s != 0) => from_integer(s, g == 1, d, m);
    "vcvtr" "11101110 1d11 110g dddd 10ss 01m0 mmmm" Fp |s, g, d, m| if (s != 0) => to_integer(s, g == 1, None, d, m);
    "vcvt"  "11101110 1d11 110g dddd 10ss 11m0 mmmm" Fp |s, g, d, m| if (s != 0) => to_integer(s, g == 1, Some(Rounding::Zero), d, m);
    "vcvt"  "11111110 1d11 11rr dddd 10ss g1m0 mmmm" Fp |r, s, g, d, m| if (s != 0) => to_integer(s, g == 1, Some(directed(r)), d, m);
    "vcvt"  "11101110 1d11 1o1u dddd 10ss x1j0 iiii" Fp |o, u, s, x, d, i, j| if (s != 0) => fixed(o == 1, s, u, 16 << x, i << 1 | j, d);
}

pub(super) fn precision(size: u32) -> Precision {
    [Half, Single, Double][size as usize - 1]
}

/// The mode that the RM field of VRINT and VCVT names.
pub(crate) fn directed(field: u32) -> Rounding {
    [Rounding::NearestAway, Rounding::NearestEven, Rounding::Up, Rounding::Down][field as usize]
}

/// `field` is `D:Vd` or `M:Vm`, and a single's number is `Vd:D`.
pub(super) fn single(field: u32) -> FReg {
    FReg::new(field << 1 | field >> 4)
}

/// `None` for D16 to D31, which M-profile lacks.
pub(super) fn register(precision: Precision, field: u32) -> Option<FReg> {
    (precision != Double || field < 16).then(|| single(field))
}

pub(super) fn defined(op: impl FnOnce() -> Option<FpOp>) -> Op {
    op().map_or(Op::Undefined, Op::Fp)
}

fn three_registers(size: u32, [d, n, m]: [u32; 3], op: impl FnOnce(Precision, [FReg; 3]) -> FpOp) -> Op {
    let precision = precision(size);
    // Unlike D and M, N follows its register field in the instruction.
    let n = n >> 1 | (n & 1) << 4;
    defined(|| Some(op(precision, [register(precision, d)?, register(precision, n)?, register(precision, m)?])))
}

fn binary(op: FpBinary, size: u32, fields: [u32; 3]) -> Op {
    three_registers(size, fields, |precision, [d, n, m]| FpOp::Binary { op, precision, d, n, m })
}

fn mul_add(fused: bool, [negate_addend, negate_product]: [bool; 2], size: u32, fields: [u32; 3]) -> Op {
    three_registers(size, fields, |precision, [d, n, m]| FpOp::MulAdd {
        fused,
        negate_addend,
        negate_product,
        precision,
        d,
        n,
        m,
    })
}

fn select(condition: u32, size: u32, fields: [u32; 3]) -> Op {
    let condition = [SelectIf::Eq, SelectIf::Vs, SelectIf::Ge, SelectIf::Gt][condition as usize];
    three_registers(size, fields, |precision, [d, n, m]| FpOp::Select { condition, precision, d, n, m })
}

fn constant(size: u32, d: u32, imm8: u8) -> Op {
    let precision = precision(size);
    let bits = match precision {
        Half => u16::from_immediate(imm8).into(),
        Single => u32::from_immediate(imm8),
        Double => (u64::from_immediate(imm8) >> 32) as u32,
    };
    defined(|| Some(FpOp::Constant { precision, d: register(precision, d)?, bits }))
}

fn integral(rounding: Option<Rounding>, report_inexact: bool) -> FpUnary {
    FpUnary::RoundToIntegral { rounding, report_inexact }
}

fn unary(op: FpUnary, size: u32, d: u32, m: u32) -> Op {
    let precision = precision(size);
    defined(|| Some(FpOp::Unary { op, precision, d: register(precision, d)?, m: register(precision, m)? }))
}

fn compare(size: u32, signalling: u32, d: u32, m: Option<u32>) -> Op {
    let precision = precision(size);
    defined(|| {
        let m = match m {
            Some(m) => Some(register(precision, m)?),
            None => None,
        };
        Some(FpOp::Compare { precision, quiet_nan_is_invalid: signalling == 1, d: register(precision, d)?, m })
    })
}

fn convert(from: Precision, to: Precision, top: u32, d: u32, m: u32) -> Op {
    defined(|| Some(FpOp::Convert { from, to, top: top == 1, d: register(to, d)?, m: register(from, m)? }))
}

fn from_integer(size: u32, signed: bool, d: u32, m: u32) -> Op {
    let precision = precision(size);
    defined(|| Some(FpOp::FromInteger { precision, signed, d: register(precision, d)?, m: single(m) }))
}

fn to_integer(size: u32, signed: bool, rounding: Option<Rounding>, d: u32, m: u32) -> Op {
    let precision = precision(size);
    defined(|| Some(FpOp::ToInteger { precision, signed, rounding, d: single(d), m: register(precision, m)? }))
}

fn fixed(to_fixed: bool, size: u32, unsigned: u32, bits: u8, integer_bits: u32, d: u32) -> Op {
    let precision = precision(size);
    defined(|| {
        let format = Fixed { signed: unsigned == 0, bits, fraction_bits: bits.checked_sub(integer_bits as u8)? };
        let d = register(precision, d)?;
        Some(if to_fixed { FpOp::ToFixed { precision, format, d } } else { FpOp::FromFixed { precision, format, d } })
    })
}
