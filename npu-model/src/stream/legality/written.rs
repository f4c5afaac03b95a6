//! The registers that each operation uses. One that the stream has not written holds what a reset or another network
//! left there.

use super::{Found, Rule, Subject};
use crate::config::Family;
use crate::dma::Dma;
use crate::layout::{BRICK, Shape};
use crate::op::{Compute, Elementwise, Output, Pool, Source, Storage, Streams};
use crate::stream::state::{Map, OFM, REGISTERS, STRIDE_MODE_2D, STRIDE_MODE_3D};
use crate::stream::{StreamState, fields, opcodes as op};
use crate::violation::ViolationKind;

const UNWRITTEN: Rule = Rule::new(ViolationKind::Unwritten, "the operation uses it");

/// The registers that the stream has written so far: those without a payload, then those with one.
pub(super) struct Written([[bool; REGISTERS]; 2]);

impl Default for Written {
    fn default() -> Written {
        Written([[false; REGISTERS]; 2])
    }
}

impl Written {
    pub fn insert(&mut self, register: u16) {
        self.0[usize::from(register & op::PAYLOAD != 0)][usize::from(register & 0xFF)] = true;
    }

    pub fn contains(&self, register: u16) -> bool {
        self.0[usize::from(register & op::PAYLOAD != 0)][usize::from(register & 0xFF)]
    }

    pub fn check_kernel(&self, subject: Subject, found: &mut Found) {
        Uses { written: self, found }.kernel(subject);
    }

    pub fn check_dma(&self, state: &StreamState, dma: &Dma, found: &mut Found) {
        Uses { written: self, found }.dma(state, dma);
    }
}

/// Goes through the registers that one operation uses.
struct Uses<'a> {
    written: &'a Written,
    found: &'a mut Found,
}

impl Uses<'_> {
    fn all(&mut self, registers: &[u16]) {
        for &register in registers {
            if !self.written.contains(register) {
                self.found.add(register, format_args!("has not been written by this stream"), UNWRITTEN);
            }
        }
    }

    fn when(&mut self, is_used: bool, registers: &[u16]) {
        if is_used {
            self.all(registers);
        }
    }

    fn kernel(&mut self, subject: Subject) {
        let Subject { state, kernel } = subject;
        self.all(&[op::OFM_HEIGHT_M1, op::OFM_WIDTH_M1, op::OFM_DEPTH_M1]);
        self.all(&[op::OFM_BLK_HEIGHT_M1, op::OFM_BLK_WIDTH_M1, op::OFM_BLK_DEPTH_M1, op::BLOCKDEP]);
        for (map, input) in subject.inputs() {
            self.all(&[map.precision, map.zero_point]);
            match input.source {
                Source::Stored(storage) => self.storage(map, storage, input.shape),
                Source::Scalar(_) if subject.is_u85() => self.all(&[op::OP_SCALAR]),
                Source::Scalar(_) => self.all(&[op::IFM2_SCALAR]),
            }
        }
        if subject.accumulates() {
            self.all(&[op::ACC_FORMAT]);
            if kernel.ifm.is_some() {
                self.all(&[op::KERNEL_HEIGHT_M1, op::KERNEL_WIDTH_M1, op::KERNEL_STRIDE, op::IFM_UPSCALE]);
                self.all(&[op::IFM_PAD_TOP, op::IFM_PAD_LEFT, op::IFM_PAD_BOTTOM, op::IFM_PAD_RIGHT]);
                self.when(kernel.mixes_channels(), &[op::IFM_DEPTH_M1]);
            }
        }
        if !subject.is_u85() {
            self.all(&[op::IFM_IB_END]);
            self.when(subject.accumulates(), &[op::AB_START]);
            self.when(state.variant.cores() > 1, &[op::PARALLEL_MODE]);
        }
        self.compute(subject);
        if let Some(output) = &kernel.output {
            self.output(subject, output);
        }
    }

    fn storage(&mut self, map: &Map, storage: Storage, shape: Shape) {
        self.all(&[map.region]);
        let Storage::Memory(layout) = storage else { return };
        let has_right = shape.width > layout.width;
        self.all(&[map.bases[0], map.tile_width, map.tile_heights[0]]);
        self.when(has_right, &[map.bases[1], map.tile_heights[1]]);
        self.when(shape.height > layout.heights[0], &[map.bases[2]]);
        self.when(has_right && shape.height > layout.heights[1], &[map.bases[3]]);
        self.when(shape.height > 1, &[map.stride_y]);
        self.when(!layout.bricked && shape.width > 1, &[map.stride_x]);
        self.when(layout.bricked && shape.depth > BRICK, &[map.stride_c]);
    }

    /// Each base's length register comes next. A stream of length 0 needs no base.
    fn streams(&mut self, region: u16, bases: &[u16], streams: &Streams) {
        self.all(&[region]);
        for (&base, span) in bases.iter().zip(&streams.spans) {
            self.all(&[base + 1]);
            self.when(!span.is_empty(), &[base]);
        }
    }

    fn compute(&mut self, subject: Subject) {
        match &subject.kernel.compute {
            Compute::Convolution(weights) => {
                let bases = [op::WEIGHT_BASE, op::WEIGHT1_BASE, op::WEIGHT2_BASE, op::WEIGHT3_BASE];
                self.streams(op::WEIGHT_REGION, &bases[..weights.layout.stream_count()], &weights.streams);
                self.when(subject.is_u85(), &[op::WEIGHT_FORMAT]);
            }
            Compute::MatMul => self.all(&[op::WEIGHT_FORMAT]),
            Compute::Pool(_) => {}
            Compute::Elementwise(mode, _) if subject.is_u85() => {
                self.all(&[op::IFM_BROADCAST, op::IFM_SCALE]);
                self.when(!mode.is_unary(), &[op::IFM2_BROADCAST, op::IFM2_SCALE]);
                self.when(*mode == Elementwise::LeakyRelu, &[op::IFM2_SCALE]);
            }
            Compute::Elementwise(mode, _) => self.u55_u65_elementwise(subject, *mode),
            Compute::Resize(_) => {
                self.all(&[op::KERNEL_HEIGHT_M1, op::KERNEL_WIDTH_M1, op::IFM_UPSCALE, op::IFM2_ZERO_POINT]);
                self.all(&[op::RESIZE_X_SCALE_N_M1, op::RESIZE_X_STEP, op::RESIZE_X_OFFSET]);
                self.all(&[op::RESIZE_Y_SCALE_N_M1, op::RESIZE_Y_STEP, op::RESIZE_Y_OFFSET]);
            }
        }
    }

    fn u55_u65_elementwise(&mut self, subject: Subject, mode: Elementwise) {
        let [Some(ifm), Some(ifm2)] = subject.ifm_and_ifm2() else { return };
        self.all(&[op::IFM2_BROADCAST]);
        self.when(matches!(ifm2.source, Source::Stored(_)), &[op::IFM2_IB_START]);
        if matches!(mode, Elementwise::Add | Elementwise::Sub) && ifm.element.size() < 4 {
            let scales_both = subject.state.field(op::IFM_PRECISION, fields::u55_u65::IFM_SCALE_MODE) == 0;
            self.all(&[op::OPA_SCALE]);
            self.when(scales_both, &[op::OPB_SCALE]);
        }
    }

    fn output(&mut self, subject: Subject, output: &Output) {
        use Elementwise::{Abs, Add, LeakyRelu, Mul, Sub};
        self.all(&[op::OFM_PRECISION, op::OFM_ZERO_POINT, op::ACTIVATION]);
        self.when(output.clamp.is_some(), &[op::ACTIVATION_MIN, op::ACTIVATION_MAX]);
        self.storage(&OFM, output.storage, output.stored_shape(subject.kernel.shape));
        if let Some(scales) = &output.channel_scales {
            self.streams(op::SCALE_REGION, &[op::SCALE_BASE, op::SCALE1_BASE][..scales.cores], &scales.streams);
        }
        let uses_scale = match subject.kernel.compute {
            // It also holds the rounding mode.
            _ if subject.is_u85() => true,
            Compute::Elementwise(mode, _) => matches!(mode, Add | Sub | Mul | Abs | LeakyRelu),
            Compute::Pool(Pool::Max | Pool::Average { .. }) => false,
            _ => subject.has_global_scale(),
        };
        self.when(uses_scale, &[op::OFM_SCALE]);
    }

    fn dma(&mut self, state: &StreamState, dma: &Dma) {
        self.all(&[op::DMA0_SRC_REGION, op::DMA0_SRC, op::DMA0_DST_REGION, op::DMA0_DST, op::DMA0_LEN]);
        let is_u85 = state.variant.family() == Family::U85;
        let mut stride_mode = state.field(op::DMA0_SRC_REGION, fields::STRIDE_MODE);
        if !is_u85 {
            stride_mode = stride_mode.max(state.field(op::DMA0_DST_REGION, fields::STRIDE_MODE));
        }
        let has_rows = stride_mode >= STRIDE_MODE_2D;
        let has_planes = stride_mode >= STRIDE_MODE_3D;
        self.when(has_rows, &[op::DMA0_SIZE0]);
        self.when(has_planes, &[op::DMA0_SIZE1]);
        if !is_u85 {
            self.when(has_rows, &[op::DMA0_SKIP0]);
            self.when(has_planes, &[op::DMA0_SKIP1]);
            return;
        }
        self.when(has_rows || dma.source.indexed, &[op::DMA0_SRC_STRIDE0]);
        self.when(has_rows || dma.destination.indexed, &[op::DMA0_DST_STRIDE0]);
        self.when(has_planes, &[op::DMA0_SRC_STRIDE1, op::DMA0_DST_STRIDE1]);
        if dma.indices.is_some() {
            self.all(&[op::DMA0_IDX_REGION, op::DMA0_IDX, op::DMA0_IDX_MAX]);
            self.when(has_planes, &[op::DMA0_IDX_SKIP1]);
        }
    }
}
