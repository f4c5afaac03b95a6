//! The options that every subcommand which runs firmware shares, and the session that they describe.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use npu_model::Variant;

use super::named_files::{NamedFiles, Use};
use super::{Failure, supervise, terminal};
use crate::devices::ShutdownRules;
use crate::diagnose::Scrutiny;
use crate::diagnostic;
use crate::host::{self, Console, Host, Input, Port, Sandbox, Semihosting, Socket};
use crate::image::Image;
use crate::machine::{Engine, Fittings, Limits, UartWiring};
use crate::platform::Platform;
use crate::session::{self, Contents, Data, Place, Session};
use crate::stop::Stop;
use crate::units;

#[derive(Clone, clap::Args)]
pub struct MachineOptions {
    /// A built-in platform (see `emu platforms`) or a YAML file [default: the one that the image fits]
    #[arg(long, value_name = "NAME|FILE")]
    pub platform: Option<PathBuf>,
    /// The NPU, such as ethos-u85-256 [default: the one that the model is compiled for]
    #[arg(long)]
    pub npu: Option<Variant>,
    /// How code is run; results and counts are the same
    #[arg(long, value_enum, default_value_t)]
    pub engine: Engine,
    /// Copy a file to an address, a symbol or a section before reset
    #[arg(long, value_name = "FILE@WHERE", value_parser = parse_file_at)]
    pub data: Vec<FileAt>,
    /// Load a further ELF or Intel HEX image, such as a non-secure one
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// Reset from the vector table at this address, symbol or section [default: the platform's]
    #[arg(long, value_name = "WHERE")]
    pub vector_table: Option<String>,
    /// Stop after this many instructions
    #[arg(long, value_name = "N", value_parser = units::parse_number)]
    max_instructions: Option<u64>,
    /// Stop after this much real time
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// Connect a UART to a file or to tcp:[HOST:]PORT, instead of the console
    #[arg(long, value_name = "NAME=TARGET")]
    pub uart: Vec<String>,
    /// End the run when a UART sends this text
    #[arg(long, value_name = "TEXT", default_value = host::USUAL_SHUTDOWN_TAG)]
    exit_on: Vec<String>,
    /// Treat the byte 0x04 on a UART as data, not as the end of the run
    #[arg(long)]
    no_exit_on_eot: bool,
    /// Let semihosting use this directory as well as the working directory
    #[arg(long, value_name = "DIRECTORY")]
    allow_dir: Vec<PathBuf>,
    /// Serve no semihosting calls, as on a board with no debugger
    #[arg(long)]
    no_semihosting: bool,
    /// Check every access for stack, initialisation, NPU and cache mistakes, and stop at the first
    #[arg(long)]
    pub sanitize: bool,
    #[command(flatten)]
    pub silence: SilenceOptions,
}

#[derive(Clone, Default, clap::Args)]
pub struct SilenceOptions {
    /// Silence the findings with this code, such as dead-stack; EMU_ALLOW can list more
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = diagnostic::parse_code)]
    pub allow: Vec<String>,
}

/// `FILE@WHERE`. The file's name may hold an `@` too.
#[derive(Clone, Debug)]
pub struct FileAt {
    pub path: PathBuf,
    pub place: String,
}

pub fn parse_file_at(text: &str) -> Result<FileAt, String> {
    match text.rsplit_once('@') {
        Some((path, place)) if !path.is_empty() && !place.is_empty() => {
            Ok(FileAt { path: path.into(), place: place.to_owned() })
        }
        _ => Err("expected a file, `@` and a place, such as model.tflite@0x90000000".to_owned()),
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| format!("`{text}` is not a number of seconds, such as 10 or 0.5"))
}

/// The directory `start`, and those that the user allows with options or the environment.
pub fn sandbox(start: &Path, others: &[PathBuf]) -> Result<Sandbox, Failure> {
    let mut sandbox = Sandbox::new(start)?;
    let listed = std::env::var_os("EMU_ALLOW_DIRS").unwrap_or_default();
    let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
    for directory in listed.chain(others.iter().cloned()) {
        sandbox.allow_directory(&directory)?;
    }
    Ok(sandbox)
}

/// Opens a port's socket now, and fails if that cannot be done.
pub fn open_now(port: &mut Port) -> Result<(), Failure> {
    match port.open() {
        Err(Stop::HostFailure(failure)) => Err(Failure::new(failure)),
        _ => Ok(()),
    }
}

impl MachineOptions {
    /// The files that a run reads, apart from its firmware, and the UARTs' logs.
    pub fn named_files(&self, guest_arguments: &[String]) -> NamedFiles {
        let targets = self.uart.iter().filter_map(|option| Some(option.split_once('=')?.1));
        NamedFiles::default()
            .with(Use::Read, self.image.iter().chain(&self.platform))
            .with(Use::Given, self.data.iter().map(|data| &data.path))
            .with(Use::Given, guest_arguments.iter().map(|argument| host::path_in(argument)))
            .with(Use::Logged, targets.filter(|target| !target.starts_with("tcp:")))
    }

    /// A machine with `firmware` loaded, whose console is this process's standard input and output.
    pub fn session(&self, firmware: &Path, guest_arguments: &[String]) -> Result<Session, Failure> {
        let mut host = Host::default();
        (host.console, host.input) = (Console::stdout(), Input::stdin());
        self.session_on(host, firmware, guest_arguments)
    }

    /// The same with a console of the caller's choice. `Host::default()` captures the output and has no input.
    pub fn session_on(&self, mut host: Host, firmware: &Path, guest_arguments: &[String]) -> Result<Session, Failure> {
        let paths = std::iter::once(firmware).chain(self.image.iter().map(PathBuf::as_path));
        let contents = Contents {
            images: paths.map(Image::open).collect::<Result<_, _>>()?,
            data: self.data.iter().map(|data| Data::read(&data.path, &data.place)).collect::<Result<_, _>>()?,
            guest_files: guest_arguments.iter().map(|argument| host::path_in(argument).into()).collect(),
            may_overhang: false,
        };
        let models = session::find_models(&contents);
        let mut platform = session::choose_platform(self.platform.as_deref(), &contents, self.npu, &models)?;
        if let Some(name) = &self.vector_table {
            platform.set_vector_table(Place::find(name, &contents.images)?.load_address()).map_err(Failure::new)?;
        }
        if !self.no_semihosting {
            let command_line = host::command_line(firmware, guest_arguments);
            host.semihosting = Some(Semihosting::new(sandbox(Path::new("."), &self.allow_dir)?, command_line));
        }
        let fittings = Fittings { engine: self.engine, npu: self.npu, uarts: self.wire_uarts(&platform)?, host };
        let mut session = Session::new(platform, contents, models, fittings)?;
        session.machine.bus.signals.allow(&self.silence.allow);
        if self.sanitize {
            session.scrutinise(Scrutiny::Sanitize);
        }
        Ok(session)
    }

    /// The time limit starts now. Ctrl-C ends the run too.
    pub fn limits(&self) -> Limits {
        Limits { instructions: self.max_instructions, cycles: None, cutoff: supervise::cutoff(self.timeout) }
    }

    fn wire_uarts(&self, platform: &Platform) -> Result<BTreeMap<String, UartWiring>, Failure> {
        let rules = ShutdownRules { on_eot: !self.no_exit_on_eot, tags: self.exit_on.clone() };
        let mut uarts = UartWiring::all_to_console(platform, &rules);
        for option in &self.uart {
            let (name, target) = option.split_once('=').unwrap_or((option, ""));
            let Some(wiring) = uarts.get_mut(name).filter(|_| !target.is_empty()) else {
                let names = platform.uarts().collect::<Vec<_>>().join(", ");
                return Err(Failure::new(format!(
                    "cannot use --uart {option}\n  help: write NAME=FILE or NAME=tcp:PORT, where NAME is one of {names}"
                )));
            };
            wiring.port.writes_console = false;
            match target.strip_prefix("tcp:") {
                Some(address) => {
                    let name = name.to_owned();
                    let announce = move |address| terminal::say(format_args!("{name} is listening on {address}"));
                    wiring.port.serve(Socket::new(parse_listen_address(address).map_err(Failure::new)?, 1, announce));
                    open_now(&mut wiring.port)?;
                }
                None => wiring.port.log_to(Path::new(target))?,
            }
        }
        Ok(uarts)
    }
}

/// `PORT` on loopback, or `ADDRESS:PORT`.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text.trim_start_matches("localhost:").parse().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).map_err(|_| format!("`{text}` is not a port, or an IP address and a port"))
}
