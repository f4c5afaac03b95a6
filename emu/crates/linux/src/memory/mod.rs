//! The program's memory: frames of RAM, and the address space that leads to them.

mod copy;
mod ram;
mod space;

pub use ram::{CHUNK_BYTES, Frame, Frames, RAM_BYTES, Ram, SharedMemory};
pub use space::{AddressSpace, Area, Backing, Miss};

pub const PAGE: u64 = 4096;
/// As with `vm.mmap_min_addr`, so that null pointers fault.
pub const LOWEST_ADDRESS: u64 = 0x8000;
pub const ADDRESS_LIMIT: u64 = 1 << 48;

// The bits of `mmap`'s protection.
pub const READ: u8 = 1;
pub const WRITE: u8 = 2;
pub const EXECUTE: u8 = 4;

pub fn page_of(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Linux lets a program keep a tag in the top byte of a pointer.
pub fn untagged(address: u64) -> u64 {
    address & (u64::MAX >> 8)
}
