//! The shifts that Armv8.1-M adds: of register pairs, and with rounding and saturation.

use emu_isa::{Amount, RoundingShift, Shift};

use super::alu::micro_shift;
use super::micro::Binary::{Add, Ashr, Lshr, Or, Shl, Smax, Smin, Sub, Xor};
use super::micro::{Binary, Compare, Micro};
use crate::cpu::Reg;

pub fn plain<M: Micro>(e: &mut M, low: Reg, high: Reg, shift: Shift, amount: Amount) {
    let value = e.pair(low, high);
    let result = match amount {
        Amount::Constant(amount) => e.long_with(micro_shift(shift), value, amount.into()),
        Amount::Register(_) => {
            let (forward, backward) = signed_amount(e, amount);
            let value = shift_if_positive(e, value, micro_shift(shift), forward);
            shift_if_positive(e, value, if shift == Shift::Lsl { Lshr } else { Shl }, backward)
        }
    };
    e.set_pair(low, high, result);
}

/// The amount, and its negation.
#[inline(always)]
fn signed_amount<M: Micro>(e: &mut M, amount: Amount) -> (M::Word, M::Word) {
    let forward = match amount {
        Amount::Constant(amount) => e.constant(amount.into()),
        Amount::Register(m) => {
            let m = e.reg(m);
            e.field(m, 0, 8, true)
        }
    };
    let zero = e.constant(0);
    (forward, e.binary(Sub, zero, forward))
}

/// In two steps, because the amount may be 64.
#[inline(always)]
fn shift_if_positive<M: Micro>(e: &mut M, mut value: M::Long, op: Binary, amount: M::Word) -> M::Long {
    let amount = e.with(Smax, amount, 0);
    let amount = e.with(Smin, amount, 64);
    let first = e.with(Lshr, amount, 1);
    let second = e.binary(Sub, amount, first);
    for step in [first, second] {
        let step = e.widen(step, false);
        value = e.long(op, value, step);
    }
    value
}

/// Shifts right with rounding, or left with saturation. A negative amount goes the other way.
pub fn rounding<M: Micro>(e: &mut M, shift: RoundingShift) {
    let (forward, backward) = signed_amount(e, shift.amount);
    let (rightward, leftward) = if shift.right { (forward, backward) } else { (backward, forward) };
    let go_right = |e: &mut M| {
        let rounded = round_right(e, shift, rightward);
        // Only SQRSHRL and UQRSHLL with 48 bits can have too much left.
        if shift.high.is_some() && shift.bits < 64 {
            saturate(e, shift, rounded, None);
        } else {
            let (low_word, high_word) = (e.low_word(rounded), e.high_word(rounded));
            write(e, shift, low_word, high_word);
        }
    };
    let go_left = |e: &mut M| {
        let value = read(e, shift);
        saturate(e, shift, value, Some(leftward));
    };
    match shift.amount {
        Amount::Constant(1..) if shift.right => go_right(e),
        Amount::Constant(_) => go_left(e),
        Amount::Register(_) => {
            let zero = e.constant(0);
            let goes_right = e.compare(Compare::SignedLess, zero, rightward);
            let goes_left = e.compare_with(Compare::SignedLess, rightward, 1);
            e.when(goes_right, go_right);
            e.when(goes_left, go_left);
        }
    }
}

fn read<M: Micro>(e: &mut M, shift: RoundingShift) -> M::Long {
    let Some(high) = shift.high else {
        let word = e.reg(shift.low);
        return e.widen(word, shift.signed);
    };
    e.pair(shift.low, high)
}

fn write<M: Micro>(e: &mut M, shift: RoundingShift, low_word: M::Word, high_word: M::Word) {
    e.set_reg(shift.low, low_word);
    if let Some(high) = shift.high {
        e.set_reg(high, high_word);
    }
}

fn right_shift_for(shift: RoundingShift) -> Binary {
    if shift.signed { Ashr } else { Lshr }
}

/// By at least 1. After all but the last step, taking away half rounds the last, and cannot overflow.
fn round_right<M: Micro>(e: &mut M, shift: RoundingShift, amount: M::Word) -> M::Long {
    let down = right_shift_for(shift);
    let value = read(e, shift);
    let all_but_last = e.with(Add, amount, u32::MAX);
    let nearly = if shift.signed || shift.high.is_none() {
        let steps = e.with(Smin, all_but_last, 63);
        let steps = e.widen(steps, false);
        e.long(down, value, steps)
    } else {
        shift_if_positive(e, value, down, all_but_last)
    };
    let half = e.long_with(down, nearly, 1);
    e.long(Sub, nearly, half)
}

/// Writes `value`, shifted `left` if it is to be. That fits if, cut to its width, it can be shifted back.
fn saturate<M: Micro>(e: &mut M, shift: RoundingShift, value: M::Long, left: Option<M::Word>) {
    let down = right_shift_for(shift);
    let unused = 64 - u32::from(shift.bits);
    let shifted = left.map_or(value, |left| shift_if_positive(e, value, Shl, left));
    let at_top = e.long_with(Shl, shifted, unused);
    let result = e.long_with(down, at_top, unused);
    let restored = left.map_or(result, |left| shift_if_positive(e, result, down, left));
    let lost = e.long(Sub, restored, value);
    let (lost_low, lost_high) = (e.low_word(lost), e.high_word(lost));
    let lost = e.binary(Or, lost_low, lost_high);
    let saturates = e.compare_with(Compare::NotEqual, lost, 0);
    e.note_saturation(saturates);

    let highest = u64::MAX >> (unused + u32::from(shift.signed));
    let top = e.high_word(value);
    let sign = if shift.signed { e.with(Ashr, top, 31) } else { e.constant(0) };
    let [low_limit, high_limit] = [highest as u32, (highest >> 32) as u32].map(|word| e.with(Xor, sign, word));
    let (low_word, high_word) = (e.low_word(result), e.high_word(result));
    let low_word = e.select(saturates, low_limit, low_word);
    let high_word = e.select(saturates, high_limit, high_word);
    write(e, shift, low_word, high_word);
}
