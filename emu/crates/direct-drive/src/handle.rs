//! The driver's descriptors. The device, buffers and networks are memory files whose names say what they are, so we
//! keep nothing about them, and the kernel frees each when the program is done with it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{MemfdFlags, SealFlags};

/// The buffers of a batch lie one after another, each at a multiple of this.
pub const ALIGNMENT: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    Device,
    Network,
    Buffer {
        batch: u64,
        offset: u64,
    },
    /// One end of a socket pair, which is an inference if the driver knows its inode.
    Socket(u64),
}

impl Handle {
    /// What the descriptor behind a link in `/proc` is, if it could be the driver's.
    pub fn of(link: &Path) -> Option<Self> {
        let target = fs::read_link(link).ok()?;
        match target.to_str()?.split([':', ' ', '[', ']']).collect::<Vec<_>>()[..] {
            ["/memfd", "ethosu-device", ..] => Some(Self::Device),
            ["/memfd", "ethosu-network", ..] => Some(Self::Network),
            ["/memfd", "ethosu-buffer", batch, offset, ..] => {
                Some(Self::Buffer { batch: batch.parse().ok()?, offset: offset.parse().ok()? })
            }
            ["socket", "", inode, ..] => inode.parse().ok().map(Self::Socket),
            _ => None,
        }
    }
}

fn memory_file(name: &str, size: u64, contents: &[u8], seals: SealFlags) -> io::Result<File> {
    let file = File::from(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(size)?;
    file.write_all_at(contents, 0)?;
    rustix::fs::fcntl_add_seals(&file, seals | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
    Ok(file)
}

pub fn new_device() -> io::Result<File> {
    memory_file("ethosu-device", 0, &[], SealFlags::WRITE)
}

pub fn new_network(contents: &[u8]) -> io::Result<File> {
    memory_file("ethosu-network", contents.len() as u64, contents, SealFlags::WRITE)
}

pub fn new_buffer(batch: u64, offset: u64, size: u64) -> io::Result<File> {
    memory_file(&format!("ethosu-buffer:{batch}:{offset}"), size, &[], SealFlags::empty())
}

/// A buffer of the program's, held open by us.
pub struct Buffer {
    pub file: File,
    pub batch: u64,
    /// From the start of its batch.
    pub offset: u64,
    pub size: u64,
}

impl Buffer {
    /// `None` if the link is not to a buffer.
    pub fn open(link: &Path) -> io::Result<Option<Self>> {
        let Some(Handle::Buffer { batch, offset }) = Handle::of(link) else { return Ok(None) };
        let file = File::options().read(true).write(true).open(link)?;
        Ok(Some(Self { size: file.metadata()?.len(), file, batch, offset }))
    }

    pub fn read_into(&self, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(bytes, 0)
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, 0)
    }
}
