//! A TrustZone memory protection controller (SIE-200 and SIE-300). It keeps its table, and blocks no access.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bus::{Context, Stateful};
use crate::devices::options::{GivenOptions, Options};
use crate::devices::peripheral::Peripheral;
use crate::devices::{DeviceModel, Wiring};
use crate::{BadState, ensure};

const CTRL: u32 = 0x00;
const BLK_MAX: u32 = 0x10;
const BLK_CFG: u32 = 0x14;
const BLK_IDX: u32 = 0x18;
const BLK_LUT: u32 = 0x1C;
const INT_STAT: u32 = 0x20;
const INT_EN: u32 = 0x28;
const INT_SET: u32 = 0x34;
/// Drivers tell the SIE-200 from the SIE-300 by the part number.
const PIDR0: u32 = 0xFE0;
const SIE_300: u32 = 0x65;

const GATE_REQUEST: u32 = 1 << 6;
const GATE_ACKNOWLEDGE: u32 = 1 << 7;
const AUTO_INCREMENT: u32 = 1 << 8;
const LOCKED: u32 = 1 << 31;

/// `guards` and `block_size`, in bytes.
pub struct Geometry {
    guarded: u32,
    block_size: u32,
}

impl Options for Geometry {
    fn take(given: &mut GivenOptions, _: u32) -> Result<Self, String> {
        let guarded = given.guards.take().ok_or("needs a `guards`")?;
        let block_size = given.block_size.take().ok_or("needs a `block_size`")?;
        if !block_size.is_power_of_two() || !(32..=1 << 20).contains(&block_size) {
            return Err("needs a `block_size` that is a power of two from 32 to 1M".into());
        }
        Ok(Self { guarded, block_size })
    }
}

pub struct Mpc {
    block_size: u32,
    table_words: u32,
    state: State,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    /// It has a bit for each block, set if the block is non-secure.
    table: BTreeMap<u32, u32>,
    control: u32,
    index: u32,
    interrupt_enable: u32,
}

impl DeviceModel for Mpc {
    const NAME: &str = "mpc";
    type Options = Geometry;

    fn new(Geometry { guarded, block_size }: Geometry, _: Wiring) -> Self {
        Self { block_size, table_words: guarded.div_ceil(block_size * 32), state: State::default() }
    }
}

impl Mpc {
    fn step(&mut self) {
        if self.state.control & AUTO_INCREMENT != 0 {
            self.state.index = (self.state.index + 1) % self.table_words;
        }
    }
}

impl Peripheral for Mpc {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        Some(match offset {
            CTRL => self.state.control & !GATE_ACKNOWLEDGE | (self.state.control & GATE_REQUEST) << 1,
            BLK_MAX => self.table_words - 1,
            BLK_CFG => self.block_size.ilog2() - 5,
            BLK_IDX => self.state.index,
            BLK_LUT => self.state.table.get(&self.state.index).copied().unwrap_or(0),
            INT_EN => self.state.interrupt_enable,
            INT_STAT..=INT_SET => 0,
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

    fn set(&mut self, offset: u32, value: u32, _cx: &mut Context) {
        match offset {
            BLK_IDX => self.state.index = value % self.table_words,
            _ if self.state.control & LOCKED != 0 => {}
            CTRL => self.state.control = value,
            BLK_LUT => {
                self.state.table.insert(self.state.index, value);
                self.step();
            }
            INT_EN => self.state.interrupt_enable = value & 1,
            _ => {}
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.state = State::default();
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
