//! Compiles hot regions to host code with Cranelift, and runs them.
//!
//! Compiled code handles only the common case. It keeps guest registers in host registers but also writes each result
//! through to the core's state, so it can give up before any instruction, which the interpreter then runs. That is how
//! faults stay precise and counts exact, and why it does not matter when a region's compilation finishes.

mod cache;
mod compiler;
mod graph;
mod lower;
mod native;
mod plan;
mod region;

use std::sync::Arc;

use cache::{Cache, ExitCount};
use compiler::{Background, CompileError};
use cranelift_codegen::isa::TargetIsa;
use native::{Code, Frame};
use plan::{Addresses, Plan};
use region::{Cause, Compiled, EntryKey, Exit, Hint, Mode};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::{BlockId, Blocks};
use super::interp::{self, SPECIAL_TARGETS};
use super::{Cpu, Trap};
use crate::bus::Bus;

/// How many times a block is interpreted before a region is compiled from it.
const HOT: u32 = 800;
/// A loop that has turned this often is worth compiling however short the run has been.
const VERY_HOT: u32 = 50_000;
/// A region ends where another of more instructions than this begins, rather than copy it.
const WORTH_COPYING: usize = 48;
/// An exit that is taken this often, at least once in `FREQUENT_EXIT_GAP` instructions, gets its region recompiled.
const FREQUENT_EXIT: u32 = 256;
const FREQUENT_EXIT_GAP: u64 = 1000;
/// Blocks this near the deadline are interpreted because no region fits, which says nothing of their heat.
const NEAR_DEADLINE: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// On another thread: very hot code, and hot code once the core has run this many instructions.
    Background { after: u64 },
    /// For tests: whatever has been interpreted this many times, at once.
    Immediate { after: u32 },
}

impl Policy {
    fn is_background(self) -> bool {
        matches!(self, Self::Background { .. })
    }
}

/// What is made only when the first region gets hot, so that short runs pay nothing.
struct Tools {
    isa: Arc<dyn TargetIsa>,
    trampoline: Code,
    background: Option<Background>,
}

pub struct Jit {
    policy: Policy,
    threshold: u32,
    tools: Option<Tools>,
    cache: Cache,
    frame: Box<Frame>,
    hints: FxHashMap<u32, Hint>,
    /// Entries that could not be compiled.
    refused: FxHashSet<EntryKey>,
    /// The region that is being compiled, and whether it is still wanted.
    in_flight: Option<(EntryKey, bool)>,
    /// The generation of the blocks that the regions were made from.
    generation: u64,
}

/// The key of a region that could start here.
#[inline(always)]
fn entry_key(cpu: &Cpu) -> Option<EntryKey> {
    let mode = Mode::of(cpu);
    (!cpu.it.is_active() && mode.vpt == 0 && !cpu.strict).then(|| EntryKey::new(cpu.pc | 1, cpu.context, mode.ltpsize))
}

impl Jit {
    pub fn new(policy: Policy) -> Self {
        let threshold = if let Policy::Immediate { after } = policy { after } else { HOT };
        Self {
            policy,
            threshold,
            tools: None,
            cache: Cache::default(),
            frame: Box::default(),
            hints: FxHashMap::default(),
            refused: FxHashSet::default(),
            in_flight: None,
            generation: 0,
        }
    }

    /// Runs to the deadline or a trap.
    pub fn run(&mut self, blocks: &mut Blocks, cpu: &mut Cpu, bus: &mut Bus) -> Result<(), Trap> {
        self.follow_blocks(blocks, bus);
        self.cache.follow_protection(cpu.system.protection_epoch);
        while cpu.instructions < cpu.deadline {
            let mut key = entry_key(cpu);
            if let Some(code) = key.and_then(|key| self.cache.linked_code(key)) {
                if self.run_compiled(code, cpu, bus)? {
                    continue;
                }
                key = None;
            }
            let id = blocks.at_pc(cpu, &mut bus.memory)?;
            self.follow_blocks(blocks, bus);
            if blocks[id].breakpoint {
                return Err(Trap::HostBreakpoint);
            }
            if let Some(key) = key {
                if blocks[id].heat >= self.threshold && self.heat_up(key, id, blocks, cpu, bus) {
                    continue;
                }
                if blocks[id].is_entry && self.cache.link(key, blocks, cpu, &bus.memory) {
                    continue;
                }
            }
            let block = &mut blocks[id];
            block.heat = block.heat.saturating_add((cpu.deadline - cpu.instructions > NEAR_DEADLINE).into());
            interp::run(cpu, bus, &block.insns)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn follow_blocks(&mut self, blocks: &Blocks, bus: &mut Bus) {
        if self.generation != blocks.generation() {
            self.generation = blocks.generation();
            self.clear(bus);
        }
    }

    #[cold]
    fn clear(&mut self, bus: &mut Bus) {
        self.cache.clear(&mut bus.memory);
        self.in_flight = self.in_flight.map(|(key, _)| (key, false));
    }

    /// Returns false if the interpreter must run the next instruction.
    fn run_compiled(&mut self, code: usize, cpu: &mut Cpu, bus: &mut Bus) -> Result<bool, Trap> {
        let Some(tools) = &self.tools else { return Ok(false) };
        let number = native::enter(&tools.trampoline, code, &mut self.frame, cpu, bus);
        let (region, index) = ((number >> 32) as usize, number as u32 as usize);
        let Exit { cause, pc, it, uncounted } = self.cache.regions[region].compiled.exits[index];
        if cause == Cause::Routine {
            self.cache.follow_protection(cpu.system.protection_epoch);
            return self.frame.trap.take().map_or(Ok(true), Err);
        }
        (cpu.pc, cpu.it) = (pc, it);
        cpu.instructions = self.frame.deadline.wrapping_add_signed(i64::from(uncounted) - self.frame.remaining);
        let address = self.frame.address;
        let (resolved, hint) = match cause {
            Cause::Edge | Cause::Routine => return Ok(true),
            Cause::Interpret => return Ok(cpu.instructions >= cpu.deadline),
            Cause::Indirect(kind) => {
                cpu.branch_indirect(address, kind);
                cpu.retire(it);
                return Ok(true);
            }
            Cause::Window { site, direction, size } => {
                if !bus.memory.is_direct(cpu.context, direction, address, size as usize) {
                    cpu.open_window(bus, address, direction);
                }
                let opened =
                    site.is_some_and(|site| bus.memory.open_site(site as usize, cpu.context, direction, address, size));
                (opened, if opened { Hint::SharedWindow } else { Hint::Routine })
            }
            Cause::FpMode if !self.hints.contains_key(&pc) => (false, Hint::TrackInexact),
            Cause::FpMode | Cause::Operands => (false, Hint::Routine),
        };
        self.count_exit(region, index, hint, cpu);
        Ok(resolved)
    }

    /// Has a region recompiled with `hint` if it keeps leaving at the same instruction.
    fn count_exit(&mut self, region: usize, index: usize, hint: Hint, cpu: &Cpu) {
        let region = &mut self.cache.regions[region];
        let count = &mut region.exit_counts[index];
        count.taken += 1;
        if count.taken < FREQUENT_EXIT {
            return;
        }
        let since = std::mem::replace(count, ExitCount { taken: 0, since: cpu.instructions }).since;
        if cpu.instructions.saturating_sub(since) < u64::from(FREQUENT_EXIT) * FREQUENT_EXIT_GAP {
            self.hints.insert(cpu.pc, hint);
            let key = region.key;
            self.cache.retire(key);
        }
    }

    /// The block at the PC is hot. Returns true if the cache has changed.
    #[inline(never)]
    fn heat_up(&mut self, key: EntryKey, id: BlockId, blocks: &mut Blocks, cpu: &Cpu, bus: &mut Bus) -> bool {
        if matches!(self.policy, Policy::Background { after } if cpu.instructions < after) && blocks[id].heat < VERY_HOT
        {
            return false;
        }
        if let Some((compiling, wanted)) = self.in_flight {
            let background = self.tools.as_ref().and_then(|tools| tools.background.as_ref());
            let Some(result) = background.and_then(|background| background.results.try_recv().ok()) else {
                return false;
            };
            self.in_flight = None;
            return wanted && self.install(compiling, result, blocks, bus);
        }
        if self.cache.get(key).is_some() || self.refused.contains(&key) || cpu.pc >= SPECIAL_TARGETS {
            return false;
        }
        if let Err(error) = self.make_tools() {
            tracing::warn!("only the interpreter can run here: {error}");
            self.threshold = u32::MAX;
        }
        let plan = self.plan(id, blocks, cpu, bus);
        match self.tools.as_ref().filter(|_| !plan.blocks.is_empty()) {
            Some(Tools { background: Some(background), .. }) => {
                self.in_flight = background.plans.send(plan).ok().map(|()| (key, true));
                false
            }
            Some(Tools { isa, .. }) => {
                let result = compiler::compile(&**isa, &plan);
                self.install(key, result, blocks, bus)
            }
            None => false,
        }
    }

    fn make_tools(&mut self) -> Result<(), CompileError> {
        if self.tools.is_none() {
            let isa = compiler::host_isa().map_err(CompileError::Cranelift)?;
            let background = (self.policy.is_background()).then(|| Background::start(isa.clone())).transpose()?;
            self.tools = Some(Tools { trampoline: compiler::compile_trampoline(&*isa)?, isa, background });
        }
        Ok(())
    }

    fn plan(&self, entry: BlockId, blocks: &mut Blocks, cpu: &Cpu, bus: &Bus) -> Plan {
        let is_boundary = |address: u32| {
            let region = self.cache.get(EntryKey::new(address | 1, cpu.context, Mode::of(cpu).ltpsize));
            region.is_some_and(|region| region.compiled.instructions > WORTH_COPYING)
        };
        let planned = plan::gather_blocks(entry, blocks, cpu, &bus.memory, is_boundary);
        let addresses = Addresses {
            frame: std::ptr::from_ref(&*self.frame).addr(),
            links: self.cache.links_address(),
            shared_windows: bus.memory.shared_windows_address(),
        };
        Plan::new(planned, cpu, &self.hints, (self.cache.regions.len() as u32, self.cache.sites), addresses)
    }

    fn install(
        &mut self,
        key: EntryKey,
        result: Result<Compiled, CompileError>,
        blocks: &mut Blocks,
        bus: &mut Bus,
    ) -> bool {
        let compiled = match result {
            Ok(compiled) => compiled,
            Err(error) => {
                debug_assert!(matches!(error, CompileError::Memory(_)), "{error}");
                tracing::warn!("the code at {:#010x} stays with the interpreter: {error}", key.0 as u32 & !1);
                self.refused.insert(key);
                return false;
            }
        };
        blocks[compiled.blocks[0]].is_entry = true;
        if self.policy.is_background() {
            compiled.blocks.iter().for_each(|id| blocks[*id].cool_down());
        }
        if !self.cache.insert(key, compiled, &mut bus.memory) {
            self.clear(bus);
        }
        true
    }
}
