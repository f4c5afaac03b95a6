//! Unicorn as a core that stays at EL0. It asks for each page as it would walk tables, and stops at each exception.
//!
//! Instructions are counted only once something may have to interrupt them, since that takes a hook on each block.

mod raw;
mod safe_copies;
mod system;

pub use raw::Stopper;
use safe_copies::SafeCopies;
pub use system::{HWCAP, read_by_kernel};
use unicorn_engine::{
    Arch, Arm64CpuModel, Context, MemType, Mode, Prot, RegisterARM64, TlbEntry, TlbType, Unicorn, uc_error,
};

use crate::memory::{AddressSpace, CHUNK_BYTES, EXECUTE, Miss, PAGE, READ, WRITE, untagged};

// QEMU's numbers for exceptions.
const SUPERVISOR_CALL: u32 = 2;
const DATA_ABORT: u32 = 4;
const BREAKPOINT: u32 = 7;

/// Unicorn's TLB grows only when it is flushed, so that is done after this many misses, and then ever more rarely.
const FIRST_TLB_REVIEW: u64 = 1024;

/// Why the core stopped. But for a system call, the instruction at the PC has not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    SystemCall,
    /// Its time is up, or a [`Stopper`] has stopped it.
    Paused,
    /// `access` is one bit of a protection.
    Page {
        page: u64,
        access: u8,
        miss: Miss,
    },
    Misaligned,
    Breakpoint,
    Undefined,
}

/// The registers that a program can change, but for its thread pointer.
#[derive(Clone, Default)]
pub struct Registers {
    /// The last is the stack pointer.
    pub x: [u64; 32],
    pub pc: u64,
    /// In bits 31 to 28.
    pub flags: u64,
    pub fpsr: u64,
    pub fpcr: u64,
    pub v: [[u8; 16]; 32],
}

pub const FRAME_POINTER: usize = 29;
pub const LINK_REGISTER: usize = 30;
pub const STACK_POINTER: usize = 31;
pub const STACK_ALIGNMENT: u64 = 16;

/// What the hooks work with.
#[derive(Default)]
struct Shared {
    space: AddressSpace,
    safe_copies: SafeCopies,
    /// How many chunks of RAM Unicorn has been given.
    chunks: usize,
    exit: Option<Exit>,
    /// Unicorn was stopped only so that we can attend to it.
    needs_attention: bool,
    misses: u64,
    next_tlb_review: u64,
    is_counting: bool,
    started: u64,
    budget: u64,
    /// The block that was not started.
    refused: Option<u64>,
}

pub struct Cpu {
    core: Unicorn<'static, Shared>,
}

/// The state of a thread that is not running.
pub struct SavedThread(Context);

impl Cpu {
    pub fn new() -> Result<Self, uc_error> {
        let shared = Shared { next_tlb_review: FIRST_TLB_REVIEW, ..Shared::default() };
        let mut core = Unicorn::new_with_data(Arch::ARM64, Mode::ARM, shared)?;
        core.ctl_set_cpu_model(Arm64CpuModel::MAX.into())?;
        core.ctl_set_page_size(PAGE as u32)?;
        core.ctl_set_tlb_type(TlbType::VIRTUAL)?;
        // With a list of exits, and that empty, no code is translated again at each start.
        core.ctl_exits_enable()?;
        // A range that ends before it starts stands for all addresses.
        core.add_tlb_hook(1, 0, find_page)?;
        core.add_intr_hook(take_exception)?;
        system::enter_el0(&mut core)?;
        let is_fast = raw::check_for_stops_only_between_blocks(&mut core);
        tracing::debug!(target: "linux", "Unicorn checks for a stop {}", if is_fast { "at each block" } else { "at each access" });
        Ok(Self { core })
    }

    pub fn space(&mut self) -> &mut AddressSpace {
        &mut self.core.get_data_mut().space
    }

    /// From now on, [`Self::run`] keeps to its budget.
    pub fn start_counting(&mut self) -> Result<(), uc_error> {
        if !std::mem::replace(&mut self.core.get_data_mut().is_counting, true) {
            self.core.add_block_hook(1, 0, start_block)?;
            self.core.ctl_flush_tb()?;
        }
        Ok(())
    }

    /// Also returns how many instructions it has counted, which may pass `budget` by part of a block.
    pub fn run(&mut self, budget: u64) -> Result<(Exit, u64), uc_error> {
        let shared = self.core.get_data_mut();
        (shared.started, shared.budget) = (0, budget);
        loop {
            let pc = self.pc();
            if !pc.is_multiple_of(4) {
                return Ok((Exit::Misaligned, 0));
            }
            self.follow_memory()?;
            let result = self.core.emu_start(pc, 0, 0, 0);
            if let Some(block) = self.core.get_data_mut().refused.take() {
                self.set_pc(block);
            }
            let shared = self.core.get_data_mut();
            let exit = shared.exit.take();
            if std::mem::take(&mut shared.needs_attention) && exit.is_none() {
                continue;
            }
            let exit = match (exit, result) {
                // Unicorn may also ask about a page that it does not go on to use.
                (None | Some(Exit::Page { .. }), Ok(())) => Exit::Paused,
                (Some(exit), _) => exit,
                (None, Err(error)) => return Err(error),
            };
            return Ok((exit, shared.started));
        }
    }

    /// Tells Unicorn what has happened to memory since it last ran.
    fn follow_memory(&mut self) -> Result<(), uc_error> {
        let ram = self.space().ram().clone();
        while self.core.get_data().chunks < ram.frames().chunks.len() {
            let chunk = self.core.get_data().chunks;
            raw::map_chunk(&mut self.core, &ram, chunk)?;
            self.core.get_data_mut().chunks += 1;
        }
        let has_stale_code = ram.frames().take_stale_code();
        if has_stale_code {
            self.core.ctl_flush_tb()?;
        }
        if std::mem::take(&mut self.space().has_changed) || has_stale_code {
            self.core.ctl_flush_tlb()?;
        }
        Ok(())
    }

    /// Unicorn refuses only registers that it does not know.
    fn get(&self, register: impl Into<i32>) -> u64 {
        self.core.reg_read(register).unwrap_or(0)
    }

    fn set(&mut self, register: impl Into<i32>, value: u64) {
        self.core.reg_write(register, value).ok();
    }

    pub fn x(&self, number: usize) -> u64 {
        self.get(general(number))
    }

    pub fn set_x(&mut self, number: usize, value: u64) {
        self.set(general(number), value);
    }

    pub fn pc(&self) -> u64 {
        self.get(RegisterARM64::PC)
    }

    pub fn set_pc(&mut self, value: u64) {
        self.set(RegisterARM64::PC, value);
    }

    pub fn registers(&self) -> Registers {
        let vector = |number| {
            let bytes = self.core.reg_read_long(vector(number)).unwrap_or_default();
            bytes.first_chunk().copied().unwrap_or_default()
        };
        Registers {
            x: std::array::from_fn(|number| self.x(number)),
            pc: self.pc(),
            flags: self.get(RegisterARM64::NZCV),
            fpsr: self.get(RegisterARM64::FPSR),
            fpcr: self.get(RegisterARM64::FPCR),
            v: std::array::from_fn(vector),
        }
    }

    pub fn set_registers(&mut self, registers: &Registers) {
        for (number, (&x, v)) in registers.x.iter().zip(&registers.v).enumerate() {
            self.set_x(number, x);
            self.core.reg_write_long(vector(number), v).ok();
        }
        self.set_pc(registers.pc);
        self.set(RegisterARM64::NZCV, registers.flags);
        self.set(RegisterARM64::FPSR, registers.fpsr);
        self.set(RegisterARM64::FPCR, registers.fpcr);
    }

    pub fn save(&self) -> Result<SavedThread, uc_error> {
        self.core.context_init().map(SavedThread)
    }

    pub fn restore(&mut self, saved: &SavedThread) -> Result<(), uc_error> {
        self.core.context_restore(&saved.0)
    }

    /// A new thread's state: ours, but for what is given.
    pub fn fork(&self, stack: Option<u64>, thread_pointer: Option<u64>) -> Result<SavedThread, uc_error> {
        let mut saved = self.save()?;
        for (register, value) in [(RegisterARM64::SP, stack), (RegisterARM64::TPIDR_EL0, thread_pointer)] {
            if let Some(value) = value {
                saved.0.reg_write(register, value)?;
            }
        }
        Ok(saved)
    }
}

fn general(number: usize) -> i32 {
    match number {
        FRAME_POINTER => RegisterARM64::X29 as i32,
        LINK_REGISTER => RegisterARM64::X30 as i32,
        STACK_POINTER => RegisterARM64::SP as i32,
        _ => RegisterARM64::X0 as i32 + number as i32,
    }
}

fn vector(number: usize) -> i32 {
    RegisterARM64::Q0 as i32 + number as i32
}

fn find_page(core: &mut Unicorn<Shared>, page: u64, kind: MemType) -> Option<TlbEntry> {
    let shared = core.get_data_mut();
    let access = match kind {
        MemType::FETCH => EXECUTE,
        MemType::WRITE => WRITE,
        _ => READ,
    };
    let entry = match make_entry(shared, page, access) {
        Ok(entry) => entry,
        Err(miss) => {
            shared.exit = Some(Exit::Page { page, access, miss });
            return None;
        }
    };
    shared.misses += 1;
    if shared.misses == shared.next_tlb_review {
        shared.next_tlb_review *= 2;
        shared.space.has_changed = true;
        // The misses differ from run to run, so they must not move the end of a turn.
        shared.needs_attention = !shared.is_counting;
    }
    shared.needs_attention |= entry.paddr >= shared.chunks as u64 * CHUNK_BYTES;
    (!shared.needs_attention).then_some(entry)
}

fn make_entry(shared: &mut Shared, page: u64, access: u8) -> Result<TlbEntry, Miss> {
    let (frame, protection) = shared.space.translate(untagged(page), access)?;
    let mut frames = shared.space.ram().frames();
    if access == EXECUTE {
        frames.note_code(frame);
    }
    let is_run_in_place =
        protection & EXECUTE != 0 && frames.holds_code(frame) && !safe_copies::is_needed_for(&frames, frame);
    if access == EXECUTE && !is_run_in_place {
        let copy = shared.safe_copies.of(&mut frames, frame).ok_or(Miss::OutOfMemory)?;
        return Ok(TlbEntry { paddr: u64::from(copy) * PAGE, perms: Prot::EXEC });
    }
    // Unicorn watches the stores to a page, which is slow, just while it may be executed.
    let mut perms = if protection & WRITE != 0 { Prot::READ | Prot::WRITE } else { Prot::READ };
    if is_run_in_place {
        perms |= Prot::EXEC;
    } else if protection & WRITE != 0 {
        frames.note_change(frame);
    }
    Ok(TlbEntry { paddr: u64::from(frame) * PAGE, perms })
}

fn take_exception(core: &mut Unicorn<Shared>, number: u32) {
    core.get_data_mut().exit = Some(match number {
        SUPERVISOR_CALL => Exit::SystemCall,
        DATA_ABORT => Exit::Misaligned,
        BREAKPOINT => Exit::Breakpoint,
        _ => Exit::Undefined,
    });
    core.emu_stop().ok();
}

fn start_block(core: &mut Unicorn<Shared>, address: u64, bytes: u32) {
    let shared = core.get_data_mut();
    if shared.started < shared.budget {
        shared.started += u64::from(bytes / 4);
        return;
    }
    shared.refused = Some(address);
    shared.exit = Some(Exit::Paused);
    core.emu_stop().ok();
}
