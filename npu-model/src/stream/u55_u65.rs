//! The operations of the Ethos-U55 and U65, which share one command set.

use super::fields::{self, u55_u65};
use super::state::{IFM, IFM2, Map, OFM, STRIDE_MODE_2D, STRIDE_MODE_3D, StreamState, elementwise};
use super::{Command, opcodes as op, sign_extend};
use crate::blocks::{BANK_BYTES, shram_banks};
use crate::config::Family;
use crate::dma::{Dma, DmaSide};
use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{ElementType, Shape};
use crate::op::{
    Accumulator, AccumulatorStart, Activation, ChannelScales, Compute, Elementwise, Input, Kernel, Output, Pool,
    Source, TABLE_MEMORY, Weights, Window,
};
use crate::scale::{Rounding, Scale};
use crate::weights::{Encoding, Traversal, WeightLayout};

/// The last elementwise mode of this command set, `SHL`.
const LAST_ELEMENTWISE_MODE: usize = 9;
const POOL_REDUCE_SUM: usize = 2;
/// The activation functions that select a table.
const TABLE_0: usize = 16;
const TABLE_7: usize = 23;

pub(super) fn kernel(state: &StreamState, command: Command) -> Result<Kernel> {
    let shape = state.ofm_shape();
    let mut output = output(state, shape)?;
    let microblock = match state.variant.macs() {
        32 => Shape::new(1, 1, 4),
        64 => Shape::new(1, 1, 8),
        128 => Shape::new(1, 2, 8),
        _ => Shape::new(2, 2, 8),
    };
    let mut accumulator = Accumulator { bits: 32, start: AccumulatorStart::Reset };
    let (compute, window, ifm, ifm2);
    if command.opcode == op::ELEMENTWISE {
        window = Window::UNIT;
        (compute, ifm, ifm2) = elementwise_operands(state, command, &mut output)?;
    } else {
        window = state.window()?;
        accumulator.bits = match state.field(op::ACC_FORMAT, fields::ACC_FORMAT) {
            0 => 32,
            1 => 40,
            2 => return Err(Fault::unsupported("the 16-bit floating-point accumulator")),
            other => return Err(Fault::reserved("ACC_FORMAT", other)),
        };
        let mixes_channels = match command.opcode {
            op::POOL => fields::POOLING_MODE.of(command.parameter) == POOL_REDUCE_SUM,
            opcode => opcode == op::CONV,
        };
        ifm = stored(state, &IFM, state.ifm_shape(&window, mixes_channels))?;
        ifm2 = None;
        compute = if command.opcode == op::POOL {
            Compute::Pool(pool(command, &window, &mut output)?)
        } else {
            Compute::Convolution(weights(state, state.traversal(command)?, &ifm, microblock)?)
        };
    }
    Ok(Kernel {
        compute,
        window,
        ifm: Some(ifm),
        ifm2,
        shape,
        accumulator,
        output: Some(output),
        block: state.ofm_block(),
        microblock,
        block_dependency: state.field(op::BLOCKDEP, u55_u65::BLOCKDEP) as u8,
    })
}

/// The cores at work: the U65-512 can give every second channel to its second one.
pub(super) fn cores(state: &StreamState) -> usize {
    if state.flag(op::PARALLEL_MODE, u55_u65::PARALLEL_MODE) { state.variant.cores() } else { 1 }
}

fn element(state: &StreamState, map: &Map) -> Result<ElementType> {
    let element = state.element(map);
    if element.size() == 8 {
        return Err(Fault::unsupported("a 64-bit feature map on the U55 or U65"));
    }
    Ok(element)
}

fn stored(state: &StreamState, map: &Map, shape: Shape) -> Result<Input> {
    element(state, map)?;
    Ok(state.input(map, Source::Stored(state.layout(map, shape)?), shape))
}

fn rounding(state: &StreamState, map: &Map) -> Result<Rounding> {
    match state.field(map.precision, u55_u65::ROUND_MODE) {
        0 => Ok(Rounding::DoubleSymmetric),
        1 => Ok(Rounding::TowardsZero),
        2 => Ok(Rounding::Natural),
        other => Err(Fault::reserved("the rounding mode", other)),
    }
}

fn scale(state: &StreamState, register: u16, rounding: Rounding, offset: u8) -> Scale {
    let multiplier = state.field(register, u55_u65::SCALE) as u32;
    let shift = state.field(register, fields::SHIFT) as u8;
    Scale { multiplier, shift, rounding, offset }
}

fn output(state: &StreamState, shape: Shape) -> Result<Output> {
    let element = element(state, &OFM)?;
    let clipped = match state.field(op::ACTIVATION, u55_u65::ACTIVATION_CLIP_RANGE) {
        0 => element,
        2 => ElementType::U8,
        3 => ElementType::I8,
        5 => ElementType::I16,
        other => return Err(Fault::reserved("the clip range of ACTIVATION", other)),
    };
    let (lowest, highest) = clipped.range();
    // The 16-bit bounds cannot hold a 32-bit range, and are ignored for one.
    let (min, max) = if clipped.size() == 4 { clipped.range() } else { state.clamp(clipped) };
    let activation = match state.field(op::ACTIVATION, fields::ACTIVATION_FUNCTION) {
        0 => Activation::None,
        3 | 4 if element != ElementType::I16 => {
            return Err(Fault::unsupported("built-in tanh or sigmoid to a type other than int16"));
        }
        3 => Activation::Tanh { built_in: true },
        4 => Activation::Sigmoid { built_in: true },
        TABLE_0..=TABLE_7 if clipped.size() == 4 || clipped.size() > element.size() => {
            return Err(Fault::unsupported(&format!("a table from {clipped} to {element}")));
        }
        table @ TABLE_0..=TABLE_7 => Activation::Table { offset: 256 * (table - TABLE_0), index: clipped },
        other => return Err(Fault::reserved("the activation function", other)),
    };
    let channel_scales = (!state.flag(op::OFM_PRECISION, fields::OFM_SCALE_MODE)).then(|| ChannelScales {
        streams: state.streams(op::SCALE_REGION, &[op::SCALE_BASE, op::SCALE1_BASE][..cores(state)]),
        cores: cores(state),
        bias_bits: 40,
        multiplier_bits: 32,
        shift_position: 72,
    });
    Ok(Output {
        scale: scale(state, op::OFM_SCALE, rounding(state, &OFM)?, 0),
        channel_scales,
        // A 32-bit result takes no zero point, though Vela leaves one in the register.
        zero_point: if clipped.size() == 4 { 0 } else { state.halfword(op::OFM_ZERO_POINT, element) },
        clamp: Some((min.max(lowest), max.min(highest))),
        activation,
        element,
        axes: Output::PLAIN_AXES,
        reversed: None,
        storage: state.layout(&OFM, shape)?,
    })
}

fn weights(state: &StreamState, traversal: Traversal, ifm: &Input, microblock: Shape) -> Result<Weights> {
    let cores = cores(state);
    let wide = ifm.element.size() == 2;
    let layout = WeightLayout {
        variant: state.variant,
        encoding: Encoding::Standard,
        traversal,
        wide,
        sparse: false,
        decoders: cores,
        ofm_depth: state.ofm_shape().depth,
        ifm_depth: if traversal == Traversal::Depthwise { 1 } else { ifm.shape.depth },
        window: WeightLayout::unpadded(state.window()?),
        ofm_block: state.ofm_block().depth,
        ifm_block: if wide || traversal == Traversal::PartKernel { 16 } else { 32 },
        microblock: microblock.depth,
    };
    if layout.ofm_block < cores {
        return Err(Fault::new(FaultKind::Command, "two cores cannot share a block of depth 1"));
    }
    let streams = state.streams(op::WEIGHT_REGION, &[op::WEIGHT_BASE, op::WEIGHT1_BASE][..cores]);
    Ok(Weights { layout, streams })
}

fn pool(command: Command, window: &Window, output: &mut Output) -> Result<Pool> {
    let padded = [window.y, window.x].iter().any(|axis| axis.pad_before + axis.pad_after > 0);
    let mode = match fields::POOLING_MODE.of(command.parameter) {
        0 => Pool::Max,
        1 if padded => Pool::Average { precision: 31, rounding: output.scale.rounding },
        // Without padding the compiler folds the division into the output scale.
        1 => Pool::Sum,
        POOL_REDUCE_SUM => Pool::ReduceSum,
        other => return Err(Fault::reserved("the pooling mode", other)),
    };
    if matches!(mode, Pool::Max | Pool::Average { .. }) {
        output.scale = Scale::IDENTITY;
        output.channel_scales = None;
    }
    Ok(mode)
}

/// Gives the operands in the order A, B.
fn elementwise_operands(
    state: &StreamState,
    command: Command,
    output: &mut Output,
) -> Result<(Compute, Input, Option<Input>)> {
    let mode = elementwise(command, LAST_ELEMENTWISE_MODE, output.scale.rounding)?;
    let shape = state.ofm_shape();
    let ifm = stored(state, &IFM, shape)?;
    let wide_output = output.element.size() == 4 && output.activation == Activation::None;
    let is_32_bit = ifm.element.size() == 4 || wide_output;

    let ofm_scale = if is_32_bit { output.scale.shift_only() } else { output.scale };
    let (operand_scales, scale) = match mode {
        Elementwise::Add | Elementwise::Sub if !is_32_bit => (addend_scales(state)?, ofm_scale),
        Elementwise::Add | Elementwise::Sub | Elementwise::Mul | Elementwise::Abs => ([Scale::IDENTITY; 2], ofm_scale),
        Elementwise::LeakyRelu => ([Scale::IDENTITY, ofm_scale], Scale::IDENTITY),
        _ => ([Scale::IDENTITY; 2], Scale::IDENTITY),
    };
    output.scale = scale;
    output.channel_scales = None;
    let compute = Compute::Elementwise(mode, operand_scales);
    if mode.is_unary() {
        return Ok((compute, ifm, None));
    }

    let ifm2 = if state.flag(op::IFM2_BROADCAST, u55_u65::BROADCAST_CONSTANT) {
        let scalar = state.halfword(op::IFM2_SCALAR, element(state, &IFM2)?);
        state.input(&IFM2, Source::Scalar(scalar.into()), Shape::ONE)
    } else {
        stored(state, &IFM2, state.broadcast(op::IFM2_BROADCAST, shape))?
    };
    let swapped = state.flag(op::IFM2_BROADCAST, u55_u65::OPERAND_ORDER);
    Ok(if swapped { (compute, ifm2, Some(ifm)) } else { (compute, ifm, Some(ifm2)) })
}

/// How an 8-bit or 16-bit addition brings its operands to one scale.
fn addend_scales(state: &StreamState) -> Result<[Scale; 2]> {
    let offset = if state.element(&IFM).size() == 1 { 20 } else { 15 };
    let scaled = || Ok::<_, Box<Fault>>(scale(state, op::OPA_SCALE, rounding(state, &IFM)?, offset));
    let shifted = Scale::times(1 << (offset - 1));
    match state.field(op::IFM_PRECISION, u55_u65::IFM_SCALE_MODE) {
        0 => Ok([op::OPA_SCALE, op::OPB_SCALE].map(|r| Scale::times(state.field(r, u55_u65::SCALE_16) as u32))),
        1 => Ok([scaled()?, shifted]),
        2 => Ok([shifted, scaled()?]),
        other => Err(Fault::reserved("the scale mode of IFM_PRECISION", other)),
    }
}

pub(super) fn dma(state: &StreamState) -> Result<Dma> {
    let [source_mode, destination_mode] =
        [op::DMA0_SRC_REGION, op::DMA0_DST_REGION].map(|register| state.field(register, fields::STRIDE_MODE));
    let stride_mode = source_mode.max(destination_mode);
    if stride_mode > STRIDE_MODE_3D || (stride_mode >= STRIDE_MODE_2D && state.variant.family() == Family::U55) {
        return Err(Fault::reserved("the DMA stride mode", stride_mode));
    }
    let length = state.address(op::DMA0_LEN);
    let (rows, planes) = state.dma_sizes(stride_mode);
    let side = |region, address, mode| {
        let skip = |register, needs| if mode >= needs { state.stride(register) } else { 0 };
        let row_stride = length + skip(op::DMA0_SKIP0, STRIDE_MODE_2D);
        let on_chip = state.flag(region, fields::REGION_MODE);
        // Tables are the end of the SHRAM.
        let shram = (shram_banks(state.variant) * BANK_BYTES) as i64;
        DmaSide {
            region: (!on_chip).then(|| state.region(region)),
            base: state.address(address) - if on_chip { shram - TABLE_MEMORY as i64 } else { 0 },
            row_stride,
            plane_stride: sign_extend(rows * row_stride + skip(op::DMA0_SKIP1, STRIDE_MODE_3D), 40),
            indexed: false,
        }
    };
    let source = side(op::DMA0_SRC_REGION, op::DMA0_SRC, source_mode);
    let destination = side(op::DMA0_DST_REGION, op::DMA0_DST, destination_mode);
    Ok(Dma { source, destination, length, rows, planes, indices: None })
}
