//! What a piece of work costs the thread that does it: CPU time, and the most heap memory held.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

#[derive(Debug)]
pub struct Cost {
    pub time: Duration,
    pub bytes: usize,
}

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Cost) {
    HELD.set((0, 0));
    let start = thread_time();
    let result = work();
    (result, Cost { time: thread_time() - start, bytes: HELD.get().1.unsigned_abs() })
}

#[cfg(unix)]
pub fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call to write.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(windows)]
pub fn thread_time() -> Duration {
    unsafe extern "system" {
        safe fn GetCurrentThread() -> isize;
        fn GetThreadTimes(thread: isize, start: &mut u64, end: &mut u64, kernel: &mut u64, user: &mut u64) -> i32;
    }
    let [mut start, mut end, mut kernel, mut user] = [0; 4];
    // SAFETY: each number has the room of a `FILETIME`, which counts steps of 100 ns.
    let has_answered = unsafe { GetThreadTimes(GetCurrentThread(), &mut start, &mut end, &mut kernel, &mut user) } != 0;
    assert!(has_answered, "{}", std::io::Error::last_os_error());
    Duration::from_nanos(100 * (kernel + user))
}

thread_local! {
    /// Bytes held now and at most, since the measurement began.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn count(change: isize) {
    let (now, most) = HELD.get();
    let now = now.saturating_add(change);
    HELD.set((now, most.max(now)));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn memory_that_was_freed_again_counts() {
    let ((), cost) = measure(|| (0..3).for_each(|_| drop(std::hint::black_box(vec![1u8; 1 << 20]))));
    assert_eq!(cost.bytes, 1 << 20);
}
