//! A limit on what a program can make us keep outside its own memory: networks, streams, jobs and monitors.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use emu_base::units::Bytes;
use emu_linux::Errno::ENOMEM;

use crate::{Served, refuse};

const MAX_BYTES: u64 = 2 << 30;
/// What anything costs beyond its contents.
const OVERHEAD: u64 = 4096;

#[derive(Default)]
pub struct Budget(Arc<AtomicU64>);

/// It is given back when it is dropped.
pub struct Charge {
    spent: Arc<AtomicU64>,
    bytes: u64,
}

impl Budget {
    pub fn charge(&self, contents: u64) -> Served<Charge> {
        let bytes = contents.saturating_add(OVERHEAD);
        if bytes > MAX_BYTES - self.0.load(Ordering::Relaxed) {
            return refuse(ENOMEM, format!("networks, streams and jobs would take over {}", Bytes(MAX_BYTES)));
        }
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Ok(Charge { spent: self.0.clone(), bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.spent.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
