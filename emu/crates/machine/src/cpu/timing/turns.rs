//! Counts the turns of an idle loop without running them. It leaves the estimate exactly as running them would.

use super::graph::NodeId;
use super::{Cycles, Events, Predictor, Timing};
use crate::cpu::Cpu;

/// All that decides what the next instructions cost, if they fill no cache line.
#[derive(PartialEq)]
struct Conditions {
    place: (NodeId, u32),
    predictor: Predictor,
    last_access: u32,
    memory: [u64; 5],
}

/// A stretch of instructions that is being measured.
pub struct Lap {
    conditions: Conditions,
    events: Events,
    /// Its cycles before each instruction, and after the last.
    times: Vec<u64>,
}

impl Timing {
    fn conditions(&self) -> Conditions {
        Conditions {
            place: (self.node, self.index),
            predictor: self.state.predictor.clone(),
            last_access: self.state.last_access,
            memory: self.memory.state.conditions(self.state.now),
        }
    }
}

impl Lap {
    pub fn start(timing: &Timing) -> Self {
        Self { conditions: timing.conditions(), events: timing.events(), times: vec![0] }
    }

    /// One more instruction has run.
    pub fn note_step(&mut self, timing: &Timing) {
        self.times.push((timing.cycles() - self.events.cycles).total());
    }

    pub fn instructions(&self) -> u64 {
        self.times.len() as u64 - 1
    }

    pub fn cycles(&self) -> u64 {
        self.times[self.times.len() - 1]
    }

    /// How many more such laps end before the cycle `until` and the next event, if they will all cost the same.
    pub fn repeats_before(&self, until: u64, timing: &Timing) -> Option<u64> {
        let left = until.min(timing.state.plan.due()).saturating_sub(timing.state.now + 1);
        let is_steady = timing.conditions() == self.conditions && timing.state.plan.due() == timing.event;
        left.checked_div(self.cycles()).filter(|_| is_steady)
    }
}

impl Cpu {
    /// `laps` are to go by. The first must then be run, and stands for all in a profile.
    pub(crate) fn begin_laps(&mut self, lap: &Lap, laps: u64) {
        let Some(timing) = &mut self.timing.0 else { return };
        let start = self.clock.instructions;
        let state = &mut timing.state;
        while state.plan.look_at < start + laps * lap.instructions() {
            let (whole, rest) = num_integer::div_rem(state.plan.look_at - start, lap.instructions());
            let elapsed = whole * lap.cycles() + lap.times[rest as usize];
            state.plan.renew(state.plan.look_at, state.spent.total() + elapsed, state.now + elapsed, timing.event);
        }
        timing.weigh_ledger(laps);
    }

    /// The first lap has been run. Lets the `further` ones go by.
    pub(crate) fn skip_laps(&mut self, lap: &Lap, further: u64) {
        let Some(timing) = &mut self.timing.0 else { return };
        timing.weigh_ledger(1);
        // Two equal laps have passed since the start.
        let (start, now) = (lap.events, timing.events());
        let further_of = |start: u64, now: u64| (now - start) / 2 * further;
        let state = &mut timing.state;
        timing.memory.state.postpone(state.now, further * lap.cycles());
        state.spend(Cycles::from_parts((now.cycles - start.cycles).parts().map(|part| further_of(0, part))));
        state.branches += further_of(start.branches, now.branches);
        state.missed_branches += further_of(start.missed_branches, now.missed_branches);
        let counts = &mut timing.memory.state.counts;
        counts.data_accesses += further_of(start.caches.data_accesses, now.caches.data_accesses);
        counts.data_read_misses += further_of(start.caches.data_read_misses, now.caches.data_read_misses);
        self.clock.instructions += further * lap.instructions();
        timing.replayed = self.clock.instructions;
        state.shown = state.now;
        self.clock.set_cycles(state.now);
    }
}
