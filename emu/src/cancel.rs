//! Ending a run from another thread.

use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use emu_base::CancelCondition;

/// Stops an [`Emulator`](crate::Emulator) or a [`Model`](crate::Model) from any thread.
#[derive(Clone, Debug)]
pub struct Canceller(pub(crate) Arc<AtomicBool>);

impl Canceller {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Ends the call that is running, or else the next one. Later calls run as usual.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it has been used since the last call.
    pub(crate) fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

pub(crate) fn condition(is_met: impl Fn() -> bool + Send + Sync + RefUnwindSafe + 'static) -> Option<CancelCondition> {
    Some(CancelCondition(Arc::new(is_met)))
}
