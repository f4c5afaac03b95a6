//! A bit field of a register, a command or a header.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    low: u32,
    width: u32,
}

impl Field {
    /// `width` bits, from bit `low` up.
    pub const fn new(low: u32, width: u32) -> Field {
        Field { low, width }
    }

    pub const fn bit(position: u32) -> Field {
        Field::new(position, 1)
    }

    pub const fn width(self) -> u32 {
        self.width
    }

    #[inline]
    pub fn of(self, word: impl Into<u64>) -> usize {
        (word.into() >> self.low & ((1 << self.width) - 1)) as usize
    }

    /// The same for a 32-bit register.
    pub const fn of_word(self, word: u32) -> u32 {
        (word & self.mask()) >> self.low
    }

    /// The field's bits in a 32-bit register.
    pub const fn mask(self) -> u32 {
        self.place(u32::MAX >> (32 - self.width))
    }

    /// A 32-bit register with `value`, which must fit, in this field.
    pub const fn place(self, value: u32) -> u32 {
        value << self.low
    }

    #[inline]
    pub fn is_set(self, word: impl Into<u64>) -> bool {
        self.of(word) != 0
    }
}
