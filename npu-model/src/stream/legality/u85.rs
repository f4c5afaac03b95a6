//! The limits of what only the U85 has: a reordered output, resizing and chains.

use super::block_size::BLOCK_REGISTERS;
use super::{Found, Subject};
use crate::blocks::U85Rams;
use crate::layout::BRICK;
use crate::op::{Compute, Kernel, Output, Resize, ResizeAxis, Source, Storage};
use crate::stream::fields::{self, u85};
use crate::stream::opcodes as op;

/// The largest block, along the axes as they are stored.
const MAX_BLOCK: [usize; 3] = [128, 128, 1024];
const WIDTH: usize = 1;
const DEPTH: usize = 2;
/// A resized value counts as shifted left by this much.
const RESIZE_SHIFT: usize = 16;
const MAX_CHAIN_LENGTH: usize = 4;
const MAX_CHAIN_INPUTS: usize = 3;

pub(super) fn check(subject: Subject, found: &mut Found) {
    if let Some(output) = &subject.kernel.output
        && output.is_reordered()
    {
        check_reordering(subject.kernel, output, found);
    }
    if let Compute::Resize(resize) = subject.kernel.compute {
        check_resize(subject, resize, found);
    }
}

fn check_reordering(kernel: &Kernel, output: &Output, found: &mut Found) {
    let is_transposed = output.axes != Output::PLAIN_AXES;
    let is_reversed = output.reversed.is_some();
    let refusal = match kernel.compute {
        _ if is_transposed && is_reversed => Some("it cannot be both transposed and reversed"),
        _ if kernel.feeds_chain() => Some("a chain buffer takes only the plain order"),
        Compute::Elementwise(..) if is_reversed => Some("an elementwise operation cannot reverse"),
        Compute::Elementwise(..) if output.axes[DEPTH] != WIDTH => {
            Some("an elementwise operation can transpose only to HCW and CHW")
        }
        Compute::Resize(_) if is_transposed => Some("resizing cannot transpose"),
        _ if is_transposed && output.element.size() == 8 => Some("64-bit values cannot be transposed"),
        _ => None,
    };
    if let Some(rule) = refusal {
        found.illegal(op::OFM_PRECISION, format_args!("reorders the OFM"), rule);
    }

    let block = kernel.block.axes();
    let fact = format_args!("gives a block of {}", kernel.block);
    for (axis, most) in output.axes.into_iter().zip(MAX_BLOCK) {
        if block[axis] > most {
            found.illegal(BLOCK_REGISTERS[axis], fact, "once transposed it may be at most 128x128x1024");
        }
    }
    let stored_depth = output.axes[DEPTH];
    let is_bricked = matches!(output.storage, Storage::Memory(layout) if layout.bricked);
    if is_bricked && stored_depth != DEPTH && !block[stored_depth].is_multiple_of(BRICK) {
        found.illegal(BLOCK_REGISTERS[stored_depth], fact, "once transposed it must fill whole bricks");
    }
    if output.reversed == Some(DEPTH) && block[DEPTH] > BRICK {
        found.illegal(op::OFM_BLK_DEPTH_M1, fact, "channels can be reversed only in blocks of at most 16");
    }
}

fn check_resize(subject: Subject, resize: Resize, found: &mut Found) {
    let Subject { state, kernel } = subject;
    let block = kernel.block;
    check_resize_axis(subject, resize.y, block.height, [op::RESIZE_Y_STEP, op::RESIZE_Y_OFFSET], found);
    check_resize_axis(subject, resize.x, block.width, [op::RESIZE_X_STEP, op::RESIZE_X_OFFSET], found);

    let fact = format_args!("gives a block of {block}");
    if block.height > 1 {
        found.illegal(op::OFM_BLK_HEIGHT_M1, fact, "resizing goes one row at a time");
    }
    if block.depth > BRICK {
        found.illegal(op::OFM_BLK_DEPTH_M1, fact, "resizing goes one brick at a time");
    }
    // A block reads the pixels that it steps over, and one more at each end.
    let brick_bytes = BRICK * kernel.ifm.map_or(1, |ifm| ifm.element.size());
    let buffer_pixels = (U85Rams::of(state.variant).chain_buffer / brick_bytes) as i64;
    if (block.width as i64 - 1) * resize.x.step > (buffer_pixels - 2) * resize.x.unit {
        found.illegal(op::OFM_BLK_WIDTH_M1, fact, "its input must fit a chain buffer");
    }

    for register in [op::IFM_UPSCALE, op::IFM2_ZERO_POINT] {
        if state.value(register) != 0 {
            found.illegal(register, format_args!("is {}", state.value(register)), "resizing needs 0");
        }
    }
    let multiplier = state.field(op::OFM_SCALE, u85::SCALE);
    let shift = state.field(op::OFM_SCALE, fields::SHIFT);
    if multiplier != 1 || shift < RESIZE_SHIFT {
        let fact = format_args!("is {multiplier}>>{shift}");
        found.illegal(op::OFM_SCALE, fact, "resizing takes only a multiplier of 1 and a shift of at least 16");
    }
}

fn check_resize_axis(subject: Subject, axis: ResizeAxis, block: usize, [step, offset]: [u16; 2], found: &mut Found) {
    let ResizeAxis { unit, .. } = axis;
    let field = |field| subject.state.field(step, field) as i64;
    if !(-unit..unit).contains(&axis.offset) {
        found.illegal(offset, format_args!("is {}/{unit}", axis.offset), "it must lie within one pixel");
    }
    if field(u85::ONE_STEP_MOD) >= unit {
        let fact = format_args!("has the fraction {}/{unit}", field(u85::ONE_STEP_MOD));
        found.illegal(step, fact, "that must be less than 1");
    }
    let wanted = (block as i64 - 1) * axis.step;
    let (whole, fraction) = (field(u85::BLK_STEP_INT), field(u85::BLK_STEP_MOD));
    if (whole, fraction) != (wanted / unit, wanted % unit) {
        let fact = format_args!("steps {whole} and {fraction}/{unit} over a block that spans {wanted}/{unit}");
        found.illegal(step, fact, "the two must agree");
    }
}

/// The chain that the last operation began or went on with.
#[derive(Default)]
pub(super) struct Chain {
    length: usize,
    /// Its feature maps that come from memory.
    inputs: usize,
}

impl Chain {
    pub fn check(&mut self, kernel: &Kernel, found: &mut Found) {
        if self.length == 0 && !kernel.feeds_chain() {
            return;
        }
        let chained = format_args!("makes a chain");
        if self.length > 0 && !matches!(kernel.compute, Compute::Elementwise(..)) {
            found.illegal(op::IFM_PRECISION, chained, "only an elementwise operation can go on with one");
        }
        if self.length == 0 && matches!(kernel.compute, Compute::Resize(_)) {
            found.illegal(op::OFM_PRECISION, chained, "resizing cannot begin one");
        }
        self.length += 1;
        if self.length == MAX_CHAIN_LENGTH && kernel.feeds_chain() {
            found.illegal(op::OFM_PRECISION, chained, "a chain has at most four operations");
        }
        for (register, input) in [(op::IFM_PRECISION, kernel.ifm), (op::IFM2_PRECISION, kernel.ifm2)] {
            if input.is_some_and(|input| matches!(input.source, Source::Stored(Storage::Memory(_)))) {
                self.inputs += 1;
                if self.inputs == MAX_CHAIN_INPUTS + 1 {
                    found.illegal(register, format_args!("reads memory"), "a chain has at most three such inputs");
                }
            }
        }
        if !kernel.feeds_chain() {
            *self = Chain::default();
        }
    }
}
