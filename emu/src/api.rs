//! The library's public face: firmware under the control of a Rust test.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::devices::ethos_u::EthosU;
use crate::devices::{ShutdownRules, Uart};
use crate::host::{self, Host, Sandbox, Semihosting};
use crate::image::Image;
use crate::machine::{Fittings, Limits, UartWiring};
use crate::session::{self, Contents, Data, Place, Session};
use crate::stop::{Cutoff, Stop};

/// Describes a run. What is not set is chosen as `emu run` chooses it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Firmware {
    path: PathBuf,
    platform: Option<PathBuf>,
    npu: Option<String>,
    data: Vec<(String, Vec<u8>)>,
    arguments: Vec<String>,
    directory: PathBuf,
    timeout: Duration,
}

impl Firmware {
    /// Names an ELF or Intel HEX file.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            platform: None,
            npu: None,
            data: Vec::new(),
            arguments: Vec::new(),
            directory: ".".into(),
            timeout: Duration::from_secs(60),
        }
    }

    /// A built-in platform such as `corstone320`, or the path of a YAML file.
    pub fn platform(self, name_or_path: impl AsRef<Path>) -> Self {
        Self { platform: Some(name_or_path.as_ref().to_owned()), ..self }
    }

    /// An NPU such as `ethos-u85-256`.
    pub fn npu(self, name: &str) -> Self {
        Self { npu: Some(name.to_owned()), ..self }
    }

    /// Puts `bytes` at a symbol, a section or an address such as `"0x90000000"` before reset.
    pub fn data(mut self, place: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.data.push((place.to_owned(), bytes.into()));
        self
    }

    /// The firmware's command line, which it gets through semihosting.
    pub fn arguments(self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { arguments: arguments.into_iter().map(Into::into).collect(), ..self }
    }

    /// The one directory whose files semihosting may use. The default is the working directory.
    pub fn directory(self, path: impl AsRef<Path>) -> Self {
        Self { directory: path.as_ref().to_owned(), ..self }
    }

    /// How much real time each call that runs the firmware may take. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Loads the firmware into a new machine, which then stands at its first instruction.
    pub fn start(self) -> Result<Emulator, Error> {
        let timeout = self.timeout;
        let session = self.session().map_err(Error::new)?;
        Ok(Emulator { session, timeout, output_matched: 0, ended: None })
    }

    fn session(self) -> Result<Session, Box<dyn std::error::Error>> {
        let data = |(place, bytes)| Data { path: format!("the data for {place}").into(), bytes, place };
        let contents = Contents {
            images: vec![Image::open(&self.path)?],
            data: self.data.into_iter().map(data).collect(),
            guest_files: self.arguments.iter().map(|argument| self.directory.join(host::path_in(argument))).collect(),
            may_overhang: false,
        };
        let (npu, models) = (self.npu.map(|name| name.parse()).transpose()?, session::find_models(&contents));
        let platform = session::choose_platform(self.platform.as_deref(), &contents, npu, &models)?;
        let mut host = Host::default();
        let command_line = host::command_line(&self.path, &self.arguments);
        host.semihosting = Some(Semihosting::new(Sandbox::new(&self.directory)?, command_line));
        let rules = ShutdownRules { on_eot: true, tags: vec![host::USUAL_SHUTDOWN_TAG.to_owned()] };
        let fittings =
            Fittings { npu, host, uarts: UartWiring::all_to_console(&platform, &rules), ..Fittings::default() };
        Ok(Session::new(platform, contents, models, fittings)?)
    }
}

/// A machine with firmware in it. It runs only inside the methods whose names start with `run`.
pub struct Emulator {
    session: Session,
    timeout: Duration,
    /// Where in the output the last awaited text ended.
    output_matched: usize,
    ended: Option<Verdict>,
}

impl Emulator {
    /// Runs until the firmware exits, fails, can never go on, or uses up its time.
    pub fn run(&mut self) -> Verdict {
        loop {
            if let Err(verdict) = self.run_to_pause() {
                return verdict;
            }
        }
    }

    /// Runs until the console has shown `text`. Each call looks only at output after the previous match.
    pub fn run_until_output(&mut self, text: &str) -> Result<(), Error> {
        loop {
            let console = &mut self.session.machine.bus.host.console;
            if let Some(start) = memchr::memmem::find(&console.captured()[self.output_matched..], text.as_bytes()) {
                self.output_matched += start + text.len();
                return Ok(());
            }
            console.awaited = Some(text.into());
            let result = self.run_to_pause();
            let never_shown = self.session.machine.bus.host.console.awaited.take().is_some();
            if let (Err(verdict), true) = (result, never_shown) {
                return Err(self.ended_before(&format!("printing {text:?}"), &verdict));
            }
        }
    }

    /// Runs until the core is about to execute the first instruction of the function `name`.
    pub fn run_until_symbol(&mut self, name: &str) -> Result<(), Error> {
        let address = self.find(name)?.address & !1;
        self.session.set_breakpoints([address].into());
        let result = self.run_to_pause();
        self.session.set_breakpoints([].into());
        result.map_err(|verdict| self.ended_before(&format!("reaching `{name}`"), &verdict))
    }

    /// Types at the console. The firmware reads it from its first UART, or through semihosting.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.session.machine.bus.host.input.push(input.as_ref());
        self.session.machine.bus.wake_soon::<Uart>();
    }

    /// All that the firmware has printed.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(self.session.machine.bus.host.console.captured()).into_owned()
    }

    /// The whole of a variable or a section.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        let size =
            self.find(name)?.size.ok_or_else(|| Error::new(format!("`{name}` has no size; use `read_bytes`")))?;
        self.read_bytes(name, size as usize)
    }

    /// `length` bytes at a symbol, a section or an address such as `"0x93000000"`.
    pub fn read_bytes(&self, place: &str, length: usize) -> Result<Vec<u8>, Error> {
        let (address, memory) = (self.find(place)?.address, &self.session.machine.bus.memory);
        memory.pieces(address, length).map_err(Error::outside_memory)?;
        let mut bytes = vec![0; length];
        memory.read(address, &mut bytes).map(|()| bytes).map_err(Error::outside_memory)
    }

    /// Overwrites memory at a symbol, a section or an address.
    pub fn write(&mut self, place: &str, bytes: &[u8]) -> Result<(), Error> {
        let Place { address, size, .. } = self.find(place)?;
        if let Some(room) = size.filter(|&room| bytes.len() > room as usize) {
            return Err(Error::new(format!("`{place}` has room for {room} bytes, not {}", bytes.len())));
        }
        self.session.machine.bus.memory.write(address, bytes).map_err(Error::outside_memory)
    }

    /// How many instructions have run. It is the same in every run.
    pub fn instructions(&self) -> u64 {
        self.session.machine.cpu.instructions
    }

    fn find(&self, name: &str) -> Result<Place<'_>, Error> {
        Place::find(name, &self.session.images).map_err(Error::new)
    }

    fn run_to_pause(&mut self) -> Result<(), Verdict> {
        self.ended.clone().map_or(Ok(()), Err)?;
        let cutoff = Cutoff { wall_clock: Instant::now().checked_add(self.timeout), interrupt: None };
        let stop = self.session.run(&Limits { cutoff, ..Limits::default() }, &mut []);
        let has_lost_a_job = self.session.machine.bus.devices::<EthosU>().any(EthosU::was_cut_off);
        match stop {
            Stop::Paused | Stop::Breakpoint => Ok(()),
            // Input, a write or more time can still help these.
            Stop::Asleep | Stop::Spinning | Stop::Timeout if !has_lost_a_job => {
                Err(Verdict(self.session.verdict(stop)))
            }
            stop => Err(self.ended.insert(Verdict(self.session.verdict(stop))).clone()),
        }
    }

    fn ended_before(&self, goal: &str, verdict: &Verdict) -> Error {
        const SHOWN_BYTES: usize = 2000;
        let output = self.session.machine.bus.host.console.captured();
        let tail = String::from_utf8_lossy(&output[output.len().saturating_sub(SHOWN_BYTES)..]);
        Error::new(format!("the firmware stopped before {goal}: {verdict}\nits last output:\n{tail}"))
    }
}

/// How a run ended. It displays as `emu run` would explain it.
#[derive(Clone)]
#[must_use]
pub struct Verdict(session::Verdict);

impl Verdict {
    /// Whether `emu run` would have exited with 0.
    pub fn is_success(&self) -> bool {
        self.status() == 0
    }

    /// The exit status that `emu run` would have given.
    pub fn status(&self) -> u8 {
        self.0.status
    }

    /// The firmware's own code, if it ended itself.
    pub fn exit_code(&self) -> Option<i32> {
        if let Stop::Exit { code, .. } = self.0.stop { Some(code) } else { None }
    }

    /// The stable codes of the findings, such as `endless-sleep`.
    pub fn findings(&self) -> impl Iterator<Item = &str> {
        self.0.diagnostics.iter().map(|finding| finding.code)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}", self.status())?;
        self.0.diagnostics.iter().try_for_each(|finding| write!(f, "\n{finding}"))
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why something could not be done, in words for the person who reads the test's failure.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    fn outside_memory(address: u32) -> Self {
        Self(format!("{address:#010x} is in no memory"))
    }
}

/// `unwrap` and `?` in a test show this form, so it keeps the message's lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
