//! The thread whose system call is being served: its memory and its descriptors, through `/proc`.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use emu_linux::Errno::EBADF;

use super::handles::{Handles, MemoryFile};
use super::seccomp::{self, Call, Listener};
use crate::buffer::Memory;
use crate::caller::{Caller, Handle, outside_memory};
use crate::{Refusal, Served};

pub struct Process<'a> {
    listener: &'a Listener,
    call: &'a Call,
    handles: &'a mut Handles,
    memory: File,
}

impl<'a> Process<'a> {
    pub fn new(listener: &'a Listener, call: &'a Call, handles: &'a mut Handles) -> io::Result<Self> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", call.thread))?;
        Ok(Self { listener, call, handles, memory })
    }

    /// The path at `address`, if it is short enough for a device's.
    pub fn short_path(&self, address: u64) -> Option<String> {
        let mut bytes = [0; 32];
        let length = self.memory.read_at(&mut bytes, address).ok()?;
        Some(CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_str().ok()?.to_owned())
    }

    /// The link that stands for one of its descriptors.
    fn link(&self, descriptor: i32) -> PathBuf {
        format!("/proc/{}/fd/{descriptor}", self.call.thread).into()
    }

    fn file(&self, descriptor: i32) -> Served<Arc<MemoryFile>> {
        let file = self.handles.find(&self.link(descriptor)).and_then(|entry| entry.file.clone());
        file.ok_or_else(|| Refusal::new(EBADF, format!("descriptor {descriptor} has been closed meanwhile")))
    }

    pub fn give_as(&mut self, handle: Handle, close_on_exec: bool) -> Served<i32> {
        let descriptor = self.handles.add(handle)?;
        Ok(self.listener.give(self.call, descriptor.as_fd(), close_on_exec, None)?)
    }
}

impl Caller for Process<'_> {
    fn read(&mut self, address: u64, length: usize) -> Served<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).map_err(|_| outside_memory(address, length))?;
        Ok(bytes)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Served<()> {
        self.memory.write_all_at(bytes, address).map_err(|_| outside_memory(address, bytes.len()))
    }

    fn handle(&self, descriptor: i32) -> Option<Handle> {
        Some(self.handles.find(&self.link(descriptor))?.handle.clone())
    }

    fn give(&mut self, handle: Handle) -> Served<i32> {
        self.give_as(handle, true)
    }

    fn allocate(&mut self, size: u64) -> Served<Box<dyn Memory>> {
        Ok(Box::new(MemoryFile::buffer(size)?))
    }

    fn allocate_within(&mut self, descriptor: i32, offset: u64, size: u64) -> Served<Box<dyn Memory>> {
        Ok(Box::new(self.file(descriptor)?.extend(offset, size)?))
    }

    fn rewind(&mut self, descriptor: i32) -> Served<()> {
        let afresh = self.file(descriptor)?.open_for_program()?;
        self.listener.give(self.call, afresh.as_fd(), true, Some(descriptor))?;
        Ok(())
    }

    fn now(&self) -> u64 {
        seccomp::monotonic_time()
    }
}
