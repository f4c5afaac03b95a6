//! The inner loops of convolution: sums of products for 16 output channels, pixel after pixel.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::Pod;

use super::isa::Isa;
use crate::layout::BRICK;
use crate::weights::WeightPairs;

/// Pixels that are computed together. Their twelve vectors of sums, two of weights and two for the work fill AVX2's
/// sixteen registers. Neon needs twice as many vectors, and has twice as many registers.
pub(super) const TILE: usize = 6;

/// Where finished sums go.
pub(super) trait Sink<I: Isa, Sums = <I as Isa>::Sums> {
    /// Takes the sums of the `N` pixels from `first` on.
    fn put<const N: usize>(&mut self, isa: I, first: usize, sums: [Sums; N]);
}

/// Stores output bytes.
pub(super) struct Bytes<'a, I: Isa, const SIMPLE: bool> {
    pub out: &'a mut [[u8; BRICK]],
    pub requantizer: I::Requantizer,
}

impl<I: Isa, const SIMPLE: bool> Sink<I> for Bytes<'_, I, SIMPLE> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, isa: I, first: usize, sums: [I::Sums; N]) {
        let (pairs, last) = self.out[first..first + N].as_chunks_mut();
        for (i, pair) in pairs.iter_mut().enumerate() {
            *pair = isa.requantize::<SIMPLE>([sums[2 * i], sums[2 * i + 1]], &self.requantizer);
        }
        if let [last] = last {
            *last = isa.requantize::<SIMPLE>([sums[N - 1]; 2], &self.requantizer)[0];
        }
    }
}

/// Stores the sums as they are.
pub(super) struct Words<'a>(pub &'a mut [[u8; 4]]);

impl<I: Isa> Sink<I> for Words<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, isa: I, first: usize, sums: [I::Sums; N]) {
        for (out, sums) in self.0[first * BRICK..].chunks_exact_mut(BRICK).zip(sums) {
            out.copy_from_slice(&isa.unpack(sums).map(i32::to_le_bytes));
        }
    }
}

/// Where a band holds the inputs of each result: from every sum of a pixel's and a run's offset. Offsets count pairs
/// of values for an ordinary convolution, and bricks for a depthwise one.
#[derive(Clone, Copy)]
pub(super) struct Offsets<'a> {
    pixels: &'a [usize],
    runs: &'a [usize],
    /// No sum is greater. Checking this once spares the inner loops their checks.
    last: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(pixels: &'a [usize], runs: &'a [usize]) -> Offsets<'a> {
        let [pixel, run] = [pixels, runs].map(|offsets| offsets.iter().copied().max().unwrap_or(0));
        Offsets { pixels, runs, last: pixel.saturating_add(run) }
    }

    pub fn pixels(&self) -> usize {
        self.pixels.len()
    }

    pub fn of_pixels(self, pixels: Range<usize>) -> Offsets<'a> {
        Offsets { pixels: &self.pixels[pixels], ..self }
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Patches<'a, Value = i16> {
    pub band: &'a [Value],
    pub offsets: Offsets<'a>,
}

/// The weights that one step of an ordinary convolution takes.
pub(super) trait Step<I: Isa> {
    /// Those of one pixel.
    type Sums: Copy;
    type Value: Pod;
    /// Some consecutive pairs of values.
    type Inputs: Pod;
    const PAIRS: usize = size_of::<Self::Inputs>() / size_of::<[Self::Value; 2]>();

    fn add(&self, isa: I, sums: Self::Sums, inputs: Self::Inputs) -> Self::Sums;
}

impl<I: Isa> Step<I> for WeightPairs {
    type Sums = I::Sums;
    type Value = i16;
    type Inputs = [i16; 2];

    #[inline(always)]
    fn add(&self, isa: I, sums: I::Sums, inputs: [i16; 2]) -> I::Sums {
        isa.add_shared(sums, inputs, self)
    }
}

/// An ordinary convolution, for which the weights divide evenly among the runs. Each pixel's sums begin as `start`.
#[inline(always)]
pub(super) fn convolve<I: Isa, S: Step<I>>(
    isa: I,
    patches: Patches<S::Value>,
    weights: &[S],
    start: S::Sums,
    sink: &mut impl Sink<I, S::Sums>,
) {
    let Offsets { pixels, runs, last } = patches.offsets;
    let band = patches.band.as_chunks::<2>().0;
    let steps = weights.len() / runs.len();
    assert!(steps > 0 && last.saturating_add(steps * S::PAIRS) <= band.len());
    let products = Products { isa, band, runs, weights, steps, start };
    let (tiles, rest) = pixels.as_chunks::<TILE>();
    let (pairs, single) = rest.as_chunks::<2>();
    // SAFETY: the pixels and runs are those of `offsets`, whose greatest sum was checked against the band above.
    unsafe {
        for (i, tile) in tiles.iter().enumerate() {
            sink.put(isa, i * TILE, products.of(tile));
        }
        for (i, pair) in pairs.iter().enumerate() {
            sink.put(isa, tiles.len() * TILE + 2 * i, products.of(pair));
        }
        if let &[pixel] = single {
            sink.put(isa, pixels.len() - 1, products.of(&[pixel]));
        }
    }
}

struct Products<'a, I: Isa, S: Step<I>> {
    isa: I,
    band: &'a [[S::Value; 2]],
    runs: &'a [usize],
    weights: &'a [S],
    /// In each run.
    steps: usize,
    start: S::Sums,
}

impl<I: Isa, S: Step<I>> Products<'_, I, S> {
    /// # Safety
    ///
    /// No sum of a pixel, a run and the pairs of all its steps may pass the length of the band.
    #[inline(always)]
    unsafe fn of<const N: usize>(&self, pixels: &[usize; N]) -> [S::Sums; N] {
        let mut sums = [self.start; N];
        let mut weights = self.weights;
        for &run in self.runs {
            let own;
            (own, weights) = weights.split_at(self.steps);
            let mut at = run;
            for weights in own {
                for (sums, pixel) in sums.iter_mut().zip(pixels) {
                    // SAFETY: the caller vouches that the pairs of this step lie in the band.
                    let inputs = unsafe { self.band.as_ptr().add(pixel + at).cast::<S::Inputs>().read_unaligned() };
                    *sums = weights.add(self.isa, *sums, inputs);
                }
                at += S::PAIRS;
            }
        }
        sums
    }
}

/// A depthwise convolution, with a run for each tap and one more if their number is odd.
#[inline(always)]
pub(super) fn convolve_depthwise<I: Isa>(isa: I, patches: Patches, weights: &[WeightPairs], sink: &mut impl Sink<I>) {
    let Offsets { pixels, runs, last } = patches.offsets;
    let (band, taps) = (patches.band.as_chunks::<BRICK>().0, runs.as_chunks::<2>().0);
    assert!(last < band.len());
    // SAFETY: the pixels and taps are those of `offsets`, whose greatest sum was checked against the band above.
    unsafe {
        match (<[_; 5]>::try_from(taps), <&[_; 5]>::try_from(weights)) {
            // A known length unrolls the loop for the usual 3x3 kernel.
            (Ok(taps), Ok(weights)) if I::HAS_VECTORS => depthwise(isa, band, pixels, &taps, weights, sink),
            _ => depthwise(isa, band, pixels, taps, weights, sink),
        }
    }
}

/// # Safety
///
/// Every sum of a pixel and a tap must be an index of `band`.
#[inline(always)]
unsafe fn depthwise<I: Isa>(
    isa: I,
    band: &[[i16; BRICK]],
    pixels: &[usize],
    taps: &[[usize; 2]],
    weights: &[WeightPairs],
    sink: &mut impl Sink<I>,
) {
    for (i, pair) in pixels.chunks(2).enumerate() {
        let (mut sums, both) = ([isa.zero(); 2], [pair[0], pair[pair.len() - 1]]);
        for (&[a, b], weights) in taps.iter().zip(weights) {
            for (sums, pixel) in sums.iter_mut().zip(both) {
                // SAFETY: the caller vouches for these indices.
                let inputs = unsafe { [&*band.as_ptr().add(a).add(pixel), &*band.as_ptr().add(b).add(pixel)] };
                *sums = isa.add_own(*sums, inputs, weights);
            }
        }
        if pair.len() == 2 { sink.put(isa, 2 * i, sums) } else { sink.put(isa, 2 * i, [sums[0]]) }
    }
}
