//! The form of the encoding tables, which drive the decoder, the disassembler and the random tests.

use super::Op;

/// The part of the architecture that brought an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Armv8.0-M Mainline.
    Main,
    Dsp,
    Security,
    /// Armv8.1-M Mainline.
    V81,
    Fp,
    Mve,
    MveFloat,
    PacBti,
}

/// Where an instruction stands, which some encodings need to know.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    pub address: u32,
    pub in_it_block: bool,
}

impl Site {
    /// The PC as the instruction reads it, plus `offset`.
    pub fn relative(self, offset: u32) -> u32 {
        self.address.wrapping_add(4).wrapping_add(offset)
    }

    /// The word-aligned PC, plus `offset`.
    pub fn literal(self, offset: u32) -> u32 {
        (self.relative(0) & !3).wrapping_add(offset)
    }
}

/// One row. A 32-bit encoding has its first halfword on top; a 16-bit one is below 0x10000.
pub struct Encoding {
    pub name: &'static str,
    /// `0` and `1` are fixed, `_` is ignored, a lower-case letter is a bit of that field, and spaces are for the eye.
    pub pattern: &'static str,
    pub feature: Feature,
    pub mask: u32,
    pub value: u32,
    /// `None` where the manual says to see another encoding.
    pub decode: fn(u32, Site) -> Option<Op>,
}

/// The bits of `pattern` that are written as `symbol`.
pub const fn bits_named(pattern: &str, symbol: u8) -> u32 {
    let (mut bits, mut width, mut index) = (0u32, 0, 0);
    while index < pattern.len() {
        let byte = pattern.as_bytes()[index];
        if byte != b' ' {
            bits = bits << 1 | (byte == symbol) as u32;
            width += 1;
        }
        index += 1;
    }
    assert!(width == 16 || width == 32, "a pattern has 16 or 32 bits");
    bits
}

/// The bits that decide whether `pattern` matches.
pub const fn fixed_bits(pattern: &str) -> u32 {
    let fixed = bits_named(pattern, b'0') | bits_named(pattern, b'1');
    // Every 32-bit encoding starts with 111.
    if fixed >> 16 == 0 { fixed | 0xFFFF_0000 } else { fixed }
}

/// Packs the bits of `word` that `mask` selects, keeping their order.
#[inline]
pub fn gather(word: u32, mut mask: u32) -> u32 {
    let (mut field, mut width) = (0, 0);
    while mask != 0 {
        let start = mask.trailing_zeros();
        let run = (mask >> start).trailing_ones();
        let ones = u32::MAX >> (32 - run);
        field |= (word >> start & ones) << width;
        width += run;
        mask &= !(ones << start);
    }
    field
}

/// Defines a table. The first row that matches decides; what no row matches is UNDEFINED.
///
/// ```text
/// encodings! { MULTIPLY, at;
///     "mla" "11111011 0000 nnnn aaaa dddd 0000 mmmm" Main |n, a, d, m| if (a != 15) => Op::…;
/// }
/// ```
///
/// Each name between the bars is bound to the bits of that letter, packed from left to right, and `at` to the [`Site`].
/// A row whose guard is false leaves the encoding to later rows.
macro_rules! encodings {
    ($table:ident, $at:ident; $(
        $name:literal $pattern:literal $feature:ident $(|$($field:ident),+|)? $(if ($guard:expr))? => $op:expr;
    )*) => {
        pub static $table: &[$crate::Encoding] = &[$($crate::Encoding {
            name: $name,
            pattern: $pattern,
            feature: $crate::Feature::$feature,
            mask: $crate::table::fixed_bits($pattern),
            value: $crate::table::bits_named($pattern, b'1'),
            decode: |word, $at| {
                let _ = (word, $at);
                $($(let $field = $crate::table::gather(word, const {
                    let mask = $crate::table::bits_named($pattern, stringify!($field).as_bytes()[0]);
                    assert!(mask != 0, "the pattern has no such field");
                    mask
                });)+)?
                $(let applies: bool = $guard;
                if !applies {
                    return None;
                })?
                Some($op)
            },
        }),*];
    };
}
pub(crate) use encodings;
