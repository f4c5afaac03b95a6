//! Decoded basic blocks, shared by every engine and dropped when their bytes or their rights change.

use std::collections::BTreeSet;

pub use emu_isa::Insn;
use emu_isa::decode_at;
use rustc_hash::FxHashMap;

use super::jit::UnitId;
use super::{Cause, Cpu, Intent, ItState, Trap, Variant};
use crate::bus::{Location, Memory};

const MAX_BLOCK_INSTRUCTIONS: usize = 64;
/// Past this many decoded instructions (some 200 MB) the cache starts again.
const MAX_CACHED_INSTRUCTIONS: usize = 4 << 20;
const RECENT: usize = 4096;
/// How many compiled blocks are remembered at one address after they were overwritten.
const MAX_FORMER_BLOCKS: usize = 16;

/// All that decides how code is fetched and decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockKey(u64);

impl BlockKey {
    #[inline(always)]
    pub fn new(address: u32, it: ItState, variant: Variant) -> Self {
        Self(u64::from(address) | u64::from(it.0) << 32 | (variant.index() as u64) << 40)
    }

    #[inline(always)]
    pub fn variant(self) -> Variant {
        Variant::from_index((self.0 >> 40) as usize)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (self.0 as usize >> 1) % RECENT
    }
}

/// Stays valid until [`Blocks::generation`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(u32);

impl BlockId {
    pub const FIRST: Self = Self(0);
}

/// Only the last instruction can branch.
pub struct Block {
    pub insns: Box<[Insn]>,
    /// A host breakpoint is on the first instruction.
    pub breakpoint: bool,
    /// How many times the interpreter has entered it.
    pub heat: u32,
    /// Roughly how many nanoseconds a compiled region here would have saved so far.
    pub waste: u32,
    /// Roughly how many picoseconds an instruction a region would save over its quick code.
    pub gain: u16,
    /// Its code in the quick tier.
    pub quick: Option<UnitId>,
    /// A compiled region may start here.
    pub is_entry: bool,
    /// Compiled code that is made from it can run, so [`Blocks::take_dropped`] must tell if it is dropped.
    pub is_compiled: bool,
    /// Unicorn holds a translation of it, so [`Blocks::generation`] must change if it is dropped.
    pub translated: bool,
    pub key: BlockKey,
    /// The protection epoch in which it was last found fetchable.
    epoch: u64,
}

impl Block {
    pub fn address(&self) -> u32 {
        self.insns[0].address
    }

    pub fn size(&self) -> u32 {
        self.insns[self.insns.len() - 1].next_address().wrapping_sub(self.address())
    }

    pub fn is_fetchable(&self, cpu: &Cpu, memory: &Memory) -> bool {
        let last = self.address().wrapping_add(self.size() - 1);
        let permits = |address| cpu.permit(memory, address, Intent::Fetch).is_ok_and(|span| span.contains(last));
        // A single instruction may straddle two regions.
        permits(self.address())
            || self.insns.len() == 1 && cpu.permit(memory, self.address(), Intent::Fetch).is_ok() && permits(last)
    }
}

pub struct Blocks {
    blocks: Vec<Block>,
    by_key: FxHashMap<BlockKey, BlockId>,
    recent: Box<[Option<(BlockKey, BlockId)>; RECENT]>,
    by_location: BTreeSet<(Location, BlockId)>,
    /// Compiled blocks that were dropped, oldest first. An overlay that comes back gets its own again.
    former: FxHashMap<BlockKey, Vec<BlockId>>,
    dropped: Vec<BlockId>,
    instructions: usize,
    breakpoints: BTreeSet<u32>,
    generation: u64,
}

impl Default for Blocks {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            by_key: FxHashMap::default(),
            recent: Box::new([None; RECENT]),
            by_location: BTreeSet::new(),
            former: FxHashMap::default(),
            dropped: Vec::new(),
            instructions: 0,
            breakpoints: BTreeSet::new(),
            generation: 0,
        }
    }
}

impl std::ops::Index<BlockId> for Blocks {
    type Output = Block;

    #[inline(always)]
    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }
}

impl std::ops::IndexMut<BlockId> for Blocks {
    #[inline(always)]
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.0 as usize]
    }
}

impl Blocks {
    /// Changes when all blocks are dropped, or one that is `translated`. Engines then drop all their code.
    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The block at the PC, decoded now if need be.
    #[inline(always)]
    pub fn at_pc(&mut self, cpu: &Cpu, memory: &mut Memory) -> Result<BlockId, Trap> {
        let key = BlockKey::new(cpu.pc, cpu.it, cpu.variant);
        match self.recent[key.slot()] {
            Some((recent, id)) if recent == key && self[id].epoch == cpu.system.protection_epoch => Ok(id),
            _ => self.find_or_decode(key, cpu, memory),
        }
    }

    /// A block that has been decoded already.
    pub fn get(&self, key: BlockKey) -> Option<BlockId> {
        self.by_key.get(&key).copied()
    }

    #[inline(never)]
    fn find_or_decode(&mut self, key: BlockKey, cpu: &Cpu, memory: &mut Memory) -> Result<BlockId, Trap> {
        let epoch = cpu.system.protection_epoch;
        let id = match self.get(key) {
            Some(id) if self[id].epoch == epoch || self[id].is_fetchable(cpu, memory) => id,
            stale => {
                let insns = self.decode_block(cpu, memory)?;
                if let Some(id) = stale {
                    self.drop_block(id);
                }
                let id = self.find_former(key, &insns).unwrap_or_else(|| self.insert(key, insns));
                self.register(id, memory);
                id
            }
        };
        self[id].epoch = epoch;
        self.recent[key.slot()] = Some((key, id));
        Ok(id)
    }

    fn decode_block(&self, cpu: &Cpu, memory: &Memory) -> Result<Vec<Insn>, Trap> {
        let permitted = cpu.permit(memory, cpu.pc, Intent::Fetch)?;
        let ram = memory.locate(cpu.pc).map(|location| location.ram);
        let mut insn = cpu.config.extensions.restrict(fetch(memory, cpu.pc, cpu.it)?);
        if !permitted.contains(insn.next_address().wrapping_sub(1)) {
            cpu.permit(memory, cpu.pc.wrapping_add(2), Intent::Fetch)?;
        }
        let mut insns = vec![insn];
        while !insn.op.ends_block() && insns.len() < MAX_BLOCK_INSTRUCTIONS {
            let Ok(next) = fetch(memory, insn.next_address(), insn.it_after) else { break };
            let last_byte = next.next_address().wrapping_sub(1);
            let same_ram = last_byte > cpu.pc && memory.locate(last_byte).map(|location| location.ram) == ram;
            if !same_ram || !permitted.contains(last_byte) || self.breakpoints.contains(&next.address) {
                break;
            }
            insn = cpu.config.extensions.restrict(next);
            insns.push(insn);
        }
        Ok(insns)
    }

    fn insert(&mut self, key: BlockKey, insns: Vec<Insn>) -> BlockId {
        if self.instructions > MAX_CACHED_INSTRUCTIONS {
            self.clear();
        }
        self.instructions += insns.len();
        let id = BlockId(self.blocks.len() as u32);
        let breakpoint = self.breakpoints.contains(&insns[0].address);
        let block = Block {
            insns: insns.into(),
            breakpoint,
            heat: 0,
            waste: 0,
            gain: 0,
            quick: None,
            is_entry: false,
            is_compiled: false,
            translated: false,
            key,
            epoch: 0,
        };
        self.blocks.push(block);
        id
    }

    /// Makes `id` the block at its key.
    fn register(&mut self, id: BlockId, memory: &mut Memory) {
        let block = &self.blocks[id.0 as usize];
        for (address, piece) in memory.pieces(block.address(), block.size() as usize).unwrap_or_default() {
            memory.mark_code(address, piece.len() as u32);
            self.by_location.extend(memory.locate(address).map(|location| (location, id)));
        }
        self.by_key.insert(block.key, id);
    }

    fn find_former(&self, key: BlockKey, insns: &[Insn]) -> Option<BlockId> {
        let is_same = |block: &Block| block.insns.iter().map(|insn| insn.word).eq(insns.iter().map(|insn| insn.word));
        let id = self.former.get(&key)?.iter().copied().find(|id| is_same(&self[*id]))?;
        (!self.has_breakpoint(self[id].address())).then_some(id)
    }

    pub fn is_alive(&self, id: BlockId) -> bool {
        self.get(self[id].key) == Some(id)
    }

    /// Brings a dropped block back if its bytes are. Returns whether it is alive.
    pub fn revive(&mut self, id: BlockId, memory: &mut Memory) -> bool {
        if let Some(present) = self.get(self[id].key) {
            return present == id;
        }
        let is_there = |insn: &Insn| {
            let found = fetch(memory, insn.address, insn.it_before);
            found.is_ok_and(|found| found.word == insn.word) && !self.has_breakpoint(insn.address)
        };
        let is_back = self[id].insns.iter().all(is_there);
        if is_back {
            self.register(id, memory);
        }
        is_back
    }

    /// The next block that was `is_compiled` when it was dropped.
    #[inline(always)]
    pub fn take_dropped(&mut self) -> Option<BlockId> {
        self.dropped.pop()
    }

    pub fn drop_block(&mut self, id: BlockId) {
        if !self.is_alive(id) {
            return;
        }
        let key = self[id].key;
        self.by_key.remove(&key);
        self.recent[key.slot()] = None;
        self.generation += u64::from(self[id].translated);
        if std::mem::take(&mut self[id].is_compiled) {
            self.dropped.push(id);
            let former = self.former.entry(key).or_default();
            former.retain(|other| *other != id);
            if former.len() == MAX_FORMER_BLOCKS {
                former.remove(0);
            }
            former.push(id);
        }
    }

    /// Drops the blocks whose bytes have been written since the last call.
    #[inline]
    pub fn drop_overwritten(&mut self, memory: &mut Memory) {
        if memory.code_was_overwritten() {
            for (start, length) in memory.take_overwritten_code() {
                self.drop_range(start, length);
            }
        }
    }

    fn drop_range(&mut self, start: Location, length: u32) {
        let at = |offset| (Location { offset, ..start }, BlockId::FIRST);
        let near = at(start.offset.saturating_sub(4 * MAX_BLOCK_INSTRUCTIONS as u32))..at(start.offset + length);
        let overlaps = |(location, id): &(Location, BlockId)| location.offset + self[*id].size() > start.offset;
        for entry in self.by_location.range(near).copied().filter(overlaps).collect::<Vec<_>>() {
            self.by_location.remove(&entry);
            self.drop_block(entry.1);
        }
    }

    pub fn clear(&mut self) {
        let breakpoints = std::mem::take(&mut self.breakpoints);
        *self = Self { breakpoints, generation: self.generation + 1, ..Self::default() };
    }

    pub fn has_breakpoint(&self, address: u32) -> bool {
        self.breakpoints.contains(&address)
    }

    /// Makes `addresses` the breakpoints.
    pub fn set_breakpoints(&mut self, addresses: BTreeSet<u32>, memory: &Memory) {
        let changed: Vec<_> = self.breakpoints.symmetric_difference(&addresses).copied().collect();
        for address in changed {
            if let Some(location) = memory.locate(address) {
                self.drop_range(location, 1);
            }
        }
        self.breakpoints = addresses;
    }
}

/// Decodes the instruction at `address`, with no protection check.
pub fn fetch(memory: &Memory, address: u32, it: ItState) -> Result<Insn, Trap> {
    decode_at(|at| memory.read_u16(at), address, it).map_err(|missing| Cause::InstructionBusError.at(missing))
}
