//! `emu check`.

use std::path::PathBuf;

use npu_model::Variant;

use super::named_files::{NamedFiles, Use};
use super::options::SilenceOptions;
use super::{Failure, Outcome, terminal};
use crate::diagnose::{Firmware, Scrutiny, check_layout};
use crate::diagnostic::{Diagnostic, Severity};
use crate::host::Host;
use crate::image::Image;
use crate::machine::{Engine, Fittings, Limits};
use crate::report::Report;
use crate::session::{self, Contents, Place, Session};

/// Start-up code that sleeps or polls is given up on after this many cycles.
const MAX_CYCLES: u64 = 1 << 28;

/// Find faults in an image's layout and start-up code; the exit status is 1 if there is an error
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emu check firmware.elf --platform corstone320")]
pub struct Check {
    /// An ELF or Intel HEX image
    firmware: PathBuf,
    /// A built-in platform (see `emu platforms`) or a YAML file [default: the one that the image fits]
    #[arg(long, value_name = "NAME|FILE")]
    platform: Option<PathBuf>,
    /// The NPU, such as ethos-u85-256 [default: the one that the model is compiled for]
    #[arg(long)]
    npu: Option<Variant>,
    /// A further image that is loaded with it, such as a non-secure one
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// The address, symbol or section from which the core takes its vectors at reset [default: the platform's]
    #[arg(long, value_name = "WHERE")]
    vector_table: Option<String>,
    #[command(flatten)]
    silence: SilenceOptions,
    /// Write the findings as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Check {
    pub fn execute(self) -> Outcome {
        let report_path = self.report.as_deref();
        let inputs = self.image.iter().chain([&self.firmware]).chain(&self.platform);
        NamedFiles::default().with(Use::Read, inputs).with(Use::Written, report_path).check()?;
        let (platform, mut findings) = self.find().map_err(|failure| failure.reported_to(report_path))?;
        let is_allowed = |finding: &Diagnostic| self.silence.allow.iter().any(|code| code == finding.code);
        findings.retain(|finding| !is_allowed(finding) && !finding.is_silenced_by_environment());
        findings.iter().for_each(terminal::say);
        let status = findings.iter().any(|finding| finding.severity == Severity::Error).into();
        if let Some(path) = report_path {
            let mut report = Report::new("checked", status, &findings);
            report.platform = Some(platform);
            report.write(path)?;
        }
        Ok(status)
    }

    /// The platform's name, and all findings.
    fn find(&self) -> Result<(String, Vec<Diagnostic>), Failure> {
        let images = std::iter::once(&self.firmware).chain(&self.image).map(|path| Image::open(path));
        let contents =
            Contents { images: images.collect::<Result<_, _>>()?, may_overhang: true, ..Contents::default() };
        let models = session::find_models(&contents);
        let mut platform = session::choose_platform(self.platform.as_deref(), &contents, self.npu, &models)?;
        if let Some(name) = &self.vector_table {
            platform.set_vector_table(Place::find(name, &contents.images)?.load_address()).map_err(Failure::new)?;
        }
        let name = platform.name.clone();
        let mut findings = check_layout(&Firmware::new(&contents.images, &platform), !models.is_empty(), true);
        let npu = session::choose_npu(&platform, self.npu, &models)?;
        findings.extend(session::mismatches(&platform, npu, &models));
        // Code that cannot start has no start-up to watch.
        let is_fatal = |finding: &Diagnostic| {
            finding.severity == Severity::Error && ["wrong-core", "vector-table-missing"].contains(&finding.code)
        };
        if !findings.iter().any(is_fatal) {
            let fittings = Fittings { engine: Engine::Interp, npu, host: Host::sealed(), ..Fittings::default() };
            let mut session = Session::new(platform, contents, models, fittings)?;
            session.scrutinise(Scrutiny::StartUp);
            session.machine.bus.signals.diagnostics.clear();
            session.run(&Limits { cycles: Some(MAX_CYCLES), ..Limits::default() }, &mut []);
            let found = session.machine.bus.signals.diagnostics;
            findings.extend(found.into_iter().filter(|finding| finding.severity == Severity::Error));
        }
        Ok((name, findings))
    }
}
