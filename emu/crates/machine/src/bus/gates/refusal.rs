//! An access that a controller has refused.

use super::{GateId, PpcPort};
use crate::bus::{Attributes, BusError, Direction, Master, Wire};

/// Tells the controllers of each refusal.
pub const REFUSED_ACCESS: Wire<Refusal> = Wire::new("refused access");

/// What a master gets for an access that is refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Response {
    /// A read gives zero, and a write is lost.
    #[default]
    Ignore,
    BusError,
}

impl Response {
    pub fn bus_error_if(condition: bool) -> Self {
        if condition { Self::BusError } else { Self::Ignore }
    }

    /// What a read gives.
    pub fn outcome(self) -> Result<u32, BusError> {
        if self == Self::Ignore { Ok(0) } else { Err(BusError) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub address: u32,
    pub attributes: Attributes,
    /// None for the fetch of an instruction.
    pub direction: Option<Direction>,
}

impl Attempt {
    pub fn of(address: u32, attributes: Attributes, direction: Direction) -> Self {
        Self { address, attributes, direction: Some(direction) }
    }

    /// The core's decoder and the NPU work in place on RAM, so they cannot be handed zeros.
    pub(super) fn needs_data(&self) -> bool {
        self.direction.is_none() || self.attributes.master == Master::Npu
    }

    /// Such as `a Non-secure unprivileged write`.
    pub fn kind(&self) -> String {
        let security = if self.attributes.secure { "Secure" } else { "Non-secure" };
        let privilege = if self.attributes.privileged { "" } else { " unprivileged" };
        let action = match self.direction {
            Some(Direction::Read) => "read",
            Some(Direction::Write) => "write",
            None => "fetch",
        };
        format!("a {security}{privilege} {action}")
    }

    pub fn master(&self) -> &'static str {
        match self.attributes.master {
            Master::Core => "the core",
            Master::Npu => "the NPU",
            Master::Dma => "DMA",
            Master::Peripheral => "a device",
            Master::Debugger => "the debugger",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Controller {
    /// `offset` counts from the start of its block 0.
    Blocks {
        gate: GateId,
        offset: u32,
    },
    Ppc(PpcPort),
    /// One that needs no telling.
    Other,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub controller: Controller,
    /// What messages call the controller.
    pub name: String,
    /// A clause about the controller, such as `its block 3 is Secure`.
    pub reason: String,
    pub attempt: Attempt,
    pub response: Response,
}
