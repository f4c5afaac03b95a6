//! Joins the profiler to a session.

use emu_base::Error;
use emu_base::digest::Digest;
use emu_machine::bus::{Bus, Event};
use emu_machine::machine::flow::{Batch, Flow};
use emu_machine::machine::{Core, Observer};
use npu_model::{Recording, Variant};

use super::figures::OutputDigests;
use super::program::Program;
use super::target::Target;
use super::threads::ThreadLog;
use super::{Detail, Phase, Profile, Profiler, show};
use crate::diagnose::map::MemoryMap;
use crate::diagnose::stacks::limit_in_force;
use crate::outputs::MemoryDump;
use crate::{Session, Verdict};

impl Observer for Profiler {
    fn flow(&mut self, batch: &Batch) {
        self.follow(batch);
    }

    fn event(&mut self, event: &Event, core: &Core, _bus: &mut Bus) {
        match event {
            Event::Reset if let Some(flow) = core.flow() => self.note_reset(flow),
            Event::ExceptionReturned { .. } => self.stack_limit = core.cpu().map(limit_in_force),
            Event::Slept { cycles } => self.note_sleep(*cycles),
            Event::NpuJob(job) => self.note_job(job),
            _ => {}
        }
    }
}

impl Session {
    /// The profiler must then observe every run of the session.
    pub fn start_profile(&mut self, phases: &[Phase]) -> Result<Profiler, Error> {
        let firmware = self.setup.firmware();
        let program = Program::new(&firmware, phases)?;
        self.machine.record_flow(Flow::new(program.zone_starts(), firmware.initial_stack_pointer().unwrap_or(0)));
        let has_kernel = firmware.all_images().any(|image| image.kernel().is_some());
        drop(firmware);
        self.checks.thread_log = has_kernel.then(ThreadLog::default);
        self.record_npu(Recording::Operations);
        Ok(Profiler::new(program, self.machine.timing().is_some(), self.clock().hz()))
    }

    /// Has the profile list the instructions of the functions called `name`. Cycles must be estimated.
    pub fn annotate(&self, profiler: &mut Profiler, name: &str) -> Result<(), Error> {
        let functions = profiler.program.functions_called(name, "cannot annotate", &self.firmware())?;
        profiler.annotated.extend(functions);
        Ok(())
    }

    /// Adds the profile's warnings to the verdict. The profile holds a digest of each of the `dumps`.
    pub fn finish_profile(
        &self,
        mut profiler: Profiler,
        detail: &Detail,
        dumps: &[MemoryDump],
        verdict: &mut Verdict,
    ) -> Profile {
        if let Some(flow) = self.machine.core.flow() {
            profiler.close(flow);
        }
        let digests = OutputDigests {
            console: self.machine.bus.host.console.digest.to_string(),
            dumps: dumps.iter().map(|dump| Digest::default().with(&dump.bytes(self)).to_string()).collect(),
        };
        let target = Target { machine: &self.machine, firmware: &self.firmware() };
        let no_threads = ThreadLog::default();
        let threads = self.checks.thread_log.as_ref().unwrap_or(&no_threads);
        let profile = profiler.finish(&target, self.setup.npu.map_or(0, Variant::macs), detail, digests, threads);
        let warnings = profile.warnings.iter().filter(|warning| !self.findings().is_allowed(warning.code));
        verdict.findings.extend(warnings.cloned());
        profile
    }

    /// One HTML page with a flame graph, a timeline, the NPU's operations and the memory map.
    pub fn profile_page(&self, profile: &Profile) -> String {
        let title = self.setup.images[0].path.file_name().unwrap_or_default().to_string_lossy();
        let platform = &self.setup.platform.name;
        let machine = self.setup.npu.map_or(platform.clone(), |npu| format!("{platform}, {npu}"));
        show::page(profile, &title, &machine, &MemoryMap::of(&self.setup.firmware()))
    }
}
