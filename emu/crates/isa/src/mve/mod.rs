//! M-profile Vector Extension encodings.
//!
//! In every pattern `d`, `n` and `m` are registers, `s` is the lane size and `u` means unsigned. Size 3 mostly
//! belongs to another instruction. The bits that would name Q8 to Q15 are fixed at zero.

mod float;
mod integer;
mod kind;
mod memory;
mod op;
mod operand;
mod predicate;
mod reduce;

pub use kind::*;
pub use op::*;
pub use operand::*;

use super::fp::{Indexing, Precision};
use super::{Encoding, Op};
use crate::Reg;

pub static TABLES: &[&[Encoding]] = &[
    predicate::PREDICATES,
    integer::TWO_VECTORS,
    integer::VECTOR_AND_SCALAR,
    integer::ONE_VECTOR,
    integer::SHIFTS,
    integer::MOVES,
    reduce::REDUCTIONS,
    float::ARITHMETIC,
    float::CONVERSIONS,
    memory::LOADS_AND_STORES,
];

fn q(field: u32) -> QReg {
    QReg::new(field)
}

fn vector(field: u32) -> Operand {
    Operand::Vector(q(field))
}

fn scalar(field: u32) -> Operand {
    Operand::Scalar(Reg::new(field))
}

fn size(field: u32) -> Size {
    [Size::Byte, Size::Half, Size::Word, Size::Double][field as usize]
}

/// `size` must be below 3.
fn lane(unsigned: u32, size: u32) -> Lane {
    [[Lane::S8, Lane::S16, Lane::S32], [Lane::U8, Lane::U16, Lane::U32]][unsigned as usize][size as usize]
}

fn signed(size: u32) -> Lane {
    lane(0, size)
}

/// For unsigned operations, and for those that the sign does not affect.
fn unsigned(size: u32) -> Lane {
    lane(1, size)
}

fn half_if(half: bool) -> Precision {
    if half { Precision::Half } else { Precision::Single }
}

/// Every row ends here, so that the rules on registers are stated once.
fn mve(op: MveOp) -> Op {
    if is_unpredictable(op) { Op::Undefined } else { Op::Mve(op) }
}

fn is_unpredictable(op: MveOp) -> bool {
    use MveOp::*;
    let sp_or_pc = |reg| reg == Reg::SP || reg == Reg::ZERO;
    let bad_scalar = |operand| matches!(operand, Operand::Scalar(reg) if sp_or_pc(reg));
    match op {
        // A beat would overwrite what a later one reads.
        Reverse { container: Size::Double, d, m, .. } | ComplexAdd { lane: Lane::S32, d, m, .. } => d == m,
        MulLong { op: LongProduct::SatDoubling, lane: Lane::S32, d, n, m, .. } if d == n || m == Operand::Vector(d) => {
            true
        }
        Gather { d, addresses: Addresses::Offsets { m, .. } | Addresses::Bases { m, .. }, .. } if d == m => true,

        Binary { m, .. } | MulLong { m, .. } | FloatBinary { m, .. } => bad_scalar(m),
        Compare { m, .. } | FloatCompare { m, .. } => m == Operand::Scalar(Reg::SP),
        MulAdd { m: reg, .. }
        | Duplicate { t: reg, .. }
        | ShiftWithCarry { carry: reg, .. }
        | Sequence { wrap: Some(reg), .. }
        | SumAbsDiff { a: reg, .. }
        | Extreme { a: reg, .. }
        | FloatExtreme { a: reg, .. }
        | TailPredicate { n: reg, .. } => sp_or_pc(reg),
        GetLane { t, .. } | SetLane { t, .. } => t == Reg::ZERO,
        GetLanePair { t, t2, .. } => sp_or_pc(t) || sp_or_pc(t2) || t == t2,
        SetLanePair { t, t2, .. } => sp_or_pc(t) || sp_or_pc(t2),
        Load { address, .. } | Store { address, .. } => {
            address.base == Reg::ZERO || (address.base == Reg::SP && address.indexing != Indexing::Offset)
        }
        Gather { addresses: Addresses::Offsets { base, .. }, .. }
        | Scatter { addresses: Addresses::Offsets { base, .. }, .. } => base == Reg::ZERO,
        LoadInterleaved(group) | StoreInterleaved(group) => {
            group.first.index() + usize::from(group.registers) > 8
                || group.base == Reg::ZERO
                || (group.base == Reg::SP && group.writeback)
        }
        _ => false,
    }
}
