//! The fast path to RAM.
//!
//! A window is a run of guest addresses that one protection context may read, or write, straight in host memory.
//! It ends wherever anything else would have to happen: at an MPU or SAU boundary, at untouched memory, and for
//! writes at code. So an access needs one comparison, however fine the protection is.
#![allow(unsafe_code)]

use super::{Memory, Span};

/// How many protection contexts (privilege, security state and so on) keep windows of their own.
const CONTEXTS: usize = 8;
/// How many windows compiled code can own.
const SITES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Invariant: `host..host + length` lies in the storage of a RAM that the same [`Memory`] owns.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Window {
    pub first: u32,
    pub length: u32,
    pub host: usize,
}

impl Window {
    /// Each direction and context has this many windows in the shared table.
    pub const PAGES: usize = 256;
    /// An address chooses among them by these two shifts of it, XORed, so that different memories seldom collide.
    pub const INDEX_SHIFTS: [u32; 2] = [10, 24];

    #[inline(always)]
    pub fn first_index(direction: Direction, context: u8) -> usize {
        (direction as usize * CONTEXTS + usize::from(context) % CONTEXTS) * Self::PAGES
    }

    #[inline(always)]
    fn index(direction: Direction, context: u8, address: u32) -> usize {
        let [low, high] = Self::INDEX_SHIFTS;
        Self::first_index(direction, context) + ((address >> low) ^ (address >> high)) as usize % Self::PAGES
    }

    #[inline(always)]
    fn host_address(&self, address: u32, size: usize) -> Option<usize> {
        let offset = address.wrapping_sub(self.first) as usize;
        (offset + size <= self.length as usize).then(|| self.host + offset)
    }
}

/// A window that belongs to one load or store in compiled code, which reads these fields itself.
/// The access is inside if `address - first < limit`, and its bytes are then at `host + (address - first)`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SiteWindow {
    pub first: u32,
    pub limit: u32,
    pub host: usize,
}

pub(super) struct Windows {
    /// Neither table is ever moved, because compiled code holds their addresses.
    shared: Box<[Window; 2 * CONTEXTS * Window::PAGES]>,
    sites: Vec<SiteWindow>,
    /// What is open, by direction, so that closing costs no more than opening did.
    open_shared: [Vec<usize>; 2],
    open_sites: [Vec<usize>; 2],
    /// Counts closings, for engines that keep translations of their own.
    epoch: u64,
}

impl Default for Windows {
    fn default() -> Self {
        Self {
            shared: Box::new([Window::default(); _]),
            sites: Vec::with_capacity(SITES),
            open_shared: Default::default(),
            open_sites: Default::default(),
            epoch: 0,
        }
    }
}

impl Windows {
    #[inline(always)]
    fn at(&self, context: u8, direction: Direction, address: u32) -> &Window {
        &self.shared[Window::index(direction, context, address)]
    }

    fn close(&mut self, direction: Direction) {
        let side = direction as usize;
        self.open_shared[side].drain(..).for_each(|index| self.shared[index] = Window::default());
        self.open_sites[side].drain(..).for_each(|index| self.sites[index] = SiteWindow::default());
        self.epoch += 1;
    }
}

impl Memory {
    #[inline(always)]
    pub fn load_direct<const N: usize>(&self, context: u8, address: u32) -> Option<[u8; N]> {
        let host = self.windows.at(context, Direction::Read, address).host_address(address, N)?;
        // SAFETY: the bytes lie in the window, so in storage that `self` keeps alive, and `&self` rules out writers.
        Some(unsafe { std::ptr::with_exposed_provenance::<[u8; N]>(host).read() })
    }

    /// Returns false, having written nothing, if no open window holds the bytes.
    #[inline(always)]
    pub fn store_direct<const N: usize>(&mut self, context: u8, address: u32, bytes: [u8; N]) -> bool {
        let Some(host) = self.windows.at(context, Direction::Write, address).host_address(address, N) else {
            return false;
        };
        // SAFETY: the bytes lie in the window, so in storage that `self` keeps alive, and `&mut self` rules out other users.
        unsafe { std::ptr::with_exposed_provenance_mut::<[u8; N]>(host).write(bytes) };
        true
    }

    #[inline(always)]
    pub fn load_words_direct<const N: usize>(&self, context: u8, address: u32) -> Option<[u32; N]> {
        let host = self.windows.at(context, Direction::Read, address).host_address(address, 4 * N)?;
        // SAFETY: as in `load_direct`.
        Some(unsafe { std::ptr::with_exposed_provenance::<[u32; N]>(host).read_unaligned() }.map(u32::from_le))
    }

    /// Returns false, having written nothing, if no open window holds the words.
    #[inline(always)]
    pub fn store_words_direct<const N: usize>(&mut self, context: u8, address: u32, words: [u32; N]) -> bool {
        let Some(host) = self.windows.at(context, Direction::Write, address).host_address(address, 4 * N) else {
            return false;
        };
        // SAFETY: as in `store_direct`.
        unsafe { std::ptr::with_exposed_provenance_mut::<[u32; N]>(host).write_unaligned(words.map(u32::to_le)) };
        true
    }

    /// Whether an open window holds all `size` bytes at `address`.
    #[inline]
    pub fn is_direct(&self, context: u8, direction: Direction, address: u32, size: usize) -> bool {
        self.windows.at(context, direction, address).host_address(address, size).is_some()
    }

    /// The open window that holds `address`. It stays valid until [`Self::window_epoch`] changes.
    #[inline]
    pub fn window_at(&self, context: u8, direction: Direction, address: u32) -> Option<Window> {
        let window = self.windows.at(context, direction, address);
        window.host_address(address, 1).map(|_| *window)
    }

    /// Opens the widest window around `address` that stays inside `permitted`, if plain RAM is there.
    pub fn open_window(&mut self, context: u8, direction: Direction, address: u32, permitted: Span) {
        if let Some(window) = self.window_around(direction, address, permitted) {
            let (side, index) = (direction as usize, Window::index(direction, context, address));
            if std::mem::replace(&mut self.windows.shared[index], window).length == 0 {
                self.windows.open_shared[side].push(index);
            }
        }
    }

    fn window_around(&mut self, direction: Direction, address: u32, permitted: Span) -> Option<Window> {
        let (ram, byte) = self.resolve(address, 1).filter(|_| permitted.contains(address))?;
        let storage = self.touch(ram, &byte)?.as_mut_ptr().expose_provenance();
        let extent = match direction {
            Direction::Read => self.rams[ram].read_extent(byte.start),
            Direction::Write => self.rams[ram].claim_write_extent(byte.start)?,
        };
        let base = address - byte.start as u32;
        let span =
            Span { first: base + extent.start as u32, last: base + (extent.end - 1) as u32 }.intersect(permitted);
        Some(Window {
            first: span.first,
            length: span.last - span.first + 1,
            host: storage + (span.first - base) as usize,
        })
    }

    /// The host address and length of the storage that holds `address`, and the byte's offset in it,
    /// for an engine that accesses open windows by itself.
    pub fn storage_at(&mut self, address: u32) -> Option<((usize, usize), usize)> {
        let (ram, byte) = self.resolve(address, 1)?;
        let storage = self.touch(ram, &byte)?;
        Some(((storage.as_mut_ptr().expose_provenance(), storage.len()), byte.start))
    }

    /// To be called whenever the rules of a protection context change.
    pub fn close_windows(&mut self) {
        self.windows.close(Direction::Read);
        self.windows.close(Direction::Write);
    }

    pub(super) fn close_write_windows(&mut self) {
        self.windows.close(Direction::Write);
    }

    pub fn window_epoch(&self) -> u64 {
        self.windows.epoch
    }

    pub fn shared_windows_address(&self) -> usize {
        self.windows.shared.as_ptr().expose_provenance()
    }

    pub fn sites_address(&self) -> usize {
        self.windows.sites.as_ptr().expose_provenance()
    }

    /// Makes `count` more site windows, all closed. Returns false if there is no room.
    pub fn add_sites(&mut self, count: usize) -> bool {
        let total = self.windows.sites.len() + count;
        if total <= SITES {
            self.windows.sites.resize(total, SiteWindow::default());
        }
        total <= SITES
    }

    pub fn remove_sites(&mut self) {
        self.windows.sites.clear();
        self.windows.open_sites.iter_mut().for_each(Vec::clear);
    }

    /// Gives `site` the open window that holds its access of `size` bytes. Returns false if there is none.
    pub fn open_site(&mut self, site: usize, context: u8, direction: Direction, address: u32, size: u32) -> bool {
        let window = *self.windows.at(context, direction, address);
        if window.host_address(address, size as usize).is_none() {
            return false;
        }
        let opened = SiteWindow { first: window.first, limit: window.length - size + 1, host: window.host };
        if std::mem::replace(&mut self.windows.sites[site], opened).limit == 0 {
            self.windows.open_sites[direction as usize].push(site);
        }
        true
    }
}
