//! `emu fvp`: takes the command line of one of Arm's Corstone FVPs, and answers as scripts expect.
//!
//! Scripts fail a run on any line that starts with `E` or `F`, and some ignore the exit status. So no line
//! of ours starts that way on a good run, and a bad run always prints one that does.

mod arguments;
mod configure;
#[cfg(test)]
pub mod dry_run;
mod names;
mod parameters;
mod settings;
mod statistics;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use names::of_program;

use super::outputs::Outputs;
use super::{Failure, Outcome, supervise, terminal};
use crate::diagnostic::{Diagnostic, Severity};
use crate::files;
use crate::host::{Console, Host, Input};
use crate::image::Image;
use crate::machine::{Fittings, Limits};
use crate::session::{self, Contents, Data, Session, Verdict, status};
use crate::stop::{ExitRoute, Stop};
use arguments::{Arguments, CommandLine};
use names::Model;
use settings::Settings;

/// The release whose recorded behaviour is followed. Zephyr compares the first number that `--version` prints.
const FVP_RELEASE: &str = "11.32.23";
const EMU_VERSION: &str = env!("CARGO_PKG_VERSION");
const STOPPING: &str = "Info: Simulation is stopping. Reason:";

const EXAMPLES: &str = "\
Examples:
  emu fvp FVP_Corstone_SSE-320 -a firmware.elf -C mps4_board.uart0.out_file=- -C cpu0.semihosting-enable=1
  emu fvp FVP_Corstone_SSE-320 --help
  emu fvp --install ~/.local/bin";

/// Run as one of Arm's FVPs, with its own command line
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Fvp {
    /// Put links to emu with all the FVPs' names in this directory
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "words")]
    install: Option<PathBuf>,
    /// The FVP's executable name, then its arguments
    #[arg(value_name = "NAME ARGUMENTS", trailing_var_arg = true, required_unless_present = "install")]
    words: Vec<OsString>,
}

impl Fvp {
    pub fn execute(mut self) -> Outcome {
        match self.install {
            Some(directory) => terminal::print(names::install(&directory)?).map(|()| 0),
            None => execute_as(&self.words.remove(0).to_string_lossy(), self.words),
        }
    }
}

/// Behaves as the executable called `name`.
pub fn execute_as(name: &str, words: Vec<OsString>) -> Outcome {
    try_as(name, words).inspect_err(|failure| drop(announce_failure(failure.summary())))
}

/// On standard output, since some scripts read only that.
fn announce_failure(summary: &str) -> Result<(), Failure> {
    terminal::print(format_args!("E: emu: {summary}\n"))
}

fn try_as(name: &str, words: Vec<OsString>) -> Outcome {
    let model = Model::named(name)?;
    let command_line = match CommandLine::parse(name, words) {
        Ok(command_line) => command_line,
        Err(help) if !help.use_stderr() => return terminal::print(help).map(|()| 0),
        Err(error) => return Err(Failure::new(error.to_string().trim_start_matches("error: ").trim_end())),
    };
    let arguments = &command_line.arguments;
    if arguments.version {
        terminal::print(format!("Fast Models [{FVP_RELEASE}] compatible: this is emu {EMU_VERSION}, not Arm's FVP\n"))?;
    } else if arguments.list_params {
        match &arguments.output {
            Some(path) => files::write(path, configure::listing(model).as_bytes())?,
            None => terminal::print(configure::listing(model))?,
        }
    } else {
        let reported = |failure: Failure| failure.reported_to(arguments.report.as_deref());
        let files = command_line.named_files();
        files.check()?;
        let (settings, warnings) =
            command_line.assignments().and_then(|all| configure::configure(model, &all)).map_err(reported)?;
        settings.name_files(files).check()?;
        return Run::prepare(&command_line, settings, warnings).map_err(reported)?.execute();
    }
    Ok(0)
}

struct Run<'a> {
    arguments: &'a Arguments,
    settings: Settings,
    session: Session,
    outputs: Outputs,
}

impl<'a> Run<'a> {
    fn prepare(command_line: &'a CommandLine, settings: Settings, warnings: Vec<Diagnostic>) -> Result<Self, Failure> {
        let (arguments, model) = (&command_line.arguments, settings.model);
        if let Some(plugin) = arguments.plugin.iter().find(|plugin| !is_gdb_plugin(plugin)) {
            return Err(Failure::new(format!("cannot load {}: only the GDB plug-in has a stand-in", plugin.display())));
        }
        let contents = Contents {
            images: command_line.images().into_iter().map(Image::open).collect::<Result<_, _>>()?,
            data: arguments.data.iter().map(|data| Data::read(&data.path, &data.place)).collect::<Result<_, _>>()?,
            guest_files: settings.guest_files(),
            may_overhang: true,
        };
        let Some(firmware) = contents.images.first() else {
            return Err(Failure::new("there is no firmware to run\n  help: name an image with -a FILE"));
        };
        let mut host = Host::default();
        (host.console, host.input) = (Console::stdout(), Input::stdin());
        host.semihosting = settings.semihosting(&firmware.path)?;

        let models = session::find_models(&contents);
        let compiled_for = models.iter().map(|found| found.variant).find(|variant| variant.family() == model.family);
        let npu = settings.npu.or(compiled_for).or(model.usual_npu());
        let fittings = Fittings { engine: arguments.engine, npu, host, uarts: settings.wire_uarts()? };
        let mut session = Session::new(settings.platform.clone(), contents, models, fittings)?;
        warnings.into_iter().for_each(|warning| session.machine.bus.signals.report(warning));

        let outputs = arguments.outputs().check(&session)?;
        Ok(Self { arguments, settings, session, outputs })
    }

    fn execute(mut self) -> Outcome {
        if let Some(npu) = self.session.npu.filter(|_| !self.arguments.quiet) {
            terminal::print(format_args!("\n    emu {EMU_VERSION}: {} with {npu}\n\n", self.session.platform.name))?;
        }
        let (started, found_before) = (Instant::now(), self.session.machine.bus.signals.diagnostics.len());
        let limits = self.limits();
        if !self.arguments.plugin.is_empty() {
            supervise::debug(&mut self.session, self.settings.gdb, &limits, &mut [])?;
        }
        let judge = Judge::new(self.arguments, &self.settings, found_before);
        let mut verdict =
            supervise::run_and_judge(&mut self.session, &limits, &mut [], |verdict| judge.revise(verdict));
        self.outputs.write(&self.session, &mut verdict);
        if !self.session.machine.bus.host.console.closed {
            self.print_ending(&verdict, started)?;
        }
        Ok(verdict.status)
    }

    fn limits(&self) -> Limits {
        let clock_hz = self.session.platform.cpu.clock_hz as f64;
        let simulated = self.arguments.simlimit.map(|time| (time.as_secs_f64() * clock_hz) as u64);
        Limits {
            instructions: None,
            cycles: simulated.into_iter().chain(self.arguments.cyclelimit).filter(|&cycles| cycles > 0).min(),
            cutoff: supervise::cutoff(self.arguments.timelimit.filter(|time| !time.is_zero())),
        }
    }

    fn print_ending(&self, verdict: &Verdict, started: Instant) -> Result<(), Failure> {
        let is_stuck = matches!(verdict.stop, Stop::Asleep | Stop::Spinning);
        let mut text = if self.session.machine.bus.host.console.is_mid_line() { "\n" } else { "" }.to_owned();
        if verdict.stop == Stop::Timeout || is_stuck && verdict.status != 0 && self.arguments.timelimit.is_some() {
            text += &format!("\n{STOPPING} CPU time has been exceeded.\n");
        } else if verdict.stop == Stop::CycleLimit || is_stuck && self.arguments.simlimit.is_some() {
            text += &format!("\n{STOPPING} Simulated time has been exceeded.\n");
        }
        if !self.arguments.quiet {
            text += "\nInfo: /OSCI/SystemC: Simulation stopped by user.\n";
        }
        if self.arguments.stat {
            text += &statistics::statistics(&self.session.platform.name, &self.session.machine.cpu, started.elapsed());
        }
        terminal::print(text)?;
        match verdict.diagnostics.iter().rfind(|finding| finding.severity == Severity::Error) {
            Some(error) if verdict.status != 0 => announce_failure(&error.message),
            _ => Ok(()),
        }
    }
}

fn is_gdb_plugin(path: &Path) -> bool {
    path.file_stem().is_some_and(|name| name == "GDBServer" || name == "GDBRemoteConnection")
}

/// Turns `emu run`'s verdict into the one that an FVP's caller expects.
struct Judge {
    /// The script means the run to go on after the firmware has done its work.
    idling_is_normal: bool,
    /// How many findings are about the files and not about the run.
    found_before: usize,
}

impl Judge {
    fn new(arguments: &Arguments, settings: &Settings, found_before: usize) -> Self {
        let ends_by_simulated_time = arguments.simlimit.is_some() || arguments.cyclelimit.is_some();
        let never_ends = !settings.lets_firmware_exit() && arguments.timelimit.is_none();
        Self { idling_is_normal: ends_by_simulated_time || never_ends, found_before }
    }

    fn revise(&self, verdict: &mut Verdict) {
        let is_normal_end = match verdict.stop {
            Stop::Exit { via, .. } => via == ExitRoute::Uart || verdict.status == 0,
            Stop::CycleLimit => true,
            Stop::Asleep | Stop::Spinning => self.idling_is_normal && verdict.status == status::STUCK_OR_LIMIT,
            _ => false,
        };
        if !is_normal_end {
            return;
        }
        if let Some(reason) = verdict.diagnostics.last_mut().filter(|_| !matches!(verdict.stop, Stop::Exit { .. })) {
            reason.severity = Severity::Warning;
        }
        let found_errors = verdict
            .diagnostics
            .iter()
            .skip(self.found_before)
            .any(|f| f.severity == Severity::Error && !crate::diagnose::is_about_the_image(f));
        verdict.status = if found_errors { status::FAULT } else { 0 };
    }
}
