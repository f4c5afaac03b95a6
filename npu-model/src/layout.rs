//! Shapes, element types, and where a feature map's elements lie in memory.

use std::fmt;
use std::ops::Range;

/// Channels in one brick of the NHCWB16 format.
pub(crate) const BRICK: usize = 16;

/// The size of a feature map. The NPU has no batch axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Rows.
    pub height: usize,
    /// Columns.
    pub width: usize,
    /// Channels.
    pub depth: usize,
}

impl Shape {
    pub(crate) const ONE: Shape = Shape::new(1, 1, 1);

    pub(crate) const fn new(height: usize, width: usize, depth: usize) -> Shape {
        Shape { height, width, depth }
    }

    /// The number of elements.
    pub fn elements(self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.depth)
    }

    pub(crate) fn axes(self) -> [usize; 3] {
        [self.height, self.width, self.depth]
    }

    /// Every `(y, x, c)`, last axis fastest.
    pub(crate) fn positions(self) -> impl Iterator<Item = (usize, usize, usize)> {
        let pixels = (0..self.height).flat_map(move |y| (0..self.width).map(move |x| (y, x)));
        pixels.flat_map(move |(y, x)| (0..self.depth).map(move |c| (y, x, c)))
    }

    /// Applies `f` to each pair of axes.
    pub(crate) fn zip(self, other: Shape, f: impl Fn(usize, usize) -> usize) -> Shape {
        let (a, b) = (self, other);
        Shape::new(f(a.height, b.height), f(a.width, b.width), f(a.depth, b.depth))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}x{}x{}", self.height, self.width, self.depth))
    }
}

/// A little-endian integer type of 8, 16, 32 or 64 bits. Displays as `int8`, `uint16` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    pub(crate) signed: bool,
    pub(crate) bytes: u8,
}

impl ElementType {
    pub(crate) const U8: ElementType = ElementType { signed: false, bytes: 1 };
    pub(crate) const I8: ElementType = ElementType { signed: true, bytes: 1 };
    pub(crate) const I16: ElementType = ElementType { signed: true, bytes: 2 };
    pub(crate) const I32: ElementType = ElementType { signed: true, bytes: 4 };

    /// Whether values are two's complement.
    pub fn is_signed(self) -> bool {
        self.signed
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        usize::from(self.bytes)
    }

    pub(crate) fn bits(self) -> u32 {
        8 * u32::from(self.bytes)
    }

    /// The smallest and the largest value.
    pub(crate) fn range(self) -> (i64, i64) {
        let unused = 64 - self.bits();
        if self.signed || unused == 0 { (i64::MIN >> unused, i64::MAX >> unused) } else { (0, (1 << self.bits()) - 1) }
    }

    /// Keeps the low bits of `value`, as a store and a load of this type would.
    pub(crate) fn wrap(self, value: i64) -> i64 {
        let unused = 64 - self.bits();
        let high = value << unused;
        if self.signed { high >> unused } else { (high as u64 >> unused) as i64 }
    }

    /// The value at the start of `bytes`.
    pub(crate) fn load(self, bytes: &[u8]) -> i64 {
        let low_first = bytes[..self.size()].iter().rev();
        self.wrap(low_first.fold(0, |value, &byte| value << 8 | i64::from(byte)))
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}int{}", if self.signed { "" } else { "u" }, self.bits()))
    }
}

/// Byte distances between rows, pixels and groups of 16 channels. One form serves both formats: in
/// NHWC the groups of a pixel are adjacent, and in NHCWB16 the pixels of a group are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Strides {
    pub row: i64,
    pub pixel: i64,
    pub brick: i64,
}

impl Strides {
    /// NHWC without gaps.
    pub fn packed(shape: Shape, size: usize) -> Strides {
        let pixel = (shape.depth * size) as i64;
        Strides { row: pixel * shape.width as i64, pixel, brick: (BRICK * size) as i64 }
    }

    /// The offset of a pixel's channel `c`, which is a multiple of 16.
    pub fn offset(self, y: usize, x: usize, c: usize) -> i64 {
        y as i64 * self.row + x as i64 * self.pixel + (c / BRICK) as i64 * self.brick
    }

    /// Whether all `depth` channels of a pixel lie side by side.
    pub fn channels_adjacent(self, depth: usize, size: usize) -> bool {
        depth <= BRICK || self.brick == (BRICK * size) as i64
    }
}

/// A box of a feature map whose elements follow from one base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tile {
    /// The box's first row and column in the feature map.
    pub y: usize,
    pub x: usize,
    pub shape: Shape,
    pub base: i64,
    pub strides: Strides,
    /// Bytes per element.
    pub size: usize,
}

impl Tile {
    /// From the first byte of any element to the last.
    pub fn span(&self) -> Range<i64> {
        let Tile { shape, strides, size, .. } = *self;
        let bricks = shape.depth.div_ceil(BRICK);
        let reach = |count: usize, stride: i64| (count as i64 - 1) * stride;
        let (rows, pixels) = (reach(shape.height, strides.row), reach(shape.width, strides.pixel));
        let last_brick = reach(bricks, strides.brick);
        let mut end = last_brick + ((shape.depth - (bricks - 1) * BRICK) * size) as i64;
        if bricks > 1 {
            end = end.max(reach(bricks - 1, strides.brick).max(0) + (BRICK * size) as i64);
        }
        let start = self.base + rows.min(0) + pixels.min(0) + last_brick.min(0);
        start..self.base + rows.max(0) + pixels.max(0) + end
    }

    /// Whether two elements might share a byte, so that the order of storing them would show.
    pub fn may_overlap_itself(&self) -> bool {
        let Tile { shape, strides, size, .. } = *self;
        let adjacent = strides.channels_adjacent(shape.depth, size);
        let (bricks, run) = if adjacent { (1, shape.depth) } else { (shape.depth.div_ceil(BRICK), BRICK) };
        let mut axes =
            [(strides.row.abs(), shape.height), (strides.pixel.abs(), shape.width), (strides.brick.abs(), bricks)];
        axes.sort_unstable();
        // Each axis must step over all that the finer ones cover.
        let step = |covered: i64, (stride, count): (i64, usize)| {
            (count == 1 || stride >= covered).then(|| covered + stride * (count as i64 - 1))
        };
        axes.into_iter().try_fold((run * size) as i64, step).is_none()
    }

    /// Whether each row lies wholly after the one before.
    pub fn rows_ascend(&self) -> bool {
        let row = Tile { shape: Shape { height: 1, ..self.shape }, ..*self }.span();
        self.shape.height == 1 || self.strides.row >= row.end - row.start
    }

    /// The bytes of the elements, as one stretch for each pixel, or for each of its bricks.
    pub fn runs(self) -> impl Iterator<Item = Range<i64>> {
        let Tile { shape, strides, size, base, .. } = self;
        let adjacent = strides.channels_adjacent(shape.depth, size);
        let bricks = shape.depth.div_ceil(BRICK);
        let step = BRICK * size;
        let pixel = (shape.depth * size) as i64;
        let order = if adjacent { [1, shape.width] } else { [bricks, shape.width] };
        Shape::new(shape.height, order[0], order[1]).positions().map(move |(y, brick, x)| {
            let start = base + strides.offset(y, x, brick * BRICK);
            let rest = pixel - (brick * step) as i64;
            start..start + if adjacent { rest } else { rest.min(step as i64) }
        })
    }
}

/// Where a feature map lies: up to two by two tiles within one region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub region: u8,
    /// NHCWB16 rather than NHWC.
    pub bricked: bool,
    pub strides: Strides,
    /// Upper left, upper right, lower left, lower right. Unused ones are 0.
    pub bases: [i64; 4],
    /// The heights of the two upper tiles.
    pub heights: [usize; 2],
    /// The width of the two left tiles.
    pub width: usize,
}

impl Layout {
    /// The tiles that hold a feature map of `shape`, with `size` bytes per element.
    pub fn tiles(self, shape: Shape, size: usize) -> impl Iterator<Item = Tile> + Clone {
        (0..4).filter_map(move |tile| {
            let (right, lower) = (tile & 1, tile >> 1);
            let split_x = self.width.min(shape.width);
            let split_y = self.heights[right].min(shape.height);
            let (x, width) = [(0, split_x), (split_x, shape.width - split_x)][right];
            let (y, height) = [(0, split_y), (split_y, shape.height - split_y)][lower];
            let shape = Shape::new(height, width, shape.depth);
            let base = self.bases[tile];
            let strides = self.strides;
            (height > 0 && width > 0).then_some(Tile { y, x, shape, base, strides, size })
        })
    }
}

/// Cuts `0..length` into pieces of `step`; the last may be shorter.
pub(crate) fn steps(
    length: usize,
    step: usize,
) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator + Clone {
    (0..length.div_ceil(step)).map(move |i| i * step..length.min((i + 1) * step))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_span_is_the_hull_of_the_runs(
            (height, width, depth) in (1..4usize, 1..4usize, 1..50usize),
            (row, pixel, brick) in (-99..99i64, -99..99i64, -99..99i64),
            size in 1..3usize,
        ) {
            let (shape, strides) = (Shape { height, width, depth }, Strides { row, pixel, brick });
            let tile = Tile { y: 0, x: 0, shape, base: 7, strides, size };
            let hull = tile.runs().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            prop_assert_eq!(Some(tile.span()), hull);
        }
    }
}
