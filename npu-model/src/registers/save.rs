//! Saves and loads the control registers and the job in progress.

use std::collections::BTreeMap;

use super::{CMD, END, PROT, Pmu, QREAD, RESET, Registers, RunningJob, STATUS, STATUS_RUNNING};
use crate::saved::{NpuState, SavedIrq, SavedJob, SavedPmu, StateError};
use crate::timing::Activity;

impl Registers {
    /// Whether there is a register at `offset` whose value does not follow from the variant.
    fn is_saved(&self, offset: u32) -> bool {
        offset.is_multiple_of(4) && (matches!(offset, STATUS | CMD | RESET | QREAD | PROT) || self.is_setting(offset))
    }

    pub fn save_words(&self) -> BTreeMap<u32, u32> {
        (0..END).filter(|&offset| self.is_saved(offset)).map(|offset| (offset, self.word(offset))).collect()
    }

    pub fn save_pmu(&self) -> SavedPmu {
        self.pmu.save()
    }

    pub fn save_job(&self) -> Option<SavedJob> {
        self.running.as_ref().map(RunningJob::save)
    }

    pub fn load(saved: &NpuState) -> Result<Registers, StateError> {
        let mut registers = Registers::new(saved.variant);
        for (&offset, &value) in &saved.registers {
            if !registers.is_saved(offset) {
                return Err(StateError::corrupt(format!("no register at offset {offset:#x} holds state")));
            }
            *registers.word_mut(offset) = value;
        }
        let is_running = registers.word(STATUS) & STATUS_RUNNING != 0;
        if is_running != saved.job.is_some() {
            return Err(StateError::corrupt("STATUS is wrong about whether a job is running"));
        }
        registers.pmu = Pmu::load(saved.variant, &saved.pmu)?;
        registers.running = saved.job.as_ref().map(RunningJob::load).transpose()?;
        Ok(registers)
    }
}

impl RunningJob {
    fn save(&self) -> SavedJob {
        SavedJob {
            cycle: self.elapsed,
            end_cycle: self.activity.cycles,
            irqs: self.interrupts.iter().map(|&(cycle, mask)| SavedIrq { cycle, mask }).collect(),
            status: self.final_status,
            qread: self.read_offset,
            result_flag: self.result_flag,
            mac_active: self.activity.mac_cycles,
            ao_active: self.activity.output_cycles,
            wd_active: self.activity.decoder_cycles,
            beats: self.activity.beats,
            transactions: self.activity.bursts,
        }
    }

    fn load(job: &SavedJob) -> Result<RunningJob, StateError> {
        if job.cycle >= job.end_cycle {
            return Err(StateError::corrupt("the running job is past its end"));
        }
        let irq_cycles = job.irqs.iter().map(|irq| irq.cycle);
        if ![job.cycle].into_iter().chain(irq_cycles).chain([job.end_cycle]).is_sorted() {
            return Err(StateError::corrupt("the job's interrupts do not lie in order between now and its end"));
        }
        if job.status & STATUS_RUNNING != 0 {
            return Err(StateError::corrupt("the job would still be running after its end"));
        }
        Ok(RunningJob {
            elapsed: job.cycle,
            activity: Activity {
                cycles: job.end_cycle,
                mac_cycles: job.mac_active,
                output_cycles: job.ao_active,
                decoder_cycles: job.wd_active,
                beats: job.beats,
                bursts: job.transactions,
            },
            interrupts: job.irqs.iter().map(|irq| (irq.cycle, irq.mask)).collect(),
            final_status: job.status,
            read_offset: job.qread,
            result_flag: job.result_flag,
        })
    }
}
