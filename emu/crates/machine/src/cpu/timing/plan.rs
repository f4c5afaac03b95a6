//! When to look at the time.
//!
//! Engines count instructions, and their cycles are known only afterwards. So the core nears an event in ever shorter
//! steps, each a small share of what is left at the recent pace, and takes it at the first look that finds it due.
//! The looks depend on the guest alone. A debugger's pause between two of them makes none.

use serde::{Deserialize, Serialize};

use super::tape::TAPE_SLOTS;
use crate::clock::END_OF_TIME;

/// The least that the pace is taken to be.
const LEAST_PACE: u64 = 3;
/// A timer loses no period as long as instructions take no more cycles than this, however suddenly they slow down.
const SLOWEST_PACE: u64 = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The instruction count of the next look.
    pub look_at: u64,
    /// The cycle of the next event, and how far off that was when it came in sight.
    due: u64,
    span: u64,
    /// The instructions that had run at the last look, and their cycles.
    looked_at: (u64, u64),
    /// The most cycles that an instruction is expected to take on average.
    pace: u64,
}

impl Plan {
    pub fn is_possible(&self, instructions: u64, busy: u64) -> bool {
        self.look_at <= instructions + TAPE_SLOTS
            && self.looked_at.0 <= instructions
            && self.looked_at.1 <= busy
            && [self.pace, self.span, self.due].iter().all(|cycles| *cycles <= 2 * END_OF_TIME)
    }

    /// Whether the plan has run out, or no longer holds for the next event.
    pub fn is_over(&self, instructions: u64, cycles: u64, event: u64) -> bool {
        instructions >= self.look_at || cycles >= self.due || event < self.due
    }

    /// `busy` counts the cycles of all instructions so far.
    pub fn renew(&mut self, instructions: u64, busy: u64, now: u64, due: u64) {
        let (earlier_instructions, earlier_busy) = std::mem::replace(&mut self.looked_at, (instructions, busy));
        if instructions > earlier_instructions {
            let twice_recent = (2 * (busy - earlier_busy)).div_ceil(instructions - earlier_instructions);
            self.pace = twice_recent.max(self.pace - self.pace.div_ceil(4));
        }
        let left = due.saturating_sub(now);
        if std::mem::replace(&mut self.due, due) != due {
            self.span = left;
        }
        self.look_at = instructions + self.steps_within(left).min((left + self.span) / SLOWEST_PACE + 1);
    }

    pub fn due(&self) -> u64 {
        self.due
    }

    /// How many instructions can run with little risk of taking more than `cycles`.
    pub fn steps_within(&self, cycles: u64) -> u64 {
        (cycles / self.pace.max(LEAST_PACE)).clamp(1, TAPE_SLOTS)
    }

    /// What the clock is to show at `now`. Between looks it stops short of the event, so that no pause finds it due.
    pub fn shown(&self, instructions: u64, now: u64) -> u64 {
        if instructions < self.look_at { now.min(self.due.saturating_sub(1)) } else { now }
    }

    /// The guest is about to see the time, so an event that is due must not wait. Returns whether there is one.
    pub fn look_early(&mut self, instructions: u64, now: u64) -> bool {
        if now >= self.due {
            self.look_at = instructions;
        }
        now >= self.due
    }
}
