//! The calls into Unicorn that its safe wrapper lacks.
#![allow(unsafe_code)]

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use emu_base::Cutoff;
use unicorn_engine::{Prot, Unicorn, uc_emu_stop, uc_engine, uc_error, uc_version};

use super::{Cpu, Shared};
use crate::memory::{CHUNK_BYTES, PAGE, Ram};

const WATCH_INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn map_chunk(core: &mut Unicorn<Shared>, ram: &Ram, chunk: usize) -> Result<(), uc_error> {
    let host = ram.frames().chunks[chunk].as_mut_ptr();
    // SAFETY: a chunk has `CHUNK_BYTES` and never moves. Unicorn's own data keeps the RAM alive, and no slice of a
    // chunk is held while Unicorn runs.
    unsafe { core.mem_map_ptr(chunk as u64 * CHUNK_BYTES, CHUNK_BYTES, Prot::ALL, host.cast()) }
}

/// A run of members of Unicorn 2.1.4's private `uc_struct`.
#[repr(C)]
struct EngineSettings {
    target_page_size: u32,
    target_page_align: u32,
    qemu_host_page_size: u64,
    qemu_real_host_page_size: u64,
    qemu_icache_linesize: i32,
    context_content: i32,
    cpu_context_size: i32,
    next_pc: u64,
    hook_insert: u8,
    first_tb: u8,
    no_exit_request: u8,
    init_done: u8,
}

/// Unicorn calls a helper after every load and store, to see whether a memory hook has stopped it. We have no such
/// hook, and the calls take half of the time. Its switch for Thumb's IT blocks turns them off, and leaves the check at
/// the start of each block. No function sets that switch, so it is found by its neighbours, whose values we know.
///
/// Returns whether it was found. If not, the core is only slower.
pub(super) fn check_for_stops_only_between_blocks(core: &mut Unicorn<Shared>) -> bool {
    const KNOWN_VERSION: u32 = 0x02_01_04;
    const SEARCHED_BYTES: usize = 4096;
    const CPU_CONTEXT: i32 = 1;
    // SAFETY: with null pointers it only returns a number.
    if unsafe { uc_version(std::ptr::null_mut(), std::ptr::null_mut()) } >> 8 != KNOWN_VERSION {
        return false;
    }
    for offset in (0..SEARCHED_BYTES).step_by(align_of::<EngineSettings>()) {
        // SAFETY: in this version the engine is a zeroed allocation that also holds 64 jump buffers, so it is far
        // longer than what is searched. Any bytes are valid for these members, and Unicorn is not running.
        let settings = unsafe { &mut *core.get_handle().byte_add(offset).cast::<EngineSettings>() };
        if [settings.target_page_size, settings.target_page_align] == [PAGE as u32, PAGE as u32 - 1]
            && settings.context_content == CPU_CONTEXT
            && [settings.hook_insert, settings.no_exit_request, settings.init_done] == [0, 0, 1]
        {
            settings.no_exit_request = 1;
            return true;
        }
    }
    false
}

/// Stops the core again and again once a cutoff is reached, since a loop with no system call would never let us look.
pub struct Stopper {
    watcher: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// Keeps the engine open.
    _core: Unicorn<'static, Shared>,
}

impl Stopper {
    pub fn new(cpu: &Cpu, cutoff: Cutoff) -> Self {
        let engine = cpu.core.get_handle().expose_provenance();
        let (running, ended) = mpsc::channel();
        let thread = thread::spawn(move || {
            while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if cutoff.check().is_err() {
                    // SAFETY: the engine is open until this thread has been joined. The call only sets flags, and
                    // Unicorn's own timer makes it from another thread too.
                    unsafe { uc_emu_stop(std::ptr::with_exposed_provenance_mut::<uc_engine>(engine)) };
                }
            }
        });
        Self { watcher: Some((running, thread)), _core: cpu.core.clone() }
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.watcher.take() {
            drop(running);
            thread.join().ok();
        }
    }
}
