//! Finds loops that change nothing, such as polling a flag or `while (1);`.
//!
//! Now and then a short stretch is run step by step. If the registers come round twice to the same values, the
//! memory that the loop writes does too, and it reads nothing that changes by itself, then only an event can end it.

use serde::{Deserialize, Serialize};

use crate::bus::{Bus, Direction};
use crate::cpu::{Cpu, FpRegisters, PRIVATE_PERIPHERAL_BUS, Trap};
use crate::{BadState, ensure};

/// Room for two turns of the longest loop that is found.
const PROBE_INSTRUCTIONS: u64 = 400;
pub const SHORTEST_INTERVAL: u64 = 1 << 10;
const LONGEST_INTERVAL: u64 = 1 << 21;

/// Probes soon after a success, and ever more rarely while the core does real work.
#[derive(Clone, Serialize, Deserialize)]
pub struct IdleSearch {
    /// An instruction count.
    next_probe: u64,
    interval: u64,
    /// It lasts through a pause, so that a loop is found at the same count as in an unbroken run.
    probe: Option<Probe>,
}

/// What a probe has found.
pub enum Found {
    Idle(IdleLoop),
    /// The core has just read a counter, and may be waiting for a deadline.
    CounterRead,
}

/// A loop that changes nothing.
pub struct IdleLoop {
    /// The instructions in one turn.
    pub period: u64,
    /// The cycle at which one of the core's own registers that it reads next changes by itself.
    pub steady_until: Option<u64>,
}

impl Default for IdleSearch {
    fn default() -> Self {
        Self { next_probe: SHORTEST_INTERVAL, interval: SHORTEST_INTERVAL, probe: None }
    }
}

impl IdleSearch {
    /// Starts a probe if one is due, which ends by `next_event`. Returns the count at which the slice must end.
    #[inline]
    pub fn begin_slice(&mut self, cpu: &Cpu, next_event: u64) -> u64 {
        if cpu.clock.instructions < self.next_probe {
            return self.next_probe;
        }
        let end = next_event.min(cpu.clock.instructions + PROBE_INSTRUCTIONS);
        // An exception that was taken during a pause has ended the probe before it.
        self.probe.take_if(|probe| probe.paused_at != cpu.pc);
        self.probe.get_or_insert_with(|| Probe::new(cpu, end)).end
    }

    #[inline]
    pub fn is_probing(&self) -> bool {
        self.probe.is_some()
    }

    pub fn probe_mut(&mut self) -> Option<&mut Probe> {
        self.probe.as_mut()
    }

    pub fn forget_probe(&mut self) {
        self.probe = None;
    }

    /// Gives what the slice's probe has found, if anything.
    #[inline]
    pub fn end_slice(&mut self, cpu: &Cpu, outcome: Result<(), Trap>) -> Option<Found> {
        let probe = self.probe.as_mut()?;
        let is_paused = match outcome {
            Ok(()) => !cpu.has_ended_slice() && cpu.clock.instructions < probe.end,
            Err(trap) => trap == Trap::HostBreakpoint,
        };
        if is_paused {
            probe.paused_at = cpu.pc;
            return None;
        }
        let found = match (probe.period, outcome) {
            (Some(period), Ok(())) => Some(Found::Idle(IdleLoop { period, steady_until: probe.steady_until })),
            (None, Ok(())) if probe.has_read_counter => Some(Found::CounterRead),
            _ => None,
        };
        self.probe = None;
        let is_idle = matches!(found, Some(Found::Idle(_)));
        self.interval = if is_idle { SHORTEST_INTERVAL } else { LONGEST_INTERVAL.min(self.interval * 2) };
        self.next_probe = cpu.clock.instructions + self.interval;
        found
    }

    /// A loop that polls a counter has been skipped up to now. The next may well follow soon.
    pub fn note_skip(&mut self, cpu: &Cpu) {
        self.interval = SHORTEST_INTERVAL;
        self.next_probe = cpu.clock.instructions + self.interval;
    }

    pub fn check_saved(&self, instructions: u64) -> Result<(), BadState> {
        let is_in_time = |probe: &Probe| {
            (instructions + 1..=instructions + PROBE_INSTRUCTIONS).contains(&probe.end)
                && probe.first_turn.as_ref().is_none_or(|(ended, _)| *ended <= instructions)
                && self.next_probe <= instructions
        };
        let is_possible = (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&self.interval)
            && self.probe.as_ref().is_none_or(is_in_time);
        ensure(is_possible, "the search for idle loops")
    }
}

/// The registers that must come round.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct TurnStart {
    core: [u32; 16],
    apsr: u32,
    it: u8,
    exclusive: Option<u32>,
    fp: FpRegisters,
}

impl TurnStart {
    fn of(cpu: &Cpu) -> Self {
        Self { core: cpu.r, apsr: cpu.flags.apsr(), it: cpu.it.0, exclusive: cpu.monitor.held(), fp: cpu.fp.clone() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Probe {
    /// The instruction count at which it gives up.
    end: u64,
    /// The PC at which it goes on after a pause.
    paused_at: u32,
    pc: u32,
    registers: TurnStart,
    /// The words that have been written, by address.
    written: Vec<u32>,
    /// When the first turn ended, and what the written words then held.
    first_turn: Option<(u64, Vec<Option<u32>>)>,
    #[serde(skip)]
    period: Option<u64>,
    #[serde(skip)]
    has_read_counter: bool,
    /// When one of the core's own registers that the loop reads next changes by itself.
    steady_until: Option<u64>,
}

impl Probe {
    fn new(cpu: &Cpu, end: u64) -> Self {
        Self {
            end,
            paused_at: cpu.pc,
            pc: cpu.pc,
            registers: TurnStart::of(cpu),
            written: Vec::new(),
            first_turn: None,
            period: None,
            has_read_counter: false,
            steady_until: None,
        }
    }

    /// Looks at the instruction that has just completed, and ends the slice once there is a verdict.
    pub fn step(&mut self, cpu: &mut Cpu, bus: &Bus) {
        if cpu.has_ended_slice() {
            return;
        }
        self.has_read_counter = reads_counter(cpu, bus);
        if self.has_read_counter || !self.note_accesses(cpu, bus) {
            return cpu.end_slice();
        }
        if cpu.pc != self.pc || TurnStart::of(cpu) != self.registers {
            return;
        }
        let memory: Vec<_> = self.written.iter().map(|address| bus.memory.read_u32(*address)).collect();
        match &self.first_turn {
            Some((time, before)) if *before == memory => {
                self.period = Some(cpu.clock.instructions - time);
                cpu.end_slice();
            }
            _ => self.first_turn = Some((cpu.clock.instructions, memory)),
        }
    }

    /// Returns false if an access rules out an idle loop.
    fn note_accesses(&mut self, cpu: &Cpu, bus: &Bus) -> bool {
        cpu.access_log.iter().flatten().all(|access| match access.direction {
            Direction::Read if PRIVATE_PERIPHERAL_BUS.contains(access.address) => {
                let until = cpu.system_register_steady_until(access.address);
                let change = until.filter(|time| *time != u64::MAX);
                self.steady_until = self.steady_until.into_iter().chain(change).min();
                until.is_some()
            }
            Direction::Read => bus.is_steady(access.address),
            Direction::Write => {
                let last = access.address.wrapping_add(u32::from(access.size) - 1);
                for word in (access.address & !3..=last).step_by(4) {
                    if !self.written.contains(&word) {
                        self.written.push(word);
                    }
                }
                bus.memory.locate(access.address).is_some()
            }
        })
    }
}

/// Whether the instruction that has just completed read a register that moves, and does so evenly.
fn reads_counter(cpu: &Cpu, bus: &Bus) -> bool {
    let Some([access]) = cpu.access_log.as_deref() else { return false };
    if access.direction != Direction::Read {
        return false;
    }
    match PRIVATE_PERIPHERAL_BUS.contains(access.address) {
        true => cpu.system_timer_ramp(access.address).is_some_and(|(_, ramp)| ramp.ticks != 0),
        false => !bus.is_steady(access.address) && bus.ramp(access.address, cpu.clock.cycles()).is_some(),
    }
}
