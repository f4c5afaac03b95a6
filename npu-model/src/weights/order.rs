//! The order in which weights stand in a stream, which is the order the MAC array needs them in.

use crate::config::{Family, Variant};
use crate::layout::steps;
use crate::op::{Axis, Upscale, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    /// Entropy-coded, with one stream for each decoder.
    Standard,
    /// The U85's fixed-width format, with one stream for all decoders.
    Fast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Traversal {
    DepthFirst,
    PartKernel,
    Depthwise,
}

/// All that decides how a weight stream is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WeightLayout {
    pub variant: Variant,
    pub encoding: Encoding,
    pub traversal: Traversal,
    /// The IFM has 16 bits.
    pub wide: bool,
    /// Two of every four weights are zero. The zeros are still in the stream.
    pub sparse: bool,
    /// Cores of a U65, or weight decoders of a U85.
    pub decoders: usize,
    pub ofm_depth: usize,
    /// 1 for depthwise weights.
    pub ifm_depth: usize,
    pub window: Window,
    /// The depths of an OFM block, an IFM block and an OFM microblock.
    pub ofm_block: usize,
    pub ifm_block: usize,
    pub microblock: usize,
}

/// Consecutive weights of a stream: `inputs` input channels for each of `channels` output channels.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub channel: usize,
    pub channels: usize,
    pub channel_step: usize,
    pub input: usize,
    pub inputs: usize,
    /// `None` is padding.
    pub tap: Option<usize>,
}

/// The U85 deals output channels to its decoders in fours.
const DECODER_CHANNELS: usize = 4;

/// Kernels are cut into parts that span at most this many input pixels each way.
pub(crate) const SUB_KERNEL: usize = 8;

impl WeightLayout {
    /// `window` without what has no bearing on the weights, so that stripes share them.
    pub fn unpadded(window: Window) -> Window {
        let axis = |axis| Axis { pad_before: 0, pad_after: 0, ..axis };
        Window { y: axis(window.y), x: axis(window.x), upscale: Upscale::None }
    }

    pub fn is_depthwise(&self) -> bool {
        self.traversal == Traversal::Depthwise
    }

    /// How many streams hold the weights.
    pub fn stream_count(&self) -> usize {
        if self.encoding == Encoding::Fast { 1 } else { self.decoders }
    }

    fn is_u85(&self) -> bool {
        self.variant.family() == Family::U85
    }

    /// The taps of a sub-kernel are padded to a multiple of this.
    pub fn tap_multiple(&self) -> usize {
        match (self.traversal, self.is_u85()) {
            (Traversal::DepthFirst, _) => 1,
            (Traversal::PartKernel, false) if self.wide => 2,
            (_, false) => 4,
            (Traversal::PartKernel, true) if !self.wide && !self.sparse => 5,
            (_, true) => 10,
        }
    }

    /// Empty taps that follow each ten of a U85's depthwise kernel.
    fn tap_gap(&self) -> usize {
        match self.variant.macs() {
            _ if !self.is_u85() || !self.is_depthwise() => 0,
            ..=256 if !self.wide => 0,
            ..=512 => 2,
            _ => 6,
        }
    }

    /// The input channels that are stored together for each tap.
    pub fn input_group(&self) -> usize {
        match self.traversal {
            Traversal::Depthwise => 1,
            Traversal::PartKernel if !self.is_u85() || (self.wide && !self.sparse) => 8,
            _ => self.ifm_block,
        }
    }

    /// The taps of the whole kernel, padding included.
    pub fn padded_taps(&self) -> usize {
        let multiple = self.tap_multiple();
        let gap = self.tap_gap();
        let parts = |axis: &Axis| {
            let part = SUB_KERNEL / axis.dilation;
            [(part, axis.taps / part), (axis.taps % part, 1)]
        };
        let mut taps = 0;
        for (height, rows) in parts(&self.window.y) {
            for (width, columns) in parts(&self.window.x) {
                taps += rows * columns * (height * width).div_ceil(multiple) * (multiple + gap);
            }
        }
        taps
    }

    /// The output channels of a U65 core, and those of them in one block.
    fn core_share(&self, core: usize) -> (usize, usize) {
        let share = |depth: usize| (depth + self.decoders - 1 - core) / self.decoders;
        (share(self.ofm_depth), share(self.ofm_block))
    }

    /// How many weights a decoder yields, padding included.
    pub fn length(&self, decoder: usize) -> usize {
        let padded = |depth: usize, block: usize| {
            let whole = depth / block * block.next_multiple_of(self.microblock);
            whole + (depth % block).next_multiple_of(self.microblock)
        };
        let channels = if self.is_u85() {
            padded(self.ofm_depth, self.ofm_block) / self.decoders
        } else {
            let (depth, block) = self.core_share(decoder);
            padded(depth, block)
        };
        let inputs = self.ifm_depth.next_multiple_of(self.input_group());
        channels.saturating_mul(inputs).saturating_mul(self.padded_taps())
    }

    /// The taps of each sub-kernel in stream order, with `None` for padding.
    fn sub_kernels(&self) -> Vec<Vec<Option<usize>>> {
        let Window { y, x, .. } = self.window;
        let parts = |axis: Axis| steps(axis.taps, SUB_KERNEL / axis.dilation);
        let mut boxes: Vec<_> =
            parts(y).flat_map(|rows| parts(x).map(move |columns| (rows.clone(), columns))).collect();
        if self.is_u85() {
            boxes.sort_by_key(|(rows, columns)| (columns.start, rows.start));
        }
        let by_phase = self.is_u85() && self.traversal != Traversal::DepthFirst;
        let (step_y, step_x) = if by_phase { (y.stride, x.stride) } else { (1, 1) };
        let ordered = boxes.into_iter().map(|(rows, columns)| {
            let mut taps = Vec::new();
            for phase in 0..step_y * step_x {
                for (i, row) in rows.clone().skip(phase / step_x).step_by(step_y).enumerate() {
                    let row_start = taps.len();
                    let columns = columns.clone().skip(phase % step_x).step_by(step_x);
                    taps.extend(columns.map(|column| Some(row * x.taps + column)));
                    if self.is_u85() && i % 2 == 1 {
                        taps[row_start..].reverse();
                    }
                }
            }
            let slots = self.tap_multiple() + self.tap_gap();
            let padded = taps.chunks(self.tap_multiple());
            padded.flat_map(|taps| (0..slots).map(|i| taps.get(i).copied().flatten())).collect()
        });
        ordered.collect()
    }

    /// Visits a decoder's weights in stream order, until a visit fails.
    pub(super) fn walk<E>(&self, decoder: usize, mut visit: impl FnMut(Group) -> Result<(), E>) -> Result<(), E> {
        let is_u85 = self.is_u85();
        // A U65 core counts its own channels, which are every second one.
        let (depth, block) = if is_u85 { (self.ofm_depth, self.ofm_block) } else { self.core_share(decoder) };
        let (first, channel_step) = if is_u85 { (0, 1) } else { (decoder, self.decoders) };
        let channels = if is_u85 { DECODER_CHANNELS } else { self.microblock };
        let (own, turn) = if is_u85 { (decoder * channels, self.decoders * channels) } else { (0, channels) };
        let input_group = self.input_group();
        let inputs = input_group.min(if self.sparse { 16 } else { 8 });
        let sub_kernels = self.sub_kernels();
        let mut ifm_blocks: Vec<_> = steps(self.ifm_depth, self.ifm_block).collect();

        // Where the groups of one tap start, from the first input and the first channel of a microblock.
        let mut offsets = Vec::new();
        for input in (0..input_group).step_by(inputs) {
            offsets.extend((own..self.microblock).step_by(turn).map(|channel| (input, channel)));
        }

        let mut microblock = |start: usize, first_input: usize, taps: &[Option<usize>]| {
            for &tap in taps {
                for &(input, channel) in &offsets {
                    let channel = first + (start + channel) * channel_step;
                    visit(Group { channel, channels, channel_step, input: first_input + input, inputs, tap })?;
                }
            }
            Ok(())
        };
        for ofm_block in steps(depth, block) {
            for ifm_block in &ifm_blocks {
                for taps in &sub_kernels {
                    for first_input in ifm_block.clone().step_by(input_group) {
                        for start in ofm_block.clone().step_by(self.microblock) {
                            microblock(start, first_input, taps)?;
                        }
                    }
                }
            }
            if is_u85 {
                // The next block starts on the input that is still in the buffer.
                ifm_blocks.reverse();
            }
        }
        Ok(())
    }
}
