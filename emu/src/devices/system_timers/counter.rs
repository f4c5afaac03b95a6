//! The system counter's control frame. As on the FVP, it runs from reset.

use super::{half, with_half};
use crate::devices::peripheral::Clock;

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
/// The scale is a fixed-point number with this many fractional bits.
const SCALE_SHIFT: u32 = 24;

#[derive(Clone)]
pub struct Counter {
    pub clock: Clock,
    control: u32,
    scale: u32,
    /// The count at tick `since`.
    base: u64,
    since: u64,
}

impl Counter {
    pub fn new(clock: Clock, now: u64) -> Self {
        Self { clock, control: FIRST_FREQUENCY | ENABLE, scale: 0, base: 0, since: clock.ticks(now) }
    }

    /// What each tick adds, in fixed point.
    fn step(&self) -> u128 {
        match (self.control & ENABLE, self.control & SCALING_ENABLE) {
            (0, _) => 0,
            (_, 0) => 1 << SCALE_SHIFT,
            _ => self.scale.into(),
        }
    }

    pub fn is_running(&self) -> bool {
        self.step() != 0
    }

    pub fn count(&self, now: u64) -> u64 {
        let ticks = u128::from(self.clock.ticks(now) - self.since);
        self.base.wrapping_add(((ticks * self.step()) >> SCALE_SHIFT) as u64)
    }

    /// The cycle at which it reaches `count`, if it ever does.
    pub fn cycle_of(&self, count: u64) -> Option<u64> {
        let distance = u128::from(count.wrapping_sub(self.base)) << SCALE_SHIFT;
        let ticks = self.is_running().then(|| distance.div_ceil(self.step()))?;
        self.clock.cycle_of(self.since.checked_add(ticks.try_into().ok()?)?)
    }

    pub fn get(&self, offset: u32, count: u64) -> Option<u32> {
        Some(match offset {
            CNTCR => self.control,
            CNTSR => self.control & FIRST_FREQUENCY,
            CNTCV_LOW | CNTCV_HIGH => half(count, offset),
            CNTSCR | CNTSCR0 => self.scale,
            CNTID | CNTFID1 | CNTSCR1 => 0,
            CNTFID0 => self.clock.hz as u32,
            _ => return None,
        })
    }

    pub fn set(&mut self, offset: u32, value: u32, now: u64) {
        (self.base, self.since) = (self.count(now), self.clock.ticks(now));
        match offset {
            CNTCR => self.control = value & 0x13F,
            CNTCV_LOW | CNTCV_HIGH => self.base = with_half(self.base, offset, value),
            CNTSCR | CNTSCR0 => self.scale = value,
            _ => {}
        }
    }
}
