//! Picks the blocks that a region may be made of, and copies all that the compiler thread needs.

use std::collections::BinaryHeap;

use emu_isa::float::{FpEnv, fpscr};
use emu_isa::{Condition, LoopKind, Op};
use rustc_hash::FxHashMap;

use super::lower::Recording;
use super::region::{Hint, Mode};
use crate::bus::Memory;
use crate::cpu::blocks::{BlockId, BlockKey, Blocks, Insn};
use crate::cpu::timing::tape::Tape;
use crate::cpu::{Cpu, ItState, Variant};

/// The compiler takes the hottest of these that fit a region.
const MAX_PLANNED_INSTRUCTIONS: usize = 900;
/// Blocks that ran this many times less often than the entry are left out.
const COLD_RATIO: u32 = 200;

pub struct PlannedBlock {
    pub id: BlockId,
    pub insns: Vec<Insn>,
    pub runs: u32,
}

/// The host addresses that are compiled into the code.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub frame: usize,
    pub links: usize,
    pub shared_windows: usize,
}

pub struct Plan {
    pub entry: u32,
    pub variant: Variant,
    pub mode: Mode,
    pub blocks: FxHashMap<(u32, ItState), PlannedBlock>,
    pub hints: FxHashMap<u32, Hint>,
    /// The modes that FPSCR is expected to have.
    pub fp_modes: FpEnv,
    /// FPSCR.IXC cannot be expected to be set already.
    pub track_inexact: bool,
    /// Something has underflowed, and a register holds a denormal single now.
    pub expects_denormals: bool,
    /// The number that the region will have, and that of its first site window.
    pub region: u32,
    pub first_site: u32,
    pub addresses: Addresses,
    pub recording: Option<Recording>,
    /// The host address of the tape, if cycles are estimated.
    pub tape: Option<usize>,
}

/// Where the block that ends in `last` may go on, as far as the code tells. A call goes on after itself too.
fn successors(last: &Insn) -> [Option<u32>; 2] {
    let (target, falls_through) = match last.op {
        Op::Branch { condition, target } => (Some(target), condition != Condition::ALWAYS),
        Op::LoopEnd { kind, target } => (Some(target), kind != LoopKind::Forever),
        Op::BranchOnZero { target, .. } | Op::Call { target } => (Some(target), true),
        Op::LoopStart { skip, .. } => (skip, true),
        Op::System(_) => (None, true),
        op => (None, !op.ends_block()),
    };
    let may_be_skipped = last.condition != Condition::ALWAYS;
    [target, (falls_through || may_be_skipped).then(|| last.next_address())]
}

/// The blocks around `entry` that have run at least `warm` times, hottest first, up to the addresses that `is_boundary`.
pub fn gather_blocks(
    (entry, warm): (BlockId, u32),
    blocks: &Blocks,
    cpu: &Cpu,
    memory: &Memory,
    is_boundary: impl Fn(u32) -> bool,
) -> FxHashMap<(u32, ItState), PlannedBlock> {
    let mut planned = FxHashMap::default();
    let coldest = warm.max(blocks[entry].heat / COLD_RATIO);
    let mut queue = BinaryHeap::from([(0, entry)]);
    let mut size = 0;
    while size < MAX_PLANNED_INSTRUCTIONS
        && let Some((_, id)) = queue.pop()
    {
        let block = &blocks[id];
        let key = (block.address(), block.insns[0].it_before);
        if planned.contains_key(&key) || block.breakpoint || !block.is_fetchable(cpu, memory) {
            continue;
        }
        let last = block.insns[block.insns.len() - 1];
        for address in successors(&last).into_iter().flatten() {
            if !is_boundary(address)
                && let Some(next) = blocks.get(BlockKey::new(address, last.it_after, cpu.variant))
                && blocks[next].heat >= coldest
            {
                queue.push((blocks[next].heat, next));
            }
        }
        size += block.insns.len();
        planned.insert(key, PlannedBlock { id, insns: block.insns.to_vec(), runs: block.heat });
    }

    // A decoded block runs on through the start of a loop. Cut it there, or the loop would be compiled twice.
    let starts: Vec<_> = planned.keys().copied().collect();
    for block in planned.values_mut() {
        let is_start = |insn: &Insn| starts.contains(&(insn.address, insn.it_before));
        if let Some(index) = block.insns[1..].iter().position(is_start) {
            block.insns.truncate(index + 1);
        }
    }
    planned
}

impl Plan {
    pub fn new(
        blocks: FxHashMap<(u32, ItState), PlannedBlock>,
        cpu: &Cpu,
        all_hints: &FxHashMap<u32, Hint>,
        (region, first_site): (u32, u32),
        addresses: Addresses,
    ) -> Self {
        let insns = blocks.values().flat_map(|block| &block.insns);
        let mut hints: FxHashMap<_, _> =
            insns.clone().filter_map(|insn| Some((insn.address, *all_hints.get(&insn.address)?))).collect();
        let recording = cpu.flow.get().map(|flow| Recording::new(flow, insns, &mut hints));
        Self {
            entry: cpu.pc,
            variant: cpu.variant,
            mode: Mode::of(cpu),
            fp_modes: FpEnv::new(cpu.fp.status),
            track_inexact: cpu.fp.status & fpscr::INEXACT == 0
                || hints.values().any(|hint| *hint == Hint::TrackInexact),
            expects_denormals: cpu.fp.status & (fpscr::UNDERFLOW | fpscr::FLUSH) == fpscr::UNDERFLOW
                && cpu.fp.s.iter().any(|bits| f32::from_bits(*bits).is_subnormal()),
            blocks,
            hints,
            region,
            first_site,
            addresses,
            recording,
            tape: cpu.timing.tape().map(Tape::address),
        }
    }
}
