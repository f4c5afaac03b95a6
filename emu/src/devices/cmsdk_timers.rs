//! The CMSDK APB timer and watchdog (Arm DDI 0479). The timer has no external input.

use super::peripheral::{Clock, Line, Peripheral};
use crate::bus::Context;

/// Counts down to zero, and takes its reload value on the next tick.
#[derive(Clone)]
struct DownCounter {
    clock: Clock,
    running: bool,
    reload: u32,
    /// The value at tick `since`.
    value: u32,
    since: u64,
}

impl DownCounter {
    fn new(clock: Clock, value: u32) -> Self {
        Self { clock, running: false, reload: value, value, since: 0 }
    }

    fn value(&self, now: u64) -> u32 {
        let elapsed = if self.running { self.clock.ticks(now) - self.since } else { 0 };
        match elapsed.checked_sub(u64::from(self.value) + 1) {
            None => self.value - elapsed as u32,
            Some(since_reload) => self.reload - (since_reload % (u64::from(self.reload) + 1)) as u32,
        }
    }

    /// The cycle at which it next steps from one to zero.
    fn expiry(&self) -> Option<u64> {
        let ticks = match (self.value, self.reload) {
            (0, 0) => return None,
            (0, reload) => u64::from(reload) + 1,
            (value, _) => value.into(),
        };
        self.clock.cycle_of(self.since.checked_add(ticks)?).filter(|_| self.running)
    }

    /// Brings it up to `now`, and says whether it expired on the way.
    fn advance(&mut self, now: u64) -> bool {
        let expired = self.expiry().is_some_and(|cycle| cycle <= now);
        (self.value, self.since) = (self.value(now), self.clock.ticks(now));
        expired
    }
}

#[derive(Clone)]
pub struct CmsdkTimer {
    counter: DownCounter,
    line: Line,
    ctrl: u32,
    interrupt: bool,
}

impl CmsdkTimer {
    const CTRL: u32 = 0x0;
    const VALUE: u32 = 0x4;
    const RELOAD: u32 = 0x8;
    const INTSTATUS: u32 = 0xC;
    const ENABLE: u32 = 1 << 0;
    const INTERRUPT_ENABLE: u32 = 1 << 3;

    pub fn new(clock: Clock, line: Line) -> Self {
        Self { counter: DownCounter::new(clock, 0), line, ctrl: 0, interrupt: false }
    }

    fn advance(&mut self, now: u64) {
        self.interrupt |= self.counter.advance(now) && self.ctrl & Self::INTERRUPT_ENABLE != 0;
    }

    fn update(&mut self, cx: &mut Context) {
        self.counter.running = self.ctrl & Self::ENABLE != 0;
        self.line.drive(self.interrupt, cx);
        cx.wake_at(self.counter.expiry().filter(|_| self.ctrl & Self::INTERRUPT_ENABLE != 0 && !self.interrupt));
    }
}

impl Peripheral for CmsdkTimer {
    fn get(&self, offset: u32, now: u64) -> Option<u32> {
        Some(match offset {
            Self::CTRL => self.ctrl,
            Self::VALUE => self.counter.value(now),
            Self::RELOAD => self.counter.reload,
            Self::INTSTATUS => self.interrupt.into(),
            _ => return None,
        })
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        self.advance(cx.now);
        match offset {
            Self::CTRL => self.ctrl = value & 0xF,
            Self::VALUE => self.counter.value = value,
            Self::RELOAD => (self.counter.reload, self.counter.value) = (value, value),
            _ => self.interrupt &= value & 1 == 0,
        }
        self.update(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Self::new(self.counter.clock, self.line);
        self.update(cx);
    }

    fn wake(&mut self, cx: &mut Context) {
        self.advance(cx.now);
        self.update(cx);
    }

    fn is_volatile(&self, offset: u32) -> bool {
        offset == Self::VALUE && self.counter.running
    }
}

/// Interrupts when it expires, and resets the system if it expires again before it is fed.
#[derive(Clone)]
pub struct CmsdkWatchdog {
    counter: DownCounter,
    line: Line,
    control: u32,
    interrupt: bool,
    locked: bool,
}

impl CmsdkWatchdog {
    const LOAD: u32 = 0x00;
    const VALUE: u32 = 0x04;
    const CONTROL: u32 = 0x08;
    const INTCLR: u32 = 0x0C;
    const RIS: u32 = 0x10;
    const MIS: u32 = 0x14;
    const LOCK: u32 = 0xC00;
    const UNLOCK_KEY: u32 = 0x1ACC_E551;
    const INTERRUPT_ENABLE: u32 = 1 << 0;
    const RESET_ENABLE: u32 = 1 << 1;

    pub fn new(clock: Clock, line: Line) -> Self {
        Self { counter: DownCounter::new(clock, u32::MAX), line, control: 0, interrupt: false, locked: false }
    }

    fn update(&mut self, cx: &mut Context) {
        self.line.drive(self.interrupt && self.counter.running, cx);
        cx.wake_at(self.counter.expiry().filter(|_| !self.interrupt || self.control & Self::RESET_ENABLE != 0));
    }
}

impl Peripheral for CmsdkWatchdog {
    fn get(&self, offset: u32, now: u64) -> Option<u32> {
        Some(match offset {
            Self::LOAD => self.counter.reload,
            Self::VALUE => self.counter.value(now),
            Self::CONTROL => self.control,
            Self::INTCLR => 0,
            Self::RIS => self.interrupt.into(),
            Self::MIS => (self.interrupt && self.counter.running).into(),
            Self::LOCK => self.locked.into(),
            _ => return None,
        })
    }

    fn set(&mut self, offset: u32, value: u32, cx: &mut Context) {
        self.interrupt |= self.counter.advance(cx.now);
        let counter = &mut self.counter;
        match offset {
            Self::LOCK => self.locked = value != Self::UNLOCK_KEY,
            _ if self.locked => {}
            Self::LOAD => (counter.reload, counter.value) = (value, value),
            Self::CONTROL => {
                counter.value = if counter.running { counter.value } else { counter.reload };
                (self.control, counter.running) = (value & 3, value & Self::INTERRUPT_ENABLE != 0);
            }
            Self::INTCLR => (self.interrupt, counter.value) = (false, counter.reload),
            _ => {}
        }
        self.update(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Self::new(self.counter.clock, self.line);
        self.update(cx);
    }

    fn wake(&mut self, cx: &mut Context) {
        if self.counter.advance(cx.now) && std::mem::replace(&mut self.interrupt, true) {
            super::reset_by_watchdog(cx);
        }
        self.update(cx);
    }

    fn is_volatile(&self, offset: u32) -> bool {
        offset == Self::VALUE && self.counter.running
    }
}
