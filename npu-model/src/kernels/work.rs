//! What an operation costs the host, so that a job can be stopped before it hangs it.
//!
//! The unit is one multiply-accumulate of a fast convolution. The other costs are rough multiples of that. They depend
//! on the operation alone, so a job meets its limit at the same place on any host and with any kernels.

use super::MAX_ELEMENTS;
use crate::dma::Dma;
use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{BRICK, Shape};
use crate::op::{Compute, Input, Kernel};

/// Decoding, checking and timing an operation, however small it is.
const OPERATION_COST: u64 = 1 << 15;
/// Reading or writing an element, a weight or a byte of a stream.
const ELEMENT_COST: u64 = 32;
/// One term of one result, for each [`Method`].
const DENSE_TERM_COST: u64 = 1;
const DEPTHWISE_TERM_COST: u64 = 8;
const SCALAR_TERM_COST: u64 = 64;

/// With more terms than this, the sums of a wide accumulator may pass the 32 bits that the fast kernels have.
const MAX_FAST_TERMS: u64 = 1 << 14;
/// Below this magnitude, an IFM2 is about as narrow as weights are. A wider one may make those sums pass 32 bits sooner.
const WEIGHT_LIMIT: i128 = 512;

/// The slowest way in which an operation may have to be computed.
enum Method {
    /// A fast convolution, in which one input serves a brick of output channels.
    Dense,
    /// A fast convolution, in which each output channel has its own inputs.
    Depthwise,
    /// One term at a time, as the reference kernels do.
    Scalar,
}

impl Method {
    fn of(kernel: &Kernel) -> Method {
        let needs_wide_sums = kernel.accumulator.bits > 32 && kernel.terms() > MAX_FAST_TERMS;
        match &kernel.compute {
            _ if needs_wide_sums => Method::Scalar,
            Compute::Convolution(weights) if weights.layout.is_depthwise() => Method::Depthwise,
            Compute::Convolution(_) => Method::Dense,
            Compute::MatMul if kernel.ifm2.is_some_and(|ifm2| ifm2.magnitude() < WEIGHT_LIMIT) => Method::Dense,
            _ => Method::Scalar,
        }
    }

    /// The cost of one term for all the channels of a pixel. The fast kernels compute whole bricks.
    fn pixel_term_cost(self, depth: usize) -> u64 {
        let padded_depth = depth.next_multiple_of(BRICK) as u64;
        match self {
            Method::Dense => DENSE_TERM_COST * padded_depth,
            Method::Depthwise => DEPTHWISE_TERM_COST * padded_depth,
            Method::Scalar => SCALAR_TERM_COST * depth as u64,
        }
    }
}

/// The host's effort for an operation. Fails if the operation is too large to attempt.
pub(crate) fn work(kernel: &Kernel) -> Result<u64> {
    let shape = kernel.shape;
    let elements = |input: Option<Input>| input.map_or(0, |input| input.shape.elements());
    let moved = [shape.elements(), elements(kernel.ifm), elements(kernel.ifm2), weights(kernel), stream_bytes(kernel)];
    let largest = moved.into_iter().fold(padded_ifm(kernel).elements(), usize::max);
    if largest > MAX_ELEMENTS {
        let cause = format!("it has a tensor or stream of {largest} elements, above the limit of {MAX_ELEMENTS}");
        return Err(Fault::new(FaultKind::Limit, cause));
    }
    let pixels = (shape.height * shape.width) as u64;
    let arithmetic = kernel.terms().saturating_mul(pixels * Method::of(kernel).pixel_term_cost(shape.depth));
    let movement = ELEMENT_COST * moved.iter().sum::<usize>() as u64;
    Ok(arithmetic.saturating_add(movement + OPERATION_COST))
}

fn padded_ifm(kernel: &Kernel) -> Shape {
    Shape {
        height: kernel.window.y.padded_extent(kernel.shape.height),
        width: kernel.window.x.padded_extent(kernel.shape.width),
        depth: kernel.ifm.map_or(1, |ifm| ifm.shape.depth),
    }
}

/// How many weights are decoded, padding included.
fn weights(kernel: &Kernel) -> usize {
    match &kernel.compute {
        Compute::Convolution(weights) => weights.layout.length(0).saturating_mul(weights.layout.decoders),
        _ => 0,
    }
}

/// The bytes of the weight and scale streams.
fn stream_bytes(kernel: &Kernel) -> usize {
    let mut bytes = 0;
    if let Compute::Convolution(weights) = &kernel.compute {
        bytes += weights.streams.bytes();
    }
    if let Some(scales) = kernel.output.as_ref().and_then(|output| output.channel_scales.as_ref()) {
        bytes += scales.streams.bytes();
    }
    bytes.try_into().unwrap_or(usize::MAX)
}

/// The host's effort for a DMA.
pub(crate) fn dma_work(dma: &Dma) -> u64 {
    const BYTE_COST: u64 = 8;
    /// Finding and checking the two ranges of one run. Starting the DMA counts as one more.
    const RUN_COST: u64 = 4096;
    let runs = (dma.rows * dma.planes) as u64;
    dma.bytes().saturating_mul(BYTE_COST).saturating_add(RUN_COST * (runs + 1))
}
