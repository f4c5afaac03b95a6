//! Counts the beats and bursts that an operation puts on the bus.
//!
//! The hardware works through the OFM block by block. For each block it reads the input window (once for each part of
//! a large kernel), and for each block position all weights and scales. A transfer moves every aligned beat that it
//! touches, and whole bricks in NHCWB16. Only alignment matters, so rows and pixels are counted by their address
//! modulo the beat, and the time taken does not grow with the number of blocks.

use std::ops::Range;

use crate::blocks::U85Rams;
use crate::config::{Family, Variant};
use crate::dma::Dma;
use crate::layout::{BRICK, Layout, Shape, Tile, steps};
use crate::memory::Role;
use crate::op::{Axis, Compute, Input, Kernel, Output, ResizeAxis, Source, Storage, Streams};

/// The widest beat, in bytes.
const PERIOD: usize = 16;
/// The lengths that a burst can be limited to, in bytes.
pub(super) const BURST_SIZES: [i64; 2] = [64, 128];

/// The order in which a feature map is moved.
struct Walk {
    /// Ranges of rows, of columns and of channels. Each box of them is moved on its own.
    cuts: [Vec<Range<usize>>; 3],
    times: u64,
    /// The most channels of an NHWC pixel that are moved together.
    piece: usize,
}

/// The transfers of one tensor or stream.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    pub region: u8,
    pub beats: u64,
    /// For each of [`BURST_SIZES`].
    pub bursts: [u64; 2],
    /// For a feature map, the words of the NPU's own RAM that its pixels take. Each pixel starts a new one.
    pub words: u64,
}

impl Flow {
    pub fn new(region: u8) -> Flow {
        Flow { region, ..Flow::default() }
    }

    /// Adds `count` transfers of `length` bytes.
    pub fn add(&mut self, beat: i64, start: i64, length: i64, count: u64) {
        let beats = (start.rem_euclid(beat) + length + beat - 1) / beat;
        self.beats = self.beats.saturating_add(count.saturating_mul(beats as u64));
        for (bursts, size) in self.bursts.iter_mut().zip(BURST_SIZES) {
            *bursts = bursts.saturating_add(count.saturating_mul(((beats * beat + size - 1) / size) as u64));
        }
    }

    /// Adds the transfers of the part of `tile` that `walk` covers.
    fn add_tile(&mut self, variant: Variant, tile: &Tile, bricked: bool, walk: &Walk) {
        let Tile { shape, strides, size, .. } = *tile;
        let (beat, cuts, times) = (variant.beat_bytes(), &walk.cuts, walk.times);
        let inside = |cut: &Range<usize>, first: usize, length: usize| {
            cut.start.saturating_sub(first).min(length)..cut.end.saturating_sub(first).min(length)
        };
        let columns = || cuts[1].iter().map(|cut| inside(cut, tile.x, shape.width)).filter(|cut| !cut.is_empty());
        let rows = residues(cuts[0].iter().map(|cut| inside(cut, tile.y, shape.height)), strides.row);

        let word_bytes = if variant.family() == Family::U85 { 16 } else { 8 };
        let pixel_words: usize = cuts[2].iter().map(|cut| (cut.len() * size).div_ceil(word_bytes)).sum();
        let row_words = (columns().map(|cut| cut.len() as u64).sum::<u64>()).saturating_mul(pixel_words as u64);
        self.words = self.words.saturating_add(row_words.saturating_mul(rows.iter().sum::<u64>() * times));

        let mut add = |start: i64, length: usize, count: u64| {
            for (row, &rows) in rows.iter().enumerate().filter(|(_, rows)| **rows > 0) {
                self.add(beat, tile.base + row as i64 + start, length as i64, (rows * times).saturating_mul(count));
            }
        };
        if bricked {
            let bricks = cuts[2].iter().map(|cut| (cut.end.div_ceil(BRICK) - cut.start / BRICK) as u64).sum();
            for cut in columns() {
                add(0, cut.len() * BRICK * size, bricks);
            }
            return;
        }
        let pixels = residues(columns(), strides.pixel);
        let pieces = |cut: &Range<usize>| {
            let first = cut.start;
            steps(cut.len(), walk.piece).map(move |piece| first + piece.start..first + piece.end)
        };
        for channels in cuts[2].iter().flat_map(pieces) {
            let start = (channels.start * size) as i64;
            let length = channels.len() * size;
            if strides.pixel == length as i64 {
                for cut in columns() {
                    add(start + cut.start as i64 * strides.pixel, cut.len() * length, 1);
                }
            } else {
                for (pixel, &count) in pixels.iter().enumerate() {
                    if count > 0 {
                        add(start + pixel as i64, length, count);
                    }
                }
            }
        }
    }
}

/// How many positions of `cuts` lie at each offset modulo the widest beat.
fn residues(cuts: impl Iterator<Item = Range<usize>>, stride: i64) -> [u64; PERIOD] {
    let mut counts = [0; PERIOD];
    for cut in cuts {
        for position in cut.clone().take(PERIOD) {
            counts[(position as i64 * stride).rem_euclid(PERIOD as i64) as usize] +=
                (cut.end - position).div_ceil(PERIOD) as u64;
        }
    }
    counts
}

/// The bus transfers of a kernel operation.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    pub inputs: [Flow; 2],
    pub weights: Flow,
    pub scales: Flow,
    pub output: Flow,
}

pub(super) fn of(variant: Variant, kernel: &Kernel) -> Traffic {
    let blocks = kernel.blocks();
    let stream = |streams: &Streams| {
        let mut flow = Flow::new(streams.region);
        for span in streams.used() {
            flow.add(variant.beat_bytes(), 0, span.end - span.start, (blocks.height * blocks.width) as u64);
        }
        flow
    };
    let input = |input: Option<Input>, is_second| match input {
        Some(input @ Input { source: Source::Stored(Storage::Memory(layout)), .. }) => {
            let (cuts, times) = input_cuts(variant, kernel, &input, is_second);
            let walk = Walk { cuts, times, piece: kernel.slice_depth(variant) };
            feature_map(variant, layout, input.shape, input.element.size(), &walk)
        }
        _ => Flow::default(),
    };
    let mut traffic = Traffic { inputs: [input(kernel.ifm, false), input(kernel.ifm2, true)], ..Traffic::default() };
    if let Compute::Convolution(weights) = &kernel.compute {
        traffic.weights = stream(&weights.streams);
    }
    if let Some(scales) = kernel.output.as_ref().and_then(|output| output.channel_scales.as_ref()) {
        traffic.scales = stream(&scales.streams);
    }
    if let Some(output @ &Output { storage: Storage::Memory(layout), .. }) = kernel.output.as_ref() {
        let cuts = output.axes.map(|axis| steps(kernel.shape.axes()[axis], kernel.block.axes()[axis]).collect());
        // The output unit of each core yields a brick's worth of channels at a time.
        let walk = Walk { cuts, times: 1, piece: BRICK * variant.cores() };
        traffic.output = feature_map(variant, layout, output.stored_shape(kernel.shape), output.element.size(), &walk);
    }
    traffic
}

/// The flows of a DMA that go through a port.
pub(super) fn of_dma(variant: Variant, dma: &Dma) -> impl Iterator<Item = (Role, Flow)> {
    let sides = [(dma.source, Role::Source), (dma.destination, Role::Destination)];
    let sides = sides.map(|(side, role)| side.region.map(|region| (region, dma.tile(&side), role)));
    let indices = dma.index_tile().map(|(region, tile)| (region, tile, Role::Indices));
    let tiles = if dma.bytes() == 0 { [None; 3] } else { [sides[0], sides[1], indices] };
    tiles.into_iter().flatten().map(move |(region, tile, role)| {
        let mut flow = Flow::new(region);
        if tile.shape.height * tile.shape.width == 1 {
            flow.add(variant.beat_bytes(), tile.base, (tile.shape.depth * tile.size) as i64, 1);
        } else {
            let cuts = tile.shape.axes().map(|size| std::iter::once(0..size).collect());
            flow.add_tile(variant, &tile, false, &Walk { cuts, times: 1, piece: tile.shape.depth });
        }
        (role, flow)
    })
}

fn feature_map(variant: Variant, layout: Layout, shape: Shape, size: usize, walk: &Walk) -> Flow {
    let mut flow = Flow::new(layout.region);
    for tile in layout.tiles(shape, size) {
        flow.add_tile(variant, &tile, layout.bricked, walk);
    }
    flow
}

/// The ranges of rows, columns and channels in which an input is read, and how often each box of them is.
fn input_cuts(variant: Variant, kernel: &Kernel, input: &Input, is_second: bool) -> ([Vec<Range<usize>>; 3], u64) {
    let Kernel { shape, block, .. } = *kernel;
    let own = |axis: usize| -> Vec<_> {
        let repeated = input.shape.axes()[axis] == 1;
        steps(shape.axes()[axis], block.axes()[axis]).map(|cut| if repeated { 0..1 } else { cut }).collect()
    };
    let all_channels = || std::iter::once(0..input.shape.depth).collect();
    match &kernel.compute {
        Compute::MatMul if is_second => {
            let columns = steps(shape.depth, block.depth).collect();
            ([own(0), columns, all_channels()], shape.width.div_ceil(block.width) as u64)
        }
        Compute::Resize(resize) => {
            let rows = resize_cuts(resize.y, shape.height, block.height);
            ([rows, resize_cuts(resize.x, shape.width, block.width), own(2)], 1)
        }
        Compute::Elementwise(..) => ([0, 1, 2].map(own), 1),
        _ if is_second => ([0, 1, 2].map(own), 1),
        _ => {
            let window = kernel.window;
            let rows = window_cuts(&window.y, window.upscale_shift(), shape.height, block.height);
            let columns = window_cuts(&window.x, window.upscale_shift(), shape.width, block.width);
            if !kernel.mixes_channels() {
                return ([rows, columns, own(2)], 1);
            }
            let depth_blocks = shape.depth.div_ceil(block.depth);
            if kernel.kernel_parts() > 1 {
                return ([rows, columns, all_channels()], depth_blocks as u64);
            }
            if variant.family() != Family::U85 {
                // An input that fits the two buffers stays there for all the blocks at one position.
                let stays = input.shape.depth <= 2 * kernel.slice_depth(variant);
                return ([rows, columns, all_channels()], if stays { 1 } else { depth_blocks as u64 });
            }
            let longest = |cuts: &[Range<usize>]| cuts.iter().map(Range::len).max().unwrap_or(0);
            let channels = buffered_channel_cuts(variant, kernel, input, longest(&rows) * longest(&columns));
            ([rows, columns, channels], 1)
        }
    }
}

/// The channels that a U85 reads for the blocks at one position. It goes through them forwards and backwards in turn,
/// and does not read again what its input buffer still holds. The parts of a large kernel displace one another.
fn buffered_channel_cuts(variant: Variant, kernel: &Kernel, input: &Input, pixels: usize) -> Vec<Range<usize>> {
    let buffer_bytes = U85Rams::of(variant).input;
    let depth = input.shape.depth;
    let part = kernel.slice_depth(variant);
    let part_bytes = pixels.max(1) * part.min(depth.next_multiple_of(BRICK)) * input.element.size();
    let held = buffer_bytes / part_bytes * part;
    let cut = |block: usize| match block {
        0 => 0..depth,
        _ if block % 2 == 1 => 0..depth.next_multiple_of(part).saturating_sub(held).min(depth),
        _ => held.min(depth)..depth,
    };
    (0..kernel.shape.depth.div_ceil(kernel.block.depth)).map(cut).filter(|cut| !cut.is_empty()).collect()
}

/// Along one axis, the stored positions that each block reads for each part of the kernel.
fn window_cuts(axis: &Axis, upscale_shift: u32, outputs: usize, block: usize) -> Vec<Range<usize>> {
    let parts = |block: Range<usize>| {
        steps(axis.taps, axis.part_taps()).map(move |taps| axis.stored_range(&block, &taps, outputs, upscale_shift))
    };
    steps(outputs, block).flat_map(parts).collect()
}

fn resize_cuts(axis: ResizeAxis, outputs: usize, block: usize) -> Vec<Range<usize>> {
    steps(outputs, block).map(|block| axis.position(block.start)..axis.position(block.end - 1) + 2).collect()
}
