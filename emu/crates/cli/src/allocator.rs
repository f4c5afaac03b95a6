//! Tunes glibc's allocator for a short process. Only the command does this: a library's caller has its own allocator.
#![allow(unsafe_code)]

const LARGEST_BLOCK: usize = 30 << 20;
/// A small run needs no more heap than this, and so never waits for a huge page to be cleared.
const SMALL_RUN: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// A fresh page costs far more than filling it. By default glibc hands a large block back to the system when it is
/// freed, such as a model's file once that is loaded. This keeps it for what comes next, such as the model's weights,
/// and asks for the start of the heap in huge pages.
pub fn spare_page_faults() {
    // SAFETY: `mallopt` takes no pointers, and no other thread runs yet. If it fails, the defaults stay.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK as libc::c_int);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGEST_BLOCK as libc::c_int);
    }
    let mut block = Vec::<u8>::new();
    if block.try_reserve_exact(LARGEST_BLOCK - HUGE_PAGE).is_err() {
        return;
    }
    let later = &mut block.spare_capacity_mut()[SMALL_RUN..];
    let skipped = later.as_ptr().addr().next_multiple_of(HUGE_PAGE) - later.as_ptr().addr();
    let aligned = &mut later[skipped..];
    // SAFETY: the range lies in `block`, and this advice changes no contents.
    unsafe { libc::madvise(aligned.as_mut_ptr().cast(), aligned.len(), libc::MADV_HUGEPAGE) };
}

/// Lets every thread use that heap. It suits one machine, whose other threads seldom allocate, but not a batch.
pub fn share_one_heap() {
    // SAFETY: as above.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}
