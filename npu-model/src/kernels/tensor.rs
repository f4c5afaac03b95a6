//! Feature maps in host memory: packed tensors, views of strided ones, and copies between them.

use std::ops::Range;

use crate::layout::{BRICK, ElementType, Shape, Strides, Tile};

/// A feature map in NHWC order, without gaps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tensor {
    /// Its size.
    pub shape: Shape,
    /// The type of its elements.
    pub element: ElementType,
    /// The elements, little-endian, with the channel running fastest.
    pub bytes: Vec<u8>,
}

impl Tensor {
    pub(crate) fn zeros(shape: Shape, element: ElementType) -> Tensor {
        Tensor { shape, element, bytes: vec![0; shape.elements() * element.size()] }
    }

    /// Keeps the low bits of each value.
    pub(crate) fn from_values(shape: Shape, element: ElementType, values: impl Iterator<Item = i64>) -> Tensor {
        let mut tensor = Tensor::zeros(shape, element);
        for (bytes, value) in tensor.bytes.chunks_exact_mut(element.size()).zip(values) {
            for (byte, low) in bytes.iter_mut().zip(value.to_le_bytes()) {
                *byte = low;
            }
        }
        tensor
    }

    pub(crate) fn tile(&self) -> Tile {
        Tile::packed(self.shape, self.element.size())
    }

    /// The tensor with `reversed` flipped, and then with its axes in the order `axes`.
    pub(crate) fn reordered(&self, axes: [usize; 3], reversed: Option<usize>) -> Tensor {
        let size = self.element.size();
        let sizes = self.shape.axes();
        let mut strides = [sizes[1] * sizes[2], sizes[2], 1].map(|stride| (stride * size) as isize);
        let mut first = 0;
        if let Some(axis) = reversed {
            first = strides[axis] * (sizes[axis] as isize - 1);
            strides[axis] = -strides[axis];
        }
        let [height, width, depth] = axes.map(|a| sizes[a]);
        let [row, pixel, channel] = axes.map(|a| strides[a]);
        let mut result = Tensor::zeros(Shape { height, width, depth }, self.element);
        for (i, out) in result.bytes.chunks_exact_mut(depth * size).enumerate() {
            let start = first + (i / width) as isize * row + (i % width) as isize * pixel;
            copy_runs(&self.bytes, (start as i64, channel as i64), out, (0, size as i64), depth, size);
        }
        result
    }
}

impl Tile {
    pub fn packed(shape: Shape, size: usize) -> Tile {
        Tile { y: 0, x: 0, shape, base: 0, strides: Strides::packed(shape, size), size }
    }
}

/// A feature map that is read where it lies: one tile, or an upper and a lower one.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub bytes: &'a [u8],
    pub shape: Shape,
    pub element: ElementType,
    pub strides: Strides,
    /// Where each tile starts in `bytes`.
    pub bases: [i64; 2],
    pub upper_height: usize,
}

impl<'a> View<'a> {
    pub fn packed(bytes: &'a [u8], shape: Shape, element: ElementType) -> View<'a> {
        let strides = Strides::packed(shape, element.size());
        View { bytes, shape, element, strides, bases: [0; 2], upper_height: shape.height }
    }

    /// Where a pixel's channel `c` lies, for a `c` that is a multiple of 16.
    #[inline(always)]
    pub fn offset(&self, y: usize, x: usize, c: usize) -> i64 {
        let (base, y) = if y < self.upper_height { (self.bases[0], y) } else { (self.bases[1], y - self.upper_height) };
        base + self.strides.offset(y, x, c)
    }

    pub fn get(&self, y: usize, x: usize, c: usize) -> i64 {
        self.element.load(&self.bytes[self.offset(y, x, c) as usize + c % BRICK * self.element.size()..])
    }
}

/// Copies the elements that two tiles of one feature map have in common. The channels of `source` are those
/// from `first_channel` on, which is a multiple of 16.
pub(crate) fn copy_tile(from: &[u8], source: &Tile, first_channel: usize, to: &mut [u8], target: &Tile) {
    let common = |a: usize, a_size: usize, b: usize, b_size: usize| a.max(b)..(a + a_size).min(b + b_size);
    let rows = common(source.y, source.shape.height, target.y, target.shape.height);
    let columns: Range<usize> = common(source.x, source.shape.width, target.x, target.shape.width);
    if columns.is_empty() {
        return;
    }
    let depth = source.shape.depth;
    let size = source.size;
    let adjacent = source.strides.channels_adjacent(depth, size) && target.strides.channels_adjacent(depth, size);
    for y in rows {
        for channels in crate::layout::steps(depth, if adjacent { depth } else { BRICK }) {
            let start = |tile: &Tile, c| tile.base + tile.strides.offset(y - tile.y, columns.start - tile.x, c);
            let read = (start(source, channels.start), source.strides.pixel);
            let write = (start(target, first_channel + channels.start), target.strides.pixel);
            copy_runs(from, read, to, write, columns.len(), channels.len() * size);
        }
    }
}

/// Copies `count` runs of `length` bytes. Each side has a start and a stride.
#[inline]
fn copy_runs(from: &[u8], read: (i64, i64), to: &mut [u8], write: (i64, i64), count: usize, length: usize) {
    #[inline(always)]
    fn copy(from: &[u8], read: (i64, i64), to: &mut [u8], write: (i64, i64), count: usize, length: usize) {
        for i in 0..count as i64 {
            let (source, target) = ((read.0 + i * read.1) as usize, (write.0 + i * write.1) as usize);
            to[target..target + length].copy_from_slice(&from[source..source + length]);
        }
    }
    // A constant length makes a run one load and one store.
    match length {
        _ if read.1 == length as i64 && write.1 == read.1 => copy(from, read, to, write, 1, count * length),
        1 => copy(from, read, to, write, count, 1),
        2 => copy(from, read, to, write, count, 2),
        4 => copy(from, read, to, write, count, 4),
        8 => copy(from, read, to, write, count, 8),
        16 => copy(from, read, to, write, count, 16),
        32 => copy(from, read, to, write, count, 32),
        64 => copy(from, read, to, write, count, 64),
        _ => copy(from, read, to, write, count, length),
    }
}
