//! An inference as the program sees it: a status, and a descriptor that becomes readable when it has ended.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::pmu::Counters;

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
}

pub struct Inference {
    pub wanted: Counters,
    status: Mutex<Status>,
    /// The other end is the program's.
    socket: UnixStream,
}

impl Inference {
    /// An inference, and the program's descriptor for it.
    pub fn new(status: Status, wanted: Counters) -> io::Result<(Self, UnixStream)> {
        let (socket, programs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        Ok((Self { wanted, status: Mutex::new(status), socket }, programs))
    }

    fn lock(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self) -> Status {
        self.lock().clone()
    }

    /// Whether the program has closed all its descriptors for it.
    pub fn is_closed(&self) -> bool {
        (&self.socket).read(&mut [0]).map_or_else(|error| error.kind() == io::ErrorKind::ConnectionReset, |n| n == 0)
    }

    /// Moves on to the status that `step` gives. If the inference has ended, `step` is not called and this is false,
    /// so a cancelled one never touches its buffers afterwards.
    pub fn advance(&self, step: impl FnOnce() -> Status) -> bool {
        let mut status = self.lock();
        if !matches!(*status, Status::Pending | Status::Running) {
            return false;
        }
        *status = step();
        if *status != Status::Running {
            // This fails only if nobody is left to wait.
            (&self.socket).write_all(&[0]).ok();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_inference_is_readable_and_takes_no_result() {
        let (inference, mut descriptor) = Inference::new(Status::Pending, Counters::default()).unwrap();
        descriptor.set_nonblocking(true).unwrap();
        assert!(inference.advance(|| Status::Running));
        assert!(descriptor.read(&mut [0]).is_err());
        assert!(inference.advance(|| Status::Aborted));
        assert_eq!(descriptor.read(&mut [0]).unwrap(), 1);
        assert!(!inference.advance(|| unreachable!()));
        assert_eq!((inference.status(), inference.is_closed()), (Status::Aborted, false));
    }
}
