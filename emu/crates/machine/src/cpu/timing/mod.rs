//! Estimates how many cycles a Cortex-M55 or M85 takes, for `--cpu-timing`.
//!
//! The engines only write a `tape` of addresses. `replay` follows it afterwards, so the cycles are the same on all of
//! them. `pipeline` applies a core's table (`m55`, `m85`), `graph` remembers what it found, and `memory` and `branches`
//! add what changes from one run of a block to the next. `plan` keeps interrupts on time.

mod branches;
mod cache;
mod graph;
mod hooks;
mod known_lines;
mod ledger;
mod m55;
mod m85;
mod memory;
mod pipeline;
mod plan;
mod replay;
mod rules;
mod saved;
mod short_way;
pub(super) mod tape;
mod turns;
mod usage;
mod vector_usage;
mod zones;

use branches::{Prediction, Predictor};
use graph::{Graph, NodeId};
pub use ledger::{Cycles, InstructionCycles, Ledger, StallKind};
use memory::MemorySystem;
pub use memory::{CacheCounts, Maintenance, Reason};
use pipeline::Pipeline;
use plan::Plan;
pub use rules::Basis;
use rules::CoreRules;
pub use saved::TimingState;
use serde::{Deserialize, Serialize};
use tape::Tape;
pub(crate) use turns::Lap;
pub use zones::RegionAttributes;

use super::system::Security;
use super::{CoreConfig, CoreModel, ItState};
use crate::platform::MemorySpec;

/// What CCR and the MPU say, in the security state that is running.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Controls {
    pub caches_instructions: bool,
    pub caches_data: bool,
    pub caches_loops: bool,
    pub predicts_branches: bool,
    pub regions: Vec<RegionAttributes>,
}

/// What the PMU can count of the estimate.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Events {
    pub cycles: Cycles,
    pub caches: CacheCounts,
    pub branches: u64,
    pub missed_branches: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    /// The cycle at which the last instruction ended, and what the clock was set to then.
    now: u64,
    shown: u64,
    spent: Cycles,
    /// The cycles of exceptions, which the next instruction pays.
    owed: Cycles,
    /// How many exceptions had been taken and had returned when the last slice began.
    exceptions: (u64, u64),
    branches: u64,
    missed_branches: u64,
    /// The address with which the next load may contend for a bank.
    last_access: u32,
    predictor: Predictor,
    plan: Plan,
}

impl State {
    #[inline(always)]
    fn spend(&mut self, cycles: Cycles) {
        self.spent += cycles;
        self.now += cycles.total();
    }
}

pub struct Timing {
    core: &'static CoreRules,
    state: State,
    memory: MemorySystem,
    /// The security state whose controls `memory` has, unless they may have changed.
    controls_of: Option<Security>,
    /// As those controls have it.
    prediction: Prediction,
    /// The cycle of the next event, as it was when the slice began.
    event: u64,
    tape: Tape,
    /// The instruction count up to which the tape has been followed.
    replayed: u64,
    graph: Graph,
    /// The next instruction: its node, and its index there.
    node: NodeId,
    index: u32,
    /// In place of those, where the core is and in what state, while the graph has no node for that.
    detached: Option<((u32, ItState), Pipeline)>,
    ledger: Option<Ledger>,
}

impl Timing {
    fn new(config: &CoreConfig, memories: &[MemorySpec]) -> Self {
        let core = if config.model == CoreModel::CortexM85 { &m85::RULES } else { &m55::RULES };
        Self {
            core,
            state: State::default(),
            memory: MemorySystem::new(core, config, memories),
            controls_of: None,
            event: 0,
            prediction: Prediction::Absent,
            tape: Tape::default(),
            replayed: 0,
            graph: Graph::new(core, config.extensions),
            node: 0,
            index: 0,
            detached: Some(((0, ItState(0)), Pipeline::EMPTY)),
            ledger: None,
        }
    }

    /// The cycles of all instructions so far. Sleep is not among them.
    pub fn cycles(&self) -> Cycles {
        self.state.spent
    }

    pub fn events(&self) -> Events {
        let State { spent, branches, missed_branches, .. } = self.state;
        Events { cycles: spent, caches: self.memory.state.counts, branches, missed_branches }
    }

    /// Where the cycles have gone since the flow began to be recorded.
    pub fn ledger(&self) -> Option<Ledger> {
        let mut ledger = self.ledger.clone()?;
        ledger.settle(&self.graph.decoded);
        Some(ledger)
    }

    fn weigh_ledger(&mut self, weight: u64) {
        if let Some(ledger) = &mut self.ledger {
            ledger.weight = weight;
        }
    }

    fn place(&self) -> ((u32, ItState), Pipeline) {
        let in_graph = || (self.graph.position(self.node, self.index), self.graph.pipeline_at(self.node, self.index));
        self.detached.clone().unwrap_or_else(in_graph)
    }

    fn clear_graph(&mut self) {
        self.detached = Some(self.place());
        if let Some(ledger) = &mut self.ledger {
            ledger.settle(&self.graph.decoded);
        }
        self.graph.clear();
    }
}

/// A core's estimate, if it makes one. A copy of a core runs ahead of the real one, so it makes none.
#[derive(Default)]
pub struct TimingSlot(pub(crate) Option<Box<Timing>>);

impl TimingSlot {
    #[inline(always)]
    pub fn get(&self) -> Option<&Timing> {
        self.0.as_deref()
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    pub(super) fn tape(&self) -> Option<&Tape> {
        self.get().map(|timing| &timing.tape)
    }

    pub(crate) fn keep_ledger(&mut self) {
        if let Some(timing) = &mut self.0 {
            timing.ledger = Some(Ledger::default());
            timing.weigh_ledger(1);
        }
    }

    /// The cycles of each instruction since [`Self::forget_slice`], if there is a ledger.
    pub(crate) fn slice_cycles(&self) -> Option<&[Cycles]> {
        Some(&self.get()?.ledger.as_ref()?.slice)
    }

    pub(crate) fn forget_slice(&mut self) {
        if let Some(ledger) = self.0.as_mut().and_then(|timing| timing.ledger.as_mut()) {
            ledger.slice.clear();
        }
    }
}

impl Clone for TimingSlot {
    fn clone(&self) -> Self {
        Self(None)
    }
}
