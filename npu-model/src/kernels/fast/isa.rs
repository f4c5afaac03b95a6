//! The few vector operations that the fast convolutions are built from, and their portable form.

use bytemuck::Pod;

use super::dot_products::WeightQuads;
use crate::layout::BRICK;
use crate::weights::{BytePairs, LaneScales, WeightPairs, lane};

/// What turns a scaled value into an output byte. Bytes are clamped as unsigned ones, so a signed output is moved up
/// by 128 and has its top bit flipped afterwards.
#[derive(Clone, Copy)]
pub(super) struct ByteRange {
    pub zero_point: i16,
    pub min: u8,
    pub max: u8,
    pub flip: u8,
}

/// An instruction set. A value of the type proves that the host has it.
pub(super) trait Isa: Copy + Send + Sync {
    /// Whether it is worth compiling more forms of a loop.
    const HAS_VECTORS: bool;
    /// Whether [`Self::add_quad`] and [`Self::interleave`] may be called.
    const HAS_DOT_PRODUCTS: bool = false;
    /// Whether it has the registers to compute dot products in [blocks](super::blocks).
    const HAS_BLOCKS: bool = false;
    /// What turns an unsigned input into a byte for [`Self::add_quad`]: Arm multiplies signed ones, and x86 unsigned.
    const QUAD_FLIP: u8 = 0x80;
    /// A 32-bit sum for each of 16 channels. Sums wrap.
    type Sums: Pod;
    /// Scales and a byte range, in the form that [`Self::requantize`] wants.
    type Requantizer;

    /// Calls `code`, compiled for this instruction set as far as it is inlined.
    fn enabled<R>(self, code: impl FnOnce() -> R) -> R;

    fn zero(self) -> Self::Sums;

    /// Adds the products of one pair of inputs with each channel's pair of weights.
    fn add_shared(self, sums: Self::Sums, inputs: [i16; 2], weights: &WeightPairs) -> Self::Sums;

    /// Adds the products of each channel's own pair of inputs with its pair of weights.
    fn add_own(self, sums: Self::Sums, inputs: [&[i16; BRICK]; 2], weights: &WeightPairs) -> Self::Sums;

    /// Adds the products of four inputs with each channel's four weights.
    fn add_quad(self, _sums: Self::Sums, _inputs: [u8; 4], _weights: &WeightQuads) -> Self::Sums {
        unreachable!("this instruction set has no dot products")
    }

    /// Each channel's first pair of weights, and then its second.
    fn interleave(self, _weights: [&BytePairs; 2]) -> WeightQuads {
        unreachable!("this instruction set has no dot products")
    }

    /// The sum of `a` and `b`, or their difference.
    fn join<const SUBTRACT: bool>(self, a: Self::Sums, b: Self::Sums) -> Self::Sums;

    /// The same for inputs.
    #[inline(always)]
    fn join_inputs<const SUBTRACT: bool>(self, mut a: [i16; BRICK], b: [i16; BRICK]) -> [i16; BRICK] {
        a.iter_mut().zip(b).for_each(|(a, b)| *a = if SUBTRACT { a.wrapping_sub(b) } else { a.wrapping_add(b) });
        a
    }

    /// Divides multiples of four by four.
    fn quarter(self, sums: Self::Sums) -> Self::Sums;

    /// The sums in the order of their channels.
    fn unpack(self, sums: Self::Sums) -> [i32; BRICK];

    /// `(byte ^ flip) - offset` for each byte.
    fn widen(self, bytes: &[u8; BRICK], flip: u8, offset: i16) -> [i16; BRICK];

    #[inline(always)]
    fn widen_weights(self, weights: &BytePairs) -> WeightPairs {
        weights.widen()
    }

    fn requantizer(self, scales: &LaneScales, range: ByteRange) -> Self::Requantizer;

    /// The output bytes of two pixels. `SIMPLE` promises that neither [`LaneScales::pre_shift`] nor
    /// [`LaneScales::lower_below`] can change them.
    fn requantize<const SIMPLE: bool>(self, sums: [Self::Sums; 2], with: &Self::Requantizer) -> [[u8; BRICK]; 2];
}

/// Plain loops over arrays, which compilers vectorise.
#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Isa for Portable {
    const HAS_VECTORS: bool = false;
    /// In the weights' order of lanes.
    type Sums = [i32; BRICK];
    type Requantizer = (LaneScales, ByteRange);

    #[inline(always)]
    fn enabled<R>(self, code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        [0; BRICK]
    }

    #[inline(always)]
    fn add_shared(self, sums: Self::Sums, inputs: [i16; 2], weights: &WeightPairs) -> Self::Sums {
        std::array::from_fn(|i| sums[i].wrapping_add(dot(inputs, weights.0[i])))
    }

    #[inline(always)]
    fn add_own(self, sums: Self::Sums, [a, b]: [&[i16; BRICK]; 2], weights: &WeightPairs) -> Self::Sums {
        std::array::from_fn(|i| sums[i].wrapping_add(dot([a[lane(i)], b[lane(i)]], weights.0[i])))
    }

    #[inline(always)]
    fn join<const SUBTRACT: bool>(self, a: Self::Sums, b: Self::Sums) -> Self::Sums {
        std::array::from_fn(|i| if SUBTRACT { a[i].wrapping_sub(b[i]) } else { a[i].wrapping_add(b[i]) })
    }

    #[inline(always)]
    fn quarter(self, sums: Self::Sums) -> Self::Sums {
        sums.map(|sum| sum >> 2)
    }

    #[inline(always)]
    fn unpack(self, sums: Self::Sums) -> [i32; BRICK] {
        std::array::from_fn(|channel| sums[lane(channel)])
    }

    #[inline(always)]
    fn widen(self, bytes: &[u8; BRICK], flip: u8, offset: i16) -> [i16; BRICK] {
        bytes.map(|byte| i16::from(byte ^ flip).wrapping_sub(offset))
    }

    #[inline(always)]
    fn requantizer(self, scales: &LaneScales, range: ByteRange) -> Self::Requantizer {
        (*scales, range)
    }

    fn requantize<const SIMPLE: bool>(self, sums: [Self::Sums; 2], with: &Self::Requantizer) -> [[u8; BRICK]; 2] {
        let (scales, range) = with;
        let byte = |sum: i32, i: usize| {
            let sum = if SIMPLE { sum } else { sum << scales.pre_shift[i] };
            let product = (i64::from(sum) * i64::from(scales.multiplier[i])).wrapping_add(scales.addend[i]);
            let (high, low) = ((product >> 32) as i32, product as i32);
            let lowered = !SIMPLE && high < scales.lower_below[i] && low >= 0;
            let value = (high.wrapping_sub(lowered.into()) >> scales.shift[i]).saturating_add(range.zero_point.into());
            value.max(range.min.into()).min(range.max.into()) as u8 ^ range.flip
        };
        sums.map(|sums| std::array::from_fn(|channel| byte(sums[lane(channel)], lane(channel))))
    }
}

#[inline(always)]
fn dot(a: [i16; 2], b: [i16; 2]) -> i32 {
    (i32::from(a[0]) * i32::from(b[0])).wrapping_add(i32::from(a[1]) * i32::from(b[1]))
}
