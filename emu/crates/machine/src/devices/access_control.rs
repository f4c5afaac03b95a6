//! The Corstone subsystem's secure access configuration.
//!
//! `NSCCFG` tells the core where secure gateways may be. The peripheral protection controllers keep
//! their settings, and block no access.

use crate::BadState;
use crate::bus::{Context, Stateful};
use crate::devices::peripheral::Peripheral;
use crate::devices::registers::{RegisterBank, Written};
use crate::devices::{DeviceModel, Wiring};

const NSCCFG: u32 = 0x14;

pub struct AccessControl(RegisterBank);

impl DeviceModel for AccessControl {
    const NAME: &str = "access-control";
    type Options = ();

    fn new((): (), _: Wiring) -> Self {
        Self(RegisterBank::default())
    }
}

impl Peripheral for AccessControl {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        Some(self.0.value(offset))
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        self.0.store(offset, value);
        if offset == NSCCFG {
            // Its two bits stand for the secure halves of the architecture's Code and SRAM regions.
            let (code, sram) = (value as u16 & 1, value as u16 >> 1 & 1);
            cx.core_pins().idau_callable = code << 1 | sram << 3;
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        self.0.reset();
        cx.core_pins().idau_callable = 0;
    }
}

impl Stateful for AccessControl {
    type State = Written;

    fn save(&self) -> Written {
        self.0.written.clone()
    }

    fn load(&mut self, state: Written, _now: u64) -> Result<(), BadState> {
        self.0.written = state;
        Ok(())
    }
}
