//! The vector operations on x86-64's AVX-512, with the dot products of its VNNI extension.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::avx2::Avx2;
use super::dot_products::WeightQuads;
use super::isa::{ByteRange, Isa};
use crate::layout::BRICK;
use crate::weights::{BytePairs, LaneScales, WeightPairs, lane};

/// What is only 256 bits wide is left to AVX2.
#[derive(Clone, Copy)]
pub(super) struct Avx512(Avx2);

impl Avx512 {
    pub fn detect() -> Option<Avx512> {
        let has_all = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        Avx2::detect().filter(|_| has_all).map(Avx512)
    }
}

/// Products are made for the even and the odd lanes apart.
pub(super) struct Requantizer {
    pre_shift: __m512i,
    multipliers: [__m512i; 2],
    addends: [__m512i; 2],
    lower_below: __m512i,
    shift: __m512i,
    zero_point: __m512i,
    min: __m256i,
    max: __m256i,
    flip: __m256i,
}

const EXCHANGE_MIDDLE: i32 = 0b11_01_10_00;
const EXCHANGE_NEIGHBOURS: i32 = 0b10_11_00_01;
const EVEN_LANES: __mmask16 = 0x5555;

/// Where each lane's pair lies in two bricks of inputs, one after the other.
const OWN_PAIRS: [[i16; 2]; BRICK] = {
    let mut pairs = [[0; 2]; BRICK];
    let mut i = 0;
    while i < BRICK {
        pairs[i] = [lane(i) as i16, (BRICK + lane(i)) as i16];
        i += 1;
    }
    pairs
};

impl Isa for Avx512 {
    const HAS_VECTORS: bool = true;
    const HAS_DOT_PRODUCTS: bool = true;
    const HAS_BLOCKS: bool = true;
    const QUAD_FLIP: u8 = 0;
    /// In the weights' order of lanes.
    type Sums = __m512i;
    type Requantizer = Requantizer;

    #[inline(always)]
    fn enabled<R>(self, code: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi2,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn call<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: `self` exists, so the host has these features.
        unsafe { call(code) }
    }

    #[inline(always)]
    fn zero(self) -> __m512i {
        cast([0i32; BRICK])
    }

    #[inline(always)]
    fn add_shared(self, sums: __m512i, inputs: [i16; 2], weights: &WeightPairs) -> __m512i {
        // SAFETY: `self` exists, so the host has AVX-512 with VNNI.
        unsafe { _mm512_dpwssd_epi32(sums, _mm512_set1_epi32(cast(inputs)), cast(weights.0)) }
    }

    #[inline(always)]
    fn add_own(self, sums: __m512i, [a, b]: [&[i16; BRICK]; 2], weights: &WeightPairs) -> __m512i {
        // SAFETY: `self` exists, so the host has AVX-512 with VNNI.
        unsafe {
            let both = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(cast(*a)), cast(*b));
            _mm512_dpwssd_epi32(sums, _mm512_permutexvar_epi16(cast(OWN_PAIRS), both), cast(weights.0))
        }
    }

    #[inline(always)]
    fn add_quad(self, sums: __m512i, inputs: [u8; 4], weights: &WeightQuads) -> __m512i {
        // SAFETY: `self` exists, so the host has AVX-512 with VNNI.
        unsafe { _mm512_dpbusd_epi32(sums, _mm512_set1_epi32(cast(inputs)), cast(weights.0)) }
    }

    #[inline(always)]
    fn interleave(self, [first, second]: [&BytePairs; 2]) -> WeightQuads {
        // SAFETY: `self` exists, so the host has AVX-512.
        WeightQuads(cast(unsafe {
            let [first, second] = [_mm512_cvtepu16_epi32(cast(first.0)), _mm512_cvtepu16_epi32(cast(second.0))];
            _mm512_or_si512(first, _mm512_slli_epi32::<16>(second))
        }))
    }

    #[inline(always)]
    fn join<const SUBTRACT: bool>(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` exists, so the host has AVX-512.
        unsafe { if SUBTRACT { _mm512_sub_epi32(a, b) } else { _mm512_add_epi32(a, b) } }
    }

    #[inline(always)]
    fn join_inputs<const SUBTRACT: bool>(self, a: [i16; BRICK], b: [i16; BRICK]) -> [i16; BRICK] {
        self.0.join_inputs::<SUBTRACT>(a, b)
    }

    #[inline(always)]
    fn quarter(self, sums: __m512i) -> __m512i {
        // SAFETY: `self` exists, so the host has AVX-512.
        unsafe { _mm512_srai_epi32::<2>(sums) }
    }

    #[inline(always)]
    fn unpack(self, sums: __m512i) -> [i32; BRICK] {
        // SAFETY: `self` exists, so the host has AVX-512.
        cast(unsafe { _mm512_shuffle_i32x4::<EXCHANGE_MIDDLE>(sums, sums) })
    }

    #[inline(always)]
    fn widen(self, bytes: &[u8; BRICK], flip: u8, offset: i16) -> [i16; BRICK] {
        self.0.widen(bytes, flip, offset)
    }

    #[inline(always)]
    fn widen_weights(self, weights: &BytePairs) -> WeightPairs {
        // SAFETY: `self` exists, so the host has AVX-512.
        WeightPairs(cast(unsafe { _mm512_cvtepi8_epi16(cast(weights.0)) }))
    }

    #[inline(always)]
    fn requantizer(self, scales: &LaneScales, range: ByteRange) -> Requantizer {
        let addends = |first: usize| cast(std::array::from_fn::<_, 8, _>(|i| scales.addend[first + 2 * i]));
        let multipliers = cast(scales.multiplier);
        Requantizer {
            pre_shift: cast(scales.pre_shift),
            // SAFETY: `self` exists, so the host has AVX-512.
            multipliers: [multipliers, unsafe { _mm512_srli_epi64::<32>(multipliers) }],
            addends: [addends(0), addends(1)],
            lower_below: cast(scales.lower_below),
            shift: cast(scales.shift),
            zero_point: cast([range.zero_point; 32]),
            min: cast([range.min; 32]),
            max: cast([range.max; 32]),
            flip: cast([range.flip; 32]),
        }
    }

    #[inline(always)]
    fn requantize<const SIMPLE: bool>(self, [a, b]: [__m512i; 2], with: &Requantizer) -> [[u8; BRICK]; 2] {
        // Packing leaves four bytes of each pixel in each quarter of the vector.
        const IN_ORDER: [i32; 8] = [0, 8, 4, 12, 1, 9, 5, 13];
        // SAFETY: `self` exists, so the host has AVX-512.
        cast(unsafe {
            let words = _mm512_packs_epi32(self.scale::<SIMPLE>(a, with), self.scale::<SIMPLE>(b, with));
            let words = _mm512_adds_epi16(words, with.zero_point);
            let bytes = _mm512_permutexvar_epi32(cast([IN_ORDER; 2]), _mm512_packus_epi16(words, words));
            let clamped = _mm256_min_epu8(_mm256_max_epu8(_mm512_castsi512_si256(bytes), with.min), with.max);
            _mm256_xor_si256(clamped, with.flip)
        })
    }
}

impl Avx512 {
    #[inline(always)]
    fn scale<const SIMPLE: bool>(self, sums: __m512i, with: &Requantizer) -> __m512i {
        // SAFETY: `self` exists, so the host has AVX-512.
        unsafe {
            let even = if SIMPLE { sums } else { _mm512_sllv_epi32(sums, with.pre_shift) };
            let odd = _mm512_shuffle_epi32::<EXCHANGE_NEIGHBOURS>(even);
            let even = _mm512_add_epi64(_mm512_mul_epi32(even, with.multipliers[0]), with.addends[0]);
            let odd = _mm512_add_epi64(_mm512_mul_epi32(odd, with.multipliers[1]), with.addends[1]);
            let mut high = _mm512_mask_shuffle_epi32::<EXCHANGE_NEIGHBOURS>(odd, EVEN_LANES, even);
            if !SIMPLE {
                let low = _mm512_mask_shuffle_epi32::<EXCHANGE_NEIGHBOURS>(even, !EVEN_LANES, odd);
                let is_below = _mm512_cmplt_epi32_mask(high, with.lower_below);
                let is_lowered = _mm512_mask_cmpge_epi32_mask(is_below, low, self.zero());
                high = _mm512_mask_sub_epi32(high, is_lowered, high, _mm512_set1_epi32(1));
            }
            _mm512_srav_epi32(high, with.shift)
        }
    }
}
