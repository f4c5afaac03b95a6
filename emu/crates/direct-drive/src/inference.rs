//! An inference as the program sees it: a status, and an end that it can wait for.

use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use crate::lock;
use crate::pmu::{Counters, Wanted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Running,
    Ok(Counters),
    Error,
    Aborted,
}

impl Status {
    /// The end of its name in the header.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pending => "STATUS_PENDING",
            Self::Running => "STATUS_RUNNING",
            Self::Ok(_) => "STATUS_OK",
            Self::Error => "STATUS_ERROR",
            Self::Aborted => "STATUS_ABORTED",
        }
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// Our side of the program's descriptor for an inference.
pub trait Descriptor: Send + Sync {
    /// Whether the program has closed every copy of it.
    fn is_closed(&self) -> bool;

    fn make_readable(&self);
}

pub struct Inference {
    pub wanted: Wanted,
    status: Mutex<Status>,
    ended: Condvar,
    /// A job of the mainline driver's has none.
    pub descriptor: OnceLock<Box<dyn Descriptor>>,
}

impl Inference {
    pub fn new(status: Status, wanted: Wanted) -> Arc<Self> {
        Self { wanted, status: Mutex::new(status), ended: Condvar::new(), descriptor: OnceLock::new() }.into()
    }

    pub fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    pub fn is_closed(&self) -> bool {
        self.descriptor.get().is_some_and(|descriptor| descriptor.is_closed())
    }

    /// Moves on to the status that `step` gives. If the inference has ended, `step` is not called and this is false,
    /// so a cancelled one never touches its buffers afterwards.
    pub fn advance(&self, step: impl FnOnce() -> Status) -> bool {
        let mut status = lock(&self.status);
        if status.has_ended() {
            return false;
        }
        *status = step();
        if status.has_ended() {
            self.ended.notify_all();
            if let Some(descriptor) = self.descriptor.get() {
                descriptor.make_readable();
            }
        }
        true
    }

    /// Waits in real time, and returns whether it has ended.
    pub fn wait(&self, limit: Duration) -> bool {
        let waited = self.ended.wait_timeout_while(lock(&self.status), limit, |status| !status.has_ended());
        waited.is_ok_and(|(status, _)| status.has_ended())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_inference_has_ended_and_takes_no_result() {
        let inference = Inference::new(Status::Pending, Wanted::default());
        assert!(inference.advance(|| Status::Running));
        assert!(!inference.wait(Duration::ZERO));
        assert!(inference.advance(|| Status::Aborted));
        assert!(inference.wait(Duration::MAX));
        assert!(!inference.advance(|| unreachable!()));
        assert_eq!(inference.status(), Status::Aborted);
    }
}
