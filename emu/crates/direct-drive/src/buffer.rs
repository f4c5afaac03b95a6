//! Memory that both the program and the NPU can reach.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::Served;

/// The buffers of a batch lie one after another, each at a multiple of this.
pub const ALIGNMENT: u64 = 16;

/// Where a buffer's bytes are kept, which depends on how the program runs.
pub trait Memory: Any + Send + Sync {
    fn read(&self, offset: u64, bytes: &mut [u8]) -> Served<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> Served<()>;
}

pub struct Buffer {
    pub memory: Box<dyn Memory>,
    pub size: u64,
    pub batch: u64,
    /// From the start of its batch.
    pub offset: u64,
    /// The part that holds data, which only NXP's interface keeps.
    pub window: Mutex<Range<u64>>,
}

impl Buffer {
    /// One that is in no batch.
    pub fn new(memory: Box<dyn Memory>, size: u64) -> Self {
        Self { memory, size, batch: 0, offset: 0, window: Mutex::default() }
    }

    pub fn clear(&self) -> Served<()> {
        const ZEROS: &[u8] = &[0; 4096];
        for offset in (0..self.size).step_by(ZEROS.len()) {
            self.memory.write(offset, &ZEROS[..ZEROS.len().min((self.size - offset) as usize)])?;
        }
        Ok(())
    }

    pub fn memory_as<T: Memory>(&self) -> Option<&T> {
        (&*self.memory as &dyn Any).downcast_ref()
    }
}

/// Part of a buffer.
#[derive(Clone)]
pub struct Span {
    pub buffer: Arc<Buffer>,
    pub range: Range<u64>,
}

impl Span {
    pub fn whole(buffer: Arc<Buffer>) -> Self {
        Self { range: 0..buffer.size, buffer }
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// So many bytes from an offset in it, as far as it has them.
    pub fn part(&self, offset: u64, size: u64) -> Self {
        let start = self.range.start + offset.min(self.size());
        Self { buffer: self.buffer.clone(), range: start..start.saturating_add(size).min(self.range.end) }
    }

    pub fn read(&self) -> Served<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.buffer.memory.read(self.range.start, &mut bytes)?;
        Ok(bytes)
    }
}
