//! One run of firmware, from its files to a verdict. Every subcommand and the library go through here.

mod choose;
mod error;
mod load;
mod place;
mod verdict;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use npu_model::{Recording, Variant};

pub use choose::{FoundModel, choose_npu, choose_platform, find_models, mismatches};
pub use error::SetupError;
pub use load::Data;
pub use place::Place;
pub use verdict::{Verdict, status};

use crate::a64;
use crate::devices::Uart;
use crate::devices::ethos_u::EthosU;
use crate::diagnose::{Firmware, Scrutiny, Watch, check_layout};
use crate::diagnostic::{Diagnostic, Severity};
use crate::image::Image;
use crate::machine::{BuildError, Fittings, Limits, Machine, Observer};
use crate::platform::Platform;
use crate::stop::Stop;

/// The files of a run, read but not yet in memory.
#[derive(Default)]
pub struct Contents {
    /// At least one. The first names the run.
    pub images: Vec<Image>,
    pub data: Vec<Data>,
    /// Files that the guest's command line names. They are only searched for models.
    pub guest_files: Vec<PathBuf>,
    /// Loads what fits and warns about the rest, as the FVP does.
    pub may_overhang: bool,
}

/// A machine with its firmware loaded, ready to run from reset.
pub struct Session {
    pub platform: Platform,
    pub images: Vec<Image>,
    /// The `--data` files, and the addresses that each was loaded to.
    pub data: Vec<(PathBuf, Range<u64>)>,
    pub models: Vec<FoundModel>,
    pub npu: Option<Variant>,
    pub machine: Machine,
    pub watch: Watch,
    /// How many of the findings the user has seen.
    pub findings_shown: usize,
    /// On an AArch64 platform it runs in place of the machine's core, and watches itself.
    pub aarch64: Option<Box<a64::Core>>,
}

impl Session {
    /// `models` is what [`find_models`] gave for `contents`.
    pub fn new(
        platform: Platform,
        contents: Contents,
        models: Vec<FoundModel>,
        mut fittings: Fittings,
    ) -> Result<Self, SetupError> {
        let npu = choose_npu(&platform, fittings.npu, &models)?;
        fittings.npu = npu;
        tracing::info!("platform {}, NPU {}", platform.name, npu.map_or("none".into(), |npu| npu.to_string()));
        let mut machine = Machine::build(&platform, fittings)?;
        let data = load::load(&contents, &platform, &mut machine.bus)?;
        choose::mismatches(&platform, npu, &models).for_each(|finding| machine.bus.signals.report(finding));
        let aarch64 = if platform.cpu.model.is_aarch64() {
            machine.bus.reset_devices(0);
            Some(Box::new(a64::Core::new(&platform, &contents.images, &mut machine.bus).map_err(BuildError::from)?))
        } else {
            machine.reset();
            None
        };
        let mut session = Self {
            platform,
            images: contents.images,
            data,
            models,
            npu,
            machine,
            watch: Watch::default(),
            findings_shown: 0,
            aarch64,
        };
        session.check_layout();
        session.scrutinise(Scrutiny::Plain);
        Ok(session)
    }

    pub fn firmware(&self) -> Firmware<'_> {
        Firmware::new(&self.images, &self.platform)
    }

    fn check_layout(&mut self) {
        let firmware = self.firmware();
        let has_model = self.models.iter().any(|model| self.images.iter().any(|image| image.path == model.path));
        let table = firmware.canonical(self.platform.cpu.init_svtor).into();
        let boots_from_data = self.data.iter().any(|(_, range)| firmware.canonical_range(range).contains(&table));
        let mut findings = check_layout(&firmware, has_model, !boots_from_data);
        let signals = &mut self.machine.bus.signals;
        // What the loader has said already stands.
        findings.retain(|finding| signals.diagnostics.iter().all(|earlier| earlier.code != finding.code));
        findings.into_iter().for_each(|finding| signals.report(finding));
    }

    /// Sets how closely the run is watched, before it starts.
    pub fn scrutinise(&mut self, scrutiny: Scrutiny) {
        let data: Vec<_> = self.data.iter().map(|(_, range)| range.clone()).collect();
        self.watch = Watch::new(scrutiny, &self.firmware(), &data, &self.machine.cpu);
        if let Some(core) = &mut self.aarch64 {
            core.scrutinise(scrutiny, &Firmware::new(&self.images, &self.platform));
        }
        for npu in self.machine.bus.devices_mut::<EthosU>().filter(|_| scrutiny == Scrutiny::Sanitize) {
            let recording = &mut npu.options_mut().recording;
            *recording = Recording::Operations.max(*recording);
        }
    }

    /// Makes runs end with [`Stop::Breakpoint`] before the instructions at `addresses`.
    pub fn set_breakpoints(&mut self, addresses: BTreeSet<u32>) {
        match &mut self.aarch64 {
            Some(core) => core.set_breakpoints(addresses),
            None => self.machine.set_breakpoints(addresses),
        }
    }

    /// The findings that the user has not seen, which then count as seen.
    pub fn take_new_findings(&mut self) -> Vec<Diagnostic> {
        let findings = &self.machine.bus.signals.diagnostics;
        findings.iter().skip(std::mem::replace(&mut self.findings_shown, findings.len())).cloned().collect()
    }

    /// Whether the sanitizer is on and there has been an error.
    fn has_failed_sanitizer(&self) -> bool {
        self.watch.is_strict()
            && self.machine.bus.signals.diagnostics.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// Runs until something stops it, and shows all output so far. It can be called again.
    pub fn run(&mut self, limits: &Limits, observers: &mut [&mut dyn Observer]) -> Stop {
        if self.machine.cpu.instructions == 0 && self.has_failed_sanitizer() {
            return Stop::Diagnosed;
        }
        self.machine.bus.host.cutoff = limits.cutoff.clone();
        let firmware = Firmware::new(&self.images, &self.platform);
        if let Some(core) = &mut self.aarch64 {
            let stop = core.run(&mut self.machine, &firmware, limits, observers);
            return self.machine.bus.host.flush().err().unwrap_or(stop);
        }
        let mut watching = self.watch.observer(&firmware);
        let mut all: Vec<&mut dyn Observer> = vec![&mut watching];
        all.extend(observers.iter_mut().map(|observer| &mut **observer as &mut dyn Observer));
        let stop = match self.machine.run(limits, &mut all) {
            stop @ (Stop::Exit { .. } | Stop::Breakpoint | Stop::Paused | Stop::HostFailure(_)) => stop,
            // What follows an exit through a UART is not the firmware's concern.
            stop => self.machine.bus.devices::<Uart>().find_map(Uart::pending_exit).unwrap_or(stop),
        };
        if matches!(stop, Stop::Exit { .. } | Stop::Lockup | Stop::Asleep | Stop::Spinning | Stop::Diagnosed) {
            watching.conclude(&self.machine.cpu, &mut self.machine.bus);
        }
        self.machine.bus.host.flush().err().unwrap_or(stop)
    }
}
