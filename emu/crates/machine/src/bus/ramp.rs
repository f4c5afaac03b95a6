//! How a counter's register moves with time.

/// Until the cycle `until`, the register reads with no side effect, and any `cycles` cycles add exactly `ticks` to
/// it, modulo 2^32. The machine uses that to skip over a loop that waits for a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ramp {
    pub ticks: i64,
    pub cycles: u64,
    pub until: u64,
}

impl Ramp {
    pub const STEADY: Self = Self::rising(0, 1);

    pub const fn rising(ticks: u64, cycles: u64) -> Self {
        Self { ticks: ticks as i64, cycles, until: u64::MAX }
    }

    pub fn falling(self) -> Self {
        Self { ticks: -self.ticks, ..self }
    }

    /// `None` stands for never.
    pub fn until(self, cycle: Option<u64>) -> Self {
        Self { until: cycle.unwrap_or(u64::MAX), ..self }
    }

    /// The fewest cycles that add a whole number of ticks.
    pub fn period(self) -> u64 {
        self.cycles / num_integer::gcd(self.ticks.unsigned_abs(), self.cycles)
    }

    /// What `cycles` cycles add, if they are a whole number of periods.
    pub fn step(self, cycles: u64) -> Option<i64> {
        let step = i128::from(self.ticks) * i128::from(cycles) / i128::from(self.cycles);
        cycles.is_multiple_of(self.period()).then_some(step as i64)
    }
}
