//! Decoded basic blocks, shared by every engine and dropped when their bytes or their rights change.

use std::collections::BTreeSet;

pub use emu_isa::Insn;
use emu_isa::decode_at;
use rustc_hash::FxHashMap;

use super::{Cause, Cpu, Intent, ItState, Trap};
use crate::bus::{Location, Memory};

const MAX_BLOCK_INSTRUCTIONS: usize = 64;
/// Past this many decoded instructions (some 200 MB) the cache starts again.
const MAX_CACHED_INSTRUCTIONS: usize = 4 << 20;
const RECENT: usize = 4096;

/// All that decides how code is fetched and decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockKey(u64);

impl BlockKey {
    #[inline(always)]
    pub fn new(address: u32, it: ItState, context: u8) -> Self {
        Self(u64::from(address) | u64::from(it.0) << 32 | u64::from(context) << 40)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (self.0 as usize >> 1) % RECENT
    }
}

/// Stays valid until [`Blocks::generation`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(u32);

/// Only the last instruction can branch.
pub struct Block {
    pub insns: Box<[Insn]>,
    /// A host breakpoint is on the first instruction.
    pub breakpoint: bool,
    /// How many times the interpreter has entered it since it was last compiled into a region.
    pub heat: u32,
    earlier_heat: u32,
    /// A compiled region may start here.
    pub is_entry: bool,
    /// An engine holds a translation of it, and must hear if it is dropped.
    pub translated: bool,
    key: BlockKey,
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

    /// How many times the interpreter has entered it in all.
    pub fn runs(&self) -> u32 {
        self.earlier_heat.saturating_add(self.heat)
    }

    pub fn cool_down(&mut self) {
        self.earlier_heat = self.runs();
        self.heat = 0;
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
    /// Changes when a translated block is dropped. Engines then drop all their translations.
    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The block at the PC, decoded now if need be.
    #[inline(always)]
    pub fn at_pc(&mut self, cpu: &Cpu, memory: &mut Memory) -> Result<BlockId, Trap> {
        let key = BlockKey::new(cpu.pc, cpu.it, cpu.context);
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
                self.insert(key, insns, memory)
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

    fn insert(&mut self, key: BlockKey, insns: Vec<Insn>, memory: &mut Memory) -> BlockId {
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
            earlier_heat: 0,
            is_entry: false,
            translated: false,
            key,
            epoch: 0,
        };
        for (address, piece) in memory.pieces(block.address(), block.size() as usize).unwrap_or_default() {
            memory.mark_code(address, piece.len() as u32);
            self.by_location.extend(memory.locate(address).map(|location| (location, id)));
        }
        self.blocks.push(block);
        self.by_key.insert(key, id);
        id
    }

    fn drop_block(&mut self, id: BlockId) {
        let key = self[id].key;
        if self.get(key) == Some(id) {
            self.by_key.remove(&key);
            self.recent[key.slot()] = None;
            self.generation += u64::from(self[id].translated);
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
        let at = |offset| (Location { offset, ..start }, BlockId(0));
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
