//! Vector load and store encodings. `s` is the size of a lane and `z` that of an element in memory.

use super::{Addresses, Element, Interleaved, MveOp, mve, q, size};
use crate::Reg;
use crate::fp::IndexedAddress;
use crate::table::encodings;

encodings! { LOADS_AND_STORES, at;
    "vldr" "1110110p a0w1 nnnn ddd1 111s siii iiii" Mve |p, a, w, s, d, n, i| if (p | w == 1 && s != 3)
        => mve(MveOp::Load { element: element(s, s, 1), d: q(d), address: IndexedAddress::new(n, [p, a, w], i << s) });
    "vstr" "1110110p a0w0 nnnn ddd1 111s siii iiii" Mve |p, a, w, s, d, n, i| if (p | w == 1 && s != 3)
        => mve(MveOp::Store { element: element(s, s, 1), d: q(d), address: IndexedAddress::new(n, [p, a, w], i << s) });
    "vldr" "111u110p a0w1 znnn ddd0 111s siii iiii" Mve |u, p, a, w, z, s, d, n, i| if (p | w == 1 && s != 3 && z < s)
        => mve(MveOp::Load { element: element(s, z, u), d: q(d), address: IndexedAddress::new(n, [p, a, w], i << z) });
    "vstr" "1110110p a0w0 znnn ddd0 111s siii iiii" Mve |p, a, w, z, s, d, n, i| if (p | w == 1 && s != 3 && z < s)
        => mve(MveOp::Store { element: element(s, z, 1), d: q(d), address: IndexedAddress::new(n, [p, a, w], i << z) });

    "vldr" "111u1100 1001 nnnn ddd0 111s sz0z mmmo" Mve |u, s, z, o, d, n, m| if (can_gather(s, z, o) && (u == 1 || z < s))
        => mve(MveOp::Gather { element: element(s, z, u), d: q(d), addresses: offsets(n, m, o * z) });
    "vstr" "11101100 1000 nnnn ddd0 111s sz0z mmmo" Mve |s, z, o, d, n, m| if (can_gather(s, z, o))
        => mve(MveOp::Scatter { element: element(s, z, 1), d: q(d), addresses: offsets(n, m, o * z) });
    "vldr" "11111101 a0w1 mmm0 ddd1 111s 0iii iiii" Mve |a, w, s, d, m, i|
        => mve(MveOp::Gather { element: element(2 + s, 2 + s, 1), d: q(d), addresses: bases(m, a, w, i << (2 + s)) });
    "vstr" "11111101 a0w0 mmm0 ddd1 111s 0iii iiii" Mve |a, w, s, d, m, i|
        => mve(MveOp::Scatter { element: element(2 + s, 2 + s, 1), d: q(d), addresses: bases(m, a, w, i << (2 + s)) });

    "vld2" "11111100 10w1 nnnn ddd1 111s s0g0 0000" Mve |w, s, g, d, n| if (s != 3) => mve(MveOp::LoadInterleaved(interleaved(2, g, s, [d, n, w])));
    "vst2" "11111100 10w0 nnnn ddd1 111s s0g0 0000" Mve |w, s, g, d, n| if (s != 3) => mve(MveOp::StoreInterleaved(interleaved(2, g, s, [d, n, w])));
    "vld4" "11111100 10w1 nnnn ddd1 111s sgg0 0001" Mve |w, s, g, d, n| if (s != 3) => mve(MveOp::LoadInterleaved(interleaved(4, g, s, [d, n, w])));
    "vst4" "11111100 10w0 nnnn ddd1 111s sgg0 0001" Mve |w, s, g, d, n| if (s != 3) => mve(MveOp::StoreInterleaved(interleaved(4, g, s, [d, n, w])));
}

fn element(lane: u32, memory: u32, unsigned: u32) -> Element {
    Element { lane: size(lane), memory: size(memory), signed: unsigned == 0 }
}

/// Doublewords are never widened, and byte offsets are never scaled.
fn can_gather(lane: u32, memory: u32, scaled: u32) -> bool {
    memory <= lane && (lane == 3) == (memory == 3) && (memory != 0 || scaled == 0)
}

fn offsets(base: u32, m: u32, shift: u32) -> Addresses {
    Addresses::Offsets { base: Reg::new(base), m: q(m), shift: shift as u8 }
}

fn bases(m: u32, add: u32, writeback: u32, distance: u32) -> Addresses {
    let offset = if add == 1 { distance as i16 } else { -(distance as i16) };
    Addresses::Bases { m: q(m), offset, writeback: writeback == 1 }
}

fn interleaved(registers: u8, stage: u32, lane: u32, [d, n, w]: [u32; 3]) -> Interleaved {
    Interleaved { registers, stage: stage as u8, size: size(lane), first: q(d), base: Reg::new(n), writeback: w == 1 }
}
