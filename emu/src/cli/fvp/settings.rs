//! What an FVP's parameters add up to, and the wiring that follows from it.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use npu_model::Variant;

use super::names::Model;
use crate::cli::named_files::{NamedFiles, Use};
use crate::cli::{Failure, options};
use crate::devices::ShutdownRules;
use crate::files;
use crate::host::{self, Port, Semihosting, Socket};
use crate::machine::UartWiring;
use crate::platform::Platform;

/// UARTs 0, 1, 2 and 5 have terminals, on ports from this one.
const FIRST_TERMINAL_PORT: u16 = 5000;
const TERMINALS: [usize; 4] = [0, 1, 2, 5];
/// A port that is taken gives way to the next, as on the FVP.
const PORTS_TO_TRY: u16 = 1000;

#[derive(Clone, Default)]
pub struct UartSettings {
    pub out_file: String,
    pub in_file: String,
    pub shutdown: ShutdownRules,
    pub start_telnet: Option<bool>,
    pub start_port: Option<u16>,
    pub quiet: bool,
}

pub struct Settings {
    pub model: Model,
    pub platform: Platform,
    pub npu: Option<Variant>,
    pub uarts: [UartSettings; 6],
    pub semihosting: bool,
    pub command_line: String,
    pub directory: String,
    pub heap_info: [u32; 4],
    pub sram_banks: u32,
    pub sram_bank_bytes: u32,
    pub gdb: SocketAddr,
}

impl Settings {
    pub fn new(model: Model) -> Result<Self, Failure> {
        Ok(Self {
            model,
            platform: Platform::load(model.platform)?,
            npu: None,
            uarts: Default::default(),
            semihosting: false,
            command_line: String::new(),
            directory: String::new(),
            heap_info: [0; 4],
            sram_banks: 2,
            sram_bank_bytes: 2 << 20,
            gdb: (Ipv4Addr::LOCALHOST, 10000).into(),
        })
    }

    /// Whether the script has given the firmware any way to end the run.
    pub fn lets_firmware_exit(&self) -> bool {
        self.semihosting || self.uarts.iter().any(|uart| uart.shutdown.on_eot || !uart.shutdown.tags.is_empty())
    }

    fn directory(&self) -> &Path {
        Path::new(if self.directory.is_empty() { "." } else { &self.directory })
    }

    /// The words of the guest's command line that may name files.
    pub fn guest_paths(&self) -> Vec<String> {
        host::split_command_line(&self.command_line).iter().skip(1).map(|word| host::path_in(word).to_owned()).collect()
    }

    pub fn guest_files(&self) -> Vec<PathBuf> {
        self.guest_paths().iter().map(|path| self.directory().join(path)).collect()
    }

    pub fn name_files(&self, files: NamedFiles) -> NamedFiles {
        let is_file = |name: &&String| !matches!(name.as_str(), "" | "-");
        files
            .with(Use::Given, self.guest_files())
            .with(Use::Read, self.uarts.iter().map(|uart| &uart.in_file).filter(is_file))
            .with(Use::Logged, self.uarts.iter().map(|uart| &uart.out_file).filter(is_file))
    }

    /// The FVP confines nothing, so besides its directories the guest may use the paths that the script hands it.
    pub fn semihosting(&self, firmware: &Path) -> Result<Option<Semihosting>, Failure> {
        if !self.semihosting {
            return Ok(None);
        }
        let mut sandbox = options::sandbox(self.directory(), &[".".into()])?;
        self.guest_paths().iter().for_each(|path| sandbox.allow_argument(path));
        let line =
            if self.command_line.is_empty() { host::command_line(firmware, &[]) } else { self.command_line.clone() };
        let mut semihosting = Semihosting::new(sandbox, line);
        semihosting.heap_info = self.heap_info;
        Ok(Some(semihosting))
    }

    pub fn wire_uarts(&self) -> Result<BTreeMap<String, UartWiring>, Failure> {
        let wire = |(number, uart): (usize, &UartSettings)| {
            Ok((format!("uart{number}"), UartWiring { port: uart.port(number)?, shutdown: uart.shutdown.clone() }))
        };
        self.uarts.iter().enumerate().map(wire).collect()
    }
}

impl UartSettings {
    fn port(&self, number: usize) -> Result<Port, Failure> {
        let terminal = TERMINALS.iter().position(|&uart| uart == number);
        // Where the FVP would open a terminal window, the console stands in for it.
        let has_window = terminal.is_some() && self.start_telnet != Some(false) && self.start_port.is_none();
        let mut port = Port::default();
        match self.out_file.as_str() {
            "" => port.writes_console = has_window,
            "-" => port.writes_console = true,
            path => port.log_to(Path::new(path))?,
        }
        match (self.in_file.as_str(), terminal) {
            ("-", _) => port.reads_console = true,
            ("", _) if has_window && number == 0 => port.reads_console = true,
            ("", Some(index)) => {
                port.serve(self.socket(number, FIRST_TERMINAL_PORT + index as u16));
                // Otherwise no port is taken until the firmware asks for input.
                if self.start_port.is_some() || number == 0 && self.out_file.is_empty() {
                    options::open_now(&mut port)?;
                }
            }
            ("", None) => {}
            (path, _) => port.read_from(&files::read(Path::new(path), files::MAX_INPUT_BYTES)?),
        }
        Ok(port)
    }

    fn socket(&self, number: usize, usual_port: u16) -> Socket {
        let quiet = self.quiet;
        let announce = move |address: SocketAddr| {
            if !quiet {
                let line =
                    format!("telnetterminal{number}: Listening for serial connection on port {}", address.port());
                // A closed stream is noticed at the guest's next output.
                writeln!(std::io::stdout(), "{line}").ok();
            }
        };
        Socket::new((Ipv4Addr::LOCALHOST, self.start_port.unwrap_or(usual_port)).into(), PORTS_TO_TRY, announce)
    }
}
