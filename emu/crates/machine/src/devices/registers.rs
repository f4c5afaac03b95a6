//! Devices with no behaviour: plain registers, constants, and devices that are known by name only.

use std::collections::BTreeMap;

use emu_base::finding::{Code, Finding};

use super::options::ResetValues;
use super::peripheral::Peripheral;
use super::{DeviceModel, Wiring};
use crate::BadState;
use crate::bus::{Context, Stateful};
use crate::machine::Stop;

/// What has been written to registers, by offset.
pub type Written = BTreeMap<u32, u32>;

/// Registers that keep what is written. Until then they hold their values at reset, or zero.
#[derive(Default)]
pub(super) struct RegisterBank {
    at_reset: BTreeMap<u32, u32>,
    pub written: Written,
}

impl RegisterBank {
    pub fn new(at_reset: BTreeMap<u32, u32>) -> Self {
        Self { at_reset, written: Written::new() }
    }

    pub fn value(&self, offset: u32) -> u32 {
        self.written.get(&offset).or(self.at_reset.get(&offset)).copied().unwrap_or(0)
    }

    pub fn store(&mut self, offset: u32, value: u32) {
        self.written.insert(offset, value);
    }

    pub fn reset(&mut self) {
        self.written.clear();
    }

    /// Resets all but the registers at `kept`.
    pub fn reset_except(&mut self, kept: &[u32]) {
        self.written.retain(|offset, _| kept.contains(offset));
    }
}

/// With `IS_WRITABLE` they keep what is written, and do nothing.
pub struct StubRegisters<const IS_WRITABLE: bool>(RegisterBank);

pub type PlainRegisters = StubRegisters<true>;
pub type Constants = StubRegisters<false>;

impl<const IS_WRITABLE: bool> DeviceModel for StubRegisters<IS_WRITABLE> {
    const NAME: &str = if IS_WRITABLE { "registers" } else { "constants" };
    type Options = ResetValues;

    fn new(ResetValues(values): ResetValues, _: Wiring) -> Self {
        Self(RegisterBank::new(values))
    }
}

impl<const IS_WRITABLE: bool> Peripheral for StubRegisters<IS_WRITABLE> {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        Some(self.0.value(offset))
    }

    fn set(&mut self, offset: u32, value: u32, _cx: &mut Context) {
        if IS_WRITABLE {
            self.0.store(offset, value);
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.0.reset();
    }
}

impl<const IS_WRITABLE: bool> Stateful for StubRegisters<IS_WRITABLE> {
    type State = Written;

    fn save(&self) -> Written {
        self.0.written.clone()
    }

    fn load(&mut self, state: Written, _now: u64) -> Result<(), BadState> {
        self.0.written = state;
        Ok(())
    }
}

/// A device that the board has and the emulator lacks. It reads as zero, and its first use is reported.
/// With `STOPS` the user relies on it, so that use ends the run.
pub struct Unmodelled<const STOPS: bool>;

pub type Absent = Unmodelled<false>;
pub type AbsentStop = Unmodelled<true>;

impl<const STOPS: bool> DeviceModel for Unmodelled<STOPS> {
    const NAME: &str = if STOPS { "absent-stop" } else { "absent" };
    type Options = ();

    fn new((): (), _: Wiring) -> Self {
        Self
    }
}

impl<const STOPS: bool> Peripheral for Unmodelled<STOPS> {
    fn get(&self, _offset: u32, _now: u64) -> Option<u32> {
        None
    }

    fn set(&mut self, _offset: u32, _value: u32, _cx: &mut Context) {}

    fn reset(&mut self, _cx: &mut Context) {}

    fn unmodelled(&self, _offset: u32, cx: &mut Context) {
        let name = cx.name();
        if STOPS {
            cx.request_stop(Stop::unmodelled(format!("the device {name}")));
        } else {
            let message =
                format!("the firmware uses {name}, which is not modelled; it reads as zero and ignores writes");
            cx.report(Finding::warning(Code::UnmodelledDevice, message));
        }
    }
}

impl<const STOPS: bool> Stateful for Unmodelled<STOPS> {
    type State = ();

    fn save(&self) {}

    fn load(&mut self, (): (), _now: u64) -> Result<(), BadState> {
        Ok(())
    }
}
