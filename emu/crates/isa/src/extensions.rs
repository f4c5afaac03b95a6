//! The optional FPU and MVE, and what becomes of their instructions on a core that lacks them.

use crate::fp::{FpUnary, StatusRegister};
use crate::{Feature, FpOp, Insn, Op, Site, SystemOp, find_encoding};

/// How much of MVE a core has, numbered as in MVFR1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MveLevel {
    None,
    Integer,
    /// Only a core with an FPU can have it.
    Float,
}

impl MveLevel {
    pub const ALL: [Self; 3] = [Self::None, Self::Integer, Self::Float];

    /// As platform files give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Integer => "integer",
            Self::Float => "float",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extensions {
    pub fpu: bool,
    pub mve: MveLevel,
}

/// What an instruction needs beyond the base architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// The register file, which comes with either extension.
    FpuOrMve,
    Fpu,
    Mve,
    MveFloat,
}

impl Requirement {
    fn of(insn: &Insn) -> Option<Self> {
        let site = Site { address: insn.address, in_it_block: insn.it_before.is_active() };
        let (row, op) = find_encoding(insn.word, site)?;
        match (row.feature, op) {
            (Feature::Mve, _) => Some(Self::Mve),
            (Feature::MveFloat, _) => Some(Self::MveFloat),
            (_, Op::Fp(op)) => Some(Self::of_scalar(op)),
            // A move to or from a 32-bit lane is also one for half of a D register.
            (_, Op::Mve(_)) => Some(Self::FpuOrMve),
            _ => None,
        }
    }

    fn of_scalar(op: FpOp) -> Self {
        match op {
            FpOp::ReadStatus { register, .. }
            | FpOp::WriteStatus { register, .. }
            | FpOp::LoadStatus { register, .. }
            | FpOp::StoreStatus { register, .. } => match register {
                StatusRegister::Vpr | StatusRegister::P0 => Self::Mve,
                StatusRegister::Fpscr | StatusRegister::Nzcvqc => Self::FpuOrMve,
            },
            FpOp::Unary { op: FpUnary::Move, .. }
            | FpOp::ToCore { .. }
            | FpOp::FromCore { .. }
            | FpOp::ToCorePair { .. }
            | FpOp::FromCorePair { .. }
            | FpOp::Load { .. }
            | FpOp::Store { .. }
            | FpOp::LoadMultiple { .. }
            | FpOp::StoreMultiple { .. }
            | FpOp::CopyFlags => Self::FpuOrMve,
            _ => Self::Fpu,
        }
    }
}

fn is_in_coprocessor_space(word: u32) -> bool {
    const COPROCESSOR_BITS: u32 = 0xEC00_0000;
    word & COPROCESSOR_BITS == COPROCESSOR_BITS
}

impl Extensions {
    pub const ALL: Self = Self { fpu: true, mve: MveLevel::Float };

    pub fn has_fp_registers(self) -> bool {
        self.fpu || self.mve != MveLevel::None
    }

    /// What `insn` needs and this core lacks.
    pub fn missing_for(self, insn: &Insn) -> Option<Requirement> {
        let requirement = Requirement::of(insn)?;
        let is_met = match requirement {
            Requirement::FpuOrMve => self.has_fp_registers(),
            Requirement::Fpu => self.fpu,
            Requirement::Mve => self.mve >= MveLevel::Integer,
            Requirement::MveFloat => self.mve == MveLevel::Float,
        };
        if is_met { None } else { Some(requirement) }
    }

    /// `insn` as this core decodes it.
    #[inline]
    pub fn restrict(self, insn: Insn) -> Insn {
        if self == Self::ALL || self.missing_for(&insn).is_none() {
            return insn;
        }
        let op = if is_in_coprocessor_space(insn.word) { Op::System(SystemOp::AbsentExtension) } else { Op::Undefined };
        Insn { op, ..insn }
    }
}
