//! Why a run ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The firmware ended itself.
    Exit {
        code: i32,
        via: ExitRoute,
    },
    /// The core faulted where it could take no fault.
    Lockup,
    /// The core sleeps and nothing is left that could wake it.
    Asleep,
    /// The core repeats a loop that nothing can end.
    Spinning,
    /// The guest needs something that is not modelled; the text names it.
    Unmodelled(String),
    /// A device or an observer found an error, and has reported it as a diagnostic.
    Diagnosed,
    InstructionLimit,
    /// Virtual time reached its limit.
    CycleLimit,
    /// The host's clock reached its limit.
    Timeout,
    /// The user pressed Ctrl-C.
    Interrupted,
    /// The next instruction has a breakpoint of ours on it.
    Breakpoint,
    /// An observer or the host asked for a pause; the run can go on.
    Paused,
    /// The host could not do its part, for instance write the console's output.
    HostFailure(String),
}

impl Stop {
    /// Whether the run has no result, so that its dumps must not replace earlier ones.
    pub fn cuts_output_short(&self) -> bool {
        matches!(self, Self::Interrupted | Self::HostFailure(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitRoute {
    Semihosting,
    /// 0x04 or a shutdown tag on a UART.
    Uart,
}

/// What ends a run from outside the machine.
#[derive(Clone, Debug, Default)]
pub struct Cutoff {
    pub wall_clock: Option<Instant>,
    /// Set from another thread or a signal handler.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl Cutoff {
    pub fn reached(&self) -> Option<Stop> {
        if self.interrupt.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            return Some(Stop::Interrupted);
        }
        self.wall_clock.filter(|&limit| Instant::now() >= limit).map(|_| Stop::Timeout)
    }
}
