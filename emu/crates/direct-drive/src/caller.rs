//! The thread whose system call is being served: its memory and its descriptors, through `/proc`.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::seccomp::{Call, Listener};
use super::{Served, refuse};

pub struct Caller<'a> {
    listener: &'a Listener,
    call: &'a Call,
    memory: File,
}

impl<'a> Caller<'a> {
    pub fn new(listener: &'a Listener, call: &'a Call) -> io::Result<Self> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", call.thread))?;
        Ok(Self { listener, call, memory })
    }

    pub fn read(&self, address: u64, length: usize) -> Served<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).or_else(|_| outside_memory(address, length))?;
        Ok(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Served<()> {
        self.memory.write_all_at(bytes, address).or_else(|_| outside_memory(address, bytes.len()))
    }

    /// The link that stands for one of its descriptors.
    pub fn descriptor(&self, number: i32) -> PathBuf {
        format!("/proc/{}/fd/{number}", self.call.thread).into()
    }

    pub fn give(&self, file: impl AsFd, close_on_exec: bool) -> Served<i32> {
        Ok(self.listener.give(self.call, file.as_fd(), close_on_exec, None)?)
    }

    pub fn replace(&self, number: i32, file: impl AsFd) -> Served<i32> {
        Ok(self.listener.give(self.call, file.as_fd(), true, Some(number))?)
    }
}

fn outside_memory<T>(address: u64, length: usize) -> Served<T> {
    refuse(libc::EFAULT, format!("the {length} bytes at {address:#x} are not in the program's memory"))
}
