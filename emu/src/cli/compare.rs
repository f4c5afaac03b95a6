//! `emu compare`.

use std::path::{Path, PathBuf};

use super::named_files::Use;
use super::options::{FileAt, MachineOptions, parse_file_at};
use super::outputs::OutputOptions;
use super::profile::Profiling;
use super::{Failure, Outcome, terminal};
use crate::host::Host;
use crate::profile::{Build, Comparison, Detail, Gates, Output, Phase, Threshold};
use crate::session::status;
use crate::stop::Stop;
use crate::{files, json};

const EXAMPLES: &str = "\
Examples:
  emu compare gcc.elf clang.elf --phase inference=execute
  emu compare baseline.json new.elf --max-increase instructions=1% --max-increase code=512 --same console

Exit status:
  0 all is well; 1 a run failed, or a threshold or --same did; 2 bad usage or input";

/// Profile several builds, and set them beside the first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Compare {
    /// ELF images, or .json files that `emu profile --report` wrote; the first is the baseline
    #[arg(required = true, num_args = 2..)]
    builds: Vec<PathBuf>,
    /// The firmware's command line, through semihosting
    #[arg(last = true)]
    guest_arguments: Vec<String>,
    /// Begin a phase whenever this function is entered; may be repeated
    #[arg(long, value_name = "NAME=SYMBOL")]
    phase: Vec<Phase>,
    /// How many changed functions to list for each build
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Fail if instructions, phase:NAME, npu-cycles, code, constants, data, zeroed, stack or heap grows by more
    #[arg(long, value_name = "METRIC=N[%]")]
    max_increase: Vec<Threshold>,
    /// Fail if this output differs from the baseline's
    #[arg(long, value_enum, value_name = "OUTPUT")]
    same: Vec<Output>,
    /// Compare this memory at the end, and write it to FILE with the build's number before its extension
    #[arg(long, value_name = "FILE@WHERE[,SIZE]", value_parser = parse_file_at)]
    dump: Vec<FileAt>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write the comparison as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineOptions,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Markdown,
    Json,
}

impl Compare {
    pub fn execute(self) -> Outcome {
        let dumps = (1..=self.builds.len()).flat_map(|number| self.dumps(number)).map(|dump| dump.path);
        let files = self.machine.named_files(&self.guest_arguments).with(Use::Read, &self.builds);
        files.with(Use::Written, dumps).with(Use::Written, &self.report).check()?;
        self.report.iter().try_for_each(|path| files::check_writable(path))?;
        let mut builds = Vec::new();
        for (index, path) in self.builds.iter().enumerate() {
            let name = self.name_of(path);
            let is_saved = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
            builds.push(if is_saved { Build::saved(path, name)? } else { self.run(index + 1, path, name)? });
        }
        let gates = Gates { thresholds: self.max_increase.clone(), same: self.same.clone() };
        let comparison = Comparison::new(&builds, &gates, self.top)?;
        if let Some(path) = &self.report {
            json::write(path, &comparison).map_err(|error| Failure::from(error).with_status(status::HOST_FAILURE))?;
        }
        terminal::print(match self.format {
            Format::Text => comparison.text(),
            Format::Markdown => comparison.markdown(),
            Format::Json => serde_json::to_string_pretty(&comparison)? + "\n",
        })?;
        Ok((!comparison.failures.is_empty()).into())
    }

    fn dumps(&self, build_number: usize) -> Vec<FileAt> {
        let numbered = |FileAt { path, place }: &FileAt| {
            let extension = path.extension().unwrap_or_default();
            FileAt {
                path: path.with_extension(build_number.to_string()).with_added_extension(extension),
                place: place.clone(),
            }
        };
        self.dump.iter().map(numbered).collect()
    }

    /// The file's name, or its whole path if another has the same.
    fn name_of(&self, path: &Path) -> String {
        let is_unique = self.builds.iter().filter(|other| other.file_name() == path.file_name()).count() == 1;
        path.file_name().filter(|_| is_unique).unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
    }

    fn run(&self, number: usize, path: &Path, name: String) -> Result<Build, Failure> {
        let prepare = || {
            let session = self.machine.session_on(Host::default(), path, &self.guest_arguments)?;
            Profiling::new(
                session,
                &OutputOptions { dump: self.dumps(number), ..OutputOptions::default() },
                &self.phase,
            )
        };
        let profiling = prepare().inspect_err(|_| terminal::say(format_args!("cannot profile {name}:")))?;
        let (session, outputs, mut verdict, profile) = profiling.run(&self.machine, Detail::default());
        if matches!(verdict.stop, Stop::Interrupted) {
            return Err(Failure::new("the comparison was interrupted").with_status(verdict.status));
        }
        outputs.write(&session, &mut verdict);
        Ok(Build { name, status: verdict.status, figures: profile.figures })
    }
}
