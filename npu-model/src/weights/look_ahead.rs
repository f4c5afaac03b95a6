//! Finds the weights that a stream will use, so that they can be decoded on all threads before it goes on.
//!
//! This is only a guess, since branches are not followed and only plain DMAs are traced. A wrong guess costs time and
//! nothing else, because the cache compares contents.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::cache::{Encoded, WeightCache, copy_streams};
use crate::dma::Dma;
use crate::kernels::MAX_ELEMENTS;
use crate::memory::{Bus, Role};
use crate::op::{Compute, Streams, Weights};
use crate::stream::{Action, StreamState, walk};
use crate::threads::Pool;

/// Weights are mostly used soon after their DMA, so only this many are remembered.
const TRACED_DMAS: usize = 32;

pub(crate) fn upcoming_weights(
    rest: &[u8],
    state: StreamState,
    bus: &mut Bus,
    cache: &WeightCache,
    pool: &mut Pool,
) -> Vec<Encoded> {
    let mut copies = VecDeque::new();
    let mut seen = FxHashSet::default();
    let mut found = Vec::new();
    let mut budget = MAX_ELEMENTS;
    for (_, _, action) in walk(state, rest).map_while(Result::ok) {
        match action {
            Action::Dma(dma) if dma.rows * dma.planes == 1 && dma.indices.is_none() => {
                copies.truncate(TRACED_DMAS - 1);
                copies.push_front(dma);
            }
            Action::Kernel(kernel) => {
                let Compute::Convolution(Weights { layout, streams }) = kernel.compute else { continue };
                let weights = Weights { layout, streams: origin(streams, &copies) };
                if !seen.insert(weights.clone()) {
                    continue;
                }
                let bytes = weights.streams.bytes();
                let size = layout.length(0).saturating_mul(layout.decoders).max(bytes as usize).max(1 << 10);
                let Some(left) = budget.checked_sub(size) else { break };
                budget = left;
                if let Ok(None) = cache.cached_filter(&weights, bus, pool) {
                    found.extend(
                        copy_streams(bus, pool, Role::Weights, &weights.streams).map(|contents| (layout, contents)),
                    );
                }
            }
            _ => {}
        }
    }
    found
}

/// Where `streams` lie now, if one of `copies` (latest first) is yet to bring them.
fn origin(streams: Streams, copies: &VecDeque<Dma>) -> Streams {
    let brings = |dma: &&Dma| {
        let filled = dma.destination.base..dma.destination.base + dma.length;
        dma.destination.region == Some(streams.region) && filled.contains(&streams.spans[0].start)
    };
    let Some((dma, region)) = copies.iter().find(brings).and_then(|dma| Some((dma, dma.source.region?))) else {
        return streams;
    };
    let distance = dma.source.base - dma.destination.base;
    Streams { region, spans: streams.spans.map(|span| span.start + distance..span.end + distance) }
}
