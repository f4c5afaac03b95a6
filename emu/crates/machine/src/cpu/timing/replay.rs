//! Follows the tape through the graph, and adds the cycles up.
//!
//! This is the long way, for all that `short_way` cannot take, and for a profile. Both give the same.

use super::Timing;
use super::branches::BranchKind;
use super::graph::{Awaited, Outcome, Wait};
use super::ledger::{Cycles, Ledger};
use super::memory::MemorySystem;
use super::short_way::OpenEdge;
use super::tape::SKIPPED;
use crate::bus::Memory;

impl Wait {
    /// What it costs at `now`, whether or not its price is known.
    #[inline(always)]
    pub fn cost(&self, operand: u32, now: u64, system: &mut MemorySystem, ledger: Option<&mut Ledger>) -> u64 {
        let (stall, data_address) = match self.awaited {
            Awaited::Line(line) => (system.fetch(line, now), None),
            Awaited::Memory(_) if operand == SKIPPED => return 0,
            Awaited::Memory(transfer) => (system.access(operand, transfer, now), Some(operand)),
            Awaited::Quotient { bits_per_cycle } => {
                let bits = (operand as i32).clamp(0, 32) as u32;
                return bits.div_ceil(bits_per_cycle).into();
            }
        };
        if let Some(ledger) = ledger {
            ledger.note_stall(stall, data_address);
        }
        stall.cycles
    }

    #[inline(always)]
    fn by_cause(&self, cycles: u64) -> Cycles {
        match self.awaited {
            Awaited::Line(_) => Cycles { fetch: cycles, ..Cycles::default() },
            Awaited::Memory(_) => Cycles { data: cycles, ..Cycles::default() },
            Awaited::Quotient { .. } => Cycles { issue: cycles, ..Cycles::default() },
        }
    }
}

impl Timing {
    /// Accounts for the instructions up to the count `end`, after which the core is at `pc`.
    pub(super) fn replay(&mut self, end: u64, pc: u32, memory: &mut Memory) {
        // Slots count down, so `slot` is that of the next instruction and `last` that of the first which has not run.
        let mut slot = self.tape.end.saturating_sub(self.replayed) as usize;
        let last = self.tape.end.saturating_sub(end) as usize;
        self.replayed = end;
        self.tape.slot(last).pc.set(pc);
        // Only the long way pays what is owed, and starts inside a node.
        while slot > last {
            slot = self.replay_part(slot, last, memory);
            while slot > last && self.ledger.is_none() {
                let open_edge;
                (slot, open_edge) = self.replay_nodes(slot, last);
                let Some(OpenEdge { target, outcome }) = open_edge else { break };
                self.node = self.graph.follow(self.node, target, outcome, memory);
            }
        }
    }

    /// Goes to the end of the node or of the tape. Returns the slot there.
    fn replay_part(&mut self, slot: usize, last: usize, memory: &mut Memory) -> usize {
        let Self { core, state, memory: system, tape, graph, ledger, .. } = self;
        let node = &graph.nodes[self.node as usize];
        let (first, length) = (self.index as usize, node.length as usize);
        if length == 0 {
            // The code has run, but has since been unmapped.
            let cycles = Cycles { issue: 1, ..Cycles::default() };
            state.spend(cycles);
            if let Some(ledger) = ledger {
                ledger.slice.push(cycles);
            }
            return slot - 1;
        }
        let count = (length - first).min(slot - last);
        let steps = &graph.steps[node.first_step as usize + first..][..=count];
        let (start, end) = (&steps[0], &steps[count]);
        let mut spent = std::mem::take(&mut state.owed);
        if let Some(ledger) = ledger {
            ledger.slice.extend(steps.array_windows().map(|[step, next]| next.before() - step.before()));
            ledger.add_to_recent(count, spent);
        }

        let start_time = start.before().total();
        let mut now = state.now + spent.total();
        for wait in &graph.waits[start.first_wait as usize..end.first_wait as usize] {
            let position = length - usize::from(wait.back) - first;
            let operand =
                if let Awaited::Line(line) = wait.awaited { line } else { tape.slot(slot - position).operand.get() };
            let mut cycles =
                if wait.meets_others { wait.conflict(operand, &mut state.last_access, core.bank_bits) } else { 0 };
            match wait.look_up(&system.known, operand) {
                // A ledger must learn the reason for a stall.
                Some(price) if ledger.is_none() || price.cycles() == 0 => {
                    system.state.counts.data_accesses += price.hits();
                    cycles += price.cycles();
                }
                _ => {
                    let time = now + cycles + u64::from(wait.time) - start_time;
                    cycles += wait.cost(operand, time, system, ledger.as_mut());
                }
            }
            if cycles > 0 {
                now += cycles;
                spent += wait.by_cause(cycles);
                if let Some(ledger) = ledger {
                    ledger.add_to_recent(count - position, wait.by_cause(cycles));
                }
            }
        }
        spent += end.before() - start.before();
        state.spend(spent);

        let first_decoded = node.first_decoded as usize + first;
        self.index += count as u32;
        if first + count == length {
            let target = if node.runs_on { node.end } else { tape.slot(slot - count).pc.get() };
            self.leave(target, memory);
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.book_recent(count, first_decoded);
        }
        slot - count
    }

    /// The last instruction of the node has gone on at `target`.
    #[inline]
    fn leave(&mut self, target: u32, memory: &mut Memory) {
        let node = &self.graph.nodes[self.node as usize];
        let (controls, is_taken) = (&self.memory.controls, target != node.end);
        let is_missed = self.state.predictor.misses(self.prediction, controls, self.core, node, target, is_taken);
        let outcome = Outcome { is_taken, is_missed };
        let edge = node.edge(outcome);
        let bubbles = Cycles { branch: edge.bubbles().into(), ..Cycles::default() };
        self.state.branches += u64::from(node.branch != BranchKind::None);
        self.state.missed_branches += u64::from(is_missed);
        self.state.spend(bubbles);
        if let Some(ledger) = &mut self.ledger {
            ledger.add_to_recent(1, bubbles);
            if is_missed {
                ledger.note_missed_branch(node.branch, controls, bubbles.branch);
            }
        }
        self.node =
            if edge.target == target { edge.node } else { self.graph.follow(self.node, target, outcome, memory) };
        self.index = 0;
    }
}
