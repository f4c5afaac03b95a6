//! Shares the samples of a batch among threads. What comes out is what one thread would give.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use emu_base::{Error, ErrorKind};

use super::executor::{Executor, Pass};

/// The default is one thread for each core, up to this many.
const USUAL_MAX_THREADS: usize = 8;

/// How many executors a batch can keep busy.
pub fn worker_count(threads: usize, samples: usize) -> usize {
    let cores = || thread::available_parallelism().map_or(1, NonZero::get).min(USUAL_MAX_THREADS);
    match (threads, samples) {
        (_, 0 | 1) => 1,
        (0, _) => cores().min(samples),
        _ => threads.min(samples),
    }
}

/// Runs samples `0..count`, up to the first that fails, and gives their passes in order.
pub fn run_all(
    executors: &mut [Box<dyn Executor>],
    count: usize,
    run: impl Fn(&mut dyn Executor, usize) -> Result<Pass, Error> + Sync,
) -> Result<Vec<Pass>, Error> {
    let next = AtomicUsize::new(0);
    // Samples are taken in order, so all before a failure have been taken when it stops the rest.
    let work = |executor: &mut Box<dyn Executor>| {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= count {
                return results;
            }
            let result = run(executor.as_mut(), index);
            if !result.as_ref().is_ok_and(|pass| pass.status == 0) {
                next.fetch_max(count, Ordering::Relaxed);
            }
            results.push((index, result));
        }
    };
    let Some((own, others)) = executors.split_first_mut() else {
        return Err(Error::new(ErrorKind::Host, "there is nothing to run the model on"));
    };
    let mut results = thread::scope(|scope| {
        // If the host gives no more threads, those that there are do all the work.
        let spawn = |executor| thread::Builder::new().spawn_scoped(scope, || work(executor)).ok();
        let helpers: Vec<_> = others.iter_mut().filter_map(spawn).collect();
        let mut results = work(own);
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);

    let mut passes = Vec::new();
    for (_, result) in results {
        let pass = result?;
        let has_failed = pass.status != 0;
        passes.push(pass);
        if has_failed {
            break;
        }
    }
    Ok(passes)
}
