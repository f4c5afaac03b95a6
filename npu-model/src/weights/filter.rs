//! An operation's weights, laid out for the kernels.

use std::sync::OnceLock;

use crate::layout::BRICK;

/// Two consecutive terms for each of 16 output channels: what one multiply-add step consumes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct WeightPairs(pub [[i16; 2]; BRICK]);

/// The same as bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(crate) struct BytePairs(pub [[i8; 2]; BRICK]);

impl BytePairs {
    #[inline(always)]
    pub fn widen(&self) -> WeightPairs {
        WeightPairs(self.0.map(|pair| pair.map(i16::from)))
    }
}

/// Where a channel lies among 16. Channels 4 to 7 and 8 to 11 change places, since that is how
/// 256-bit vector instructions interleave and pack.
pub(crate) const fn lane(channel: usize) -> usize {
    (channel & 3) | (channel & 4) << 1 | (channel & 8) >> 1
}

/// Weights are kept as bytes while all of them fit. Most of a first inference's time goes into fresh memory.
enum Storage {
    Bytes(Vec<BytePairs>),
    Words(Vec<WeightPairs>),
}

/// The weights of 16 output channels.
#[derive(Clone, Copy)]
pub(crate) enum FilterGroup<'a> {
    Bytes(&'a [BytePairs]),
    Words(&'a [WeightPairs]),
}

impl<'a> FilterGroup<'a> {
    /// For a filter that has [`Filter::byte_pairs`].
    pub fn bytes(self) -> &'a [BytePairs] {
        match self {
            FilterGroup::Bytes(pairs) => pairs,
            FilterGroup::Words(_) => unreachable!("the filter is not kept as bytes"),
        }
    }

    #[inline]
    pub fn pairs(self, index: usize) -> WeightPairs {
        match self {
            FilterGroup::Bytes(pairs) => pairs[index].widen(),
            FilterGroup::Words(pairs) => pairs[index],
        }
    }
}

/// The weights of one operation, for groups of 16 output channels.
pub(crate) struct Filter {
    storage: Storage,
    /// Terms from one tap to the next: the input depth made even, or 1 for depthwise weights.
    pub tap_terms: usize,
    /// Pairs for each group of output channels.
    group_pairs: usize,
    /// No channel's weights add up to a greater magnitude.
    pub gain: u64,
    /// Winograd's form, which the fast kernels make when they first need it.
    pub transformed: OnceLock<Box<Filter>>,
}

impl Filter {
    /// A filter of zeros, which takes any weights.
    pub fn new(channels: usize, taps: usize, tap_terms: usize) -> Filter {
        Filter::with_storage(channels, taps, tap_terms, |count| Storage::Words(vec![WeightPairs::default(); count]))
    }

    /// A filter of zeros that takes only bytes, until [`Self::make_room_for`] is shown something else.
    pub fn of_bytes(channels: usize, taps: usize, tap_terms: usize) -> Filter {
        Filter::with_storage(channels, taps, tap_terms, |count| Storage::Bytes(vec![BytePairs::default(); count]))
    }

    fn with_storage(channels: usize, taps: usize, tap_terms: usize, zeros: fn(usize) -> Storage) -> Filter {
        let group_pairs = (taps * tap_terms).div_ceil(2);
        let storage = zeros(channels.div_ceil(BRICK) * group_pairs);
        Filter { storage, tap_terms, group_pairs, gain: 0, transformed: OnceLock::new() }
    }

    pub fn make_room_for(&mut self, values: &[i16]) {
        let Storage::Bytes(bytes) = &self.storage else { return };
        // A signed byte plus 128 has no bit above the eighth.
        let all_bits = values.iter().fold(0, |all, value| all | value.wrapping_add(128));
        if all_bits >> 8 != 0 {
            self.storage = Storage::Words(bytes.iter().map(BytePairs::widen).collect());
        }
    }

    /// Sets consecutive terms of a channel, for which there must be room. Only a single one may start at an odd `term`.
    #[inline]
    pub fn set(&mut self, channel: usize, term: usize, values: &[i16]) {
        let (whole, odd) = values.as_chunks::<2>();
        let first = channel / BRICK * self.group_pairs + term / 2;
        let last = first + whole.len();
        let lane = lane(channel);
        match &mut self.storage {
            Storage::Bytes(pairs) => {
                for (pairs, pair) in pairs[first..last].iter_mut().zip(whole) {
                    pairs.0[lane] = pair.map(|weight| weight as i8);
                }
                if let [weight] = odd {
                    pairs[last].0[lane][term % 2] = *weight as i8;
                }
            }
            Storage::Words(pairs) => {
                for (pairs, pair) in pairs[first..last].iter_mut().zip(whole) {
                    pairs.0[lane] = *pair;
                }
                if let [weight] = odd {
                    pairs[last].0[lane][term % 2] = *weight;
                }
            }
        }
    }

    /// Sets eight terms from an even `term`, for the four channels from a multiple of four, whose lanes are neighbours.
    #[inline]
    pub(super) fn set_block(&mut self, channel: usize, term: usize, values: &[[i16; 8]; 4]) {
        let first = channel / BRICK * self.group_pairs + term / 2;
        let lanes = lane(channel) / 4;
        match &mut self.storage {
            Storage::Bytes(pairs) => {
                let bytes: [i8; 32] = std::array::from_fn(|i| values.as_flattened()[i] as i8);
                let by_channel: [[[i8; 2]; 4]; 4] = bytemuck::cast(bytes);
                for (i, pairs) in pairs[first..first + 4].iter_mut().enumerate() {
                    pairs.0.as_chunks_mut().0[lanes] = by_channel.map(|channel| channel[i]);
                }
            }
            Storage::Words(pairs) => {
                let by_channel: [[[i16; 2]; 4]; 4] = bytemuck::cast(*values);
                for (i, pairs) in pairs[first..first + 4].iter_mut().enumerate() {
                    pairs.0.as_chunks_mut().0[lanes] = by_channel.map(|channel| channel[i]);
                }
            }
        }
    }

    pub fn get(&self, channel: usize, tap: usize, input: usize) -> i16 {
        let term = tap * self.tap_terms + input;
        match self.group(channel / BRICK) {
            FilterGroup::Bytes(pairs) => pairs[term / 2].0[lane(channel)][term % 2].into(),
            FilterGroup::Words(pairs) => pairs[term / 2].0[lane(channel)][term % 2],
        }
    }

    /// All the weights, if they are kept as bytes.
    pub fn byte_pairs(&self) -> Option<&[BytePairs]> {
        match &self.storage {
            Storage::Bytes(pairs) => Some(pairs),
            Storage::Words(_) => None,
        }
    }

    /// The weights of output channels `16 * index` and up.
    pub fn group(&self, index: usize) -> FilterGroup<'_> {
        let range = index * self.group_pairs..(index + 1) * self.group_pairs;
        match &self.storage {
            Storage::Bytes(pairs) => FilterGroup::Bytes(&pairs[range]),
            Storage::Words(pairs) => FilterGroup::Words(&pairs[range]),
        }
    }

    /// Of a filter from [`Self::new`].
    pub fn group_mut(&mut self, index: usize) -> &mut [WeightPairs] {
        let Storage::Words(pairs) = &mut self.storage else { unreachable!("the filter was made for bytes") };
        &mut pairs[index * self.group_pairs..][..self.group_pairs]
    }

    pub fn measure_gain(&mut self) {
        self.gain = match &self.storage {
            Storage::Bytes(pairs) => largest_sum::<_, u16>(pairs, self.group_pairs, 1 << 8, |pairs, i| {
                pairs.0.as_flattened()[i].unsigned_abs().into()
            }),
            Storage::Words(pairs) => largest_sum::<_, u32>(pairs, self.group_pairs, 1 << 15, |pairs, i| {
                pairs.0.as_flattened()[i].unsigned_abs().into()
            }),
        };
    }

    pub fn bytes(&self) -> usize {
        match &self.storage {
            Storage::Bytes(pairs) => size_of_val(&pairs[..]),
            Storage::Words(pairs) => size_of_val(&pairs[..]),
        }
    }
}

/// The largest sum of one channel's magnitudes. `Sum` is narrow, so that the loop vectorises, and holds `part` of them.
fn largest_sum<Pairs, Sum>(
    all: &[Pairs],
    group_pairs: usize,
    part: usize,
    magnitude: impl Fn(&Pairs, usize) -> Sum,
) -> u64
where
    Sum: Copy + Default + std::ops::AddAssign + Into<u64>,
{
    let mut largest = 0;
    for group in all.chunks(group_pairs) {
        let mut totals = [0u64; BRICK];
        for part in group.chunks(part) {
            let mut sums = [Sum::default(); 2 * BRICK];
            for pairs in part {
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum += magnitude(pairs, i);
                }
            }
            for (i, sum) in sums.into_iter().enumerate() {
                totals[i / 2] += sum.into();
            }
        }
        largest = totals.into_iter().fold(largest, u64::max);
    }
    largest
}
