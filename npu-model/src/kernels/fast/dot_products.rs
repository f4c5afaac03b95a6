//! Convolution of bytes with bytes, for hosts that add four such products to a sum in one step.
//!
//! An input less its zero point does not fit a byte, so it keeps the zero point. The sums then start from minus what
//! an input of nothing but zero points would give.

use bytemuck::cast;

use super::isa::Isa;
use super::products::Step;
use crate::layout::BRICK;
use crate::weights::BytePairs;

/// Four consecutive terms for each of 16 output channels, in the weights' order of lanes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct WeightQuads(pub [[i8; 4]; BRICK]);

impl<I: Isa> Step<I> for WeightQuads {
    type Sums = I::Sums;
    type Value = u8;
    type Inputs = [u8; 4];

    #[inline(always)]
    fn add(&self, isa: I, sums: I::Sums, inputs: [u8; 4]) -> I::Sums {
        isa.add_quad(sums, inputs, self)
    }
}

/// Gives the weights of some groups of channels as quads, in `buffer`, and the sums to start from. Each of the `runs`
/// gets quads of its own, so its last may end in zeros.
pub(super) fn regroup<'a, I: Isa, const GROUPS: usize>(
    isa: I,
    weights: [&[BytePairs]; GROUPS],
    runs: usize,
    zero_point: u8,
    buffer: &'a mut Vec<WeightQuads>,
) -> (&'a [[WeightQuads; GROUPS]], [I::Sums; GROUPS]) {
    let run_pairs = weights[0].len() / runs;
    let run_quads = run_pairs.div_ceil(2);
    buffer.resize(buffer.len().max(runs * run_quads * GROUPS), WeightQuads::default());
    let quads = &mut buffer.as_chunks_mut::<GROUPS>().0[..runs * run_quads];
    let excess = isa.enabled(
        #[inline(always)]
        || {
            let mut excess = [isa.zero(); GROUPS];
            let mut store = |group: usize, quad: &mut WeightQuads, pairs: [&BytePairs; 2]| {
                *quad = isa.interleave(pairs);
                excess[group] = isa.add_quad(excess[group], [zero_point; 4], quad);
            };
            for (run, quads) in quads.chunks_exact_mut(run_quads).enumerate() {
                let pairs = weights.map(|weights| weights[run * run_pairs..][..run_pairs].as_chunks::<2>());
                let (whole, odd) = quads.split_at_mut(run_pairs / 2);
                for (step, quads) in whole.iter_mut().enumerate() {
                    for (group, quad) in quads.iter_mut().enumerate() {
                        store(group, quad, pairs[group].0[step].each_ref());
                    }
                }
                for (group, quad) in odd.as_flattened_mut().iter_mut().enumerate() {
                    store(group, quad, [&pairs[group].1[0], &BytePairs::default()]);
                }
            }
            excess
        },
    );
    (quads, excess.map(|excess| isa.join::<true>(isa.zero(), excess)))
}

/// The inputs of a single pixel that are not zero, each two pairs with the indices of their weights.
pub(super) struct SparsePixel {
    quads: Vec<([usize; 2], [u8; 4])>,
    zero_point: u8,
}

impl SparsePixel {
    /// `terms` are pairs of inputs less the zero point.
    pub fn new(terms: &[(usize, [i16; 2])], zero_point: u8) -> Self {
        let bytes = |pair: [i16; 2]| pair.map(|value| (value as u8).wrapping_add(zero_point));
        let quad = |terms: &[(usize, [i16; 2])]| {
            let (first, second) = (terms[0], terms.get(1).copied().unwrap_or_default());
            ([first.0, second.0], cast([bytes(first.1), bytes(second.1)]))
        };
        Self { quads: terms.chunks(2).map(quad).collect(), zero_point }
    }

    #[inline(always)]
    pub fn sums<I: Isa>(&self, isa: I, weights: &[BytePairs]) -> I::Sums {
        let (mut sums, mut excess) = (isa.zero(), isa.zero());
        for &([first, second], inputs) in &self.quads {
            let quads = isa.interleave([&weights[first], &weights[second]]);
            sums = isa.add_quad(sums, inputs, &quads);
            excess = isa.add_quad(excess, [self.zero_point; 4], &quads);
        }
        isa.join::<true>(sums, excess)
    }
}
