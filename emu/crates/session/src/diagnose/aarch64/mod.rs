//! The checks of an AArch64 run: what start-up code writes, and whether heap and stack meet.

mod explain;
mod stack;

use std::collections::BTreeSet;

use emu_machine::aarch64::{AArch64, LINK_REGISTER, Milestone};
use emu_machine::bus::Bus;
use emu_machine::machine::Stop;
pub use explain::{AArch64Scene, unreturned_fault};
use stack::MainStack;

use super::check::StartUp;
use super::ranges::span;
use super::{FirmwareInfo, Scrutiny};

pub struct AArch64Checks {
    scrutiny: Scrutiny,
    start_up: Option<StartUp>,
    /// Until it has been reached.
    main: Option<u32>,
    sbrk: Option<u32>,
    /// Where calls of `sbrk` return to, and what the one under way asks for.
    sbrk_returns: BTreeSet<u32>,
    sbrk_increment: Option<i64>,
    stack: MainStack,
}

impl AArch64Checks {
    pub fn new(scrutiny: Scrutiny, firmware: &FirmwareInfo, core: &mut AArch64, bus: &mut Bus) -> Self {
        let checks = Self {
            scrutiny,
            start_up: Some(StartUp::new(firmware, scrutiny.start_up_budget())),
            main: firmware.symbol("main").map(|symbol| symbol.address),
            sbrk: firmware.sbrk(),
            sbrk_returns: BTreeSet::new(),
            sbrk_increment: None,
            stack: MainStack::default(),
        };
        if let Err(stop) = checks.attach(core) {
            bus.signals.request_stop(stop);
        }
        checks
    }

    fn attach(&self, core: &mut AArch64) -> Result<(), Stop> {
        for address in self.main.into_iter().chain(self.sbrk) {
            core.set_waypoint(address, true)?;
        }
        core.record_stores(true)
    }

    pub fn scene<'a, 'f>(
        &'a self,
        firmware: &'a FirmwareInfo<'f>,
        core: &'a AArch64,
        bus: &'a Bus,
    ) -> AArch64Scene<'a, 'f> {
        AArch64Scene { firmware, core, bus, stack: &self.stack }
    }

    pub fn milestone(&mut self, milestone: Milestone, firmware: &FirmwareInfo, core: &mut AArch64, bus: &mut Bus) {
        let outcome = match milestone {
            Milestone::Waypoint(address) => self.reach(address, firmware, core, bus),
            Milestone::SliceEnded { instructions } => self.end_slice(instructions, firmware, core, bus),
        };
        if let Err(stop) = outcome {
            bus.signals.request_stop(stop);
        }
    }

    /// Gives the verdict on start-up code that came to an end before `main`.
    pub fn conclude(&mut self, firmware: &FirmwareInfo, core: &mut AArch64, bus: &mut Bus) {
        // The run is over, whatever Unicorn says.
        self.judge_start_up(false, firmware, core, bus).ok();
    }

    fn end_slice(&mut self, ran: u64, firmware: &FirmwareInfo, core: &mut AArch64, bus: &mut Bus) -> Result<(), Stop> {
        if let Some(start_up) = &mut self.start_up {
            let began = core.instructions() - ran;
            for store in core.take_stores() {
                let site = (store.pc as u32, store.sp as u32);
                start_up.note_store(site, span(store.address, store.size), began + store.after);
            }
            if start_up.is_spent(core.instructions()) {
                self.judge_start_up(false, firmware, core, bus)?;
            }
        }
        if self.scrutiny == Scrutiny::Sanitize
            && let Some(finding) = self.stack.guard(firmware, core)
        {
            self.scrutiny.report(self.scene(firmware, core, bus).traced(finding), bus);
        }
        Ok(())
    }

    fn reach(&mut self, address: u32, firmware: &FirmwareInfo, core: &mut AArch64, bus: &mut Bus) -> Result<(), Stop> {
        if self.main == Some(address) {
            self.main = None;
            core.set_waypoint(address, false)?;
            self.stack.begin(firmware, core.sp());
            self.judge_start_up(true, firmware, core, bus)?;
        } else if self.sbrk == Some(address) {
            let back = core.x_or_zero(LINK_REGISTER) as u32;
            // Some libraries pass an `int`.
            self.sbrk_increment = Some((core.x_or_zero(0) as i32).into());
            self.sbrk_returns.insert(back);
            core.set_waypoint(back, true)?;
        } else if self.sbrk_returns.contains(&address)
            && let Some(increment) = self.sbrk_increment.take()
            && let Some(finding) = self.stack.grow_heap(increment, address, firmware, core)
        {
            self.scrutiny.report(self.scene(firmware, core, bus).traced(finding), bus);
        }
        Ok(())
    }

    fn judge_start_up(
        &mut self,
        reached_main: bool,
        firmware: &FirmwareInfo,
        core: &mut AArch64,
        bus: &mut Bus,
    ) -> Result<(), Stop> {
        let Some(start_up) = self.start_up.take() else { return Ok(()) };
        self.scrutiny.report_start_up(start_up.judge_stores(firmware, reached_main, bus), bus);
        core.record_stores(false)
    }
}
