//! The files that a run leaves: memory dumps, a screenshot, a snapshot and the report. Each is written whole or not at all.

use std::path::{Path, PathBuf};

use emu_base::finding::{Code, Finding};
use emu_base::{Error, ErrorKind, files, units};
use emu_machine::bus::{Bus, Event};
use emu_machine::devices::display;
use emu_machine::machine::{Core, Observer, Stop};
use emu_models::operations::{Layers, OperationDump, PmuTrace};
use npu_model::Recording;

use crate::profile::Figures;
use crate::report::Report;
use crate::{Session, Verdict};

/// `FILE@WHERE`.
#[derive(Clone, Debug)]
pub struct FileAt {
    pub path: PathBuf,
    pub place: String,
}

#[derive(Clone, Default)]
pub struct OutputConfig {
    /// Each place may end in a comma and a size.
    pub dumps: Vec<FileAt>,
    pub screenshot: Option<PathBuf>,
    /// It is written only if the run stops where it was asked to.
    pub snapshot: Option<PathBuf>,
    pub report: Option<PathBuf>,
}

/// Outputs whose places and files were checked before the run.
pub struct Outputs {
    pub dumps: Vec<MemoryDump>,
    config: OutputConfig,
}

impl Outputs {
    pub fn new(config: OutputConfig, session: &Session) -> Result<Self, Error> {
        let dumps = config.dumps.iter().map(|dump| MemoryDump::new(dump, session)).collect::<Result<Vec<_>, _>>()?;
        if config.snapshot.is_some() {
            session.check_can_snapshot()?;
        }
        let others = [&config.screenshot, &config.snapshot, &config.report].into_iter().flatten();
        for path in dumps.iter().map(|dump| &dump.path).chain(others) {
            files::check_writable(path)?;
        }
        Ok(Self { dumps, config })
    }

    /// Writes every file that can be written. One that cannot is added to the verdict.
    pub fn write(&self, session: &Session, verdict: &mut Verdict, profile: Option<Figures>) {
        if !verdict.stop.cuts_output_short() {
            for dump in &self.dumps {
                verdict.note_output(files::write(&dump.path, &dump.bytes(session)));
            }
        }
        if let Some(path) = &self.config.screenshot {
            verdict.note_output(write_screenshot(path, session));
        }
        if let Some(path) = &self.config.snapshot
            && verdict.stop == Stop::Breakpoint
        {
            verdict.note_output(session.snapshot().and_then(|snapshot| snapshot.save(path)));
        }
        if let Some(path) = &self.config.report {
            let report = Report { profile, ..Report::of_run(session, verdict) };
            verdict.note_output(report.write(path));
        }
    }
}

pub struct MemoryDump {
    path: PathBuf,
    address: u32,
    size: usize,
}

impl MemoryDump {
    fn new(FileAt { path, place }: &FileAt, session: &Session) -> Result<Self, Error> {
        let (name, size) = place.rsplit_once(',').map_or((place.as_str(), None), |(name, size)| (name, Some(size)));
        let place = session.find(name)?;
        let size = size.map(units::parse_size).transpose().map_err(|problem| Error::new(ErrorKind::Usage, problem))?;
        let size = size.or(place.size.map(u64::from)).ok_or_else(|| {
            let help = format!("add one, as in --dump {}@{name},1024", path.display());
            Error::usage(format!("`{name}` has no size of its own"), help)
        })?;
        let start = u64::from(place.address);
        let platform = &session.setup.platform;
        if let Some(outside) = platform.first_outside_memory(start..start.saturating_add(size)) {
            let problem = format!("cannot dump {size} bytes at {start:#010x}: {outside:#010x} is in no memory");
            return Err(Error::usage(problem, format!("`emu platforms {}` lists the memories", platform.name)));
        }
        if size > files::MAX_INPUT_BYTES {
            let problem = format!("a dump may have at most {}", units::Bytes(files::MAX_INPUT_BYTES));
            return Err(Error::usage(problem, "dump it in parts"));
        }
        Ok(Self { path: path.clone(), address: place.address, size: size as usize })
    }

    pub fn bytes(&self, session: &Session) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        // The range was found to be in memory, which never moves.
        session.machine.bus.memory.read(self.address, &mut bytes).ok();
        bytes
    }
}

/// What the board's display shows now, as a PNG file.
pub fn screenshot(session: &Session) -> Result<Vec<u8>, Error> {
    let picture = display::picture(&session.machine.bus).map_err(|reason| Error::new(ErrorKind::Usage, reason))?;
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, picture.width, picture.height);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(picture.pixels.as_flattened())?;
        writer.finish()
    });
    written.map_err(|error| Error::new(ErrorKind::Host, error))?;
    Ok(png)
}

fn write_screenshot(path: &Path, session: &Session) -> Result<(), Error> {
    let png = screenshot(session).map_err(|error| Error::writing(path, std::io::Error::other(error)))?;
    files::write(path, &png)
}

/// Saves each operation of the NPU's jobs as they start.
pub struct OperationRecorder {
    dump: OperationDump,
    layers: Layers,
    has_named_a_job: bool,
}

impl OperationRecorder {
    pub fn start(directory: &Path, layers: Layers, session: &mut Session) -> Result<Self, Error> {
        let dump = OperationDump::create(directory)?;
        session.record_npu(Recording::Outputs);
        Ok(Self { dump, layers, has_named_a_job: false })
    }

    pub fn finish(self, session: &Session, verdict: &mut Verdict) {
        if verdict.stop.cuts_output_short() {
            return;
        }
        if !self.layers.is_empty() && !self.has_named_a_job {
            let warning = Finding::warning(Code::ProfileNoLayers, "the debug database fits no job that the NPU ran");
            note_written(Ok(Some(warning.help("give the one that Vela wrote for this model"))), session, verdict);
        }
        note_written(self.dump.finish(), session, verdict);
    }
}

impl Observer for OperationRecorder {
    fn event(&mut self, event: &Event, _core: &Core, _bus: &mut Bus) {
        if let Event::NpuJob(job) = event {
            let layers = self.layers.of_job(job);
            self.has_named_a_job |= !layers.is_empty();
            self.dump.add(job, &layers);
        }
    }
}

/// Notes when the NPU reaches each command.
pub struct PmuRecorder {
    path: PathBuf,
    trace: PmuTrace,
}

impl PmuRecorder {
    pub fn start(path: &Path, session: &mut Session) -> Result<Self, Error> {
        files::check_writable(path)?;
        session.record_npu(Recording::Operations);
        Ok(Self { path: path.to_owned(), trace: PmuTrace::default() })
    }

    pub fn finish(self, session: &Session, verdict: &mut Verdict) {
        if !verdict.stop.cuts_output_short() {
            note_written(self.trace.write(&self.path), session, verdict);
        }
    }
}

impl Observer for PmuRecorder {
    fn event(&mut self, event: &Event, _core: &Core, _bus: &mut Bus) {
        if let Event::NpuJob(job) = event {
            self.trace.add(job);
        }
    }
}

/// Adds the warning about a file, or its failure, to the verdict.
fn note_written(written: Result<Option<Finding>, Error>, session: &Session, verdict: &mut Verdict) {
    match written {
        Ok(warning) => verdict.findings.extend(warning.filter(|warning| !session.findings().is_allowed(warning.code))),
        Err(error) => verdict.note_output(Err(error)),
    }
}
