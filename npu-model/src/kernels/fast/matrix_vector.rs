//! Convolution with a single pixel and a 1x1 kernel, which is what a fully connected layer becomes.
//!
//! Each weight is used once, so the time goes into fetching them. They are kept as bytes, and inputs of zero, which a
//! ReLU makes many of, fetch none.

use super::dot_products::SparsePixel;
use super::isa::{ByteRange, Isa};
use crate::layout::BRICK;
use crate::weights::{BytePairs, LaneScales};

/// Fills a brick of `out` for each group of `weights` and of `scales`. `input` is less its zero point, which is given
/// if dot products can take the input as bytes.
pub(super) fn multiply<'a, I: Isa>(
    isa: I,
    (input, zero_point): (&[[i16; 2]], Option<u8>),
    weights: &[BytePairs],
    scales: impl Iterator<Item = &'a LaneScales>,
    range: ByteRange,
    out: &mut [[u8; BRICK]],
) {
    let used = pairs_in_use(input);
    let bytes = zero_point.filter(|_| I::HAS_DOT_PRODUCTS).map(|zero_point| SparsePixel::new(&used, zero_point));
    isa.enabled(
        #[inline(always)]
        || {
            for ((weights, scales), out) in weights.chunks_exact(input.len()).zip(scales).zip(out) {
                let sums = match &bytes {
                    Some(bytes) if I::HAS_DOT_PRODUCTS => bytes.sums(isa, weights),
                    _ => sums(isa, &used, weights),
                };
                *out = isa.requantize::<false>([sums; 2], &isa.requantizer(scales, range))[0];
            }
        },
    );
}

/// The pairs that are not zero, with their indices. A branch on that would be hard to predict.
fn pairs_in_use(input: &[[i16; 2]]) -> Vec<(usize, [i16; 2])> {
    let mut used = vec![(0, [0; 2]); input.len()];
    let mut count = 0;
    for (i, &pair) in input.iter().enumerate() {
        used[count] = (i, pair);
        count += usize::from(pair != [0; 2]);
    }
    used.truncate(count);
    used
}

#[inline(always)]
fn sums<I: Isa>(isa: I, used: &[(usize, [i16; 2])], weights: &[BytePairs]) -> I::Sums {
    let mut sums = isa.zero();
    for &(i, pair) in used {
        sums = isa.add_shared(sums, pair, &isa.widen_weights(&weights[i]));
    }
    sums
}
