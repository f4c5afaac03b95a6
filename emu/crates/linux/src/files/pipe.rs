//! Pipes and event counters, by which threads wake one another.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::Read;
use std::rc::Rc;

use super::{FAILED, HUNG_UP, Object, READABLE, Status, WRITABLE};
use crate::Errno::{self, EAGAIN, EINVAL, EPIPE};

pub const PIPE_BYTES: usize = 64 << 10;
/// `PIPE_BUF`: a write of at most so many bytes is not split.
const ATOMIC_BYTES: usize = 4096;

#[derive(Default)]
struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    changes: Cell<u64>,
}

pub struct PipeEnd {
    pipe: Rc<Pipe>,
    is_reader: bool,
}

/// The end that is read, and the end that is written.
pub fn pipe() -> [PipeEnd; 2] {
    let pipe = Rc::new(Pipe::default());
    [true, false].map(|is_reader| PipeEnd { pipe: pipe.clone(), is_reader })
}

impl PipeEnd {
    fn is_alone(&self) -> bool {
        Rc::strong_count(&self.pipe) == 1
    }

    fn room(&self) -> usize {
        PIPE_BYTES - self.pipe.bytes.borrow().len()
    }
}

impl Object for PipeEnd {
    fn status(&self) -> Result<Status, Errno> {
        Ok(Status::of_pipe(1))
    }

    fn read(&self, _position: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
        let mut held = self.pipe.bytes.borrow_mut();
        if held.is_empty() && !self.is_alone() {
            return Err(EAGAIN);
        }
        self.pipe.changes.update(|count| count + 1);
        held.make_contiguous();
        Ok(held.read(bytes)?)
    }

    fn write(&self, _position: u64, bytes: &[u8]) -> Result<usize, Errno> {
        if self.is_alone() {
            return Err(EPIPE);
        }
        let count = bytes.len().min(self.room());
        if count == 0 || (count < bytes.len() && bytes.len() <= ATOMIC_BYTES) {
            return Err(EAGAIN);
        }
        self.pipe.changes.update(|count| count + 1);
        self.pipe.bytes.borrow_mut().extend(&bytes[..count]);
        Ok(count)
    }

    fn readiness(&self, _wanted: u32) -> u32 {
        let bit = |holds: bool, bit: u32| if holds { bit } else { 0 };
        if self.is_reader {
            bit(self.room() < PIPE_BYTES, READABLE) | bit(self.is_alone(), HUNG_UP)
        } else {
            bit(self.room() >= ATOMIC_BYTES, WRITABLE) | bit(self.is_alone(), FAILED)
        }
    }

    fn changes(&self) -> Option<u64> {
        Some(self.pipe.changes.get())
    }
}

/// What `eventfd` makes.
#[derive(Default)]
pub struct EventCounter {
    pub count: Cell<u64>,
    pub is_semaphore: bool,
    pub changes: Cell<u64>,
}

impl EventCounter {
    fn set(&self, count: u64) -> Result<usize, Errno> {
        self.count.set(count);
        self.changes.update(|changes| changes + 1);
        Ok(size_of::<u64>())
    }
}

impl Object for EventCounter {
    fn status(&self) -> Result<Status, Errno> {
        Ok(Status::anonymous(0))
    }

    fn read(&self, _position: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
        let bytes = bytes.first_chunk_mut().ok_or(EINVAL)?;
        let taken = match self.count.get() {
            0 => return Err(EAGAIN),
            _ if self.is_semaphore => 1,
            count => count,
        };
        *bytes = taken.to_le_bytes();
        self.set(self.count.get() - taken)
    }

    fn write(&self, _position: u64, bytes: &[u8]) -> Result<usize, Errno> {
        match u64::from_le_bytes(*bytes.first_chunk().ok_or(EINVAL)?) {
            u64::MAX => Err(EINVAL),
            added if added >= u64::MAX - self.count.get() => Err(EAGAIN),
            added => self.set(self.count.get() + added),
        }
    }

    fn readiness(&self, _wanted: u32) -> u32 {
        match self.count.get() {
            0 => WRITABLE,
            count if count == u64::MAX - 1 => READABLE,
            _ => READABLE | WRITABLE,
        }
    }

    fn changes(&self) -> Option<u64> {
        Some(self.changes.get())
    }
}
