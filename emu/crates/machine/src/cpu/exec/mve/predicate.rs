//! VPT blocks and tail predication: which bytes of a vector an instruction acts on.

use emu_isa::mve::{Comparison, Operand, QReg};

use super::Unit;
use super::lanes::{Int, Vector};
use crate::cpu::{Cpu, NO_TAIL_PREDICATION, Reg};

/// VPR.P0.
const P0: u32 = 0xFFFF;
/// Each half of the vector has its own block mask in VPR: its place there, and its bits of P0.
const HALVES: [(u32, u32); 2] = [(16, 0x00FF), (20, 0xFF00)];

/// One bit for each byte of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate(pub u16);

impl Predicate {
    pub const ALL: Self = Self(0xFFFF);

    /// What the VPT block and the loop tail leave switched on.
    #[inline(always)]
    pub fn current(cpu: &Cpu) -> Self {
        let vpr = cpu.fp.vpr;
        let mut active = Self::ALL.0;
        if vpr > P0 {
            for (shift, bytes) in HALVES {
                if vpr >> shift & 15 != 0 {
                    active &= (vpr | !bytes) as u16;
                }
            }
        }
        if cpu.fp.ltpsize < NO_TAIL_PREDICATION {
            active &= Self::first(cpu.reg(Reg::LR), cpu.fp.ltpsize).0;
        }
        Self(active)
    }

    /// The first `count` lanes, each of `1 << log2_bytes` bytes.
    #[inline(always)]
    pub fn first(count: u32, log2_bytes: u32) -> Self {
        let bytes = count.min(16 >> log2_bytes) << log2_bytes;
        Self(((1u32 << bytes) - 1) as u16)
    }

    #[inline(always)]
    pub fn from_lanes<T: Int>(mut holds: impl FnMut(usize) -> bool) -> Self {
        let lane = (1 << T::BYTES) - 1;
        Self((0..T::COUNT).fold(0, |bits, index| bits | (u16::from(holds(index)) * lane) << (index * T::BYTES)))
    }

    /// The first byte of a lane decides for all but the merging of a result.
    #[inline(always)]
    pub fn has_lane<T: Int>(self, index: usize) -> bool {
        self.0 >> (index * T::BYTES) & 1 != 0
    }

    /// Zeroes the lanes that are switched off.
    #[inline(always)]
    pub fn keep_lanes<T: Int>(self, vector: Vector) -> Vector {
        if self == Self::ALL {
            return vector;
        }
        let lane = (1 << T::BYTES) - 1;
        Self((self.0 & (0xFFFF / lane)) * lane).select(vector, Vector::default())
    }

    #[inline(always)]
    pub fn select(self, on: Vector, off: Vector) -> Vector {
        let bytes = Vector(self.0.to_le_bytes().map(|bits| BYTE_MASKS[usize::from(bits)]));
        on.zip(off, |on, off| on ^ off).zip(bytes, |change, mask| change & mask).zip(off, |change, off| change ^ off)
    }

    /// Only the even lanes, or only the odd ones.
    #[inline(always)]
    pub fn alternate<T: Int>(self, odd: bool) -> Self {
        Self(self.0 & Self::from_lanes::<T>(|index| index % 2 == 0).0 << (usize::from(odd) * T::BYTES))
    }
}

/// Each bit of the index as a byte.
static BYTE_MASKS: [u64; 256] = {
    let mut masks = [0; 256];
    let mut bits = 1;
    while bits < 256 {
        masks[bits] = masks[bits >> 1] << 8 | ((bits as u64 & 1) * 0xFF);
        bits += 1;
    }
    masks
};

pub fn p0(cpu: &Cpu) -> Predicate {
    Predicate(cpu.fp.vpr as u16)
}

/// Bytes that are switched off become false.
pub fn set_p0(cpu: &mut Cpu, value: Predicate, active: Predicate) {
    cpu.fp.vpr = cpu.fp.vpr & !P0 | u32::from(value.0 & active.0);
}

pub fn open_block(vpr: u32, block: u8) -> u32 {
    HALVES.iter().fold(vpr & P0, |vpr, (shift, _)| vpr | u32::from(block) << shift)
}

/// Steps to the next place in the block, inverting P0 where it changes between "then" and "else".
#[inline]
pub fn advance_block(vpr: u32) -> u32 {
    HALVES.iter().fold(vpr & P0, |next, &(shift, bytes)| {
        let block = vpr >> shift & 15;
        (next ^ if block > 8 { bytes } else { 0 }) | (block << 1 & 15) << shift
    })
}

pub fn compare<T: Int>(unit: &Unit, comparison: Comparison, n: QReg, m: Operand) -> Predicate {
    let (n, m) = (unit.q(n), unit.operand::<T>(m));
    let equal = || Predicate::from_lanes::<T>(|index| n.get::<T>(index) == m.get::<T>(index)).0;
    let at_least = || Predicate::from_lanes::<T>(|index| n.get::<T>(index) >= m.get::<T>(index)).0;
    let greater = || Predicate::from_lanes::<T>(|index| n.get::<T>(index) > m.get::<T>(index)).0;
    Predicate(match comparison {
        Comparison::Eq => equal(),
        Comparison::Ne => !equal(),
        Comparison::Ge => at_least(),
        Comparison::Lt => !at_least(),
        Comparison::Gt => greater(),
        Comparison::Le => !greater(),
    })
}
