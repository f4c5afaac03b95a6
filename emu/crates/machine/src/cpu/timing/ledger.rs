//! Where the cycles went: by cause in every run, and by instruction and address for a profile.

use std::collections::BTreeMap;

use emu_isa::Insn;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Controls;
use super::branches::BranchKind;
use super::graph::Decoded;
use super::memory::{Reason, Stall};
use super::rules::Basis;

/// Data stalls are kept for at most this many addresses.
const MAX_ADDRESSES: usize = 1 << 20;

/// Estimated cycles, by their cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycles {
    /// Instructions taking their turn, and waiting for a unit.
    pub issue: u64,
    /// Waiting for an earlier instruction's result.
    pub dependency: u64,
    /// Refilling the pipeline after branches, and entering and leaving exceptions.
    pub branch: u64,
    pub fetch: u64,
    pub data: u64,
}

impl Cycles {
    pub const CAUSES: [&str; 5] = ["issue", "dependency", "branch", "fetch", "data"];

    /// In the order of [`Self::CAUSES`].
    pub fn parts(self) -> [u64; 5] {
        [self.issue, self.dependency, self.branch, self.fetch, self.data]
    }

    #[inline]
    pub(super) fn from_parts([issue, dependency, branch, fetch, data]: [u64; 5]) -> Self {
        Self { issue, dependency, branch, fetch, data }
    }

    #[inline(always)]
    pub fn total(self) -> u64 {
        self.issue + self.dependency + self.branch + self.fetch + self.data
    }
}

impl std::ops::AddAssign for Cycles {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.issue += other.issue;
        self.dependency += other.dependency;
        self.branch += other.branch;
        self.fetch += other.fetch;
        self.data += other.data;
    }
}

impl std::ops::Sub for Cycles {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self {
            issue: self.issue - other.issue,
            dependency: self.dependency - other.dependency,
            branch: self.branch - other.branch,
            fetch: self.fetch - other.fetch,
            data: self.data - other.data,
        }
    }
}

impl std::ops::Mul<u64> for Cycles {
    type Output = Self;

    #[inline]
    fn mul(self, times: u64) -> Self {
        Self::from_parts(self.parts().map(|part| part * times))
    }
}

impl std::iter::Sum for Cycles {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum += part;
        }
        sum
    }
}

/// All the runs of the instruction at one address.
#[derive(Clone, Copy)]
pub struct InstructionCycles {
    pub insn: Insn,
    pub cycles: Cycles,
    /// Of its row in the core's table.
    pub basis: Basis,
}

/// Accesses that were slow for the same reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StallKind {
    /// Its index in the platform's list. Devices have none.
    pub memory: Option<usize>,
    pub reason: Reason,
    pub is_fetch: bool,
}

#[derive(Clone, Default)]
pub struct Ledger {
    /// By address. It lacks what is still in `booked`.
    pub instructions: BTreeMap<u32, InstructionCycles>,
    /// By the index of the instruction in the graph.
    booked: Vec<Cycles>,
    /// Of each instruction of the slice so far.
    pub(super) slice: Vec<Cycles>,
    /// How many times each instruction counts. It is above 1 for the lap of an idle loop.
    pub(super) weight: u64,
    pub stalls: FxHashMap<StallKind, u64>,
    /// The stalls of loads and stores, by the address of their first word.
    pub data_stalls: FxHashMap<u32, u64>,
    /// The cycles that branches lost while CCR.LOB was clear, and while CCR.BP was.
    pub loops_off: u64,
    pub prediction_off: u64,
}

impl Ledger {
    /// Adds to the instruction that is `back` from the end of the slice.
    #[inline]
    pub(super) fn add_to_recent(&mut self, back: usize, cycles: Cycles) {
        let index = self.slice.len() - back;
        self.slice[index] += cycles;
    }

    /// The last `count` instructions of the slice are complete. The first of them has the index `first` in the graph.
    #[inline]
    pub(super) fn book_recent(&mut self, count: usize, first: usize) {
        if self.booked.len() < first + count {
            self.booked.resize(first + count, Cycles::default());
        }
        for (sum, cycles) in self.booked[first..].iter_mut().zip(&self.slice[self.slice.len() - count..]) {
            *sum += if self.weight == 1 { *cycles } else { *cycles * self.weight };
        }
    }

    /// A fetch has no `data_address`.
    pub(super) fn note_stall(&mut self, Stall { cycles, memory, reason }: Stall, data_address: Option<u32>) {
        if cycles == 0 {
            return;
        }
        let cycles = cycles * self.weight;
        *self.stalls.entry(StallKind { memory, reason, is_fetch: data_address.is_none() }).or_default() += cycles;
        if let Some(word) = data_address.map(|address| address & !3)
            && (self.data_stalls.len() < MAX_ADDRESSES || self.data_stalls.contains_key(&word))
        {
            *self.data_stalls.entry(word).or_default() += cycles;
        }
    }

    pub(super) fn note_missed_branch(&mut self, kind: BranchKind, controls: &Controls, cycles: u64) {
        match kind {
            BranchKind::LoopEnd if !controls.caches_loops => self.loops_off += cycles * self.weight,
            BranchKind::LoopEnd => {}
            _ if !controls.predicts_branches => self.prediction_off += cycles * self.weight,
            _ => {}
        }
    }

    /// To be called before the graph that holds `decoded` is cleared.
    pub(super) fn settle(&mut self, decoded: &[Decoded]) {
        for (cycles, Decoded { insn, rule, .. }) in self.booked.drain(..).zip(decoded) {
            let unused = InstructionCycles { insn: *insn, cycles: Cycles::default(), basis: rule.basis };
            self.instructions.entry(insn.address).or_insert(unused).cycles += cycles;
        }
    }
}
