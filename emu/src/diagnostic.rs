//! A finding about the firmware, in the user's own names.

use std::fmt;

use crate::units;

/// The manual is the one list of codes. A test checks that it holds all that are emitted.
const MANUAL: &str = include_str!("../../docs/diagnostics.md");

/// Every code that has a row in the manual.
pub fn codes() -> impl Iterator<Item = &'static str> {
    let first_cells = MANUAL.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    first_cells.map(|(code, _)| code).filter(|code| code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-'))
}

pub fn parse_code(text: &str) -> Result<String, String> {
    match codes().any(|code| code == text) {
        true => Ok(text.to_owned()),
        false => Err(format!(
            "no finding has that code; {}docs/diagnostics.md lists them",
            units::did_you_mean(text, codes())
        )),
    }
}

/// The codes in `EMU_ALLOW`, which serves where a script owns the command line.
pub fn allowed_by_environment() -> Vec<String> {
    let list = std::env::var("EMU_ALLOW").unwrap_or_default();
    list.split([',', ' ']).filter(|code| !code.is_empty()).map(str::to_owned).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Stable: users silence findings by it, and scripts match on it.
    pub code: &'static str,
    pub severity: Severity,
    pub message: String,
    /// Supporting facts, a line each.
    pub notes: Vec<String>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, severity: Severity::Error, message: message.into(), notes: Vec::new(), help: None }
    }

    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// For commands that have no machine, whose `Signals` would see to it.
    pub fn is_silenced_by_environment(&self) -> bool {
        allowed_by_environment().iter().any(|code| code == self.code)
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity.name(), self.code, self.message)?;
        for note in &self.notes {
            write!(f, "\n  {note}")?;
        }
        match &self.help {
            Some(help) => write!(f, "\n  help: {help}"),
            None => Ok(()),
        }
    }
}
