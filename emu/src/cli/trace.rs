//! The options of `emu run` that ask for an instruction trace.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::Failure;
use super::outputs::note_failure;
use crate::files::FileError;
use crate::image::{Symbol, SymbolKind};
use crate::session::{Session, SetupError, Verdict, status};
use crate::stop::Stop;
use crate::trace::Trace;
use crate::units::{self, Bytes};

#[derive(clap::Args)]
pub struct TraceOptions {
    /// Show each instruction and what it changed, on standard error
    #[arg(long)]
    trace: bool,
    /// Trace only this function, without those that it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    trace_function: Vec<String>,
    /// Trace to a file instead
    #[arg(long, value_name = "FILE")]
    pub trace_file: Option<PathBuf>,
    /// End the run when the trace would pass this size
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = units::parse_size)]
    trace_limit: u64,
}

/// Refuses the line that would pass a limit, since a trace of endless firmware fills any disk.
struct Bounded {
    output: Box<dyn Write>,
    written: u64,
    limit: u64,
}

impl Write for Bounded {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.written += line.len() as u64;
        if self.written > self.limit {
            let help = "raise --trace-limit, or choose a part with --trace-function";
            return Err(io::Error::other(format!("it has reached its limit of {}; {help}", Bytes(self.limit))));
        }
        self.output.write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl TraceOptions {
    pub fn start(&self, session: &Session) -> Result<Option<Trace>, Failure> {
        if !self.trace && self.trace_function.is_empty() && self.trace_file.is_none() {
            return Ok(None);
        }
        if session.aarch64.is_some() {
            return Err(Failure::new("an AArch64 core cannot be traced\n  help: use --gdb or `emu profile`"));
        }
        let only = self.trace_function.iter().map(|name| functions_called(name, session));
        let only = only.collect::<Result<Vec<_>, _>>()?.concat();
        let output: Box<dyn Write> = match &self.trace_file {
            Some(path) => Box::new(BufWriter::new(File::create(path).map_err(|source| self.write_error(source))?)),
            // Unbuffered, so that our other messages keep their place in it.
            None => Box::new(io::stderr()),
        };
        let output = Box::new(Bounded { output, written: 0, limit: self.trace_limit });
        Ok(Some(Trace::new(output, &session.images, &only, &session.machine.cpu, &session.machine.bus.memory)))
    }

    /// A trace that could not be written has ended the run.
    pub fn finish(&self, trace: Option<Trace>, verdict: &mut Verdict) {
        let Some(Err(error)) = trace.map(Trace::finish) else { return };
        if verdict.stop == Stop::Paused {
            // The run was cut short, so its memory must not replace an older dump.
            verdict.stop = Stop::HostFailure(error.to_string());
        }
        if error.kind() == io::ErrorKind::BrokenPipe {
            verdict.status = status::CLOSED_PIPE;
        } else {
            note_failure(Err(self.write_error(error)), verdict);
            verdict.status = status::HOST_FAILURE;
        }
    }

    fn write_error(&self, source: io::Error) -> FileError {
        FileError::Write { path: self.trace_file.clone().unwrap_or("the trace".into()), source }
    }
}

/// Overloads and static functions can share a name, and are all traced.
fn functions_called(name: &str, session: &Session) -> Result<Vec<u32>, SetupError> {
    let tables = || session.images.iter().map(|image| image.symbols());
    let is_function = |symbol: &&Symbol| symbol.kind == SymbolKind::Function;
    let found = tables().flat_map(|symbols| symbols.matching(name)).filter(is_function);
    let starts: Vec<_> = found.map(|symbol| symbol.address).collect();
    if starts.is_empty() {
        let names = tables().flat_map(|symbols| symbols.iter()).filter(is_function).map(|symbol| symbol.name.as_str());
        let help = format!("{}a function that was inlined has no symbol", units::did_you_mean(name, names));
        return Err(SetupError::unsuitable(format!("the firmware has no function called `{name}`"), help));
    }
    Ok(starts)
}
