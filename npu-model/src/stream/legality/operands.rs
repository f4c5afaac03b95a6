//! Whether an operation's types, zero points, scales, window and addresses suit it.

use super::{Found, Rule, Subject};
use crate::layout::{ElementType, Shape};
use crate::memory::ALIGNMENT;
use crate::op::{AccumulatorStart, Compute, Elementwise, Input, Pool, Source, Storage, Streams};
use crate::stream::fields::{self, u85};
use crate::stream::opcodes as op;
use crate::stream::state::{Map, OFM};

const MAX_STRIDE: usize = 3;
/// The largest window that the built-in division of an average serves.
const MAX_AVERAGE_WINDOW: usize = 8;
const MAX_DOUBLE_ROUNDING: usize = 30;
/// The zero point that makes an unsigned 16-bit tensor signed.
const UINT16_MIDDLE: i32 = 32768;

pub(super) fn check(subject: Subject, found: &mut Found) {
    check_accumulator(subject, found);
    check_types(subject, found);
    check_window(subject, found);
    check_addresses(subject, found);
    if subject.is_u85() {
        check_u85_zero_points(subject, found);
        check_u85_scales(subject, found);
    } else {
        check_u55_u65_zero_points(subject, found);
    }
}

fn check_accumulator(subject: Subject, found: &mut Found) {
    let kernel = subject.kernel;
    let bits = kernel.accumulator.bits;
    let fact = format_args!("selects {bits}-bit accumulators");
    if kernel.compute == Compute::Pool(Pool::ReduceSum) && bits > 32 {
        if subject.is_u85() {
            // ExecuTorch records that the FVP gives zeros.
            let rule = Rule::illegal("a REDUCE_SUM needs 32-bit ones");
            found.add(op::ACC_FORMAT, fact, rule.failing_on_fvp().mended_in("5.1.0"));
        } else if kernel.ifm.is_some_and(|ifm| ifm.element.size() == 4) {
            found.illegal(op::ACC_FORMAT, fact, "a REDUCE_SUM of 32-bit values needs 32-bit ones");
        }
    }
    if kernel.accumulator.start == AccumulatorStart::Ifm2
        && let Some(Input { element, .. }) = kernel.ifm2
        && element.bits() != bits.next_power_of_two()
    {
        let rule = "32-bit accumulators are loaded from 32-bit values, and 48-bit ones from 64-bit values";
        found.illegal(op::IFM2_PRECISION, format_args!("is {element} for {bits}-bit accumulators"), rule);
    }
}

fn check_types(subject: Subject, found: &mut Found) {
    use Elementwise::{CountLeadingZeros, ShiftLeft, ShiftRight};
    let kernel = subject.kernel;
    let [Some(ifm), ifm2] = subject.ifm_and_ifm2() else { return };
    let ifm_is = format_args!("is {}", ifm.element);
    if let Some(ifm2) = ifm2
        && kernel.accumulator.start != AccumulatorStart::Ifm2
    {
        if ifm2.element.size() != ifm.element.size() {
            let fact = format_args!("is {} beside an IFM of {}", ifm2.element, ifm.element);
            found.illegal(op::IFM2_PRECISION, fact, "both operands must have the same width");
        }
        if matches!((ifm.source, ifm2.source), (Source::Scalar(_), Source::Scalar(_))) {
            let fact = format_args!("selects a scalar, as IFM_BROADCAST does");
            found.illegal(op::IFM2_BROADCAST, fact, "only one operand can be a scalar");
        }
    }
    let ofm = kernel.output.as_ref().map(|output| output.element);
    match kernel.compute {
        Compute::Pool(mode) => {
            let takes_32_bits = mode == Pool::ReduceSum || (subject.is_u85() && matches!(mode, Pool::Max | Pool::Min));
            if takes_32_bits && ifm.element.size() > 4 {
                found.illegal(op::IFM_PRECISION, ifm_is, "this pooling mode takes at most 32 bits");
            } else if !takes_32_bits && ifm.element.size() > 2 {
                found.add(
                    op::IFM_PRECISION,
                    ifm_is,
                    Rule::illegal("this pooling mode takes at most 16 bits").mended_in("5.0.0"),
                );
            }
            if let (Pool::ArgMaxX | Pool::ArgMaxY, Some(ofm)) = (mode, ofm)
                && ofm.size() < 4
            {
                found.illegal(op::OFM_PRECISION, format_args!("is {ofm}"), "an index needs at least 32 bits");
            }
        }
        Compute::Elementwise(mode @ (CountLeadingZeros | ShiftLeft | ShiftRight(_)), _) if !subject.is_u85() => {
            if ifm.element != ElementType::I32 {
                found.illegal(op::IFM_PRECISION, ifm_is, "the U55 and U65 do this only on int32");
            }
            if let (CountLeadingZeros | ShiftLeft, Some(ofm)) = (mode, ofm)
                && ofm != ElementType::I32
            {
                found.illegal(op::OFM_PRECISION, format_args!("is {ofm}"), "the U55 and U65 give this only as int32");
            }
        }
        _ => {}
    }
}

fn check_window(subject: Subject, found: &mut Found) {
    let window = subject.kernel.window;
    for (axis, size_register) in [(window.y, op::KERNEL_HEIGHT_M1), (window.x, op::KERNEL_WIDTH_M1)] {
        if axis.stride > MAX_STRIDE {
            found.illegal(op::KERNEL_STRIDE, format_args!("gives a stride of {}", axis.stride), "the most is 3");
        }
        if matches!(subject.kernel.compute, Compute::Pool(Pool::Average { .. })) && axis.taps > MAX_AVERAGE_WINDOW {
            let rule = "the NPU divides only the sums of windows up to 8x8";
            found.illegal(size_register, format_args!("gives a size of {}", axis.taps), rule);
        }
    }
}

/// The bases of bricks and of streams are left out, since a misaligned one is a fault.
fn check_addresses(subject: Subject, found: &mut Found) {
    let kernel = subject.kernel;
    for (map, input) in subject.inputs() {
        if let Source::Stored(storage) = input.source {
            check_map_addresses(map, storage, input.shape, input.element, found);
        }
    }
    if let Compute::Convolution(weights) = &kernel.compute {
        let lengths = [op::WEIGHT_LENGTH, op::WEIGHT1_LENGTH, op::WEIGHT2_LENGTH, op::WEIGHT3_LENGTH];
        check_lengths(&lengths, &weights.streams, found);
    }
    if let Some(output) = &kernel.output {
        check_map_addresses(&OFM, output.storage, output.stored_shape(kernel.shape), output.element, found);
        if let Some(scales) = &output.channel_scales {
            check_lengths(&[op::SCALE_LENGTH, op::SCALE1_LENGTH], &scales.streams, found);
        }
    }
}

fn check_map_addresses(map: &Map, storage: Storage, shape: Shape, element: ElementType, found: &mut Found) {
    let Storage::Memory(layout) = storage else { return };
    let (multiple, rule) = match layout.bricked {
        true => (ALIGNMENT, "NHCWB16 needs a multiple of 16"),
        false => (element.size() as i64, "it must be a multiple of the size of an element"),
    };
    let mut check = |register: u16, value: i64| {
        if value % multiple != 0 {
            found.illegal(register, format_args!("is {value} for elements of {element}"), rule);
        }
    };
    if shape.height > 1 {
        check(map.stride_y, layout.strides.row);
    }
    if layout.bricked {
        check(map.stride_c, layout.strides.brick);
        return;
    }
    if shape.width > 1 {
        check(map.stride_x, layout.strides.pixel);
    }
    for (register, base) in map.bases.into_iter().zip(layout.bases) {
        check(register, base);
    }
}

fn check_lengths(registers: &[u16], streams: &Streams, found: &mut Found) {
    for (&register, span) in registers.iter().zip(&streams.spans) {
        let length = span.end - span.start;
        if length % ALIGNMENT != 0 {
            found.illegal(register, format_args!("is {length}"), "a stream's length must be a multiple of 16");
        }
    }
}

fn check_u55_u65_zero_points(subject: Subject, found: &mut Found) {
    for (map, input) in subject.inputs() {
        if input.element.size() == 4 && input.zero_point != 0 {
            found.illegal(map.zero_point, format_args!("is {}", input.zero_point), "a 32-bit input must have 0");
        }
    }
}

fn check_u85_zero_points(subject: Subject, found: &mut Found) {
    for (map, Input { element, zero_point, .. }) in subject.inputs() {
        let (lowest, highest) = element.range();
        let (is_legal, rule) = match element.size() {
            1 => ((lowest..=highest).contains(&zero_point.into()), "it must be a value of that type"),
            2 if !element.signed => (matches!(zero_point, 0 | UINT16_MIDDLE), "that type takes only 0 or 32768"),
            _ => (zero_point == 0, "that type takes only 0"),
        };
        if !is_legal {
            found.illegal(map.zero_point, format_args!("is {zero_point} for {element}"), rule);
        }
    }
    let Some(output) = &subject.kernel.output else { return };
    let zero_point = output.zero_point;
    let (is_legal, rule) = match output.element.signed {
        true => (i8::try_from(zero_point).is_ok(), "a signed OFM takes only -128 to 127"),
        false => (matches!(zero_point, 0..=255 | UINT16_MIDDLE), "an unsigned OFM takes only 0 to 255, or 32768"),
    };
    if !is_legal {
        found.illegal(op::OFM_ZERO_POINT, format_args!("is {zero_point}"), rule);
    }
}

/// Notes a scale register that does not multiply by 1.
fn require_unit_scale(subject: Subject, register: u16, rule: &'static str, found: &mut Found) {
    let multiplier = subject.state.field(register, u85::SCALE);
    let shift = subject.state.field(register, fields::SHIFT);
    if multiplier as u64 != 1 << shift {
        found.illegal(register, format_args!("is {multiplier}>>{shift}"), rule);
    }
}

fn check_u85_scales(subject: Subject, found: &mut Found) {
    use Elementwise::{Div, LeakyRelu, LogicalShiftRight, Mul, ShiftLeft, ShiftRight};
    let Subject { state, kernel } = subject;
    if kernel.output.is_none() {
        return;
    }
    let mut check_double_rounding = |register| {
        let shift = state.field(register, u85::DBL_RND);
        if shift > MAX_DOUBLE_ROUNDING {
            found.illegal(register, format_args!("rounds twice at bit {shift}"), "the most is 30");
        }
    };
    check_double_rounding(op::OFM_SCALE);
    if let Compute::Elementwise(mode, _) = kernel.compute {
        check_double_rounding(op::IFM_SCALE);
        if !mode.is_unary() || mode == LeakyRelu {
            check_double_rounding(op::IFM2_SCALE);
        }
        if matches!(mode, Mul | Div) {
            for register in [op::IFM_SCALE, op::IFM2_SCALE] {
                require_unit_scale(subject, register, "MUL and DIV cannot scale their inputs", found);
            }
        }
        if matches!(mode, Div | ShiftLeft | ShiftRight(_) | LogicalShiftRight) {
            require_unit_scale(subject, op::OFM_SCALE, "DIV and the shifts cannot scale their result", found);
        }
    }
    let needs_global_scale =
        !subject.accumulates() || matches!(kernel.compute, Compute::Pool(Pool::ArgMaxX | Pool::ArgMaxY));
    if needs_global_scale && !subject.has_global_scale() {
        let fact = format_args!("selects a scale for each channel");
        found.illegal(op::OFM_PRECISION, fact, "this operation takes only the global scale");
    }
}
