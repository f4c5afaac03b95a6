//! The sticky registers, and the fields that both command sets lay out alike.
//!
//! A register that an operation does not use holds whatever an earlier one left there, so nothing
//! here is checked until an operation asks for it.

use super::opcodes as op;
use super::{Command, bits, sign_extend};
use crate::config::Variant;
use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{BRICK, ElementType, Layout, Shape, Strides};
use crate::op::{Axis, Elementwise, Input, Source, Storage, Streams, Upscale, Window};
use crate::scale::Rounding;
use crate::weights::Traversal;

pub(super) const REGISTERS: usize = 0x98;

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
    size_bit: u32,
    pub zero_point: u16,
    pub region: u16,
    /// `WIDTH0_M1`, followed by `HEIGHT0_M1` and `HEIGHT1_M1`.
    tile_sizes: u16,
    /// `BASE0`, followed by three more bases and the strides X, Y and C.
    bases: u16,
}

pub(super) const IFM: Map = Map {
    name: "IFM",
    precision: op::IFM_PRECISION,
    size_bit: 2,
    zero_point: op::IFM_ZERO_POINT,
    region: op::IFM_REGION,
    tile_sizes: op::IFM_WIDTH0_M1,
    bases: op::IFM_BASE0,
};

pub(super) const IFM2: Map = Map {
    name: "IFM2",
    precision: op::IFM2_PRECISION,
    size_bit: 2,
    zero_point: op::IFM2_ZERO_POINT,
    region: op::IFM2_REGION,
    tile_sizes: op::IFM2_WIDTH0_M1,
    bases: op::IFM2_BASE0,
};

pub(super) const OFM: Map = Map {
    name: "OFM",
    precision: op::OFM_PRECISION,
    size_bit: 1,
    zero_point: op::OFM_ZERO_POINT,
    region: op::OFM_REGION,
    tile_sizes: op::OFM_WIDTH0_M1,
    bases: op::OFM_BASE0,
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

    /// A field of a register. A payload takes bits 0 to 31, and its parameter the bits above.
    pub(super) fn field(&self, register: u16, low: u32, width: u32) -> usize {
        bits(self.value(register), low, width) as usize
    }

    pub(super) fn flag(&self, register: u16, bit: u32) -> bool {
        self.field(register, bit, 1) != 0
    }

    pub(super) fn value(&self, register: u16) -> u64 {
        let index = usize::from(register & 0xFF);
        if register & op::PAYLOAD == 0 { self.short[index].into() } else { self.long[index] }
    }

    /// A register that holds a size less one.
    pub(super) fn count(&self, register: u16) -> usize {
        self.field(register, 0, 16) + 1
    }

    pub(super) fn region(&self, register: u16) -> u8 {
        self.field(register, 0, 3) as u8
    }

    pub(super) fn address(&self, register: u16) -> i64 {
        (self.value(register) & self.variant.address_mask()) as i64
    }

    pub(super) fn stride(&self, register: u16) -> i64 {
        sign_extend(self.address(register), self.variant.address_mask().count_ones())
    }

    /// A 16-bit zero point, bound or scalar, which is signed if its tensor is.
    pub(super) fn halfword(&self, register: u16, element: ElementType) -> i32 {
        let value = self.field(register, 0, 16);
        if element.signed { i32::from(value as i16) } else { value as i32 }
    }

    /// `ACTIVATION_MIN` and `ACTIVATION_MAX`.
    pub(super) fn clamp(&self, element: ElementType) -> (i64, i64) {
        let bound = |register| i64::from(self.halfword(register, element));
        (bound(op::ACTIVATION_MIN), bound(op::ACTIVATION_MAX))
    }

    pub(super) fn element(&self, map: &Map) -> ElementType {
        let bytes = 1 << self.field(map.precision, map.size_bit, 2);
        ElementType { signed: self.flag(map.precision, 0), bytes }
    }

    /// Where a feature map of `shape` lies.
    pub(super) fn layout(&self, map: &Map, shape: Shape) -> Result<Storage> {
        let bricked = match self.field(map.precision, 6, 2) {
            0 => false,
            1 => true,
            other => return Err(Fault::reserved(&format!("the {} format", map.name), other)),
        };
        let brick_bytes = (BRICK * self.element(map).size()) as i64;
        let row = self.stride(map.bases + 5);
        let strides = if bricked {
            Strides { row, pixel: brick_bytes, brick: self.stride(map.bases + 6) }
        } else {
            Strides { row, pixel: self.stride(map.bases + 4), brick: brick_bytes }
        };
        let width = self.count(map.tile_sizes);
        let heights = [1, 2].map(|i| self.count(map.tile_sizes + i));
        let right = shape.width > width;
        let used = [true, right, shape.height > heights[0], right && shape.height > heights[1]];
        let base = |i: usize| if used[i] { self.address(map.bases + i as u16) } else { 0 };
        let (region, bases) = (self.region(map.region), std::array::from_fn(base));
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
        let [height, width, depth] = registers.map(|r| self.field(r, 0, 10) + 1);
        Shape { height, width, depth }
    }

    pub(super) fn window(&self) -> Result<Window> {
        let axis = |is_y: u32, size, before, after| {
            let stride = |bit| self.field(op::KERNEL_STRIDE, bit, 1);
            let dilation = 1 + stride(3 + is_y);
            Axis {
                taps: self.count(size).div_ceil(dilation),
                stride: 1 + stride(is_y) + 2 * stride(6 + 3 * is_y),
                dilation,
                pad_before: self.field(before, 0, 7),
                pad_after: self.field(after, 0, 8),
            }
        };
        let upscale = match self.field(op::IFM_UPSCALE, 0, 2) {
            0 => Upscale::None,
            1 => Upscale::Nearest,
            2 => Upscale::Zeros,
            other => return Err(Fault::reserved("IFM_UPSCALE", other)),
        };
        let y = axis(1, op::KERNEL_HEIGHT_M1, op::IFM_PAD_TOP, op::IFM_PAD_BOTTOM);
        let x = axis(0, op::KERNEL_WIDTH_M1, op::IFM_PAD_LEFT, op::IFM_PAD_RIGHT);
        Ok(Window { y, x, upscale })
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
        if self.flag(op::KERNEL_STRIDE, 5) {
            return Err(Fault::unsupported("4x4 kernel decomposition"));
        }
        let element = self.element(&IFM);
        if element.size() > 2 {
            let cause = format!("a convolution cannot take an IFM of {element}");
            return Err(Fault::new(FaultKind::Command, cause));
        }
        Ok(match (command.opcode, self.flag(op::KERNEL_STRIDE, 2)) {
            (op::DEPTHWISE, _) => Traversal::Depthwise,
            (_, true) => Traversal::PartKernel,
            (_, false) => Traversal::DepthFirst,
        })
    }

    /// The streams whose base registers are `bases`; each one's length register comes next.
    pub(super) fn streams(&self, region: u16, bases: &[u16]) -> Streams {
        let span = |i: usize| {
            let Some(&register) = bases.get(i) else { return 0..0 };
            let (base, length) = (self.address(register), self.field(register + 1, 0, 32) as i64);
            if length == 0 { 0..0 } else { base..base + length }
        };
        Streams { region: self.region(region), spans: std::array::from_fn(span) }
    }
}

/// `shape` with a 1 on each axis that `mask` repeats: bit 0 height, bit 1 width, bit 2 depth.
pub(super) fn broadcast(shape: Shape, mask: usize) -> Shape {
    let axis = |size, bit: u32| if mask >> bit & 1 == 0 { size } else { 1 };
    Shape::new(axis(shape.height, 0), axis(shape.width, 1), axis(shape.depth, 2))
}

/// The operation of an `ELEMENTWISE` command, among the modes up to `last`.
pub(super) fn elementwise(command: Command, last: u16, rounding: Rounding) -> Result<Elementwise> {
    let mode = command.parameter & 0x3F;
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
