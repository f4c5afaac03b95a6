//! Adds up whole nodes in which every line and every access has a known price. Nearly all of a run goes this way, so its
//! loop calls nothing and changes nothing but the predictor.

use super::Timing;
use super::branches::Prediction;
use super::graph::{Node, NodeId, Outcome, Wait};
use super::known_lines::{KnownLines, Price};
use super::ledger::Cycles;
use super::tape::{Slot, TAPE_SLOTS};

/// Three counts that one addition sums. None of those of a whole tape overflows.
#[derive(Clone, Copy, Default)]
pub struct Triple(u64);

impl Triple {
    const BITS: u32 = 21;

    pub const fn new([first, second, third]: [u64; 3]) -> Self {
        Self(first | second << Self::BITS | third << (2 * Self::BITS))
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    #[inline(always)]
    pub fn parts(self) -> [u64; 3] {
        [0, 1, 2].map(|index| (self.0 >> (index * Self::BITS)) % (1 << Self::BITS))
    }
}

// An instruction takes fewer than 256 cycles of each kind.
const _: () = assert!(256 * TAPE_SLOTS <= 1 << Triple::BITS);

impl Wait {
    #[inline(always)]
    pub fn look_up(&self, known: &KnownLines, operand: u32) -> Option<Price> {
        known.look_up(self.port, operand, operand.wrapping_add(self.last_word) & self.key_mask)
    }

    /// The cycle that it loses if it needs the same bank as the `last` access, whose place it then takes.
    #[inline(always)]
    pub fn conflict(&self, operand: u32, last: &mut u32, bank_bits: u32) -> u64 {
        let last = std::mem::replace(last, operand.wrapping_add(self.last_beat.into()));
        u64::from(self.contends & ((last ^ operand) & bank_bits == 0))
    }

    /// `slots` start with that after the node's last instruction.
    #[inline(always)]
    pub fn operand(&self, slots: &[Slot; 256]) -> u32 {
        slots[usize::from(self.back)].operand.get()
    }
}

/// The node's last instruction has run, but where it went on has yet to be found in the graph.
pub struct OpenEdge {
    pub target: u32,
    pub outcome: Outcome,
}

impl Timing {
    /// Goes on until a node needs the long way, or leaves by an edge that it does not have. Gives the slot there.
    #[inline]
    pub(super) fn replay_nodes(&mut self, slot: usize, last: usize) -> (usize, Option<OpenEdge>) {
        // Each has a loop of its own.
        match self.prediction {
            Prediction::Absent => self.add_up(slot, last, || Prediction::Absent),
            Prediction::Off => self.add_up(slot, last, || Prediction::Off),
            Prediction::On => self.add_up(slot, last, || Prediction::On),
        }
    }

    #[inline(never)]
    fn add_up(
        &mut self,
        mut slot: usize,
        last: usize,
        prediction: impl Fn() -> Prediction,
    ) -> (usize, Option<OpenEdge>) {
        let Self { core, state, memory, tape, graph, .. } = self;
        let (nodes, known, bank_bits) = (graph.nodes.as_slice(), &memory.known, core.bank_bits);
        let mut id: NodeId = self.node;
        let (mut of_nodes, mut of_branches, mut fetch, mut data) =
            (Triple::default(), Triple::default(), 0u64, Price::default());
        let open_edge = 'nodes: loop {
            let node: &Node = &nodes[id as usize];
            let after = slot.wrapping_sub(node.length as usize);
            if node.fetch_epoch != known.fetch_epoch || (after as isize) < last as isize {
                break None;
            }
            let slots = tape.slots_from(after);
            let mut price = data;
            for wait in &node.accesses {
                let Some(own) = wait.look_up(known, wait.operand(slots)) else { break 'nodes None };
                price = price.plus(own);
            }
            for wait in &node.contenders {
                price =
                    price.plus(Price::of_cycles(wait.conflict(wait.operand(slots), &mut state.last_access, bank_bits)));
            }
            (slot, data, of_nodes, fetch) = (after, price, of_nodes.plus(node.cost), fetch.wrapping_add(node.fetch));

            // With a branch for each way on, the host runs ahead of the tape.
            let mut outcome_if = |is_taken, target| {
                let is_missed = state.predictor.misses(prediction(), &memory.controls, core, node, target, is_taken);
                Outcome { is_taken, is_missed }
            };
            let target = slots[0].pc.get();
            if target == node.end || node.runs_on {
                let outcome = outcome_if(false, node.end);
                of_branches = of_branches.plus(node.edge(outcome).cost);
                if node.edge(outcome).target != node.end {
                    break Some(OpenEdge { target: node.end, outcome });
                }
                id = node.edge(outcome).node;
            } else {
                let outcome = outcome_if(true, target);
                of_branches = of_branches.plus(node.edge(outcome).cost);
                if node.edge(outcome).target != target {
                    break Some(OpenEdge { target, outcome });
                }
                id = node.edge(outcome).node;
            }
        };
        let ([issue, dependency, branches], [branch, missed_branches, _]) = (of_nodes.parts(), of_branches.parts());
        state.spend(Cycles { issue, dependency, branch, fetch, data: data.cycles() });
        state.branches += branches;
        state.missed_branches += missed_branches;
        memory.state.counts.data_accesses += data.hits();
        self.node = id;
        (slot, open_edge)
    }
}
