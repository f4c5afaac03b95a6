//! The file of an FVP's `--pmu-trace`, as far as ExecuTorch's `visualize.py` reads it: gzipped trace events of `qread`.
//!
//! That script ends a command when `qread`, in words, has reached the next one, and counts the first from time 0.

use std::io::{self, Write};
use std::path::Path;

use emu_base::finding::{Code, Finding};
use emu_base::{Error, files};
use flate2::Compression;
use flate2::write::GzEncoder;
use npu_model::Job;
use serde_json::json;

use super::costs::turns;

/// Firmware can start jobs for ever.
const MAX_EVENTS: usize = 1 << 20;
const WORD_BYTES: u32 = 4;

#[derive(Default)]
pub struct PmuTrace {
    /// When the NPU turns to the command at an offset. Time passes only while it is active.
    events: Vec<(u64, u32)>,
    now: u64,
    is_cut_short: bool,
}

impl PmuTrace {
    pub fn add(&mut self, job: &Job) {
        let turns = turns(job);
        self.is_cut_short |= self.events.len() + turns.len() >= MAX_EVENTS;
        if self.is_cut_short {
            return;
        }
        self.events.extend(turns.iter().map(|turn| (self.now.saturating_add(turn.start), turn.operation.offset)));
        self.now = self.now.saturating_add(job.cycles);
        self.events.push((self.now, job.fault.as_ref().map_or(job.stream_size, |fault| fault.offset)));
    }

    /// Gives a warning if it has reached its limit.
    pub fn write(&self, path: &Path) -> Result<Option<Finding>, Error> {
        files::write(path, &self.compressed().map_err(|cause| Error::writing(path, cause))?)?;
        let message = format!("the PMU trace holds only the first jobs, since it ends at {MAX_EVENTS} events");
        Ok(self.is_cut_short.then(|| Finding::warning(Code::NpuDumpLimit, message)))
    }

    fn compressed(&self) -> io::Result<Vec<u8>> {
        let mut file = GzEncoder::new(Vec::new(), Compression::fast());
        file.write_all(b"{\"traceEvents\": [")?;
        for (index, (time, offset)) in self.events.iter().enumerate() {
            let event = json!({
                "name": "qread", "ph": "C", "pid": "npu", "tid": "qread", "ts": time,
                "args": { "qread": offset / WORD_BYTES },
            });
            file.write_all(format!("{}\n{event}", if index == 0 { "" } else { "," }).as_bytes())?;
        }
        file.write_all(b"\n]}\n")?;
        file.finish()
    }
}
