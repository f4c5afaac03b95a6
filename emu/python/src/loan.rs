//! Lends a `&mut T` to Python code, which cannot hold a reference, for as long as a callback runs.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Mutex, PoisonError};

pub struct Loan<T>(Mutex<Option<Pointer<T>>>);

struct Pointer<T>(*mut T);

// SAFETY: it stands for a `&mut T`, which can be sent if `T` can.
unsafe impl<T: Send> Send for Pointer<T> {}

impl<T> Loan<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn lend<R>(&self, value: &mut T, during: impl FnOnce() -> R) -> R {
        struct Recall<'a, T>(&'a Loan<T>);
        impl<T> Drop for Recall<'_, T> {
            fn drop(&mut self) {
                self.0.set(None);
            }
        }
        let _recall = Recall(self);
        self.set(Some(Pointer(ptr::from_mut(value))));
        during()
    }

    /// `work` gets nothing unless a value is lent and no other call has it.
    pub fn borrow<R>(&self, work: impl FnOnce(Option<&mut T>) -> R) -> R {
        let guard = self.0.try_lock().ok().filter(|guard| guard.is_some());
        // SAFETY: `lend` holds the only other reference and does not use it. It returns only once it has removed the
        // pointer, for which it waits for this lock. The lock also keeps other borrowers out.
        work(guard.as_ref().and_then(|guard| guard.as_ref()).map(|pointer| unsafe { &mut *pointer.0 }))
    }

    fn set(&self, pointer: Option<Pointer<T>>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = pointer;
    }
}
