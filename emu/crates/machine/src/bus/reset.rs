//! Why the system resets.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResetCause {
    /// Power-on, a debugger or the library.
    #[default]
    Outside,
    /// AIRCR.SYSRESETREQ.
    Core,
    /// The system control block's SWRESET.
    Software,
    NonSecureWatchdog,
    SecureWatchdog,
    SlowWatchdog,
    /// The life cycle manager starts secure provisioning.
    LifeCycle,
}

impl ResetCause {
    pub fn is_watchdog(self) -> bool {
        matches!(self, Self::NonSecureWatchdog | Self::SecureWatchdog | Self::SlowWatchdog)
    }

    /// Who asks for it, as the subject of a sentence.
    pub fn agent(self) -> &'static str {
        match self {
            Self::Outside => "the host",
            Self::Core => "a write to AIRCR",
            Self::Software => "a write to SWRESET",
            Self::NonSecureWatchdog => "the Non-secure watchdog",
            Self::SecureWatchdog => "the Secure watchdog",
            Self::SlowWatchdog => "the slow watchdog",
            Self::LifeCycle => "the life cycle manager",
        }
    }
}
