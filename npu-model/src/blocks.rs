//! How the hardware cuts an operation into blocks, and the room that those take in its own RAM.
//!
//! The result is made block by block: first along the depth, then the width, then the height. A block takes one *fetch*
//! of input for each slice of the input's depth and each part of the kernel. The sizes are those that Vela 5.2 states.

use std::ops::Range;

use crate::config::{self, Family, Variant};
use crate::layout::{BRICK, Shape};
use crate::op::{Axis, Compute, Input, Kernel, Upscale};
use crate::weights::SUB_KERNEL;

/// Rows, columns and channels of a feature map.
pub(crate) type Area = [Range<usize>; 3];

/// The sizes of a U85's RAMs, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct U85Rams {
    pub input: usize,
    pub accumulators: usize,
    /// One of the six buffers through which elementwise operations and resizing read.
    pub chain_buffer: usize,
}

impl U85Rams {
    pub fn of(variant: Variant) -> U85Rams {
        let macs = variant.macs() as usize;
        let input = match macs {
            128 => 8 << 10,
            2048 => 32 << 10,
            _ => 16 << 10,
        };
        U85Rams { input, accumulators: 64 * macs, chain_buffer: macs }
    }
}

pub(crate) const BANK_BYTES: usize = 1024;

/// The SHRAM of one core of a U55 or U65, in banks. `CONFIG` gives that of all cores together.
pub(crate) fn shram_banks(variant: Variant) -> usize {
    const LARGEST_CORE: usize = 48;
    config::SHRAM_SIZE.of(variant.config()).min(LARGEST_CORE)
}

impl Kernel {
    /// How many blocks there are along each axis.
    pub fn blocks(&self) -> Shape {
        self.shape.zip(self.block, usize::div_ceil)
    }

    /// The part of the result that the block with this number holds.
    pub fn block_area(&self, number: usize) -> Area {
        let blocks = self.blocks();
        let position =
            [number / (blocks.depth * blocks.width), number / blocks.depth % blocks.width, number % blocks.depth];
        [0, 1, 2].map(|axis| {
            let step = self.block.axes()[axis];
            let start = position[axis] * step;
            start..self.shape.axes()[axis].min(start + step)
        })
    }

    /// The most input channels that one fetch brings.
    pub fn slice_depth(&self, variant: Variant) -> usize {
        let bytes = self.ifm.map_or(1, |ifm| ifm.element.size());
        match &self.compute {
            _ if !self.mixes_channels() => self.block.depth,
            Compute::Convolution(weights) => weights.layout.ifm_block,
            _ if variant.family() != Family::U85 => 32 / bytes,
            _ if bytes == 4 => 32,
            _ => 64,
        }
    }

    /// How many slices of the input's depth a block draws on.
    pub fn depth_slices(&self, variant: Variant) -> usize {
        match self.ifm {
            Some(ifm) if self.mixes_channels() => ifm.shape.depth.div_ceil(self.slice_depth(variant)),
            _ => 1,
        }
    }

    /// How many parts the kernel is cut into.
    pub fn kernel_parts(&self) -> usize {
        [self.window.y, self.window.x].iter().map(|axis| axis.taps.div_ceil(axis.part_taps())).product()
    }

    pub fn fetches_per_block(&self, variant: Variant) -> usize {
        self.depth_slices(variant) * self.kernel_parts()
    }

    /// The rows and columns of input that a whole block draws on, for one part of the kernel.
    pub fn input_block_plane(&self) -> (usize, usize) {
        let length = |axis: &Axis, outputs: usize| {
            let kernel = axis.padded_extent(1).min(SUB_KERNEL);
            let upscaled = (outputs - 1) * axis.stride + kernel + usize::from(self.window.upscale == Upscale::Nearest);
            upscaled.div_ceil(1 << self.window.upscale_shift())
        };
        (length(&self.window.y, self.block.height), length(&self.window.x, self.block.width))
    }

    /// The bytes of a U85's input buffer that one fetch takes. The buffer is dealt out in units of several pixels.
    pub fn u85_input_block_bytes(&self, variant: Variant, ifm: &Input) -> usize {
        let slice_bytes = self.slice_depth(variant) * ifm.element.size();
        let unit_depth = slice_bytes.next_power_of_two().clamp(BRICK, 4 * BRICK);
        let is_row = (self.microblock.height, self.microblock.width) == (1, 4);
        let unit_bytes = match variant.macs() {
            128 => 32,
            256 | 512 => 64,
            1024 => 128,
            _ => 256,
        };
        let (unit_height, unit_width) = match unit_bytes / unit_depth {
            0 | 1 => (1, 1),
            2 => (1, 2),
            4 if is_row => (1, 4),
            4 => (2, 2),
            8 => (2, 4),
            _ => (4, 4),
        };
        let unit_depth = unit_depth.min(unit_bytes);
        let (height, width) = self.input_block_plane();
        let (height, width) = (height.min(ifm.shape.height), width.min(ifm.shape.width));
        let depth_bytes = slice_bytes.min(ifm.shape.depth * ifm.element.size());
        height.next_multiple_of(unit_height)
            * width.next_multiple_of(unit_width)
            * depth_bytes.next_multiple_of(unit_depth)
    }
}

impl Axis {
    /// The stored positions that `outputs` read through `taps`, in an operation that has `all_outputs` on this axis.
    pub fn stored_range(
        &self,
        outputs: &Range<usize>,
        taps: &Range<usize>,
        all_outputs: usize,
        upscale_shift: u32,
    ) -> Range<usize> {
        let extent = self.extent(all_outputs);
        let position = |output: usize, tap: usize| output * self.stride + tap * self.dilation;
        let unpadded = |position: usize| position.saturating_sub(self.pad_before).min(extent);
        let start = position(outputs.start, taps.start);
        let end = position(outputs.end - 1, taps.end - 1) + 1;
        unpadded(start) >> upscale_shift..unpadded(end).div_ceil(1 << upscale_shift)
    }

    /// The most taps in one part of the kernel.
    pub fn part_taps(&self) -> usize {
        SUB_KERNEL / self.dilation
    }
}
