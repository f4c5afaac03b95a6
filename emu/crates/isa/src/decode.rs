//! Finds the row of an instruction word.

use std::sync::LazyLock;

use super::{Encoding, Op, Site, base, fp, mve, system};

/// All rows, in the order in which they are tried.
pub fn all_encodings() -> impl Iterator<Item = &'static Encoding> {
    let groups: [&[&[Encoding]]; 4] = [system::TABLES, fp::TABLES, mve::TABLES, base::TABLES];
    groups.into_iter().flatten().flat_map(|table| table.iter())
}

/// Whether the instruction that starts with `halfword` has a second one.
pub fn is_wide(halfword: u16) -> bool {
    halfword >= 0xE800
}

/// The halfwords of an instruction, in the order in which they lie in memory.
pub fn halfwords(word: u32) -> impl Iterator<Item = u16> {
    [(word >> 16) as u16, word as u16].into_iter().skip(usize::from(word >> 16 == 0))
}

const BUCKET_BITS: u32 = 8;

/// The top bits of the first halfword, and the mask of them in `word`.
fn bucket_of(word: u32) -> (u32, u32) {
    let shift = if word >> 16 == 0 { 16 - BUCKET_BITS } else { 32 - BUCKET_BITS };
    (word >> shift, shift)
}

static BUCKETS: LazyLock<Vec<Vec<&'static Encoding>>> = LazyLock::new(|| {
    let mut buckets = vec![Vec::new(); 1 << BUCKET_BITS];
    for row in all_encodings() {
        let (value, shift) = bucket_of(row.value);
        let mask = row.mask >> shift & ((1 << BUCKET_BITS) - 1);
        (0..1 << BUCKET_BITS).filter(|top| top & mask == value).for_each(|top| buckets[top as usize].push(row));
    }
    buckets
});

/// `word` is a 16-bit instruction, or a 32-bit one with its first halfword on top.
pub fn find_encoding(word: u32, site: Site) -> Option<(&'static Encoding, Op)> {
    let rows = BUCKETS[bucket_of(word).0 as usize].iter().filter(|row| word & row.mask == row.value);
    rows.copied().find_map(|row| Some((row, (row.decode)(word, site)?)))
}

pub fn decode(word: u32, site: Site) -> Op {
    find_encoding(word, site).map_or(Op::Undefined, |(_, op)| op)
}
