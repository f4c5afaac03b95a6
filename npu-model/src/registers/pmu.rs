//! The performance monitor: a 48-bit cycle counter and four event counters, or eight on the U85.

use crate::config::{Family, Variant};
use crate::field::Field;
#[cfg(feature = "serde")]
use crate::saved::{SavedPmu, StateError};
use crate::timing::Activity;

// Offsets from the start of the PMU's page.
const PMCR: u32 = 0x180;
const PMCNTENSET: u32 = 0x184;
const PMCNTENCLR: u32 = 0x188;
const PMOVSSET: u32 = 0x18C;
const PMOVSCLR: u32 = 0x190;
const PMINTSET: u32 = 0x194;
const PMINTCLR: u32 = 0x198;
const PMCCNTR_LO: u32 = 0x1A0;
const PMCCNTR_HI: u32 = 0x1A4;
const PMCCNTR_CFG: u32 = 0x1A8;
const PMCAXI_CHAN: u32 = 0x1AC;
const PMEVCNTR: u32 = 0x300;
const PMEVTYPER: u32 = 0x380;

const PMCR_CNT_EN: u32 = 1 << 0;
const PMCR_EVENT_CNT_RST: u32 = 1 << 1;
const PMCR_CYCLE_CNT_RST: u32 = 1 << 2;
const PMCR_MASK_EN: u32 = 1 << 3;
const PMCR_NUM_EVENT_CNT: Field = Field::new(11, 5);
// The events in `PMCCNTR_CFG` that start and stop the cycle counter.
const CYCLE_CNT_CFG_START: Field = Field::new(0, 10);
const CYCLE_CNT_CFG_STOP: Field = Field::new(16, 10);
/// The event that a `PMEVTYPER` selects.
const EV_TYPE: Field = Field::new(0, 10);
/// The cycle counter's bit in the enable, overflow and interrupt registers.
const CYCLE_BIT: u32 = 1 << 31;
const CYCLE_MASK: u64 = (1 << 48) - 1;

// The events that are counted. The U85 calls AXI0 SRAM, and AXI1 EXT.
const NO_EVENT: u32 = 0;
const CYCLE: u32 = 17;
const NPU_IDLE: u32 = 32;
const NPU_ACTIVE: u32 = 35;
const MAC_ACTIVE: u32 = 48;
const AO_ACTIVE: u32 = 64;
const WD_ACTIVE: u32 = 80;
const AXI0_RD_TRANS_ACCEPTED: u32 = 128;
const AXI0_RD_TRANS_COMPLETED: u32 = 129;
const AXI0_RD_DATA_BEAT_RECEIVED: u32 = 130;
const AXI0_WR_TRANS_ACCEPTED: u32 = 132;
const AXI0_WR_TRANS_COMPLETED_M: u32 = 133;
const AXI0_WR_TRANS_COMPLETED_S: u32 = 134;
const AXI0_WR_DATA_BEAT_WRITTEN: u32 = 135;
const AXI1_RD_TRANS_ACCEPTED: u32 = 384;
const AXI1_RD_TRANS_COMPLETED: u32 = 385;
const AXI1_RD_DATA_BEAT_RECEIVED: u32 = 386;
const AXI1_WR_TRANS_ACCEPTED: u32 = 388;
const AXI1_WR_TRANS_COMPLETED_M: u32 = 389;
const AXI1_WR_TRANS_COMPLETED_S: u32 = 390;
const AXI1_WR_DATA_BEAT_WRITTEN: u32 = 391;

#[derive(Clone, Debug, Default)]
pub(super) struct Pmu {
    page: u32,
    counters: usize,
    control: u32,
    enabled: u32,
    overflowed: u32,
    interrupts: u32,
    cycles: u64,
    cycle_config: u32,
    channel: u32,
    counts: [u32; 8],
    events: [u32; 8],
}

/// How often `event` occurs in `idle` cycles and a job's `activity`, if it is modelled.
fn occurrences(event: u32, idle: u64, activity: &Activity) -> Option<u64> {
    let Activity { cycles, beats, bursts, .. } = *activity;
    Some(match event {
        NO_EVENT => 0,
        CYCLE => idle + cycles,
        NPU_IDLE => idle,
        NPU_ACTIVE => cycles,
        MAC_ACTIVE => activity.mac_cycles,
        AO_ACTIVE => activity.output_cycles,
        WD_ACTIVE => activity.decoder_cycles,
        AXI0_RD_TRANS_ACCEPTED | AXI0_RD_TRANS_COMPLETED => bursts.sram_read,
        AXI0_RD_DATA_BEAT_RECEIVED => beats.sram_read,
        AXI0_WR_TRANS_ACCEPTED | AXI0_WR_TRANS_COMPLETED_M | AXI0_WR_TRANS_COMPLETED_S => bursts.sram_write,
        AXI0_WR_DATA_BEAT_WRITTEN => beats.sram_write,
        AXI1_RD_TRANS_ACCEPTED | AXI1_RD_TRANS_COMPLETED => bursts.ext_read,
        AXI1_RD_DATA_BEAT_RECEIVED => beats.ext_read,
        AXI1_WR_TRANS_ACCEPTED | AXI1_WR_TRANS_COMPLETED_M | AXI1_WR_TRANS_COMPLETED_S => bursts.ext_write,
        AXI1_WR_DATA_BEAT_WRITTEN => beats.ext_write,
        _ => return None,
    })
}

impl Pmu {
    pub fn new(variant: Variant) -> Pmu {
        let (page, counters) = if variant.family() == Family::U85 { (0x1000, 8) } else { (0, 4) };
        Pmu { page, counters, ..Pmu::default() }
    }

    /// The counter that the register at `offset` of the array at `array` belongs to.
    fn counter(&self, offset: u32, array: u32) -> Option<usize> {
        offset.checked_sub(array).map(|distance| distance as usize / 4).filter(|&index| index < self.counters)
    }

    pub fn read(&self, offset: u32) -> Option<u32> {
        Some(match offset.checked_sub(self.page)? {
            PMCR => self.control | PMCR_NUM_EVENT_CNT.place(self.counters as u32),
            PMCNTENSET | PMCNTENCLR => self.enabled,
            PMOVSSET | PMOVSCLR => self.overflowed,
            PMINTSET | PMINTCLR => self.interrupts,
            PMCCNTR_LO => self.cycles as u32,
            PMCCNTR_HI => (self.cycles >> 32) as u32,
            PMCCNTR_CFG => self.cycle_config,
            PMCAXI_CHAN => self.channel,
            offset @ PMEVTYPER.. => self.events[self.counter(offset, PMEVTYPER)?],
            offset => self.counts[self.counter(offset, PMEVCNTR)?],
        })
    }

    /// `None` if there is no such register.
    pub fn write(&mut self, offset: u32, value: u32) -> Option<()> {
        let bits = value & (CYCLE_BIT | ((1 << self.counters) - 1));
        match offset.checked_sub(self.page)? {
            PMCR => {
                self.control = value & (PMCR_CNT_EN | PMCR_MASK_EN);
                if value & PMCR_EVENT_CNT_RST != 0 {
                    self.counts = [0; 8];
                }
                if value & PMCR_CYCLE_CNT_RST != 0 {
                    self.cycles = 0;
                }
            }
            PMCNTENSET => self.enabled |= bits,
            PMCNTENCLR => self.enabled &= !bits,
            PMOVSSET => self.overflowed |= bits,
            PMOVSCLR => self.overflowed &= !bits,
            PMINTSET => self.interrupts |= bits,
            PMINTCLR => self.interrupts &= !bits,
            PMCCNTR_LO => self.cycles = self.cycles >> 32 << 32 | u64::from(value),
            PMCCNTR_HI => self.cycles = (u64::from(value) << 32 | u64::from(self.cycles as u32)) & CYCLE_MASK,
            PMCCNTR_CFG => self.cycle_config = value & (CYCLE_CNT_CFG_START.mask() | CYCLE_CNT_CFG_STOP.mask()),
            PMCAXI_CHAN => self.channel = value,
            offset @ PMEVTYPER.. => self.events[self.counter(offset, PMEVTYPER)?] = EV_TYPE.of_word(value),
            offset => self.counts[self.counter(offset, PMEVCNTR)?] = value,
        }
        Some(())
    }

    /// The event that the register at `offset` selects, if it selects one that is not counted.
    pub fn unmodelled_event(&self, offset: u32) -> Option<u32> {
        let event = self.events[self.counter(offset, self.page + PMEVTYPER)?];
        occurrences(event, 0, &Activity::default()).is_none().then_some(event)
    }

    pub fn count(&mut self, idle: u64, activity: &Activity) {
        if self.control & PMCR_CNT_EN == 0 {
            return;
        }
        if self.enabled & CYCLE_BIT != 0 {
            let stops_when_idle = CYCLE_CNT_CFG_STOP.of_word(self.cycle_config) == NPU_IDLE;
            let cycles =
                self.cycles.saturating_add(activity.cycles).saturating_add(if stops_when_idle { 0 } else { idle });
            self.overflowed |= if cycles > CYCLE_MASK { CYCLE_BIT } else { 0 };
            self.cycles = cycles & CYCLE_MASK;
        }
        for index in (0..self.counters).filter(|index| self.enabled >> index & 1 != 0) {
            let added = occurrences(self.events[index], idle, activity).unwrap_or(0);
            let count = added.saturating_add(self.counts[index].into());
            self.overflowed |= u32::from(count > u32::MAX.into()) << index;
            self.counts[index] = count as u32;
        }
    }

    pub fn interrupt(&self) -> bool {
        self.overflowed & self.interrupts != 0
    }

    pub fn obeys_stream(&self) -> bool {
        self.control & PMCR_MASK_EN != 0
    }
}

#[cfg(feature = "serde")]
impl Pmu {
    pub fn save(&self) -> SavedPmu {
        SavedPmu {
            pmcr: self.control,
            pmcnten: self.enabled,
            pmovs: self.overflowed,
            pmint: self.interrupts,
            pmccntr: self.cycles,
            pmccntr_cfg: self.cycle_config,
            pmcaxi_chan: self.channel,
            pmevcntr: self.counts[..self.counters].to_vec(),
            pmevtyper: self.events[..self.counters].to_vec(),
        }
    }

    /// Writes the registers as a driver would, so that only a state that a driver could make reads back.
    pub fn load(variant: Variant, saved: &SavedPmu) -> Result<Pmu, StateError> {
        let mut pmu = Pmu::new(variant);
        let singles = [
            (PMCR, saved.pmcr),
            (PMCNTENSET, saved.pmcnten),
            (PMOVSSET, saved.pmovs),
            (PMINTSET, saved.pmint),
            (PMCCNTR_LO, saved.pmccntr as u32),
            (PMCCNTR_HI, (saved.pmccntr >> 32) as u32),
            (PMCCNTR_CFG, saved.pmccntr_cfg),
            (PMCAXI_CHAN, saved.pmcaxi_chan),
        ];
        let counts = (PMEVCNTR..).step_by(4).zip(saved.pmevcntr.iter().copied()).take(pmu.counters);
        let events = (PMEVTYPER..).step_by(4).zip(saved.pmevtyper.iter().copied()).take(pmu.counters);
        for (offset, value) in singles.into_iter().chain(counts).chain(events) {
            pmu.write(pmu.page + offset, value);
        }
        if pmu.save() != *saved {
            return Err(StateError::corrupt(format!("the PMU has bits or counters other than those of an {variant}")));
        }
        Ok(pmu)
    }
}
