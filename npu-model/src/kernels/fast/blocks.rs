//! Dot products for a block of up to four groups of channels at once.
//!
//! AVX-512 can do two of them in the time that it takes to spread one input over a vector, so each input must be used
//! more than once. The sums wait in a small buffer, because no registers are left for finishing them.

use std::ops::Range;

use bytemuck::cast;

use super::dot_products::{WeightQuads, regroup};
use super::isa::Isa;
use super::products::{Patches, Sink, Step, TILE, convolve};
use crate::layout::{BRICK, steps};
use crate::threads::share;
use crate::weights::Filter;

/// Their sums for a tile take 24 of the 32 registers.
const MAX_GROUPS: usize = 4;
/// The sums of so many pixels stay in the first-level cache.
const PIXELS: usize = 10 * TILE;

/// The [`Isa::Sums`] of one pixel and group, in memory.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct StoredSums([i32; BRICK]);

impl<I: Isa, const GROUPS: usize> Step<I> for [WeightQuads; GROUPS] {
    type Sums = [I::Sums; GROUPS];
    type Value = u8;
    type Inputs = [u8; 4];

    #[inline(always)]
    fn add(&self, isa: I, mut sums: Self::Sums, inputs: [u8; 4]) -> Self::Sums {
        for (sums, weights) in sums.iter_mut().zip(self) {
            *sums = isa.add_quad(*sums, inputs, weights);
        }
        sums
    }
}

/// Keeps the sums of each group apart.
struct Store<'a>(&'a mut [[StoredSums; PIXELS]; MAX_GROUPS]);

impl<I: Isa, const GROUPS: usize> Sink<I, [I::Sums; GROUPS]> for Store<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, _isa: I, first: usize, sums: [[I::Sums; GROUPS]; N]) {
        for group in 0..GROUPS {
            for (stored, sums) in self.0[group][first..first + N].iter_mut().zip(&sums) {
                stored.0 = cast(sums[group]);
            }
        }
    }
}

/// Takes a group's number, some pixels, and their sums.
pub(super) type Finish<'a> = dyn FnMut(usize, Range<usize>, &[StoredSums]) + 'a;

pub(super) struct Blocks<'a> {
    pub patches: Patches<'a, u8>,
    /// It is kept as bytes.
    pub filter: &'a Filter,
    pub zero_point: u8,
    pub quads: &'a mut Vec<WeightQuads>,
    pub sums: &'a mut Vec<StoredSums>,
}

impl Blocks<'_> {
    pub fn convolve(mut self, isa: impl Isa, groups: Range<usize>, finish: &mut Finish) {
        self.sums.resize(MAX_GROUPS * PIXELS, StoredSums::default());
        let count = groups.len().div_ceil(MAX_GROUPS);
        for block in (0..count).map(|block| share(groups.len(), count, block)) {
            let first = groups.start + block.start;
            match block.len() {
                1 => self.convolve_block::<1>(isa, first, finish),
                2 => self.convolve_block::<2>(isa, first, finish),
                3 => self.convolve_block::<3>(isa, first, finish),
                _ => self.convolve_block::<MAX_GROUPS>(isa, first, finish),
            }
        }
    }

    fn convolve_block<const GROUPS: usize>(&mut self, isa: impl Isa, first: usize, finish: &mut Finish) {
        let Patches { band, offsets } = self.patches;
        let weights = std::array::from_fn(|group| self.filter.group(first + group).bytes());
        let (quads, start) = regroup::<_, GROUPS>(isa, weights, offsets.runs(), self.zero_point, self.quads);
        let sums = &mut self.sums.as_chunks_mut().0.as_chunks_mut().0[0];
        for pixels in steps(offsets.pixels(), PIXELS) {
            let patches = Patches { band, offsets: offsets.of_pixels(pixels.clone()) };
            isa.enabled(
                #[inline(always)]
                || convolve(isa, patches, quads, start, &mut Store(sums)),
            );
            for (group, sums) in (first..first + GROUPS).zip(&*sums) {
                finish(group, pixels.clone(), &sums[..pixels.len()]);
            }
        }
    }
}

/// Hands stored sums to `sink`.
#[inline(always)]
pub(super) fn pass_on<I: Isa>(isa: I, sums: &[StoredSums], sink: &mut impl Sink<I>) {
    let (pairs, odd) = sums.as_chunks();
    for (i, [first, second]) in pairs.iter().enumerate() {
        sink.put(isa, 2 * i, [cast(first.0), cast(second.0)]);
    }
    if let [last] = odd {
        sink.put(isa, sums.len() - 1, [cast(last.0)]);
    }
}
