//! The terms in which each core's table is written.

use emu_isa::fp::Precision;

/// The groups of instructions that the optimisation guides tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Nop,
    If,
    /// ADD, SUB and CMP with an immediate, and any MOV without a shift.
    AddImmediate,
    /// With a register, in 16 bits.
    Add,
    /// With a register, in 32 bits.
    AddWide,
    AddShifted,
    /// With an immediate, or in 16 bits.
    Logic,
    LogicWide,
    LogicShifted,
    /// Shifts, rotations and byte reversal.
    Shift,
    ExtractField,
    InsertField,
    Extend,
    /// Saturating, parallel and packing operations, extends that add, and bit counts.
    Dsp,
    /// CSEL and its kin.
    Select,
    LongShift,
    Multiply,
    /// With a 64-bit addend.
    MultiplyAccumulateLong,
    Divide {
        signed: bool,
    },

    LoadWord,
    LoadNarrow,
    LoadPair,
    LoadMultiple,
    Store,
    StorePair,
    StoreMultiple,

    Branch,
    ConditionalBranch,
    CompareAndBranch,
    Call,
    /// BX LR.
    Return,
    IndirectBranch,
    /// A load of the PC, alone or among others.
    LoadPc,
    TableBranch,
    LoopStart,
    LoopEnd,
    /// DSB and DMB.
    DataBarrier,
    InstructionBarrier,
    System,

    FpMove,
    FpToCore,
    FpCompare,
    FpConvert,
    FpAdd(Precision),
    FpMultiply(Precision),
    FpFused(Precision),
    /// VMLA and its kin, which round twice.
    FpChained(Precision),
    FpDivide(Precision),
    FpLoad,
    FpStore,
    FpLoadMultiple,
    FpStoreMultiple,

    VectorLogic,
    VectorAdd,
    /// Shifts that round or saturate.
    VectorRoundingShift,
    VectorNarrow,
    VectorMultiply,
    /// Sums and dot products into core registers.
    VectorReduce,
    /// VMINV and its kin.
    VectorExtreme,
    VectorCompare,
    VectorPredicate,
    VectorToCore,
    VectorFromCore,
    VectorFloatAdd,
    VectorFloatMultiply,
    VectorFloatFused,
    VectorLoad {
        writes_back: bool,
    },
    VectorStore {
        writes_back: bool,
    },
    VectorLoadInterleaved,
    VectorGather,
    VectorScatter,
}

/// How sure a row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// By Arm's optimisation guide, or by the scheduling model that Arm gave LLVM.
    Documented,
    /// On a chip, by somebody who published it.
    Measured,
    Assumed,
}

impl Basis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Documented => "documented",
            Self::Measured => "measured",
            Self::Assumed => "assumed",
        }
    }
}

/// With what an instruction can share a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    Alone,
    /// Only as the older of two.
    Leads,
    /// Only as the younger of two.
    Follows,
    Either,
    /// As a third, beside two others.
    Folds,
    /// It is not even fetched.
    Vanishes,
}

/// A set of the parts that instructions compete for. Each table names its own.
pub type Units = u16;
pub const UNITS: usize = Units::BITS as usize;

/// One row of a core's table.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub basis: Basis,
    pub pairing: Pairing,
    /// The cycles for which nothing else issues.
    pub cycles: u8,
    /// From the stage in which it reads its operands until a result can be read.
    pub latency: u8,
    /// The first and the last stage in which it can read them. It takes the first in which they are ready.
    pub stages: (u8, u8),
    /// By how many stages a shifted operand is needed earlier, and an addend or a store's data later.
    pub early: u8,
    pub late: u8,
    /// These must be free.
    pub needs: Units,
    /// These are taken for its cycle, and these for the next one too.
    pub holds: Units,
    pub lingers: Units,
    /// It lingers in whichever of these is free first.
    pub choices: Units,
    /// The cycles lost after a branch that falls through, that is taken, and that the core did not foresee.
    pub bubbles: [u8; 3],
}

impl Rule {
    pub const fn new(basis: Basis, pairing: Pairing, latency: u8) -> Self {
        Self {
            basis,
            pairing,
            cycles: 1,
            latency,
            stages: (0, 0),
            early: 0,
            late: 0,
            needs: 0,
            holds: 0,
            lingers: 0,
            choices: 0,
            bubbles: [0; 3],
        }
    }

    pub const fn cycles(self, cycles: u8) -> Self {
        Self { cycles, ..self }
    }

    pub const fn stages(self, first: u8, last: u8) -> Self {
        Self { stages: (first, last), ..self }
    }

    pub const fn early(self, early: u8) -> Self {
        Self { early, ..self }
    }

    pub const fn late(self, late: u8) -> Self {
        Self { late, ..self }
    }

    /// It waits for these, but leaves them to others.
    pub const fn after(self, units: Units) -> Self {
        Self { needs: self.needs | units, ..self }
    }

    /// It has these to itself for a cycle.
    pub const fn takes(self, units: Units) -> Self {
        self.after(units).marks(units)
    }

    /// It keeps those who need these out of its cycle, but does not wait for them.
    pub const fn marks(self, units: Units) -> Self {
        Self { holds: self.holds | units, ..self }
    }

    /// It has these to itself for both ticks of a vector.
    pub const fn ticks(self, units: Units) -> Self {
        self.after(units).blocks(units)
    }

    pub const fn ticks_in_any(self, units: Units) -> Self {
        Self { choices: units, ..self }
    }

    /// It keeps those who need these out of both ticks, but does not wait for them.
    pub const fn blocks(self, units: Units) -> Self {
        Self { lingers: self.lingers | units, ..self }
    }

    pub const fn bubbles(self, falling_through: u8, taken: u8, unforeseen: u8) -> Self {
        Self { bubbles: [falling_through, taken, unforeseen], ..self }
    }
}

/// What brings two accesses to the banks of the DTCM or the cache at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contention {
    PairedLoads,
    /// The load issues two cycles after the store, when that writes its second half.
    LoadAfterVectorStore,
}

/// All that is known of one core's timing.
pub struct CoreRules {
    pub rule: fn(Class) -> Rule,
    /// Only 16-bit instructions share a cycle.
    pub pairs_only_narrow: bool,
    /// How many halfwords are fetched in a cycle, and how many can wait for issue.
    pub fetch_width: i8,
    pub fetch_queue: i8,
    /// It has a predictor, which CCR.BP turns on.
    pub predicts_branches: bool,
    /// It still knows a low-overhead loop when it comes to it again.
    pub remembers_loops: bool,
    /// These units are busy at a loop's start for as long as any is at its end.
    pub blocked_across_loop_end: Units,
    pub quotient_bits_per_cycle: u32,
    pub contention: Contention,
    /// Two accesses meet if their addresses agree in these bits.
    pub bank_bits: u32,
    /// How many bytes of data the ITCM gives in a cycle.
    pub itcm_width: u32,
    /// How many doublewords can wait to be written.
    pub write_buffer: u64,
    /// Cycles from the last instruction to the next, with the frame in a TCM.
    pub exception_entry: u64,
    pub exception_return: u64,
    pub tail_chain: u64,
}
