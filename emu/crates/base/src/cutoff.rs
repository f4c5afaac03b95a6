//! What ends a run from outside the machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutoffReason {
    Timeout,
    Interrupted,
}

#[derive(Clone, Debug, Default)]
pub struct Cutoff {
    pub wall_clock: Option<Instant>,
    /// Set from another thread or a signal handler.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl Cutoff {
    /// The time starts now.
    pub fn new(timeout: Option<Duration>, interrupt: Arc<AtomicBool>) -> Self {
        let wall_clock = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { wall_clock, interrupt: Some(interrupt) }
    }

    pub fn check(&self) -> Result<(), CutoffReason> {
        if self.interrupt.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            return Err(CutoffReason::Interrupted);
        }
        if self.wall_clock.is_some_and(|limit| Instant::now() >= limit) {
            return Err(CutoffReason::Timeout);
        }
        Ok(())
    }
}
