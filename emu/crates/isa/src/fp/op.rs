//! Scalar floating-point operations, with their operands decoded.

pub use crate::Indexing;
use crate::Reg;
use crate::float::{Fixed, Rounding};

/// A floating-point register, as the number of its first S register: D3 is 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FReg(u8);

impl FReg {
    pub const fn new(first_word: u32) -> Self {
        Self(first_word as u8 & 31)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize & 31
    }
}

/// A half is read from the bottom of an S register, and written with zeros above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Half,
    Single,
    Double,
}

impl Precision {
    pub const fn bits(self) -> u32 {
        16 << self as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FpBinary {
    Add,
    Sub,
    Mul,
    NegatedMul,
    Div,
    MinNum,
    MaxNum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FpUnary {
    Move,
    Abs,
    Neg,
    Sqrt,
    /// VRINT. With no `rounding`, FPSCR gives the mode.
    RoundToIntegral {
        rounding: Option<Rounding>,
        report_inexact: bool,
    },
}

/// The conditions that VSEL can test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectIf {
    Eq,
    Vs,
    Ge,
    Gt,
}

/// What VMRS and VMSR can name, apart from the floating-point context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusRegister {
    Fpscr,
    /// The condition and saturation flags of FPSCR.
    Nzcvqc,
    Vpr,
    P0,
}

/// A base register and an offset, which indexed forms write back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexedAddress {
    pub base: Reg,
    pub indexing: Indexing,
    pub offset: i16,
}

impl IndexedAddress {
    /// From the P, A (add) and W bits of an encoding.
    pub(crate) fn new(base: u32, [pre, add, writeback]: [u32; 3], distance: u32) -> Self {
        let indexing = match (pre, writeback) {
            (0, _) => Indexing::Post,
            (_, 0) => Indexing::Offset,
            _ => Indexing::Pre,
        };
        Self { base: Reg::new(base), indexing, offset: if add == 1 { distance as i16 } else { -(distance as i16) } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FpOp {
    Binary {
        op: FpBinary,
        precision: Precision,
        d: FReg,
        n: FReg,
        m: FReg,
    },
    /// `d = ±d ± n * m`. Unless it is fused, the product is rounded first.
    MulAdd {
        fused: bool,
        negate_addend: bool,
        negate_product: bool,
        precision: Precision,
        d: FReg,
        n: FReg,
        m: FReg,
    },
    Unary {
        op: FpUnary,
        precision: Precision,
        d: FReg,
        m: FReg,
    },
    /// For a double, `bits` is the high word and the low word is zero.
    Constant {
        precision: Precision,
        d: FReg,
        bits: u32,
    },
    /// Sets the flags of FPSCR. With no `m`, compares with zero.
    Compare {
        precision: Precision,
        quiet_nan_is_invalid: bool,
        d: FReg,
        m: Option<FReg>,
    },
    Select {
        condition: SelectIf,
        precision: Precision,
        d: FReg,
        n: FReg,
        m: FReg,
    },

    /// A half is the bottom or `top` of its register, and the rest of that register is kept.
    Convert {
        from: Precision,
        to: Precision,
        top: bool,
        d: FReg,
        m: FReg,
    },
    /// To a 32-bit integer in an S register. With no `rounding`, FPSCR gives the mode.
    ToInteger {
        precision: Precision,
        signed: bool,
        rounding: Option<Rounding>,
        d: FReg,
        m: FReg,
    },
    /// From a 32-bit integer in an S register, in the mode of FPSCR.
    FromInteger {
        precision: Precision,
        signed: bool,
        d: FReg,
        m: FReg,
    },
    /// In place, towards zero, extended to fill the register.
    ToFixed {
        precision: Precision,
        format: Fixed,
        d: FReg,
    },
    /// In place, to nearest.
    FromFixed {
        precision: Precision,
        format: Fixed,
        d: FReg,
    },

    /// VINS: the bottom half of `m` to the top half of `d`.
    InsertHalf {
        d: FReg,
        m: FReg,
    },
    /// VMOVX: the top half of `m` to `d`.
    ExtractHalf {
        d: FReg,
        m: FReg,
    },
    /// A half or a single, zero-extended.
    ToCore {
        precision: Precision,
        t: Reg,
        n: FReg,
    },
    FromCore {
        precision: Precision,
        t: Reg,
        n: FReg,
    },
    /// `m` and the S register after it. `precision` only tells how they are named.
    ToCorePair {
        precision: Precision,
        t: Reg,
        t2: Reg,
        m: FReg,
    },
    FromCorePair {
        precision: Precision,
        t: Reg,
        t2: Reg,
        m: FReg,
    },

    /// For a literal, `base` is the zero register.
    Load {
        precision: Precision,
        d: FReg,
        base: Reg,
        offset: u32,
    },
    Store {
        precision: Precision,
        d: FReg,
        base: Reg,
        offset: u32,
    },
    /// `words` S registers from `first` on. `precision` only tells how they are named.
    LoadMultiple {
        precision: Precision,
        first: FReg,
        words: u8,
        address: IndexedAddress,
    },
    StoreMultiple {
        precision: Precision,
        first: FReg,
        words: u8,
        address: IndexedAddress,
    },

    /// `VMRS APSR_nzcv, FPSCR`.
    CopyFlags,
    ReadStatus {
        register: StatusRegister,
        t: Reg,
    },
    WriteStatus {
        register: StatusRegister,
        t: Reg,
    },
    LoadStatus {
        register: StatusRegister,
        address: IndexedAddress,
    },
    StoreStatus {
        register: StatusRegister,
        address: IndexedAddress,
    },
}
