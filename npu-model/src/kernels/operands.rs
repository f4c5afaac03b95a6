//! Fetches an operation's inputs from memory or from a chain buffer.

use std::ops::Range;

use super::tensor::copy_tile;
use super::{OnChip, View};
use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{ElementType, Layout, Shape, Tile};
use crate::memory::{ALIGNMENT, Bus, Role};
use crate::op::{Input, Kernel, Source, Storage, TABLE_MEMORY};
use crate::weights::{Filter, Scales};

/// All that a kernel reads. An input that the operation lacks is empty.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub ifm: View<'a>,
    pub ifm2: View<'a>,
    pub filter: Option<&'a Filter>,
    pub scales: Option<&'a Scales>,
    pub tables: &'a [u8; TABLE_MEMORY],
}

impl<'a> Operands<'a> {
    pub fn filter(&self) -> &'a Filter {
        self.filter.expect("a convolution's weights are decoded before it runs")
    }
}

/// The tiles of a feature map, once their bases are known to be legal.
pub(super) fn checked_tiles(
    bus: &Bus,
    role: Role,
    layout: Layout,
    shape: Shape,
    element: ElementType,
) -> Result<impl Iterator<Item = Tile> + Clone + use<>> {
    let tiles = layout.tiles(shape, element.size());
    if layout.bricked {
        for tile in tiles.clone() {
            bus.check_alignment(role, layout.region, tile.base)?;
        }
    }
    Ok(tiles)
}

/// The one range in which `tiles` can be viewed, if they are stacked and lie close together as a rolling buffer's do.
fn joint_span(tiles: impl Iterator<Item = Tile>) -> Option<Range<i64>> {
    let mut hull: Option<Range<i64>> = None;
    let mut bytes = 0;
    for tile in tiles {
        if tile.x != 0 {
            return None;
        }
        let span = tile.span();
        bytes += span.end - span.start;
        hull = Some(hull.map_or(span.clone(), |hull| hull.start.min(span.start)..hull.end.max(span.end)));
    }
    hull.filter(|hull| hull.end - hull.start <= 4 * bytes)
}

/// A view of the feature map whose tiles span `bytes`, which start at the offset `start` of their region.
fn view_in_place<'a>(input: Input, layout: Layout, start: i64, bytes: &'a [u8]) -> View<'a> {
    let bases = [layout.bases[0], layout.bases[2]].map(|base| base - start);
    View {
        bytes,
        shape: input.shape,
        element: input.element,
        strides: layout.strides,
        bases,
        upper_height: layout.heights[0],
    }
}

/// A view of an input, in place if it can be, and else of a copy in `buffer`.
pub(super) fn view<'a>(
    role: Role,
    input: Option<Input>,
    bus: &'a mut Bus,
    on_chip: &'a OnChip,
    buffer: &'a mut Vec<u8>,
) -> Result<View<'a>> {
    if let Some(input @ Input { source: Source::Stored(Storage::Memory(layout)), .. }) = input
        && let Some(span) = joint_span(checked_tiles(bus, role, layout, input.shape, input.element)?)
        && bus.read(role, layout.region, span.clone()).is_ok()
    {
        return Ok(view_in_place(input, layout, span.start, bus.read(role, layout.region, span)?));
    }
    detached_view(role, input, bus, on_chip, buffer)
}

/// The memory of one tile of an OFM.
pub(crate) struct Target<'a> {
    pub bytes: &'a mut [u8],
    /// Its place in `bytes`.
    pub tile: Tile,
}

/// The region and the one tile of an OFM that is simple enough to be written while it is computed.
pub(super) fn target(kernel: &Kernel) -> Option<(u8, Tile)> {
    let output = kernel.output.as_ref().filter(|output| !output.is_reordered() && kernel.shape.elements() > 1)?;
    let Storage::Memory(layout) = output.storage else { return None };
    let tile = layout.tiles(kernel.shape, output.element.size()).next()?;
    let is_aligned = !layout.bricked || tile.base % ALIGNMENT == 0;
    (is_aligned && tile.shape == kernel.shape && tile.rows_ascend() && !tile.may_overlap_itself())
        .then_some((layout.region, tile))
}

/// The IFM and the OFM at once. `None` if they overlap, or if anything is wrong that the plain path must report.
pub(super) fn view_with_target<'a>(
    ifm: Option<Input>,
    (region, tile): (u8, Tile),
    bus: &'a mut Bus,
    on_chip: &'a OnChip,
) -> Option<(View<'a>, Target<'a>)> {
    let ifm = ifm?;
    let written = tile.span();
    let tile = Tile { base: tile.base - written.start, ..tile };
    let (view, bytes) = match ifm.source {
        Source::Stored(Storage::Memory(layout)) => {
            let read = joint_span(checked_tiles(bus, Role::Ifm, layout, ifm.shape, ifm.element).ok()?)?;
            let (from, to) = bus.read_and_write((layout.region, read.clone()), (region, written))?;
            (view_in_place(ifm, layout, read.start, from), to)
        }
        Source::Stored(Storage::Chained(index)) => {
            (chained(ifm, index, on_chip)?, bus.write(Role::Ofm, region, written).ok()?)
        }
        Source::Scalar(_) => return None,
    };
    Some((view, Target { bytes, tile }))
}

/// The producer may have had another shape, but not another size.
fn chained(Input { shape, element, .. }: Input, index: u8, on_chip: &OnChip) -> Option<View<'_>> {
    let tensor = on_chip.chain[usize::from(index)].as_deref()?;
    let fits = tensor.shape.elements() == shape.elements() && tensor.element.size() == element.size();
    fits.then(|| View::packed(&tensor.bytes, shape, element))
}

/// A view of an input that leaves the bus free for another.
pub(super) fn detached_view<'a>(
    role: Role,
    input: Option<Input>,
    bus: &mut Bus,
    on_chip: &'a OnChip,
    buffer: &'a mut Vec<u8>,
) -> Result<View<'a>> {
    let Some(input @ Input { source, shape, element, .. }) = input else {
        return Ok(View::packed(&[], Shape::default(), ElementType::I8));
    };
    let bytes = shape.elements() * element.size();
    match source {
        Source::Scalar(value) => *buffer = value.to_le_bytes().to_vec(),
        Source::Stored(Storage::Chained(index)) => {
            return chained(input, index, on_chip).ok_or_else(|| {
                let cause = format!("chain buffer {index} does not hold the {shape} {element} of the {role}");
                Fault::new(FaultKind::Command, cause)
            });
        }
        Source::Stored(Storage::Memory(layout)) => {
            for tile in checked_tiles(bus, role, layout, shape, element)? {
                let span = tile.span();
                let from = bus.read(role, layout.region, span.clone())?;
                buffer.resize(bytes.max(buffer.len()), 0);
                let source = Tile { base: tile.base - span.start, ..tile };
                copy_tile(from, &source, 0, buffer, &Tile::packed(shape, element.size()));
            }
        }
    }
    Ok(View::packed(buffer, shape, element))
}
