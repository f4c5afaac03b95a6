//! Descriptors, and the things that they stand for.

mod console;
mod host;
mod made;
mod namespace;
mod pipe;
mod status;

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

pub use console::Input;
use console::Output;
use emu_base::Cutoff;
pub use host::{Directory, Entry, HostFile};
pub use made::{Null, Random, Text, Zero};
pub use namespace::{Missing, Namespace, Node, Right, guest_name};
pub use pipe::{EventCounter, PIPE_BYTES, pipe};
pub use status::Status;

use crate::Errno::{self, EBADF, EINVAL, EMFILE, ENODEV};
use crate::memory::SharedMemory;
use crate::program::Streams;

pub const MAX_DESCRIPTORS: u64 = 1024;

// The bits of `poll`.
pub const READABLE: u32 = 0x01;
pub const WRITABLE: u32 = 0x04;
pub const FAILED: u32 = 0x08;
pub const HUNG_UP: u32 = 0x10;

/// Those of `open`, as AArch64 has them.
pub mod flags {
    pub const O_RDONLY: u64 = 0;
    pub const O_WRONLY: u64 = 1;
    pub const O_RDWR: u64 = 2;
    pub const O_ACCMODE: u64 = 3;
    pub const O_CREAT: u64 = 0o100;
    pub const O_EXCL: u64 = 0o200;
    pub const O_TRUNC: u64 = 0o1000;
    pub const O_APPEND: u64 = 0o2000;
    pub const O_NONBLOCK: u64 = 0o4000;
    pub const O_DIRECTORY: u64 = 0o40000;
    pub const O_NOFOLLOW: u64 = 0o100000;
    pub const O_CLOEXEC: u64 = 0o2000000;
    pub const O_TMPFILE: u64 = 0o20000000;
}

/// Anything that can be open. A read or a write that would have to wait gives `EAGAIN`.
pub trait Object: Any {
    fn status(&self) -> Result<Status, Errno>;

    fn read(&self, _position: u64, _bytes: &mut [u8]) -> Result<usize, Errno> {
        Err(EINVAL)
    }

    fn write(&self, _position: u64, _bytes: &[u8]) -> Result<usize, Errno> {
        Err(EINVAL)
    }

    /// Whether a position means anything.
    fn can_seek(&self) -> bool {
        false
    }

    /// The bits of `poll` that hold. Those that are not `wanted` may be left out.
    fn readiness(&self, _wanted: u32) -> u32 {
        READABLE | WRITABLE
    }

    /// Goes up whenever data has moved, for those who wait for edges. `None` if it cannot be waited for so.
    fn changes(&self) -> Option<u64> {
        Some(0)
    }

    /// What `mmap` shares of a device's, and where in that the mapping starts.
    fn memory(&self, _offset: u64, _length: u64) -> Result<(SharedMemory, u64), Errno> {
        Err(ENODEV)
    }

    fn is_terminal(&self) -> bool {
        false
    }
}

/// What copies of a descriptor share.
pub struct OpenFile {
    pub object: Rc<dyn Object>,
    pub flags: Cell<u64>,
    pub position: Cell<u64>,
}

impl OpenFile {
    pub fn new(object: Rc<dyn Object>, flags: u64) -> Rc<Self> {
        let kept = flags & (flags::O_ACCMODE | flags::O_APPEND | flags::O_NONBLOCK);
        Rc::new(Self { object, flags: kept.into(), position: 0.into() })
    }

    pub fn has(&self, flag: u64) -> bool {
        self.flags.get() & flag != 0
    }

    pub fn may_read(&self) -> bool {
        matches!(self.flags.get() & flags::O_ACCMODE, flags::O_RDONLY | flags::O_RDWR)
    }

    pub fn may_write(&self) -> bool {
        matches!(self.flags.get() & flags::O_ACCMODE, flags::O_WRONLY | flags::O_RDWR)
    }

    pub fn as_a<T: Object>(&self) -> Option<&T> {
        (&*self.object as &dyn Any).downcast_ref()
    }
}

pub struct Descriptor {
    pub file: Rc<OpenFile>,
    pub closes_on_exec: bool,
}

/// A descriptor's number is the low half of its register.
pub struct Descriptors(Vec<Option<Descriptor>>);

impl Descriptors {
    pub fn standard(streams: Streams, cutoff: &Cutoff) -> (Self, Rc<Input>) {
        let Streams { input, output, error, are_terminals } = streams;
        let input = Rc::new(Input::new(input, are_terminals[0], cutoff.clone()));
        let files = [
            OpenFile::new(input.clone(), flags::O_RDONLY),
            OpenFile::new(Rc::new(Output::new(1, output, are_terminals[1])), flags::O_WRONLY),
            OpenFile::new(Rc::new(Output::new(2, error, are_terminals[2])), flags::O_WRONLY),
        ];
        let mut all = Vec::from(files.map(|file| Some(Descriptor { file, closes_on_exec: false })));
        all.resize_with(MAX_DESCRIPTORS as usize, || None);
        (Self(all), input)
    }

    pub fn slot(&mut self, number: u64) -> Result<&mut Option<Descriptor>, Errno> {
        self.0.get_mut(number as u32 as usize).ok_or(EBADF)
    }

    pub fn get(&self, number: u64) -> Result<Rc<OpenFile>, Errno> {
        let descriptor = self.0.get(number as u32 as usize).and_then(Option::as_ref);
        Ok(descriptor.ok_or(EBADF)?.file.clone())
    }

    pub fn add(&mut self, file: Rc<OpenFile>, closes_on_exec: bool) -> Result<u64, Errno> {
        self.add_from(0, Descriptor { file, closes_on_exec })
    }

    /// Gives it the first free number from `lowest` on.
    pub fn add_from(&mut self, lowest: u64, descriptor: Descriptor) -> Result<u64, Errno> {
        let number = (lowest..MAX_DESCRIPTORS).find(|&number| self.0[number as usize].is_none()).ok_or(EMFILE)?;
        self.0[number as usize] = Some(descriptor);
        Ok(number)
    }

    pub fn close(&mut self, number: u64) -> Result<(), Errno> {
        self.slot(number)?.take().map(drop).ok_or(EBADF)
    }
}
