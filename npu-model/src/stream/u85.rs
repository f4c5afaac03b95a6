//! The operations of the Ethos-U85.

use super::fields::{self, u85};
use super::state::{IFM, IFM2, Map, OFM, STRIDE_MODE_3D, StreamState, elementwise};
use super::{Command, opcodes as op, sign_extend};
use crate::dma::{Dma, DmaIndices, DmaSide};
use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{ElementType, Shape};
use crate::op::{
    Accumulator, AccumulatorStart, Activation, ChannelScales, Compute, Elementwise, Input, Kernel, Output, Pool,
    Resize, ResizeAxis, Source, Storage, Weights, Window,
};
use crate::scale::{Rounding, Scale};
use crate::weights::{Encoding, Traversal, WeightLayout};

/// The broadcast mode that takes the operand from `OP_SCALAR`.
const BROADCAST_SCALAR: usize = 8;
/// Activation functions whose table holds the bases and slopes of a 16-bit curve.
const LUT_TANH: usize = 10;
const LUT_SIGMOID: usize = 11;

pub(super) fn kernel(state: &StreamState, command: Command) -> Result<Kernel> {
    let mut kernel = Kernel {
        compute: Compute::Pool(Pool::None),
        window: Window::UNIT,
        ifm: None,
        ifm2: None,
        shape: state.ofm_shape(),
        accumulator: Accumulator { bits: 32, start: AccumulatorStart::Reset },
        output: None,
        block: state.ofm_block(),
        microblock: Shape::ONE,
        block_dependency: state.field(op::BLOCKDEP, u85::BLOCKDEP) as u8,
    };
    match command.opcode {
        op::ELEMENTWISE => set_elementwise(&mut kernel, state, command)?,
        op::RESIZE => set_resize(&mut kernel, state, command)?,
        _ => {
            set_accumulator(&mut kernel, state)?;
            match command.opcode {
                op::POOL => set_pool(&mut kernel, state, command)?,
                op::CONV if u85::WEIGHTS_IFM2.is_set(command.parameter) => set_matmul(&mut kernel, state, command)?,
                _ => set_convolution(&mut kernel, state, command)?,
            }
        }
    }
    Ok(kernel)
}

fn storage(state: &StreamState, map: &Map, shape: Shape) -> Result<Storage> {
    match state.field(map.precision, u85::ACTIVATION_STORAGE) {
        0 => state.layout(map, shape),
        1 => Err(Fault::unsupported("storage in 3x1 tiles")),
        2 => Ok(Storage::Chained(state.region(map.region))),
        _ => Err(Fault::new(FaultKind::Command, "a feature map that is used has no storage")),
    }
}

fn stored(state: &StreamState, map: &Map, shape: Shape) -> Result<Input> {
    Ok(state.input(map, Source::Stored(storage(state, map, shape)?), shape))
}

fn scale(state: &StreamState, register: u16) -> Result<Scale> {
    let round_mode = if register == op::OFM_SCALE { u85::OFM_ROUND_MODE } else { u85::IFM_ROUND_MODE };
    let rounding = match state.field(register, round_mode) {
        0 => Rounding::DoubleSymmetric,
        1 => Rounding::Natural,
        2 => Rounding::DoubleAsymmetric,
        3 => Rounding::Symmetric,
        4 => Rounding::TowardsZero,
        5 => Rounding::Down,
        other => return Err(Fault::reserved("the rounding mode of OFM_SCALE", other)),
    };
    Ok(Scale {
        multiplier: state.field(register, u85::SCALE) as u32,
        shift: state.field(register, fields::SHIFT) as u8,
        offset: state.field(register, u85::DBL_RND) as u8,
        rounding,
    })
}

/// The activation, and the type that the zero point and the bounds belong to.
fn activation(state: &StreamState, element: ElementType) -> Result<(Activation, ElementType)> {
    let function = state.field(op::ACTIVATION, fields::ACTIVATION_FUNCTION);
    let (index, entry) = match function {
        0 => return Ok((Activation::None, element)),
        1 => (ElementType::U8, 1),
        4 => (ElementType::I8, 1),
        5 => (ElementType::I8, 2),
        7 => (ElementType::I8, 4),
        8 | LUT_TANH | LUT_SIGMOID => (ElementType::I16, 2),
        9 => (ElementType::I16, 4),
        other => return Err(Fault::reserved("the activation function", other)),
    };
    if entry != element.size() {
        let cause = format!("a table of {entry}-byte results cannot fill an OFM of {element}");
        return Err(Fault::new(FaultKind::Command, cause));
    }
    let table_size = if index.size() == 1 { 256 * entry } else { 2048 };
    let activation = match function {
        LUT_TANH => Activation::Tanh { built_in: false },
        LUT_SIGMOID => Activation::Sigmoid { built_in: false },
        _ => Activation::Table { offset: table_size * state.field(op::ACTIVATION, u85::TABLE), index },
    };
    Ok((activation, index))
}

/// The output stage with the global scale.
fn output(state: &StreamState) -> Result<Output> {
    let element = state.element(&OFM);
    let (activation, clipped) = activation(state, element)?;
    let axes = match state.field(op::OFM_PRECISION, u85::ACTIVATION_TRANSPOSE) {
        0 => Output::PLAIN_AXES,
        1 => [1, 0, 2],
        2 => [0, 2, 1],
        3 => [1, 2, 0],
        6 => [2, 0, 1],
        7 => [2, 1, 0],
        other => return Err(Fault::reserved("the OFM transposition", other)),
    };
    let [height, width, depth] = axes.map(|axis| state.ofm_shape().axes()[axis]);
    Ok(Output {
        scale: scale(state, op::OFM_SCALE)?,
        channel_scales: None,
        zero_point: state.halfword(op::OFM_ZERO_POINT, clipped),
        clamp: (!state.flag(op::ACTIVATION, u85::ACTIVATION_CLIP_RANGE)).then(|| state.clamp(clipped)),
        activation,
        element,
        axes,
        reversed: state.field(op::OFM_PRECISION, u85::ACTIVATION_REVERSE).checked_sub(1),
        storage: storage(state, &OFM, Shape { height, width, depth })?,
    })
}

/// Fills in what all operations of the MAC unit share.
fn set_accumulator(kernel: &mut Kernel, state: &StreamState) -> Result<()> {
    let (bits, multiplier_bits) = match state.field(op::ACC_FORMAT, fields::ACC_FORMAT) {
        0 => (32, 31),
        1 => (48, 15),
        other => return Err(Fault::reserved("ACC_FORMAT", other)),
    };
    let start = match state.field(op::ACC_FORMAT, u85::ACC_INPUT) {
        0 => AccumulatorStart::Reset,
        1 => AccumulatorStart::Kept,
        2 => AccumulatorStart::Ifm2,
        other => return Err(Fault::reserved("the accumulator input", other)),
    };
    kernel.accumulator = Accumulator { bits, start };
    if start == AccumulatorStart::Ifm2 {
        kernel.ifm2 = Some(stored(state, &IFM2, kernel.shape)?);
    }
    let (height, width) = match state.field(op::ACC_FORMAT, u85::MICROBLOCK) {
        0 => (1, 1),
        1 => (1, 2),
        2 => (1, 4),
        3 => (2, 2),
        4 => (2, 4),
        5 => (4, 4),
        6 => return Err(Fault::unsupported("the 2x1 microblock")),
        other => return Err(Fault::reserved("the microblock", other)),
    };
    // Each result of a microblock takes eight multipliers.
    let depth = state.variant.macs() as usize / (8 * height * width);
    kernel.microblock = Shape::new(height, width, depth.max(1));
    if !state.flag(op::ACC_FORMAT, u85::ACC_OUTPUT) {
        let channel_scales = (!state.flag(op::OFM_PRECISION, fields::OFM_SCALE_MODE)).then(|| ChannelScales {
            streams: state.streams(op::SCALE_REGION, &[op::SCALE_BASE]),
            cores: 1,
            bias_bits: bits,
            multiplier_bits,
            shift_position: 64,
        });
        kernel.output = Some(Output { channel_scales, ..output(state)? });
    }
    Ok(())
}

fn set_convolution(kernel: &mut Kernel, state: &StreamState, command: Command) -> Result<()> {
    let traversal = state.traversal(command)?;
    let depthwise = traversal == Traversal::Depthwise;
    kernel.window = state.window()?;
    let ifm = stored(state, &IFM, state.ifm_shape(&kernel.window, !depthwise))?;
    let macs = state.variant.macs();
    let microblock = kernel.microblock.depth;
    let decoders = state.variant.weight_decoders();
    if microblock < 4 * decoders || microblock > 64 {
        let cause = format!("the {} has no {} microblock", state.variant, kernel.microblock);
        return Err(Fault::new(FaultKind::Command, cause));
    }
    let fast = state.flag(op::WEIGHT_FORMAT, u85::WEIGHT_FORMAT);
    let wide = ifm.element.size() == 2;
    if fast && depthwise {
        return Err(Fault::new(FaultKind::Command, "depthwise weights have no fast format"));
    }
    let sparse = state.flag(op::WEIGHT_FORMAT, u85::WEIGHT_SPARSITY) && !depthwise;
    let layout = WeightLayout {
        variant: state.variant,
        encoding: if fast { Encoding::Fast } else { Encoding::Standard },
        traversal,
        wide,
        sparse,
        decoders,
        ofm_depth: kernel.shape.depth,
        ifm_depth: if depthwise { 1 } else { ifm.shape.depth },
        window: WeightLayout::unpadded(kernel.window),
        ofm_block: kernel.block.depth,
        // No register holds this.
        ifm_block: match traversal {
            Traversal::PartKernel => 16,
            _ if macs <= 256 && microblock == 16 && !sparse => 32,
            _ if sparse && !wide => 128,
            _ => 64,
        },
        microblock,
    };
    let bases = [op::WEIGHT_BASE, op::WEIGHT1_BASE, op::WEIGHT2_BASE, op::WEIGHT3_BASE];
    let streams = state.streams(op::WEIGHT_REGION, &bases[..layout.stream_count()]);
    kernel.compute = Compute::Convolution(Weights { layout, streams });
    kernel.ifm = Some(ifm);
    Ok(())
}

fn set_matmul(kernel: &mut Kernel, state: &StreamState, command: Command) -> Result<()> {
    state.traversal(command)?;
    let weights = state.element(&IFM2);
    if state.window()? != Window::UNIT || kernel.ifm2.is_some() || weights.size() > 2 {
        let cause = "weights from IFM2 need a plain 1x1 kernel and an 8-bit or 16-bit IFM2 \
                     that does not also load the accumulators";
        return Err(Fault::new(FaultKind::Command, cause));
    }
    let shape = state.ifm_shape(&Window::UNIT, true);
    kernel.ifm = Some(stored(state, &IFM, shape)?);
    kernel.ifm2 = Some(stored(state, &IFM2, Shape { width: kernel.shape.depth, ..shape })?);
    kernel.compute = Compute::MatMul;
    Ok(())
}

fn set_pool(kernel: &mut Kernel, state: &StreamState, command: Command) -> Result<()> {
    let mode = match fields::POOLING_MODE.of(command.parameter) {
        0 => Pool::Max,
        1 => Pool::Average { precision: 30, rounding: scale(state, op::OFM_SCALE)?.rounding },
        2 => Pool::ReduceSum,
        3 => Pool::Sum,
        4 => return Ok(()),
        5 => Pool::Min,
        6 => Pool::ArgMaxX,
        _ => Pool::ArgMaxY,
    };
    let continues = kernel.accumulator.start != AccumulatorStart::Reset;
    if continues && matches!(mode, Pool::Average { .. } | Pool::ArgMaxX | Pool::ArgMaxY) {
        return Err(Fault::unsupported("an average or argmax that continues from accumulators"));
    }
    if let (Pool::Average { .. }, Some(output)) = (mode, &mut kernel.output) {
        output.scale = Scale::IDENTITY;
        output.channel_scales = None;
    }
    kernel.window = state.window()?;
    let shape = state.ifm_shape(&kernel.window, mode == Pool::ReduceSum);
    kernel.ifm = Some(stored(state, &IFM, shape)?);
    kernel.compute = Compute::Pool(mode);
    Ok(())
}

fn set_elementwise(kernel: &mut Kernel, state: &StreamState, command: Command) -> Result<()> {
    use Elementwise::*;
    let mut output = output(state)?;
    let mode = elementwise(command, usize::MAX, output.scale.rounding)?;
    let operand = |map: &Map, register| match state.field(register, u85::BROADCAST_MODE) {
        BROADCAST_SCALAR => {
            let scalar = state.element(map).wrap(state.field(op::OP_SCALAR, fields::PAYLOAD) as i32 as i64);
            Ok(state.input(map, Source::Scalar(scalar), Shape::ONE))
        }
        ..BROADCAST_SCALAR => stored(state, map, state.broadcast(register, kernel.shape)),
        other => Err(Fault::reserved("the broadcast mode", other)),
    };
    let ifm = operand(&IFM, op::IFM_BROADCAST)?;
    let ifm2 = (!mode.is_unary()).then(|| operand(&IFM2, op::IFM2_BROADCAST)).transpose()?;
    if [Some(ifm), ifm2].iter().flatten().any(|input| input.element.size() == 8) {
        return Err(Fault::unsupported("an elementwise operation on 64-bit inputs"));
    }
    let scales = match mode {
        Mul | Div => [Scale::IDENTITY; 2],
        _ => [scale(state, op::IFM_SCALE)?, scale(state, op::IFM2_SCALE)?],
    };
    output.scale = match mode {
        Mul if ifm.element.size() == 4 => output.scale.shift_only(),
        Add | Sub | Mul | Min | Max | Abs | LeakyRelu => output.scale,
        _ => Scale::IDENTITY,
    };
    kernel.compute = Compute::Elementwise(mode, scales);
    kernel.ifm = Some(ifm);
    kernel.ifm2 = ifm2;
    kernel.output = Some(output);
    Ok(())
}

fn set_resize(kernel: &mut Kernel, state: &StreamState, command: Command) -> Result<()> {
    let bilinear = match u85::RESIZE_MODE.of(command.parameter) {
        0 => true,
        1 => return Err(Fault::unsupported("REPLICATE resizing")),
        2 => false,
        other => return Err(Fault::reserved("the resize mode", other)),
    };
    let axis = |unit, step, offset| {
        let field = |register, field| state.field(register, field) as i64;
        let unit = field(unit, u85::RESIZE_SCALE_N_M1) + 1;
        let step = field(step, u85::ONE_STEP_INT) * unit + field(step, u85::ONE_STEP_MOD);
        let offset = sign_extend(field(offset, u85::RESIZE_OFFSET), u85::RESIZE_OFFSET.width());
        ResizeAxis { unit, step, offset }
    };
    let y = axis(op::RESIZE_Y_SCALE_N_M1, op::RESIZE_Y_STEP, op::RESIZE_Y_OFFSET);
    let x = axis(op::RESIZE_X_SCALE_N_M1, op::RESIZE_X_STEP, op::RESIZE_X_OFFSET);
    // The kernel size registers hold the size of the input.
    let height = state.count(op::KERNEL_HEIGHT_M1);
    let width = state.count(op::KERNEL_WIDTH_M1);
    let ifm = stored(state, &IFM, Shape::new(height, width, kernel.shape.depth))?;
    if ifm.element.size() > 2 {
        return Err(Fault::unsupported(&format!("resizing an IFM of {}", ifm.element)));
    }
    let output = output(state)?;
    kernel.compute = Compute::Resize(Resize { bilinear, y, x });
    kernel.ifm = Some(ifm);
    kernel.output = Some(Output { scale: output.scale.shift_only(), ..output });
    Ok(())
}

pub(super) fn dma(state: &StreamState) -> Result<Dma> {
    // The source's mode holds for both sides.
    let stride_mode = state.field(op::DMA0_SRC_REGION, fields::STRIDE_MODE);
    if stride_mode > STRIDE_MODE_3D {
        return Err(Fault::reserved("the DMA stride mode", stride_mode));
    }
    let side = |region, address, row_stride, plane_stride| DmaSide {
        region: (!state.flag(region, fields::REGION_MODE)).then(|| state.region(region)),
        base: state.address(address),
        row_stride: state.stride(row_stride),
        plane_stride: state.stride(plane_stride),
        indexed: state.flag(region, u85::IDX_MODE),
    };
    let source = side(op::DMA0_SRC_REGION, op::DMA0_SRC, op::DMA0_SRC_STRIDE0, op::DMA0_SRC_STRIDE1);
    let destination = side(op::DMA0_DST_REGION, op::DMA0_DST, op::DMA0_DST_STRIDE0, op::DMA0_DST_STRIDE1);
    if source.indexed && destination.indexed {
        return Err(Fault::new(FaultKind::Command, "both sides of the DMA are indexed"));
    }
    let indices = (source.indexed || destination.indexed).then(|| DmaIndices {
        region: state.region(op::DMA0_IDX_REGION),
        base: state.address(op::DMA0_IDX),
        max: state.field(op::DMA0_IDX_MAX, u85::IDX_MAX) as u32,
        skip: if stride_mode == STRIDE_MODE_3D { state.stride(op::DMA0_IDX_SKIP1) } else { 0 },
    });
    let (rows, planes) = state.dma_sizes(stride_mode);
    Ok(Dma { source, destination, length: state.address(op::DMA0_LEN), rows, planes, indices })
}
