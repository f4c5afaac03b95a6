//! The sizes and addresses of a DMA.

use super::written::Written;
use super::{Found, Rule};
use crate::config::Family;
use crate::dma::Dma;
use crate::memory::ALIGNMENT;
use crate::stream::state::STRIDE_MODE_2D;
use crate::stream::{StreamState, fields, opcodes as op};
use crate::violation::ViolationKind;

const ONE_INDEX: &str = "an indexed DMA of one dimension needs it to be 1";

pub(super) fn check(state: &StreamState, dma: &Dma, written: &Written, found: &mut Found) {
    for (register, size) in [(op::DMA0_LEN, dma.length), (op::DMA0_SIZE0, dma.rows), (op::DMA0_SIZE1, dma.planes)] {
        if size == 0 && written.contains(register) {
            found.illegal(register, format_args!("is 0"), "a DMA must move something");
        }
    }
    match state.variant.family() {
        Family::U85 => check_index_count(state, dma, written, found),
        family => check_alignment(family, dma, found),
    }
}

/// ExecuTorch's tests of `index_put` and `index_copy` failed on the FVP until Vela wrote this register.
fn check_index_count(state: &StreamState, dma: &Dma, written: &Written, found: &mut Found) {
    if dma.indices.is_none() || state.field(op::DMA0_SRC_REGION, fields::STRIDE_MODE) >= STRIDE_MODE_2D {
        return;
    }
    let size = state.field(op::DMA0_SIZE0, fields::PARAMETER);
    if !written.contains(op::DMA0_SIZE0) {
        let rule = Rule::new(ViolationKind::Unwritten, ONE_INDEX).failing_on_fvp().mended_in("5.1.0");
        found.add(op::DMA0_SIZE0, format_args!("has not been written by this stream"), rule);
    } else if size != 1 {
        let rule = Rule::illegal(ONE_INDEX).mended_in("5.1.0");
        found.add(op::DMA0_SIZE0, format_args!("is {size}"), rule);
    }
}

fn check_alignment(family: Family, dma: &Dma, found: &mut Found) {
    let rule = match family {
        Family::U55 => Rule::illegal("a U55's DMA needs a multiple of 16").mended_in("5.1.0"),
        _ => Rule::illegal("a DMA that reaches the NPU's own memory needs a multiple of 16"),
    };
    let values = [
        (op::DMA0_SRC, dma.source.base, dma.source),
        (op::DMA0_DST, dma.destination.base, dma.destination),
        (op::DMA0_LEN, dma.length, dma.destination),
    ];
    for (register, value, side) in values {
        let must_be_aligned = family == Family::U55 || side.region.is_none();
        if must_be_aligned && value % ALIGNMENT != 0 {
            found.add(register, format_args!("is {} past a multiple of 16", value.rem_euclid(ALIGNMENT)), rule);
        }
    }
}
