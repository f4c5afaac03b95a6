//! Shows and gathers what the device says while the program runs.

use emu_base::finding::{Code, Finding};
use emu_direct_drive::DeviceEvent;
use emu_models::operations::{OperationDump, StreamLayers, operation_table};
use emu_models::outcome::NpuTotals;
use npu_model::Variant;

use crate::terminal;

const MAX_FINDINGS: usize = 100;

#[derive(Default)]
pub struct Log {
    pub findings: Vec<Finding>,
    pub totals: NpuTotals,
    pub last_variant: Option<Variant>,
    pub dump: Option<OperationDump>,
    pub stats: bool,
    pub allowed: Vec<Code>,
}

impl Log {
    pub fn add(&mut self, event: DeviceEvent) {
        match event {
            DeviceEvent::Finding(finding) => self.show(finding),
            DeviceEvent::Job(variant, job) => {
                self.last_variant = Some(variant);
                self.totals.add(&job);
                if let Some(dump) = &mut self.dump {
                    dump.add(&job, &StreamLayers::default());
                }
                if self.stats {
                    terminal::say(format_args!(
                        "inference {} on {variant}\n{}",
                        self.totals.jobs,
                        operation_table(&job, &StreamLayers::default())
                    ));
                }
            }
        }
    }

    /// A program that repeats a mistake is told once.
    pub fn show(&mut self, finding: Finding) {
        if self.findings.len() < MAX_FINDINGS && !self.findings.contains(&finding) {
            self.show_last(finding);
        }
    }

    /// For what has ended the run, however much came before.
    pub fn show_last(&mut self, finding: Finding) {
        if !self.allowed.contains(&finding.code) {
            terminal::say(&finding);
            self.findings.push(finding);
        }
    }
}
