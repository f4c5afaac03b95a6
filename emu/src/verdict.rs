//! How a run ended, and what was found on the way.

use std::fmt;
use std::sync::Arc;

use emu_base::finding::{Code, Severity};
use emu_base::{StopReason, json};
use emu_session::report::Report;

/// How a run ended. It displays as `emu run` would explain it.
#[derive(Clone)]
#[must_use]
pub struct Verdict(Arc<Report>);

impl Verdict {
    pub(crate) fn new(report: Report) -> Self {
        Self(report.into())
    }

    /// Whether `emu run` would have exited with 0.
    pub fn is_success(&self) -> bool {
        self.status() == 0
    }

    /// The exit status that `emu run` would have given.
    pub fn status(&self) -> u8 {
        self.0.stop.status
    }

    /// The firmware's own code, if it ended itself.
    pub fn exit_code(&self) -> Option<i32> {
        (self.reason() == StopReason::Exit).then_some(self.0.stop.exit_code)
    }

    /// Why it stopped.
    pub fn reason(&self) -> StopReason {
        self.0.stop.reason
    }

    /// The stable codes of the findings, such as `endless-sleep`.
    pub fn findings(&self) -> impl Iterator<Item = &str> {
        self.0.diagnostics.iter().map(|finding| finding.code.name())
    }

    /// The findings in full, in order. Unless the firmware ended itself, the last says why it stopped.
    pub fn diagnostics(&self) -> Vec<Finding> {
        Finding::list(&self.0.diagnostics)
    }

    /// The JSON that `--report` would have written.
    pub fn report(&self) -> String {
        json::to_text(&*self.0).expect("a report has only names as keys")
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}", self.status())?;
        for finding in &self.0.diagnostics {
            write!(f, "\n{finding}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Something that is wrong with the firmware, or may be. It displays as `emu run` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding(emu_base::finding::Finding);

impl Finding {
    pub(crate) fn list(findings: &[emu_base::finding::Finding]) -> Vec<Self> {
        findings.iter().cloned().map(Self).collect()
    }

    /// What it is about.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// How serious it is.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// What happened. The wording may change between releases.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Supporting facts, such as a backtrace, a line each.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// What to do about it, if that is known.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
