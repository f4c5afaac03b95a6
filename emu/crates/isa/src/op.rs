//! What an instruction does, with its operands decoded and the PC folded into constants.

use super::{FpOp, MveOp, SystemOp};
use crate::{ItState, Reg, Width};

/// `d` is the destination, `n` and `m` are operands and `a` is an addend, as in the manual.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Op {
    Nop,
    /// UNDEFINED, or UNPREDICTABLE and so allowed to be.
    Undefined,
    /// For a coprocessor that the core lacks.
    NoCoprocessor,
    BreakInstruction(u8),
    If(ItState),

    /// Comparisons have the zero register as `d`.
    Alu {
        op: AluOp,
        d: Reg,
        n: Reg,
        set_flags: bool,
        m: Operand,
    },
    MoveTop {
        d: Reg,
        value: u16,
    },
    Select {
        d: Reg,
        n: Reg,
        m: Reg,
        condition: Condition,
        otherwise: Otherwise,
    },
    Unary {
        op: UnaryOp,
        d: Reg,
        m: Reg,
    },
    /// `n` plus the low byte or halfword of `m` after rotation; with `dual`, in each half.
    Extend {
        d: Reg,
        n: Reg,
        m: Reg,
        rotation: u8,
        bits: u8,
        signed: bool,
        dual: bool,
    },
    ExtractField {
        d: Reg,
        n: Reg,
        lsb: u8,
        bits: u8,
        signed: bool,
    },
    InsertField {
        d: Reg,
        n: Reg,
        lsb: u8,
        bits: u8,
    },
    ClearRegisters {
        list: u16,
    },
    /// LSLL, LSRL and ASRL. A negative amount in a register shifts the other way.
    ShiftLong {
        low: Reg,
        high: Reg,
        shift: Shift,
        amount: Amount,
    },
    ShiftRounding(RoundingShift),

    Multiply {
        d: Reg,
        n: Reg,
        m: Reg,
        a: Reg,
        subtract: bool,
        set_flags: bool,
    },
    MultiplyLong {
        low: Reg,
        high: Reg,
        n: Reg,
        m: Reg,
        product: Product,
        addend: LongAddend,
    },
    /// The DSP multiplies that give a word and set Q if the sum overflows.
    MultiplyHalves {
        d: Reg,
        n: Reg,
        m: Reg,
        a: Reg,
        product: Product,
    },
    MultiplyHigh {
        d: Reg,
        n: Reg,
        m: Reg,
        a: Reg,
        subtract: bool,
        round: bool,
    },
    Divide {
        d: Reg,
        n: Reg,
        m: Reg,
        signed: bool,
    },

    Saturate {
        d: Reg,
        n: Reg,
        shift: Shift,
        amount: u8,
        bits: u8,
        signed: bool,
    },
    SaturateHalves {
        d: Reg,
        n: Reg,
        bits: u8,
        signed: bool,
    },
    /// QADD, QSUB, QDADD and QDSUB: `m` plus or minus `n`.
    SaturatingAdd {
        d: Reg,
        n: Reg,
        m: Reg,
        subtract: bool,
        double: bool,
    },
    Parallel {
        d: Reg,
        n: Reg,
        m: Reg,
        op: ParallelOp,
        result: ParallelResult,
        signed: bool,
    },
    SelectBytes {
        d: Reg,
        n: Reg,
        m: Reg,
    },
    SumDifferences {
        d: Reg,
        n: Reg,
        m: Reg,
        a: Reg,
    },
    /// PKHBT with a left shift, PKHTB with a right shift.
    PackHalves {
        d: Reg,
        n: Reg,
        m: Reg,
        shift: Shift,
        amount: u8,
    },

    Load {
        t: Reg,
        width: Width,
        signed: bool,
        address: Address,
    },
    LoadPc {
        address: Address,
    },
    Store {
        t: Reg,
        width: Width,
        address: Address,
    },
    LoadPair {
        t: Reg,
        t2: Reg,
        address: Address,
    },
    StorePair {
        t: Reg,
        t2: Reg,
        address: Address,
    },
    /// Bit 15 of `list` is the PC.
    LoadMultiple {
        n: Reg,
        list: u16,
        descending: bool,
        write_back: bool,
    },
    StoreMultiple {
        n: Reg,
        list: u16,
        descending: bool,
        write_back: bool,
    },
    LoadSpecial {
        t: Reg,
        n: Reg,
        offset: u16,
        width: Width,
        signed: bool,
        kind: AccessKind,
    },
    /// An exclusive store reports in `status`.
    StoreSpecial {
        t: Reg,
        n: Reg,
        offset: u16,
        width: Width,
        status: Reg,
        kind: AccessKind,
    },
    ClearExclusive,

    Branch {
        condition: Condition,
        target: u32,
    },
    BranchOnZero {
        n: Reg,
        if_zero: bool,
        target: u32,
    },
    Call {
        target: u32,
    },
    /// BX and BLX.
    BranchExchange {
        m: Reg,
        link: bool,
    },
    /// MOV and ADD to the PC, which ignore bit 0.
    Jump {
        m: Reg,
        offset: u32,
    },
    /// The table is at `n + offset`.
    BranchTable {
        n: Reg,
        m: Reg,
        width: Width,
        offset: u32,
    },
    /// DLS, or WLS with `skip`. With `ltpsize` the loop is tail-predicated.
    LoopStart {
        n: Reg,
        ltpsize: Option<u8>,
        skip: Option<u32>,
    },
    LoopEnd {
        kind: LoopKind,
        target: u32,
    },
    EndTailPredication,

    Fp(FpOp),
    Mve(MveOp),
    System(SystemOp),
}

impl Op {
    /// The register that an integer operation of Armv8.0-M writes, if it has one result and reaches no memory.
    pub fn destination(&self) -> Option<Reg> {
        match *self {
            Self::Alu { d, .. }
            | Self::MoveTop { d, .. }
            | Self::Unary { d, .. }
            | Self::Extend { d, .. }
            | Self::ExtractField { d, .. }
            | Self::InsertField { d, .. }
            | Self::Multiply { d, .. }
            | Self::MultiplyHalves { d, .. }
            | Self::MultiplyHigh { d, .. }
            | Self::Divide { d, .. }
            | Self::Saturate { d, .. }
            | Self::SaturateHalves { d, .. }
            | Self::SaturatingAdd { d, .. }
            | Self::Parallel { d, .. }
            | Self::SelectBytes { d, .. }
            | Self::SumDifferences { d, .. }
            | Self::PackHalves { d, .. } => Some(d),
            _ => None,
        }
    }

    /// Whether the instruction may go on anywhere but at the next one, or change how the next one is fetched.
    pub fn ends_block(&self) -> bool {
        match self {
            Self::LoadMultiple { list, .. } => list >> 15 != 0,
            Self::LoopStart { skip, .. } => skip.is_some(),
            Self::Undefined
            | Self::NoCoprocessor
            | Self::BreakInstruction(_)
            | Self::LoadPc { .. }
            | Self::Branch { .. }
            | Self::BranchOnZero { .. }
            | Self::Call { .. }
            | Self::BranchExchange { .. }
            | Self::Jump { .. }
            | Self::BranchTable { .. }
            | Self::LoopEnd { .. }
            | Self::System(_) => true,
            _ => false,
        }
    }
}

/// A condition code, numbered as in the manual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const ALWAYS: Self = Self(14);

    pub fn of(it: ItState) -> Self {
        if it.is_active() { Self((it.0 >> 4).min(14)) } else { Self::ALWAYS }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AluOp {
    Mov,
    And,
    Bic,
    Orr,
    Orn,
    Eor,
    Add,
    Adc,
    Sub,
    Sbc,
    Rsb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Constant(u32),
    /// A constant whose top bit is the shifter's carry.
    RotatedConstant(u32),
    Register(Reg),
    /// By 1 to 32.
    Shifted {
        m: Reg,
        shift: Shift,
        amount: u8,
    },
    ShiftedByRegister {
        m: Reg,
        shift: Shift,
        amount: Reg,
    },
    RotatedThroughCarry(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Constant(u8),
    /// The register's low byte, signed.
    Register(Reg),
}

/// The saturating left and rounding right shifts of Armv8.1-M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoundingShift {
    pub low: Reg,
    pub high: Option<Reg>,
    pub amount: Amount,
    pub right: bool,
    pub signed: bool,
    /// The width to which the result saturates.
    pub bits: u8,
}

/// What CSEL and its kin do to `m` when the condition fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Otherwise {
    Keep,
    Increment,
    Invert,
    Negate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    CountLeadingZeros,
    ReverseBits,
    ReverseBytes,
    ReverseBytesInHalves,
    ReverseSignedHalf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Unsigned,
    Signed,
    Halves {
        n_top: bool,
        m_top: bool,
    },
    /// The top 32 bits of the 48.
    WordByHalf {
        m_top: bool,
    },
    /// Low by low, plus or minus high by high, after `exchange` has swapped the halves of `m`.
    Dual {
        subtract: bool,
        exchange: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongAddend {
    None,
    Pair,
    /// UMAAL adds each destination register by itself.
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParallelOp {
    Add8,
    Sub8,
    Add16,
    Sub16,
    /// Adds in the top half and subtracts in the bottom half, with the halves of `m` swapped.
    AddSubtract,
    SubtractAdd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParallelResult {
    /// And sets the GE flags.
    Wrapped,
    Saturated,
    Halved,
}

/// `base + (index << shift) + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Reg,
    pub index: Reg,
    pub shift: u8,
    pub indexing: Indexing,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    Offset,
    /// The sum is accessed and written back.
    Pre,
    /// The base is accessed and the sum written back.
    Post,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Unprivileged,
    /// Load-acquire and store-release, which must be aligned.
    Ordered,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    Forever,
    Counted,
    TailPredicated,
}
