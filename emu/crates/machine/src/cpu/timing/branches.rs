//! Which branches a core foresees.
//!
//! Arm does not describe the Cortex-M85's predictor, so this is a plain one: a two-bit counter for each conditional
//! branch, the last target of each indirect one, and no mistake about a return.

use emu_isa::{Condition, Insn, Op, Reg};
use serde::{Deserialize, Serialize};

use super::Controls;
use super::graph::Node;
use super::rules::{Class, CoreRules};

const COUNTERS: usize = 1024;
/// Serde takes no longer array.
const ROW: usize = 32;
const TARGETS: usize = 32;
const WEAKLY_NOT_TAKEN: u8 = 1;
const STRONGLY_TAKEN: u8 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BranchKind {
    /// The block ends for another reason.
    None,
    Conditional,
    /// A direct branch, a call or a return.
    Certain,
    Indirect,
    LoopEnd,
}

impl BranchKind {
    pub fn of(insn: &Insn, class: Class) -> Self {
        let kind = match (class, insn.op) {
            (Class::LoopEnd, _) => return Self::LoopEnd,
            (Class::ConditionalBranch | Class::CompareAndBranch, _) | (_, Op::LoopStart { skip: Some(_), .. }) => {
                Self::Conditional
            }
            (Class::Branch | Class::Call | Class::Return, _) => Self::Certain,
            (Class::LoadPc, Op::LoadMultiple { n: Reg::SP, .. }) => Self::Certain,
            (Class::LoadPc, Op::LoadPc { address }) if address.base == Reg::SP => Self::Certain,
            (Class::LoadPc | Class::IndirectBranch | Class::TableBranch, _) => Self::Indirect,
            _ => return Self::None,
        };
        if insn.condition == Condition::ALWAYS { kind } else { Self::Conditional }
    }
}

#[derive(Clone, Copy)]
pub enum Prediction {
    /// The core has no predictor, so its table has the cost of every branch.
    Absent,
    /// Every branch that is taken is a surprise.
    Off,
    On,
}

impl Prediction {
    pub fn of(core: &CoreRules, controls: &Controls) -> Self {
        match (core.predicts_branches, controls.predicts_branches) {
            (false, _) => Self::Absent,
            (true, false) => Self::Off,
            (true, true) => Self::On,
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Predictor {
    counters: [[u8; ROW]; COUNTERS / ROW],
    targets: [u32; TARGETS],
    /// The address after the end of the low-overhead loop that the core knows.
    known_loop: u32,
}

impl Default for Predictor {
    fn default() -> Self {
        Self { counters: [[WEAKLY_NOT_TAKEN; ROW]; COUNTERS / ROW], targets: [0; TARGETS], known_loop: 0 }
    }
}

impl Predictor {
    pub fn is_possible(&self) -> bool {
        self.counters.as_flattened().iter().all(|counter| *counter <= STRONGLY_TAKEN)
    }

    pub fn forget_loop(&mut self) {
        self.known_loop = 0;
    }

    /// The branch that ends `node` has gone on at `target`. Returns whether that came as a surprise.
    #[inline(always)]
    pub fn misses(
        &mut self,
        prediction: Prediction,
        controls: &Controls,
        core: &CoreRules,
        node: &Node,
        target: u32,
        is_taken: bool,
    ) -> bool {
        let index = node.end as usize / 2;
        match (node.branch, prediction) {
            (BranchKind::LoopEnd, _) => {
                let is_known = self.known_loop == node.end && controls.caches_loops;
                self.known_loop = if is_taken || core.remembers_loops { node.end } else { 0 };
                is_taken && !is_known
            }
            (_, Prediction::Absent) => false,
            (_, Prediction::Off) => is_taken,
            (BranchKind::Conditional, Prediction::On) => {
                let counter = &mut self.counters[index % COUNTERS / ROW][index % ROW];
                let expects_taken = *counter > WEAKLY_NOT_TAKEN;
                *counter = if is_taken { STRONGLY_TAKEN.min(*counter + 1) } else { counter.saturating_sub(1) };
                expects_taken != is_taken
            }
            (BranchKind::Indirect, Prediction::On) => {
                std::mem::replace(&mut self.targets[index % TARGETS], target) != target
            }
            (BranchKind::None | BranchKind::Certain, Prediction::On) => false,
        }
    }
}
