//! A call into the library: it releases the GIL, heeds Ctrl-C, and lets no panic out.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::failure::Failure;

/// A look takes the GIL, for which a busy thread can make us wait 5 ms.
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(100);

thread_local! {
    /// When to run Python's signal handlers next. It is never set on the library's own threads.
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Failure> + Send) -> PyResult<T> {
    // A call from a callback must not put off the look of the call around it.
    let outer = NEXT_LOOK.get();
    NEXT_LOOK.set(outer.or_else(|| Some(Instant::now() + TIME_BETWEEN_LOOKS)));
    let result = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    NEXT_LOOK.set(outer);
    Ok(result.unwrap_or_else(|panic| Err(Failure::of_panic(&*panic)))?)
}

/// What a signal handler, a callback or a peripheral has raised. It stops the run, and the call raises it again.
#[derive(Clone, Default)]
pub struct Raised(Arc<State>);

#[derive(Default)]
struct State {
    is_set: AtomicBool,
    exception: Mutex<Option<PyErr>>,
}

impl Raised {
    pub fn set(&self, exception: PyErr) {
        self.0.exception.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(exception);
        self.0.is_set.store(true, Ordering::Release);
    }

    /// For the library's `cancel_when`.
    pub fn condition(&self) -> impl Fn() -> bool + Send + Sync + RefUnwindSafe + use<> {
        let raised = self.clone();
        move || {
            if NEXT_LOOK.get().is_some_and(|due| Instant::now() >= due) {
                NEXT_LOOK.set(Some(Instant::now() + TIME_BETWEEN_LOOKS));
                if let Some(Err(exception)) = Python::try_attach(|py| py.check_signals()) {
                    raised.set(exception);
                }
            }
            raised.0.is_set.load(Ordering::Acquire)
        }
    }

    /// The exception, if there is one, takes the place of what the call came to.
    pub fn or<T>(&self, result: PyResult<T>) -> PyResult<T> {
        if !self.0.is_set.swap(false, Ordering::Acquire) {
            return result;
        }
        let exception = self.0.exception.lock().unwrap_or_else(PoisonError::into_inner).take();
        exception.map_or(result, Err)
    }
}
