//! Compressed weights and per-channel scales, decoded into the form that the kernels read.

mod cache;
mod fast_format;
mod look_ahead;
mod mlw;
mod order;
mod scales;

use std::sync::OnceLock;

pub(crate) use cache::WeightCache;
pub(crate) use look_ahead::upcoming_weights;
pub(crate) use order::{Encoding, SUB_KERNEL, Traversal, WeightLayout};
pub(crate) use scales::{ChannelScale, LaneScales, SCALE_RECORD, Scales, decode_scales};

use crate::layout::BRICK;

/// Two consecutive terms for each of 16 output channels: what one multiply-add step consumes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct WeightPairs(pub [[i16; 2]; BRICK]);

/// The same as bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(crate) struct BytePairs(pub [[i8; 2]; BRICK]);

/// Where a channel lies among 16. Channels 4 to 7 and 8 to 11 change places, since that is how
/// 256-bit vector instructions interleave and pack.
pub(crate) const fn lane(channel: usize) -> usize {
    (channel & 3) | (channel & 4) << 1 | (channel & 8) >> 1
}

/// The weights of one operation, for groups of 16 output channels.
pub(crate) struct Filter {
    pairs: Vec<WeightPairs>,
    /// Terms from one tap to the next: the input depth made even, or 1 for depthwise weights.
    pub tap_terms: usize,
    /// Pairs for each group of output channels.
    group_pairs: usize,
    /// No channel's weights add up to a greater magnitude.
    pub gain: u64,
    /// Other forms, which the fast kernels make when they first need them.
    pub narrowed: OnceLock<Vec<BytePairs>>,
    pub transformed: OnceLock<Box<Filter>>,
}

impl Filter {
    /// A filter of zeros.
    pub fn new(channels: usize, taps: usize, tap_terms: usize) -> Filter {
        let group_pairs = (taps * tap_terms).div_ceil(2);
        let pairs = vec![WeightPairs::default(); channels.div_ceil(BRICK) * group_pairs];
        Filter { pairs, tap_terms, group_pairs, gain: 0, narrowed: OnceLock::new(), transformed: OnceLock::new() }
    }

    /// Moves one decoder's weights from the order of the stream to their places.
    fn place(&mut self, layout: &WeightLayout, decoder: usize, values: &[i16]) -> Result<(), String> {
        let mut rest = values;
        let mut padding = 0;
        let or = |values: &[i16]| values.iter().fold(0, |all, value| all | value);
        layout.walk(decoder, |group| {
            let values;
            (values, rest) = rest.split_at(group.channels * group.inputs);
            let tap = match group.tap {
                Some(tap) if group.input < layout.ifm_depth => tap,
                _ => {
                    padding |= or(values);
                    return;
                }
            };
            let term = tap * self.tap_terms + group.input;
            let real = group.inputs.min(layout.ifm_depth - group.input);
            for (i, values) in values.chunks_exact(group.inputs).enumerate() {
                let channel = group.channel + i * group.channel_step;
                let real = if channel < layout.ofm_depth { real } else { 0 };
                self.set(channel, term, &values[..real]);
                padding |= or(&values[real..]);
            }
        });
        if padding != 0 {
            return Err("they have values where this configuration has padding".into());
        }
        Ok(())
    }

    /// Sets consecutive terms of a channel. Only a single one may start at an odd `term`.
    #[inline]
    pub fn set(&mut self, channel: usize, term: usize, values: &[i16]) {
        let first = channel / BRICK * self.group_pairs + term / 2;
        let lane = lane(channel);
        let (whole, odd) = values.as_chunks::<2>();
        for (i, pair) in whole.iter().enumerate() {
            self.pairs[first + i].0[lane] = *pair;
        }
        if let [last] = odd {
            self.pairs[first + whole.len()].0[lane][term % 2] = *last;
        }
    }

    pub fn get(&self, channel: usize, tap: usize, input: usize) -> i16 {
        let term = tap * self.tap_terms + input;
        self.group(channel / BRICK)[term / 2].0[lane(channel)][term % 2]
    }

    pub fn pairs(&self) -> &[WeightPairs] {
        &self.pairs
    }

    /// The weights of output channels `16 * index` and up.
    pub fn group(&self, index: usize) -> &[WeightPairs] {
        &self.pairs[index * self.group_pairs..][..self.group_pairs]
    }

    pub fn group_mut(&mut self, index: usize) -> &mut [WeightPairs] {
        &mut self.pairs[index * self.group_pairs..][..self.group_pairs]
    }

    pub fn measure_gain(&mut self) {
        let group_gain = |group: &[WeightPairs]| {
            let mut totals = [0u64; BRICK];
            // Short enough for the narrow sums, which vectorise.
            for part in group.chunks(1 << 15) {
                let mut sums = [0u32; 2 * BRICK];
                for pairs in part {
                    for (sum, weight) in sums.iter_mut().zip(pairs.0.as_flattened()) {
                        *sum += u32::from(weight.unsigned_abs());
                    }
                }
                for (i, sum) in sums.into_iter().enumerate() {
                    totals[i / 2] += u64::from(sum);
                }
            }
            totals.into_iter().max()
        };
        self.gain = self.pairs.chunks(self.group_pairs).filter_map(group_gain).max().unwrap_or(0);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.pairs[..])
    }
}

/// Decodes weight streams, and keeps its buffers for the next.
#[derive(Default)]
struct Decoder {
    codes: mlw::Codes,
    values: Vec<i16>,
}

impl Decoder {
    /// Decodes the streams of an operation. The error says which stream is wrong, and how.
    fn decode(&mut self, layout: &WeightLayout, streams: &[Vec<u8>; 4]) -> Result<Filter, (usize, String)> {
        let tap_terms = if layout.is_depthwise() { 1 } else { layout.ifm_depth.next_multiple_of(2) };
        let mut filter = Filter::new(layout.ofm_depth, layout.window.taps(), tap_terms);
        let Decoder { codes, values } = self;
        for decoder in 0..layout.decoders {
            let (stream, decoded) = match layout.encoding {
                Encoding::Standard => (decoder, mlw::decode(&streams[decoder], layout.length(decoder), codes, values)),
                Encoding::Fast => (0, fast_format::decode(&streams[0], layout, decoder, values)),
            };
            decoded.and_then(|()| filter.place(layout, decoder, values)).map_err(|problem| (stream, problem))?;
        }
        filter.measure_gain();
        Ok(filter)
    }
}

/// A value of either format's palette: the sign in bit 0, the magnitude above.
fn from_sign_magnitude(value: u32) -> i16 {
    let magnitude = (value >> 1) as i16;
    if value & 1 == 0 { magnitude } else { -magnitude }
}
