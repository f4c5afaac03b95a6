//! The findings of one run.

use std::collections::BTreeSet;

use super::{Code, Finding, Severity};

/// Findings past this many are dropped, so that a guest cannot fill the host's memory with them.
const MAX_FINDINGS: usize = 1000;

/// Keeps each finding once, in order, and none that the user has silenced.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    list: Vec<Finding>,
    allowed: BTreeSet<Code>,
    taken: usize,
}

impl Findings {
    /// An empty list that drops the findings with these codes.
    pub fn allowing(codes: &[Code]) -> Self {
        Self { allowed: codes.iter().copied().collect(), ..Self::default() }
    }

    pub fn is_allowed(&self, code: Code) -> bool {
        self.allowed.contains(&code)
    }

    /// One that is already here takes the higher of the two severities.
    pub fn add(&mut self, finding: Finding) {
        let is_same = |other: &&mut Finding| other.code == finding.code && other.message == finding.message;
        if let Some(earlier) = self.list.iter_mut().find(is_same) {
            earlier.severity = earlier.severity.max(finding.severity);
        } else if self.list.len() < MAX_FINDINGS {
            self.add_ending(finding);
        }
    }

    /// Adds a finding about how the run ended, which has room however many came before.
    pub fn add_ending(&mut self, finding: Finding) {
        if !self.is_allowed(finding.code) {
            self.list.push(finding);
        }
    }

    /// Puts `findings` in the place of those here.
    pub fn replace(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.list.clear();
        self.taken = 0;
        self.extend(findings);
    }

    pub fn all(&self) -> &[Finding] {
        &self.list
    }

    pub fn has_error(&self) -> bool {
        self.list.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// How many [`Self::take_new`] has handed out.
    pub fn taken(&self) -> usize {
        self.taken
    }

    /// Those that were added since the last call.
    pub fn take_new(&mut self) -> &[Finding] {
        let first = std::mem::replace(&mut self.taken, self.list.len());
        &self.list[first..]
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        for finding in findings {
            self.add(finding);
        }
    }
}
