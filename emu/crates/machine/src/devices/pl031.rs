//! The PL031 real-time clock. It counts the seconds of virtual time from reset, and cannot be stopped.

use serde::{Deserialize, Serialize};

use super::peripheral::{Peripheral, prime_cell_id};
use super::{DeviceModel, Wiring};
use crate::bus::{Context, InterruptLine, Stateful};
use crate::{BadState, ensure};

const DR: u32 = 0x00;
const MR: u32 = 0x04;
const LR: u32 = 0x08;
const CR: u32 = 0x0C;
const IMSC: u32 = 0x10;
const RIS: u32 = 0x14;
const MIS: u32 = 0x18;
const ICR: u32 = 0x1C;
const PERIPHERAL_ID: u32 = 0x0014_1031;

const CR_STARTED: u32 = 1;

pub struct Pl031 {
    line: InterruptLine,
    core_hz: u64,
    state: State,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    loaded: u32,
    /// The cycle at which the count was `loaded`.
    loaded_at: u64,
    alarm: u32,
    /// The cycle from which the interrupt is raised.
    matches_at: Option<u64>,
    is_unmasked: bool,
}

impl DeviceModel for Pl031 {
    const NAME: &str = "pl031";
    const INTERRUPTS: &[&str] = &["irq"];
    type Options = ();

    fn new((): (), wiring: Wiring) -> Self {
        Self { line: wiring.line("irq"), core_hz: wiring.core.clock_hz, state: State::default() }
    }
}

impl Pl031 {
    fn seconds_since_load(&self, now: u64) -> u64 {
        (now - self.state.loaded_at) / self.core_hz
    }

    fn count(&self, now: u64) -> u32 {
        self.state.loaded.wrapping_add(self.seconds_since_load(now) as u32)
    }

    fn has_matched(&self, now: u64) -> bool {
        self.state.matches_at.is_some_and(|cycle| cycle <= now)
    }

    /// The cycle at which the count comes to the alarm, which is in the past if it is there now.
    fn next_match(&self, now: u64) -> Option<u64> {
        let to_go = u64::from(self.state.alarm.wrapping_sub(self.count(now)));
        (self.seconds_since_load(now) + to_go).checked_mul(self.core_hz)?.checked_add(self.state.loaded_at)
    }

    fn update(&self, cx: &mut Context) {
        let has_matched = self.has_matched(cx.now);
        cx.set_line(self.line, has_matched && self.state.is_unmasked);
        cx.wake_at(if has_matched { None } else { self.state.matches_at });
    }
}

impl Peripheral for Pl031 {
    fn get(&self, offset: u32, now: u64) -> Option<u32> {
        let state = &self.state;
        Some(match offset {
            DR => self.count(now),
            MR => state.alarm,
            LR => state.loaded,
            CR => CR_STARTED,
            IMSC => state.is_unmasked.into(),
            RIS => self.has_matched(now).into(),
            MIS => (self.has_matched(now) && state.is_unmasked).into(),
            ICR => 0,
            _ => return prime_cell_id(offset, PERIPHERAL_ID),
        })
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        let has_matched = self.has_matched(cx.now);
        match offset {
            MR => self.state.alarm = value,
            LR => (self.state.loaded, self.state.loaded_at) = (value, cx.now),
            IMSC => self.state.is_unmasked = value & 1 != 0,
            ICR if value & 1 != 0 && has_matched => {
                self.state.matches_at = self.next_match(cx.now).filter(|&cycle| cycle > cx.now);
            }
            _ => {}
        }
        // An alarm that was never set is not waited for, or no sleep would be seen to be endless.
        if !has_matched && (offset == MR || offset == LR && self.state.matches_at.is_some()) {
            self.state.matches_at = self.next_match(cx.now);
        }
        self.update(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.state = State { loaded_at: cx.now, ..State::default() };
        self.update(cx);
    }

    fn wake(&mut self, cx: &mut Context) {
        self.update(cx);
    }

    fn is_volatile(&self, offset: u32) -> bool {
        offset == DR
    }
}

impl Stateful for Pl031 {
    type State = State;

    fn save(&self) -> State {
        self.state.clone()
    }

    fn load(&mut self, state: State, now: u64) -> Result<(), BadState> {
        ensure(state.loaded_at <= now, "the time of the last load")?;
        self.state = state;
        Ok(())
    }
}
