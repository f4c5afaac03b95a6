//! Why a job stopped early.

use std::fmt;

/// The class of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The stream holds a command or a field value that the NPU does not have.
    Command,
    /// The hardware has this feature, but the model does not.
    Unsupported,
    /// An access lies outside the memory that the NPU can reach.
    Bus,
    /// An address that must be a multiple of 16 is not.
    Misaligned,
    /// A weight or scale stream is corrupt, or was encoded for another configuration.
    Weights,
    /// The data is illegal: a division by zero, or a DMA index past its bound.
    Data,
    /// A branch leaves the stream.
    Branch,
    /// The stream never ends, or passes one of the model's limits.
    Limit,
    /// The host gave up on the job, through [`Memory::is_cancelled`](crate::Memory::is_cancelled).
    Cancelled,
}

/// What stopped a job, and where. Its `Display` form is a complete message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The class of the fault.
    pub kind: FaultKind,
    /// The command that failed, such as `CONV`. `None` if no command could be read.
    pub command: Option<&'static str>,
    /// The command's offset in the stream, in bytes.
    pub offset: u32,
    /// The region (base pointer) through which the failed access went.
    pub region: Option<u8>,
    /// The first address of the failed access.
    pub address: Option<u64>,
    /// The cause in words, without the fields above.
    pub cause: String,
}

pub(crate) type Result<T> = std::result::Result<T, Box<Fault>>;

impl Fault {
    /// A fault whose command and offset the job fills in later.
    #[cold]
    pub(crate) fn new(kind: FaultKind, cause: impl Into<String>) -> Box<Fault> {
        let cause = cause.into();
        Box::new(Fault { kind, command: None, offset: 0, region: None, address: None, cause })
    }

    pub(crate) fn reserved(field: &str, value: impl fmt::Display) -> Box<Fault> {
        Fault::new(FaultKind::Command, format!("{field} has the reserved value {value}"))
    }

    pub(crate) fn unsupported(feature: &str) -> Box<Fault> {
        Fault::new(FaultKind::Unsupported, format!("{feature} is not modelled"))
    }

    pub(crate) fn at(mut self: Box<Self>, region: Option<u8>, address: u64) -> Box<Fault> {
        self.region = region;
        self.address = Some(address);
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = self.command.unwrap_or("the command");
        write!(f, "{command} at stream offset {:#x}: {}", self.offset, self.cause)?;
        match (self.region, self.address) {
            (Some(region), Some(address)) => write!(f, " (region {region}, address {address:#x})"),
            (None, Some(address)) => write!(f, " (address {address:#x})"),
            (_, None) => Ok(()),
        }
    }
}

impl std::error::Error for Fault {}
