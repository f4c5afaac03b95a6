//! The 32-bit load and store encodings.

use super::{PC, SP, absolute, indexed, offset_from, r, undefined_if, without_pc};
use crate::AccessKind::{self, Exclusive, Ordered, Unprivileged};
use crate::Width::{self, Byte, Half, Word};
use crate::table::encodings;
use crate::{Address, Indexing, Op, Reg, Site};

fn signed_offset(add: u32, offset: u32) -> u32 {
    if add == 1 { offset } else { offset.wrapping_neg() }
}

/// The addressing modes that the P, U and W bits choose.
fn immediate(n: u32, p: u32, u: u32, w: u32, offset: u32) -> Address {
    let indexing = match (p, w) {
        (0, _) => Indexing::Post,
        (_, 0) => Indexing::Offset,
        _ => Indexing::Pre,
    };
    Address { indexing, ..offset_from(n, signed_offset(u, offset)) }
}

fn literal(at: Site, add: u32, offset: u32) -> Address {
    absolute(at.literal(signed_offset(add, offset)))
}

fn writes_back_to(address: Address, t: u32) -> bool {
    address.indexing != Indexing::Offset && address.base == r(t)
}

fn load(t: u32, width: Width, signed: bool, address: Address) -> Op {
    match (t, width) {
        (PC, Word) => Op::LoadPc { address },
        (PC, _) => Op::Undefined,
        _ => undefined_if(writes_back_to(address, t), Op::Load { t: r(t), width, signed, address }),
    }
}

fn store(t: u32, width: Width, address: Address) -> Op {
    let unpredictable = t == PC || address.base == Reg::ZERO || writes_back_to(address, t);
    undefined_if(unpredictable, Op::Store { t: r(t), width, address })
}

fn load_special(kind: AccessKind, t: u32, n: u32, offset: u32, width: Width, signed: bool) -> Op {
    without_pc([t, n], Op::LoadSpecial { t: r(t), n: r(n), offset: offset as u16, width, signed, kind })
}

fn store_special(kind: AccessKind, t: u32, n: u32, offset: u32, width: Width, status: u32) -> Op {
    let op = Op::StoreSpecial { t: r(t), n: r(n), offset: offset as u16, width, status: r(status), kind };
    without_pc([t, n], undefined_if(kind == Exclusive && [t, n, PC].contains(&status), op))
}

fn load_pair(t: u32, t2: u32, address: Address) -> Op {
    let unpredictable = t == t2 || writes_back_to(address, t) || writes_back_to(address, t2);
    without_pc([t, t2], undefined_if(unpredictable, Op::LoadPair { t: r(t), t2: r(t2), address }))
}

fn store_pair(t: u32, t2: u32, address: Address) -> Op {
    let unpredictable = address.base == Reg::ZERO || writes_back_to(address, t) || writes_back_to(address, t2);
    without_pc([t, t2], undefined_if(unpredictable, Op::StorePair { t: r(t), t2: r(t2), address }))
}

fn bad_list(n: u32, list: u32, w: u32) -> bool {
    n == PC || list == 0 || list >> SP & 1 == 1 || list >> n & w == 1
}

fn load_multiple(n: u32, list: u32, descending: bool, w: u32) -> Op {
    undefined_if(bad_list(n, list, w), Op::LoadMultiple { n: r(n), list: list as u16, descending, write_back: w == 1 })
}

fn store_multiple(n: u32, list: u32, descending: bool, w: u32) -> Op {
    undefined_if(bad_list(n, list, w), Op::StoreMultiple { n: r(n), list: list as u16, descending, write_back: w == 1 })
}

fn branch_table(at: Site, n: u32, m: u32, width: Width) -> Op {
    let offset = if n == PC { at.relative(0) } else { 0 };
    without_pc([m], Op::BranchTable { n: r(n), m: r(m), width, offset })
}

encodings! { MULTIPLE_AND_DUAL, at;
    "clrm"   "1110100 010 0 1 1111 llllllllllllllll"  V81  |l| => undefined_if(l == 0 || l >> SP & 1 == 1, Op::ClearRegisters { list: l as u16 });
    "stm"    "1110100 010 w 0 nnnn 0lllllllllllllll"  Main |w, n, l| => store_multiple(n, l, false, w);
    "ldm"    "1110100 010 w 1 nnnn llllllllllllllll"  Main |w, n, l| => load_multiple(n, l, false, w);
    "stmdb"  "1110100 100 w 0 nnnn 0lllllllllllllll"  Main |w, n, l| => store_multiple(n, l, true, w);
    "ldmdb"  "1110100 100 w 1 nnnn llllllllllllllll"  Main |w, n, l| => load_multiple(n, l, true, w);

    "strex"  "11101000 0100 nnnn tttt dddd iiiiiiii"  Main |n, t, d, i| => store_special(Exclusive, t, n, i * 4, Word, d);
    "ldrex"  "11101000 0101 nnnn tttt 1111 iiiiiiii"  Main |n, t, i| => load_special(Exclusive, t, n, i * 4, Word, false);
    "tbb"    "11101000 1101 nnnn 1111 0000 0000 mmmm" Main |n, m| => branch_table(at, n, m, Byte);
    "tbh"    "11101000 1101 nnnn 1111 0000 0001 mmmm" Main |n, m| => branch_table(at, n, m, Half);
    "strexb" "11101000 1100 nnnn tttt 1111 0100 dddd" Main |n, t, d| => store_special(Exclusive, t, n, 0, Byte, d);
    "strexh" "11101000 1100 nnnn tttt 1111 0101 dddd" Main |n, t, d| => store_special(Exclusive, t, n, 0, Half, d);
    "stlb"   "11101000 1100 nnnn tttt 1111 1000 1111" Main |n, t| => store_special(Ordered, t, n, 0, Byte, PC);
    "stlh"   "11101000 1100 nnnn tttt 1111 1001 1111" Main |n, t| => store_special(Ordered, t, n, 0, Half, PC);
    "stl"    "11101000 1100 nnnn tttt 1111 1010 1111" Main |n, t| => store_special(Ordered, t, n, 0, Word, PC);
    "stlexb" "11101000 1100 nnnn tttt 1111 1100 dddd" Main |n, t, d| => store_special(Exclusive, t, n, 0, Byte, d);
    "stlexh" "11101000 1100 nnnn tttt 1111 1101 dddd" Main |n, t, d| => store_special(Exclusive, t, n, 0, Half, d);
    "stlex"  "11101000 1100 nnnn tttt 1111 1110 dddd" Main |n, t, d| => store_special(Exclusive, t, n, 0, Word, d);
    "ldrexb" "11101000 1101 nnnn tttt 1111 0100 1111" Main |n, t| => load_special(Exclusive, t, n, 0, Byte, false);
    "ldrexh" "11101000 1101 nnnn tttt 1111 0101 1111" Main |n, t| => load_special(Exclusive, t, n, 0, Half, false);
    "ldab"   "11101000 1101 nnnn tttt 1111 1000 1111" Main |n, t| => load_special(Ordered, t, n, 0, Byte, false);
    "ldah"   "11101000 1101 nnnn tttt 1111 1001 1111" Main |n, t| => load_special(Ordered, t, n, 0, Half, false);
    "lda"    "11101000 1101 nnnn tttt 1111 1010 1111" Main |n, t| => load_special(Ordered, t, n, 0, Word, false);
    "ldaexb" "11101000 1101 nnnn tttt 1111 1100 1111" Main |n, t| => load_special(Exclusive, t, n, 0, Byte, false);
    "ldaexh" "11101000 1101 nnnn tttt 1111 1101 1111" Main |n, t| => load_special(Exclusive, t, n, 0, Half, false);
    "ldaex"  "11101000 1101 nnnn tttt 1111 1110 1111" Main |n, t| => load_special(Exclusive, t, n, 0, Word, false);

    "ldrd"   "1110100 1u101 1111 tttt ssss iiiiiiii"  Main |u, t, s, i| => load_pair(t, s, literal(at, u, i * 4));
    "ldrd"   "1110100 pu1w1 nnnn tttt ssss iiiiiiii"  Main |p, u, w, n, t, s, i| if (p | w == 1 && n != PC) => load_pair(t, s, immediate(n, p, u, w, i * 4));
    "strd"   "1110100 pu1w0 nnnn tttt ssss iiiiiiii"  Main |p, u, w, n, t, s, i| if (p | w == 1) => store_pair(t, s, immediate(n, p, u, w, i * 4));
}

encodings! { SINGLE, at;
    // A byte or halfword load to the PC is a preload hint. Those with no name of their own are reserved, and do nothing too.
    "pld"    "1111100 0 _ 0_ 1 1111 1111 ____________"  Main => Op::Nop;
    "pld"    "1111100 0 1 0_ 1 ____ 1111 ____________"  Main => Op::Nop;
    "pld"    "1111100 0 0 0_ 1 ____ 1111 1100 ________" Main => Op::Nop;
    "pld"    "1111100 0 0 0_ 1 ____ 1111 000000 __ ____" Main => Op::Nop;
    "pli"    "1111100 1 _ 0_ 1 1111 1111 ____________"  Main => Op::Nop;
    "pli"    "1111100 1 1 0_ 1 ____ 1111 ____________"  Main => Op::Nop;
    "pli"    "1111100 1 0 0_ 1 ____ 1111 1100 ________" Main => Op::Nop;
    "pli"    "1111100 1 0 0_ 1 ____ 1111 000000 __ ____" Main => Op::Nop;

    "ldrb"   "1111100 0 u 00 1 1111 tttt iiiiiiiiiiii"  Main |u, t, i| => load(t, Byte, false, literal(at, u, i));
    "ldrb"   "1111100 0 1 00 1 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => load(t, Byte, false, offset_from(n, i));
    "ldrbt"  "1111100 0 0 00 1 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => load_special(Unprivileged, t, n, i, Byte, false);
    "ldrb"   "1111100 0 0 00 1 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => load(t, Byte, false, immediate(n, p, u, w, i));
    "ldrb"   "1111100 0 0 00 1 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], load(t, Byte, false, indexed(n, m, i)));

    "ldrh"   "1111100 0 u 01 1 1111 tttt iiiiiiiiiiii"  Main |u, t, i| => load(t, Half, false, literal(at, u, i));
    "ldrh"   "1111100 0 1 01 1 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => load(t, Half, false, offset_from(n, i));
    "ldrht"  "1111100 0 0 01 1 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => load_special(Unprivileged, t, n, i, Half, false);
    "ldrh"   "1111100 0 0 01 1 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => load(t, Half, false, immediate(n, p, u, w, i));
    "ldrh"   "1111100 0 0 01 1 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], load(t, Half, false, indexed(n, m, i)));

    "ldr"    "1111100 0 u 10 1 1111 tttt iiiiiiiiiiii"  Main |u, t, i| => load(t, Word, false, literal(at, u, i));
    "ldr"    "1111100 0 1 10 1 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => load(t, Word, false, offset_from(n, i));
    "ldrt"   "1111100 0 0 10 1 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => load_special(Unprivileged, t, n, i, Word, false);
    "ldr"    "1111100 0 0 10 1 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => load(t, Word, false, immediate(n, p, u, w, i));
    "ldr"    "1111100 0 0 10 1 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], load(t, Word, false, indexed(n, m, i)));

    "ldrsb"  "1111100 1 u 00 1 1111 tttt iiiiiiiiiiii"  Main |u, t, i| => load(t, Byte, true, literal(at, u, i));
    "ldrsb"  "1111100 1 1 00 1 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => load(t, Byte, true, offset_from(n, i));
    "ldrsbt" "1111100 1 0 00 1 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => load_special(Unprivileged, t, n, i, Byte, true);
    "ldrsb"  "1111100 1 0 00 1 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => load(t, Byte, true, immediate(n, p, u, w, i));
    "ldrsb"  "1111100 1 0 00 1 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], load(t, Byte, true, indexed(n, m, i)));

    "ldrsh"  "1111100 1 u 01 1 1111 tttt iiiiiiiiiiii"  Main |u, t, i| => load(t, Half, true, literal(at, u, i));
    "ldrsh"  "1111100 1 1 01 1 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => load(t, Half, true, offset_from(n, i));
    "ldrsht" "1111100 1 0 01 1 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => load_special(Unprivileged, t, n, i, Half, true);
    "ldrsh"  "1111100 1 0 01 1 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => load(t, Half, true, immediate(n, p, u, w, i));
    "ldrsh"  "1111100 1 0 01 1 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], load(t, Half, true, indexed(n, m, i)));

    "strb"   "1111100 0 1 00 0 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => store(t, Byte, offset_from(n, i));
    "strbt"  "1111100 0 0 00 0 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => store_special(Unprivileged, t, n, i, Byte, PC);
    "strb"   "1111100 0 0 00 0 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => store(t, Byte, immediate(n, p, u, w, i));
    "strb"   "1111100 0 0 00 0 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], store(t, Byte, indexed(n, m, i)));

    "strh"   "1111100 0 1 01 0 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => store(t, Half, offset_from(n, i));
    "strht"  "1111100 0 0 01 0 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => store_special(Unprivileged, t, n, i, Half, PC);
    "strh"   "1111100 0 0 01 0 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => store(t, Half, immediate(n, p, u, w, i));
    "strh"   "1111100 0 0 01 0 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], store(t, Half, indexed(n, m, i)));

    "str"    "1111100 0 1 10 0 nnnn tttt iiiiiiiiiiii"  Main |n, t, i| => store(t, Word, offset_from(n, i));
    "strt"   "1111100 0 0 10 0 nnnn tttt 1110 iiiiiiii" Main |n, t, i| => store_special(Unprivileged, t, n, i, Word, PC);
    "str"    "1111100 0 0 10 0 nnnn tttt 1puw iiiiiiii" Main |n, t, p, u, w, i| if (p | w == 1) => store(t, Word, immediate(n, p, u, w, i));
    "str"    "1111100 0 0 10 0 nnnn tttt 000000 ii mmmm" Main |n, t, i, m| => without_pc([m], store(t, Word, indexed(n, m, i)));
}
