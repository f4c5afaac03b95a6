//! A model or a machine that one call at a time may use, and only in the process that made it.
//!
//! A forked child has none of its threads, and shares the pages of its compiled code, its temporary files and its
//! scripts with the parent. So the child neither uses it nor drops it.

use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use pyo3::prelude::*;

use crate::call::{Raised, call};
use crate::failure::Failure;

pub struct Guarded<T> {
    /// What messages call it.
    noun: &'static str,
    process: u32,
    raised: Raised,
    /// `None` once it is closed.
    value: Mutex<Option<T>>,
}

impl<T: Send> Guarded<T> {
    /// `make` gives `Raised::condition` to what it makes.
    pub fn new(
        py: Python<'_>,
        noun: &'static str,
        make: impl FnOnce(&Raised) -> Result<T, Failure> + Send,
    ) -> PyResult<Self> {
        let raised = Raised::default();
        let value = raised.or(call(py, || make(&raised)))?;
        Ok(Self { noun, process: process::id(), raised, value: Mutex::new(Some(value)) })
    }

    pub fn raised(&self) -> &Raised {
        &self.raised
    }

    pub fn with<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut T) -> Result<R, Failure> + Send) -> PyResult<R> {
        let mut has_begun = false;
        // The lock is taken inside the call, so that a panic poisons it.
        let result = call(py, || {
            let mut guard = self.lock()?;
            has_begun = true;
            work(guard.as_mut().ok_or_else(|| Failure::usage(format!("the {} is closed", self.noun)))?)
        });
        // Otherwise what was raised belongs to the call that has the lock.
        if has_begun { self.raised.or(result) } else { result }
    }

    pub fn close(&self, py: Python<'_>) -> PyResult<()> {
        if self.check_process().is_err() || self.value.is_poisoned() {
            return Ok(());
        }
        call(py, || self.lock().map(|mut guard| *guard = None))
    }

    pub fn check_process(&self) -> Result<(), Failure> {
        if process::id() == self.process {
            return Ok(());
        }
        let noun = self.noun;
        Err(Failure::usage(format!("a {noun} cannot be used after a fork; make a new one in the child process")))
    }

    fn lock(&self) -> Result<MutexGuard<'_, Option<T>>, Failure> {
        self.check_process()?;
        let noun = self.noun;
        self.value.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Failure::usage(format!("the {noun} is in the middle of another call")),
            TryLockError::Poisoned(_) => Failure::internal(&format!("an earlier panic has left the {noun} unusable")),
        })
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if process::id() != self.process {
            std::mem::forget(self.value.get_mut().unwrap_or_else(PoisonError::into_inner).take());
        }
    }
}
