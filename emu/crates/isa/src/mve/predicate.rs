//! Encodings that set or use the predicate. `k` is the mask of a VPT block; VCMP is VPT with none.

use super::{Comparison, MveOp, Operand, half_if, lane, mve, q, scalar, size, vector};
use crate::table::encodings;
use crate::{Op, Reg};

encodings! { PREDICATES, at;
    // These two stand where a half-precision comparison with SP would.
    "vpnot" "11111110 0011 0001 0000 1111 0100 1101" Mve => mve(MveOp::InvertPredicate);
    "vpst"  "11111110 0k11 0001 kkk0 1111 0100 1101" Mve |k| => mve(MveOp::OpenBlock { block: k as u8 });
    "vpsel" "11111110 0011 nnn1 ddd0 1111 0000 mmm1" Mve |d, n, m| => mve(MveOp::Select { d: q(d), n: q(n), m: q(m) });
    "vctp"  "11110000 00ss nnnn 1110 1000 0000 0001" Mve |s, n| if (n != 15) => mve(MveOp::TailPredicate { size: size(s), n: Reg::new(n) });
    "vcmp"  "11111110 0kss nnn1 kkkc 1111 c000 mmmc" Mve |k, s, c, n, m| if (s != 3) => integer(k, s, c, n, vector(m));
    "vcmp"  "11111110 0kss nnn1 kkkc 1111 c1c0 mmmm" Mve |k, s, c, n, m| if (s != 3) => integer(k, s, c, n, scalar(m));
    "vcmp"  "111s1110 0k11 nnn1 kkkc 1111 c000 mmmc" MveFloat |k, s, c, n, m| if (!is_unsigned(c)) => float(k, s, c, n, vector(m));
    "vcmp"  "111s1110 0k11 nnn1 kkkc 1111 c1c0 mmmm" MveFloat |k, s, c, n, m| if (!is_unsigned(c)) => float(k, s, c, n, scalar(m));
}

/// By the three condition bits, in the order in which they stand.
const COMPARISONS: [Comparison; 8] = {
    use Comparison::*;
    [Eq, Ge, Ne, Gt, Ge, Gt, Lt, Le]
};

fn is_unsigned(condition: u32) -> bool {
    condition & 0b101 == 0b001
}

fn integer(block: u32, size: u32, condition: u32, n: u32, m: Operand) -> Op {
    let lane = lane(u32::from(condition < 4), size);
    mve(MveOp::Compare { comparison: COMPARISONS[condition as usize], lane, block: block as u8, n: q(n), m })
}

fn float(block: u32, half: u32, condition: u32, n: u32, m: Operand) -> Op {
    let (comparison, precision) = (COMPARISONS[condition as usize], half_if(half == 1));
    mve(MveOp::FloatCompare { comparison, precision, block: block as u8, n: q(n), m })
}
