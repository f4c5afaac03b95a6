//! What Unicorn sees of memory.
//!
//! For data the guest's own RAM is mapped, a page at a time. For code it has private copies, in which the
//! instructions that are ours are replaced. As with a real instruction cache, a copy follows its page only when the
//! guest synchronises, so stores are never watched.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use unicorn_engine::{Prot, TlbEntry, Unicorn, uc_error};

use super::batches::Batches;
use super::{AccessType, UnicornCore};
use crate::aarch64::decode::{BRANCH_TO_PREVIOUS, NOP, is_ours, needs_fp};
use crate::bus::Memory;

pub const PAGE: u64 = 4096;
pub const WORDS: usize = PAGE as usize / 4;
/// The copies of code lie above the guest's physical addresses. When that area is full it is used anew.
const CODE_AREA: u64 = 1 << 32;
const MAX_CODE_PAGES: usize = 1 << 14;
const MAX_DATA_PAGES: usize = 1 << 20;
/// UDF.
const TRAP: u32 = 0;
/// `MRS XZR, CurrentEL`, which calls a hook without ending Unicorn's block.
const MATRIX_CALL: u32 = 0xD538_425F;

struct CodePage {
    /// Where the copy is, in Unicorn's physical address space.
    copy_address: u64,
    physical: u32,
    is_mapped: bool,
    /// The page as it was last read.
    source: [u32; WORDS],
    batches: Rc<Batches>,
    /// What Unicorn has, unless all of it must be translated anew.
    copy: Option<[u32; WORDS]>,
}

#[derive(Default)]
pub struct Pages {
    /// By virtual address, as is `data`.
    code: FxHashMap<u64, Box<CodePage>>,
    data: FxHashMap<u64, TlbEntry>,
    /// The physical pages that the guest may have written.
    written: FxHashSet<u32>,
    /// Spares an inner loop the look-up of its page.
    recent_batches: Option<(u64, Rc<Batches>)>,
    pub fp_enabled: bool,
    breakpoints: BTreeSet<u64>,
    /// One more trap, which ends a block early.
    cut: Option<u64>,
}

pub fn map_code_area<D>(core: &mut Unicorn<D>) -> Result<(), uc_error> {
    core.mem_map(CODE_AREA, MAX_CODE_PAGES as u64 * PAGE, Prot::ALL)
}

#[inline(always)]
pub fn split(address: u64) -> (u64, usize) {
    (address & !(PAGE - 1), (address % PAGE / 4) as usize)
}

impl Pages {
    pub fn entry(&self, page: u64, access: AccessType) -> Option<TlbEntry> {
        if access == AccessType::Fetch {
            let code = self.code.get(&page).filter(|code| code.is_mapped)?;
            return Some(TlbEntry { paddr: code.copy_address, perms: Prot::EXEC });
        }
        self.data.get(&page).copied().filter(|entry| access == AccessType::Read || entry.perms != Prot::READ)
    }

    #[inline(always)]
    pub fn batches(&mut self, page: u64) -> Option<&Batches> {
        if !matches!(self.recent_batches, Some((recent, _)) if recent == page) {
            self.recent_batches = Some((page, self.code.get(&page)?.batches.clone()));
        }
        self.recent_batches.as_ref().map(|(_, batches)| &**batches)
    }

    fn patched(&self, page: u64, code: &CodePage) -> [u32; WORDS] {
        let mut words = code.source;
        // An empty loop, as a compiler leaves it without optimisation.
        for index in (1..WORDS).filter(|&index| code.source[index - 1..=index] == [NOP, BRANCH_TO_PREVIOUS]) {
            words[index - 1] = TRAP;
        }
        for (index, word) in words.iter_mut().enumerate() {
            if is_ours(*word) || !self.fp_enabled && needs_fp(*word) {
                *word = TRAP;
            } else if code.batches.holds(index) {
                *word = if code.batches.defers(index) { NOP } else { MATRIX_CALL };
            }
        }
        let traps = self.breakpoints.range(page..=page + (PAGE - 1)).chain(&self.cut).map(|&address| split(address));
        for (other, index) in traps {
            if other == page {
                words[index] = TRAP;
            }
        }
        words
    }
}

impl UnicornCore {
    fn pages(&mut self) -> &mut Pages {
        &mut self.core.get_data_mut().pages
    }

    /// Lets Unicorn use the RAM at `physical` as the virtual `page`.
    pub fn map_page(
        &mut self,
        page: u64,
        physical: u32,
        access: AccessType,
        memory: &mut Memory,
    ) -> Result<(), uc_error> {
        if self.pages().data.len() >= MAX_DATA_PAGES || self.pages().code.len() >= MAX_CODE_PAGES {
            self.unmap_pages()?;
            self.pages().code.clear();
        }
        let bytes = memory.slice(physical, PAGE as usize).ok_or(uc_error::NOMEM)?;
        let pages = self.pages();
        if access != AccessType::Fetch {
            let perms = if access == AccessType::Write { Prot::READ | Prot::WRITE } else { Prot::READ };
            if access == AccessType::Write {
                pages.written.insert(physical);
            }
            pages.data.insert(page, TlbEntry { paddr: physical.into(), perms });
            return Ok(());
        }
        pages.recent_batches = None;
        let copy_address = CODE_AREA + pages.code.len() as u64 * PAGE;
        let code = pages.code.entry(page).or_insert_with(|| {
            Box::new(CodePage {
                copy_address,
                physical,
                is_mapped: true,
                source: [0; WORDS],
                batches: Rc::default(),
                copy: None,
            })
        });
        code.physical = physical;
        code.is_mapped = true;
        if bytemuck::bytes_of(&code.source) != bytes {
            bytemuck::bytes_of_mut(&mut code.source).copy_from_slice(bytes);
            code.batches = Batches::of(&code.source).into();
        }
        self.update_copy(page)
    }

    /// Unicorn can drop its translations only of a page that it may fetch, so any other is updated when it is mapped.
    fn update_copy(&mut self, page: u64) -> Result<(), uc_error> {
        let pages = self.pages();
        let Some(code) = pages.code.get(&page).filter(|code| code.is_mapped) else { return Ok(()) };
        let copy_address = code.copy_address;
        let new = pages.patched(page, code);
        let old = pages.code.get_mut(&page).and_then(|code| code.copy.replace(new));
        let mut changed = (0..WORDS).filter(|&index| old.as_ref().is_none_or(|old| old[index] != new[index]));
        let Some(first) = changed.next() else { return Ok(()) };
        let last = changed.next_back().unwrap_or(first);
        self.core.mem_write(copy_address + 4 * first as u64, bytemuck::cast_slice(&new[first..=last]))?;
        self.core.ctl_remove_cache(page + 4 * first as u64, page + 4 * last as u64 + 3)
    }

    /// To be called when the translation of addresses, or the right to use them, may have changed.
    pub fn unmap_pages(&mut self) -> Result<(), uc_error> {
        self.pages().data.clear();
        for code in self.pages().code.values_mut() {
            code.is_mapped = false;
        }
        self.core.ctl_flush_tlb()
    }

    pub(super) fn translate_anew(&mut self) -> Result<(), uc_error> {
        for code in self.pages().code.values_mut() {
            code.copy = None;
        }
        self.unmap_pages()
    }

    /// Makes the guest's stores to code take effect, and with `by_host` anyone's. Says whether there were any.
    pub fn synchronise_code(&mut self, memory: &Memory, by_host: bool) -> Result<bool, uc_error> {
        let pages = self.pages();
        let changed = pages.code.values().any(|code| {
            code.is_mapped
                && (by_host || pages.written.contains(&code.physical))
                && memory.touched_slice(code.physical, PAGE as usize) != Some(bytemuck::bytes_of(&code.source))
        });
        if changed {
            self.unmap_pages()?;
        }
        Ok(changed)
    }

    /// The instruction at which Unicorn has just stopped, as the guest wrote it.
    pub fn word_at(&self, address: u64) -> u32 {
        self.words_at(address, 1).first().copied().unwrap_or(TRAP)
    }

    /// The same for the instructions of a block that has just run.
    pub fn words_at(&self, address: u64, count: u32) -> &[u32] {
        let (page, index) = split(address);
        let code = self.core.get_data().pages.code.get(&page);
        code.and_then(|code| code.source.get(index..index + count as usize)).unwrap_or_default()
    }

    pub fn has_breakpoint(&self, address: u64) -> bool {
        self.core.get_data().pages.breakpoints.contains(&address)
    }

    /// Makes the instruction at `address` an [`super::Exit::Instruction`], or no longer.
    pub fn set_breakpoint(&mut self, address: u64, on: bool) -> Result<(), uc_error> {
        let breakpoints = &mut self.pages().breakpoints;
        let changed = if on { breakpoints.insert(address) } else { breakpoints.remove(&address) };
        if changed { self.update_copy(split(address).0) } else { Ok(()) }
    }

    pub(super) fn set_cut(&mut self, cut: Option<u64>, near: u64) -> Result<(), uc_error> {
        self.pages().cut = cut;
        self.update_copy(split(near).0)
    }
}
