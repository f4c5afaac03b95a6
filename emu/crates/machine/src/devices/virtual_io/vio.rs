//! Arm's Virtual Input/Output (`arm_vio.h`): LEDs, buttons and 64 values. With no script it keeps what it is given.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::arm_script;
use crate::BadState;
use crate::bus::{Context, Stateful};
use crate::devices::options::ResetValues;
use crate::devices::peripheral::Peripheral;
use crate::devices::registers::{RegisterBank, Written};
use crate::devices::{DeviceModel, Wiring};
use crate::host::{Message, ScriptId};

const OUTPUT_MASK: u32 = 0x00;
const OUTPUT_SIGNAL: u32 = 0x04;
const INPUT_MASK: u32 = 0x08;
const INPUT_SIGNAL: u32 = 0x0C;
const VALUES: Range<u32> = 0x10..0x110;

pub struct Vio {
    script: Option<ScriptId>,
    has_started: bool,
    /// The signals' registers hold all the bits, whatever the masks.
    registers: RegisterBank,
}

impl DeviceModel for Vio {
    const NAME: &str = "vio";
    type Options = ResetValues;

    fn new(ResetValues(values): ResetValues, wiring: Wiring) -> Self {
        let script = wiring.host.scripts.add_for_interface("vio", wiring.core.clock_hz).ok();
        Self { script, has_started: false, registers: RegisterBank::new(values) }
    }
}

impl Vio {
    /// Gives none if there is no script.
    fn call(&mut self, function: &str, arguments: &[i64], cx: &mut Context) -> Option<u32> {
        let answer = arm_script::call(self.script?, &mut self.has_started, Message::new(function, arguments), cx)?;
        Some(answer.word(0))
    }
}

fn value_index(offset: u32) -> i64 {
    i64::from((offset - VALUES.start) / 4)
}

impl Peripheral for Vio {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        match offset {
            INPUT_SIGNAL => Some(self.registers.value(INPUT_SIGNAL) & self.registers.value(INPUT_MASK)),
            _ if offset < VALUES.end => Some(self.registers.value(offset)),
            _ => None,
        }
    }

    fn take(&mut self, offset: u32, cx: &mut Context) -> Option<u32> {
        let answer = match offset {
            INPUT_SIGNAL => self.call("rdSignal", &[self.registers.value(INPUT_MASK).into()], cx),
            _ if VALUES.contains(&offset) => self.call("rdValue", &[value_index(offset)], cx),
            _ => None,
        };
        if let Some(value) = answer {
            self.registers.store(offset, value);
        }
        answer.or(self.get(offset, cx.now))
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        match offset {
            OUTPUT_MASK | INPUT_MASK => self.registers.store(offset, value),
            OUTPUT_SIGNAL => {
                let mask = self.registers.value(OUTPUT_MASK);
                self.registers.store(offset, self.registers.value(offset) & !mask | value & mask);
                self.call("wrSignal", &[mask.into(), value.into()], cx);
            }
            INPUT_SIGNAL => {}
            _ => {
                self.registers.store(offset, value);
                self.call("wrValue", &[value_index(offset), (value as i32).into()], cx);
            }
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.registers.reset();
    }

    fn is_volatile(&self, offset: u32) -> bool {
        self.script.is_some() && offset >= INPUT_SIGNAL
    }
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    has_started: bool,
    written: Written,
}

impl Stateful for Vio {
    type State = Saved;

    fn save(&self) -> Saved {
        Saved { has_started: self.has_started, written: self.registers.written.clone() }
    }

    fn load(&mut self, state: Saved, _now: u64) -> Result<(), BadState> {
        self.has_started = state.has_started;
        self.registers.written = state.written;
        Ok(())
    }
}
