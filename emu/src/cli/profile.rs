//! `emu profile`.

use std::path::{Path, PathBuf};

use npu_model::{Recording, Variant};

use super::named_files::Use;
use super::options::MachineOptions;
use super::outputs::{OutputOptions, Outputs, note_failure};
use super::{Failure, Outcome, supervise, terminal};
use crate::devices::ethos_u::EthosU;
use crate::diagnose::map::MemoryMap;
use crate::digest::Digest;
use crate::files;
use crate::profile::{self, AArch64, CortexM, Detail, Layers, OutputDigests, Phase, Profiler, Program, show};
use crate::session::{Session, Verdict};

const EXAMPLES: &str = "\
Examples:
  emu profile firmware.elf --phase inference=execute --html profile.html
  emu profile tests.elf --coverage coverage.info && genhtml coverage.info -o coverage

The tables go to standard error. The exit status is that of `emu run`.";

/// Run firmware, and show where its instructions and memory go
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Profile {
    /// An ELF image, with its symbols
    firmware: PathBuf,
    /// The firmware's command line, through semihosting; put `--` first
    guest_arguments: Vec<String>,
    /// Begin a phase whenever this function is entered; may be repeated
    #[arg(long, value_name = "NAME=SYMBOL")]
    phase: Vec<Phase>,
    /// How many functions, lines, stacks and NPU operations to list
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
    /// Also list source lines and inlined calls
    #[arg(long)]
    lines: bool,
    /// Name the NPU's operations from a file of `vela --enable-debug-db`; may be repeated
    #[arg(long, value_name = "FILE")]
    debug_db: Vec<PathBuf>,
    /// Write one page with a flame graph, a timeline, the NPU's operations and the memory map
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the timeline as Chrome-trace JSON, for Perfetto
    #[arg(long, value_name = "FILE")]
    chrome_trace: Option<PathBuf>,
    /// Write folded stacks, for flame-graph tools
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// Write line coverage in lcov's format
    #[arg(long, value_name = "FILE")]
    coverage: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    outputs: OutputOptions,
}

/// A session that is ready to be profiled.
pub struct Profiling {
    pub session: Session,
    pub outputs: Outputs,
    profiler: Profiler,
}

impl Profiling {
    pub fn new(mut session: Session, outputs: &OutputOptions, phases: &[Phase]) -> Result<Self, Failure> {
        let outputs = outputs.check(&session)?;
        let profiler = Profiler::new(Program::new(&session.firmware(), phases)?);
        session.machine.record_flow(profiler.shared_flow());
        for npu in session.machine.bus.devices_mut::<EthosU>() {
            npu.options_mut().recording = Recording::Operations.max(npu.options_mut().recording);
        }
        Ok(Self { session, outputs, profiler })
    }

    pub fn run(self, options: &MachineOptions, mut detail: Detail) -> (Session, Outputs, Verdict, profile::Profile) {
        let Self { mut session, outputs, mut profiler } = self;
        let mut verdict = supervise::run(&mut session, &options.limits(), &mut [&mut profiler]);
        let digests = OutputDigests {
            console: session.machine.bus.host.console.digest.to_string(),
            dumps: outputs.dumps.iter().map(|dump| Digest::default().with(&dump.bytes(&session)).to_string()).collect(),
        };
        detail.mac_units = session.npu.map_or(0, Variant::macs);
        let firmware = session.firmware();
        let core = CortexM { machine: &session.machine, firmware: &firmware };
        let profile = match session.aarch64 {
            Some(_) => profiler.finish(&firmware, &AArch64(core), &detail, digests),
            None => profiler.finish(&firmware, &core, &detail, digests),
        };
        for warning in profile.warnings.iter().filter(|each| !session.machine.bus.signals.is_allowed(each.code)) {
            terminal::say(warning);
            verdict.diagnostics.push(warning.clone());
        }
        drop(firmware);
        (session, outputs, verdict, profile)
    }
}

impl Profile {
    pub fn execute(self) -> Outcome {
        let files = self.machine.named_files(&self.guest_arguments);
        let files = files.with(Use::Read, self.debug_db.iter().chain([&self.firmware]));
        self.outputs.name_files(files).with(Use::Written, self.own_outputs()).check()?;
        let report = self.outputs.report.as_deref();
        let (profiling, detail) = self.prepare().map_err(|failure| failure.reported_to(report))?;
        let (session, outputs, mut verdict, profile) = profiling.run(&self.machine, detail);
        let console = &session.machine.bus.host.console;
        if !console.closed {
            let gap = if console.is_mid_line() { "\n\n" } else { "\n" };
            terminal::say(format_args!("{gap}{}", show::summary(&profile, self.top, self.lines).trim_end()));
        }
        let mut write = |path: &Option<PathBuf>, text: &dyn Fn() -> String| {
            path.iter().for_each(|path| note_failure(files::write(path, text().as_bytes()), &mut verdict));
        };
        write(&self.html, &|| page(&profile, &self.firmware, &session));
        write(&self.chrome_trace, &|| show::chrome_trace(&profile));
        write(&self.folded, &|| show::folded_stacks(&profile));
        write(&self.coverage, &|| {
            let (text, missing) = show::lcov(&profile);
            if missing > 0 {
                terminal::say(format_args!("note: the coverage leaves out {missing} source files that are not here"));
            }
            text
        });
        outputs.write_with_profile(&session, &mut verdict, Some(profile.figures));
        Ok(verdict.status)
    }

    fn own_outputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.html, &self.chrome_trace, &self.folded, &self.coverage].into_iter().flatten()
    }

    fn prepare(&self) -> Result<(Profiling, Detail), Failure> {
        let session = self.machine.session(&self.firmware, &self.guest_arguments)?;
        self.own_outputs().try_for_each(|path| files::check_writable(path))?;
        let mut layers = Layers::default();
        self.debug_db.iter().try_for_each(|path| layers.read(path))?;
        let lines = self.lines || self.html.is_some() || self.outputs.report.is_some();
        let detail = Detail { lines, coverage: self.coverage.is_some(), layers, ..Detail::default() };
        Ok((Profiling::new(session, &self.outputs, &self.phase)?, detail))
    }
}

fn page(profile: &profile::Profile, firmware: &Path, session: &Session) -> String {
    let title = firmware.file_name().unwrap_or_default().to_string_lossy();
    let machine = session.npu.iter().fold(session.platform.name.clone(), |platform, npu| format!("{platform}, {npu}"));
    show::page(profile, &title, &machine, &MemoryMap::of(&session.firmware()))
}
