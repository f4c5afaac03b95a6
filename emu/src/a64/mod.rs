//! An AArch64 core, for platforms whose `cpu.core` is one. It takes the Cortex-M's place on the same bus.
//!
//! Unicorn runs the unprivileged instructions (`engine`), apart from those in `matrix`. Everything privileged is ours
//! (`system`, `instructions`), and so are time and the devices.

mod access;
mod decode;
mod engine;
mod explain;
mod flow;
mod inspect;
mod instructions;
mod lookout;
mod matrix;
mod run;
mod system;
mod watch;

use std::collections::BTreeSet;
use std::rc::Rc;

use engine::Engine;
use lookout::Lookout;
pub use lookout::Sighting;
use system::{Exception, System, Time};
use watch::Watch;

use crate::bus::Bus;
use crate::cpu::EngineError;
use crate::flow::Flow;
use crate::image::Image;
use crate::platform::Platform;
use crate::stop::Stop;

/// An exception that the guest took.
#[derive(Clone, Copy)]
struct Taken {
    exception: Exception,
    pc: u64,
    /// The link register and the frame pointer at that time.
    lr: u64,
    fp: u64,
    from_level: usize,
    to_level: usize,
    vector: u64,
}

pub struct Core {
    engine: Engine,
    system: System,
    pc: u64,
    time: Time,
    clock_hz: u64,
    /// It has run WFI, and no interrupt has come yet.
    is_asleep: bool,
    next_tick: u64,
    /// The first exception that has not been returned from. A fault displaces any other kind.
    unreturned: Option<Taken>,
    /// The last exception, and the instruction count at which it was taken.
    latest: Option<(Taken, u64)>,
    breakpoints: BTreeSet<u32>,
    watch: Watch,
    /// Present while a debugger is.
    lookout: Option<Lookout>,
    flow: Option<Rc<Flow>>,
    /// The top of the stack as the image names it, for the flow.
    first_sp: u64,
    /// The vectors of the handlers that have not returned, innermost last.
    handlers: Vec<u64>,
}

impl Core {
    /// A core in its reset state at EL3, about to run the entry point of the first image.
    pub fn new(platform: &Platform, images: &[Image], bus: &mut Bus) -> Result<Self, EngineError> {
        let engine = Engine::new(&mut bus.memory);
        let engine = engine.map_err(|error| EngineError::Unavailable(format!("Unicorn failed with {error:?}")))?;
        let reset_address = Some(platform.cpu.init_svtor).filter(|&address| address != 0);
        if let Some(semihosting) = &mut bus.host.semihosting {
            semihosting.heap_info = heap_info(platform, images).unwrap_or_default();
        }
        Ok(Self {
            engine,
            system: System::new(platform.cpu.clock_hz),
            pc: reset_address.or(images.first().and_then(|image| image.entry)).unwrap_or(0).into(),
            time: Time::default(),
            clock_hz: platform.cpu.clock_hz,
            is_asleep: false,
            next_tick: 0,
            unreturned: None,
            latest: None,
            breakpoints: BTreeSet::new(),
            watch: Watch::default(),
            lookout: None,
            flow: None,
            first_sp: 0,
            handlers: Vec::new(),
        })
    }

    /// Makes runs end with [`Stop::Breakpoint`] before the instructions at `addresses`.
    pub fn set_breakpoints(&mut self, addresses: BTreeSet<u32>) {
        let old = std::mem::replace(&mut self.breakpoints, addresses);
        for address in &old ^ &self.breakpoints {
            // This fails only if the host has no memory left, which the next run reports.
            self.update_breakpoint(address).ok();
        }
    }

    fn update_breakpoint(&mut self, address: u32) -> Result<(), Stop> {
        let is_wanted = self.breakpoints.contains(&address) || self.watch.waits_at(address);
        Ok(self.engine.set_breakpoint(address.into(), is_wanted)?)
    }
}

/// Newlib takes its stack from semihosting. Heap and stack share what the images leave of their memory.
fn heap_info(platform: &Platform, images: &[Image]) -> Option<[u32; 4]> {
    const STACK_BYTES: u64 = 8 << 20;
    let used = images.iter().flat_map(|image| &image.segments).map(|segment| segment.run_range().end).max()?;
    let (memory, offset) = platform.memory_at(u32::try_from(used.checked_sub(1)?).ok()?)?;
    let top = (used - 1 + u64::from(memory.place.size - offset)).min(0xFFFF_F000);
    let start = used.next_multiple_of(16).min(top);
    let limit = (top - STACK_BYTES.min((top - start) / 2)) & !15;
    Some([start, limit, top, limit].map(|address| address as u32))
}

impl From<unicorn_engine::uc_error> for Stop {
    fn from(error: unicorn_engine::uc_error) -> Self {
        Self::HostFailure(format!("Unicorn failed with {error:?}"))
    }
}
