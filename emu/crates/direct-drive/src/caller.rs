//! What a driver sees of the program whose request it serves.

use std::sync::Arc;

use emu_linux::Errno::EFAULT;

use crate::buffer::{Buffer, Memory};
use crate::driver::mainline::AccelFile;
use crate::inference::Inference;
use crate::network::Network;
use crate::{Refusal, Served};

/// What one of the drivers' descriptors stands for.
#[derive(Clone)]
pub enum Handle {
    /// `/dev/ethosu0`.
    Device,
    Buffer(Arc<Buffer>),
    Network(Arc<Network>),
    Inference(Arc<Inference>),
    /// `/dev/accel/accel0`.
    Accel(Arc<AccelFile>),
}

pub trait Caller {
    fn read(&mut self, address: u64, length: usize) -> Served<Vec<u8>>;

    fn write(&mut self, address: u64, bytes: &[u8]) -> Served<()>;

    /// `None` unless the descriptor is one of the drivers'.
    fn handle(&self, descriptor: i32) -> Option<Handle>;

    /// Returns a new descriptor, which is closed on `exec`.
    fn give(&mut self, handle: Handle) -> Served<i32>;

    /// Zeros, for a buffer that gets a descriptor of its own.
    fn allocate(&mut self, size: u64) -> Served<Box<dyn Memory>>;

    /// Zeros, which the program maps at `offset` of a device's descriptor.
    fn allocate_within(&mut self, descriptor: i32, offset: u64, size: u64) -> Served<Box<dyn Memory>>;

    /// Moves a buffer's file position to its start.
    fn rewind(&mut self, descriptor: i32) -> Served<()>;

    /// The program's `CLOCK_MONOTONIC`, in nanoseconds.
    fn now(&self) -> u64;
}

/// How a request ends, unless it fails.
pub enum Reply {
    Value(i32),
    /// With 0 once the inference has ended, or with `ETIME` if the program's clock gets to `until` first.
    Wait {
        inference: Arc<Inference>,
        until: u64,
    },
}

pub fn outside_memory(address: u64, length: usize) -> Refusal {
    Refusal::new(EFAULT, format!("the {length} bytes at {address:#x} are not in the program's memory"))
}
