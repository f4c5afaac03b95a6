//! Products of 8-bit integers, summed into 32-bit lanes.

use super::Vector;

#[inline(always)]
fn widen<const SIGNED: bool>(byte: u8) -> i32 {
    if SIGNED { (byte as i8).into() } else { byte.into() }
}

/// Adds to each lane of `sums` the products of its four unsigned and four signed bytes.
pub fn dot(sums: Vector, unsigned: Vector, signed: Vector) -> Vector {
    let mut sums: [i32; 4] = bytemuck::cast(sums);
    for at in 0..16 {
        sums[at / 4] = sums[at / 4].wrapping_add(widen::<false>(unsigned[at]) * widen::<true>(signed[at]));
    }
    bytemuck::cast(sums)
}

/// Adds to the 2×2 matrix `sums` the product of the 2×8 matrix `a` and the transpose of `b`.
#[cfg(any(test, not(target_arch = "x86_64")))]
fn multiply_plainly<const A_SIGNED: bool, const B_SIGNED: bool>(sums: Vector, a: Vector, b: Vector) -> Vector {
    let mut sums: [i32; 4] = bytemuck::cast(sums);
    for (lane, sum) in sums.iter_mut().enumerate() {
        let product = |k| widen::<A_SIGNED>(a[lane / 2 * 8 + k]) * widen::<B_SIGNED>(b[lane % 2 * 8 + k]);
        *sum = sum.wrapping_add((0..8).map(product).sum());
    }
    bytemuck::cast(sums)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn multiply<const A_SIGNED: bool, const B_SIGNED: bool>(sums: Vector, a: Vector, b: Vector) -> Vector {
    multiply_plainly::<A_SIGNED, B_SIGNED>(sums, a, b)
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
pub fn multiply<const A_SIGNED: bool, const B_SIGNED: bool>(sums: Vector, a: Vector, b: Vector) -> Vector {
    use std::arch::x86_64::*;

    #[target_feature(enable = "sse2")]
    #[inline]
    fn rows<const SIGNED: bool>(matrix: Vector) -> (__m128i, __m128i) {
        let bytes = bytemuck::cast(matrix);
        let zero = _mm_setzero_si128();
        let high_bytes = if SIGNED { _mm_cmpgt_epi8(zero, bytes) } else { zero };
        (_mm_unpacklo_epi8(bytes, high_bytes), _mm_unpackhi_epi8(bytes, high_bytes))
    }

    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        let ((a0, a1), (b0, b1)) = (rows::<A_SIGNED>(a), rows::<B_SIGNED>(b));
        let (p00, p01) = (_mm_madd_epi16(a0, b0), _mm_madd_epi16(a0, b1));
        let (p10, p11) = (_mm_madd_epi16(a1, b0), _mm_madd_epi16(a1, b1));
        let top = _mm_add_epi32(_mm_unpacklo_epi32(p00, p01), _mm_unpackhi_epi32(p00, p01));
        let bottom = _mm_add_epi32(_mm_unpacklo_epi32(p10, p11), _mm_unpackhi_epi32(p10, p11));
        let product = _mm_add_epi32(_mm_unpacklo_epi64(top, bottom), _mm_unpackhi_epi64(top, bottom));
        bytemuck::cast(_mm_add_epi32(bytemuck::cast(sums), product))
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn the_fast_product_is_the_plain_one(sums: Vector, a: Vector, b: Vector) {
        assert_eq!(multiply::<true, true>(sums, a, b), multiply_plainly::<true, true>(sums, a, b));
        assert_eq!(multiply::<false, true>(sums, a, b), multiply_plainly::<false, true>(sums, a, b));
        assert_eq!(multiply::<false, false>(sums, a, b), multiply_plainly::<false, false>(sums, a, b));
    }
}
