//! The generic timers and the performance counters, in virtual time. The system counter counts core cycles.

use crate::Clock;
/// The interrupts of the physical, virtual, hypervisor and secure timers, which is their order here.
const TIMER_INTERRUPTS: [u32; 4] = [30, 27, 26, 29];
const VIRTUAL: usize = 1;

#[derive(Clone, Copy, Default)]
struct Timer {
    /// Bit 0 enables it, and bit 1 masks its interrupt.
    control: u64,
    compare: u64,
}

#[derive(Default)]
pub struct Timers {
    timers: [Timer; 4],
    pub virtual_offset: u64,
}

impl Timers {
    fn count(&self, timer: usize, now: u64) -> u64 {
        if timer == VIRTUAL { now.wrapping_sub(self.virtual_offset) } else { now }
    }

    /// Reads or writes TVAL, CTL or CVAL, which `register` numbers in that order.
    pub fn access(&mut self, timer: usize, register: u16, written: Option<u64>, now: u64) -> u64 {
        let count = self.count(timer, now);
        let Timer { control, compare } = &mut self.timers[timer];
        match (register, written) {
            (0, None) => return (compare.wrapping_sub(count) as u32).into(),
            (1, None) => return *control | u64::from(*control & 1 == 1 && count >= *compare) << 2,
            (_, None) => return *compare,
            (0, Some(value)) => *compare = count.wrapping_add_signed((value as i32).into()),
            (1, Some(value)) => *control = value & 3,
            (_, Some(value)) => *compare = value,
        }
        0
    }

    /// The interrupt of each timer, and the cycles until it is raised if it is to be: 0 once it is.
    pub fn interrupts(&self, now: u64) -> impl Iterator<Item = (u32, Option<u64>)> {
        self.timers.iter().enumerate().map(move |(index, timer)| {
            let left = timer.compare.saturating_sub(self.count(index, now));
            // No run lasts 2^60 cycles.
            (TIMER_INTERRUPTS[index], (timer.control == 1 && now.saturating_add(left) < 1 << 60).then_some(left))
        })
    }
}

pub const EVENT_COUNTERS: usize = 6;
pub const CYCLE_COUNTER: usize = 31;
const INST_RETIRED: u64 = 0x08;
const CPU_CYCLES: u64 = 0x11;
const INST_SPEC: u64 = 0x1B;
/// PMCEID0_EL0.
pub const COUNTED_EVENTS: u64 = 1 << INST_RETIRED | 1 << CPU_CYCLES | 1 << INST_SPEC;

/// It counts at every exception level, and raises no interrupt.
#[derive(Default)]
pub struct Pmu {
    pub control: u64,
    pub enabled: u64,
    pub types: [u64; 32],
    pub counts: [u64; 32],
    counted_to: Clock,
}

impl Pmu {
    /// To be called before any access.
    pub fn catch_up(&mut self, clock: Clock) {
        let before = std::mem::replace(&mut self.counted_to, clock);
        let running = if self.control & 1 == 1 { self.enabled } else { 0 };
        for counter in (0..32).filter(|counter| running >> counter & 1 == 1) {
            let is_divided = self.control & 0x48 == 0x08;
            let events = match (counter, self.types[counter] & 0xFFFF) {
                (CYCLE_COUNTER, _) if is_divided => clock.cycles() / 64 - before.cycles() / 64,
                (CYCLE_COUNTER, _) | (_, CPU_CYCLES) => clock.cycles() - before.cycles(),
                (_, INST_RETIRED | INST_SPEC) => clock.instructions - before.instructions,
                _ => 0,
            };
            let width = if counter == CYCLE_COUNTER { u64::MAX } else { u32::MAX.into() };
            self.counts[counter] = self.counts[counter].wrapping_add(events) & width;
        }
    }

    /// Writes PMCR_EL0.
    pub fn set_control(&mut self, value: u64) {
        self.control = value & 0x79;
        if value & 2 != 0 {
            self.counts[..CYCLE_COUNTER].fill(0);
        }
        if value & 4 != 0 {
            self.counts[CYCLE_COUNTER] = 0;
        }
    }
}
