//! The one type that the kernel operations of both command sets decode into.
//!
//! It holds only what the operation uses, with each family's quirks already resolved, so kernels,
//! timing and hazard checks never look at a register.

use std::ops::Range;

use crate::layout::{ElementType, Layout, Shape};
use crate::scale::{Rounding, Scale};
use crate::weights::WeightLayout;

/// Bytes of on-chip memory for look-up tables.
pub(crate) const TABLE_MEMORY: usize = 2048;

/// Every operation but a DMA: subtract the input zero points, compute, then produce the output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub compute: Compute,
    pub window: Window,
    pub ifm: Option<Input>,
    pub ifm2: Option<Input>,
    /// The shape of the result, before any transposition.
    pub shape: Shape,
    pub accumulator: Accumulator,
    /// `None` leaves the result in the accumulators.
    pub output: Option<Output>,
    /// The hardware works through the result in blocks, and through those in microblocks.
    pub block: Shape,
    pub microblock: Shape,
    /// How many blocks may start before the previous operation has finished.
    pub block_dependency: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compute {
    /// Ordinary or depthwise.
    Convolution(Weights),
    /// A 1x1 convolution with weights from IFM2, one matrix for each row.
    MatMul,
    Pool(Pool),
    /// With the scales of the two operands.
    Elementwise(Elementwise, [Scale; 2]),
    Resize(Resize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Weights {
    pub layout: WeightLayout,
    /// One stream for each core or decoder.
    pub streams: Streams,
}

/// Byte ranges of one region that are read from start to end. Unused ones are empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Streams {
    pub region: u8,
    pub spans: [Range<i64>; 4],
}

impl Streams {
    pub fn bytes(&self) -> i64 {
        self.used().map(|span| span.end - span.start).sum()
    }

    pub fn used(&self) -> impl Iterator<Item = Range<i64>> {
        self.spans.iter().filter(|span| !span.is_empty()).cloned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pool {
    Max,
    Min,
    Sum,
    /// The sum over the taps that are not padding, divided by their number.
    Average {
        precision: u8,
        rounding: Rounding,
    },
    /// The sum over all input channels.
    ReduceSum,
    ArgMaxX,
    ArgMaxY,
    /// Leaves the accumulators as they are.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Elementwise {
    Mul,
    Add,
    Sub,
    Min,
    Max,
    /// The first scale applies to values that are not negative, the second to the others.
    LeakyRelu,
    Abs,
    CountLeadingZeros,
    ShiftRight(Rounding),
    ShiftLeft,
    LogicalShiftRight,
    Div,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
    And,
    Or,
    Xor,
    Not,
    AndNot,
}

impl Elementwise {
    pub fn is_unary(self) -> bool {
        use Elementwise::*;
        matches!(self, LeakyRelu | Abs | CountLeadingZeros | Not)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resize {
    pub bilinear: bool,
    pub y: ResizeAxis,
    pub x: ResizeAxis,
}

/// Output `i` samples the input at `(i * step + offset) / unit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ResizeAxis {
    pub unit: i64,
    pub step: i64,
    pub offset: i64,
}

impl ResizeAxis {
    /// The first of the two input positions that an output is interpolated from.
    pub fn position(self, output: usize) -> usize {
        ((output as i64 * self.step + self.offset) / self.unit).max(0) as usize
    }
}

/// Which input pixels each output pixel draws on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub y: Axis,
    pub x: Axis,
    pub upscale: Upscale,
}

impl Window {
    pub const UNIT: Window = Window { y: Axis::UNIT, x: Axis::UNIT, upscale: Upscale::None };

    pub fn taps(&self) -> usize {
        self.y.taps * self.x.taps
    }

    /// log2 of the upscaling factor.
    pub fn upscale_shift(&self) -> u32 {
        u32::from(self.upscale != Upscale::None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
    pub pad_after: usize,
}

impl Axis {
    pub const UNIT: Axis = Axis { taps: 1, stride: 1, dilation: 1, pad_before: 0, pad_after: 0 };

    /// Input positions under `outputs` results, padding included.
    pub fn padded_extent(&self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1
    }

    /// Input positions under `outputs` results, after upscaling and without padding.
    pub fn extent(&self, outputs: usize) -> usize {
        self.padded_extent(outputs).saturating_sub(self.pad_before + self.pad_after)
    }

    /// The input position under a tap, unless it is padding.
    pub fn source(&self, output: usize, tap: usize, extent: usize) -> Option<usize> {
        let padded = output * self.stride + tap * self.dilation;
        padded.checked_sub(self.pad_before).filter(|&position| position < extent)
    }
}

/// Doubling of the input's height and width, before padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Upscale {
    None,
    Nearest,
    Zeros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub source: Source,
    pub element: ElementType,
    pub zero_point: i32,
    /// As stored. An elementwise operation repeats an axis of size 1.
    pub shape: Shape,
}

impl Input {
    /// The smallest and the largest element, less the zero point.
    pub fn range(&self) -> (i128, i128) {
        let (min, max) = match self.source {
            Source::Scalar(value) => (value, value),
            Source::Stored(_) => self.element.range(),
        };
        (i128::from(min) - i128::from(self.zero_point), i128::from(max) - i128::from(self.zero_point))
    }

    pub fn magnitude(&self) -> i128 {
        let (min, max) = self.range();
        max.max(-min)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Stored(Storage),
    Scalar(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    Memory(Layout),
    /// One of the U85's on-chip buffers between the operations of a chain.
    Chained(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Accumulator {
    /// Sums wrap at this width.
    pub bits: u32,
    pub start: AccumulatorStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AccumulatorStart {
    Reset,
    Kept,
    Ifm2,
}

/// Scale, add the zero point, clamp, look up, store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    /// With `channel_scales`, only its rounding counts.
    pub scale: Scale,
    pub channel_scales: Option<ChannelScales>,
    pub zero_point: i32,
    /// Without bounds, the store keeps the low bits.
    pub clamp: Option<(i64, i64)>,
    pub activation: Activation,
    pub element: ElementType,
    /// Which axis of the result (0 height, 1 width, 2 depth) each stored axis is.
    pub axes: [usize; 3],
    /// The axis of the result that is flipped.
    pub reversed: Option<usize>,
    pub storage: Storage,
}

impl Output {
    pub const PLAIN_AXES: [usize; 3] = [0, 1, 2];

    pub fn stored_shape(&self, shape: Shape) -> Shape {
        let [height, width, depth] = self.axes.map(|axis| shape.axes()[axis]);
        Shape { height, width, depth }
    }

    pub fn is_reordered(&self) -> bool {
        self.axes != Self::PLAIN_AXES || self.reversed.is_some()
    }
}

/// A bias, multiplier and shift for each output channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ChannelScales {
    pub streams: Streams,
    /// Channels alternate between this many streams.
    pub cores: usize,
    pub bias_bits: u32,
    pub multiplier_bits: u32,
    pub shift_position: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activation {
    None,
    /// A table at `offset` of the table memory, whose entries give the output type.
    Table {
        offset: usize,
        index: ElementType,
    },
    /// 16-bit tanh and sigmoid, from the U55's own table or from the one that the U85 loads.
    Tanh {
        built_in: bool,
    },
    Sigmoid {
        built_in: bool,
    },
}

impl Activation {
    /// The part of the table memory that is read.
    pub fn table(self, output: ElementType) -> Option<Range<usize>> {
        match self {
            Activation::Table { offset, index } if index.size() == 1 => Some(offset..offset + 256 * output.size()),
            Activation::Table { offset, .. } => Some(offset..offset + TABLE_MEMORY),
            Activation::Tanh { built_in } | Activation::Sigmoid { built_in } => (!built_in).then_some(0..TABLE_MEMORY),
            Activation::None => None,
        }
    }
}

impl Kernel {
    /// The name of the command, with its mode.
    pub fn name(&self) -> &'static str {
        match &self.compute {
            Compute::Convolution(weights) if weights.layout.is_depthwise() => "DEPTHWISE",
            Compute::Convolution(_) => "CONV",
            Compute::MatMul => "MATMUL",
            Compute::Resize(Resize { bilinear: true, .. }) => "RESIZE_BILINEAR",
            Compute::Resize(_) => "RESIZE_NEAREST",
            Compute::Pool(mode) => match mode {
                Pool::Max => "MAX_POOL",
                Pool::Min => "MIN_POOL",
                Pool::Sum => "SUM_POOL",
                Pool::Average { .. } => "AVERAGE_POOL",
                Pool::ReduceSum => "REDUCE_SUM",
                Pool::ArgMaxX => "ARGMAX_X",
                Pool::ArgMaxY => "ARGMAX_Y",
                Pool::None => "NULL_POOL",
            },
            Compute::Elementwise(mode, _) => match mode {
                Elementwise::Mul => "MUL",
                Elementwise::Add => "ADD",
                Elementwise::Sub => "SUB",
                Elementwise::Min => "MIN",
                Elementwise::Max => "MAX",
                Elementwise::LeakyRelu => "LRELU",
                Elementwise::Abs => "ABS",
                Elementwise::CountLeadingZeros => "CLZ",
                Elementwise::ShiftRight(_) => "SHR",
                Elementwise::ShiftLeft => "SHL",
                Elementwise::LogicalShiftRight => "LSR",
                Elementwise::Div => "DIV",
                Elementwise::Equal => "CMP_EQ",
                Elementwise::NotEqual => "CMP_NE",
                Elementwise::GreaterOrEqual => "CMP_GE",
                Elementwise::Greater => "CMP_GT",
                Elementwise::And => "AND",
                Elementwise::Or => "OR",
                Elementwise::Xor => "XOR",
                Elementwise::Not => "NOT",
                Elementwise::AndNot => "AND_NOT",
            },
        }
    }

    /// Whether each output channel draws on every input channel.
    pub fn mixes_channels(&self) -> bool {
        match &self.compute {
            Compute::Convolution(weights) => !weights.layout.is_depthwise(),
            Compute::MatMul | Compute::Pool(Pool::ReduceSum) => true,
            _ => false,
        }
    }

    /// The input elements that go into one result.
    pub fn terms(&self) -> u64 {
        let depth = match self.ifm {
            Some(ifm) if self.mixes_channels() => ifm.shape.depth,
            _ => 1,
        };
        self.window.taps() as u64 * depth as u64
    }

    /// Multiply-accumulates, padding included.
    pub fn macs(&self) -> u64 {
        match self.compute {
            Compute::Convolution(_) | Compute::MatMul => self.terms().saturating_mul(self.shape.elements() as u64),
            _ => 0,
        }
    }

    /// Whether the next operation belongs to the same chain.
    pub fn feeds_chain(&self) -> bool {
        matches!(self.output, Some(Output { storage: Storage::Chained(_), .. }))
    }
}
