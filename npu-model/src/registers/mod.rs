//! The registers that a driver sees, as Arm's core driver uses them. The debug views of the stream's state are left out.

mod pmu;
#[cfg(feature = "serde")]
mod save;

use std::collections::VecDeque;

use pmu::Pmu;

use crate::config::{self, Family, Variant};
use crate::fault::FaultKind;
use crate::field::Field;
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
/// The first of the identification registers: PID4 to PID7, PID0 to PID3, CID0 to CID3.
const PID4: u32 = 0xFD0;
const CID3: u32 = 0xFFC;

const STATUS_RUNNING: u32 = 1 << 0;
const STATUS_IRQ_RAISED: u32 = 1 << 1;
const STATUS_BUS_STATUS: u32 = 1 << 2;
const STATUS_CMD_PARSE_ERROR: u32 = 1 << 4;
const STATUS_CMD_END_REACHED: u32 = 1 << 5;
const STATUS_PMU_IRQ_RAISED: u32 = 1 << 6;
const STATUS_WD_FAULT: u32 = 1 << 7;
const STATUS_BRANCH_FAULT: u32 = 1 << 9;
const STATUS_FAULTING_INTERFACE: u32 = 1 << 11;
/// The masks of the `IRQ` and `STOP` commands so far. The same bits of `CMD` clear them.
const IRQ_HISTORY_MASK: Field = Field::new(16, 16);

pub(crate) const CMD_START: u32 = 1 << 0;
pub(crate) const CMD_CLEAR_IRQ: u32 = 1 << 1;
const CMD_CLOCK_Q_ENABLE: u32 = 1 << 2;
const CMD_POWER_Q_ENABLE: u32 = 1 << 3;
/// Clock and power may be turned off.
const CMD_MAY_SLEEP: u32 = CMD_CLOCK_Q_ENABLE | CMD_POWER_Q_ENABLE;

// The privilege and security levels that a reset asks for. `PROT` shows them in the same bits.
const RESET_PENDING_CPL: u32 = 1 << 0;
const RESET_PENDING_CSL: u32 = 1 << 1;

pub(crate) const MEM_ATTR_EXTERNAL: u32 = 1 << 2;
/// The first memory attribute that the U55 and U65 send to AXI1.
pub(crate) const FIRST_AXI1_ATTRIBUTE: u32 = 2;

/// The field of `QCONFIG` that selects the stream's memory attribute.
const CMD_REGION0: Field = Field::new(0, 2);

/// The field of `REGIONCFG` that selects a region's memory attribute.
pub(crate) const fn regioncfg_field(region: usize) -> Field {
    Field::new(2 * region as u32, 2)
}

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
struct RunningJob {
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
    running: Option<RunningJob>,
}

impl Registers {
    pub fn new(variant: Variant) -> Registers {
        let mut registers = Registers { variant, words: [0; _], pmu: Pmu::new(variant), running: None };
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
        match offset {
            _ if !offset.is_multiple_of(4) => None,
            STATUS => Some(self.word(STATUS) | if self.pmu.interrupt() { STATUS_PMU_IRQ_RAISED } else { 0 }),
            ID | CMD | RESET | QREAD | PROT | CONFIG => Some(self.word(offset)),
            _ if self.is_setting(offset) => Some(self.word(offset)),
            PID4..=CID3 => {
                let pid0 = 0x80 + config::PRODUCT.of_word(self.variant.config());
                Some([4, 0, 0, 0, pid0, 0xB5, 0x0B, 0, 0x0D, 0xF0, 5, 0xB1][(offset - PID4) as usize / 4])
            }
            _ => self.pmu.read(offset),
        }
    }

    pub fn write(&mut self, offset: u32, value: u32) -> Effect {
        match offset {
            _ if !offset.is_multiple_of(4) => return Effect::NoRegister,
            CMD => {
                *self.word_mut(CMD) = value & (CMD_MAY_SLEEP | CMD_CLEAR_IRQ | CMD_START);
                let cleared =
                    value & IRQ_HISTORY_MASK.mask() | if value & CMD_CLEAR_IRQ != 0 { STATUS_IRQ_RAISED } else { 0 };
                *self.word_mut(STATUS) &= !cleared;
                if value & CMD_START != 0 && self.running.is_none() {
                    return Effect::Start;
                }
            }
            RESET => {
                *self = Registers::new(self.variant);
                let levels = value & (RESET_PENDING_CPL | RESET_PENDING_CSL);
                *self.word_mut(RESET) = levels;
                *self.word_mut(PROT) = levels;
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

    fn port(&self, attribute: u32) -> Port {
        let external = if self.is_u85() {
            self.word(MEM_ATTR + 4 * attribute) & MEM_ATTR_EXTERNAL != 0
        } else {
            attribute >= FIRST_AXI1_ATTRIBUTE
        };
        if external { Port::External } else { Port::Sram }
    }

    pub fn queue(&self) -> Queue {
        let port = self.port(CMD_REGION0.of_word(self.word(QCONFIG)));
        Queue { address: self.address(QBASE), size: self.word(QSIZE), port }
    }

    pub fn regions(&self) -> Regions {
        Regions {
            variant: self.variant,
            bases: std::array::from_fn(|i| self.address(BASEP + 8 * i as u32)),
            ports: std::array::from_fn(|i| self.port(regioncfg_field(i).of_word(self.word(REGIONCFG)))),
        }
    }

    pub fn pmu_obeys_stream(&self) -> bool {
        self.pmu.obeys_stream()
    }

    /// Shows the NPU as running until the job's cycles have passed.
    pub fn begin(&mut self, outcome: &Outcome, result_flag: bool) {
        let final_status = match &outcome.job.fault {
            None => STATUS_CMD_END_REACHED | IRQ_HISTORY_MASK.place(outcome.stop_mask.into()),
            Some(fault) => match fault.kind {
                FaultKind::Bus | FaultKind::Misaligned => {
                    let port = fault.region.map_or(self.queue().port, |region| self.regions().port(region));
                    STATUS_BUS_STATUS | if port == Port::External { STATUS_FAULTING_INTERFACE } else { 0 }
                }
                FaultKind::Weights if !self.is_u85() => STATUS_WD_FAULT,
                FaultKind::Branch => STATUS_BRANCH_FAULT,
                _ => STATUS_CMD_PARSE_ERROR,
            },
        };
        let Outcome { activity, read_offset, .. } = *outcome;
        let interrupts = outcome.interrupts.iter().copied().collect();
        self.running = Some(RunningJob { elapsed: 0, activity, interrupts, final_status, read_offset, result_flag });
        *self.word_mut(STATUS) = self.word(STATUS) & (IRQ_HISTORY_MASK.mask() | STATUS_IRQ_RAISED) | STATUS_RUNNING;
        *self.word_mut(QREAD) = 0;
    }

    pub fn cycles_to_event(&self) -> Option<u64> {
        let job = self.running.as_ref()?;
        Some(job.interrupts.front().map_or(job.activity.cycles, |next| next.0) - job.elapsed)
    }

    pub fn advance(&mut self, cycles: u64) {
        let Some(mut job) = self.running.take() else { return self.pmu.count(cycles, &Activity::default()) };
        let active = cycles.min(job.activity.cycles - job.elapsed);
        job.elapsed += active;
        self.pmu.count(0, &Activity { cycles: active, ..Activity::default() });
        while let Some((_, mask)) = job.interrupts.pop_front_if(|next| next.0 <= job.elapsed) {
            *self.word_mut(STATUS) |= STATUS_IRQ_RAISED | IRQ_HISTORY_MASK.place(mask.into());
        }
        if job.elapsed < job.activity.cycles {
            self.running = Some(job);
            return;
        }
        // All but the cycles are counted when the job ends.
        self.pmu.count(cycles - active, &Activity { cycles: 0, ..job.activity });
        *self.word_mut(STATUS) = self.word(STATUS) & !STATUS_RUNNING | STATUS_IRQ_RAISED | job.final_status;
        *self.word_mut(CMD) &= !CMD_START;
        *self.word_mut(QREAD) = job.read_offset;
        *self.word_mut(COND_STATUS) = job.result_flag.into();
    }

    pub fn interrupt(&self) -> bool {
        self.word(STATUS) & STATUS_IRQ_RAISED != 0 || self.pmu.interrupt()
    }
}
