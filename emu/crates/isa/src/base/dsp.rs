//! Multiplies, divides and the packed arithmetic of the DSP extension.

use super::{PC, r, undefined_if, without_pc};
use crate::ParallelOp::{self, Add8, Add16, AddSubtract, Sub8, Sub16, SubtractAdd};
use crate::ParallelResult::{self, Halved, Saturated, Wrapped};
use crate::table::encodings;
use crate::{LongAddend, Op, Product};

fn multiply(d: u32, n: u32, m: u32, a: u32, subtract: bool) -> Op {
    without_pc([d, n, m], Op::Multiply { d: r(d), n: r(n), m: r(m), a: r(a), subtract, set_flags: false })
}

fn narrow(d: u32, n: u32, m: u32, a: u32, product: Product) -> Op {
    without_pc([d, n, m], Op::MultiplyHalves { d: r(d), n: r(n), m: r(m), a: r(a), product })
}

fn high(d: u32, n: u32, m: u32, a: u32, subtract: bool, round: u32) -> Op {
    without_pc([d, n, m], Op::MultiplyHigh { d: r(d), n: r(n), m: r(m), a: r(a), subtract, round: round == 1 })
}

fn long(l: u32, h: u32, n: u32, m: u32, product: Product, addend: LongAddend) -> Op {
    let op = Op::MultiplyLong { low: r(l), high: r(h), n: r(n), m: r(m), product, addend };
    without_pc([l, h, n, m], undefined_if(l == h, op))
}

fn halves(tops: u32) -> Product {
    Product::Halves { n_top: tops & 2 != 0, m_top: tops & 1 != 0 }
}

fn dual(subtract: bool, exchange: u32) -> Product {
    Product::Dual { subtract, exchange: exchange == 1 }
}

fn differences(d: u32, n: u32, m: u32, a: u32) -> Op {
    without_pc([d, n, m], Op::SumDifferences { d: r(d), n: r(n), m: r(m), a: r(a) })
}

encodings! { MULTIPLY, at;
    "mul"    "11111011 0000 nnnn 1111 dddd 0000 mmmm" Main |n, d, m| => multiply(d, n, m, PC, false);
    "mla"    "11111011 0000 nnnn aaaa dddd 0000 mmmm" Main |n, a, d, m| => multiply(d, n, m, a, false);
    "mls"    "11111011 0000 nnnn aaaa dddd 0001 mmmm" Main |n, a, d, m| => without_pc([a], multiply(d, n, m, a, true));
    "smul"   "11111011 0001 nnnn 1111 dddd 00xx mmmm" Dsp  |n, d, x, m| => narrow(d, n, m, PC, halves(x));
    "smla"   "11111011 0001 nnnn aaaa dddd 00xx mmmm" Dsp  |n, a, d, x, m| => narrow(d, n, m, a, halves(x));
    "smuad"  "11111011 0010 nnnn 1111 dddd 000x mmmm" Dsp  |n, d, x, m| => narrow(d, n, m, PC, dual(false, x));
    "smlad"  "11111011 0010 nnnn aaaa dddd 000x mmmm" Dsp  |n, a, d, x, m| => narrow(d, n, m, a, dual(false, x));
    "smulw"  "11111011 0011 nnnn 1111 dddd 000x mmmm" Dsp  |n, d, x, m| => narrow(d, n, m, PC, Product::WordByHalf { m_top: x == 1 });
    "smlaw"  "11111011 0011 nnnn aaaa dddd 000x mmmm" Dsp  |n, a, d, x, m| => narrow(d, n, m, a, Product::WordByHalf { m_top: x == 1 });
    "smusd"  "11111011 0100 nnnn 1111 dddd 000x mmmm" Dsp  |n, d, x, m| => narrow(d, n, m, PC, dual(true, x));
    "smlsd"  "11111011 0100 nnnn aaaa dddd 000x mmmm" Dsp  |n, a, d, x, m| => narrow(d, n, m, a, dual(true, x));
    "smmul"  "11111011 0101 nnnn 1111 dddd 000x mmmm" Dsp  |n, d, x, m| => high(d, n, m, PC, false, x);
    "smmla"  "11111011 0101 nnnn aaaa dddd 000x mmmm" Dsp  |n, a, d, x, m| => high(d, n, m, a, false, x);
    "smmls"  "11111011 0110 nnnn aaaa dddd 000x mmmm" Dsp  |n, a, d, x, m| if (a != PC) => high(d, n, m, a, true, x);
    "usad8"  "11111011 0111 nnnn 1111 dddd 0000 mmmm" Dsp  |n, d, m| => differences(d, n, m, PC);
    "usada8" "11111011 0111 nnnn aaaa dddd 0000 mmmm" Dsp  |n, a, d, m| => differences(d, n, m, a);

    "smull"  "11111011 1000 nnnn llll hhhh 0000 mmmm" Main |n, l, h, m| => long(l, h, n, m, Product::Signed, LongAddend::None);
    "umull"  "11111011 1010 nnnn llll hhhh 0000 mmmm" Main |n, l, h, m| => long(l, h, n, m, Product::Unsigned, LongAddend::None);
    "smlal"  "11111011 1100 nnnn llll hhhh 0000 mmmm" Main |n, l, h, m| => long(l, h, n, m, Product::Signed, LongAddend::Pair);
    "smlal"  "11111011 1100 nnnn llll hhhh 10xx mmmm" Dsp  |n, l, h, x, m| => long(l, h, n, m, halves(x), LongAddend::Pair);
    "smlald" "11111011 1100 nnnn llll hhhh 110x mmmm" Dsp  |n, l, h, x, m| => long(l, h, n, m, dual(false, x), LongAddend::Pair);
    "smlsld" "11111011 1101 nnnn llll hhhh 110x mmmm" Dsp  |n, l, h, x, m| => long(l, h, n, m, dual(true, x), LongAddend::Pair);
    "umlal"  "11111011 1110 nnnn llll hhhh 0000 mmmm" Main |n, l, h, m| => long(l, h, n, m, Product::Unsigned, LongAddend::Pair);
    "umaal"  "11111011 1110 nnnn llll hhhh 0110 mmmm" Dsp  |n, l, h, m| => long(l, h, n, m, Product::Unsigned, LongAddend::Both);
    "sdiv"   "11111011 1001 nnnn 1111 dddd 1111 mmmm" Main |n, d, m| => without_pc([d, n, m], Op::Divide { d: r(d), n: r(n), m: r(m), signed: true });
    "udiv"   "11111011 1011 nnnn 1111 dddd 1111 mmmm" Main |n, d, m| => without_pc([d, n, m], Op::Divide { d: r(d), n: r(n), m: r(m), signed: false });
}

fn parallel(d: u32, n: u32, m: u32, op: ParallelOp, result: ParallelResult, signed: bool) -> Op {
    without_pc([d, n, m], Op::Parallel { d: r(d), n: r(n), m: r(m), op, result, signed })
}

fn saturating(d: u32, n: u32, m: u32, subtract: bool, double: bool) -> Op {
    without_pc([d, n, m], Op::SaturatingAdd { d: r(d), n: r(n), m: r(m), subtract, double })
}

encodings! { PACKED, at;
    "sadd8"   "11111010 1000 nnnn 1111 dddd 0000 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add8, Wrapped, true);
    "sadd16"  "11111010 1001 nnnn 1111 dddd 0000 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add16, Wrapped, true);
    "sasx"    "11111010 1010 nnnn 1111 dddd 0000 mmmm" Dsp |n, d, m| => parallel(d, n, m, AddSubtract, Wrapped, true);
    "ssub8"   "11111010 1100 nnnn 1111 dddd 0000 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub8, Wrapped, true);
    "ssub16"  "11111010 1101 nnnn 1111 dddd 0000 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub16, Wrapped, true);
    "ssax"    "11111010 1110 nnnn 1111 dddd 0000 mmmm" Dsp |n, d, m| => parallel(d, n, m, SubtractAdd, Wrapped, true);
    "qadd8"   "11111010 1000 nnnn 1111 dddd 0001 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add8, Saturated, true);
    "qadd16"  "11111010 1001 nnnn 1111 dddd 0001 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add16, Saturated, true);
    "qasx"    "11111010 1010 nnnn 1111 dddd 0001 mmmm" Dsp |n, d, m| => parallel(d, n, m, AddSubtract, Saturated, true);
    "qsub8"   "11111010 1100 nnnn 1111 dddd 0001 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub8, Saturated, true);
    "qsub16"  "11111010 1101 nnnn 1111 dddd 0001 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub16, Saturated, true);
    "qsax"    "11111010 1110 nnnn 1111 dddd 0001 mmmm" Dsp |n, d, m| => parallel(d, n, m, SubtractAdd, Saturated, true);
    "shadd8"  "11111010 1000 nnnn 1111 dddd 0010 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add8, Halved, true);
    "shadd16" "11111010 1001 nnnn 1111 dddd 0010 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add16, Halved, true);
    "shasx"   "11111010 1010 nnnn 1111 dddd 0010 mmmm" Dsp |n, d, m| => parallel(d, n, m, AddSubtract, Halved, true);
    "shsub8"  "11111010 1100 nnnn 1111 dddd 0010 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub8, Halved, true);
    "shsub16" "11111010 1101 nnnn 1111 dddd 0010 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub16, Halved, true);
    "shsax"   "11111010 1110 nnnn 1111 dddd 0010 mmmm" Dsp |n, d, m| => parallel(d, n, m, SubtractAdd, Halved, true);
    "uadd8"   "11111010 1000 nnnn 1111 dddd 0100 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add8, Wrapped, false);
    "uadd16"  "11111010 1001 nnnn 1111 dddd 0100 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add16, Wrapped, false);
    "uasx"    "11111010 1010 nnnn 1111 dddd 0100 mmmm" Dsp |n, d, m| => parallel(d, n, m, AddSubtract, Wrapped, false);
    "usub8"   "11111010 1100 nnnn 1111 dddd 0100 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub8, Wrapped, false);
    "usub16"  "11111010 1101 nnnn 1111 dddd 0100 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub16, Wrapped, false);
    "usax"    "11111010 1110 nnnn 1111 dddd 0100 mmmm" Dsp |n, d, m| => parallel(d, n, m, SubtractAdd, Wrapped, false);
    "uqadd8"  "11111010 1000 nnnn 1111 dddd 0101 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add8, Saturated, false);
    "uqadd16" "11111010 1001 nnnn 1111 dddd 0101 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add16, Saturated, false);
    "uqasx"   "11111010 1010 nnnn 1111 dddd 0101 mmmm" Dsp |n, d, m| => parallel(d, n, m, AddSubtract, Saturated, false);
    "uqsub8"  "11111010 1100 nnnn 1111 dddd 0101 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub8, Saturated, false);
    "uqsub16" "11111010 1101 nnnn 1111 dddd 0101 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub16, Saturated, false);
    "uqsax"   "11111010 1110 nnnn 1111 dddd 0101 mmmm" Dsp |n, d, m| => parallel(d, n, m, SubtractAdd, Saturated, false);
    "uhadd8"  "11111010 1000 nnnn 1111 dddd 0110 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add8, Halved, false);
    "uhadd16" "11111010 1001 nnnn 1111 dddd 0110 mmmm" Dsp |n, d, m| => parallel(d, n, m, Add16, Halved, false);
    "uhasx"   "11111010 1010 nnnn 1111 dddd 0110 mmmm" Dsp |n, d, m| => parallel(d, n, m, AddSubtract, Halved, false);
    "uhsub8"  "11111010 1100 nnnn 1111 dddd 0110 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub8, Halved, false);
    "uhsub16" "11111010 1101 nnnn 1111 dddd 0110 mmmm" Dsp |n, d, m| => parallel(d, n, m, Sub16, Halved, false);
    "uhsax"   "11111010 1110 nnnn 1111 dddd 0110 mmmm" Dsp |n, d, m| => parallel(d, n, m, SubtractAdd, Halved, false);
    "qadd"    "11111010 1000 nnnn 1111 dddd 1000 mmmm" Dsp |n, d, m| => saturating(d, n, m, false, false);
    "qdadd"   "11111010 1000 nnnn 1111 dddd 1001 mmmm" Dsp |n, d, m| => saturating(d, n, m, false, true);
    "qsub"    "11111010 1000 nnnn 1111 dddd 1010 mmmm" Dsp |n, d, m| => saturating(d, n, m, true, false);
    "qdsub"   "11111010 1000 nnnn 1111 dddd 1011 mmmm" Dsp |n, d, m| => saturating(d, n, m, true, true);
    "sel"     "11111010 1010 nnnn 1111 dddd 1000 mmmm" Dsp |n, d, m| => without_pc([d, n, m], Op::SelectBytes { d: r(d), n: r(n), m: r(m) });
}
