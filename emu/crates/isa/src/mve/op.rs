//! MVE operations, with their operands decoded.
//!
//! Unless its comment says otherwise, an operation is predicated by the VPT block and the loop tail. A vector result
//! is merged byte by byte. Flags, reductions and memory accesses follow the bit of each lane's first byte.
//! Saturating operations set FPSCR.QC.

use super::kind::*;
use super::{Accumulator, Addresses, Element, Interleaved, Lane, Operand, QReg, Size};
use crate::Reg;
use crate::fp::{IndexedAddress, Precision};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MveOp {
    /// VMOV of a register is an `Or` with `n` equal to `m`.
    Bitwise {
        op: Bitwise,
        d: QReg,
        n: QReg,
        m: QReg,
    },
    /// `d = d op bits`, for each word.
    BitwiseConstant {
        op: Bitwise,
        d: QReg,
        bits: u32,
    },
    /// The two words are repeated.
    Constant {
        d: QReg,
        words: [u32; 2],
    },
    Duplicate {
        size: Size,
        d: QReg,
        t: Reg,
    },
    Binary {
        op: IntBinary,
        lane: Lane,
        d: QReg,
        n: QReg,
        m: Operand,
    },
    Unary {
        op: IntUnary,
        lane: Lane,
        d: QReg,
        m: QReg,
    },
    /// A right shift can be by the whole width of the lane.
    Shift {
        op: ImmediateShift,
        lane: Lane,
        d: QReg,
        m: QReg,
        amount: u8,
    },
    /// `d + n * m`, or `m + n * d` if the scalar is the addend.
    MulAdd {
        product: Product,
        scalar_is_addend: bool,
        lane: Lane,
        d: QReg,
        n: QReg,
        m: Reg,
    },
    /// Multiplies the even lanes, or the odd (`top`) ones, into lanes of twice the width.
    MulLong {
        op: LongProduct,
        lane: Lane,
        top: bool,
        d: QReg,
        n: QReg,
        m: Operand,
    },
    /// VMOVL and VSHLL: extends the even or odd lanes, and shifts them left.
    Widen {
        lane: Lane,
        top: bool,
        shift: u8,
        d: QReg,
        m: QReg,
    },
    /// Shifts each `lane` right into the even or odd lanes of half its width. The others are kept.
    Narrow {
        op: Narrowing,
        lane: Lane,
        top: bool,
        round: bool,
        shift: u8,
        d: QReg,
        m: QReg,
    },
    /// Reverses the order of the lanes in each container.
    Reverse {
        size: Size,
        container: Size,
        d: QReg,
        m: QReg,
    },
    /// Adds `m` turned by 90 or 270 degrees.
    ComplexAdd {
        lane: Lane,
        halve: bool,
        quarter_turns: u8,
        d: QReg,
        n: QReg,
        m: QReg,
    },
    /// VQDMLADH and its kin. Writes the even lanes, or with `exchange` the odd ones.
    DualMulHigh {
        lane: Lane,
        subtract: bool,
        exchange: bool,
        round: bool,
        d: QReg,
        n: QReg,
        m: QReg,
    },
    /// VADC and VSBC: the carry runs through the words, from FPSCR.C unless this is the `first` of a chain.
    AddWithCarry {
        subtract: bool,
        first: bool,
        d: QReg,
        n: QReg,
        m: QReg,
    },
    /// VSHLC: the whole vector, by 1 to 32 bits.
    ShiftWithCarry {
        d: QReg,
        carry: Reg,
        amount: u8,
    },
    /// VIDUP and its kin: counts from `start`, modulo `wrap`, and leaves the next value there.
    Sequence {
        size: Size,
        d: QReg,
        start: Reg,
        wrap: Option<Reg>,
        step: i8,
    },

    /// The four lane moves are not predicated.
    GetLane {
        lane: Lane,
        index: u8,
        t: Reg,
        n: QReg,
    },
    SetLane {
        size: Size,
        index: u8,
        t: Reg,
        d: QReg,
    },
    /// `t` is word `index` and `t2` is word `index + 2`.
    GetLanePair {
        index: u8,
        t: Reg,
        t2: Reg,
        n: QReg,
    },
    SetLanePair {
        index: u8,
        t: Reg,
        t2: Reg,
        d: QReg,
    },

    Sum {
        lane: Lane,
        accumulator: Accumulator,
        m: QReg,
    },
    /// Sums `n * m`. `exchange` swaps each pair of lanes of `n`, `subtract` negates the odd products, and
    /// `round_high` drops the low 8 bits of each, rounding.
    Dot {
        lane: Lane,
        accumulator: Accumulator,
        exchange: bool,
        subtract: bool,
        round_high: bool,
        n: QReg,
        m: QReg,
    },
    SumAbsDiff {
        lane: Lane,
        a: Reg,
        n: QReg,
        m: QReg,
    },
    /// The least or greatest of `a` and the lanes. With `absolute`, `a` is unsigned and the lanes are magnitudes.
    Extreme {
        lane: Lane,
        least: bool,
        absolute: bool,
        a: Reg,
        m: QReg,
    },

    /// Sets P0. VPT then opens a block with the mask `block`, which is 0 for VCMP.
    Compare {
        comparison: Comparison,
        lane: Lane,
        block: u8,
        n: QReg,
        m: Operand,
    },
    FloatCompare {
        comparison: Comparison,
        precision: Precision,
        block: u8,
        n: QReg,
        m: Operand,
    },
    /// VPST.
    OpenBlock {
        block: u8,
    },
    /// VPNOT.
    InvertPredicate,
    /// VCTP: sets P0 for the first `n` lanes.
    TailPredicate {
        size: Size,
        n: Reg,
    },
    /// VPSEL: the bytes of `n` where P0 is set, else those of `m`.
    Select {
        d: QReg,
        n: QReg,
        m: QReg,
    },

    /// Vectors hold halves or singles, rounded to nearest, with flushed singles and the default NaN.
    FloatBinary {
        op: FloatBinary,
        precision: Precision,
        d: QReg,
        n: QReg,
        m: Operand,
    },
    FloatUnary {
        op: FloatUnary,
        precision: Precision,
        d: QReg,
        m: QReg,
    },
    FloatComplex {
        op: Complex,
        precision: Precision,
        quarter_turns: u8,
        d: QReg,
        n: QReg,
        m: QReg,
    },
    FloatExtreme {
        precision: Precision,
        least: bool,
        absolute: bool,
        a: Reg,
        m: QReg,
    },
    /// From the even or odd halves to singles.
    FloatWiden {
        top: bool,
        d: QReg,
        m: QReg,
    },
    FloatNarrow {
        top: bool,
        d: QReg,
        m: QReg,
    },

    /// Loads zero the lanes that are switched off. Every element must be aligned.
    Load {
        element: Element,
        d: QReg,
        address: IndexedAddress,
    },
    Store {
        element: Element,
        d: QReg,
        address: IndexedAddress,
    },
    Gather {
        element: Element,
        d: QReg,
        addresses: Addresses,
    },
    Scatter {
        element: Element,
        d: QReg,
        addresses: Addresses,
    },
    /// Not predicated.
    LoadInterleaved(Interleaved),
    StoreInterleaved(Interleaved),
}

impl MveOp {
    /// Whether it is predicated, and so takes up a place in a VPT block.
    #[inline(always)]
    pub fn advances_vpt_block(&self) -> bool {
        !matches!(
            self,
            Self::GetLane { .. }
                | Self::SetLane { .. }
                | Self::GetLanePair { .. }
                | Self::SetLanePair { .. }
                | Self::OpenBlock { .. }
                | Self::LoadInterleaved(_)
                | Self::StoreInterleaved(_)
        )
    }

    /// The 4-bit mask of the VPT block that it opens.
    #[inline(always)]
    pub fn opens_vpt_block(&self) -> Option<u8> {
        match *self {
            Self::Compare { block, .. } | Self::FloatCompare { block, .. } | Self::OpenBlock { block } => {
                (block != 0).then_some(block)
            }
            _ => None,
        }
    }
}

const _: () = assert!(size_of::<MveOp>() <= 12);
