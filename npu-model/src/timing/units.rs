//! The cycles for which an operation keeps the MAC array, the weight decoders and the output unit busy.
//!
//! The rates follow from the shape of the MAC array, and from the output unit's throughput as Vela 5.2 states it.

use crate::config::{Family, Variant};
use crate::layout::{BRICK, Shape, steps};
use crate::op::{Activation, Compute, Elementwise, Kernel, Pool};
use crate::scale::Scale;
use crate::weights::{Encoding, Traversal};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct UnitCycles {
    pub mac: f64,
    pub decoder: f64,
    pub output: f64,
}

pub(super) fn of(variant: Variant, kernel: &Kernel) -> UnitCycles {
    let blocks = kernel.shape.zip(kernel.block, usize::div_ceil);
    let decoder = match &kernel.compute {
        Compute::Convolution(weights) => {
            // A standard decoder yields eight weights a cycle, and up to 32 if most are zeros, as padding is.
            let layout = &weights.layout;
            let values = layout.ofm_depth * layout.ifm_depth * layout.window.taps() / if layout.sparse { 2 } else { 1 };
            let padded = layout.length(0);
            let cycles = if layout.encoding == Encoding::Fast {
                padded * layout.decoders / 32
            } else {
                (values / layout.decoders / 8).max(padded / 32)
            };
            cycles as f64 * (blocks.height * blocks.width) as f64
        }
        _ => 0.0,
    };
    let elements = match kernel.compute {
        Compute::Elementwise(..) | Compute::Resize(_) if variant.family() == Family::U85 => {
            Shape { depth: kernel.shape.depth.next_multiple_of(BRICK), ..kernel.shape }
        }
        _ => kernel.shape.zip(kernel.microblock, usize::next_multiple_of),
    };
    let rate = if variant.family() == Family::U85 { u85_output_rate } else { u55_output_rate };
    let output = if kernel.output.is_some() { elements.elements() as f64 * rate(variant, kernel) } else { 0.0 };
    UnitCycles { mac: mac_cycles(variant, kernel), decoder, output }
}

fn mac_cycles(variant: Variant, kernel: &Kernel) -> f64 {
    let Some(ifm) = kernel.ifm else { return 0.0 };
    let is_u85 = variant.family() == Family::U85;
    let bytes = ifm.element.size();
    let taps = kernel.window.taps();
    let depth = ifm.shape.depth;
    // Cycles for one microblock. Each of its results takes eight 8-bit products a cycle.
    let mut microblock = kernel.microblock;
    let mut cores = if !is_u85 && variant.macs() == 512 { 2 } else { 1 };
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
            // The older array spends cycles on the padding in its weights, where the U85 passes over empty taps.
            let taps = if is_u85 { taps } else { layout.padded_taps() };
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
    if variant.macs() == 512 { rate / 2.0 } else { rate }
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
