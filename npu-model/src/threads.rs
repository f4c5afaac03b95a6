//! A pool for batches of tasks that last microseconds.
//!
//! An inference is hundreds of such batches in a row, so workers spin between them and the caller works too. Each
//! thread starts on its own share of a batch, which keeps a feature map's rows in one core's cache from layer to layer,
//! and then helps with the others'. A worker that the system has not scheduled therefore delays nobody.
#![allow(unsafe_code)]

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

const SPIN_TIME: Duration = Duration::from_micros(30);
/// How long an idle worker stays awake.
const PATIENCE: Duration = Duration::from_micros(300);
const MAX_DEFAULT_THREADS: usize = 8;
const MAX_THREADS: usize = 256;

/// Takes the number of the thread, from 0, and that of the task.
type Task<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// Locks a buffer or cache whose contents stay valid when a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Part `index` of `0..length`, cut into `parts` that differ by at most one.
pub(crate) fn share(length: usize, parts: usize, index: usize) -> Range<usize> {
    index * length / parts..(index + 1) * length / parts
}

/// A task whose lifetime is erased. It may dangle once its batch is finished.
struct TaskPointer(*const Task<'static>);

// SAFETY: it points to a `Sync` closure, and is only ever used as a shared reference.
unsafe impl Send for TaskPointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for TaskPointer {}

struct Batch {
    task: TaskPointer,
    count: usize,
    /// For each thread's share, the next task that nobody has claimed.
    next: Vec<CachePadded<AtomicUsize>>,
    finished: CachePadded<AtomicUsize>,
    panicked: AtomicBool,
}

impl Batch {
    fn work(&self, thread: usize) {
        let threads = self.next.len();
        let mut done = 0;
        for owner in (thread..threads).chain(0..thread) {
            let end = share(self.count, threads, owner).end;
            while self.next[owner].load(Ordering::Relaxed) < end
                && let index = self.next[owner].fetch_add(1, Ordering::Relaxed)
                && index < end
            {
                // SAFETY: this thread has claimed a task that it has not yet counted as finished, and `Pool::run`
                // keeps the closure alive until all are.
                let task = unsafe { &*self.task.0 };
                if catch_unwind(AssertUnwindSafe(|| task(thread, index))).is_err() {
                    self.panicked.store(true, Ordering::Relaxed);
                }
                done += 1;
            }
        }
        self.finished.fetch_add(done, Ordering::Release);
    }
}

#[derive(Default)]
struct Shared {
    /// Changes whenever there is something new to look at.
    epoch: AtomicUsize,
    /// `None` tells the workers to end.
    batch: Mutex<Option<Arc<Batch>>>,
}

#[derive(Default)]
pub(crate) struct Pool {
    /// 0 until [`Self::resize`] is called.
    threads: usize,
    shared: Arc<Shared>,
    /// Started by the first batch that needs them.
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// Sets the number of threads, the caller's included. 0 chooses one for each core.
    pub fn resize(&mut self, threads: usize) {
        static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
        let threads = if threads == 0 { MAX_DEFAULT_THREADS.min(*CORES) } else { threads.min(MAX_THREADS) };
        if threads != self.threads {
            *self = Pool { threads, shared: Arc::default(), workers: Vec::new() };
        }
    }

    pub fn threads(&self) -> usize {
        self.threads.max(1)
    }

    /// Calls `task` once for each index below `count`, and returns when all calls have.
    pub fn run(&mut self, count: usize, task: &Task) {
        let threads = self.threads().min(count);
        if threads <= 1 {
            for index in 0..count {
                task(0, index);
            }
            return;
        }
        self.start_workers();
        // SAFETY: only the lifetime changes. The pointer is not followed after this function returns: see `Batch::work`.
        let task = TaskPointer(unsafe { std::mem::transmute::<*const Task, *const Task<'static>>(task) });
        let next = (0..threads).map(|owner| CachePadded::new(share(count, threads, owner).start.into())).collect();
        let batch = Arc::new(Batch { task, count, next, finished: CachePadded::default(), panicked: false.into() });
        self.publish(Some(batch.clone()));
        batch.work(0);
        wait_until(|| batch.finished.load(Ordering::Acquire) == count, thread::yield_now);
        assert!(!batch.panicked.load(Ordering::Relaxed), "a task of the NPU model panicked");
    }

    /// Into how many parts a pass over `bytes` of memory is worth cutting.
    fn parts_for(&self, bytes: usize) -> usize {
        const PART_BYTES: usize = 16 << 10;
        (bytes / PART_BYTES).clamp(1, self.threads())
    }

    pub fn copy(&mut self, from: &[u8], to: &mut [u8]) {
        let length = from.len().div_ceil(self.parts_for(from.len()));
        if length == from.len() {
            return to.copy_from_slice(from);
        }
        let parts: Vec<_> = from.chunks(length).zip(to.chunks_mut(length).map(Mutex::new)).collect();
        self.run(parts.len(), &|_, part| lock(&parts[part].1).copy_from_slice(parts[part].0));
    }

    pub fn equal(&mut self, a: &[u8], b: &[u8]) -> bool {
        let parts = self.parts_for(a.len());
        let equal = AtomicBool::new(true);
        if parts == 1 || a.len() != b.len() {
            return a == b;
        }
        self.run(parts, &|_, part| {
            _ = equal.fetch_and(a[share(a.len(), parts, part)] == b[share(a.len(), parts, part)], Ordering::Relaxed)
        });
        equal.into_inner()
    }

    fn start_workers(&mut self) {
        while self.workers.len() + 1 < self.threads {
            let shared = self.shared.clone();
            let number = self.workers.len() + 1;
            let builder = thread::Builder::new().name(format!("npu-{number}"));
            // The threads that there are do the missing ones' shares.
            let Ok(worker) = builder.spawn(move || serve(&shared, number)) else { break };
            self.workers.push(worker);
        }
    }

    fn publish(&self, batch: Option<Arc<Batch>>) {
        *lock(&self.shared.batch) = batch;
        self.shared.epoch.fetch_add(1, Ordering::Release);
        for worker in &self.workers {
            worker.thread().unpark();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.publish(None);
        for worker in self.workers.drain(..) {
            // A worker catches its tasks' panics, so it has none to pass on.
            worker.join().ok();
        }
    }
}

/// Spins at first, since a system call takes longer than most waits. Then offers the core to others, and at last rests.
fn wait_until(is_done: impl Fn() -> bool, rest: fn()) {
    /// Looks between two looks at the clock.
    const SPINS: u32 = 32;
    let since = Instant::now();
    let look = |_| {
        std::hint::spin_loop();
        is_done()
    };
    while !is_done() && !(0..SPINS).any(look) {
        match since.elapsed() {
            waited if waited < SPIN_TIME => {}
            waited if waited < PATIENCE => thread::yield_now(),
            _ => rest(),
        }
    }
}

fn serve(shared: &Shared, thread: usize) {
    let mut seen = 0;
    loop {
        wait_until(|| shared.epoch.load(Ordering::Acquire) != seen, thread::park);
        seen = shared.epoch.load(Ordering::Acquire);
        let Some(batch) = lock(&shared.batch).clone() else { return };
        if thread < batch.next.len() {
            batch.work(thread);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once() {
        let mut pool = Pool::default();
        pool.resize(3);
        for count in 0..200 {
            let calls: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            pool.run(count, &|_, index| _ = calls[index].fetch_add(1, Ordering::Relaxed));
            assert!(calls.iter().all(|calls| calls.load(Ordering::Relaxed) == 1));
        }
    }
}
