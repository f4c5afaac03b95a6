//! The Corstone subsystem's reset and power control. Clocks and power domains are always on.

use crate::BadState;
use crate::bus::{Context, Stateful};
use crate::devices::options::ResetValues;
use crate::devices::peripheral::Peripheral;
use crate::devices::registers::{RegisterBank, Written};
use crate::devices::{DeviceModel, Wiring};

const SECDBGSTAT: u32 = 0x000;
const SECDBGSET: u32 = 0x004;
const SECDBGCLR: u32 = 0x008;
const RESET_SYNDROME: u32 = 0x100;
const SWRESET: u32 = 0x108;
const GRETREG: u32 = 0x10C;
const INITSVTOR: u32 = 0x110;

const POWER_ON_RESET: u32 = 1 << 0;
const SOFTWARE_RESET: u32 = 1 << 5;

pub struct SystemControl(RegisterBank);

impl DeviceModel for SystemControl {
    const NAME: &str = "system-control";
    type Options = ResetValues;

    fn new(ResetValues(mut at_reset): ResetValues, wiring: Wiring) -> Self {
        at_reset.extend([(RESET_SYNDROME, POWER_ON_RESET), (INITSVTOR, wiring.core.init_svtor)]);
        Self(RegisterBank::new(at_reset))
    }
}

impl Stateful for SystemControl {
    type State = Written;

    fn save(&self) -> Written {
        self.0.written.clone()
    }

    fn load(&mut self, state: Written, _now: u64) -> Result<(), BadState> {
        self.0.written = state;
        Ok(())
    }
}

impl Peripheral for SystemControl {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        Some(self.0.value(offset))
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        let registers = &mut self.0;
        match offset {
            SECDBGSET => registers.store(SECDBGSTAT, registers.value(SECDBGSTAT) | value),
            SECDBGCLR => registers.store(SECDBGSTAT, registers.value(SECDBGSTAT) & !value),
            SWRESET if value & SOFTWARE_RESET != 0 => {
                registers.store(RESET_SYNDROME, registers.value(RESET_SYNDROME) | SOFTWARE_RESET);
                cx.request_reset();
            }
            SECDBGSTAT | SWRESET => {}
            _ => registers.store(offset, value),
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        self.0.reset_except(&[RESET_SYNDROME, GRETREG, INITSVTOR]);
        cx.core_pins().init_svtor = Some(self.0.value(INITSVTOR) & !0x7F);
    }
}

const PPU_POLICY: u32 = 0x0;
const PPU_STATUS: u32 = 0x8;
const PPU_ON: u32 = 8;

/// A power policy unit (Arm DEN 0051) whose domain reaches any mode at once, and goes on working in it.
pub struct PowerPolicyUnit(RegisterBank);

impl DeviceModel for PowerPolicyUnit {
    const NAME: &str = "power-policy-unit";
    type Options = ();

    fn new((): (), _: Wiring) -> Self {
        Self(RegisterBank::new([(PPU_POLICY, PPU_ON)].into()))
    }
}

impl Stateful for PowerPolicyUnit {
    type State = Written;

    fn save(&self) -> Written {
        self.0.written.clone()
    }

    fn load(&mut self, state: Written, _now: u64) -> Result<(), BadState> {
        self.0.written = state;
        Ok(())
    }
}

impl Peripheral for PowerPolicyUnit {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        Some(self.0.value(if offset == PPU_STATUS { PPU_POLICY } else { offset }))
    }

    fn set(&mut self, offset: u32, value: u32, _cx: &mut Context) {
        self.0.store(offset, value);
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.0.reset();
    }
}
