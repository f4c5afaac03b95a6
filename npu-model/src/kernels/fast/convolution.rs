//! Convolution, depthwise convolution and matrix multiplication, cut into tasks by rows and by groups of 16 channels.

use std::ops::Range;

use super::band::{Band, Bits, Gather};
use super::blocks::{self, Blocks, StoredSums};
use super::dot_products::{self, WeightQuads};
use super::isa::Isa;
use super::products::{Bytes, Offsets, Patches, Sink, Words, convolve, convolve_depthwise};
use super::requantization::Requantization;
use super::winograd::{self, Grid};
use super::workers::{Piece, Scratch, Split, Workers};
use super::{Computed, Work, matrix_vector};
use crate::kernels::{Target, Tensor, View};
use crate::layout::{BRICK, ElementType, Shape, Strides};
use crate::op::{AccumulatorStart, Compute, Input};
use crate::threads::share;
use crate::weights::{BytePairs, ChannelScale, Filter, FilterGroup, Scales, WeightPairs};

/// A band of this many values stays in a core's second-level cache, and a depthwise one in its first.
const BAND_VALUES: usize = 48 << 10;
const DEPTHWISE_BAND_VALUES: usize = 8 << 10;
/// A piece of this size is still cached when it is stored.
const PIECE_BYTES: usize = 32 << 10;
/// Fewer pixels do not repay the fetching of their weights.
const BAND_PIXELS: usize = 96;
/// What it costs to finish a result and to gather an input, in multiply-accumulates.
const OVERHEAD: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Direct,
    /// The same on bytes, with this zero point.
    DotProducts(u8),
    Depthwise,
    /// The filter is transformed, and the input is gathered for an even height and width.
    Winograd,
}

/// What one group of channels is computed from, by each method.
enum Group<'a, I: Isa> {
    Direct(Patches<'a>, &'a [WeightPairs]),
    DotProducts(Patches<'a, u8>, &'a [WeightQuads], I::Sums),
    /// What its block has summed.
    Summed(&'a [StoredSums]),
    Depthwise(Patches<'a>, &'a [WeightPairs]),
    Winograd(Grid, &'a [i16], &'a [WeightPairs]),
}

#[derive(Clone, Copy)]
struct Convolution<'a> {
    shape: Shape,
    gather: Gather<'a>,
    /// One filter, or one for each row of a matrix multiplication.
    filters: &'a [Filter],
    method: Method,
    /// `None` leaves 32-bit sums.
    requantization: Option<Requantization<'a>>,
}

pub(super) fn run<I: Isa>(Work { isa, workers, kernel, operands, target }: Work<I>) -> Option<Computed> {
    let ifm = kernel.ifm?;
    let matrices;
    let filters = if kernel.compute == Compute::MatMul {
        matrices = matrix_filters(isa, kernel.ifm2?, operands.ifm2)?;
        &matrices[..]
    } else {
        std::slice::from_ref(operands.filter())
    };
    let gain = i128::from(filters.iter().map(|filter| filter.gain).max()?);
    let gather = Gather {
        ifm: operands.ifm,
        zero_point: ifm.zero_point,
        bits: Bits::All,
        window: kernel.window,
        shape: kernel.shape,
    };
    let method = |gather: &Gather| match gather.byte_zero_point::<I>() {
        _ if !kernel.mixes_channels() => Method::Depthwise,
        Some(zero_point) if I::HAS_DOT_PRODUCTS && filters[0].byte_pairs().is_some() => Method::DotProducts(zero_point),
        _ => Method::Direct,
    };
    let mut convolution =
        Convolution { shape: kernel.shape, gather, filters, method: method(&gather), requantization: None };

    let (min, max) = ifm.range();
    let is_narrow = min >= i16::MIN.into() && max <= i16::MAX.into();
    let global = kernel.output.as_ref().filter(|_| operands.scales.is_none());
    let global = global.map(|output| Scales::new(vec![ChannelScale { bias: 0, scale: output.scale }; BRICK]));
    if let (Some(output), Some(scales)) = (&kernel.output, operands.scales.or(global.as_ref()))
        && is_narrow
        && kernel.accumulator.start == AccumulatorStart::Reset
        && scales.max_sum.is_some_and(|max_sum| gain * ifm.magnitude() <= max_sum.into())
        && let Some(requantization) = Requantization::new(output, scales, operands.tables)
    {
        convolution.requantization = Some(requantization);
        if kernel.mixes_channels()
            && kernel.shape.height * kernel.shape.width * kernel.window.taps() == 1
            && let Some(weights) = filters[0].byte_pairs()
        {
            return Some(convolution.run_single_pixel(isa, workers, target, weights, requantization));
        }
        let (magnitude, inputs) = (ifm.magnitude(), ifm.shape.depth);
        if convolution.method == Method::Direct
            && winograd::suits(&kernel.window, kernel.shape, inputs, magnitude, gain * magnitude)
        {
            convolution.switch_to_winograd();
        }
        return Some(convolution.run(isa, workers, target));
    }

    let sums_are_exact = |magnitude: i128| kernel.accumulator.bits == 32 || gain * magnitude <= i32::MAX.into();
    let mut sums = |bits| {
        let gather = Gather { bits, ..gather };
        Convolution { gather, method: method(&gather), ..convolution }.run(isa, workers, None);
        workers.assemble(kernel.shape, ElementType::I32)
    };
    let words = |tensor: &Tensor| -> Vec<i64> {
        tensor.bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word).into()).collect()
    };
    if is_narrow && sums_are_exact(ifm.magnitude()) {
        return Some(Computed::Sums(words(&sums(Bits::All))));
    }
    let largest_part = (ifm.magnitude() / 256 + 1).max(255);
    if !sums_are_exact(largest_part) {
        return None;
    }
    let low = words(&sums(Bits::LowByte));
    let high = words(&sums(Bits::AboveLowByte));
    Some(Computed::Sums(low.into_iter().zip(high).map(|(low, high)| low + (high << 8)).collect()))
}

/// The weights of `group` as words, in `buffer` if need be.
fn widened<'a>(isa: impl Isa, group: FilterGroup<'a>, buffer: &'a mut Vec<WeightPairs>) -> &'a [WeightPairs] {
    let bytes = match group {
        FilterGroup::Words(words) => return words,
        FilterGroup::Bytes(bytes) => bytes,
    };
    buffer.resize(buffer.len().max(bytes.len()), WeightPairs::default());
    isa.enabled(
        #[inline(always)]
        || {
            for (words, bytes) in buffer.iter_mut().zip(bytes) {
                *words = isa.widen_weights(bytes);
            }
        },
    );
    &buffer[..bytes.len()]
}

/// A filter for each row of IFM2, whose pixels are the output channels.
fn matrix_filters(isa: impl Isa, input: Input, view: View) -> Option<Vec<Filter>> {
    let (min, max) = input.range();
    let Shape { height, width, depth } = view.shape;
    let padded_weights = height * width.next_multiple_of(BRICK) * depth;
    if min < i16::MIN.into() || max > i16::MAX.into() || padded_weights > crate::kernels::MAX_ELEMENTS {
        return None;
    }
    let gather = Gather {
        ifm: view,
        zero_point: input.zero_point,
        bits: Bits::All,
        window: crate::op::Window::UNIT,
        shape: view.shape,
    };
    let mut band = Band::default();
    let filter = |y: usize| {
        gather.fill::<i16>(isa, &(y..y + 1), &(0..depth), depth, &mut band);
        let mut filter = Filter::new(width, 1, depth.next_multiple_of(2));
        for (channel, weights) in band.values().chunks(depth).take(width).enumerate() {
            filter.set(channel, 0, weights);
        }
        filter.measure_gain();
        filter
    };
    Some((0..height).map(filter).collect())
}

impl Convolution<'_> {
    fn switch_to_winograd(&mut self) {
        let filter = &self.filters[0];
        let transformed =
            filter.transformed.get_or_init(|| winograd::transform_filter(filter, self.shape.depth).into());
        self.filters = std::slice::from_ref(transformed);
        self.method = Method::Winograd;
        let Gather { window, shape, .. } = &mut self.gather;
        for (axis, size) in [(&mut window.y, &mut shape.height), (&mut window.x, &mut shape.width)] {
            axis.pad_after += *size % 2;
            *size = size.next_multiple_of(2);
        }
    }

    fn is_depthwise(&self) -> bool {
        self.method == Method::Depthwise
    }

    /// Values for each pixel of a band.
    fn pitch(&self) -> usize {
        if self.is_depthwise() { BRICK } else { self.filters[0].tap_terms }
    }

    fn split(&self, workers: &Workers) -> Split {
        let (shape, window, threads) = (self.shape, self.gather.window, workers.pool.threads());
        let (terms, band_values, step) = match self.method {
            Method::Direct | Method::DotProducts(_) => (window.taps() * self.pitch(), BAND_VALUES, 1),
            Method::Depthwise => (window.taps() * 4, DEPTHWISE_BAND_VALUES, 1),
            // The transformed input is four times as large.
            Method::Winograd => (4 * self.pitch(), BAND_VALUES / 2, 2),
        };
        let (pixels, groups) = (shape.height * shape.width, shape.depth.div_ceil(BRICK));
        let tasks = workers.tasks_for(pixels * groups * BRICK * (terms + OVERHEAD));
        let for_input = (shape.height * window.y.stride * self.gather.width() * self.pitch()).div_ceil(band_values);
        let for_output = shape.elements().div_ceil(PIECE_BYTES).min(pixels / BAND_PIXELS);
        let for_threads = if groups < threads { tasks } else { tasks.min(pixels / BAND_PIXELS) };
        let bands = match for_input.max(for_output).max(for_threads) {
            _ if self.filters.len() > 1 => shape.height,
            0 | 1 => 1,
            bands => bands.next_multiple_of(threads.min(tasks)).min(shape.height.div_ceil(step)),
        };
        // Each thread should get as many tasks as any other.
        let sets = if tasks > 1 && bands == 1 && groups > threads {
            tasks.min(groups / threads * threads)
        } else {
            tasks.div_ceil(bands)
        };
        Split { height: shape.height, step, bands, sets: sets.min(groups) }
    }

    fn run<I: Isa>(&self, isa: I, workers: &mut Workers, target: Option<Target>) -> Computed {
        let (shape, window, split) = (self.shape, self.gather.window, self.split(workers));
        // Offsets count pairs, or bricks if depthwise. The taps of a row are one run unless they are dilated.
        let unit = if self.is_depthwise() { 1 } else { self.pitch() / 2 };
        let row = self.gather.width() * unit;
        let run_starts = if self.is_depthwise() || window.x.dilation > 1 { window.x.taps } else { 1 };
        let mut runs = Vec::with_capacity(window.taps() + 1);
        for y in 0..window.y.taps {
            runs.extend((0..run_starts).map(|x| y * window.y.dilation * row + x * window.x.dilation * unit));
        }
        if self.is_depthwise() && runs.len() % 2 == 1 {
            runs.push(0);
        }
        let band_height = split.step * shape.height.div_ceil(split.step).div_ceil(split.bands);
        let mut pixels = Vec::with_capacity(band_height * shape.width);
        for y in 0..band_height {
            pixels.extend((0..shape.width).map(|x| y * window.y.stride * row + x * window.x.stride * unit));
        }
        workers.run(split, target, &|scratch, piece, rows, set| {
            let groups = share(shape.depth.div_ceil(BRICK), split.sets, set);
            let offsets = Offsets::new(&pixels[..rows.len() * shape.width], &runs);
            self.task(isa, scratch, piece, rows, groups, offsets);
        })
    }

    fn run_single_pixel<I: Isa>(
        &self,
        isa: I,
        workers: &mut Workers,
        target: Option<Target>,
        weights: &[BytePairs],
        requantization: Requantization,
    ) -> Computed {
        let (split, depth, pairs) = (self.split(workers), self.shape.depth, self.pitch() / 2);
        let Requantization { scales, range, .. } = requantization;
        workers.run(split, target, &|scratch, piece, rows, set| {
            let groups = share(depth.div_ceil(BRICK), split.sets, set);
            let channels = groups.start * BRICK..depth.min(groups.end * BRICK);
            let out = piece.prepare(&rows, 1, &channels, Strides::packed(self.shape, 1), 1, groups.len() * BRICK);
            let band = &mut scratch.bands[0];
            self.gather.fill::<i16>(isa, &rows, &(0..self.gather.ifm.shape.depth), self.pitch(), band);
            let input = (&band.values().as_chunks().0[..pairs], self.gather.byte_zero_point::<I>());
            let lanes = groups.clone().map(|group| scales.of_group(group));
            matrix_vector::multiply(isa, input, &weights[groups.start * pairs..], lanes, range, out.as_chunks_mut().0);
            requantization.look_up(out);
        })
    }

    fn task<I: Isa>(
        &self,
        isa: I,
        scratch: &mut Scratch,
        piece: &mut Piece,
        rows: Range<usize>,
        groups: Range<usize>,
        offsets: Offsets,
    ) {
        let Shape { width, depth, .. } = self.shape;
        let size = if self.requantization.is_some() { 1 } else { 4 };
        let plane = rows.len() * width * BRICK * size;
        let channels = groups.start * BRICK..depth.min(groups.end * BRICK);
        let strides = Strides { row: (width * BRICK * size) as i64, pixel: (BRICK * size) as i64, brick: plane as i64 };
        let out = piece.prepare(&rows, width, &channels, strides, size, plane * groups.len());
        let filter = &self.filters[rows.start.min(self.filters.len() - 1)];
        let grid = Grid { height: rows.len(), width, depth: self.pitch() };
        if I::HAS_BLOCKS
            && let Method::DotProducts(zero_point) = self.method
        {
            self.gather_band(isa, scratch, &rows, groups.start, grid);
            let patches = Patches { band: scratch.bands[0].values(), offsets };
            let blocks =
                Blocks { patches, filter, zero_point, quads: &mut scratch.quads, sums: &mut scratch.block_sums };
            return blocks.convolve(isa, groups.clone(), &mut |index, pixels, sums| {
                let start = (index - groups.start) * plane + pixels.start * BRICK * size;
                self.finish(isa, index, Group::Summed(sums), &mut out[start..][..pixels.len() * BRICK * size]);
            });
        }
        for (index, out) in groups.zip(out.chunks_exact_mut(plane)) {
            self.gather_band(isa, scratch, &rows, index, grid);
            let band = &scratch.bands[0];
            let patches = Patches { band: band.values(), offsets };
            let group = match (self.method, filter.group(index)) {
                (Method::DotProducts(zero_point), weights) if I::HAS_DOT_PRODUCTS => {
                    let (quads, [start]) =
                        dot_products::regroup(isa, [weights.bytes()], offsets.runs(), zero_point, &mut scratch.quads);
                    Group::DotProducts(Patches { band: band.values(), offsets }, quads.as_flattened(), start)
                }
                (Method::DotProducts(_), _) => unreachable!("this instruction set has no dot products"),
                (Method::Direct, weights) => Group::Direct(patches, widened(isa, weights, &mut scratch.weights)),
                (Method::Depthwise, weights) => Group::Depthwise(patches, widened(isa, weights, &mut scratch.weights)),
                (Method::Winograd, weights) => {
                    Group::Winograd(grid, patches.band, widened(isa, weights, &mut scratch.weights))
                }
            };
            self.finish(isa, index, group, out);
        }
    }

    /// Puts the input for the group of channels with the number `index` in the first band, unless it is there already.
    fn gather_band<I: Isa>(&self, isa: I, scratch: &mut Scratch, rows: &Range<usize>, index: usize, grid: Grid) {
        let channels = if self.is_depthwise() {
            index * BRICK..self.shape.depth.min((index + 1) * BRICK)
        } else {
            0..self.gather.ifm.shape.depth
        };
        let origin = (rows.start, channels.start);
        if scratch.band_origin.replace(origin) == Some(origin) {
            return;
        }
        let [band, untransformed] = &mut scratch.bands;
        match self.method {
            Method::DotProducts(_) if I::HAS_DOT_PRODUCTS => {
                self.gather.fill::<u8>(isa, rows, &channels, self.pitch(), band)
            }
            Method::Winograd => {
                let rows = rows.start..rows.end.next_multiple_of(2);
                self.gather.fill::<i16>(isa, &rows, &channels, self.pitch(), untransformed);
                grid.transform_input(isa, untransformed.values(), band);
            }
            _ => self.gather.fill::<i16>(isa, rows, &channels, self.pitch(), band),
        }
    }

    /// Computes the group of channels with the number `index` into `out`.
    fn finish<I: Isa>(&self, isa: I, index: usize, group: Group<I>, out: &mut [u8]) {
        let Some(requantization @ Requantization { scales, range, is_simple, .. }) = self.requantization else {
            return group.compute(isa, || Words(out.as_chunks_mut().0));
        };
        let lanes = scales.of_group(index);
        let bricks = out.as_chunks_mut().0;
        // Only vectors gain from the shorter form.
        if I::HAS_VECTORS && is_simple {
            group.compute(
                isa,
                #[inline(always)]
                || Bytes::<I, true> { out: bricks, requantizer: isa.requantizer(lanes, range) },
            );
        } else {
            group.compute(
                isa,
                #[inline(always)]
                || Bytes::<I, false> { out: bricks, requantizer: isa.requantizer(lanes, range) },
            );
        }
        requantization.look_up(out);
    }
}

impl<I: Isa> Group<'_, I> {
    /// The sink is made beside the loop, so that its vectors go straight into registers.
    fn compute<S: Sink<I>>(self, isa: I, sink: impl FnOnce() -> S) {
        match self {
            Group::Direct(patches, weights) => isa.enabled(
                #[inline(always)]
                move || convolve(isa, patches, weights, isa.zero(), &mut sink()),
            ),
            Group::DotProducts(patches, weights, start) if I::HAS_DOT_PRODUCTS && !I::HAS_BLOCKS => isa.enabled(
                #[inline(always)]
                move || convolve(isa, patches, weights, start, &mut sink()),
            ),
            Group::Summed(sums) if I::HAS_BLOCKS => isa.enabled(
                #[inline(always)]
                move || blocks::pass_on(isa, sums, &mut sink()),
            ),
            Group::DotProducts(..) | Group::Summed(_) => unreachable!("this instruction set does not compute them so"),
            Group::Depthwise(patches, weights) => isa.enabled(
                #[inline(always)]
                move || convolve_depthwise(isa, patches, weights, &mut sink()),
            ),
            Group::Winograd(grid, input, weights) => isa.enabled(
                #[inline(always)]
                move || grid.convolve(isa, input, weights, &mut sink()),
            ),
        }
    }
}
