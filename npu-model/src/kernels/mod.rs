//! Executes one kernel operation: fetch the operands, compute, store.
//!
//! Every input is read before any output is written, so an OFM may lie over its IFM.

mod activation;
mod fast;
mod operands;
mod reference;
#[cfg(feature = "serde")]
mod save;
mod tensor;
#[cfg(test)]
mod tests;
mod work;

use std::sync::Arc;

use fast::{Computed, Workers};
pub(crate) use operands::{Operands, Target};
pub use tensor::Tensor;
pub(crate) use tensor::View;
pub(crate) use work::{dma_work, work};

use crate::Kernels;
use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{Layout, Shape, Tile};
use crate::memory::{Bus, Role};
use crate::op::{AccumulatorStart, Kernel, Output, Storage, TABLE_MEMORY, Weights};
use crate::stream::{CheckedStreams, StreamState};
use crate::threads::Pool;
use crate::timing::Costs;
use crate::weights::{Filter, WeightCache, upcoming_weights};

/// The most elements in a feature map, padding included, and the most weights of an operation.
pub(crate) const MAX_ELEMENTS: usize = 1 << 26;

/// What the NPU keeps from one operation to the next.
#[derive(Clone, Debug)]
pub(crate) struct OnChip {
    pub tables: [u8; TABLE_MEMORY],
    chain: [Option<Arc<Tensor>>; 8],
    accumulators: Arc<Vec<i64>>,
    /// Bit 0 of the last OFM, if that had one element.
    pub result_flag: Option<bool>,
}

impl Default for OnChip {
    fn default() -> Self {
        OnChip { tables: [0; TABLE_MEMORY], chain: Default::default(), accumulators: Arc::default(), result_flag: None }
    }
}

/// The host's caches and buffers. Nothing in here can change a result.
#[derive(Default)]
pub(crate) struct Engine {
    pub costs: Costs,
    pub checked_streams: CheckedStreams,
    weights: WeightCache,
    workers: Workers,
    input_buffers: [Vec<u8>; 2],
}

impl Engine {
    pub fn set_threads(&mut self, threads: usize) {
        self.workers.pool.resize(threads);
    }

    pub fn pool(&mut self) -> &mut Pool {
        &mut self.workers.pool
    }

    pub fn cached_filter(&mut self, weights: &Weights, bus: &mut Bus) -> Result<Option<Arc<Filter>>> {
        self.weights.cached_filter(weights, bus, &mut self.workers.pool)
    }

    pub fn filter(&mut self, weights: &Weights, bus: &mut Bus) -> Result<Arc<Filter>> {
        self.weights.filter(weights, bus, &mut self.workers.pool)
    }

    /// Decodes the weights that the `rest` of a stream is likely to use, on all threads at once.
    pub fn decode_ahead(&mut self, rest: &[u8], state: StreamState, bus: &mut Bus) {
        let encoded = upcoming_weights(rest, state, bus, &self.weights, &mut self.workers.pool);
        self.weights.decode_all(encoded, &mut self.workers.pool);
    }

    /// Runs `kernel`. With `keep_output`, also gives a copy of what it stored.
    pub fn run(
        &mut self,
        kernel: &Kernel,
        filter: Option<&Filter>,
        bus: &mut Bus,
        on_chip: &mut OnChip,
        kernels: Kernels,
        keep_output: bool,
    ) -> Result<Option<Tensor>> {
        let scales = kernel
            .output
            .as_ref()
            .map(|output| self.weights.scales(output, kernel.shape.depth, bus, &mut self.workers.pool));
        let scales = scales.transpose()?.flatten();
        if let Some(table) = kernel.output.as_ref().and_then(|output| output.activation.table(output.element))
            && table.end > TABLE_MEMORY
        {
            let cause = format!("its table at {table:?} lies outside the {TABLE_MEMORY} bytes of table memory");
            return Err(Fault::new(FaultKind::Command, cause));
        }
        let [buffer, buffer2] = &mut self.input_buffers;
        let ifm2 = operands::detached_view(Role::Ifm2, kernel.ifm2, bus, on_chip, buffer2)?;
        let target = if keep_output { None } else { operands::target(kernel) };
        let (ifm, target) = match target.and_then(|target| operands::view_with_target(kernel.ifm, target, bus, on_chip))
        {
            Some((ifm, target)) => (ifm, Some(target)),
            None => (operands::view(Role::Ifm, kernel.ifm, bus, on_chip, buffer)?, None),
        };
        let operands = Operands { ifm, ifm2, filter, scales: scales.as_deref(), tables: &on_chip.tables };

        let earlier = earlier_accumulators(kernel, ifm2, on_chip)?;
        let mut results = match (fast::run(kernels, &mut self.workers, kernel, &operands, target), &kernel.output) {
            (Some(Computed::Stored), _) => {
                on_chip.result_flag = None;
                return Ok(None);
            }
            (Some(Computed::Pieces), Some(output)) => {
                return self.store_pieces(kernel, output, bus, on_chip, keep_output);
            }
            (Some(Computed::Sums(sums)), _) => sums,
            _ => reference::compute(kernel, &operands)?,
        };
        reference::accumulate(kernel, &mut results, earlier.as_ref().map(|earlier| &earlier[..]));
        let Some(output) = &kernel.output else {
            on_chip.accumulators = Arc::new(results);
            return Ok(None);
        };
        let tensor = reference::finish(kernel, output, &operands, &results);
        store(tensor, output, bus, on_chip, keep_output)
    }

    fn store_pieces(
        &mut self,
        kernel: &Kernel,
        output: &Output,
        bus: &mut Bus,
        on_chip: &mut OnChip,
        keep: bool,
    ) -> Result<Option<Tensor>> {
        let is_plain = !keep && !output.is_reordered() && kernel.shape.elements() > 1;
        let overlaps =
            |layout: Layout| layout.tiles(kernel.shape, output.element.size()).any(|tile| tile.may_overlap_itself());
        match output.storage {
            Storage::Memory(layout) if is_plain && !overlaps(layout) => {
                on_chip.result_flag = None;
                write_tiles(bus, layout, kernel.shape, output, |target| self.workers.store(target))?;
                Ok(None)
            }
            _ => store(self.workers.assemble(kernel.shape, output.element), output, bus, on_chip, keep),
        }
    }
}

fn earlier_accumulators(kernel: &Kernel, ifm2: View, on_chip: &OnChip) -> Result<Option<Arc<Vec<i64>>>> {
    match kernel.accumulator.start {
        AccumulatorStart::Reset => Ok(None),
        AccumulatorStart::Ifm2 => Ok(Some(Arc::new(reference::load_accumulators(kernel, ifm2)))),
        AccumulatorStart::Kept if on_chip.accumulators.len() == kernel.shape.elements() => {
            Ok(Some(on_chip.accumulators.clone()))
        }
        AccumulatorStart::Kept => {
            let cause = format!("no earlier operation left {} accumulators to keep", kernel.shape);
            Err(Fault::new(FaultKind::Command, cause))
        }
    }
}

fn store(tensor: Tensor, output: &Output, bus: &mut Bus, on_chip: &mut OnChip, keep: bool) -> Result<Option<Tensor>> {
    let tensor = if output.is_reordered() { tensor.reordered(output.axes, output.reversed) } else { tensor };
    on_chip.result_flag = (tensor.shape.elements() == 1).then(|| tensor.bytes[0] & 1 != 0);
    match output.storage {
        Storage::Chained(index) => {
            let copy = keep.then(|| tensor.clone());
            on_chip.chain[usize::from(index)] = Some(Arc::new(tensor));
            Ok(copy)
        }
        Storage::Memory(layout) => {
            let copy = |to: Target| tensor::copy_tile(&tensor.bytes, &tensor.tile(), 0, to.bytes, &to.tile);
            write_tiles(bus, layout, tensor.shape, output, copy)?;
            Ok(keep.then_some(tensor))
        }
    }
}

/// Calls `fill` with each of the OFM's tiles.
fn write_tiles(
    bus: &mut Bus,
    layout: Layout,
    shape: Shape,
    output: &Output,
    mut fill: impl FnMut(Target),
) -> Result<()> {
    for tile in operands::checked_tiles(bus, Role::Ofm, layout, shape, output.element)? {
        let span = tile.span();
        let tile = Tile { base: tile.base - span.start, ..tile };
        fill(Target { bytes: bus.write(Role::Ofm, layout.region, span)?, tile });
    }
    Ok(())
}
