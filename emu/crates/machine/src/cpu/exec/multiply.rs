//! Multiplies and divides.

use emu_isa::{LongAddend, Product};

use super::micro::Binary::{Add, Ashr, Mul, Ror, Sdiv, Shl, Sub, Udiv};
use super::micro::{Compare, Micro};
use crate::cpu::Reg;

#[inline(always)]
pub fn word<M: Micro>(e: &mut M, [d, n, m, a]: [Reg; 4], subtract: bool, set_flags: bool) {
    let (n, m, a) = (e.reg(n), e.reg(m), e.reg(a));
    let product = e.binary(Mul, n, m);
    let result = if subtract { e.binary(Sub, a, product) } else { e.binary(Add, a, product) };
    e.set_reg(d, result);
    if set_flags {
        e.set_nz(result);
    }
}

fn half<M: Micro>(e: &mut M, value: M::Word, top: bool) -> M::Word {
    e.field(value, if top { 16 } else { 0 }, 16, true)
}

fn wide_product<M: Micro>(e: &mut M, a: M::Word, b: M::Word, signed: bool) -> M::Long {
    let (a, b) = (e.widen(a, signed), e.widen(b, signed));
    e.long(Mul, a, b)
}

fn product_of_halves<M: Micro>(e: &mut M, n: M::Word, n_top: bool, m: M::Word, m_top: bool) -> M::Long {
    let (n, m) = (half(e, n, n_top), half(e, m, m_top));
    wide_product(e, n, m, true)
}

#[inline(always)]
fn product<M: Micro>(e: &mut M, n: Reg, m: Reg, product: Product) -> M::Long {
    let (n, m) = (e.reg(n), e.reg(m));
    match product {
        Product::Unsigned => wide_product(e, n, m, false),
        Product::Signed => wide_product(e, n, m, true),
        Product::Halves { n_top, m_top } => product_of_halves(e, n, n_top, m, m_top),
        Product::WordByHalf { m_top } => {
            let m = half(e, m, m_top);
            let whole = wide_product(e, n, m, true);
            e.long_with(Ashr, whole, 16)
        }
        Product::Dual { subtract, exchange } => {
            let m = e.with(Ror, m, if exchange { 16 } else { 0 });
            let (low, high) = (product_of_halves(e, n, false, m, false), product_of_halves(e, n, true, m, true));
            e.long(if subtract { Sub } else { Add }, low, high)
        }
    }
}

fn add_register<M: Micro>(e: &mut M, sum: M::Long, reg: Reg, signed: bool) -> M::Long {
    let addend = e.reg(reg);
    let addend = e.widen(addend, signed);
    e.long(Add, sum, addend)
}

pub fn long<M: Micro>(e: &mut M, [low, high, n, m]: [Reg; 4], kind: Product, addend: LongAddend) {
    let product = product(e, n, m, kind);
    let result = match addend {
        LongAddend::None => product,
        LongAddend::Pair => {
            let pair = e.pair(low, high);
            e.long(Add, product, pair)
        }
        LongAddend::Both => [low, high].into_iter().fold(product, |sum, reg| add_register(e, sum, reg, false)),
    };
    e.set_pair(low, high, result);
}

pub fn halves<M: Micro>(e: &mut M, [d, n, m, a]: [Reg; 4], kind: Product) {
    let product = product(e, n, m, kind);
    let sum = add_register(e, product, a, true);
    let result = e.low_word(sum);
    let high = e.high_word(sum);
    let sign = e.with(Ashr, result, 31);
    let overflowed = e.compare(Compare::NotEqual, sign, high);
    e.note_saturation(overflowed);
    e.set_reg(d, result);
}

pub fn high<M: Micro>(e: &mut M, [d, n, m, a]: [Reg; 4], subtract: bool, round: bool) {
    let product = product(e, n, m, Product::Signed);
    let a = e.reg(a);
    let a = e.widen(a, false);
    let a = e.long_with(Shl, a, 32);
    let sum = e.long(if subtract { Sub } else { Add }, a, product);
    let rounded = e.long_with(Add, sum, u32::from(round) << 31);
    let result = e.high_word(rounded);
    e.set_reg(d, result);
}

pub fn divide<M: Micro>(e: &mut M, [d, n, m]: [Reg; 3], signed: bool) -> Result<(), M::Abort> {
    let (n, m) = (e.reg(n), e.reg(m));
    e.check_divisor(m)?;
    let quotient = e.binary(if signed { Sdiv } else { Udiv }, n, m);
    e.set_reg(d, quotient);
    Ok(())
}
