//! Convolution with a single pixel and a 1x1 kernel, which is what a fully connected layer becomes.
//!
//! Each weight is used once, so the time goes into fetching them. They are kept as bytes, and inputs of zero, which a
//! ReLU makes many of, fetch none.

use super::isa::{ByteRange, Isa};
use crate::layout::BRICK;
use crate::weights::{BytePairs, LaneScales};

/// Fills a brick of `out` for each group of `weights` and of `scales`.
pub(super) fn multiply<'a>(
    isa: impl Isa,
    input: &[[i16; 2]],
    weights: &[BytePairs],
    scales: impl Iterator<Item = &'a LaneScales>,
    range: ByteRange,
    out: &mut [[u8; BRICK]],
) {
    let (mut used, mut count) = (vec![(0, [0; 2]); input.len()], 0);
    for (i, &pair) in input.iter().enumerate() {
        used[count] = (i, pair);
        count += usize::from(pair != [0; 2]);
    }
    isa.enabled(
        #[inline(always)]
        || {
            for ((weights, scales), out) in weights.chunks_exact(input.len()).zip(scales).zip(out) {
                let mut sums = isa.zero();
                for &(i, pair) in &used[..count] {
                    sums = isa.add_shared(sums, pair, &isa.widen_weights(&weights[i]));
                }
                *out = isa.requantize::<false>([sums; 2], &isa.requantizer(scales, range))[0];
            }
        },
    );
}
