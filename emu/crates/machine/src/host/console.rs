//! Where the guest's console output goes: to standard output, or into memory.

use std::io::{self, Write};

use emu_base::digest::Digest;
use emu_base::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::machine::Stop;

/// Captured output past this size stops the run.
const MAX_CAPTURED_BYTES: usize = 1 << 30;
const MAX_UNWRITTEN_BYTES: usize = 8 << 10;
/// After this many lines in one burst, the rest are written in blocks.
const PROMPT_LINES: u32 = 200;

/// The default console captures.
#[derive(Default)]
pub struct Console {
    /// All the output when capturing; otherwise the part of the last line that is not yet written.
    bytes: Vec<u8>,
    to_stdout: bool,
    mid_line: bool,
    lines_in_burst: u32,
    /// Of all the output so far.
    pub digest: Digest,
    /// Whoever read standard output has gone.
    pub closed: bool,
    /// The run pauses when captured output ends with this.
    pub awaited: Option<Vec<u8>>,
    /// Lets a progress line get out of the way.
    pub before_next_write: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedConsole {
    /// Empty if the output went to standard output.
    #[serde(with = "serde_bytes")]
    captured: Vec<u8>,
    digest: Digest,
}

impl Console {
    pub fn stdout() -> Self {
        Self { to_stdout: true, ..Self::default() }
    }

    pub fn captured(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether the last line has no newline yet, so that a message of ours would run into it.
    pub fn is_mid_line(&self) -> bool {
        self.mid_line
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        let before = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.digest = self.digest.with(bytes);
        self.mid_line = bytes.last().map_or(self.mid_line, |&last| last != b'\n');
        if self.to_stdout {
            // Scripts read the output as it comes, a line at a time.
            let ends_line = bytes.contains(&b'\n');
            self.lines_in_burst = self.lines_in_burst.saturating_add(ends_line.into());
            let due = ends_line && self.lines_in_burst <= PROMPT_LINES || self.bytes.len() >= MAX_UNWRITTEN_BYTES;
            return if due { self.flush() } else { Ok(()) };
        }
        if self.bytes.len() > MAX_CAPTURED_BYTES {
            let problem = "the firmware printed more than 1 GiB, the most that is captured";
            return Err(Error::new(ErrorKind::Host, problem).into());
        }
        let appeared = |text: &mut Vec<u8>| {
            memchr::memmem::find(&self.bytes[(before + 1).saturating_sub(text.len()).min(before)..], text).is_some()
        };
        self.awaited.take_if(appeared).map_or(Ok(()), |_| Err(Stop::Paused))
    }

    pub(super) fn save(&self) -> SavedConsole {
        SavedConsole { captured: if self.to_stdout { Vec::new() } else { self.bytes.clone() }, digest: self.digest }
    }

    /// Nothing is printed again.
    pub(super) fn load(&mut self, saved: &SavedConsole) {
        self.digest = saved.digest;
        if !self.to_stdout {
            self.bytes.clone_from(&saved.captured);
        }
    }

    /// Writes all that is waiting, and ends the burst.
    pub(super) fn catch_up(&mut self) -> Result<(), Stop> {
        self.lines_in_burst = 0;
        self.flush()
    }

    fn flush(&mut self) -> Result<(), Stop> {
        if !self.to_stdout || self.bytes.is_empty() {
            return Ok(());
        }
        if let Some(prepare) = self.before_next_write.take() {
            prepare();
        }
        let mut stdout = io::stdout().lock();
        let result = stdout.write_all(&self.bytes).and_then(|()| stdout.flush());
        self.bytes.clear();
        result.map_err(|cause| {
            let error = Error::of_standard_output(cause);
            self.closed = error.kind() == ErrorKind::ClosedPipe;
            error.into()
        })
    }
}
