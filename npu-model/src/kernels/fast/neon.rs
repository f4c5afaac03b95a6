//! The vector operations on AArch64's Neon, with or without the dot products of Armv8.2.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::array::from_fn;

use bytemuck::cast;

use super::dot_products::WeightQuads;
use super::isa::{ByteRange, Isa};
use crate::layout::BRICK;
use crate::weights::{BytePairs, LaneScales, WeightPairs};

/// This module is compiled only for targets that always have Neon, which is the reason for each `unsafe` on an intrinsic.
#[derive(Clone, Copy)]
pub(super) struct Neon<const DOT_PRODUCTS: bool>(());

impl Neon<false> {
    pub const PLAIN: Self = Neon(());
}

impl Neon<true> {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Neon(()))
    }
}

/// The scales of four lanes.
pub(super) struct Quarter {
    multiplier: int32x4_t,
    addends: [int64x2_t; 2],
    /// Negative, because Neon shifts only to the left.
    shift: int32x4_t,
    pre_shift: int32x4_t,
    lower_below: int32x4_t,
}

pub(super) struct Requantizer {
    quarters: [Quarter; 4],
    zero_point: int16x8_t,
    min: uint8x16_t,
    max: uint8x16_t,
    flip: uint8x16_t,
}

impl<const DOT_PRODUCTS: bool> Isa for Neon<DOT_PRODUCTS> {
    const HAS_VECTORS: bool = true;
    const HAS_DOT_PRODUCTS: bool = DOT_PRODUCTS;
    /// In the weights' order of lanes, so the middle two vectors have changed places.
    type Sums = [int32x4_t; 4];
    type Requantizer = Requantizer;

    #[inline(always)]
    fn enabled<R>(self, code: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        fn call<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: a `Neon<true>` exists, so the host has the feature.
        if DOT_PRODUCTS { unsafe { call(code) } } else { code() }
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        cast([0i32; BRICK])
    }

    #[inline(always)]
    fn add_shared(self, sums: Self::Sums, inputs: [i16; 2], weights: &WeightPairs) -> Self::Sums {
        let weights: [int16x8_t; 4] = cast(weights.0);
        // SAFETY: the target has Neon.
        unsafe {
            let inputs = vcreate_s16(cast::<_, u32>(inputs).into());
            let inputs = [vdupq_lane_s16::<0>(inputs), vdupq_lane_s16::<1>(inputs)];
            let [a, b] = add_pairs([sums[0], sums[1]], inputs, [weights[0], weights[1]]);
            let [c, d] = add_pairs([sums[2], sums[3]], inputs, [weights[2], weights[3]]);
            [a, b, c, d]
        }
    }

    #[inline(always)]
    fn add_own(self, sums: Self::Sums, [first, second]: [&[i16; BRICK]; 2], weights: &WeightPairs) -> Self::Sums {
        let weights: [int16x8_t; 4] = cast(weights.0);
        let [first, second]: [[int16x8_t; 2]; 2] = cast([*first, *second]);
        let [a, c] = add_pairs([sums[0], sums[2]], [first[0], second[0]], [weights[0], weights[2]]);
        let [b, d] = add_pairs([sums[1], sums[3]], [first[1], second[1]], [weights[1], weights[3]]);
        [a, b, c, d]
    }

    #[inline(always)]
    fn add_quad(self, sums: Self::Sums, inputs: [u8; 4], weights: &WeightQuads) -> Self::Sums {
        assert!(DOT_PRODUCTS);
        let weights: [int8x16_t; 4] = cast(weights.0);
        // SAFETY: a `Neon<true>` exists, so the host has the feature.
        unsafe {
            [
                add_dot_products(sums[0], weights[0], cast(inputs)),
                add_dot_products(sums[1], weights[1], cast(inputs)),
                add_dot_products(sums[2], weights[2], cast(inputs)),
                add_dot_products(sums[3], weights[3], cast(inputs)),
            ]
        }
    }

    #[inline(always)]
    fn interleave(self, [first, second]: [&BytePairs; 2]) -> WeightQuads {
        let [[a, b], [c, d]]: [[int16x8_t; 2]; 2] = cast([first.0, second.0]);
        // SAFETY: the target has Neon.
        WeightQuads(cast(unsafe { [vzip1q_s16(a, c), vzip2q_s16(a, c), vzip1q_s16(b, d), vzip2q_s16(b, d)] }))
    }

    #[inline(always)]
    fn join<const SUBTRACT: bool>(self, a: Self::Sums, b: Self::Sums) -> Self::Sums {
        // SAFETY: the target has Neon.
        from_fn(|i| unsafe { if SUBTRACT { vsubq_s32(a[i], b[i]) } else { vaddq_s32(a[i], b[i]) } })
    }

    #[inline(always)]
    fn join_inputs<const SUBTRACT: bool>(self, a: [i16; BRICK], b: [i16; BRICK]) -> [i16; BRICK] {
        let [a, b]: [[int16x8_t; 2]; 2] = cast([a, b]);
        // SAFETY: the target has Neon.
        let join = |a, b| unsafe { if SUBTRACT { vsubq_s16(a, b) } else { vaddq_s16(a, b) } };
        cast([join(a[0], b[0]), join(a[1], b[1])])
    }

    #[inline(always)]
    fn quarter(self, sums: Self::Sums) -> Self::Sums {
        // SAFETY: the target has Neon.
        from_fn(|i| unsafe { vshrq_n_s32::<2>(sums[i]) })
    }

    #[inline(always)]
    fn unpack(self, [a, b, c, d]: Self::Sums) -> [i32; BRICK] {
        cast([a, c, b, d])
    }

    #[inline(always)]
    fn widen(self, bytes: &[u8; BRICK], flip: u8, offset: i16) -> [i16; BRICK] {
        let negated = cast([offset.wrapping_neg(); 8]);
        // SAFETY: the target has Neon.
        cast(unsafe {
            let unsigned = veorq_u8(cast(*bytes), cast([flip; 16]));
            [vaddw_u8(negated, vget_low_u8(unsigned)), vaddw_high_u8(negated, unsigned)]
        })
    }

    #[inline(always)]
    fn widen_weights(self, weights: &BytePairs) -> WeightPairs {
        let [low, high]: [int8x16_t; 2] = cast(weights.0);
        // SAFETY: the target has Neon.
        WeightPairs(cast(unsafe {
            [vmovl_s8(vget_low_s8(low)), vmovl_high_s8(low), vmovl_s8(vget_low_s8(high)), vmovl_high_s8(high)]
        }))
    }

    #[inline(always)]
    fn requantizer(self, scales: &LaneScales, range: ByteRange) -> Requantizer {
        let vectors = |values: [i32; BRICK]| cast::<_, [int32x4_t; 4]>(values);
        let addends: [[int64x2_t; 2]; 4] = cast(scales.addend);
        let quarter = |i: usize| Quarter {
            multiplier: vectors(scales.multiplier)[i],
            addends: addends[i],
            // SAFETY: the target has Neon.
            shift: unsafe { vnegq_s32(vectors(scales.shift)[i]) },
            pre_shift: vectors(scales.pre_shift)[i],
            lower_below: vectors(scales.lower_below)[i],
        };
        Requantizer {
            quarters: [quarter(0), quarter(1), quarter(2), quarter(3)],
            zero_point: cast([range.zero_point; 8]),
            min: cast([range.min; 16]),
            max: cast([range.max; 16]),
            flip: cast([range.flip; 16]),
        }
    }

    #[inline(always)]
    fn requantize<const SIMPLE: bool>(self, [a, b]: [Self::Sums; 2], with: &Requantizer) -> [[u8; BRICK]; 2] {
        [with.bytes::<SIMPLE>(a), with.bytes::<SIMPLE>(b)]
    }
}

/// Adds to each of eight sums the products of its pair of weights with its lane in each vector of `inputs`.
#[inline(always)]
fn add_pairs([low, high]: [int32x4_t; 2], inputs: [int16x8_t; 2], [a, b]: [int16x8_t; 2]) -> [int32x4_t; 2] {
    // SAFETY: the target has Neon.
    unsafe {
        let weights = [vuzp1q_s16(a, b), vuzp2q_s16(a, b)];
        let low = vmlal_s16(low, vget_low_s16(weights[0]), vget_low_s16(inputs[0]));
        let high = vmlal_high_s16(high, weights[0], inputs[0]);
        [vmlal_s16(low, vget_low_s16(weights[1]), vget_low_s16(inputs[1])), vmlal_high_s16(high, weights[1], inputs[1])]
    }
}

/// SDOT, whose intrinsic is not stable. The four bytes come as a float, so that they are loaded into a vector register.
#[inline]
#[target_feature(enable = "dotprod")]
fn add_dot_products(mut sums: int32x4_t, weights: int8x16_t, inputs: f32) -> int32x4_t {
    // SAFETY: the instruction changes only `sums`.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {weights:v}.16b, {inputs:v}.4b[0]",
            sums = inout(vreg) sums,
            weights = in(vreg) weights,
            inputs = in(vreg) inputs,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Requantizer {
    #[inline(always)]
    fn bytes<const SIMPLE: bool>(&self, sums: [int32x4_t; 4]) -> [u8; BRICK] {
        let low = self.words::<SIMPLE>(&sums, 0);
        let high = self.words::<SIMPLE>(&sums, 1);
        // SAFETY: the target has Neon.
        cast(unsafe {
            let bytes = vqmovun_high_s16(vqmovun_s16(low), high);
            veorq_u8(vminq_u8(vmaxq_u8(bytes, self.min), self.max), self.flip)
        })
    }

    /// The first or the second eight channels, scaled and with the zero point.
    #[inline(always)]
    fn words<const SIMPLE: bool>(&self, sums: &[int32x4_t; 4], half: usize) -> int16x8_t {
        let low = self.quarters[half].scale::<SIMPLE>(sums[half]);
        let high = self.quarters[half + 2].scale::<SIMPLE>(sums[half + 2]);
        // SAFETY: the target has Neon.
        unsafe { vqaddq_s16(vqmovn_high_s32(vqmovn_s32(low), high), self.zero_point) }
    }
}

impl Quarter {
    #[inline(always)]
    fn scale<const SIMPLE: bool>(&self, sums: int32x4_t) -> int32x4_t {
        // SAFETY: the target has Neon.
        unsafe {
            let sums = if SIMPLE { sums } else { vshlq_s32(sums, self.pre_shift) };
            let first = cast(vmlal_s32(self.addends[0], vget_low_s32(sums), vget_low_s32(self.multiplier)));
            let second = cast(vmlal_high_s32(self.addends[1], sums, self.multiplier));
            let mut high = vuzp2q_s32(first, second);
            if !SIMPLE {
                let lowered = vbicq_s32(cast(vcgtq_s32(self.lower_below, high)), vuzp1q_s32(first, second));
                high = vsraq_n_s32::<31>(high, lowered);
            }
            vshlq_s32(high, self.shift)
        }
    }
}
