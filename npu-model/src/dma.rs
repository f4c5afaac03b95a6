//! The DMA engine: plain, strided and indexed copies between regions and the table memory.

use std::ops::Range;

use crate::fault::{Fault, FaultKind, Result};
use crate::layout::{BRICK, ElementType, Shape, Strides, Tile};
use crate::memory::{Bus, Role};
use crate::op::TABLE_MEMORY;
use crate::threads::Pool;

/// If both ranges cannot be borrowed at once, a copy passes through a buffer that is small enough to stay cached.
const BUFFER: i64 = 16 << 10;

/// A copy of `planes` times `rows` runs of `length` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dma {
    pub source: DmaSide,
    pub destination: DmaSide,
    pub length: i64,
    pub rows: i64,
    pub planes: i64,
    pub indices: Option<DmaIndices>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DmaSide {
    /// `None` is the table memory.
    pub region: Option<u8>,
    pub base: i64,
    pub row_stride: i64,
    pub plane_stride: i64,
    /// Rows are chosen by the index stream.
    pub indexed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DmaIndices {
    pub region: u8,
    pub base: i64,
    pub max: u32,
    /// Bytes passed over after each plane's indices.
    pub skip: i64,
}

impl Dma {
    pub fn bytes(&self) -> u64 {
        ((self.rows * self.planes) as u64).saturating_mul(self.length as u64)
    }

    /// One side as a feature map of bytes, with a pixel for each run.
    pub fn tile(&self, side: &DmaSide) -> Tile {
        let shape = Shape::new(self.planes as usize, self.rows as usize, self.length as usize);
        let strides = Strides { row: side.plane_stride, pixel: side.row_stride, brick: BRICK as i64 };
        Tile { y: 0, x: 0, shape, base: side.base, strides, size: 1 }
    }

    /// The region and the place of the 32-bit indices.
    pub fn index_tile(&self) -> Option<(u8, Tile)> {
        let indices = self.indices?;
        let shape = Shape::new(self.planes as usize, 1, self.rows as usize);
        let strides = Strides { row: 4 * self.rows + indices.skip, ..Strides::packed(shape, 4) };
        Some((indices.region, Tile { y: 0, x: 0, shape, base: indices.base, strides, size: 4 }))
    }
}

/// Also appends the bytes to `copy`, if there is one.
pub(crate) fn run(
    dma: &Dma,
    bus: &mut Bus,
    tables: &mut [u8; TABLE_MEMORY],
    pool: &mut Pool,
    mut copy: Option<&mut Vec<u8>>,
) -> Result<()> {
    if dma.bytes() == 0 {
        return Ok(());
    }
    let mut buffer = Vec::new();
    for plane in 0..dma.planes {
        for row in 0..dma.rows {
            let index = index(dma, bus, plane, row)?;
            let start = |side: &DmaSide| {
                let row = if side.indexed { index } else { row };
                (side.base + plane * side.plane_stride).saturating_add(row.saturating_mul(side.row_stride)) % (1 << 48)
            };
            let (from, to) = (start(&dma.source), start(&dma.destination));
            if copy.is_none()
                && let Some(source) = dma.source.region
                && let Some(destination) = dma.destination.region
                && let Some((from, to)) =
                    bus.read_and_write((source, from..from + dma.length), (destination, to..to + dma.length))
            {
                pool.copy(from, to);
                continue;
            }
            // Fail for the whole run, rather than for some piece of it.
            read(&dma.source, from..from + dma.length, bus, tables)?;
            write(&dma.destination, to..to + dma.length, bus, tables)?;
            for done in (0..dma.length).step_by(BUFFER as usize) {
                let end = dma.length.min(done + BUFFER);
                buffer.clear();
                buffer.extend_from_slice(read(&dma.source, from + done..from + end, bus, tables)?);
                write(&dma.destination, to + done..to + end, bus, tables)?.copy_from_slice(&buffer);
                if let Some(copy) = &mut copy {
                    copy.extend_from_slice(&buffer);
                }
            }
        }
    }
    Ok(())
}

/// The index for one row, or 0 if the DMA has none.
fn index(dma: &Dma, bus: &mut Bus, plane: i64, row: i64) -> Result<i64> {
    let (Some(indices), Some((region, tile))) = (dma.indices, dma.index_tile()) else { return Ok(0) };
    let at = tile.base + plane * tile.strides.row + 4 * row;
    let index = ElementType::I32.load(bus.read(Role::Indices, region, at..at + 4)?);
    if !(0..=i64::from(indices.max)).contains(&index) {
        let cause = format!("the index {index} is outside 0..={}", indices.max);
        return Err(Fault::new(FaultKind::Data, cause).at(Some(region), bus.regions.address(region, at)));
    }
    Ok(index)
}

fn read<'a>(side: &DmaSide, span: Range<i64>, bus: &'a mut Bus, tables: &'a [u8]) -> Result<&'a [u8]> {
    match side.region {
        Some(region) => bus.read(Role::Source, region, span),
        None => Ok(&tables[table_range(span)?]),
    }
}

fn write<'a>(side: &DmaSide, span: Range<i64>, bus: &'a mut Bus, tables: &'a mut [u8]) -> Result<&'a mut [u8]> {
    match side.region {
        Some(region) => bus.write(Role::Destination, region, span),
        None => Ok(&mut tables[table_range(span)?]),
    }
}

fn table_range(span: Range<i64>) -> Result<Range<usize>> {
    if span.start < 0 || span.end > TABLE_MEMORY as i64 {
        let Range { start, end } = span;
        let cause = format!("bytes {start}..{end} lie outside the {TABLE_MEMORY} bytes of table memory");
        return Err(Fault::new(FaultKind::Bus, cause));
    }
    Ok(span.start as usize..span.end as usize)
}
