//! An AArch64 core, for platforms whose `cpu.core` is one.
//!
//! Unicorn runs the unprivileged instructions (`engine`), apart from those in `matrix`. Everything privileged is ours
//! (`system`, `instructions`), and so are time and the devices.

mod access;
mod debug;
mod decode;
mod engine;
mod flow;
mod inspect;
mod instructions;
mod matrix;
mod observe;
mod run;
mod system;

use std::collections::BTreeSet;

use debug::DebugState;
pub use debug::{DebugEvent, Watchpoint};
pub use decode::{FRAME_POINTER, LINK_REGISTER, describe, is_unallocated_half};
use emu_base::{Error, ErrorKind};
pub use engine::Store;
use engine::UnicornCore;
pub use observe::Milestone;
use system::System;
pub use system::{Abort, AccessType, Exception};

use crate::Clock;
use crate::bus::Bus;
use crate::cpu::CoreConfig;
use crate::machine::Stop;
use crate::machine::flow::Flow;

/// An exception that the guest took.
#[derive(Clone, Copy)]
pub struct TakenException {
    pub exception: Exception,
    pub pc: u64,
    /// The link register and the frame pointer at that time.
    pub lr: u64,
    pub fp: u64,
    pub from_level: usize,
    pub to_level: usize,
    pub vector: u64,
}

pub struct AArch64 {
    engine: UnicornCore,
    system: System,
    pc: u64,
    clock: Clock,
    reset_address: u64,
    /// It has run WFI, and no interrupt has come yet.
    is_asleep: bool,
    /// The first exception that has not been returned from. A fault displaces any other kind.
    unreturned: Option<TakenException>,
    /// The last exception, and the instruction count at which it was taken.
    latest: Option<(TakenException, u64)>,
    breakpoints: BTreeSet<u32>,
    /// Observers get a [`Milestone`] before the instructions here.
    waypoints: BTreeSet<u32>,
    /// Present while a debugger is.
    debug: Option<DebugState>,
    flow: Option<Box<Flow>>,
    /// The vectors of the handlers that have not returned, innermost last.
    handlers: Vec<u64>,
}

impl AArch64 {
    /// A core that has yet to be reset. It starts at `entry_point`, unless `config` gives an address.
    pub(crate) fn new(config: &CoreConfig, entry_point: u32, bus: &mut Bus) -> Result<Self, Error> {
        let engine = UnicornCore::new(&mut bus.memory).map_err(crate::cpu::unicorn_cannot_start)?;
        let reset_address = if config.init_svtor == 0 { entry_point } else { config.init_svtor };
        Ok(Self {
            engine,
            system: System::new(config.clock_hz),
            pc: 0,
            clock: Clock::new(config.clock_hz),
            reset_address: reset_address.into(),
            is_asleep: false,
            unreturned: None,
            latest: None,
            breakpoints: BTreeSet::new(),
            waypoints: BTreeSet::new(),
            debug: None,
            flow: None,
            handlers: Vec::new(),
        })
    }

    /// Makes the engine stop at `address` if anyone wants that, and otherwise not.
    fn update_breakpoint(&mut self, address: u32) -> Result<(), Stop> {
        let is_wanted = self.breakpoints.contains(&address) || self.waypoints.contains(&address);
        Ok(self.engine.set_breakpoint(address.into(), is_wanted)?)
    }
}

impl From<unicorn_engine::uc_error> for Stop {
    fn from(error: unicorn_engine::uc_error) -> Self {
        Self::HostFailure(Error::new(ErrorKind::Host, format!("Unicorn failed with {error:?}")))
    }
}
