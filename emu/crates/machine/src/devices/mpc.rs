//! A TrustZone memory protection controller, with the registers of TF-M's driver for the SIE-200 and SIE-300.
//!
//! Left out: a request for gating is acknowledged, but holds no access up.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::bus::gates::{BlockGate, Controller, GateId, GateKind, REFUSED_ACCESS, Response};
use crate::bus::{Context, InterruptLine, Stateful, Wire, WireChange};
use crate::devices::options::{GivenOptions, Options};
use crate::devices::peripheral::Peripheral;
use crate::devices::{DeviceModel, Wiring};
use crate::{BadState, ensure};

/// An MPC's bit in the subsystem's SECMPCINTSTAT, and its level.
pub const MPC_INTERRUPT: Wire<(u32, bool)> = Wire::new("MPC interrupt");

const CTRL: u32 = 0x00;
const BLK_MAX: u32 = 0x10;
const BLK_CFG: u32 = 0x14;
const BLK_IDX: u32 = 0x18;
const BLK_LUT: u32 = 0x1C;
const INT_STAT: u32 = 0x20;
const INT_CLEAR: u32 = 0x24;
const INT_EN: u32 = 0x28;
const INT_INFO1: u32 = 0x2C;
const INT_INFO2: u32 = 0x30;
const INT_SET: u32 = 0x34;
/// Drivers tell the SIE-200 from the SIE-300 by the part number.
const PIDR0: u32 = 0xFE0;
const SIE_300: u32 = 0x65;

/// Drivers ask for bus errors with bit 4 on the SIE-200, and with bit 16 on the SIE-300.
const BUS_ERROR: u32 = 1 << 4 | 1 << 16;
const GATE_REQUEST: u32 = 1 << 6;
const GATE_ACKNOWLEDGE: u32 = 1 << 7;
const AUTO_INCREMENT: u32 = 1 << 8;
const GATING_PRESENT: u32 = 1 << 23;
const LOCKED: u32 = 1 << 31;

const INFO2_NON_SECURE_ACCESS: u32 = 1 << 16;
const INFO2_NON_SECURE_BLOCK: u32 = 1 << 17;

/// `guards` and `block_size` in bytes, and where the MPC stands.
pub struct Geometry {
    guarded: u32,
    block_size: u32,
    memory: Option<String>,
    banks: Vec<Range<u32>>,
    status_bit: Option<u32>,
}

impl Options for Geometry {
    fn take(given: &mut GivenOptions, _: u32) -> Result<Self, String> {
        let guarded = given.guards.take().ok_or("needs a `guards`")?;
        let block_size = given.block_size.take().ok_or("needs a `block_size`")?;
        if !block_size.is_power_of_two() || !(32..=1 << 20).contains(&block_size) {
            return Err("needs a `block_size` that is a power of two from 32 to 1M".into());
        }
        let status_bit = given.status_bit.take();
        if status_bit.is_some_and(|bit| bit >= 32) {
            return Err("needs a `status_bit` below 32".into());
        }
        let bank = given.bank.take().unwrap_or(0);
        let sizes = [guarded].into_iter().chain(given.small_bank.take());
        let bank_of = |size: u32| bank.saturating_mul(size)..bank.saturating_mul(size).saturating_add(size);
        Ok(Self { guarded, block_size, memory: given.memory.take(), banks: sizes.map(bank_of).collect(), status_bit })
    }
}

pub struct Mpc {
    gate: GateId,
    block_size: u32,
    table_words: u32,
    line: InterruptLine,
    status_bit: Option<u32>,
    state: State,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// It has a bit for each block, set if the block is non-secure.
    table: BTreeMap<u32, u32>,
    control: u32,
    index: u32,
    interrupt_enable: u32,
    has_interrupt: bool,
    /// INT_INFO1 and INT_INFO2, about the first access that was blocked since the interrupt was cleared.
    blocked_offset: u32,
    blocked_attributes: u32,
    is_set_up: bool,
}

impl DeviceModel for Mpc {
    const NAME: &str = "mpc";
    const INTERRUPTS: &[&str] = &["irq"];
    type Options = Geometry;

    fn new(Geometry { guarded, block_size, memory, banks, status_bit }: Geometry, wiring: Wiring) -> Self {
        let ram = memory.and_then(|name| wiring.memory.named(&name));
        Self {
            gate: wiring.memory.gates.add(BlockGate::new(wiring.name, GateKind::Mpc, ram, banks, block_size)),
            block_size,
            table_words: guarded.div_ceil(block_size * 32),
            line: wiring.line("irq"),
            status_bit,
            state: State::default(),
        }
    }
}

impl Mpc {
    fn step(&mut self) {
        if self.state.control & AUTO_INCREMENT != 0 {
            self.state.index = (self.state.index + 1) % self.table_words;
        }
    }

    fn update_interrupt(&self, cx: &mut Context) {
        let level = self.state.has_interrupt && self.state.interrupt_enable != 0;
        cx.set_line(self.line, level);
        if let Some(bit) = self.status_bit {
            cx.drive(&MPC_INTERRUPT, (bit, level));
        }
    }

    /// All of its rules but the table.
    fn publish_control(&self, cx: &mut Context) {
        let gates = cx.change_gates();
        let gate = gates.gate_mut(self.gate);
        gate.response_to_core = Response::bus_error_if(self.state.control & BUS_ERROR != 0);
        gate.response_to_others = gate.response_to_core;
        if self.state.is_set_up {
            gates.note_board_set_up();
        }
    }

    fn configure(&mut self, offset: u32, value: u32, cx: &mut Context) {
        match offset {
            CTRL => self.state.control = value & (BUS_ERROR | GATE_REQUEST | AUTO_INCREMENT | LOCKED),
            INT_EN => self.state.interrupt_enable = value & 1,
            _ => {
                self.state.table.insert(self.state.index, value);
                cx.change_gates().gate_mut(self.gate).table.insert(self.state.index, value);
                self.step();
            }
        }
        self.state.is_set_up = true;
        self.publish_control(cx);
    }
}

impl Peripheral for Mpc {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        let state = &self.state;
        Some(match offset {
            CTRL if state.control & GATE_REQUEST != 0 => state.control | GATING_PRESENT | GATE_ACKNOWLEDGE,
            CTRL => state.control | GATING_PRESENT,
            BLK_MAX => self.table_words - 1,
            BLK_CFG => self.block_size.ilog2() - 5,
            BLK_IDX => state.index,
            BLK_LUT => state.table.get(&state.index).copied().unwrap_or(0),
            INT_STAT => state.has_interrupt.into(),
            INT_EN => state.interrupt_enable,
            INT_INFO1 => state.blocked_offset,
            INT_INFO2 => state.blocked_attributes,
            INT_CLEAR | INT_SET => 0,
            PIDR0 => SIE_300,
            _ => return None,
        })
    }

    fn take(&mut self, offset: u32, cx: &mut Context) -> Option<u32> {
        let value = self.get(offset, cx.now);
        if offset == BLK_LUT {
            self.step();
        }
        value
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        match offset {
            BLK_IDX => self.state.index = value % self.table_words,
            INT_CLEAR if value & 1 != 0 => self.state.has_interrupt = false,
            INT_SET if value & 1 != 0 => self.state.has_interrupt = true,
            CTRL | BLK_LUT | INT_EN if self.state.control & LOCKED == 0 => self.configure(offset, value, cx),
            _ => {}
        }
        if matches!(offset, INT_CLEAR | INT_SET | INT_EN) {
            self.update_interrupt(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        self.state = State { control: AUTO_INCREMENT, interrupt_enable: 1, ..State::default() };
        Peripheral::publish(self, cx);
        // The subsystem's status register has been reset too.
        cx.set_line(self.line, false);
    }

    fn publish(&self, cx: &mut Context) {
        cx.change_gates().gate_mut(self.gate).table.clone_from(&self.state.table);
        self.publish_control(cx);
    }

    fn sense(&mut self, change: &WireChange, cx: &mut Context) {
        if let Some(refusal) = REFUSED_ACCESS.value_in(change)
            && let Controller::Blocks { gate, offset } = refusal.controller
            && gate == self.gate
            && !self.state.has_interrupt
        {
            self.state.has_interrupt = true;
            self.state.blocked_offset = offset;
            self.state.blocked_attributes =
                if refusal.attempt.attributes.secure { INFO2_NON_SECURE_BLOCK } else { INFO2_NON_SECURE_ACCESS };
            self.update_interrupt(cx);
        }
    }

    fn is_volatile(&self, offset: u32) -> bool {
        offset == BLK_LUT
    }
}

impl Stateful for Mpc {
    type State = State;

    fn save(&self) -> State {
        self.state.clone()
    }

    fn load(&mut self, state: State, _now: u64) -> Result<(), BadState> {
        ensure(state.index < self.table_words, "BLK_IDX")?;
        self.state = state;
        Ok(())
    }
}
