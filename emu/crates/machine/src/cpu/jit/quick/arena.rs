//! The memory that quick code lives in. No address in it is ever writable and executable at once.
//!
//! Linux maps the same pages twice, once for writing and once for running. Elsewhere one mapping changes its rights
//! around each batch of writes, which is slower.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use memmap2::{Mmap, MmapMut};

pub const ARENA_BYTES: usize = 24 << 20;

pub struct Arena(Mapping);

enum Mapping {
    #[cfg(target_os = "linux")]
    Twice(twice::Views),
    /// Empty only if a change of rights has failed.
    Once(Option<Mmap>),
}

/// The arena while it is being written.
pub struct Writer<'a> {
    bytes: &'a mut [u8],
    executable: usize,
}

impl Writer<'_> {
    pub fn change(&mut self, range: Range<u32>, change: impl FnOnce(&mut [u8])) {
        let range = range.start as usize..range.end as usize;
        change(&mut self.bytes[range.clone()]);
        make_fetchable(self.bytes[range.clone()].as_ptr().addr(), self.executable + range.start, range.len());
    }
}

impl Arena {
    pub fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(views) = twice::Views::new() {
            return Ok(Self(Mapping::Twice(views)));
        }
        Ok(Self(Mapping::Once(Some(MmapMut::map_anon(ARENA_BYTES)?.make_exec()?))))
    }

    /// Where the host runs the code at `position`.
    #[inline]
    pub fn address(&self, position: u32) -> usize {
        let start = match &self.0 {
            #[cfg(target_os = "linux")]
            Mapping::Twice(views) => views.executable,
            Mapping::Once(mapping) => mapping.as_ref().map_or(0, |mapping| mapping.as_ptr().expose_provenance()),
        };
        start + position as usize
    }

    /// After an error, nothing in the arena may be run.
    pub fn write(&mut self, write: impl FnOnce(&mut Writer)) -> io::Result<()> {
        let executable = self.address(0);
        match &mut self.0 {
            #[cfg(target_os = "linux")]
            Mapping::Twice(views) => write(&mut Writer { bytes: views.bytes(), executable }),
            Mapping::Once(mapping) => {
                let mut writable = mapping.take().ok_or(io::ErrorKind::NotFound)?.make_mut()?;
                write(&mut Writer { bytes: &mut writable, executable });
                *mapping = Some(writable.make_exec()?);
            }
        }
        Ok(())
    }
}

/// An x86 core sees its own stores when it fetches.
#[cfg(not(target_arch = "aarch64"))]
fn make_fetchable(_written: usize, _executable: usize, _length: usize) {}

#[cfg(target_arch = "aarch64")]
fn make_fetchable(written: usize, executable: usize, length: usize) {
    use std::arch::asm;
    /// No core has shorter cache lines.
    const LINE: usize = 16;
    let lines = |start: usize| (start & !(LINE - 1)..start + length).step_by(LINE);
    // SAFETY: both ranges are mapped, and maintaining their cache lines changes no memory.
    unsafe {
        for line in lines(written) {
            asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags));
        }
        asm!("dsb ish", options(nostack, preserves_flags));
        for line in lines(executable) {
            asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags));
        }
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
}

#[cfg(target_os = "linux")]
mod twice {
    use std::ptr::{null_mut, with_exposed_provenance_mut};

    use libc::{
        MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_SHARED, MREMAP_MAYMOVE, PROT_EXEC, PROT_READ, PROT_WRITE,
    };

    use super::ARENA_BYTES;

    /// The addresses of two mappings of the same pages. Zero for one that could not be made.
    pub struct Views {
        writable: usize,
        pub executable: usize,
    }

    impl Views {
        /// No file is involved, so limits on files do not apply.
        pub fn new() -> Option<Self> {
            let made = |address: *mut libc::c_void| (address != MAP_FAILED).then(|| address.expose_provenance());
            let flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            let first = unsafe { libc::mmap(null_mut(), ARENA_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0) };
            let mut views = Self { writable: made(first)?, executable: 0 };
            // SAFETY: with an old size of zero, the first mapping stays, and the kernel places a second.
            let second = unsafe { libc::mremap(first, 0, ARENA_BYTES, MREMAP_MAYMOVE) };
            views.executable = made(second)?;
            // SAFETY: the range is exactly the second mapping, which nothing refers to yet.
            let result = unsafe { libc::mprotect(second, ARENA_BYTES, PROT_READ | PROT_EXEC) };
            (result == 0).then_some(views)
        }

        pub fn bytes(&mut self) -> &mut [u8] {
            // SAFETY: the mapping lives as long as `self`, and Rust makes no reference into the other one.
            unsafe { std::slice::from_raw_parts_mut(with_exposed_provenance_mut(self.writable), ARENA_BYTES) }
        }
    }

    impl Drop for Views {
        fn drop(&mut self) {
            for address in [self.writable, self.executable] {
                if address != 0 {
                    // SAFETY: the range is exactly a mapping that `self` owns, and no code in it is running.
                    unsafe { libc::munmap(with_exposed_provenance_mut(address), ARENA_BYTES) };
                }
            }
        }
    }
}
