//! Decides what is worth Cranelift's time.
//!
//! Each block has an account of the time that it has lost by not being in a region. When one has lost about what a
//! compilation costs, the interpreter takes over for a short survey, which counts how often the blocks around it run.

use emu_isa::Op;

use crate::cpu::blocks::{Block, BlockId, Blocks};

/// Costs in nanoseconds: of a floating-point or vector instruction as a routine, and of any other in the interpreter.
const ROUTINE: u32 = 15;
const INTERPRETED: u32 = 8;
/// Going from a region to other code costs more, but promoting that code often only moves the crossing.
const CROSSING: u32 = 8;
/// What Cranelift saves in picoseconds an instruction. Ordinary integer code gains nothing unless it is a tight loop.
const TIGHT_LOOP_GAIN: u32 = 15;
/// Below this average gain, the crossings to and from a region would eat it up.
const WORTHWHILE_GAIN: u32 = 100;
/// The core is in a tight loop once this many samples in a row lie within so many bytes of each other.
const TIGHT_SAMPLES: u32 = 8;
const TIGHT_BYTES: u32 = 256;

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// The loss at which a block is promoted.
    pub waste: u32,
    /// How many instructions a survey takes at least. It gives up after eight times as many.
    pub survey: u64,
    /// How much more may be lost during a compilation before the core waits for it. On a busy host that saves CPU time.
    pub patience: u64,
}

pub struct Promotion {
    thresholds: Thresholds,
    candidate: Option<BlockId>,
    /// How many instructions the survey has seen. Those in regions do not count, or it could end each time before a
    /// short loop between two regions comes round again.
    surveyed: Option<u64>,
    lost_since_choice: u64,
    /// The moving average of the samples' gains.
    recent_gain: u32,
    last_sample: u32,
    near_samples: u32,
}

impl Promotion {
    pub fn new(thresholds: Thresholds) -> Self {
        Self {
            thresholds,
            candidate: None,
            surveyed: None,
            lost_since_choice: 0,
            recent_gain: 0,
            last_sample: 0,
            near_samples: 0,
        }
    }

    #[inline]
    fn charge(&mut self, id: BlockId, block: &mut Block, nanoseconds: u32) {
        self.lost_since_choice += u64::from(nanoseconds);
        block.waste = block.waste.saturating_add(nanoseconds);
        if block.waste >= self.thresholds.waste {
            self.candidate = Some(id);
        }
    }

    #[inline]
    pub fn note_routine(&mut self, id: BlockId, block: &mut Block, op: &Op) {
        if matches!(op, Op::Fp(_) | Op::Mve(_) | Op::LoopEnd { .. }) {
            self.charge(id, block, ROUTINE);
        }
    }

    #[inline]
    pub fn note_interpreted(&mut self, id: BlockId, block: &mut Block) {
        self.charge(id, block, INTERPRETED * block.insns.len() as u32);
    }

    #[inline]
    pub fn note_crossing(&mut self, id: BlockId, block: &mut Block) {
        self.charge(id, block, CROSSING);
    }

    /// Quick code has used up a budget of `instructions` at this block, which stands for them all.
    pub fn note_sample(&mut self, id: BlockId, block: &mut Block, instructions: u32) {
        let is_near = block.address().abs_diff(std::mem::replace(&mut self.last_sample, block.address())) < TIGHT_BYTES;
        self.near_samples = if is_near { self.near_samples.saturating_add(1) } else { 0 };
        self.recent_gain = (15 * self.recent_gain + u32::from(block.gain)) / 16;
        let mut gain = 0;
        if self.near_samples >= TIGHT_SAMPLES {
            gain = TIGHT_LOOP_GAIN + u32::from(block.gain);
        } else if self.recent_gain >= WORTHWHILE_GAIN {
            gain = self.recent_gain;
        }
        self.charge(id, block, (instructions * gain).div_ceil(1000));
    }

    /// The block's region must be compiled again.
    pub fn note_retired(&mut self, id: BlockId, block: &mut Block) {
        self.charge(id, block, self.thresholds.waste);
    }

    #[inline(always)]
    pub fn has_candidate(&self) -> bool {
        self.candidate.is_some()
    }

    #[inline(always)]
    pub fn is_surveying(&self) -> bool {
        self.surveyed.is_some()
    }

    /// The core is at the block `id`, and the compiler is free. Returns whether a region is to start there.
    pub fn survey(&mut self, id: BlockId, blocks: &mut Blocks) -> bool {
        let Some(candidate) = self.candidate else { return false };
        let elapsed = self.surveyed.unwrap_or(0);
        self.surveyed = Some(elapsed + blocks[id].insns.len() as u64);
        let is_chosen = elapsed >= self.thresholds.survey && blocks[id].waste >= self.thresholds.waste;
        if is_chosen || elapsed > 8 * self.thresholds.survey {
            blocks[if is_chosen { id } else { candidate }].waste = 0;
            self.forget();
            self.lost_since_choice = 0;
        }
        is_chosen
    }

    /// Whether the core should wait for the region that was last chosen.
    pub fn is_worth_waiting(&self) -> bool {
        self.lost_since_choice > self.thresholds.patience
    }

    pub fn forget(&mut self) {
        self.candidate = None;
        self.surveyed = None;
    }
}
