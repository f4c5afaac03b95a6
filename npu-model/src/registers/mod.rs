//! The registers that a driver sees, as Arm's core driver uses them. The debug views of the stream's state are left out.

mod pmu;
#[cfg(feature = "serde")]
mod save;

use std::collections::VecDeque;

use pmu::Pmu;

use crate::config::{Family, Variant};
use crate::fault::FaultKind;
use crate::job::{Outcome, Queue};
use crate::memory::{Port, Regions};
use crate::timing::Activity;

const ID: u32 = 0x00;
const STATUS: u32 = 0x04;
pub(crate) const CMD: u32 = 0x08;
const RESET: u32 = 0x0C;
pub(crate) const QBASE: u32 = 0x10;
const QBASE_HI: u32 = 0x14;
const QREAD: u32 = 0x18;
pub(crate) const QCONFIG: u32 = 0x1C;
pub(crate) const QSIZE: u32 = 0x20;
const PROT: u32 = 0x24;
const CONFIG: u32 = 0x28;
const LOCK: u32 = 0x2C;
const COND_STATUS: u32 = 0x30;
const POWER_CTRL: u32 = 0x38;
pub(crate) const REGIONCFG: u32 = 0x3C;
/// Four registers; `AXI_LIMIT` on the U55 and U65.
pub(crate) const MEM_ATTR: u32 = 0x40;
const AXI_SRAM: u32 = 0x50;
const AXI_EXT: u32 = 0x54;
/// Eight pairs of a low and a high word.
pub(crate) const BASEP: u32 = 0x80;
const END: u32 = 0xC0;

const STATUS_RUNNING: u32 = 1 << 0;
const STATUS_IRQ: u32 = 1 << 1;
const STATUS_BUS_ERROR: u32 = 1 << 2;
const STATUS_PARSE_ERROR: u32 = 1 << 4;
const STATUS_END_REACHED: u32 = 1 << 5;
const STATUS_PMU_IRQ: u32 = 1 << 6;
const STATUS_WEIGHT_FAULT: u32 = 1 << 7;
const STATUS_BRANCH_FAULT: u32 = 1 << 9;
const STATUS_FAULTING_PORT: u32 = 1 << 11;
const STATUS_HISTORY: u32 = 0xFFFF_0000;

pub(crate) const CMD_START: u32 = 1 << 0;
pub(crate) const CMD_CLEAR_IRQ: u32 = 1 << 1;
/// Clock and power may be turned off.
const CMD_MAY_SLEEP: u32 = 0b1100;
pub(crate) const MEM_ATTR_EXTERNAL: u32 = 1 << 2;

/// What a register write asks of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Nothing.
    None,
    /// The NPU was told to start: call [`Npu::start`](crate::Npu::start).
    Start,
    /// The NPU was reset, which also abandons a running job.
    Reset,
    /// A PMU counter was set to this event, which the model does not count.
    UnmodelledEvent(u32),
    /// There is no writable register at that offset, or none that is modelled. The write was ignored.
    NoRegister,
}

/// A job that has been executed, and whose end the driver has yet to see.
#[derive(Clone, Debug)]
struct Flight {
    elapsed: u64,
    activity: Activity,
    interrupts: VecDeque<(u64, u16)>,
    final_status: u32,
    read_offset: u32,
    result_flag: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Registers {
    variant: Variant,
    /// The registers below `END`, by offset.
    words: [u32; END as usize / 4],
    pmu: Pmu,
    flight: Option<Flight>,
}

impl Registers {
    pub fn new(variant: Variant) -> Registers {
        let mut registers = Registers { variant, words: [0; _], pmu: Pmu::new(variant), flight: None };
        *registers.word_mut(CMD) = CMD_MAY_SLEEP;
        *registers.word_mut(CONFIG) = variant.config();
        *registers.word_mut(ID) = match variant.family() {
            Family::U55 => 0x1010_4201,
            Family::U65 => 0x1006_6001,
            Family::U85 => 0x2000_7001,
        };
        registers
    }

    fn word(&self, offset: u32) -> u32 {
        self.words[offset as usize / 4]
    }

    fn word_mut(&mut self, offset: u32) -> &mut u32 {
        &mut self.words[offset as usize / 4]
    }

    fn is_u85(&self) -> bool {
        self.variant.family() == Family::U85
    }

    /// Whether the register at `offset` simply holds what is written to it.
    fn is_setting(&self, offset: u32) -> bool {
        match offset {
            QBASE | QBASE_HI | QCONFIG | QSIZE | REGIONCFG | MEM_ATTR..AXI_SRAM | BASEP..END => true,
            COND_STATUS | POWER_CTRL | AXI_SRAM | AXI_EXT => self.is_u85(),
            LOCK => !self.is_u85(),
            _ => false,
        }
    }

    pub fn read(&self, offset: u32) -> Option<u32> {
        let product = self.variant.config() >> 28;
        match offset {
            _ if !offset.is_multiple_of(4) => None,
            STATUS => Some(self.word(STATUS) | if self.pmu.interrupt() { STATUS_PMU_IRQ } else { 0 }),
            ID | CMD | RESET | QREAD | PROT | CONFIG => Some(self.word(offset)),
            _ if self.is_setting(offset) => Some(self.word(offset)),
            // PID4 to PID7, PID0 to PID3, CID0 to CID3.
            0xFD0..0x1000 => {
                Some([4, 0, 0, 0, 0x80 + product, 0xB5, 0x0B, 0, 0x0D, 0xF0, 5, 0xB1][(offset - 0xFD0) as usize / 4])
            }
            _ => self.pmu.read(offset),
        }
    }

    pub fn write(&mut self, offset: u32, value: u32) -> Effect {
        match offset {
            _ if !offset.is_multiple_of(4) => return Effect::NoRegister,
            CMD => {
                *self.word_mut(CMD) = value & (CMD_MAY_SLEEP | CMD_CLEAR_IRQ | CMD_START);
                let cleared = value & STATUS_HISTORY | if value & CMD_CLEAR_IRQ != 0 { STATUS_IRQ } else { 0 };
                *self.word_mut(STATUS) &= !cleared;
                if value & CMD_START != 0 && self.flight.is_none() {
                    return Effect::Start;
                }
            }
            RESET => {
                *self = Registers::new(self.variant);
                (*self.word_mut(RESET), *self.word_mut(PROT)) = (value & 3, value & 3);
                return Effect::Reset;
            }
            _ if self.is_setting(offset) => *self.word_mut(offset) = value,
            _ if self.pmu.write(offset, value).is_none() => return Effect::NoRegister,
            _ => return self.pmu.unmodelled_event(offset).map_or(Effect::None, Effect::UnmodelledEvent),
        }
        Effect::None
    }

    fn address(&self, offset: u32) -> u64 {
        (u64::from(self.word(offset + 4)) << 32 | u64::from(self.word(offset))) & self.variant.address_mask()
    }

    fn port(&self, selector: u32) -> Port {
        let selector = selector & 3;
        let external =
            if self.is_u85() { self.word(MEM_ATTR + 4 * selector) & MEM_ATTR_EXTERNAL != 0 } else { selector >= 2 };
        if external { Port::External } else { Port::Sram }
    }

    pub fn queue(&self) -> Queue {
        Queue { address: self.address(QBASE), size: self.word(QSIZE), port: self.port(self.word(QCONFIG)) }
    }

    pub fn regions(&self) -> Regions {
        Regions {
            variant: self.variant,
            bases: std::array::from_fn(|i| self.address(BASEP + 8 * i as u32)),
            ports: std::array::from_fn(|i| self.port(self.word(REGIONCFG) >> (2 * i))),
        }
    }

    pub fn pmu_obeys_stream(&self) -> bool {
        self.pmu.obeys_stream()
    }

    /// Shows the NPU as running until the job's cycles have passed.
    pub fn begin(&mut self, outcome: &Outcome, result_flag: bool) {
        let final_status = match &outcome.job.fault {
            None => STATUS_END_REACHED | u32::from(outcome.stop_mask) << 16,
            Some(fault) => match fault.kind {
                FaultKind::Bus | FaultKind::Misaligned => {
                    let port = fault.region.map_or(self.queue().port, |region| self.regions().port(region));
                    STATUS_BUS_ERROR | if port == Port::External { STATUS_FAULTING_PORT } else { 0 }
                }
                FaultKind::Weights if !self.is_u85() => STATUS_WEIGHT_FAULT,
                FaultKind::Branch => STATUS_BRANCH_FAULT,
                _ => STATUS_PARSE_ERROR,
            },
        };
        let Outcome { activity, read_offset, .. } = *outcome;
        let interrupts = outcome.interrupts.iter().copied().collect();
        self.flight = Some(Flight { elapsed: 0, activity, interrupts, final_status, read_offset, result_flag });
        *self.word_mut(STATUS) = self.word(STATUS) & (STATUS_HISTORY | STATUS_IRQ) | STATUS_RUNNING;
        *self.word_mut(QREAD) = 0;
    }

    pub fn cycles_to_event(&self) -> Option<u64> {
        let flight = self.flight.as_ref()?;
        Some(flight.interrupts.front().map_or(flight.activity.cycles, |next| next.0) - flight.elapsed)
    }

    pub fn advance(&mut self, cycles: u64) {
        let Some(mut flight) = self.flight.take() else { return self.pmu.count(cycles, &Activity::default()) };
        let active = cycles.min(flight.activity.cycles - flight.elapsed);
        flight.elapsed += active;
        self.pmu.count(0, &Activity { cycles: active, ..Activity::default() });
        while let Some((_, mask)) = flight.interrupts.pop_front_if(|next| next.0 <= flight.elapsed) {
            *self.word_mut(STATUS) |= STATUS_IRQ | u32::from(mask) << 16;
        }
        if flight.elapsed < flight.activity.cycles {
            self.flight = Some(flight);
            return;
        }
        // All but the cycles are counted when the job ends.
        self.pmu.count(cycles - active, &Activity { cycles: 0, ..flight.activity });
        *self.word_mut(STATUS) = self.word(STATUS) & !STATUS_RUNNING | STATUS_IRQ | flight.final_status;
        *self.word_mut(CMD) &= !CMD_START;
        *self.word_mut(QREAD) = flight.read_offset;
        *self.word_mut(COND_STATUS) = flight.result_flag.into();
    }

    pub fn interrupt(&self) -> bool {
        self.word(STATUS) & STATUS_IRQ != 0 || self.pmu.interrupt()
    }
}
