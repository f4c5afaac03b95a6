//! The files that a run leaves: memory dumps, a screenshot and the report. Each is written whole or not at all.

use std::path::{Path, PathBuf};

use super::named_files::{NamedFiles, Use};
use super::options::{FileAt, parse_file_at};
use super::{Failure, terminal};
use crate::devices::display;
use crate::diagnostic::Diagnostic;
use crate::files::{self, FileError};
use crate::profile::Figures;
use crate::report::Report;
use crate::session::{Place, Session, SetupError, Verdict, status};
use crate::units;

#[derive(Clone, Default, clap::Args)]
pub struct OutputOptions {
    /// Write memory to a file at the end; a symbol or a section needs no size
    #[arg(long, value_name = "FILE@WHERE[,SIZE]", value_parser = parse_file_at)]
    pub dump: Vec<FileAt>,
    /// Save the board's display as a PNG file at the end
    #[arg(long, value_name = "FILE")]
    pub screenshot: Option<PathBuf>,
    /// Write the result, counts and findings as JSON, also when the run fails
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

pub struct Dump {
    pub path: PathBuf,
    address: u32,
    size: usize,
}

/// Outputs whose places and files were checked before the run.
pub struct Outputs {
    pub dumps: Vec<Dump>,
    screenshot: Option<PathBuf>,
    report: Option<PathBuf>,
}

impl OutputOptions {
    pub fn name_files(&self, files: NamedFiles) -> NamedFiles {
        let files = files.with(Use::Dumped, self.dump.iter().map(|dump| &dump.path));
        files.with(Use::Written, self.screenshot.iter().chain(&self.report))
    }

    pub fn check(&self, session: &Session) -> Result<Outputs, Failure> {
        let dumps = self.dump.iter().map(|dump| Dump::new(dump, session)).collect::<Result<Vec<_>, _>>()?;
        for path in dumps.iter().map(|dump| &dump.path).chain(&self.screenshot).chain(&self.report) {
            files::check_writable(path)?;
        }
        Ok(Outputs { dumps, screenshot: self.screenshot.clone(), report: self.report.clone() })
    }
}

impl Dump {
    fn new(FileAt { path, place }: &FileAt, session: &Session) -> Result<Self, Failure> {
        let (name, size) = place.rsplit_once(',').map_or((place.as_str(), None), |(name, size)| (name, Some(size)));
        let place = Place::find(name, &session.images)?;
        let size = size.map(units::parse_size).transpose().map_err(Failure::new)?.or(place.size.map(u64::from));
        let size = size.ok_or_else(|| {
            let help = format!("add one, as in --dump {}@{name},1024", path.display());
            SetupError::unsuitable(format!("`{name}` has no size of its own"), help)
        })?;
        let start = u64::from(place.address);
        if let Some(outside) = session.platform.first_outside_memory(start..start.saturating_add(size)) {
            let problem = format!("cannot dump {size} bytes at {start:#010x}: {outside:#010x} is in no memory");
            let help = format!("`emu platforms {}` lists the memories", session.platform.name);
            return Err(SetupError::unsuitable(problem, help).into());
        }
        if size > files::MAX_INPUT_BYTES {
            let problem = format!("a dump may have at most {}", units::Bytes(files::MAX_INPUT_BYTES));
            return Err(SetupError::unsuitable(problem, "dump it in parts").into());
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

impl Outputs {
    /// Writes every file that can be written. One that cannot is shown, and turns success into a failure.
    pub fn write(&self, session: &Session, verdict: &mut Verdict) {
        self.write_with_profile(session, verdict, None);
    }

    pub fn write_with_profile(&self, session: &Session, verdict: &mut Verdict, profile: Option<Figures>) {
        if !verdict.stop.cuts_output_short() {
            for dump in &self.dumps {
                note_failure(files::write(&dump.path, &dump.bytes(session)), verdict);
            }
        }
        if let Some(path) = &self.screenshot {
            note_failure(write_screenshot(path, session), verdict);
        }
        if let Some(path) = &self.report {
            let mut report = Report::of_run(session, verdict);
            report.profile = profile;
            note_failure(report.write(path), verdict);
        }
    }
}

pub fn note_failure(result: Result<(), FileError>, verdict: &mut Verdict) {
    if let Err(error) = result {
        let finding = Diagnostic::error("host-failure", error.to_string());
        terminal::say(&finding);
        verdict.diagnostics.push(finding);
        if verdict.status == 0 {
            verdict.status = status::HOST_FAILURE;
        }
    }
}

fn write_screenshot(path: &Path, session: &Session) -> Result<(), FileError> {
    let failed = |source| FileError::Write { path: path.to_owned(), source };
    let picture = display::picture(&session.machine.bus).map_err(|reason| failed(std::io::Error::other(reason)))?;
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, picture.width, picture.height);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(picture.pixels.as_flattened())?;
        writer.finish()
    });
    written.map_err(|error| failed(error.into()))?;
    files::write(path, &png)
}
