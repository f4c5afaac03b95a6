//! Whether the block and the microblock have a legal shape, and fit the NPU's own RAM.

use super::{Found, Rule, Subject};
use crate::blocks::{BANK_BYTES, U85Rams, shram_banks};
use crate::layout::{BRICK, Shape};
use crate::op::{Compute, Input, Pool, Source};
use crate::stream::opcodes as op;
use crate::stream::u55_u65::cores;
use crate::weights::Traversal;

pub(super) const BLOCK_REGISTERS: [u16; 3] = [op::OFM_BLK_HEIGHT_M1, op::OFM_BLK_WIDTH_M1, op::OFM_BLK_DEPTH_M1];

/// The SHRAM starts with the output unit's buffers.
const OUTPUT_BANKS: usize = 2;

pub(super) fn check(subject: Subject, found: &mut Found) {
    check_shape(subject, found);
    if !subject.is_u85() {
        check_shram(subject, found);
    } else if subject.accumulates() {
        check_u85_microblock(subject, found);
        check_u85_rams(subject, found);
    }
}

fn check_shape(subject: Subject, found: &mut Found) {
    let kernel = subject.kernel;
    // Accumulators are loaded under the microblock of the operation that will go on with them.
    let axes = if kernel.compute == Compute::Pool(Pool::None) { 0..2 } else { 0..3 };
    for axis in axes {
        let size = kernel.block.axes()[axis];
        if !size.is_multiple_of(kernel.microblock.axes()[axis]) {
            let fact = format_args!("gives a block of {} for microblocks of {}", kernel.block, kernel.microblock);
            found.illegal(BLOCK_REGISTERS[axis], fact, "a block must be made of whole microblocks");
        }
    }
    if kernel.block.depth < kernel.shape.depth && !kernel.block.depth.is_multiple_of(BRICK) {
        let fact = format_args!("cuts {} channels into blocks of {}", kernel.shape.depth, kernel.block.depth);
        found.add(
            op::OFM_BLK_DEPTH_M1,
            fact,
            Rule::illegal("channels can be cut only at multiples of 16").mended_in("5.0.0"),
        );
    }
}

/// The banks of SHRAM for two buffers of `bytes`, which are dealt out `granule` at a time.
fn double_buffer_banks(bytes: usize, granule: usize) -> usize {
    (2 * bytes.div_ceil(BANK_BYTES)).next_multiple_of(granule)
}

fn input_banks(subject: Subject, input: &Input) -> usize {
    let Subject { state, kernel } = subject;
    let size = input.element.size();
    let granule = (state.variant.macs() as usize / 32).clamp(2, 8) * if size == 4 { 2 } else { 1 };
    let (height, width) = kernel.input_block_plane();
    let pixels = height.next_multiple_of(kernel.microblock.height) * width.next_multiple_of(kernel.microblock.width);
    let depth = match kernel.mixes_channels() {
        true => kernel.slice_depth(state.variant).min(input.shape.depth),
        false => kernel.block.depth.div_ceil(cores(state)),
    };
    double_buffer_banks(pixels * (depth * size).next_multiple_of(8), granule)
}

fn accumulator_banks(subject: Subject) -> usize {
    let Subject { state, kernel } = subject;
    let bits = kernel.accumulator.bits as usize;
    let granule = match (state.variant.macs(), bits) {
        (32, _) | (64, 32) => 4,
        (64, _) | (128, 32) => 8,
        (128, _) => 12,
        (_, 32) => 16,
        _ => 20,
    };
    // A single row keeps no accumulators for the second row of its microblocks.
    let is_single_row = kernel.microblock.height == 2 && kernel.shape.height == 1 && kernel.window.y.taps == 1;
    let height = if is_single_row { 1 } else { kernel.block.height };
    let depth = kernel.block.depth.div_ceil(cores(state)).next_multiple_of(8);
    double_buffer_banks(height * kernel.block.width * depth * bits / 8, granule)
}

fn bank(subject: Subject, register: u16) -> usize {
    subject.state.value(register) as usize
}

/// The bank after the last one that an operation of a U55 or U65 may write.
pub(super) fn shram_end(subject: Subject) -> usize {
    let input_end = bank(subject, op::IFM_IB_END);
    if subject.is_elementwise() { input_end } else { bank(subject, op::AB_START) + accumulator_banks(subject) }
}

/// The SHRAM holds the output buffers, then the input buffers, then the accumulators or the IFM2's buffers.
fn check_shram(subject: Subject, found: &mut Found) {
    let [Some(ifm), ifm2] = subject.ifm_and_ifm2() else { return };
    let block = subject.kernel.block;
    let input_end = bank(subject, op::IFM_IB_END);
    let mut check_boundary = |register: u16, least: usize, rule: &'static str| {
        let start = bank(subject, register);
        if start < least {
            // Older releases laid out the sums of a matrix product as if they had 8 bits.
            let is_wide_sum = subject.kernel.compute == Compute::Pool(Pool::ReduceSum) && ifm.element.size() == 4;
            let rule = Rule { mended_in: is_wide_sum.then_some("5.0.0"), ..Rule::illegal(rule) };
            found.add(register, format_args!("is bank {start}, where a block of {block} needs {least}"), rule);
        } else if !start.is_multiple_of(2) {
            found.illegal(register, format_args!("is bank {start}"), "buffers start and end at even banks");
        }
    };
    let ifm_end = OUTPUT_BANKS + input_banks(subject, &ifm);
    let too_small = "the input buffer must hold the inputs of two blocks";
    match ifm2 {
        Some(ifm2 @ Input { source: Source::Stored(_), .. }) => {
            // Vela keeps no room for a single value.
            let banks = if ifm2.shape == Shape::ONE { 0 } else { input_banks(subject, &ifm2) };
            check_boundary(op::IFM2_IB_START, ifm_end, too_small);
            check_boundary(op::IFM_IB_END, bank(subject, op::IFM2_IB_START) + banks, too_small);
        }
        _ => check_boundary(op::IFM_IB_END, ifm_end, too_small),
    }
    if subject.accumulates() {
        check_boundary(op::AB_START, input_end, "the accumulators must lie after the input buffer");
    }
    let (end, banks) = (shram_end(subject), shram_banks(subject.state.variant));
    if end > banks {
        let register = if subject.accumulates() { op::AB_START } else { op::IFM_IB_END };
        let fact = format_args!("makes the buffers for a block of {block} end at bank {end} of {banks}");
        found.illegal(register, fact, "they must fit the SHRAM");
    }
}

fn check_u85_microblock(subject: Subject, found: &mut Found) {
    let Subject { state, kernel } = subject;
    let microblock = kernel.microblock;
    // Each U85 has one microblock that is a brick deep, and most have one or two more.
    let planes: &[(usize, usize)] = match state.variant.macs() {
        128 => &[(1, 1), (1, 2)],
        256 => &[(1, 2), (1, 4), (2, 2)],
        512 => &[(1, 4), (2, 2)],
        1024 => &[(1, 4), (2, 2), (2, 4)],
        _ => &[(1, 4), (2, 2), (4, 4)],
    };
    let fact = format_args!("selects microblocks of {microblock}");
    if !planes.contains(&(microblock.height, microblock.width)) {
        return found.illegal(op::ACC_FORMAT, fact, "a U85 of this size has none of that shape");
    }
    let Some(ifm) = kernel.ifm else { return };
    let is_brick_deep = microblock.depth == BRICK;
    let is_8_bit = ifm.element.size() == 1;
    let suits = match (state.variant.macs(), &kernel.compute) {
        (512, _) => true,
        (..512, Compute::Convolution(weights)) if kernel.mixes_channels() && is_brick_deep => {
            !is_8_bit && kernel.window.taps() == 1 && weights.layout.traversal == Traversal::DepthFirst
        }
        (..512, _) => is_brick_deep == (is_8_bit && !kernel.mixes_channels()),
        (_, Compute::MatMul) => !is_brick_deep,
        (_, Compute::Pool(Pool::ReduceSum)) => is_brick_deep,
        _ => is_brick_deep || kernel.mixes_channels(),
    };
    if !suits {
        let fact = format_args!("selects microblocks of {microblock} for an IFM of {}", ifm.element);
        found.illegal(op::ACC_FORMAT, fact, "a U85 of this size cannot do the operation with those");
    }
}

fn check_u85_rams(subject: Subject, found: &mut Found) {
    let Subject { state, kernel } = subject;
    let (rams, block) = (U85Rams::of(state.variant), kernel.block);
    let accumulator_bytes = kernel.accumulator.bits.next_power_of_two() as usize / 8;
    let bytes = block.height * block.width * block.depth.next_multiple_of(BRICK) * accumulator_bytes;
    if bytes > rams.accumulators {
        let fact =
            format_args!("gives a block of {block}, whose accumulators take {bytes} bytes of {}", rams.accumulators);
        found.illegal(op::OFM_BLK_DEPTH_M1, fact, "they must fit the NPU's RAM");
    }
    let Some(ifm) = kernel.ifm else { return };
    let bytes = kernel.u85_input_block_bytes(state.variant, &ifm);
    if bytes > rams.input {
        let fact = format_args!("gives a block of {block}, whose input takes {bytes} bytes of {}", rams.input);
        found.illegal(op::OFM_BLK_WIDTH_M1, fact, "it must fit the input buffer");
    }
}
