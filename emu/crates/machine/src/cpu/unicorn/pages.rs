//! What Unicorn sees of memory.
//!
//! For data it maps the guest's own RAM, a page at a time, where a window covers the whole page. Any other access
//! stops it, and the interpreter makes that access with all its checks. For code it has a private copy of the blocks
//! that passed the gate. So it never watches stores for code: that is slow, and blind to aliases.
//!
//! # Contract
//!
//! Unicorn keeps its pointers into guest RAM until it is closed, which no borrow can express. It follows them only
//! while it runs, and only into pages that [`Pages::data`] has given it. So the engine must:
//!
//! - run it only while it borrows the bus mutably, and always the same bus, which [`Pages::assert_same_memory`] checks;
//! - call [`Pages::unmap_data`] and flush the TLB before it runs again, if any window has closed.
#![allow(unsafe_code)]

use rustc_hash::FxHashMap;
use unicorn_engine::{Prot, TlbEntry, uc_error};

use super::{Core, PAGE};
use crate::bus::{Bus, Direction, Memory};
use crate::cpu::Cpu;
use crate::identity::Identity;

/// The area for copies of code, at the start of Unicorn's physical addresses. Code past it is interpreted.
const CODE_BYTES: u64 = 16 << 20;
/// RAM is mapped up to this physical address.
const PHYSICAL_END: u64 = 1 << 36;
/// UDF, which ends Unicorn's translation where nothing was copied.
const UNDEFINED: u8 = 0xDE;

// SAFETY: Unicorn keeps no state in a thread between calls, and its `Rc` has no owner outside the engine.
unsafe impl Send for super::UnicornEngine {}

/// The storage of one RAM, in Unicorn's physical address space.
struct Mapping {
    host: usize,
    length: usize,
    physical: u64,
}

#[derive(Default)]
pub struct Pages {
    /// The physical address of the copy of each page of code.
    code: FxHashMap<u32, u64>,
    /// By page and protection context.
    data: FxHashMap<(u32, u8), TlbEntry>,
    /// In order of physical address.
    mappings: Vec<Mapping>,
    /// The memory that the mappings point into.
    memory: Option<Identity>,
}

impl Pages {
    pub fn assert_same_memory(&mut self, memory: &Memory) {
        let given = memory.identity();
        let first = *self.memory.get_or_insert(given);
        assert_eq!(first, given, "the pages are of another memory");
    }

    pub fn code(&self, page: u32) -> Option<TlbEntry> {
        self.code.get(&page).map(|paddr| TlbEntry { paddr: *paddr, perms: Prot::EXEC })
    }

    pub fn data(&self, page: u32, context: u8, direction: Direction) -> Option<TlbEntry> {
        let entry = self.data.get(&(page, context))?;
        (direction == Direction::Read || entry.perms == Prot::READ | Prot::WRITE).then_some(*entry)
    }

    /// To be called, with a flush of Unicorn's TLB, before it runs again after windows were closed.
    pub fn unmap_data(&mut self) {
        self.data.clear();
    }
}

pub fn map_code_area(core: &mut Core) -> Result<(), uc_error> {
    core.mem_map(0, CODE_BYTES, Prot::ALL)
}

/// Makes `bytes`, which lie in one page, the code at `address`.
pub fn copy_code(core: &mut Core, address: u32, bytes: &[u8]) -> Result<(), uc_error> {
    let page = address & !(PAGE - 1);
    let code = &core.get_data().pages.code;
    let start = match code.get(&page) {
        Some(start) => *start,
        None => {
            let start = code.len() as u64 * u64::from(PAGE);
            core.mem_write(start, &[UNDEFINED; PAGE as usize])?;
            core.get_data_mut().pages.code.insert(page, start);
            start
        }
    };
    let physical = start + u64::from(address - page);
    if core.mem_read_as_vec(physical, bytes.len())? != bytes {
        core.mem_write(physical, bytes)?;
        core.ctl_remove_cache(address.into(), u64::from(address) + bytes.len() as u64)?;
    }
    Ok(())
}

/// Maps the page, if the core may access all of it directly. `core` then points into the memory of `bus`, and so is
/// bound by this module's contract.
pub fn map_data(core: &mut Core, cpu: &Cpu, bus: &mut Bus, page: u32, direction: Direction) -> Option<()> {
    let mut open = |direction| {
        cpu.open_window(bus, page, direction);
        bus.memory.is_direct(cpu.context, direction, page, PAGE as usize)
    };
    if !open(Direction::Read) {
        return None;
    }
    let perms = match direction {
        Direction::Read => Prot::READ,
        Direction::Write if open(Direction::Write) => Prot::READ | Prot::WRITE,
        Direction::Write => return None,
    };
    let ((host, length), offset) = bus.memory.storage_at(page)?;
    if !offset.is_multiple_of(PAGE as usize) {
        return None;
    }
    // SAFETY: this is the whole storage of a RAM, which never moves. By the contract, `core` runs only while the engine
    // borrows this bus mutably.
    let physical = unsafe { map_storage(core, host, length) }?;
    let entry = TlbEntry { paddr: physical + offset as u64, perms };
    core.get_data_mut().pages.data.insert((page, cpu.context), entry);
    Some(())
}

/// The physical address of the `length` bytes at `host`, which are mapped now if they were not before.
///
/// # Safety
/// Whenever `core` runs, the bytes must be valid for reads and writes, and nothing else may use them.
unsafe fn map_storage(core: &mut Core, host: usize, length: usize) -> Option<u64> {
    let mappings = &core.get_data().pages.mappings;
    if let Some(mapping) = mappings.iter().find(|mapping| mapping.host == host && mapping.length == length) {
        return Some(mapping.physical);
    }
    let physical = mappings.last().map_or(CODE_BYTES, |last| last.physical + last.length as u64);
    if physical + length as u64 > PHYSICAL_END {
        return None;
    }
    let pointer = std::ptr::with_exposed_provenance_mut(host);
    // SAFETY: the caller vouches for the bytes.
    unsafe { core.mem_map_ptr(physical, length as u64, Prot::READ | Prot::WRITE, pointer) }.ok()?;
    core.get_data_mut().pages.mappings.push(Mapping { host, length, physical });
    Some(physical)
}
