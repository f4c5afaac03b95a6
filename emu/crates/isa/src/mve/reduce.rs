//! Integer encodings that reduce vectors to core registers. `l` names an even register and `h` an odd one.

use super::{Accumulator, Lane, MveOp, lane, mve, q, signed};
use crate::table::encodings;
use crate::{Op, Reg};

// The 32-bit sums and the extremes stand where `h` would name the PC or SP.
encodings! { REDUCTIONS, at;
    "vaddv"      "111u1110 1111 ss01 lll0 1111 00a0 mmm0" Mve |u, s, a, l, m| if (s != 3) => mve(MveOp::Sum { lane: lane(u, s), accumulator: short(a, l), m: q(m) });
    "vaddlv"     "111u1110 1hhh 1001 lll0 1111 00a0 mmm0" Mve |u, a, l, h, m| if (h < 6) => mve(MveOp::Sum { lane: lane(u, 2), accumulator: long(a, l, h), m: q(m) });
    "vmladav"    "111u1110 1111 nnn0 lllx 1111 00a0 mmm0" Mve |u, x, a, l, n, m| => dot(ADD, lane(u, 0), short(a, l), [x, n, m]);
    "vmladav"    "111u1110 1111 nnns lllx 1110 00a0 mmm0" Mve |u, s, x, a, l, n, m| => dot(ADD, lane(u, 1 + s), short(a, l), [x, n, m]);
    "vmlsdav"    "11111110 1111 nnn0 lllx 1110 00a0 mmm1" Mve |x, a, l, n, m| => dot(SUBTRACT, Lane::S8, short(a, l), [x, n, m]);
    "vmlsdav"    "11101110 1111 nnns lllx 1110 00a0 mmm1" Mve |s, x, a, l, n, m| => dot(SUBTRACT, signed(1 + s), short(a, l), [x, n, m]);
    "vmlaldav"   "111u1110 1hhh nnns lllx 1110 00a0 mmm0" Mve |u, s, x, a, l, h, n, m| if (h < 6) => dot(ADD, lane(u, 1 + s), long(a, l, h), [x, n, m]);
    "vmlsldav"   "11101110 1hhh nnns lllx 1110 00a0 mmm1" Mve |s, x, a, l, h, n, m| if (h < 6) => dot(SUBTRACT, signed(1 + s), long(a, l, h), [x, n, m]);
    "vrmlaldavh" "111u1110 1hhh nnn0 lllx 1111 00a0 mmm0" Mve |u, x, a, l, h, n, m| if (h < 6) => dot(ADD_HIGH, lane(u, 2), long(a, l, h), [x, n, m]);
    "vrmlsldavh" "11111110 1hhh nnn0 lllx 1110 00a0 mmm1" Mve |x, a, l, h, n, m| if (h < 6) => dot(SUBTRACT_HIGH, Lane::S32, long(a, l, h), [x, n, m]);
    "vabav"      "111u1110 10ss nnn0 aaaa 1111 0000 mmm1" Mve |u, s, a, n, m| if (s != 3) => mve(MveOp::SumAbsDiff { lane: lane(u, s), a: Reg::new(a), n: q(n), m: q(m) });
    "vmaxv"      "111u1110 1110 ss10 aaaa 1111 0000 mmm0" Mve |u, s, a, m| if (s != 3) => extreme(false, false, lane(u, s), a, m);
    "vminv"      "111u1110 1110 ss10 aaaa 1111 1000 mmm0" Mve |u, s, a, m| if (s != 3) => extreme(true, false, lane(u, s), a, m);
    "vmaxav"     "11101110 1110 ss00 aaaa 1111 0000 mmm0" Mve |s, a, m| if (s != 3) => extreme(false, true, signed(s), a, m);
    "vminav"     "11101110 1110 ss00 aaaa 1111 1000 mmm0" Mve |s, a, m| if (s != 3) => extreme(true, true, signed(s), a, m);
}

struct Products {
    subtract: bool,
    round_high: bool,
}

const ADD: Products = Products { subtract: false, round_high: false };
const SUBTRACT: Products = Products { subtract: true, round_high: false };
const ADD_HIGH: Products = Products { subtract: false, round_high: true };
const SUBTRACT_HIGH: Products = Products { subtract: true, round_high: true };

fn short(accumulate: u32, even: u32) -> Accumulator {
    Accumulator { low: Reg::new(2 * even), high: None, accumulate: accumulate == 1 }
}

fn long(accumulate: u32, even: u32, odd: u32) -> Accumulator {
    Accumulator { high: Some(Reg::new(2 * odd + 1)), ..short(accumulate, even) }
}

fn dot(Products { subtract, round_high }: Products, lane: Lane, accumulator: Accumulator, [x, n, m]: [u32; 3]) -> Op {
    if x == 1 && !lane.is_signed() {
        return Op::Undefined;
    }
    mve(MveOp::Dot { lane, accumulator, exchange: x == 1, subtract, round_high, n: q(n), m: q(m) })
}

fn extreme(least: bool, absolute: bool, lane: Lane, a: u32, m: u32) -> Op {
    mve(MveOp::Extreme { lane, least, absolute, a: Reg::new(a), m: q(m) })
}
