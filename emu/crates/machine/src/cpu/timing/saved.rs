//! The estimate's state as plain data. `crate::state` has the rules for it.

use serde::{Deserialize, Serialize};

use super::memory::MemoryState;
use super::pipeline::Pipeline;
use super::{State, Timing};
use crate::clock::END_OF_TIME;
use crate::cpu::ItState;
use crate::{BadState, Clock, ensure};

#[derive(Clone, Serialize, Deserialize)]
pub struct TimingState {
    state: State,
    memory: MemoryState,
    /// Where the pipeline expects the next instruction.
    pc: u32,
    it: u8,
    pipeline: Pipeline,
}

impl Timing {
    pub(in crate::cpu) fn save(&self) -> TimingState {
        let ((pc, it), pipeline) = self.place();
        TimingState { state: self.state.clone(), memory: self.memory.state.clone(), pc, it: it.0, pipeline }
    }

    /// The estimate starts here, with cold caches. `exceptions` are the core's counts.
    pub(super) fn restart(&mut self, clock: &Clock, exceptions: (u64, u64)) {
        self.clear_graph();
        self.detached = Some(((0, ItState(0)), Pipeline::EMPTY));
        self.controls_of = None;
        self.replayed = clock.instructions;
        self.state = State { now: clock.cycles(), shown: clock.cycles(), exceptions, ..State::default() };
        self.memory.restart();
    }

    /// A state that was saved with no estimate starts one.
    pub(in crate::cpu) fn load(
        &mut self,
        saved: Option<&TimingState>,
        clock: &Clock,
        exceptions: (u64, u64),
    ) -> Result<(), BadState> {
        self.restart(clock, exceptions);
        let Some(TimingState { state, memory, pc, it, pipeline }) = saved else { return Ok(()) };
        let counts =
            [state.spent.parts(), state.owed.parts(), [state.now, state.branches, state.missed_branches, 0, 0]];
        let is_in_time = counts.as_flattened().iter().all(|count| *count <= END_OF_TIME)
            && state.spent.total() <= state.now
            && state.shown <= state.now.min(clock.cycles())
            && state.plan.is_possible(clock.instructions, state.spent.total());
        let is_recent = |seen: u64, count: u64| count.checked_sub(seen).is_some_and(|unseen| unseen < 1 << 32);
        let has_exceptions = is_recent(state.exceptions.0, exceptions.0) && is_recent(state.exceptions.1, exceptions.1);
        ensure(is_in_time && has_exceptions, "the estimate of cycles")?;
        ensure(pipeline.is_possible() && state.predictor.is_possible(), "the state of the pipeline")?;
        ensure(memory.fits(&self.memory.state), "the state of the caches")?;
        self.state = state.clone();
        self.memory.state = memory.clone();
        self.detached = Some(((*pc, ItState(*it)), pipeline.clone()));
        Ok(())
    }
}
