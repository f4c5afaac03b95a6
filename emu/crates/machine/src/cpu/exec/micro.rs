//! The micro-operations in which each scalar instruction is written, once.
//!
//! The interpreter carries them out on numbers; the compilers turn the same calls into host code.
//! An instruction changes no register until its last fallible micro-operation is behind it.

use std::mem::offset_of;

use emu_isa::{Condition, Op};

use crate::bus::Width;
use crate::cpu::{Cpu, Reg};

/// Shift amounts are taken modulo the width. Division by zero gives zero, and overflow wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Shl,
    Lshr,
    Ashr,
    Ror,
    Smin,
    Smax,
    Sdiv,
    Udiv,
}

impl Binary {
    #[inline(always)]
    pub fn apply(self, a: u32, b: u32) -> u32 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.wrapping_shl(b),
            Self::Lshr => a.wrapping_shr(b),
            Self::Ashr => (a as i32).wrapping_shr(b) as u32,
            Self::Ror => a.rotate_right(b),
            Self::Smin => (a as i32).min(b as i32) as u32,
            Self::Smax => (a as i32).max(b as i32) as u32,
            Self::Sdiv if b == 0 => 0,
            Self::Sdiv => (a as i32).wrapping_div(b as i32) as u32,
            Self::Udiv => a.checked_div(b).unwrap_or(0),
        }
    }

    #[inline(always)]
    pub fn apply_to_longs(self, a: u64, b: u64) -> u64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Or => a | b,
            Self::Shl => a.wrapping_shl(b as u32),
            Self::Lshr => a.wrapping_shr(b as u32),
            Self::Ashr => (a as i64).wrapping_shr(b as u32) as u64,
            _ => unreachable!("no instruction applies {self:?} to 64 bits"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Not,
    CountLeadingZeros,
    ReverseBits,
    ReverseBytes,
    SignExtendByte,
    SignExtendHalf,
}

impl Unary {
    #[inline(always)]
    pub fn apply(self, a: u32) -> u32 {
        match self {
            Self::Not => !a,
            Self::CountLeadingZeros => a.leading_zeros(),
            Self::ReverseBits => a.reverse_bits(),
            Self::ReverseBytes => a.swap_bytes(),
            Self::SignExtendByte => a as i8 as u32,
            Self::SignExtendHalf => a as i16 as u32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    Equal,
    NotEqual,
    Below,
    AtLeast,
    SignedLess,
}

impl Compare {
    #[inline(always)]
    pub fn holds(self, a: u32, b: u32) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Below => a < b,
            Self::AtLeast => a >= b,
            Self::SignedLess => (a as i32) < b as i32,
        }
    }
}

/// What an indirect branch does with its target's bit 0, and whether it must land on a BTI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indirect {
    /// Bit 0 is ignored.
    Jump,
    /// Bit 0 becomes EPSR.T, and special addresses return from exceptions.
    Exchange,
    /// As `Exchange`, in the forms with which functions return.
    Return,
    /// As `Exchange`; LR has been set.
    Call,
}

/// A word of state that few instructions change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sticky {
    Saturated,
    GreaterOrEqual,
    MonitorAddress,
    MonitorIsExclusive,
}

impl Sticky {
    pub const ALL: [Self; 4] = [Self::Saturated, Self::GreaterOrEqual, Self::MonitorAddress, Self::MonitorIsExclusive];

    /// Where the core keeps it.
    pub fn offset(self) -> usize {
        match self {
            Self::Saturated => offset_of!(Cpu, flags.q),
            Self::GreaterOrEqual => offset_of!(Cpu, flags.ge),
            Self::MonitorAddress => offset_of!(Cpu, monitor.address),
            Self::MonitorIsExclusive => offset_of!(Cpu, monitor.is_exclusive),
        }
    }
}

/// Truth values are words that hold 0 or 1.
pub trait Micro: Sized {
    type Word: Copy;
    type Long: Copy;
    /// Why an instruction did not complete.
    type Abort;

    fn constant(&mut self, value: u32) -> Self::Word;
    fn unary(&mut self, op: Unary, a: Self::Word) -> Self::Word;
    fn binary(&mut self, op: Binary, a: Self::Word, b: Self::Word) -> Self::Word;
    fn compare(&mut self, op: Compare, a: Self::Word, b: Self::Word) -> Self::Word;
    fn select(&mut self, condition: Self::Word, a: Self::Word, b: Self::Word) -> Self::Word;
    fn widen(&mut self, a: Self::Word, signed: bool) -> Self::Long;
    /// Only additive, multiplying, bitwise and shifting operations.
    fn long(&mut self, op: Binary, a: Self::Long, b: Self::Long) -> Self::Long;
    fn low_word(&mut self, a: Self::Long) -> Self::Word;

    fn reg(&mut self, reg: Reg) -> Self::Word;
    /// Drops a write to the zero register, and keeps SP aligned.
    fn set_reg(&mut self, reg: Reg, value: Self::Word);
    fn carry(&mut self) -> Self::Word;
    fn condition(&mut self, condition: Condition) -> Self::Word;
    fn set_nz(&mut self, result: Self::Word);
    fn set_carry(&mut self, carry: Self::Word);
    /// From bit 31.
    fn set_overflow(&mut self, overflow: Self::Word);
    /// Says that the flags just set are those of `a - b`, so that a condition can be one comparison.
    fn note_subtraction(&mut self, _a: Self::Word, _b: Self::Word) {}
    /// The same for `a + b`.
    fn note_addition(&mut self, _a: Self::Word, _b: Self::Word) {}
    fn sticky(&mut self, flag: Sticky) -> Self::Word;
    fn set_sticky(&mut self, flag: Sticky, value: Self::Word);
    /// FPSCR.LTPSIZE, on which compiled code is specialised.
    fn ltpsize(&mut self) -> u32;
    fn set_ltpsize(&mut self, ltpsize: u32);

    fn load(&mut self, address: Self::Word, width: Width, signed: bool) -> Result<Self::Word, Self::Abort>;
    fn store(&mut self, address: Self::Word, width: Width, value: Self::Word) -> Result<(), Self::Abort>;
    /// Consecutive words, which must be aligned.
    fn load_words(&mut self, address: Self::Word, words: &mut [Self::Word]) -> Result<(), Self::Abort>;
    fn store_words(&mut self, address: Self::Word, words: &[Self::Word]) -> Result<(), Self::Abort>;

    fn check_alignment(&mut self, address: Self::Word, width: Width) -> Result<(), Self::Abort>;
    fn check_stack_limit(&mut self, new_sp: Self::Word) -> Result<(), Self::Abort>;
    fn check_divisor(&mut self, divisor: Self::Word) -> Result<(), Self::Abort>;
    fn require_fp(&mut self) -> Result<(), Self::Abort>;
    /// A plain loop must not end while the FP context in use is tail-predicated.
    fn check_not_tail_predicated(&mut self) -> Result<(), Self::Abort>;

    /// Does `body`, which has nothing fallible in it and sets none of NZCV, if `condition` holds. No value that was
    /// read from a register before it may be used after it.
    fn when(&mut self, condition: Self::Word, body: impl FnOnce(&mut Self));
    /// Whether `condition` holds. Compiled code takes it that it does, and else gives up, so this counts as fallible.
    fn is_usually(&mut self, condition: Self::Word) -> bool;

    /// The address of the next instruction in memory.
    fn next_address(&self) -> u32;
    fn branch(&mut self, target: u32);
    /// As `branch`; LR has been set.
    fn call(&mut self, target: u32);
    /// If `condition` holds, does `first` and branches. The instruction is over if this returns true.
    fn branch_if(&mut self, condition: Self::Word, target: u32, first: impl FnOnce(&mut Self)) -> bool;
    fn branch_indirect(&mut self, target: Self::Word, kind: Indirect);

    /// Runs an operation that is not written in micro-operations: see [`super::routine`].
    fn routine(&mut self, op: &Op) -> Result<(), Self::Abort>;

    #[inline(always)]
    fn with(&mut self, op: Binary, a: Self::Word, b: u32) -> Self::Word {
        let b = self.constant(b);
        self.binary(op, a, b)
    }

    #[inline(always)]
    fn compare_with(&mut self, op: Compare, a: Self::Word, b: u32) -> Self::Word {
        let b = self.constant(b);
        self.compare(op, a, b)
    }

    #[inline(always)]
    fn long_with(&mut self, op: Binary, a: Self::Long, b: u32) -> Self::Long {
        let b = self.constant(b);
        let b = self.widen(b, false);
        self.long(op, a, b)
    }

    #[inline(always)]
    fn high_word(&mut self, a: Self::Long) -> Self::Word {
        let high = self.long_with(Binary::Lshr, a, 32);
        self.low_word(high)
    }

    #[inline(always)]
    fn pair(&mut self, low: Reg, high: Reg) -> Self::Long {
        let (low, high) = (self.reg(low), self.reg(high));
        let (low, high) = (self.widen(low, false), self.widen(high, false));
        let high = self.long_with(Binary::Shl, high, 32);
        self.long(Binary::Or, high, low)
    }

    #[inline(always)]
    fn set_pair(&mut self, low: Reg, high: Reg, value: Self::Long) {
        let (low_word, high_word) = (self.low_word(value), self.high_word(value));
        self.set_reg(low, low_word);
        self.set_reg(high, high_word);
    }

    /// Bits `lsb..lsb + bits`, extended to a word.
    #[inline(always)]
    fn field(&mut self, a: Self::Word, lsb: u32, bits: u32, signed: bool) -> Self::Word {
        match (signed, lsb, bits) {
            (true, 0, 8) => self.unary(Unary::SignExtendByte, a),
            (true, 0, 16) => self.unary(Unary::SignExtendHalf, a),
            (true, ..) => {
                let at_top = self.with(Binary::Shl, a, 32 - lsb - bits);
                self.with(Binary::Ashr, at_top, 32 - bits)
            }
            (false, ..) => {
                let at_bottom = self.with(Binary::Lshr, a, lsb);
                self.with(Binary::And, at_bottom, u32::MAX >> (32 - bits))
            }
        }
    }

    /// The bits of `a` where `mask` is set, and those of `b` elsewhere.
    #[inline(always)]
    fn merge(&mut self, mask: u32, a: Self::Word, b: Self::Word) -> Self::Word {
        let (a, b) = (self.with(Binary::And, a, mask), self.with(Binary::And, b, !mask));
        self.binary(Binary::Or, a, b)
    }

    /// Sets Q if `condition` holds.
    #[inline(always)]
    fn note_saturation(&mut self, condition: Self::Word) {
        let before = self.sticky(Sticky::Saturated);
        let after = self.binary(Binary::Or, before, condition);
        self.set_sticky(Sticky::Saturated, after);
    }
}
