//! The calls that change the address space.
//!
//! A file is mapped by copying it, so a mapping does not follow later writes to the file, and cannot make any.

use std::ops::Range;
use std::rc::Rc;

use super::transfer::PIECE_BYTES;
use super::{Answer, done, require};
use crate::Errno::{self, EACCES, EEXIST, EFAULT, EINVAL, ENODEV, ENOMEM, EPERM};
use crate::files::{HostFile, OpenFile, Zero};
use crate::memory::{
    ADDRESS_LIMIT, Area, Backing, EXECUTE, LOWEST_ADDRESS, PAGE, RAM_BYTES, READ, WRITE, page_of, untagged,
};
use crate::process::Process;

const MAP_SHARED: u64 = 0x01;
const MAP_TYPE: u64 = 0x03;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;
const MAP_NORESERVE: u64 = 0x4000;
const MAP_FIXED_NOREPLACE: u64 = 0x10_0000;
const MREMAP_MAYMOVE: u64 = 1;
const MADV_DONTNEED: u32 = 4;
const MADV_REMOVE: u32 = 9;
const MADV_DONTNEED_LOCKED: u32 = 24;

/// The pages of so many bytes from an address that must be aligned.
fn pages(address: u64, length: u64) -> Result<Range<u64>, Errno> {
    require(address.is_multiple_of(PAGE), EINVAL)?;
    let end = length.checked_next_multiple_of(PAGE).and_then(|length| address.checked_add(length));
    Ok(address..end.filter(|&end| end <= ADDRESS_LIMIT).ok_or(ENOMEM)?)
}

/// What can be written or executed can be read too.
fn protection_of(bits: u64) -> u8 {
    let rights = bits as u8 & (READ | WRITE | EXECUTE);
    if rights == 0 { 0 } else { rights | READ }
}

impl Process<'_> {
    /// A refusal is the old end.
    pub(super) fn brk(&mut self, end: u64) -> u64 {
        let heap = self.heap.clone();
        if end < heap.start || end - heap.start > RAM_BYTES {
            return heap.end;
        }
        let (old, new) = (heap.end.next_multiple_of(PAGE), end.next_multiple_of(PAGE));
        let space = self.space();
        let has_moved = match new > old {
            true => space.is_free(&(old..new)) && space.map(Area::anonymous(old..new, READ | WRITE)).is_ok(),
            false => space.unmap(new..old).is_ok(),
        };
        if has_moved {
            self.heap.end = end;
        }
        self.heap.end
    }

    pub(super) fn mmap(
        &mut self,
        hint: u64,
        length: u64,
        bits: u64,
        flags: u64,
        descriptor: u64,
        offset: u64,
    ) -> Answer {
        require(length > 0 && offset.is_multiple_of(PAGE) && flags & MAP_TYPE != 0, EINVAL)?;
        let length = pages(0, length)?.end;
        let protection = protection_of(bits);
        let mut file = if flags & MAP_ANONYMOUS == 0 { Some(self.descriptors.get(descriptor)?) } else { None };
        // A mapping of /dev/zero is an anonymous one.
        file.take_if(|file| file.as_a::<Zero>().is_some());
        let range = self.place(hint, length, flags)?;
        let Some(file) = file else {
            // Linux, too, refuses only what could never fit.
            require(length <= RAM_BYTES || protection & WRITE == 0 || flags & MAP_NORESERVE != 0, ENOMEM)?;
            self.space().map(Area::anonymous(range.clone(), protection))?;
            return Ok(range.start);
        };
        let writes_through = flags & MAP_SHARED != 0 && protection & WRITE != 0;
        require(file.may_read() && (file.may_write() || !writes_through), EACCES)?;
        let start = range.start;
        if let Some(host_file) = file.as_a::<HostFile>() {
            if writes_through {
                return self.unserved("a shared mapping of a file that can be written", ENODEV);
            }
            let backing = Backing::File(host_file.path.clone());
            self.map_copy(&file, Area { range, protection, backing, offset })?;
        } else {
            let (memory, offset) = file.object.memory(offset, length)?;
            require(flags & MAP_SHARED != 0, EINVAL)?;
            self.space().map(Area { range, protection, backing: Backing::Shared(memory), offset })?;
        }
        Ok(start)
    }

    fn place(&mut self, hint: u64, length: u64, flags: u64) -> Result<Range<u64>, Errno> {
        if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
            let range = pages(hint, length)?;
            require(hint >= LOWEST_ADDRESS, EPERM)?;
            require(flags & MAP_FIXED_NOREPLACE == 0 || self.space().is_free(&range), EEXIST)?;
            return Ok(range);
        }
        match pages(page_of(hint), length) {
            Ok(range) if self.space().is_free(&range) => Ok(range),
            _ => pages(self.space().find_room(length)?, length),
        }
    }

    fn map_copy(&mut self, file: &Rc<OpenFile>, area: Area) -> Result<(), Errno> {
        let (range, offset) = (area.range.clone(), area.offset);
        let length = file.object.status()?.size.saturating_sub(offset).min(range.end - range.start);
        require(length <= self.space().ram().frames().free_bytes(), ENOMEM)?;
        self.space().map(area)?;
        let mut bytes = vec![0; length.min(PIECE_BYTES) as usize];
        let mut copied = 0;
        while copied < length {
            let wanted = (length - copied).min(PIECE_BYTES) as usize;
            let count = file.object.read(offset + copied, &mut bytes[..wanted])?;
            if count == 0 {
                break;
            }
            self.space().fill(range.start + copied, &bytes[..count])?;
            copied += count as u64;
        }
        Ok(())
    }

    /// The pages of a range, all of which must be mapped.
    pub(super) fn mapped_pages(&mut self, address: u64, length: u64) -> Answer<Range<u64>> {
        let range = pages(untagged(address), length)?;
        let length = range.end - range.start;
        require(self.space().reach(range.start, length, 0) == length, ENOMEM)?;
        Ok(range)
    }

    pub(super) fn munmap(&mut self, address: u64, length: u64) -> Answer {
        require(length > 0, EINVAL)?;
        done(self.space().unmap(pages(untagged(address), length).or(Err(EINVAL))?))
    }

    pub(super) fn mprotect(&mut self, address: u64, length: u64, bits: u64) -> Answer {
        let range = self.mapped_pages(address, length)?;
        done(self.space().protect(range, protection_of(bits)))
    }

    pub(super) fn mremap(&mut self, address: u64, old_length: u64, new_length: u64, flags: u64) -> Answer {
        if flags & !MREMAP_MAYMOVE != 0 {
            return self.unserved("`mremap` to a place of its own choice", EINVAL);
        }
        require(old_length > 0 && new_length > 0, EINVAL)?;
        let old = pages(address, old_length)?;
        let length = pages(0, new_length)?.end;
        let space = self.space();
        let area = space.area(address).filter(|area| old.end <= area.range.end).ok_or(EFAULT)?;
        if address + length <= old.end {
            space.unmap(address + length..old.end)?;
            return Ok(address);
        }
        if !matches!(area.backing, Backing::Anonymous) {
            return self.unserved("`mremap` of a file or a device to a greater length", EINVAL);
        }
        require(length <= RAM_BYTES, ENOMEM)?;
        if space.is_free(&(old.end..address + length)) {
            space.map(Area::anonymous(old.end..address + length, area.protection))?;
            return Ok(address);
        }
        require(flags & MREMAP_MAYMOVE != 0, ENOMEM)?;
        let start = space.find_room(length)?;
        space.move_to(old, start..start + length)?;
        Ok(start)
    }

    /// Only advice that drops pages changes what a program sees.
    pub(super) fn madvise(&mut self, address: u64, length: u64, advice: u32) -> Answer {
        let range = self.mapped_pages(address, length)?;
        match advice {
            MADV_DONTNEED | MADV_DONTNEED_LOCKED => self.drop_pages(range),
            MADV_REMOVE => self.unserved("`MADV_REMOVE`", EINVAL),
            _ => Ok(0),
        }
    }

    fn drop_pages(&mut self, range: Range<u64>) -> Answer {
        let mut start = range.start;
        while start < range.end {
            let area = self.cpu.space().area(start).ok_or(ENOMEM)?;
            let end = area.range.end.min(range.end);
            match area.backing {
                Backing::Anonymous => self.space().discard(start..end),
                // Linux would take back what the program has written there.
                Backing::File(_) if area.protection & WRITE != 0 => {
                    return self.unserved("`MADV_DONTNEED` of a mapped file that can be written", EINVAL);
                }
                Backing::File(_) | Backing::Shared(_) => {}
            }
            start = end;
        }
        Ok(0)
    }

    /// Every page counts as resident.
    pub(super) fn mincore(&mut self, address: u64, length: u64, result: u64) -> Answer {
        let range = self.mapped_pages(address, length)?;
        require(length <= RAM_BYTES, ENOMEM)?;
        done(self.space().write(result, &vec![1; ((range.end - range.start) / PAGE) as usize]))
    }
}
