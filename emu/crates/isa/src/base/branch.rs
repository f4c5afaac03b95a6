//! The 32-bit branches, loops, hints and barriers, and the coprocessor space that nothing else claims.

use super::{PC, SP, r, sign_extend, undefined_if};
use crate::table::encodings;
use crate::{Condition, LoopKind, Op, Site};

fn far_target(at: Site, s: u32, j: u32, low: u32) -> u32 {
    let middle = if s == 1 { j } else { j ^ 3 };
    at.relative(sign_extend(s << 24 | middle << 22 | low << 1, 25))
}

fn loop_offset(high: u32, low: u32) -> u32 {
    high << 2 | low << 1
}

fn loop_start(n: u32, ltpsize: Option<u32>, skip: Option<u32>) -> Op {
    undefined_if(n == SP || n == PC, Op::LoopStart { n: r(n), ltpsize: ltpsize.map(|size| size as u8), skip })
}

fn loop_end(at: Site, kind: LoopKind, high: u32, low: u32) -> Op {
    Op::LoopEnd { kind, target: at.relative(loop_offset(high, low).wrapping_neg()) }
}

/// Coprocessors 8 to 11, 14 and 15 are the FPU and MVE.
fn is_absent(coprocessor: u32) -> bool {
    matches!(coprocessor, 0..=7 | 12 | 13)
}

encodings! { BRANCHES_AND_CONTROL, at;
    "b"      "11110 s cccc hhhhhh 10j0k iiiiiiiiiii" Main |s, c, h, j, k, i| if (c < 14) => {
        let target = at.relative(sign_extend(s << 20 | k << 19 | j << 18 | h << 12 | i << 1, 21));
        undefined_if(at.in_it_block, Op::Branch { condition: Condition(c as u8), target })
    };
    "b"      "11110 s iiiiiiiiii 10j1j iiiiiiiiiii"  Main |s, j, i| => Op::Branch { condition: Condition::ALWAYS, target: far_target(at, s, j, i) };
    "bl"     "11110 s iiiiiiiiii 11j1j iiiiiiiiiii"  Main |s, j, i| => Op::Call { target: far_target(at, s, j, i) };

    "le"     "11110000 0000 1111 1100 l hhhhhhhhhh 1" V81 |l, h| => loop_end(at, LoopKind::Counted, h, l);
    "le"     "11110000 0010 1111 1100 l hhhhhhhhhh 1" V81 |l, h| => loop_end(at, LoopKind::Forever, h, l);
    "letp"   "11110000 0001 1111 1100 l hhhhhhhhhh 1" Mve |l, h| => loop_end(at, LoopKind::TailPredicated, h, l);
    "lctp"   "11110000 0000 1111 1110 0000 0000 0001" Mve => Op::EndTailPredication;
    "wls"    "11110000 0100 nnnn 1100 l hhhhhhhhhh 1" V81 |n, l, h| => loop_start(n, None, Some(at.relative(loop_offset(h, l))));
    "wlstp"  "11110000 00ss nnnn 1100 l hhhhhhhhhh 1" Mve |s, n, l, h| => loop_start(n, Some(s), Some(at.relative(loop_offset(h, l))));
    "dls"    "11110000 0100 nnnn 1110 0000 0000 0001" V81 |n| => loop_start(n, None, None);
    "dlstp"  "11110000 00ss nnnn 1110 0000 0000 0001" Mve |s, n| => loop_start(n, Some(s), None);

    // Branch-future instructions are hints to which both cores do nothing: the branch that they foretell is in the code too.
    "bfl"    "11110 bbbb _______ 1100 ___________ 1"  V81 |b| if (b != 0) => Op::Nop;
    "bfcsel" "11110 bbbb 0cccc__ 1110 ___________ 1"  V81 |b, c| if (b != 0 && c < 14) => Op::Nop;
    "bf"     "11110 bbbb 10_____ 1110 ___________ 1"  V81 |b| if (b != 0) => Op::Nop;
    "bfx"    "11110 bbbb 110nnnn 1110 00000000000 1"  V81 |b, n| if (b != 0) => undefined_if(n == PC, Op::Nop);
    "bflx"   "11110 bbbb 111nnnn 1110 00000000000 1"  V81 |b, n| if (b != 0) => undefined_if(n == PC, Op::Nop);

    "nop"    "11110011 1010 1111 1000 0000 0000 0000" Main => Op::Nop;
    "yield"  "11110011 1010 1111 1000 0000 0000 0001" Main => Op::Nop;
    "esb"    "11110011 1010 1111 1000 0000 0001 0000" V81  => Op::Nop;
    "csdb"   "11110011 1010 1111 1000 0000 0001 0100" Main => Op::Nop;
    "dbg"    "11110011 1010 1111 1000 0000 1111 ____" Main => Op::Nop;
    "hint"   "11110011 1010 1111 1000 0000 ____ ____" Main => Op::Nop;
    "clrex"  "11110011 1011 1111 1000 1111 0010 1111" Main => Op::ClearExclusive;
    // Every access and every change of state has taken effect by the next instruction, so barriers have nothing to do.
    "dsb"    "11110011 1011 1111 1000 1111 0100 ____" Main => Op::Nop;
    "dmb"    "11110011 1011 1111 1000 1111 0101 ____" Main => Op::Nop;
    "isb"    "11110011 1011 1111 1000 1111 0110 ____" Main => Op::Nop;
    "udf"    "11110111 1111 ____ 1010 ____ ____ ____" Main => Op::Undefined;

    "cp"     "111_ 110_ ________ ____ cccc ________"  Main |c| if (is_absent(c)) => Op::NoCoprocessor;
    "cp"     "111_ 1110 ________ ____ cccc ________"  Main |c| if (is_absent(c)) => Op::NoCoprocessor;
}
