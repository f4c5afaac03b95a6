//! Shares an operation among threads.
//!
//! Each task computes a piece of the result into a buffer. If the OFM is known to lie apart from the inputs, the piece
//! is stored at once, while it is still cached. If not, the pieces are stored when all are done.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crossbeam::utils::CachePadded;

use super::Computed;
use super::band::Band;
use super::blocks::StoredSums;
use super::dot_products::WeightQuads;
use crate::kernels::tensor::copy_tile;
use crate::kernels::{Target, Tensor};
use crate::layout::{ElementType, Shape, Strides, Tile, steps};
use crate::threads::{Pool, lock, share};
use crate::weights::WeightPairs;

/// The least work for a task, in multiply-accumulates: a few microseconds, or some times what handing it over costs.
const TASK_WORK: usize = 1 << 18;
const TASKS_PER_THREAD: usize = 4;
/// Rows are worked on in runs of about this many values, which stay in the first-level cache.
pub(super) const RUN_VALUES: usize = 2048;

/// Some rows and channels of a result.
#[derive(Default)]
pub(super) struct Piece {
    tile: Tile,
    first_channel: usize,
    bytes: Vec<u8>,
}

impl Piece {
    /// Says what the piece holds, and lends its `length` bytes to be filled.
    pub fn prepare(
        &mut self,
        rows: &Range<usize>,
        width: usize,
        channels: &Range<usize>,
        strides: Strides,
        size: usize,
        length: usize,
    ) -> &mut [u8] {
        const LINE: usize = 64;
        self.bytes.resize(self.bytes.len().max(length + LINE), 0);
        let start = self.bytes.as_ptr().addr().wrapping_neg() % LINE;
        let shape = Shape::new(rows.len(), width, channels.len());
        self.tile = Tile { y: rows.start, x: 0, shape, base: start as i64, strides, size };
        self.first_channel = channels.start;
        &mut self.bytes[start..start + length]
    }

    fn store(&self, target: &mut Target) {
        copy_tile(&self.bytes, &self.tile, self.first_channel, target.bytes, &target.tile);
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Scratch {
    /// The batch of tasks that last used them.
    batch: u64,
    pub bands: [Band; 2],
    /// The first row of results and the first channel that the first band holds, within this batch.
    pub band_origin: Option<(usize, usize)>,
    /// One group of a filter that is kept as bytes, widened.
    pub weights: Vec<WeightPairs>,
    /// The same for dot products.
    pub quads: Vec<WeightQuads>,
    pub block_sums: Vec<StoredSums>,
    values: [Vec<i32>; 2],
}

/// A result's `height` is cut into `bands` of rows, and each of those into `sets` of channels.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub height: usize,
    /// Bands start on multiples of this.
    pub step: usize,
    pub bands: usize,
    pub sets: usize,
}

impl Split {
    fn by_rows(height: usize, bands: usize) -> Split {
        Split { height, step: 1, bands, sets: 1 }
    }

    fn rows(self, band: usize) -> Range<usize> {
        let steps = share(self.height.div_ceil(self.step), self.bands, band);
        steps.start * self.step..self.height.min(steps.end * self.step)
    }
}

/// Fills a piece for the given rows and set of channels.
type PieceTask<'a> = dyn Fn(&mut Scratch, &mut Piece, Range<usize>, usize) + Sync + 'a;

/// A box of a result with all its channels: whole rows, or a part of one.
pub(super) struct Run<'a> {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Room for its values.
    pub values: &'a mut [i32],
    pub spare: &'a mut Vec<i32>,
    /// Its output, in NHWC order.
    pub out: &'a mut [u8],
}

#[derive(Default)]
pub(crate) struct Workers {
    pub pool: Pool,
    /// Tests set it, so that a host with AVX-512 checks AVX2 too.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub avoids_avx512: bool,
    batch: u64,
    scratch: Vec<CachePadded<Mutex<Scratch>>>,
    /// One for each task, or for each thread if they are stored at once.
    pieces: Vec<CachePadded<Mutex<Piece>>>,
    /// How many of them wait to be stored.
    waiting: usize,
}

impl<'a> Target<'a> {
    /// Cuts a target whose rows ascend into its bands.
    fn split(self, split: Split) -> Vec<Mutex<Target<'a>>> {
        let Target { bytes: mut rest, tile } = self;
        let band = |band| {
            let rows = split.rows(band);
            let length = if band + 1 == split.bands { rest.len() } else { rows.len() * tile.strides.row as usize };
            let bytes = rest.split_off_mut(..length).expect("rows that ascend lie within their tile's span");
            Mutex::new(Target {
                bytes,
                tile: Tile { y: tile.y + rows.start, shape: Shape { height: rows.len(), ..tile.shape }, ..tile },
            })
        };
        (0..split.bands).map(band).collect()
    }
}

impl Workers {
    #[cfg(test)]
    pub fn batches(&self) -> u64 {
        self.batch
    }

    /// How many tasks `work` multiply-accumulates are worth.
    pub(super) fn tasks_for(&self, work: usize) -> usize {
        let threads = self.pool.threads();
        match work / TASK_WORK {
            tasks if threads == 1 || tasks < 2 => 1,
            tasks if tasks < threads => tasks,
            tasks => (tasks / threads).min(TASKS_PER_THREAD) * threads,
        }
    }

    /// Has `task` fill a piece for each band of rows and each set.
    pub(super) fn run(&mut self, split: Split, target: Option<Target>, task: &PieceTask) -> Computed {
        let targets = target.map(|target| target.split(split));
        self.run_tasks(split.bands * split.sets, targets.is_some(), &|scratch, piece, index| {
            let band = index / split.sets;
            task(scratch, piece, split.rows(band), index % split.sets);
            if let Some(targets) = &targets {
                piece.store(&mut lock(&targets[band]));
            }
        })
    }

    fn run_tasks(
        &mut self,
        count: usize,
        stores: bool,
        task: &(dyn Fn(&mut Scratch, &mut Piece, usize) + Sync),
    ) -> Computed {
        self.scratch.resize_with(self.pool.threads(), Default::default);
        self.batch += 1;
        self.waiting = if stores { 0 } else { count };
        self.pieces.resize_with(self.pieces.len().max(self.waiting).max(self.pool.threads()), Default::default);
        let Workers { pool, batch, scratch, pieces, .. } = self;
        pool.run(count, &|thread, index| {
            let scratch = &mut *lock(&scratch[thread]);
            if std::mem::replace(&mut scratch.batch, *batch) != *batch {
                scratch.band_origin = None;
            }
            task(scratch, &mut lock(&pieces[if stores { thread } else { index }]), index);
        });
        if stores { Computed::Stored } else { Computed::Pieces }
    }

    /// Computes a result run by run, at `cost` for each element. Only with `cut_rows` may a run be a part of a row.
    pub(super) fn run_rows(
        &mut self,
        shape: Shape,
        element: ElementType,
        cost: usize,
        cut_rows: bool,
        target: Option<Target>,
        compute: &(dyn Fn(Run) + Sync),
    ) -> Computed {
        let (size, strides) = (element.size(), Strides::packed(shape, element.size()));
        let bands = self.tasks_for(shape.elements().saturating_mul(cost)).min(shape.height);
        let run_height = RUN_VALUES.div_ceil(shape.width * shape.depth);
        let run_width = if cut_rows && run_height == 1 { RUN_VALUES.div_ceil(shape.depth) } else { shape.width };
        let targets = target.map(|target| target.split(Split::by_rows(shape.height, bands)));
        self.run_tasks(bands, targets.is_some(), &|scratch, piece, band| {
            let band_rows = share(shape.height, bands, band);
            let mut target = targets.as_ref().map(|targets| lock(&targets[band]));
            // A target without gaps needs no piece.
            let packed = target.as_mut().filter(|target| target.tile.strides == strides);
            let is_in_place = packed.is_some();
            let mut rest = match packed {
                Some(target) => &mut *target.bytes,
                None => piece.prepare(
                    &band_rows,
                    shape.width,
                    &(0..shape.depth),
                    strides,
                    size,
                    band_rows.len() * strides.row as usize,
                ),
            };
            let [values, spare] = &mut scratch.values;
            for part in steps(band_rows.len(), run_height) {
                let rows = band_rows.start + part.start..band_rows.start + part.end;
                for columns in steps(shape.width, run_width) {
                    let length = rows.len() * columns.len() * shape.depth;
                    let (out, later) = std::mem::take(&mut rest).split_at_mut(length * size);
                    values.resize(values.len().max(length), 0);
                    compute(Run { rows: rows.clone(), columns, values: &mut values[..length], spare, out });
                    rest = later;
                }
            }
            if !is_in_place && let Some(target) = &mut target {
                piece.store(target);
            }
        })
    }

    /// The waiting pieces as one tensor.
    pub fn assemble(&mut self, shape: Shape, element: ElementType) -> Tensor {
        let mut tensor = Tensor::zeros(shape, element);
        self.store(Target { tile: tensor.tile(), bytes: &mut tensor.bytes });
        tensor
    }

    /// Copies the waiting pieces into `target`.
    pub fn store(&mut self, mut target: Target) {
        let pieces = self.pieces[..self.waiting].iter_mut();
        let pieces: Vec<&Piece> =
            pieces.map(|piece| &*piece.get_mut().unwrap_or_else(PoisonError::into_inner)).collect();
        let store = |target: &mut Target| pieces.iter().for_each(|piece| piece.store(target));
        // Each thread stores the rows that it has computed.
        let parts = self.pool.threads().min(pieces.len()).min(target.tile.shape.height);
        if parts == 1 || !target.tile.rows_ascend() {
            return store(&mut target);
        }
        let split = Split::by_rows(target.tile.shape.height, parts);
        let targets = target.split(split);
        self.pool.run(parts, &|_, part| store(&mut lock(&targets[part])));
    }
}
