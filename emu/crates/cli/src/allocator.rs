//! Tunes glibc's allocator for a short process. Only the command does this: a library's caller has its own allocator.
#![allow(unsafe_code)]

use emu_session::config::Config;

const LARGEST_BLOCK: usize = 30 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// A fresh page costs far more than filling it. By default glibc hands a large block back to the system when it is
/// freed, such as a model's file once that is loaded. This keeps it for what comes next, such as the model's weights.
pub fn keep_freed_memory() {
    // SAFETY: `mallopt` takes no pointers, and no other thread runs yet. If it fails, the defaults stay.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK as libc::c_int);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGEST_BLOCK as libc::c_int);
    }
}

/// Asks for the heap in huge pages if the run has a large model. Any other leaves most of them blank, and would only
/// wait for them to be cleared.
pub fn prepare_for(config: &Config) {
    let sizes = config.data.iter().filter_map(|data| data.file.path.metadata().ok()).map(|file| file.len());
    if sizes.max().unwrap_or(0) < HUGE_PAGE as u64 / 2 {
        return;
    }
    let mut block = Vec::<u8>::new();
    if block.try_reserve_exact(LARGEST_BLOCK - HUGE_PAGE).is_err() {
        return;
    }
    let room = block.spare_capacity_mut();
    let skipped = room.as_ptr().addr().next_multiple_of(HUGE_PAGE) - room.as_ptr().addr();
    let aligned = &mut room[skipped..];
    // SAFETY: the range lies in `block`, and this advice changes no contents.
    unsafe { libc::madvise(aligned.as_mut_ptr().cast(), aligned.len(), libc::MADV_HUGEPAGE) };
}

/// Lets every thread use the main heap. It suits one machine, whose other threads seldom allocate, but not a batch.
pub fn share_one_heap() {
    // SAFETY: `mallopt` takes no pointers, and no other thread runs yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}
