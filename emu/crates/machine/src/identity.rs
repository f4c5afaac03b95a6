//! Tells apart the things that engines hold addresses in, even when one is allocated where another was.

use std::sync::atomic::{AtomicU64, Ordering};

/// Every default is a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity(u64);

impl Default for Identity {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
