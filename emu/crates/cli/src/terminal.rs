//! Our own output. Unlike `println!`, nothing here panics when a stream is closed or full.

use std::fmt::Display;
use std::io::{self, Write};

use emu_base::Error;
use emu_base::finding::Finding;
use emu_session::Session;
use tracing::Level;

/// Writes a subcommand's result to standard output.
pub fn print(text: impl Display) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.to_string().as_bytes()).and_then(|()| stdout.flush()).map_err(Error::of_standard_output)
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn say(message: impl Display) {
    io::stderr().write_all(format!("{message}\n").as_bytes()).ok();
}

pub fn say_findings(findings: &[Finding]) {
    for finding in findings {
        say(finding);
    }
}

/// The cycles of a run that has ended, if they were estimated.
pub fn say_estimate(session: &Session) {
    let console = &session.machine.bus.host.console;
    if let Some(estimate) = session.describe_estimate().filter(|_| !console.closed) {
        say(format_args!("{}{estimate}", if console.is_mid_line() { "\n" } else { "" }));
    }
}

pub fn start_logging(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        2 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let logger = tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr);
    logger.log_internal_errors(false).with_target(false).with_timer(tracing_subscriber::fmt::time::uptime()).init();
}
