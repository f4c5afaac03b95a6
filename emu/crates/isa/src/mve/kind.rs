//! What each family of MVE operations can do to its lanes.

use crate::float::{Fixed, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bitwise {
    And,
    AndNot,
    Or,
    OrNot,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntBinary {
    Add,
    Sub,
    Mul,
    AbsDiff,
    Max,
    Min,
    /// Of `n` as unsigned and the magnitude of `m`.
    MaxAbs,
    MinAbs,
    HalvingAdd,
    RoundingHalvingAdd,
    HalvingSub,
    SatAdd,
    SatSub,
    MulHigh,
    RoundingMulHigh,
    SatDoublingMulHigh,
    SatRoundingDoublingMulHigh,
    /// `n` shifted left by the signed low byte of `m`; right if that is negative.
    Shift,
    RoundingShift,
    SatShift,
    SatRoundingShift,
    /// VBRSR: as many low bits of `n` as the low byte of `m` says, reversed.
    ReverseLowBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntUnary {
    Abs,
    Neg,
    SatAbs,
    SatNeg,
    CountLeadingSigns,
    CountLeadingZeros,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImmediateShift {
    Left,
    SatLeft,
    /// VQSHLU: from signed lanes to unsigned ones.
    SatLeftUnsigned,
    Right,
    RoundingRight,
    InsertLeft,
    InsertRight,
}

/// Which part of a product is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Low,
    SatDoublingHigh,
    SatRoundingDoublingHigh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongProduct {
    Integer,
    Polynomial,
    SatDoubling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Narrowing {
    Truncate,
    Saturate,
    /// From signed lanes to unsigned ones.
    SaturateUnsigned,
}

/// On unsigned lanes, `Ge` is CS and `Gt` is HI. On floats, `Ne`, `Lt` and `Le` hold for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    Ne,
    Ge,
    Lt,
    Gt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatBinary {
    Add,
    Sub,
    Mul,
    AbsDiff,
    MaxNum,
    MinNum,
    /// Of the magnitudes.
    MaxNumAbs,
    MinNumAbs,
    /// `d + n * m`, fused.
    MulAdd,
    /// `d - n * m`, fused.
    MulSub,
    /// `m + n * d`, fused.
    MulAddScalar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatUnary {
    Abs,
    Neg,
    RoundToIntegral { rounding: Rounding, report_inexact: bool },
    ToFixed(Fixed, Rounding),
    FromFixed(Fixed),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Complex {
    Add,
    Mul,
    MulAdd,
}
