//! The ranges of memory that an operation reads and writes.

use std::ops::Range;

use crate::dma::Dma;
use crate::layout::Tile;
use crate::memory::{Regions, Role};
use crate::op::{Compute, Input, Kernel, Source, Storage, Streams};

/// A range of memory that an operation reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// What the range holds, which also says whether it is written.
    pub role: Role,
    /// The base pointer that it goes through. `None` is the NPU's own table memory.
    pub region: Option<u8>,
    /// From the first byte to the last, gaps included. For the indexed side of a DMA, all that an
    /// index could select.
    pub addresses: Range<u64>,
    pattern: Option<Tile>,
}

impl Access {
    /// The bytes within [`addresses`](Self::addresses) that hold elements. Runs may repeat or overlap.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let whole = self.pattern.is_none().then(|| self.addresses.clone());
        let origin = self.pattern.map_or(0, |tile| self.addresses.start.wrapping_sub(tile.span().start as u64));
        let runs = self.pattern.into_iter().flat_map(Tile::runs);
        runs.map(move |run| origin.wrapping_add_signed(run.start)..origin.wrapping_add_signed(run.end)).chain(whole)
    }
}

/// The addresses that a job reached through one region, from the first byte to the last. A range is empty if it was
/// not used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// What it read.
    pub read: Range<u64>,
    /// What it wrote.
    pub written: Range<u64>,
}

impl Extent {
    pub(crate) fn add(&mut self, is_write: bool, addresses: Range<u64>) {
        let hull = if is_write { &mut self.written } else { &mut self.read };
        *hull = if hull.is_empty() { addresses } else { hull.start.min(addresses.start)..hull.end.max(addresses.end) };
    }
}

/// An [`Access`] whose span still counts from the start of its region.
#[derive(Clone, Debug)]
pub(crate) struct RegionAccess {
    pub role: Role,
    pub region: Option<u8>,
    pub span: Range<i64>,
    pattern: Option<Tile>,
}

impl RegionAccess {
    pub fn addresses(&self, regions: &Regions) -> Range<u64> {
        let offset = self.span.start;
        let start = self.region.map_or(offset.max(0) as u64, |region| regions.address(region, offset));
        start..start + self.span.end.abs_diff(offset)
    }

    pub fn resolve(&self, regions: &Regions) -> Access {
        Access { role: self.role, region: self.region, addresses: self.addresses(regions), pattern: self.pattern }
    }

    fn plain(role: Role, region: Option<u8>, span: Range<i64>) -> RegionAccess {
        RegionAccess { role, region, span, pattern: None }
    }

    fn strided(role: Role, region: Option<u8>, tile: Tile) -> RegionAccess {
        RegionAccess { role, region, span: tile.span(), pattern: Some(tile) }
    }
}

pub(crate) fn kernel_accesses(kernel: &Kernel, out: &mut Vec<RegionAccess>) {
    let map = |role, storage, shape, size| {
        let layout = if let Storage::Memory(layout) = storage { Some(layout) } else { None };
        layout.into_iter().flat_map(move |layout| {
            layout.tiles(shape, size).map(move |tile| RegionAccess::strided(role, Some(layout.region), tile))
        })
    };
    let streams = |out: &mut Vec<_>, role, streams: &Streams| {
        out.extend(streams.used().map(|span| RegionAccess::plain(role, Some(streams.region), span)));
    };
    for (role, input) in [(Role::Ifm, kernel.ifm), (Role::Ifm2, kernel.ifm2)] {
        if let Some(Input { source: Source::Stored(storage), shape, element, .. }) = input {
            out.extend(map(role, storage, shape, element.size()));
        }
    }
    if let Compute::Convolution(weights) = &kernel.compute {
        streams(out, Role::Weights, &weights.streams);
    }
    let Some(output) = &kernel.output else { return };
    if let Some(scales) = &output.channel_scales {
        streams(out, Role::Scales, &scales.streams);
    }
    if let Some(table) = output.activation.table(output.element) {
        out.push(RegionAccess::plain(Role::Table, None, table.start as i64..table.end as i64));
    }
    out.extend(map(Role::Ofm, output.storage, output.stored_shape(kernel.shape), output.element.size()));
}

pub(crate) fn dma_accesses(dma: &Dma, out: &mut Vec<RegionAccess>) {
    if dma.bytes() == 0 {
        return;
    }
    for (role, side) in [(Role::Source, dma.source), (Role::Destination, dma.destination)] {
        let mut tile = dma.tile(&side);
        match dma.indices {
            Some(indices) if side.indexed => {
                // More rows than this would pass the end of any address space.
                let rows = (1 << 40) / side.row_stride.abs().max(1);
                tile.shape.width = i64::from(indices.max).min(rows) as usize + 1;
                out.push(RegionAccess::plain(role, side.region, tile.span()));
            }
            _ => out.push(RegionAccess::strided(role, side.region, tile)),
        }
    }
    if let Some((region, tile)) = dma.index_tile() {
        out.push(RegionAccess::strided(Role::Indices, Some(region), tile));
    }
}
