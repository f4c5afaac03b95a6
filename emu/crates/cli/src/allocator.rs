//! Tunes glibc's allocator for a short process. Only the command does this: a library's caller has its own allocator.
#![allow(unsafe_code)]

/// A fresh page costs far more than filling it. By default glibc hands a large block back to the system when it is
/// freed, such as a model's file once that is loaded. This keeps it for what comes next, such as the model's weights.
pub fn keep_freed_memory() {
    const LARGEST_BLOCK: libc::c_int = 16 << 20;
    // SAFETY: `mallopt` takes no pointers, and no other thread runs yet. If it fails, the defaults stay.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGEST_BLOCK);
    }
}
