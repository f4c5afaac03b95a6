//! Numbers that change by the same step at each turn of a loop, and for how many turns that is sure.

use crate::cpu::exec::micro::{Binary, Compare};

/// At turn `k`, for each `k` up to `turns`, the number is `value + k * step` modulo 2^BITS. So any number at all is a
/// line that is good for no more turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<const BITS: u32> {
    pub value: u64,
    pub step: i64,
    pub turns: u64,
    /// For how many turns the top bit stays, where that is known for longer than the rest.
    sign_turns: u64,
    stairs: Option<Stairs>,
}

/// A number that is `height` times the quotient of a line by `divisor`, as where ticks are turned into microseconds.
/// It keeps no step for long, but a comparison can be made with the line instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stairs {
    value: u64,
    step: i64,
    turns: u64,
    divisor: u64,
    height: u64,
}

impl Stairs {
    /// For how many turns it stays on its side of `bound`.
    fn turns_beside(self, bound: u128) -> u64 {
        let line = Line::<64>::new(self.value, self.step, self.turns);
        match u64::try_from(bound.div_ceil(self.height.into()) * u128::from(self.divisor)) {
            Ok(bound) => Line::compare(Compare::Below, line, Line::constant(bound)).turns,
            Err(_) => line.unbroken_turns(false),
        }
    }
}

impl<const BITS: u32> Line<BITS> {
    const MAX: u64 = u64::MAX >> (64 - BITS);
    const SIGN: u64 = 1 << (BITS - 1);

    pub fn new(value: u64, step: i64, turns: u64) -> Self {
        Self { value: value & Self::MAX, step: step << (64 - BITS) >> (64 - BITS), turns, sign_turns: 0, stairs: None }
    }

    pub fn constant(value: u64) -> Self {
        Self::new(value, 0, u64::MAX)
    }

    pub fn at(self, turn: u64) -> u64 {
        self.value.wrapping_add((self.step as u64).wrapping_mul(turn)) & Self::MAX
    }

    pub fn for_at_most(self, turns: u64) -> Self {
        Self { turns: self.turns.min(turns), sign_turns: self.sign_turns.min(turns), stairs: None, ..self }
    }

    /// For how many turns it stays from `lowest` to `highest`, where it is now.
    fn turns_within(self, lowest: u64, highest: u64) -> u64 {
        let room = if self.step > 0 { highest - self.value } else { self.value - lowest };
        self.turns.min(room.checked_div(self.step.unsigned_abs()).unwrap_or(u64::MAX))
    }

    /// For how many turns no bit changes but those of `low_mask`.
    fn turns_in_block(self, low_mask: u64) -> u64 {
        self.turns_within(self.value & !low_mask, self.value | low_mask)
    }

    pub fn steady_turns(self) -> u64 {
        self.turns_in_block(0)
    }

    /// The top bit, as 0 or 1.
    pub fn sign(self) -> Line<32> {
        Line::new(self.value >> (BITS - 1), 0, self.sign_turns.max(self.turns_in_block(Self::SIGN - 1)))
    }

    /// With the top bit flipped, signed numbers are in the order of unsigned ones.
    fn unsigned_if(self, signed: bool) -> Self {
        Self { value: if signed { self.value ^ Self::SIGN } else { self.value }, ..self }
    }

    /// For how many turns it does not wrap.
    pub fn unbroken_turns(self, signed: bool) -> u64 {
        self.unsigned_if(signed).turns_within(0, Self::MAX)
    }

    /// `value` is the result of `op` at this turn.
    pub fn apply(op: Binary, a: Self, b: Self, value: u64) -> Self {
        let line = |step, turns: u64| Self::new(value, step, turns.min(a.turns).min(b.turns));
        let amount = b.value as u32 % BITS;
        match op {
            Binary::Add => line(a.step.wrapping_add(b.step), u64::MAX),
            Binary::Sub => line(a.step.wrapping_sub(b.step), u64::MAX),
            Binary::Mul | Binary::And | Binary::Or | Binary::Xor if a.step == 0 && b.step != 0 => {
                Self::apply(op, b, a, value)
            }
            Binary::Mul if b.step == 0 => line(a.step.wrapping_mul(b.value as i64), u64::MAX),
            Binary::Shl if b.step == 0 => line(a.step << amount, u64::MAX),
            Binary::Lshr | Binary::Ashr if b.step == 0 => {
                let (step, turns) = a.unsigned_if(op == Binary::Ashr).divided_by(1 << amount);
                let stairs = if op == Binary::Lshr { a.stairs_by(1 << amount, b.turns) } else { None };
                Self { stairs, ..line(step, turns) }
            }
            Binary::Udiv if b.step == 0 && b.value != 0 => {
                let (step, turns) = a.divided_by(b.value);
                Self { stairs: a.stairs_by(b.value, b.turns), ..line(step, turns) }
            }
            Binary::And | Binary::Or | Binary::Xor => {
                let (step, turns) = if b.step == 0 { a.with_mask(op, b.value) } else { (0, 0) };
                let stairs = if op == Binary::And && b.step == 0 { a.stairs_under(b.value, b.turns) } else { None };
                Self { sign_turns: a.sign().turns.min(b.sign().turns), stairs, ..line(step, turns) }
            }
            _ => line(0, a.steady_turns().min(b.steady_turns())),
        }
    }

    pub fn low_word(self) -> Line<32> {
        let fits = |stairs: &Stairs| u64::MAX / stairs.divisor * stairs.height <= u32::MAX.into();
        Line { stairs: self.stairs.filter(fits), ..Line::new(self.value, self.step, self.turns) }
    }

    /// The quotient by a `divisor` that is good for `turns`.
    fn stairs_by(self, divisor: u64, turns: u64) -> Option<Stairs> {
        let own =
            Stairs { value: self.value, step: self.step, turns: self.unbroken_turns(false), divisor: 1, height: 1 };
        let inner = self.stairs.filter(|stairs| stairs.height == 1).unwrap_or(own);
        Some(Stairs { turns: inner.turns.min(turns), divisor: inner.divisor.checked_mul(divisor)?, ..inner })
    }

    /// What one run of ones in `mask` leaves.
    fn stairs_under(self, mask: u64, turns: u64) -> Option<Stairs> {
        let height = 1u64.checked_shl(mask.trailing_zeros())?;
        let block = mask | (height - 1);
        let turns = turns.min(self.turns_in_block(block));
        let is_one_run = block & block.wrapping_add(1) == 0;
        is_one_run.then_some(Stairs { value: self.value & block, step: self.step, turns, divisor: height, height })
    }

    /// For how many turns the stairs of either show that `a` stays on its side of `b`.
    fn turns_by_stairs(a: Self, b: Self) -> u64 {
        let of_a = a.stairs.map_or(0, |stairs| stairs.turns_beside(b.value.into()).min(b.steady_turns()));
        let of_b = b.stairs.map_or(0, |stairs| stairs.turns_beside(u128::from(a.value) + 1).min(a.steady_turns()));
        of_a.max(of_b)
    }

    /// The quotient's step, and for how many turns that holds.
    fn divided_by(self, divisor: u64) -> (i64, u64) {
        if self.step.unsigned_abs().is_multiple_of(divisor) {
            return ((i128::from(self.step) / i128::from(divisor)) as i64, self.unbroken_turns(false));
        }
        let lowest = self.value - self.value % divisor;
        (0, self.turns_within(lowest, lowest.saturating_add(divisor - 1).min(Self::MAX)))
    }

    /// The same for a bitwise operation with a constant.
    fn with_mask(self, op: Binary, mask: u64) -> (i64, u64) {
        let low_ones = |bits: u64| bits & !bits.wrapping_add(1);
        let (ones, zeros) = (low_ones(mask), low_ones(!mask) & Self::MAX);
        match op {
            Binary::And if ones != 0 => (self.step, self.turns_in_block(ones)),
            Binary::And => (0, self.turns_in_block(zeros)),
            Binary::Xor if ones != 0 => (self.step.wrapping_neg(), self.turns_in_block(ones)),
            _ => (self.step, self.turns_in_block(zeros)),
        }
    }

    /// 0 or 1.
    pub fn compare(op: Compare, a: Self, b: Self) -> Self {
        let (holds, turns) = match op {
            Compare::Equal | Compare::NotEqual => {
                let difference = Self::apply(Binary::Sub, a, b, a.value.wrapping_sub(b.value));
                let is_equal = difference.value == 0;
                let turns = if is_equal { difference.steady_turns() } else { difference.turns_within(1, Self::MAX) };
                (is_equal == (op == Compare::Equal), turns)
            }
            Compare::Below | Compare::AtLeast | Compare::SignedLess => {
                let [a, b] = [a, b].map(|line| line.unsigned_if(op == Compare::SignedLess));
                let is_below = a.value < b.value;
                let gain = i128::from(a.step) - i128::from(b.step);
                let (lead, loss) = if is_below { (b.value - a.value - 1, gain) } else { (a.value - b.value, -gain) };
                let until_overtaken = if loss > 0 { (i128::from(lead) / loss) as u64 } else { u64::MAX };
                (
                    is_below != (op == Compare::AtLeast),
                    until_overtaken.min(a.unbroken_turns(false)).min(b.unbroken_turns(false)),
                )
            }
        };
        let by_stairs = match op {
            Compare::Below | Compare::AtLeast => Self::turns_by_stairs(a, b),
            Compare::Equal | Compare::NotEqual => Self::turns_by_stairs(a, b).min(Self::turns_by_stairs(b, a)),
            Compare::SignedLess => 0,
        };
        Self::new(holds.into(), 0, turns.max(by_stairs))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn line() -> impl Strategy<Value = Line<32>> {
        let edges = select(vec![0u32, 1 << 8, 1 << 24, 1 << 31]);
        let value =
            prop_oneof![any::<u32>(), (edges, -40..40).prop_map(|(edge, distance)| edge.wrapping_add_signed(distance))];
        let step = prop_oneof![Just(0), -9i64..9, (-9i64..9, 0..32).prop_map(|(step, shift)| step << shift)];
        (value, step).prop_map(|(value, step)| Line::new(value.into(), step, u64::MAX))
    }

    fn turns_to_try(last: u64) -> impl Iterator<Item = u64> {
        (0..=last.min(100)).chain([last / 2, last])
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn an_operation_is_right_at_every_turn_that_it_promises(a in line(), b in line()) {
            use Binary::*;
            for op in [Add, Sub, Mul, And, Or, Xor, Shl, Lshr, Ashr, Ror, Smin, Smax, Sdiv, Udiv] {
                let exact = |turn| u64::from(op.apply(a.at(turn) as u32, b.at(turn) as u32));
                let result = Line::apply(op, a, b, exact(0));
                for turn in turns_to_try(result.turns) {
                    prop_assert_eq!(result.at(turn), exact(turn), "{:?} at turn {}", op, turn);
                }
                for turn in turns_to_try(result.sign().turns) {
                    prop_assert_eq!(result.sign().value, exact(turn) >> 31, "the sign of {:?} at turn {}", op, turn);
                }
            }
        }

        #[test]
        fn a_comparison_of_stairs_is_right_at_every_turn_that_it_promises(
            a in line(), shift in 0u32..12, length in 1u32..20, divisor in 1u32..50, distance in -300i32..300,
        ) {
            let mask = ((1 << length) - 1) << shift;
            let chains: [&[_]; 3] =
                [&[(Binary::And, mask)], &[(Binary::Udiv, divisor)], &[(Binary::Lshr, shift), (Binary::Udiv, divisor)]];
            for chain in chains {
                let exact = |turn| chain.iter().fold(a.at(turn) as u32, |value, (op, b)| op.apply(value, *b));
                let stairs = chain.iter().fold(a, |line, &(op, b)| {
                    Line::apply(op, line, Line::constant(b.into()), op.apply(line.value as u32, b).into())
                });
                let bound = exact(0).wrapping_add_signed(distance);
                for op in [Compare::Below, Compare::Equal] {
                    let forward = Line::compare(op, stairs, Line::constant(bound.into()));
                    for turn in turns_to_try(forward.turns) {
                        prop_assert_eq!(forward.value == 1, op.holds(exact(turn), bound));
                    }
                    let backward = Line::compare(op, Line::constant(bound.into()), stairs);
                    for turn in turns_to_try(backward.turns) {
                        prop_assert_eq!(backward.value == 1, op.holds(bound, exact(turn)));
                    }
                }
            }
        }

        #[test]
        fn a_comparison_is_right_at_every_turn_that_it_promises(a in line(), b in line()) {
            for op in [Compare::Equal, Compare::NotEqual, Compare::Below, Compare::AtLeast, Compare::SignedLess] {
                let result = Line::compare(op, a, b);
                for turn in turns_to_try(result.turns) {
                    prop_assert_eq!(result.value == 1, op.holds(a.at(turn) as u32, b.at(turn) as u32), "{:?} at turn {}", op, turn);
                }
            }
        }
    }
}
