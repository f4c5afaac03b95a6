//! What is done when a subcommand cannot do its work.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use emu_base::finding::Code;
use emu_base::{Error, ErrorKind};
use emu_session::report::Report;

use super::terminal;

/// Tells the user, and returns the exit status.
pub fn show(error: Error) -> u8 {
    match (error.kind(), error.finding().code) {
        // Whoever closed the pipe has seen enough.
        (ErrorKind::ClosedPipe, _) => {}
        (_, Code::BadInput) => terminal::say(format_args!("error: {error}")),
        _ => terminal::say(&error),
    }
    error.status()
}

/// Puts an error in the user's `--report` too. If that cannot be written, the error is still the one to show.
pub fn reported_to<T>(report: Option<&Path>, result: Result<T, Error>) -> Result<T, Error> {
    // After a slip on the command line, the path may be that of the firmware or a model.
    if let (Err(error), Some(path)) = (&result, report)
        && !holds_other_than_json(path)
    {
        Report::of_error(error).write(path).ok();
    }
    result
}

/// For a file that is written once the work is done, when it can no longer be the command line's fault.
pub fn as_host_failure(error: Error) -> Error {
    error.with_kind(ErrorKind::Host)
}

fn holds_other_than_json(path: &Path) -> bool {
    let mut first = [0];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first != *b"{"
}
