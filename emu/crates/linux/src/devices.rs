//! What a driver sees of the process.

use std::rc::Rc;

use crate::Errno;
use crate::files::{Descriptors, Object, OpenFile, flags};
use crate::memory::{AddressSpace, SharedMemory};

/// A character device under `/dev`.
#[derive(Clone, Copy)]
pub struct DeviceNode {
    pub path: &'static str,
    pub major: u32,
    pub minor: u32,
}

pub trait Devices {
    fn nodes(&self) -> &'static [DeviceNode];

    /// `path` is under `/dev`, and need not be one of the nodes.
    fn open(&mut self, path: &str) -> Result<Rc<dyn Object>, Errno>;

    /// An `ioctl` on any descriptor that is no terminal.
    fn control(&mut self, request: Request) -> Result<Reply, Errno>;

    /// Lets the time become `now`, and says when the devices will next change by themselves.
    fn advance(&mut self, now: u64) -> Option<u64>;
}

pub enum Reply {
    Value(u64),
    /// The request is made again whenever something has changed, and at this time.
    Wait {
        until: u64,
    },
}

pub struct Request<'a> {
    pub descriptor: i32,
    pub number: u32,
    pub argument: u64,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub now: u64,
    pub(crate) space: &'a mut AddressSpace,
    pub(crate) descriptors: &'a mut Descriptors,
}

impl Request<'_> {
    pub fn read(&mut self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        self.space.read_bytes(address, length)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.space.write(address, bytes)
    }

    /// Zeroed memory that the program can map.
    pub fn allocate(&mut self, size: u64) -> Result<SharedMemory, Errno> {
        SharedMemory::new(self.space.ram(), size)
    }

    pub fn object(&self, descriptor: i32) -> Option<Rc<dyn Object>> {
        Some(self.descriptors.get(descriptor as u64).ok()?.object.clone())
    }

    pub fn give(&mut self, object: Rc<dyn Object>) -> Result<i32, Errno> {
        let number = self.descriptors.add(OpenFile::new(object, flags::O_RDWR), true)?;
        Ok(number as i32)
    }

    /// Moves a descriptor's file position to the start.
    pub fn rewind(&mut self, descriptor: i32) -> Result<(), Errno> {
        self.descriptors.get(descriptor as u64)?.position.set(0);
        Ok(())
    }
}
