//! Text for the MVE instructions.

use std::fmt;

use super::fp::{half_letter, rounding_letter};
use super::{Assembly, mve_memory, when};
use crate::float::{Fixed, Float, Rounding};
use crate::mve::*;

impl fmt::Display for QReg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "q{}", self.index())
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Vector(reg) => reg.fmt(f),
            Self::Scalar(reg) => reg.fmt(f),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.bits().fmt(f)
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_signed() { 's' } else { 'u' }, self.size())
    }
}

impl fmt::Display for Accumulator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.low)?;
        self.high.map_or(Ok(()), |high| write!(f, ", {high}"))
    }
}

/// `t` or `e` for each instruction of the VPT block with this mask.
pub fn block_suffixes(block: u8) -> impl Iterator<Item = &'static str> {
    // Each bit above the lowest one that is set changes between the two.
    (block.trailing_zeros() + 1..=4)
        .rev()
        .map(move |bit| if (block >> bit).count_ones().is_multiple_of(2) { "t" } else { "e" })
}

/// The data type of an integer instruction. Where the sign is of no account, it is written `i` or not at all.
fn data_type(name: &str, lane: Lane) -> String {
    match name {
        "vadd" | "vsub" | "vmul" | "vmla" | "vmlas" | "vcadd" | "vclz" | "vmovn" | "vshrn" | "vrshrn" => {
            format!("i{}", lane.size())
        }
        "vbrsr" | "vsli" | "vsri" => lane.size().to_string(),
        _ => lane.to_string(),
    }
}

pub fn text(name: &str, op: MveOp, word: u32) -> Assembly {
    let typed = |letters: &str, lane| format!("{name}{letters}.{}", data_type(name, lane));
    let (mnemonic, operands) = match op {
        MveOp::Bitwise { op: Bitwise::Or, d, n, m } if n == m => ("vmov".into(), format!("{d}, {m}")),
        MveOp::Bitwise { d, n, m, .. } | MveOp::Select { d, n, m } => (name.into(), format!("{d}, {n}, {m}")),
        MveOp::BitwiseConstant { d, bits, .. } => return constant(name, word, d, [bits; 2]),
        MveOp::Constant { d, words } => return constant(name, word, d, words),
        MveOp::Duplicate { size, d, t } => (format!("{name}.{size}"), format!("{d}, {t}")),
        MveOp::Binary { op, lane, d, n, m } => (typed("", lane), binary_operands(op, d, n, m)),
        MveOp::Unary { op: IntUnary::Not, d, m, .. } => (name.into(), format!("{d}, {m}")),
        MveOp::Unary { lane, d, m, .. } => (typed("", lane), format!("{d}, {m}")),
        MveOp::Shift { op: ImmediateShift::Left, lane, d, m, amount } => {
            (format!("{name}.i{}", lane.size()), format!("{d}, {m}, #{amount}"))
        }
        MveOp::Shift { lane, d, m, amount, .. } => (typed("", lane), format!("{d}, {m}, #{amount}")),
        MveOp::MulAdd { lane, d, n, m, .. } => (typed("", lane), format!("{d}, {n}, {m}")),
        MveOp::MulLong { op: LongProduct::Polynomial, lane, top, d, n, m } => {
            (format!("{name}{}.p{}", half_letter(top), lane.size()), format!("{d}, {n}, {m}"))
        }
        MveOp::MulLong { lane, top, d, n, m, .. } => (typed(half_letter(top), lane), format!("{d}, {n}, {m}")),
        MveOp::Widen { lane, top, shift, d, m } | MveOp::Narrow { lane, top, shift, d, m, .. } => {
            (typed(half_letter(top), lane), format!("{d}, {m}{}", unless_zero(shift)))
        }
        MveOp::Reverse { size, container, d, m } => (format!("{name}{container}.{size}"), format!("{d}, {m}")),
        MveOp::ComplexAdd { lane, quarter_turns, d, n, m, .. } => (typed("", lane), turned(quarter_turns, [d, n, m])),
        MveOp::DualMulHigh { lane, exchange, d, n, m, .. } => {
            (typed(when(exchange, "x"), lane), format!("{d}, {n}, {m}"))
        }
        MveOp::AddWithCarry { first, d, n, m, .. } => {
            (format!("{name}{}.i32", when(first, "i")), format!("{d}, {n}, {m}"))
        }
        MveOp::ShiftWithCarry { d, carry, amount } => (name.into(), format!("{d}, {carry}, #{amount}")),
        MveOp::Sequence { size, d, start, wrap, step } => {
            let wrap = wrap.map(|wrap| format!("{wrap}, ")).unwrap_or_default();
            (format!("{name}.u{size}"), format!("{d}, {start}, {wrap}#{}", step.abs()))
        }

        MveOp::GetLane { lane: Lane::U32, index, t, n } => ("vmov.32".into(), format!("{t}, {n}[{index}]")),
        MveOp::GetLane { lane, index, t, n } => (typed("", lane), format!("{t}, {n}[{index}]")),
        MveOp::SetLane { size, index, t, d } => (format!("{name}.{size}"), format!("{d}[{index}], {t}")),
        MveOp::GetLanePair { index, t, t2, n } => (name.into(), format!("{t}, {t2}, {n}[{}], {n}[{index}]", index + 2)),
        MveOp::SetLanePair { index, t, t2, d } => (name.into(), format!("{d}[{}], {d}[{index}], {t}, {t2}", index + 2)),

        MveOp::Sum { lane, accumulator, m } => {
            (typed(when(accumulator.accumulate, "a"), lane), format!("{accumulator}, {m}"))
        }
        MveOp::Dot { lane, accumulator, exchange, subtract, n, m, .. } => {
            // The plain forms are better known without the "dual add".
            let name = if exchange || subtract { name.into() } else { name.replace("da", "") };
            let letters = [when(accumulator.accumulate, "a"), when(exchange, "x")].concat();
            (format!("{name}{letters}.{lane}"), format!("{accumulator}, {n}, {m}"))
        }
        MveOp::SumAbsDiff { lane, a, n, m } => (typed("", lane), format!("{a}, {n}, {m}")),
        MveOp::Extreme { lane, a, m, .. } => (typed("", lane), format!("{a}, {m}")),

        MveOp::Compare { comparison: comparison @ (Comparison::Eq | Comparison::Ne), lane, block, n, m } => {
            return compare(comparison, format!("i{}", lane.size()), block, n, m);
        }
        MveOp::Compare { comparison, lane, block, n, m } => return compare(comparison, lane.to_string(), block, n, m),
        MveOp::FloatCompare { comparison, precision, block, n, m } => {
            return compare(comparison, precision.to_string(), block, n, m);
        }
        MveOp::OpenBlock { block } => (format!("vps{}", block_suffixes(block).collect::<String>()), String::new()),
        MveOp::InvertPredicate => (name.into(), String::new()),
        MveOp::TailPredicate { size, n } => (format!("{name}.{size}"), n.to_string()),

        MveOp::FloatBinary { op: FloatBinary::MaxNumAbs | FloatBinary::MinNumAbs, precision, d, m, .. } => {
            (format!("{name}.{precision}"), format!("{d}, {m}"))
        }
        MveOp::FloatBinary { precision, d, n, m, .. } => (format!("{name}.{precision}"), format!("{d}, {n}, {m}")),
        MveOp::FloatUnary { op, precision, d, m } => {
            let (suffix, fraction_bits) = float_unary(op, &precision.to_string());
            (format!("{name}{suffix}"), format!("{d}, {m}{}", unless_zero(fraction_bits)))
        }
        MveOp::FloatComplex { precision, quarter_turns, d, n, m, .. } => {
            (format!("{name}.{precision}"), turned(quarter_turns, [d, n, m]))
        }
        MveOp::FloatExtreme { precision, a, m, .. } => (format!("{name}.{precision}"), format!("{a}, {m}")),
        MveOp::FloatWiden { top, d, m } => (format!("{name}{}.f32.f16", half_letter(top)), format!("{d}, {m}")),
        MveOp::FloatNarrow { top, d, m } => (format!("{name}{}.f16.f32", half_letter(top)), format!("{d}, {m}")),

        MveOp::Load { element, d, address } => (mve_memory::load_name(element), format!("{d}, {address}")),
        MveOp::Store { element, d, address } => (mve_memory::store_name(element), format!("{d}, {address}")),
        MveOp::Gather { element, d, addresses } => (mve_memory::load_name(element), format!("{d}, {addresses}")),
        MveOp::Scatter { element, d, addresses } => (mve_memory::store_name(element), format!("{d}, {addresses}")),
        MveOp::LoadInterleaved(group) | MveOp::StoreInterleaved(group) => return mve_memory::interleaved(name, group),
    };
    Assembly::new(mnemonic, operands)
}

fn unless_zero(immediate: u8) -> String {
    if immediate == 0 { String::new() } else { format!(", #{immediate}") }
}

fn turned(quarter_turns: u8, [d, n, m]: [QReg; 3]) -> String {
    format!("{d}, {n}, {m}, #{}", 90 * u32::from(quarter_turns))
}

fn binary_operands(op: IntBinary, d: QReg, n: QReg, m: Operand) -> String {
    use IntBinary::*;
    match (op, m) {
        (MaxAbs | MinAbs, _) | (Shift | RoundingShift | SatShift | SatRoundingShift, Operand::Scalar(_)) => {
            format!("{d}, {m}")
        }
        _ => format!("{d}, {n}, {m}"),
    }
}

/// The decoded constant has lost its data type, which the `cmode` and `op` fields of `word` give.
fn constant(name: &str, word: u32, d: QReg, words: [u32; 2]) -> Assembly {
    let value = if name == "vmvn" { !words[0] } else { words[0] };
    let (data_type, immediate) = match (word >> 8 & 15, word >> 5 & 1) {
        (8..12, _) => ("i16", format!("{:#x}", value as u16)),
        (14, 0) => ("i8", format!("{:#x}", value as u8)),
        (14, _) => ("i64", format!("{:#x}", u64::from(words[1]) << 32 | u64::from(value))),
        (15, _) => ("f32", format!("{:?}", value.widen())),
        _ => ("i32", format!("{value:#x}")),
    };
    Assembly::new(format!("{name}.{data_type}"), format!("{d}, #{immediate}"))
}

fn compare(comparison: Comparison, data_type: String, block: u8, n: QReg, m: Operand) -> Assembly {
    let name = if block == 0 { "vcmp".into() } else { format!("vp{}", block_suffixes(block).collect::<String>()) };
    let condition = match comparison {
        Comparison::Ge if data_type.starts_with('u') => "cs".into(),
        Comparison::Gt if data_type.starts_with('u') => "hi".into(),
        _ => format!("{comparison:?}").to_lowercase(),
    };
    Assembly::new(format!("{name}.{data_type}"), format!("{condition}, {n}, {m}"))
}

/// What follows the name, and the number of fraction bits.
fn float_unary(op: FloatUnary, float: &str) -> (String, u8) {
    match op {
        FloatUnary::Abs | FloatUnary::Neg => (format!(".{float}"), 0),
        FloatUnary::RoundToIntegral { report_inexact: true, .. } => (format!("x.{float}"), 0),
        FloatUnary::RoundToIntegral { rounding: Rounding::Zero, .. } => (format!("z.{float}"), 0),
        FloatUnary::RoundToIntegral { rounding, .. } => (format!("{}.{float}", rounding_letter(rounding)), 0),
        FloatUnary::ToFixed(format @ Fixed { fraction_bits, .. }, rounding) => {
            (format!("{}.{format}.{float}", rounding_letter(rounding)), fraction_bits)
        }
        FloatUnary::FromFixed(format) => (format!(".{float}.{format}"), format.fraction_bits),
    }
}
