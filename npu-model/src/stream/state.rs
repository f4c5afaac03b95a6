//! The sticky registers, and the fields that both command sets lay out alike.
//!
//! A register that an operation does not use holds whatever an earlier one left there, so nothing
//! here is checked until an operation asks for it.

use super::{Command, fields, opcodes as op, sign_extend};
use crate::config::Variant;
use crate::fault::{Fault, FaultKind, Result};
use crate::field::Field;
use crate::layout::{BRICK, ElementType, Layout, Shape, Strides};
use crate::op::{Axis, Elementwise, Input, Source, Storage, Streams, Upscale, Window};
use crate::scale::Rounding;
use crate::weights::Traversal;

pub(super) const REGISTERS: usize = 0x98;

// Values of a DMA's stride mode.
pub(super) const STRIDE_MODE_2D: usize = 1;
pub(super) const STRIDE_MODE_3D: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct StreamState {
    pub variant: Variant,
    short: [u16; REGISTERS],
    /// The parameter above the payload.
    long: [u64; REGISTERS],
}

/// The registers that describe one feature map.
pub(super) struct Map {
    name: &'static str,
    pub precision: u16,
    /// Where the element size lies in `precision`.
    activation_precision: Field,
    pub zero_point: u16,
    pub region: u16,
    pub tile_width: u16,
    pub tile_heights: [u16; 2],
    pub bases: [u16; 4],
    pub stride_x: u16,
    pub stride_y: u16,
    pub stride_c: u16,
}

pub(super) const IFM: Map = Map {
    name: "IFM",
    precision: op::IFM_PRECISION,
    activation_precision: fields::IFM_ACTIVATION_PRECISION,
    zero_point: op::IFM_ZERO_POINT,
    region: op::IFM_REGION,
    tile_width: op::IFM_WIDTH0_M1,
    tile_heights: [op::IFM_HEIGHT0_M1, op::IFM_HEIGHT1_M1],
    bases: [op::IFM_BASE0, op::IFM_BASE1, op::IFM_BASE2, op::IFM_BASE3],
    stride_x: op::IFM_STRIDE_X,
    stride_y: op::IFM_STRIDE_Y,
    stride_c: op::IFM_STRIDE_C,
};

pub(super) const IFM2: Map = Map {
    name: "IFM2",
    precision: op::IFM2_PRECISION,
    activation_precision: fields::IFM_ACTIVATION_PRECISION,
    zero_point: op::IFM2_ZERO_POINT,
    region: op::IFM2_REGION,
    tile_width: op::IFM2_WIDTH0_M1,
    tile_heights: [op::IFM2_HEIGHT0_M1, op::IFM2_HEIGHT1_M1],
    bases: [op::IFM2_BASE0, op::IFM2_BASE1, op::IFM2_BASE2, op::IFM2_BASE3],
    stride_x: op::IFM2_STRIDE_X,
    stride_y: op::IFM2_STRIDE_Y,
    stride_c: op::IFM2_STRIDE_C,
};

pub(super) const OFM: Map = Map {
    name: "OFM",
    precision: op::OFM_PRECISION,
    activation_precision: fields::OFM_ACTIVATION_PRECISION,
    zero_point: op::OFM_ZERO_POINT,
    region: op::OFM_REGION,
    tile_width: op::OFM_WIDTH0_M1,
    tile_heights: [op::OFM_HEIGHT0_M1, op::OFM_HEIGHT1_M1],
    bases: [op::OFM_BASE0, op::OFM_BASE1, op::OFM_BASE2, op::OFM_BASE3],
    stride_x: op::OFM_STRIDE_X,
    stride_y: op::OFM_STRIDE_Y,
    stride_c: op::OFM_STRIDE_C,
};

/// The registers, and the fields of `KERNEL_STRIDE`, that describe one axis of the window.
struct WindowAxis {
    kernel_size: u16,
    pad_before: u16,
    pad_after: u16,
    stride_lsb: Field,
    stride_msb: Field,
    dilation: Field,
}

const Y_AXIS: WindowAxis = WindowAxis {
    kernel_size: op::KERNEL_HEIGHT_M1,
    pad_before: op::IFM_PAD_TOP,
    pad_after: op::IFM_PAD_BOTTOM,
    stride_lsb: fields::STRIDE_Y_LSB,
    stride_msb: fields::STRIDE_Y_MSB,
    dilation: fields::DILATION_Y,
};

const X_AXIS: WindowAxis = WindowAxis {
    kernel_size: op::KERNEL_WIDTH_M1,
    pad_before: op::IFM_PAD_LEFT,
    pad_after: op::IFM_PAD_RIGHT,
    stride_lsb: fields::STRIDE_X_LSB,
    stride_msb: fields::STRIDE_X_MSB,
    dilation: fields::DILATION_X,
};

impl StreamState {
    pub fn new(variant: Variant) -> StreamState {
        StreamState { variant, short: [0; REGISTERS], long: [0; REGISTERS] }
    }

    #[inline]
    pub(super) fn set(&mut self, command: Command) {
        let index = usize::from(command.opcode & 0xFF);
        if command.opcode & op::PAYLOAD == 0 {
            self.short[index] = command.parameter;
        } else {
            self.long[index] = u64::from(command.parameter) << 32 | u64::from(command.payload);
        }
    }

    pub(super) fn field(&self, register: u16, field: Field) -> usize {
        field.of(self.value(register))
    }

    pub(super) fn flag(&self, register: u16, field: Field) -> bool {
        field.is_set(self.value(register))
    }

    pub(super) fn value(&self, register: u16) -> u64 {
        let index = usize::from(register & 0xFF);
        if register & op::PAYLOAD == 0 { self.short[index].into() } else { self.long[index] }
    }

    /// A register that holds a size less one.
    pub(super) fn count(&self, register: u16) -> usize {
        self.field(register, fields::PARAMETER) + 1
    }

    pub(super) fn region(&self, register: u16) -> u8 {
        self.field(register, fields::REGION) as u8
    }

    pub(super) fn address(&self, register: u16) -> i64 {
        (self.value(register) & self.variant.address_mask()) as i64
    }

    pub(super) fn stride(&self, register: u16) -> i64 {
        sign_extend(self.address(register), self.variant.address_mask().count_ones())
    }

    /// A 16-bit zero point, bound or scalar, which is signed if its tensor is.
    pub(super) fn halfword(&self, register: u16, element: ElementType) -> i32 {
        let value = self.field(register, fields::PARAMETER);
        if element.signed { i32::from(value as i16) } else { value as i32 }
    }

    /// `ACTIVATION_MIN` and `ACTIVATION_MAX`.
    pub(super) fn clamp(&self, element: ElementType) -> (i64, i64) {
        let bound = |register| i64::from(self.halfword(register, element));
        (bound(op::ACTIVATION_MIN), bound(op::ACTIVATION_MAX))
    }

    pub(super) fn element(&self, map: &Map) -> ElementType {
        let bytes = 1 << self.field(map.precision, map.activation_precision);
        ElementType { signed: self.flag(map.precision, fields::ACTIVATION_TYPE), bytes }
    }

    /// Where a feature map of `shape` lies.
    pub(super) fn layout(&self, map: &Map, shape: Shape) -> Result<Storage> {
        let bricked = match self.field(map.precision, fields::ACTIVATION_FORMAT) {
            0 => false,
            1 => true,
            other => return Err(Fault::reserved(&format!("the {} format", map.name), other)),
        };
        let brick_bytes = (BRICK * self.element(map).size()) as i64;
        let row = self.stride(map.stride_y);
        let strides = if bricked {
            Strides { row, pixel: brick_bytes, brick: self.stride(map.stride_c) }
        } else {
            Strides { row, pixel: self.stride(map.stride_x), brick: brick_bytes }
        };
        let width = self.count(map.tile_width);
        let heights = map.tile_heights.map(|register| self.count(register));
        let right = shape.width > width;
        let used = [true, right, shape.height > heights[0], right && shape.height > heights[1]];
        let base = |i: usize| if used[i] { self.address(map.bases[i]) } else { 0 };
        let region = self.region(map.region);
        let bases = std::array::from_fn(base);
        Ok(Storage::Memory(Layout { region, bricked, strides, bases, heights, width }))
    }

    pub(super) fn input(&self, map: &Map, source: Source, shape: Shape) -> Input {
        let element = self.element(map);
        Input { source, element, zero_point: self.halfword(map.zero_point, element), shape }
    }

    pub(super) fn ofm_shape(&self) -> Shape {
        let [height, width, depth] = [op::OFM_HEIGHT_M1, op::OFM_WIDTH_M1, op::OFM_DEPTH_M1].map(|r| self.count(r));
        Shape { height, width, depth }
    }

    pub(super) fn ofm_block(&self) -> Shape {
        let registers = [op::OFM_BLK_HEIGHT_M1, op::OFM_BLK_WIDTH_M1, op::OFM_BLK_DEPTH_M1];
        let [height, width, depth] = registers.map(|r| self.field(r, fields::BLOCK_SIZE_M1) + 1);
        Shape { height, width, depth }
    }

    fn axis(&self, axis: &WindowAxis) -> Axis {
        let kernel_stride = |field| self.field(op::KERNEL_STRIDE, field);
        let dilation = 1 + kernel_stride(axis.dilation);
        Axis {
            taps: self.count(axis.kernel_size).div_ceil(dilation),
            stride: 1 + kernel_stride(axis.stride_lsb) + 2 * kernel_stride(axis.stride_msb),
            dilation,
            pad_before: self.field(axis.pad_before, fields::PAD_BEFORE),
            pad_after: self.field(axis.pad_after, fields::PAD_AFTER),
        }
    }

    pub(super) fn window(&self) -> Result<Window> {
        let upscale = match self.field(op::IFM_UPSCALE, fields::UPSCALE_MODE) {
            0 => Upscale::None,
            1 => Upscale::Nearest,
            2 => Upscale::Zeros,
            other => return Err(Fault::reserved("IFM_UPSCALE", other)),
        };
        Ok(Window { y: self.axis(&Y_AXIS), x: self.axis(&X_AXIS), upscale })
    }

    /// No register holds the IFM's height and width: they follow from the OFM and the window.
    pub(super) fn ifm_shape(&self, window: &Window, mixes_channels: bool) -> Shape {
        let ofm = self.ofm_shape();
        let stored = |axis: &Axis, outputs| axis.extent(outputs).div_ceil(1 << window.upscale_shift());
        let depth = if mixes_channels { self.count(op::IFM_DEPTH_M1) } else { ofm.depth };
        Shape::new(stored(&window.y, ofm.height), stored(&window.x, ofm.width), depth)
    }

    /// The order in which a convolution's weights are stored.
    pub(super) fn traversal(&self, command: Command) -> Result<Traversal> {
        if self.flag(op::KERNEL_STRIDE, fields::DECOMPOSITION) {
            return Err(Fault::unsupported("4x4 kernel decomposition"));
        }
        let element = self.element(&IFM);
        if element.size() > 2 {
            let cause = format!("a convolution cannot take an IFM of {element}");
            return Err(Fault::new(FaultKind::Command, cause));
        }
        Ok(match (command.opcode, self.flag(op::KERNEL_STRIDE, fields::WEIGHT_ORDER)) {
            (op::DEPTHWISE, _) => Traversal::Depthwise,
            (_, true) => Traversal::PartKernel,
            (_, false) => Traversal::DepthFirst,
        })
    }

    /// The streams whose base registers are `bases`; each one's length register comes next.
    pub(super) fn streams(&self, region: u16, bases: &[u16]) -> Streams {
        let span = |i: usize| {
            let Some(&register) = bases.get(i) else { return 0..0 };
            let base = self.address(register);
            let length = self.field(register + 1, fields::PAYLOAD) as i64;
            if length == 0 { 0..0 } else { base..base + length }
        };
        Streams { region: self.region(region), spans: std::array::from_fn(span) }
    }

    /// `shape` with a 1 on each axis that a broadcast register repeats.
    pub(super) fn broadcast(&self, register: u16, shape: Shape) -> Shape {
        let axis = |size, field| if self.flag(register, field) { 1 } else { size };
        Shape {
            height: axis(shape.height, fields::BROADCAST_H),
            width: axis(shape.width, fields::BROADCAST_W),
            depth: axis(shape.depth, fields::BROADCAST_C),
        }
    }

    /// The rows and the planes of a DMA. A size that its stride mode does not use counts as 1.
    pub(super) fn dma_sizes(&self, stride_mode: usize) -> (i64, i64) {
        let size = |register| self.field(register, fields::PARAMETER) as i64;
        let rows = if stride_mode >= STRIDE_MODE_2D { size(op::DMA0_SIZE0) } else { 1 };
        let planes = if stride_mode >= STRIDE_MODE_3D { size(op::DMA0_SIZE1) } else { 1 };
        (rows, planes)
    }
}

/// The operation of an `ELEMENTWISE` command, among the modes up to `last`.
pub(super) fn elementwise(command: Command, last: usize, rounding: Rounding) -> Result<Elementwise> {
    let mode = fields::ELEMENTWISE_MODE.of(command.parameter);
    let reserved = || Fault::reserved("the elementwise mode", mode);
    Ok(match mode {
        _ if mode > last => return Err(reserved()),
        0 => Elementwise::Mul,
        1 => Elementwise::Add,
        2 => Elementwise::Sub,
        3 => Elementwise::Min,
        4 => Elementwise::Max,
        5 => Elementwise::LeakyRelu,
        6 => Elementwise::Abs,
        7 => Elementwise::CountLeadingZeros,
        8 => Elementwise::ShiftRight(rounding),
        9 => Elementwise::ShiftLeft,
        10 => Elementwise::LogicalShiftRight,
        11 => Elementwise::Div,
        16 => Elementwise::Equal,
        17 => Elementwise::NotEqual,
        18 => Elementwise::GreaterOrEqual,
        19 => Elementwise::Greater,
        33 => Elementwise::And,
        34 => Elementwise::Or,
        35 => Elementwise::Xor,
        36 => Elementwise::Not,
        42 => Elementwise::AndNot,
        _ => return Err(reserved()),
    })
}
