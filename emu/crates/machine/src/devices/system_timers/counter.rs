//! The system counter's control frame and its read-only view. As on the FVP, it runs from reset.

use serde::{Deserialize, Serialize};

use super::{COUNT, Count, STEP_SHIFT, half, with_half};
use crate::BadState;
use crate::bus::{Context, Ramp, Stateful, WireChange};
use crate::devices::options::ClockRate;
use crate::devices::peripheral::Peripheral;
use crate::devices::{DeviceModel, Wiring};

const CNTCR: u32 = 0x00;
const CNTSR: u32 = 0x04;
const CNTCV_LOW: u32 = 0x08;
const CNTCV_HIGH: u32 = 0x0C;
const CNTSCR: u32 = 0x10;
const CNTID: u32 = 0x1C;
const CNTFID0: u32 = 0x20;
/// The end of the table of frequencies.
const CNTFID1: u32 = 0x24;
const CNTSCR0: u32 = 0xD0;
const CNTSCR1: u32 = 0xD4;

const ENABLE: u32 = 1 << 0;
const SCALING_ENABLE: u32 = 1 << 2;
const FIRST_FREQUENCY: u32 = 1 << 8;

pub struct SystemCounter {
    state: State,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    control: u32,
    /// The step while scaling is on.
    scale: u32,
    count: Count,
}

impl DeviceModel for SystemCounter {
    const NAME: &str = "system-counter";
    type Options = ClockRate;

    fn new(ClockRate(hz): ClockRate, wiring: Wiring) -> Self {
        let count = Count { clock: wiring.clock(hz), ..Count::default() };
        Self { state: State { control: 0, scale: 0, count } }
    }
}

impl SystemCounter {
    /// Counts on from `base`, as the registers now say.
    fn restart_from(&mut self, base: u64, cx: &mut Context) {
        let state = &mut self.state;
        let step = match (state.control & ENABLE, state.control & SCALING_ENABLE) {
            (0, _) => 0,
            (_, 0) => 1 << STEP_SHIFT,
            _ => state.scale,
        };
        let clock = state.count.clock;
        state.count = Count { clock, step, base, since: clock.ticks(cx.now) };
        cx.drive(&COUNT, state.count);
    }
}

impl Peripheral for SystemCounter {
    fn get(&self, offset: u32, now: u64) -> Option<u32> {
        let state = &self.state;
        Some(match offset {
            CNTCR => state.control,
            CNTSR => state.control & FIRST_FREQUENCY,
            CNTCV_LOW | CNTCV_HIGH => half(state.count.at(now), offset),
            CNTSCR | CNTSCR0 => state.scale,
            CNTID | CNTFID1 | CNTSCR1 => 0,
            CNTFID0 => state.count.clock.hz as u32,
            _ => return None,
        })
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        let mut count = self.state.count.at(cx.now);
        match offset {
            CNTCR => self.state.control = value & 0x13F,
            CNTCV_LOW | CNTCV_HIGH => count = with_half(count, offset, value),
            CNTSCR | CNTSCR0 => self.state.scale = value,
            _ => {}
        }
        self.restart_from(count, cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.state.control = FIRST_FREQUENCY | ENABLE;
        self.state.scale = 0;
        self.restart_from(0, cx);
    }

    fn is_volatile(&self, _offset: u32) -> bool {
        self.state.count.is_running()
    }

    fn ramp(&self, offset: u32, now: u64) -> Option<Ramp> {
        if matches!(offset, CNTCV_LOW | CNTCV_HIGH) { self.state.count.ramp(offset, now) } else { None }
    }
}

impl Stateful for SystemCounter {
    type State = State;

    fn save(&self) -> State {
        self.state.clone()
    }

    fn load(&mut self, state: State, now: u64) -> Result<(), BadState> {
        state.count.check_saved(now)?;
        self.state = state;
        Ok(())
    }
}

pub struct CounterView(Count);

impl DeviceModel for CounterView {
    const NAME: &str = "system-counter-view";
    type Options = ();

    fn new((): (), _: Wiring) -> Self {
        Self(Count::default())
    }
}

impl Peripheral for CounterView {
    fn get(&self, offset: u32, now: u64) -> Option<u32> {
        (offset < 8).then(|| half(self.0.at(now), offset))
    }

    fn set(&mut self, _offset: u32, _value: u32, _cx: &mut Context) {}

    fn reset(&mut self, _cx: &mut Context) {}

    fn sense(&mut self, change: &WireChange, _cx: &mut Context) {
        if let Some(&count) = COUNT.value_in(change) {
            self.0 = count;
        }
    }

    fn is_volatile(&self, _offset: u32) -> bool {
        self.0.is_running()
    }

    fn ramp(&self, offset: u32, now: u64) -> Option<Ramp> {
        if matches!(offset, 0 | 4) { self.0.ramp(offset, now) } else { None }
    }
}

impl Stateful for CounterView {
    type State = Count;

    fn save(&self) -> Count {
        self.0
    }

    fn load(&mut self, state: Count, now: u64) -> Result<(), BadState> {
        state.check_saved(now)?;
        self.0 = state;
        Ok(())
    }
}
