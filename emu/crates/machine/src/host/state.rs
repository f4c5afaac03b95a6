//! The host's share of a snapshot: what the guest has printed, what waits for it, and what it has open.

use emu_base::Error;
use serde::{Deserialize, Serialize};

use super::console::SavedConsole;
use super::files::SavedFiles;
use super::{Errno, Files, Host};

#[derive(Clone, Serialize, Deserialize)]
pub struct HostState {
    console: SavedConsole,
    #[serde(with = "serde_bytes")]
    input: Vec<u8>,
    /// For each UART, whether the guest has asked for input there.
    awaited_ports: Vec<bool>,
    semihosting: Option<SavedSemihosting>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedSemihosting {
    command_line: String,
    has_read_command_line: bool,
    files: SavedFiles,
    errno: Errno,
    reads_past_end: u32,
}

impl HostState {
    pub fn has_semihosting(&self) -> bool {
        self.semihosting.is_some()
    }
}

impl Host {
    /// What the guest has begun on the host that no snapshot can hold, as the end of a sentence.
    pub fn obstacle_to_saving(&self) -> Option<String> {
        if self.network.has_connections() {
            return Some("the firmware has a socket or a connection open, which cannot be saved".into());
        }
        let script = self.scripts.first_started()?;
        Some(format!("the script {} has started, and its state cannot be saved", script.display()))
    }

    pub fn save(&self) -> HostState {
        HostState {
            console: self.console.save(),
            input: self.input.save(),
            awaited_ports: self.ports.iter().map(|port| port.awaited).collect(),
            semihosting: self.semihosting.as_ref().map(|semihosting| SavedSemihosting {
                command_line: semihosting.command_line.clone(),
                has_read_command_line: semihosting.has_read_command_line,
                files: semihosting.files.save(),
                errno: semihosting.errno,
                reads_past_end: semihosting.reads_past_end,
            }),
        }
    }

    /// Opens the files that the guest had open in `state`, for [`Self::load`]. Nothing changes yet.
    pub fn reopen_files(&self, state: &HostState) -> Result<Option<Files>, Error> {
        let (Some(semihosting), Some(saved)) = (&self.semihosting, &state.semihosting) else { return Ok(None) };
        semihosting.files.reopen(&saved.files).map(Some)
    }

    pub fn load(&mut self, state: &HostState, files: Option<Files>) {
        if let (Some(semihosting), Some(saved), Some(files)) = (&mut self.semihosting, &state.semihosting, files) {
            semihosting.files = files;
            semihosting.command_line.clone_from(&saved.command_line);
            semihosting.has_read_command_line = saved.has_read_command_line;
            semihosting.errno = saved.errno;
            semihosting.reads_past_end = saved.reads_past_end;
        }
        // No snapshot is from after a script's start, or has a connection.
        self.scripts.end_all();
        self.network.close_all();
        self.console.load(&state.console);
        self.input.load(&state.input);
        for (port, &awaited) in self.ports.iter_mut().zip(&state.awaited_ports) {
            port.awaited = awaited;
        }
    }
}
