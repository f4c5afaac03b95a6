//! Whether `BLOCKDEP` lets an operation read what the one before has yet to write.
//!
//! An operation's fetch number `i`, from 0, may start while the last `BLOCKDEP - i` blocks of the operation before are
//! unwritten. Vela works this out from its tensors. Here it is done by address, so it holds for any producer of streams.

use std::ops::Range;

use super::{Found, Rule, Subject};
use crate::blocks::Area;
use crate::config::{Family, Variant};
use crate::layout::{BRICK, Layout, Shape, Strides, Tile, steps};
use crate::op::{Compute, Input, Kernel, Output, ResizeAxis, Source, Storage};
use crate::stream::opcodes as op;
use crate::violation::ViolationKind;

const TOO_EARLY: Rule = Rule::new(ViolationKind::BlockDependency, "no block may be read before it is written");
/// The check ends when a job has had this many runs of bytes compared, so that no stream can make it hang.
const MAX_RUNS: usize = 1 << 24;

#[derive(Default)]
pub(super) struct BlockDependency {
    /// The last operation or chain, and its offset, unless it is known to have finished.
    previous: Option<(Kernel, u32)>,
    runs_compared: usize,
}

impl BlockDependency {
    pub fn forget_previous(&mut self) {
        self.previous = None;
    }

    pub fn check(&mut self, Subject { state, kernel }: Subject, found: &mut Found) {
        if let Some((previous, offset)) = &self.previous
            && self.runs_compared < MAX_RUNS
            && let Some(safe) = largest_safe(state.variant, previous, kernel, &mut self.runs_compared)
        {
            let fact = format_args!(
                "is {}, and above {safe} it overtakes the {} at stream offset {offset:#x}",
                kernel.block_dependency,
                previous.name()
            );
            found.add(op::BLOCKDEP, fact, TOO_EARLY);
        }
        // The operations of a chain work side by side, so all of them follow what came before the chain.
        if !kernel.feeds_chain() {
            self.previous = Some((kernel.clone(), found.offset));
        }
    }
}

/// The largest `BLOCKDEP` that `kernel` could have, if its own is too large.
fn largest_safe(variant: Variant, previous: &Kernel, kernel: &Kernel, runs_compared: &mut usize) -> Option<usize> {
    let output = previous.output.as_ref()?;
    let Storage::Memory(written) = output.storage else { return None };
    let written =
        FeatureMap { layout: written, shape: output.stored_shape(previous.shape), size: output.element.size() };
    let blocks = previous.blocks().elements();
    let allowed = usize::from(kernel.block_dependency);
    let mut safe = allowed;
    for (input, is_second) in [(kernel.ifm, false), (kernel.ifm2, true)] {
        let Some(input @ Input { source: Source::Stored(Storage::Memory(layout)), .. }) = input else { continue };
        let read = FeatureMap { layout, shape: input.shape, size: input.element.size() };
        if layout.region != written.layout.region || !overlap(&read.span(), &written.span()) {
            continue;
        }
        for (fetch, area) in first_fetches(variant, kernel, &input, is_second, safe).iter().enumerate() {
            for from_end in 0..safe.saturating_sub(fetch).min(blocks) {
                let block = stored_area(previous, output, previous.block_area(blocks - 1 - from_end));
                if share_bytes((&read, area), (&written, &block), runs_compared) {
                    safe = fetch + from_end;
                    break;
                }
            }
        }
    }
    (safe < allowed).then_some(safe)
}

/// What each of the first `count` fetches reads of an input.
fn first_fetches(variant: Variant, kernel: &Kernel, input: &Input, is_second: bool, count: usize) -> Vec<Area> {
    let Kernel { shape, window, .. } = *kernel;
    let mut fetches = Vec::new();
    for block in 0..kernel.blocks().elements() {
        if fetches.len() >= count {
            break;
        }
        let [rows, columns, channels] = kernel.block_area(block);
        let slices = steps(input.shape.depth, kernel.slice_depth(variant));
        match &kernel.compute {
            Compute::MatMul if is_second => {
                fetches.extend(slices.take(count).map(|slice| [rows.clone(), channels.clone(), slice]));
            }
            Compute::Resize(resize) => fetches.push([sampled(resize.y, rows), sampled(resize.x, columns), channels]),
            compute if is_second || matches!(compute, Compute::Elementwise(..)) => {
                let repeated = |range, size| if size == 1 { 0..1 } else { range };
                let Shape { height, width, depth } = input.shape;
                fetches.push([repeated(rows, height), repeated(columns, width), repeated(channels, depth)]);
            }
            _ => {
                // At each position, every second block of a U85 goes through the input's depth backwards.
                let is_backwards = variant.family() == Family::U85 && block % kernel.blocks().depth % 2 == 1;
                let slices: Vec<_> = match kernel.mixes_channels() {
                    false => vec![channels],
                    true if is_backwards => slices.rev().take(count).collect(),
                    true => slices.take(count).collect(),
                };
                for slice in slices {
                    for y_taps in steps(window.y.taps, window.y.part_taps()).take(count) {
                        for x_taps in steps(window.x.taps, window.x.part_taps()).take(count) {
                            let rows = window.y.stored_range(&rows, &y_taps, shape.height, window.upscale_shift());
                            let columns = window.x.stored_range(&columns, &x_taps, shape.width, window.upscale_shift());
                            fetches.push([rows, columns, slice.clone()]);
                        }
                    }
                }
            }
        }
    }
    fetches.truncate(count);
    fetches
}

/// The input positions from which `outputs` are interpolated.
fn sampled(axis: ResizeAxis, outputs: Range<usize>) -> Range<usize> {
    axis.position(outputs.start)..axis.position(outputs.end - 1) + 2
}

/// Where a part of the result lies in the feature map as it is stored.
fn stored_area(kernel: &Kernel, output: &Output, mut area: Area) -> Area {
    if let Some(axis) = output.reversed {
        let size = kernel.shape.axes()[axis];
        area[axis] = size - area[axis].end..size - area[axis].start;
    }
    output.axes.map(|axis| area[axis].clone())
}

struct FeatureMap {
    layout: Layout,
    shape: Shape,
    /// Bytes per element.
    size: usize,
}

impl FeatureMap {
    fn span(&self) -> Range<i64> {
        hull(self.layout.tiles(self.shape, self.size))
    }

    /// The parts of its tiles that lie in `area`. Bricks are moved whole.
    fn tiles(&self, [rows, columns, channels]: &Area) -> impl Iterator<Item = Tile> {
        let first_channel = if self.layout.bricked { channels.start / BRICK * BRICK } else { channels.start };
        let depth = channels.end.min(self.shape.depth).saturating_sub(first_channel);
        self.layout.tiles(self.shape, self.size).filter_map(move |tile| {
            let inside = |range: &Range<usize>, first: usize, length: usize| {
                range.start.saturating_sub(first)..range.end.saturating_sub(first).min(length)
            };
            let rows = inside(rows, tile.y, tile.shape.height);
            let columns = inside(columns, tile.x, tile.shape.width);
            let shape = Shape::new(rows.len(), columns.len(), depth);
            let within_brick = (first_channel % BRICK * tile.size) as i64;
            let base = tile.base + tile.strides.offset(rows.start, columns.start, first_channel) + within_brick;
            (shape.elements() > 0).then_some(Tile { shape, base, ..tile })
        })
    }

    /// The same bytes in as few runs as there can be: one for each row, or for each row's stretch of bricks.
    fn with_joined_pixels(&self, tile: Tile) -> Tile {
        let Tile { shape, strides, size, .. } = tile;
        let (runs, run_elements, run_stride) = if self.layout.bricked {
            (shape.depth.div_ceil(BRICK), shape.width * BRICK, strides.brick)
        } else if strides.pixel == (shape.depth * size) as i64 {
            (1, shape.width * shape.depth, 0)
        } else {
            return tile;
        };
        let strides = Strides { row: strides.row, pixel: run_stride, brick: (BRICK * size) as i64 };
        Tile { shape: Shape::new(shape.height, runs, run_elements), strides, ..tile }
    }
}

fn hull(tiles: impl Iterator<Item = Tile>) -> Range<i64> {
    tiles.map(|tile| tile.span()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Each map comes with the part of it that counts.
fn share_bytes(read: (&FeatureMap, &Area), written: (&FeatureMap, &Area), runs_compared: &mut usize) -> bool {
    if !overlap(&hull(read.0.tiles(read.1)), &hull(written.0.tiles(written.1))) {
        return false;
    }
    let mut runs = Vec::new();
    for ((map, area), is_written) in [(read, false), (written, true)] {
        for tile in map.tiles(area) {
            runs.extend(map.with_joined_pixels(tile).runs().map(|run| (run, is_written)));
        }
    }
    *runs_compared += runs.len();
    runs.sort_unstable_by_key(|(run, _)| run.start);
    // How far the reads and the writes that start earlier reach.
    let mut ends = [i64::MIN; 2];
    for (run, is_written) in runs {
        if run.start < ends[usize::from(!is_written)] {
            return true;
        }
        let end = &mut ends[usize::from(is_written)];
        *end = run.end.max(*end);
    }
    false
}
