//! Gathers the input under some rows of a convolution's result: upscaled, padded and all of one type, so that the inner
//! loops have no special cases.

use std::ops::Range;

use bytemuck::Pod;

use super::isa::Isa;
use crate::kernels::View;
use crate::layout::{BRICK, Shape};
use crate::op::{Upscale, Window};

/// Which bits of an input are gathered. One that is too wide for 32-bit sums is convolved in two parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bits {
    All,
    LowByte,
    AboveLowByte,
}

/// What a band holds. `offset` is the zero point, with 128 added if the input is signed.
pub(super) trait BandValue: Pod {
    /// For an input that is `value` above its zero point.
    fn new<I: Isa>(value: i16, offset: i16) -> Self;
    /// For inputs that are unsigned once they are flipped.
    fn from_bytes<I: Isa>(isa: I, bytes: &[u8; BRICK], flip: u8, offset: i16) -> [Self; BRICK];
}

/// The input less its zero point.
impl BandValue for i16 {
    #[inline(always)]
    fn new<I: Isa>(value: i16, _offset: i16) -> i16 {
        value
    }

    #[inline(always)]
    fn from_bytes<I: Isa>(isa: I, bytes: &[u8; BRICK], flip: u8, offset: i16) -> [i16; BRICK] {
        isa.widen(bytes, flip, offset)
    }
}

/// The input with its zero point, as dot products take it. [`Gather::byte_zero_point`] says whether that can be used.
impl BandValue for u8 {
    #[inline(always)]
    fn new<I: Isa>(value: i16, offset: i16) -> u8 {
        (value + offset) as u8 ^ I::QUAD_FLIP
    }

    #[inline(always)]
    fn from_bytes<I: Isa>(_isa: I, bytes: &[u8; BRICK], flip: u8, _offset: i16) -> [u8; BRICK] {
        bytes.map(|byte| byte ^ flip ^ I::QUAD_FLIP)
    }
}

/// A buffer whose values start on a cache line.
#[derive(Default)]
pub(super) struct Band {
    storage: Vec<i16>,
    start: usize,
}

impl Band {
    pub fn reserve<T: BandValue>(&mut self, length: usize) -> &mut [T] {
        const LINE: usize = 64;
        self.storage.resize(self.storage.len().max(length + LINE / 2), 0);
        self.start = self.storage.as_ptr().addr().wrapping_neg() % LINE / 2;
        bytemuck::cast_slice_mut(&mut self.storage[self.start..])
    }

    pub fn values<T: BandValue>(&self) -> &[T] {
        bytemuck::cast_slice(&self.storage[self.start..])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Gather<'a> {
    pub ifm: View<'a>,
    pub zero_point: i32,
    pub bits: Bits,
    pub window: Window,
    /// The shape of the result.
    pub shape: Shape,
}

impl Gather<'_> {
    /// Pixels in a padded row.
    pub fn width(&self) -> usize {
        self.window.x.padded_extent(self.shape.width)
    }

    /// What makes a byte of the input unsigned.
    fn flip(&self) -> u8 {
        if self.ifm.element.signed { 0x80 } else { 0 }
    }

    fn offset(&self) -> i16 {
        (self.zero_point + i32::from(self.flip())) as i16
    }

    fn is_bytes(&self) -> bool {
        self.ifm.element.size() == 1 && self.bits == Bits::All
    }

    /// The zero point of a band of bytes, if one can hold the input and its padding.
    pub fn byte_zero_point<I: Isa>(&self) -> Option<u8> {
        let unsigned = u8::try_from(self.zero_point + i32::from(self.flip())).ok()?;
        self.is_bytes().then_some(unsigned ^ I::QUAD_FLIP)
    }

    /// Fills `band` for the result's `rows`, with `pitch` values for each pixel. Those beyond `channels` are arbitrary.
    pub fn fill<T: BandValue>(
        &self,
        isa: impl Isa,
        rows: &Range<usize>,
        channels: &Range<usize>,
        pitch: usize,
        band: &mut Band,
    ) {
        isa.enabled(
            #[inline(always)]
            || self.fill_rows::<T, _>(isa, rows, channels, pitch, band),
        );
    }

    #[inline(always)]
    fn fill_rows<T: BandValue, I: Isa>(
        &self,
        isa: I,
        rows: &Range<usize>,
        channels: &Range<usize>,
        pitch: usize,
        band: &mut Band,
    ) {
        let Window { y: y_axis, x: x_axis, upscale } = self.window;
        let (row_length, row_count) = (self.width() * pitch, y_axis.padded_extent(rows.len()));
        let (height, width) = (y_axis.extent(self.shape.height), x_axis.extent(self.shape.width));
        let zero = T::new::<I>(0, self.offset());
        // Whole bricks are stored, so the last pixel may spill over.
        let band = band.reserve(row_count * row_length + BRICK);
        for (row, padded_y) in (rows.start * y_axis.stride..).take(row_count).enumerate() {
            let out = &mut band[row * row_length..][..row_length + BRICK];
            let y = padded_y.checked_sub(y_axis.pad_before).filter(|&y| y < height && width > 0);
            let Some(y) = y.filter(|y| upscale != Upscale::Zeros || y % 2 == 0) else {
                out.fill(zero);
                continue;
            };
            let (left, pixels) = out.split_at_mut(x_axis.pad_before * pitch);
            self.read_row(isa, y >> self.window.upscale_shift(), channels, pitch, pixels);
            if upscale != Upscale::None {
                for x in (1..width).rev() {
                    if upscale == Upscale::Zeros && x % 2 == 1 {
                        pixels[x * pitch..][..pitch].fill(zero);
                    } else {
                        pixels.copy_within(x / 2 * pitch..(x / 2 + 1) * pitch, x * pitch);
                    }
                }
            }
            pad(left, zero);
            pad(&mut pixels[width * pitch..][..x_axis.pad_after * pitch], zero);
        }
    }

    #[inline(always)]
    fn read_row<T: BandValue, I: Isa>(&self, isa: I, y: usize, channels: &Range<usize>, pitch: usize, out: &mut [T]) {
        let View { bytes, shape, strides, .. } = self.ifm;
        let (flip, offset, is_bytes) = (self.flip(), self.offset(), self.is_bytes());
        // The last brick goes first, so that what it spills into the next pixel is overwritten.
        for first in (0..channels.len().div_ceil(BRICK)).rev().map(|brick| brick * BRICK) {
            let mut from = self.ifm.offset(y, 0, channels.start + first) as usize;
            let has_no_gaps = is_bytes && strides.pixel == BRICK as i64;
            if has_no_gaps && let Some(bricks) = bytes[from..].as_chunks().0.get(..shape.width) {
                if pitch == BRICK {
                    for (to, brick) in out.as_chunks_mut().0.iter_mut().zip(bricks) {
                        *to = T::from_bytes(isa, brick, flip, offset);
                    }
                } else {
                    for (x, brick) in bricks.iter().enumerate() {
                        out[first + x * pitch..][..BRICK].copy_from_slice(&T::from_bytes(isa, brick, flip, offset));
                    }
                }
                continue;
            }
            let mut to = first;
            for _ in 0..shape.width {
                let out = &mut out[to..][..BRICK];
                match bytes[from..].first_chunk() {
                    Some(brick) if is_bytes => out.copy_from_slice(&T::from_bytes(isa, brick, flip, offset)),
                    _ => self.read_brick::<T, I>(&bytes[from..], out),
                }
                from = from.wrapping_add_signed(strides.pixel as isize);
                to += pitch;
            }
        }
    }

    /// Up to 16 elements of any type.
    #[inline(never)]
    fn read_brick<T: BandValue, I: Isa>(&self, from: &[u8], out: &mut [T]) {
        let element = self.ifm.element;
        let mut bytes = [[0; 2]; BRICK];
        match from.first_chunk::<{ 2 * BRICK }>() {
            Some(brick) if element.size() == 2 => bytes.as_flattened_mut().copy_from_slice(brick),
            _ => {
                for (to, from) in bytes.iter_mut().zip(from.chunks_exact(element.size())) {
                    *to = [from[0], from[from.len() - 1]];
                }
            }
        }
        let sign = i32::from(element.signed) << (element.bits() - 1);
        let mask = (1 << element.bits()) - 1;
        let (shift, keep) = match self.bits {
            Bits::All => (0, -1),
            Bits::LowByte => (0, 0xFF),
            Bits::AboveLowByte => (8, -1),
        };
        for (out, bytes) in out.iter_mut().zip(bytes) {
            let value = (i32::from(u16::from_le_bytes(bytes)) & mask ^ sign) - sign;
            *out = T::new::<I>(((value - self.zero_point) >> shift & keep) as i16, self.offset());
        }
    }
}

/// Padding is mostly absent or one brick, which is not worth a call.
#[inline(always)]
fn pad<T: BandValue>(values: &mut [T], zero: T) {
    match values.len() {
        0 => {}
        BRICK => values.copy_from_slice(&[zero; BRICK]),
        _ => values.fill(zero),
    }
}
