//! What every part with saved state shares.
//!
//! Saved state is plain data that serde writes by field name, and snapshot files hold it. Every later release must
//! open those, so a saved field is never renamed or given another meaning, and a new one needs `#[serde(default)]`.
//! It may come from a damaged file, so whatever loads it checks the values that it relies on.

/// Saved state that no run of this machine could have left. The text says what is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadState(pub String);

impl BadState {
    /// Says which part of the machine it is about.
    pub fn within(self, part: &str) -> Self {
        Self(format!("in {part}, {}", self.0))
    }
}

/// Fails, naming the `field`, unless its saved value is possible.
pub fn ensure(is_possible: bool, field: &str) -> Result<(), BadState> {
    if is_possible { Ok(()) } else { Err(BadState(format!("{field} is impossible"))) }
}
