//! Encodings that move floating-point registers to and from core registers and memory.

use super::Precision::{Double, Half, Single};
use super::arithmetic::{defined, precision, register};
use super::{FReg, FpOp, IndexedAddress, Indexing, Precision, StatusRegister};
use crate::table::encodings;
use crate::{Op, Reg, Site};

encodings! { MOVES, at;
    "vmov" "11101110 000l nnnn tttt 1001 n001 0000" Fp |l, t, n| => move_one(l, Half, t, n);
    "vmov" "11101110 000l nnnn tttt 1010 n001 0000" Fp |l, t, n| => move_one(l, Single, t, n);
    "vmov" "11101100 010l uuuu tttt 101s 00m1 mmmm" Fp |l, s, t, u, m| => move_pair(l, precision(2 + s), t, u, m);
    "vmrs" "11101110 1111 0001 1111 1010 0001 0000" Fp => Op::Fp(FpOp::CopyFlags);
    "vmrs" "11101110 1111 rrrr tttt 1010 0001 0000" Fp |r, t| if (t != 15) => Op::Fp(FpOp::ReadStatus { register: status(r)?, t: Reg::new(t) });
    "vmsr" "11101110 1110 rrrr tttt 1010 0001 0000" Fp |r, t| if (t != 15) => Op::Fp(FpOp::WriteStatus { register: status(r)?, t: Reg::new(t) });
}

encodings! { LOADS_AND_STORES, at;
    "vldr"   "11101101 ad01 nnnn dddd 10ss iiii iiii" Fp |a, s, d, n, i| if (s != 0) => load(precision(s), d, n, offset(s, a, i), at);
    "vstr"   "11101101 ad00 nnnn dddd 10ss iiii iiii" Fp |a, s, d, n, i| if (s != 0) => store(precision(s), d, n, offset(s, a, i));
    "vldmia" "11101100 1dw1 nnnn dddd 101s iiii iiii" Fp |w, s, d, n, i| => multiple(true, s, d, i, increment_after(n, w, i));
    "vstmia" "11101100 1dw0 nnnn dddd 101s iiii iiii" Fp |w, s, d, n, i| => multiple(false, s, d, i, increment_after(n, w, i));
    "vldmdb" "11101101 0d11 nnnn dddd 101s iiii iiii" Fp |s, d, n, i| => multiple(true, s, d, i, IndexedAddress::new(n, [1, 0, 1], 4 * i));
    "vstmdb" "11101101 0d10 nnnn dddd 101s iiii iiii" Fp |s, d, n, i| => multiple(false, s, d, i, IndexedAddress::new(n, [1, 0, 1], 4 * i));
    "vldr"   "1110110p arw1 nnnn rrr0 1111 1iii iiii" V81 |p, a, w, r, n, i| if (p | w == 1 && n != 15)
        => Op::Fp(FpOp::LoadStatus { register: status(r)?, address: IndexedAddress::new(n, [p, a, w], 4 * i) });
    "vstr"   "1110110p arw0 nnnn rrr0 1111 1iii iiii" V81 |p, a, w, r, n, i| if (p | w == 1 && n != 15)
        => Op::Fp(FpOp::StoreStatus { register: status(r)?, address: IndexedAddress::new(n, [p, a, w], 4 * i) });
}

fn status(field: u32) -> Option<StatusRegister> {
    match field {
        1 => Some(StatusRegister::Fpscr),
        2 => Some(StatusRegister::Nzcvqc),
        12 => Some(StatusRegister::Vpr),
        13 => Some(StatusRegister::P0),
        _ => None,
    }
}

fn not_pc(field: u32) -> Option<Reg> {
    (field != 15).then(|| Reg::new(field))
}

fn move_one(to_core: u32, precision: Precision, t: u32, n: u32) -> Op {
    defined(|| {
        let (t, n) = (not_pc(t)?, FReg::new(n));
        Some(if to_core == 1 { FpOp::ToCore { precision, t, n } } else { FpOp::FromCore { precision, t, n } })
    })
}

fn move_pair(to_core: u32, precision: Precision, t: u32, t2: u32, m: u32) -> Op {
    defined(|| {
        let (t, t2, m) = (not_pc(t)?, not_pc(t2)?, register(precision, m).filter(|m| m.index() < 31)?);
        match to_core {
            0 => Some(FpOp::FromCorePair { precision, t, t2, m }),
            _ => (t != t2).then_some(FpOp::ToCorePair { precision, t, t2, m }),
        }
    })
}

fn offset(size: u32, add: u32, imm8: u32) -> u32 {
    let distance = imm8 << size.min(2);
    if add == 1 { distance } else { distance.wrapping_neg() }
}

fn load(precision: Precision, d: u32, n: u32, offset: u32, at: Site) -> Op {
    let offset = if n == 15 { at.literal(offset) } else { offset };
    defined(|| Some(FpOp::Load { precision, d: register(precision, d)?, base: Reg::new(n), offset }))
}

fn store(precision: Precision, d: u32, n: u32, offset: u32) -> Op {
    defined(|| Some(FpOp::Store { precision, d: register(precision, d)?, base: not_pc(n)?, offset }))
}

fn increment_after(n: u32, writeback: u32, words: u32) -> IndexedAddress {
    match writeback {
        0 => IndexedAddress { base: Reg::new(n), indexing: Indexing::Offset, offset: 0 },
        _ => IndexedAddress::new(n, [0, 1, 1], 4 * words),
    }
}

fn multiple(load: bool, double: u32, d: u32, imm8: u32, address: IndexedAddress) -> Op {
    let precision = precision(2 + double);
    // FLDMX and FSTMX have an odd count, and step over the last word.
    let words = if precision == Double { imm8 & !1 } else { imm8 } as u8;
    defined(|| {
        let first = register(precision, d).filter(|first| words != 0 && first.index() + usize::from(words) <= 32)?;
        (address.base != Reg::ZERO).then_some(match load {
            true => FpOp::LoadMultiple { precision, first, words, address },
            false => FpOp::StoreMultiple { precision, first, words, address },
        })
    })
}
