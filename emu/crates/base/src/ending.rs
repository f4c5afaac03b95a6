//! How any kind of run ends, as scripts and reports know it.

/// The exit statuses that are ours and not the firmware's.
pub mod status {
    use std::sync::atomic::{AtomicU8, Ordering};

    pub const BAD_INPUT: u8 = 2;
    pub const HOST_FAILURE: u8 = 122;
    pub const FAULT: u8 = 123;
    pub const STUCK_OR_LIMIT: u8 = 124;
    pub const UNMODELLED: u8 = 125;
    /// What a shell shows for SIGPIPE.
    pub const CLOSED_PIPE: u8 = 141;

    pub const SIGINT: u8 = 2;
    static SIGNAL: AtomicU8 = AtomicU8::new(SIGINT);

    /// What a shell shows for the signal that has interrupted this process, or else for Ctrl-C.
    pub fn interrupted() -> u8 {
        128 + SIGNAL.load(Ordering::SeqCst)
    }

    pub fn note_signal(number: u8) {
        SIGNAL.store(number, Ordering::SeqCst);
    }
}

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// The firmware ended itself, or the model ran to its end.
    Exit,
    /// A check found an error, or the NPU faulted.
    Fault,
    /// The core faulted where it could take no fault.
    Lockup,
    /// The core sleeps, and nothing can wake it.
    EndlessSleep,
    /// The core repeats a loop that nothing can end.
    EndlessLoop,
    /// The limit of instructions was reached.
    InstructionLimit,
    /// The limit of virtual time was reached.
    SimulatedTimeLimit,
    /// The limit of real time was reached.
    Timeout,
    /// An NPU job asked for more work than any model does.
    NpuLimit,
    /// The run was cancelled, for instance by Ctrl-C.
    Interrupted,
    /// The run reached the function at which it was to stop.
    Stopped,
    /// The firmware needs something that is not modelled.
    Unmodelled,
    /// The host could not do its part, for instance on a full disk.
    HostFailure,
    /// The run could not start.
    BadInput,
    /// An image was only checked.
    Checked,
    /// A signal ended a Direct Drive program.
    Signal,
}

impl StopReason {
    /// Its name in a report's `stop.reason`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exit => "exit",
            Self::Fault => "fault",
            Self::Lockup => "lockup",
            Self::EndlessSleep => "endless-sleep",
            Self::EndlessLoop => "endless-loop",
            Self::InstructionLimit => "instruction-limit",
            Self::SimulatedTimeLimit => "simulated-time-limit",
            Self::Timeout => "timeout",
            Self::NpuLimit => "npu-limit",
            Self::Interrupted => "interrupted",
            Self::Stopped => "stopped",
            Self::Unmodelled => "unmodelled",
            Self::HostFailure => "host-failure",
            Self::BadInput => "bad-input",
            Self::Checked => "checked",
            Self::Signal => "signal",
        }
    }
}

impl serde::Serialize for StopReason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
