//! A Cortex-M machine at one moment, with all that it takes to make the machine again.
//!
//! `origin` is what no run changes, `State` what one does, and `file` their form on disk.

mod file;
mod origin;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use emu_base::finding::Finding;
use emu_base::{Error, ErrorKind};
use emu_machine::Clock;
use emu_machine::host::HostState;
use emu_machine::machine::MachineState;
pub(crate) use file::MAGIC;
pub(crate) use origin::Origin;
use serde::{Deserialize, Serialize};

use crate::Session;
use crate::config::{CommandLine, Config};
use crate::diagnose::ChecksState;

/// Copies share their contents.
#[derive(Clone)]
pub struct Snapshot {
    /// What messages call it.
    name: PathBuf,
    origin: Arc<Origin>,
    state: Arc<State>,
}

#[derive(Serialize, Deserialize)]
struct State {
    machine: MachineState,
    host: HostState,
    checks: ChecksState,
    findings: Vec<Finding>,
}

impl Snapshot {
    pub fn clock(&self) -> &Clock {
        self.state.machine.clock()
    }

    /// `problem` continues a sentence that starts with its name.
    fn error(&self, problem: impl fmt::Display) -> Error {
        Error::in_file(ErrorKind::Snapshot, &self.name, problem)
    }

    fn damaged(&self, problem: impl fmt::Display) -> Error {
        file::damaged(&self.name, problem)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} after {} instructions", self.name.display(), self.clock().instructions)
    }
}

impl Session {
    /// Fails if no snapshot can be taken of this kind of machine.
    pub fn check_can_snapshot(&self) -> Result<(), Error> {
        if self.machine.core.cpu().is_none() { Err(not_a_cortex_m()) } else { Ok(()) }
    }

    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        if self.has_lost_a_job() {
            let problem = "no snapshot can be taken, since an NPU job was cut off half done";
            return Err(Error::new(ErrorKind::Snapshot, problem));
        }
        if let Some(obstacle) = self.machine.bus.host.obstacle_to_saving() {
            let error = Error::new(ErrorKind::Snapshot, format!("no snapshot can be taken, since {obstacle}"));
            return Err(error.with_help("take it earlier, for instance at main"));
        }
        let state = State {
            machine: self.machine.save(None).ok_or_else(not_a_cortex_m)?,
            host: self.machine.bus.host.save(),
            checks: self.checks.save(),
            findings: self.findings().all().to_vec(),
        };
        Ok(Snapshot { name: "the snapshot".into(), origin: self.origin().clone(), state: state.into() })
    }

    /// Goes to a snapshot of this machine or of one like it. After a failure nothing has changed.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        match Arc::ptr_eq(self.origin(), &snapshot.origin) {
            true => self.load(snapshot)?,
            false => self.load_foreign(snapshot)?,
        }
        self.watch_exits();
        self.restart_past(snapshot);
        Ok(())
    }

    fn load_foreign(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        snapshot.check_suits(&self.setup)?;
        let present = self.machine.save(None);
        let loaded = self.load(snapshot);
        if let (Err(_), Some(present)) = (&loaded, present) {
            // The machine has just been in this state.
            self.machine.load(&present).ok();
        }
        loaded
    }

    /// For a machine that has just been built as the snapshot's was.
    pub(crate) fn start_from(&mut self, snapshot: &Snapshot, config: &Config) -> Result<(), Error> {
        let given_line = self.machine.bus.host.semihosting.as_ref().map(|host| host.command_line.clone());
        self.load(snapshot)?;
        self.origin = snapshot.origin.clone().into();

        let has_arguments = config.semihosting.as_ref().is_some_and(|config| match &config.command_line {
            CommandLine::Arguments(arguments) => !arguments.is_empty(),
            CommandLine::Whole(_) => true,
        });
        if has_arguments
            && let (Some(given_line), Some(semihosting)) = (given_line, &mut self.machine.bus.host.semihosting)
            && given_line != semihosting.command_line
        {
            if semihosting.has_read_command_line {
                let read = semihosting.command_line.escape_debug();
                let error =
                    snapshot.error(format_args!("was taken after the firmware had read its command line, `{read}`"));
                return Err(error.with_help("leave the arguments out, or take the snapshot again with the new ones"));
            }
            semihosting.command_line = given_line;
        }
        Ok(())
    }

    fn origin(&self) -> &Arc<Origin> {
        self.origin.get_or_init(|| Origin::of(&self.setup).into())
    }

    fn load(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        let State { machine, host, checks, .. } = &*snapshot.state;
        if host.has_semihosting() != self.machine.bus.host.semihosting.is_some() {
            let (state, help) = match host.has_semihosting() {
                true => ("on", "leave out --no-semihosting"),
                false => ("off", "add --no-semihosting"),
            };
            return Err(snapshot.error(format_args!("was taken with semihosting {state}")).with_help(help));
        }
        checks.check_saved(machine.clock()).map_err(|bad| snapshot.damaged(bad))?;
        // Files may have gone, which must leave the machine as it is.
        let files = self.machine.bus.host.reopen_files(host)?;
        self.load_machine(snapshot)?;
        self.machine.bus.host.load(host, files);
        Ok(())
    }

    /// Loads all but the host's share.
    pub(crate) fn load_machine(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        let State { machine, checks, findings, .. } = &*snapshot.state;
        self.machine.load(machine).map_err(|bad| snapshot.damaged(bad))?;
        self.checks.load(checks, &self.setup.firmware().following(&self.machine), &self.machine);
        self.machine.bus.signals.findings.replace(findings.iter().cloned());
        Ok(())
    }
}

fn not_a_cortex_m() -> Error {
    Error::new(ErrorKind::Snapshot, "snapshots are only of Cortex-M machines, and this one has an AArch64 core")
}
