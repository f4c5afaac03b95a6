//! Follows a run on behalf of all the checks.

use std::ops::Range;

use npu_model::{Fault, Job};

use super::check::{StartUp, VECTOR_TABLE_ALIGNMENT};
use super::firmware::Firmware;
use super::run::{EndlessLoops, Handlers, npu_region};
use super::sanitize::Sanitizer;
use crate::bus::{Bus, Event};
use crate::cpu::Cpu;
use crate::diagnostic::{Diagnostic, Severity};
use crate::machine::{Observer, Step};
use crate::npu_outcome::fault_diagnostic;
use crate::stop::Stop;

/// How closely a run is watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scrutiny {
    /// Only what costs next to nothing.
    #[default]
    Plain,
    /// All of start-up, after which the run pauses.
    StartUp,
    /// Every access. The first error ends the run.
    Sanitize,
}

impl Scrutiny {
    /// How many instructions of start-up are watched.
    pub fn start_up_budget(self) -> u64 {
        if self == Self::Plain { 300_000 } else { 50_000_000 }
    }
}

/// All that the checks remember during a run.
#[derive(Default)]
pub struct Watch {
    scrutiny: Scrutiny,
    start_up: Option<StartUp>,
    endless: EndlessLoops,
    handlers: Handlers,
    sanitizer: Option<Box<Sanitizer>>,
}

impl Watch {
    /// For a machine that has just been reset. `data` is what was loaded besides the images.
    pub fn new(scrutiny: Scrutiny, firmware: &Firmware, data: &[Range<u64>], cpu: &Cpu) -> Self {
        Self {
            scrutiny,
            start_up: Some(StartUp::new(firmware, scrutiny.start_up_budget())),
            sanitizer: (scrutiny == Scrutiny::Sanitize).then(|| Box::new(Sanitizer::new(firmware, data, cpu))),
            ..Self::default()
        }
    }

    /// Whether an error ends the run.
    pub fn is_strict(&self) -> bool {
        self.scrutiny == Scrutiny::Sanitize
    }

    /// A debugger has changed the registers or the memory.
    pub fn note_interference(&mut self, written: Option<Range<u64>>, cpu: &Cpu, firmware: &Firmware) {
        (self.endless, self.handlers, self.start_up) = Default::default();
        if let Some(sanitizer) = &mut self.sanitizer {
            sanitizer.note_interference(written, cpu, firmware);
        }
    }

    pub fn observer<'a, 'f>(&'a mut self, firmware: &'a Firmware<'f>) -> Watching<'a, 'f> {
        Watching { watch: self, firmware }
    }
}

pub struct Watching<'a, 'f> {
    watch: &'a mut Watch,
    firmware: &'a Firmware<'f>,
}

impl Watching<'_, '_> {
    /// Gives the verdicts that were still open when the firmware came to its end.
    pub fn conclude(&mut self, cpu: &Cpu, bus: &mut Bus) {
        self.judge_start_up(cpu, bus);
        if let Some(sanitizer) = &mut self.watch.sanitizer {
            sanitizer.conclude();
        }
        self.report_sanitizer(bus);
        bus.signals.stop = None;
    }

    /// The NPU has just reported the fault, but knows no names.
    fn name_npu_fault(&self, job: &Job, fault: &Fault, cpu: &Cpu, bus: &mut Bus) {
        let own = fault_diagnostic(fault);
        let Some(mut finding) = bus.signals.diagnostics.pop_if(|last| last.message == own.message) else { return };
        if finding.notes.iter().all(|note| !note.starts_with("the job")) {
            finding.notes.extend(fault.region.map(|region| npu_region(self.firmware, job, region)));
            let stream = self.firmware.data(job.stream_address as u32);
            finding = finding.note(format!("the job's command stream is at {stream}")).traced(
                self.firmware,
                cpu,
                &bus.memory,
            );
        }
        self.report(finding, bus);
    }

    fn report(&self, finding: Diagnostic, bus: &mut Bus) {
        if self.watch.is_strict() && finding.severity == Severity::Error && !bus.signals.is_allowed(finding.code) {
            bus.signals.request_stop(Stop::Diagnosed);
        }
        bus.signals.report(finding);
    }

    #[cold]
    fn report_sanitizer(&mut self, bus: &mut Bus) {
        let found = self.watch.sanitizer.as_mut().map(|sanitizer| std::mem::take(&mut sanitizer.findings));
        found.into_iter().flatten().for_each(|finding| self.report(finding, bus));
    }

    #[cold]
    fn judge_start_up(&mut self, cpu: &Cpu, bus: &mut Bus) {
        let Some(start_up) = self.watch.start_up.take() else { return };
        start_up.judge(self.firmware, cpu, bus).into_iter().for_each(|finding| self.report(finding, bus));
        if self.watch.scrutiny == Scrutiny::StartUp {
            bus.signals.request_stop(Stop::Paused);
        }
        // The faster engines take over at once.
        bus.signals.attention = true;
    }

    fn misaligned_vector_table(&self, address: u32, pc: u32) -> Option<Diagnostic> {
        let firmware = self.firmware;
        // Firmware also writes all ones, to see which bits stick.
        firmware.section_at(address)?;
        let used = address & !(VECTOR_TABLE_ALIGNMENT - 1);
        let message = format!("{} points VTOR at {}, which is not aligned", firmware.code(pc), firmware.data(address));
        let note = format!("VTOR drops the low bits, so the core takes its vectors from {used:#010x}");
        let help = format!(
            "align the table to its size rounded up to a power of two, and to at least {VECTOR_TABLE_ALIGNMENT}"
        );
        Some(Diagnostic::error("vector-table-misaligned", message).note(note).help(help))
    }
}

impl Observer for Watching<'_, '_> {
    fn wants_steps(&self) -> bool {
        self.watch.sanitizer.is_some() || self.watch.start_up.is_some() || self.watch.endless.is_watching()
    }

    fn counts_steps(&self) -> bool {
        false
    }

    fn step(&mut self, step: &Step, cpu: &Cpu, bus: &mut Bus) {
        if self.watch.start_up.as_mut().is_some_and(|start_up| start_up.ends_with(step, cpu)) {
            self.judge_start_up(cpu, bus);
        }
        if self.watch.endless.is_watching() {
            self.watch.endless.step(step, cpu, bus);
        }
        if let Some(sanitizer) = &mut self.watch.sanitizer
            && !sanitizer.can_ignore(step, cpu)
        {
            sanitizer.step(self.firmware, step, cpu, bus);
            if !sanitizer.findings.is_empty() {
                self.report_sanitizer(bus);
            }
        }
    }

    fn event(&mut self, event: &Event, cpu: &Cpu, bus: &mut Bus) {
        self.watch.endless.event(event);
        if let Some(finding) = self.watch.handlers.event(event, self.firmware, cpu, bus) {
            if !bus.signals.is_allowed(finding.code) {
                bus.signals.request_stop(Stop::Diagnosed);
            }
            bus.signals.report(finding);
        }
        match *event {
            Event::NpuJob(ref job) => job.fault.iter().for_each(|fault| self.name_npu_fault(job, fault, cpu, bus)),
            Event::Reset if cpu.instructions > 0 => self.judge_start_up(cpu, bus),
            Event::MisalignedVectorTable { address, pc } => {
                self.misaligned_vector_table(address, pc).into_iter().for_each(|finding| self.report(finding, bus));
            }
            _ => {}
        }
        if let Some(sanitizer) = &mut self.watch.sanitizer {
            sanitizer.event(self.firmware, event, cpu, bus);
            self.report_sanitizer(bus);
        }
    }

    fn tick(&mut self, cpu: &Cpu, bus: &mut Bus) {
        self.watch.endless.tick(cpu, bus);
        self.watch.handlers.tick(self.firmware, cpu, bus);
    }
}
