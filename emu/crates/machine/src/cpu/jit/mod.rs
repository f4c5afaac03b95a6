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
use native::{DispatchState, HostCode};
use plan::{Addresses, Plan};
use region::{Compiled, EntryKey, ExitReason, Hint, Mode, RegionExit};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::{BlockId, Blocks};
use super::interp::{self, SPECIAL_TARGETS};
use super::{Cpu, Trap};
use crate::bus::Bus;
use crate::identity::Identity;

/// How many times a block is interpreted before a region is compiled from it.
pub const HOT: u32 = 800;
/// A loop that has turned this often is worth compiling however short the run has been.
const VERY_HOT: u32 = 50_000;
/// A region ends where another of more instructions than this begins, rather than copy it.
const WORTH_COPYING: usize = 48;
/// An exit that is taken this often, at least once in `FREQUENT_EXIT_GAP` instructions, gets its region recompiled.
const FREQUENT_EXIT: u32 = 256;
const FREQUENT_EXIT_GAP: u64 = 1000;
/// Blocks this near the deadline are interpreted because no region fits, which says nothing of their heat.
const NEAR_DEADLINE: u64 = 64;

/// When to compile. A block is hot once it has been interpreted `hot` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// On another thread: very hot code, and hot code once the core has run `after` instructions.
    Background { hot: u32, after: u64 },
    /// For tests: hot code, at once.
    Immediate { hot: u32 },
}

impl Policy {
    fn is_background(self) -> bool {
        matches!(self, Self::Background { .. })
    }
}

/// What is made only when the first region gets hot, so that short runs pay nothing.
struct Tools {
    isa: Arc<dyn TargetIsa>,
    trampoline: HostCode,
    background: Option<Background>,
    /// Identifies the memory that all regions are compiled for.
    memory: Identity,
}

/// The region that the compiler's thread is working on.
#[derive(Clone, Copy)]
struct InFlight {
    key: EntryKey,
    /// The cache has been cleared since it was planned, so its code, block ids and site numbers may all be wrong.
    stale: bool,
}

/// What the compiler has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    /// Regions that went into the cache.
    pub installed: u64,
    /// Regions that were stale by the time they were compiled.
    pub discarded: u64,
    /// Instructions that ran inside regions.
    pub instructions: u64,
}

pub struct Jit {
    policy: Policy,
    threshold: u32,
    tools: Option<Tools>,
    cache: Cache,
    frame: Box<DispatchState>,
    hints: FxHashMap<u32, Hint>,
    /// Entries that could not be compiled.
    refused: FxHashSet<EntryKey>,
    in_flight: Option<InFlight>,
    /// The generation of the blocks that the regions were made from.
    generation: u64,
    /// The flow that the regions record to. They hold addresses in it, so they run with no other.
    flow: Option<Identity>,
    pub statistics: Statistics,
}

/// The key of a region that could start here.
#[inline(always)]
fn entry_key(cpu: &Cpu) -> Option<EntryKey> {
    let mode = Mode::of(cpu);
    if cpu.it.is_active() || mode.vpt != 0 || cpu.strict {
        return None;
    }
    Some(EntryKey::new(cpu.pc | 1, cpu.context, mode.ltpsize))
}

impl Jit {
    pub fn new(policy: Policy) -> Self {
        let (Policy::Background { hot, .. } | Policy::Immediate { hot }) = policy;
        Self {
            policy,
            threshold: hot,
            tools: None,
            cache: Cache::default(),
            frame: Box::default(),
            hints: FxHashMap::default(),
            refused: FxHashSet::default(),
            in_flight: None,
            generation: 0,
            flow: None,
            statistics: Statistics::default(),
        }
    }

    /// Runs to the deadline or a trap. Panics if `bus` is not the one that the code was compiled for.
    pub fn run(&mut self, blocks: &mut Blocks, cpu: &mut Cpu, bus: &mut Bus) -> Result<(), Trap> {
        if let Some(tools) = &self.tools {
            assert_eq!(tools.memory, bus.memory.identity(), "the code is for another memory");
        }
        if self.flow != cpu.flow.identity() {
            self.clear(bus);
            self.flow = cpu.flow.identity();
        }
        self.follow_blocks(blocks, bus);
        self.cache.follow_protection(cpu.system.protection_epoch);
        while cpu.clock.instructions < cpu.deadline {
            let mut key = entry_key(cpu);
            let before = cpu.clock.instructions;
            if let Some(exit) = key.and_then(|key| self.enter(key, cpu, bus)) {
                let may_enter_again = self.take_exit(exit, cpu, bus);
                self.statistics.instructions += cpu.clock.instructions - before;
                if may_enter_again? {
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
            if cpu.deadline - cpu.clock.instructions > NEAR_DEADLINE {
                block.heat = block.heat.saturating_add(1);
            }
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
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.stale = true;
        }
    }

    /// Runs the region at `key`, if it is linked. Returns `None` if it is not, or else the number of the exit taken.
    #[allow(unsafe_code)]
    #[inline(always)]
    fn enter(&mut self, key: EntryKey, cpu: &mut Cpu, bus: &mut Bus) -> Option<u64> {
        let code = self.cache.linked_code(key)?;
        let tools = self.tools.as_ref()?;
        // SAFETY: the cache links only regions that it owns, and unlinks them before it drops them or their site
        // windows. `plan` gave each this frame and this link table, which never move. `run` has checked that the
        // memory and the flow are those that they were compiled for.
        Some(unsafe { native::enter(&tools.trampoline, code, &mut self.frame, cpu, bus) })
    }

    /// Completes the core's state after an exit. Returns false if the interpreter must run the next instruction.
    fn take_exit(&mut self, number: u64, cpu: &mut Cpu, bus: &mut Bus) -> Result<bool, Trap> {
        let region = (number >> 32) as usize;
        let index = number as u32 as usize;
        let RegionExit { cause, pc, it, uncounted } = self.cache.regions[region].compiled.exits[index];
        if cause == ExitReason::Routine {
            self.cache.follow_protection(cpu.system.protection_epoch);
            return self.frame.trap.take().map_or(Ok(true), Err);
        }
        cpu.pc = pc;
        cpu.it = it;
        cpu.clock.instructions = self.frame.deadline.wrapping_add_signed(i64::from(uncounted) - self.frame.remaining);
        let address = self.frame.address;
        let (resolved, hint) = match cause {
            ExitReason::Edge | ExitReason::Routine => return Ok(true),
            ExitReason::Interpret => return Ok(cpu.clock.instructions >= cpu.deadline),
            ExitReason::Indirect(kind) => {
                cpu.branch_indirect(address, kind);
                cpu.retire(it);
                return Ok(true);
            }
            ExitReason::Window { site, direction, size } => {
                if !bus.memory.is_direct(cpu.context, direction, address, size as usize) {
                    cpu.open_window(bus, address, direction);
                }
                let opened =
                    site.is_some_and(|site| bus.memory.open_site(site as usize, cpu.context, direction, address, size));
                (opened, if opened { Hint::SharedWindow } else { Hint::Routine })
            }
            ExitReason::FpMode if !self.hints.contains_key(&pc) => (false, Hint::TrackInexact),
            ExitReason::FpMode | ExitReason::Operands => (false, Hint::Routine),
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
        let elapsed = cpu.clock.instructions.saturating_sub(count.since);
        *count = ExitCount { taken: 0, since: cpu.clock.instructions };
        if elapsed < u64::from(FREQUENT_EXIT) * FREQUENT_EXIT_GAP {
            self.hints.insert(cpu.pc, hint);
            let key = region.key;
            self.cache.retire(key);
        }
    }

    /// The block at the PC is hot. Returns true if the cache has changed.
    #[inline(never)]
    fn heat_up(&mut self, key: EntryKey, id: BlockId, blocks: &mut Blocks, cpu: &Cpu, bus: &mut Bus) -> bool {
        let is_early = matches!(self.policy, Policy::Background { after, .. } if cpu.clock.instructions < after);
        if is_early && blocks[id].heat < VERY_HOT {
            return false;
        }
        if let Some(in_flight) = self.in_flight {
            return self.collect(in_flight, blocks, bus);
        }
        if self.cache.get(key).is_some() || self.refused.contains(&key) || cpu.pc >= SPECIAL_TARGETS {
            return false;
        }
        if let Err(error) = self.make_tools(bus) {
            tracing::warn!("only the interpreter can run here: {error}");
            self.threshold = u32::MAX;
        }
        let plan = self.plan(id, blocks, cpu, bus);
        if plan.blocks.is_empty() {
            return false;
        }
        let Some(tools) = &self.tools else { return false };
        if let Some(background) = &tools.background {
            if background.plans.send(plan).is_ok() {
                self.in_flight = Some(InFlight { key, stale: false });
            }
            return false;
        }
        let result = compiler::compile(&*tools.isa, &plan);
        self.install(key, result, blocks, bus)
    }

    fn background(&self) -> Option<&Background> {
        self.tools.as_ref()?.background.as_ref()
    }

    /// Takes the region from the compiler's thread, if it is ready. Returns true if the cache has changed.
    fn collect(&mut self, in_flight: InFlight, blocks: &mut Blocks, bus: &mut Bus) -> bool {
        let Some(background) = self.background() else { return false };
        let Ok(result) = background.results.try_recv() else { return false };
        self.in_flight = None;
        if in_flight.stale {
            self.statistics.discarded += 1;
            return false;
        }
        self.install(in_flight.key, result, blocks, bus)
    }

    /// Waits until the region in flight is compiled, and leaves it to be collected. Returns false if there is none.
    #[cfg(test)]
    pub fn wait_for_compiler(&self) -> bool {
        if self.in_flight.is_none() {
            return false;
        }
        let background = self.background().expect("only the compiler's thread has regions in flight");
        let mut select = crossbeam::channel::Select::new();
        select.recv(&background.results);
        select.ready();
        assert!(!background.results.is_empty(), "the compiler's thread has died");
        true
    }

    fn make_tools(&mut self, bus: &Bus) -> Result<(), CompileError> {
        if self.tools.is_some() {
            return Ok(());
        }
        let isa = compiler::host_isa().map_err(CompileError::Cranelift)?;
        let background = if self.policy.is_background() { Some(Background::start(isa.clone())?) } else { None };
        let trampoline = compiler::compile_trampoline(&*isa)?;
        self.tools = Some(Tools { isa, trampoline, background, memory: bus.memory.identity() });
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
            for id in &compiled.blocks {
                blocks[*id].cool_down();
            }
        }
        if self.cache.insert(key, compiled, &mut bus.memory) {
            self.statistics.installed += 1;
        } else {
            self.clear(bus);
        }
        true
    }
}
