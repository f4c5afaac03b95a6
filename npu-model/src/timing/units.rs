//! The cycles for which an operation keeps the input buffer, the MAC array, the weight decoders and the output unit busy.
//!
//! The rates follow from the shape of the MAC array, and from the output unit's throughput as Vela 5.2 states it.

use super::traffic::Traffic;
use crate::config::{Family, Variant};
use crate::layout::{BRICK, Shape, steps};
use crate::op::{Activation, Compute, Elementwise, Input, Kernel, Pool, Source, Storage};
use crate::scale::Scale;
use crate::weights::{Encoding, Traversal, WeightLayout};

/// The MAC array's pause between one fetch's work and the next. No source states it. It is the round figure that best
/// suits the FVP's counts for five networks together.
const TURNAROUND_CYCLES: f64 = 16.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct UnitCycles {
    /// Filling the input buffer.
    pub load: f64,
    pub mac: f64,
    pub decoder: f64,
    /// The MAC array and its decoders together, with their pauses.
    pub multiply: f64,
    pub output: f64,
    /// Emptying the output buffer.
    pub store: f64,
}

pub(super) fn of(variant: Variant, kernel: &Kernel, traffic: &Traffic) -> UnitCycles {
    let blocks = kernel.blocks();
    let mac = mac_cycles(variant, kernel);
    let decoding = match &kernel.compute {
        Compute::Convolution(weights) => decoder_cycles(&weights.layout),
        _ => 0.0,
    };
    UnitCycles {
        load: load_cycles(variant, kernel, traffic),
        mac,
        decoder: decoding * (blocks.height * blocks.width) as f64,
        multiply: if mac > 0.0 { multiply_cycles(variant, kernel, mac, decoding) } else { 0.0 },
        output: output_cycles(variant, kernel),
        store: traffic.output.beats as f64 / bricks_per_cycle(variant),
    }
}

/// What passes into or out of the NPU's own RAM. Only the U85-2048's output unit yields more than a brick a cycle.
fn bricks_per_cycle(variant: Variant) -> f64 {
    if variant.macs() == 2048 { 2.0 } else { 1.0 }
}

/// The input buffer takes a word a cycle, however few channels a pixel has.
fn load_cycles(variant: Variant, kernel: &Kernel, traffic: &Traffic) -> f64 {
    let [ifm, ifm2] = traffic.inputs.map(|flow| flow.words as f64);
    if variant.family() != Family::U85 {
        // Two cores each take their own channels, unless both need all of them.
        let cores = if kernel.mixes_channels() { 1 } else { variant.cores() };
        return (ifm + ifm2) / cores as f64;
    }
    match kernel.ifm {
        Some(Input { source: Source::Stored(Storage::Memory(layout)), .. }) if layout.bricked => {
            ifm / bricks_per_cycle(variant)
        }
        _ => ifm,
    }
}

/// For one pass through the weights. A standard decoder yields eight a cycle, and up to 32 if most are zeros, as padding is.
fn decoder_cycles(layout: &WeightLayout) -> f64 {
    let values = layout.ofm_depth * layout.ifm_depth * layout.window.taps() / if layout.sparse { 2 } else { 1 };
    let padded = layout.length(0);
    let cycles = match layout.encoding {
        Encoding::Fast => padded * layout.decoders / 32,
        Encoding::Standard => (values / layout.decoders / 8).max(padded / 32),
    };
    cycles as f64
}

/// The sizes into which `step` cuts `length`, and how many there are of each.
fn pieces(length: usize, step: usize) -> [(usize, usize); 2] {
    [(step, length / step), (length % step, usize::from(!length.is_multiple_of(step)))]
}

/// The weights are decoded anew at each position of the block, so a small block at an edge waits for them.
fn multiply_cycles(variant: Variant, kernel: &Kernel, mac: f64, decoding: f64) -> f64 {
    let Kernel { shape, block, microblock, .. } = *kernel;
    let rows = pieces(shape.height, block.height).map(|(size, count)| (size.div_ceil(microblock.height), count));
    let columns = pieces(shape.width, block.width).map(|(size, count)| (size.div_ceil(microblock.width), count));
    let total = |axis: [(usize, usize); 2]| axis.iter().map(|(size, count)| size * count).sum::<usize>();
    let microblock_cycles = mac / (total(rows) * total(columns)) as f64;
    let fetches = kernel.blocks().elements() as f64 * kernel.depth_slices(variant) as f64;
    let mut cycles = fetches * TURNAROUND_CYCLES;
    for (height, row_count) in rows {
        for (width, column_count) in columns {
            cycles += (row_count * column_count) as f64 * decoding.max((height * width) as f64 * microblock_cycles);
        }
    }
    cycles
}

fn output_cycles(variant: Variant, kernel: &Kernel) -> f64 {
    if kernel.output.is_none() {
        return 0.0;
    }
    let (granule, rate) = if variant.family() == Family::U85 {
        // A cycle's elements are channels of one pixel, up to a brick.
        (Shape::new(1, 1, BRICK.min(variant.macs() as usize / 64)), u85_output_rate(variant, kernel))
    } else {
        // The accumulators of each core come in eights.
        (Shape { depth: 8 * variant.cores(), ..kernel.microblock }, u55_output_rate(variant, kernel))
    };
    kernel.shape.zip(granule, usize::next_multiple_of).elements() as f64 * rate
}

/// The U85 passes over the empty taps of a part-kernel's last group, but spends a least time on any group. Vela states
/// that for sparse weights and for the smaller sizes. The FVP's counts for single layers show 3 taps on the U85-512.
fn u85_part_kernel_taps(kernel: &Kernel, layout: &WeightLayout) -> usize {
    let least = match layout.variant.macs() {
        _ if layout.sparse => 4,
        ..512 => 2,
        _ => 3,
    };
    let (y, x) = (kernel.window.y, kernel.window.x);
    let mut taps = 0;
    for (height, rows) in pieces(y.taps, y.part_taps()) {
        for (width, columns) in pieces(x.taps, x.part_taps()) {
            let rest = height * width % layout.tap_multiple();
            let idle = if rest == 0 { 0 } else { rest.max(least) - rest };
            taps += rows * columns * (height * width + idle);
        }
    }
    taps
}

fn mac_cycles(variant: Variant, kernel: &Kernel) -> f64 {
    let Some(ifm) = kernel.ifm else { return 0.0 };
    let is_u85 = variant.family() == Family::U85;
    let bytes = ifm.element.size();
    let taps = kernel.window.taps();
    let depth = ifm.shape.depth;
    // Cycles for one microblock. Each of its results takes eight 8-bit products a cycle.
    let mut microblock = kernel.microblock;
    let mut cores = variant.cores();
    let cycles = match &kernel.compute {
        Compute::Elementwise(..) | Compute::Resize(_) => return 0.0,
        Compute::Convolution(weights) => {
            let layout = &weights.layout;
            if !is_u85 {
                cores = layout.decoders;
                if microblock.height == 2 && kernel.shape.height == 1 && kernel.window.y.taps == 1 {
                    microblock = Shape::new(1, 4, microblock.depth);
                }
            }
            let taps = match layout.traversal {
                // The older array spends cycles on the padding in its weights.
                _ if !is_u85 => layout.padded_taps(),
                Traversal::PartKernel => u85_part_kernel_taps(kernel, layout),
                _ => taps,
            };
            let products = taps
                * match layout.traversal {
                    Traversal::Depthwise => 8,
                    Traversal::DepthFirst if is_u85 => depth.next_multiple_of(if layout.sparse { 16 } else { 8 }),
                    _ => depth.next_multiple_of(layout.input_group()),
                };
            (products * bytes) as f64 / if layout.sparse { 16.0 } else { 8.0 }
        }
        Compute::MatMul | Compute::Pool(Pool::ReduceSum) => (taps * depth.div_ceil(8) * bytes) as f64,
        Compute::Pool(_) => (taps.max(4) * bytes) as f64,
    };
    let count = |axis: usize, unit: usize| -> usize {
        steps(kernel.shape.axes()[axis], kernel.block.axes()[axis]).map(|cut| cut.len().div_ceil(unit)).sum()
    };
    let microblocks = count(0, microblock.height) * count(1, microblock.width) * count(2, microblock.depth * cores);
    microblocks as f64 * cycles
}

/// Cycles per element of the U55's and U65's output unit.
fn u55_output_rate(variant: Variant, kernel: &Kernel) -> f64 {
    let column = variant.macs().ilog2().min(8) as usize - 5;
    let wide = |element: Option<crate::ElementType>| element.is_some_and(|element| element.size() == 4);
    let output = kernel.output.as_ref();
    let rates = match kernel.compute {
        Compute::Elementwise(mode, _) if wide(kernel.ifm.map(|ifm| ifm.element)) => {
            if mode.is_unary() {
                [2.0, 1.0, 0.75, 0.625]
            } else {
                [3.0, 1.5, 1.25, 1.125]
            }
        }
        Compute::Elementwise(Elementwise::Mul, _) if wide(output.map(|output| output.element)) => [3.0, 1.5, 0.75, 0.5],
        Compute::Elementwise(Elementwise::Mul, _) => [3.0, 1.5, 0.75, 0.375],
        Compute::Elementwise(Elementwise::Add | Elementwise::Sub, scales) => {
            let is_simple = scales.iter().all(|scale| *scale == Scale::times(scale.multiplier));
            if is_simple { [4.0, 2.0, 1.0, 0.5] } else { [6.0, 3.0, 1.5, 0.75] }
        }
        _ if kernel.accumulator.bits == 40 => [3.0, 1.5, 0.75, 0.375],
        Compute::Pool(Pool::Max) => [1.0, 0.5, 0.25, 0.125],
        _ => [2.0, 1.0, 0.5, 0.25],
    };
    let looks_up = output.is_some_and(|output| output.activation != Activation::None);
    let rate = f64::max(rates[column], if looks_up { 1.0 } else { 0.0 });
    rate / variant.cores() as f64
}

/// Cycles per element of the U85's output unit.
fn u85_output_rate(variant: Variant, kernel: &Kernel) -> f64 {
    let Some(output) = &kernel.output else { return 0.0 };
    let column = variant.macs().ilog2() as usize - 7;
    let wide_input = kernel.ifm.is_some_and(|ifm| ifm.element.size() == 4);
    let elements_per_cycle = match (&kernel.compute, output.element.size()) {
        (Compute::Elementwise(Elementwise::Div, _), _) => return 33.0,
        (_, 8) => [1, 2, 2, 2, 4],
        (Compute::Elementwise(..), 4) if wide_input && kernel.ifm2.is_some() => [1, 2, 4, 4, 8],
        (Compute::Elementwise(..), _) if wide_input && kernel.ifm2.is_some() => [1, 2, 4, 8, 16],
        (_, 4) => [2, 4, 4, 4, 8],
        (_, 2) => [2, 4, 8, 8, 16],
        _ => [2, 4, 8, 16, 32],
    };
    let swaps_rows_and_columns = matches!(output.axes, [1, _, _] | [2, 1, 0]) || output.reversed == Some(1);
    let reordering = if swaps_rows_and_columns { 128.0 / f64::from(variant.macs()) } else { 0.0 };
    f64::max(1.0 / f64::from(elements_per_cycle[column]), reordering)
}
