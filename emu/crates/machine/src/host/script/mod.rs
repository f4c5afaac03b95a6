//! The Python scripts behind devices. Each is a child process of the user's own Python, started at its first call.

mod local;
mod message;
mod process;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use emu_base::finding::{Code, Finding};
use emu_base::table::printable;
use emu_base::{Cutoff, Error, ErrorKind};
pub use local::{LocalScript, ScriptLink};
pub use message::{MAX_TRANSFER_BYTES, Message};
use process::{Process, Silence, USUAL_PYTHON};

use super::Host;
use crate::machine::Stop;

/// The default lets no script run.
#[derive(Clone, Debug, Default)]
pub struct ScriptsConfig {
    /// Where Arm's scripts for VSI and VIO are.
    pub folder: Option<PathBuf>,
    /// An FVP's callers name it for all firmware, so it is missed only when one of its scripts is.
    pub folder_may_be_missing: bool,
    /// The scripts that a platform file names may run.
    pub allows_platform_scripts: bool,
    /// With none, the one on PATH.
    pub python: Option<PathBuf>,
    /// These take the place of the files with their names. They need no leave to run.
    pub local: BTreeMap<PathBuf, Arc<dyn LocalScript>>,
}

#[derive(Clone, Copy, Debug)]
pub struct ScriptId(usize);

#[derive(Default)]
pub struct Scripts {
    config: ScriptsConfig,
    list: Vec<Script>,
}

struct Script {
    /// As the user gave it.
    name: PathBuf,
    /// A program that uses the library may change its working directory before the script starts.
    path: PathBuf,
    /// `arm` or `device`, as `runner.py` takes it.
    kind: &'static str,
    clock_hz: u64,
    process: Option<Process>,
    /// A call has failed or was cut off, so the script and the firmware no longer agree.
    is_lost: bool,
}

impl Scripts {
    pub fn new(config: ScriptsConfig) -> Self {
        Self { config, list: Vec::new() }
    }

    /// Adds Arm's script for an interface such as `vsi0`. If there is none, the text says so.
    pub fn add_for_interface(&mut self, interface: &str, clock_hz: u64) -> Result<ScriptId, String> {
        let file = format!("arm_{interface}.py");
        let Some(folder) = &self.config.folder else { return Err(format!("no folder with its {file} was given")) };
        let path = folder.join(file);
        if !path.is_file() {
            return Err(format!("its script {} does not exist", path.display()));
        }
        Ok(self.add(&path, "arm", clock_hz))
    }

    /// Fails unless the script that a platform file names for `device` may run, and exists.
    pub fn check_platform_script(&self, device: &str, path: &Path) -> Result<(), Error> {
        if self.config.local.contains_key(path) {
            return Ok(());
        }
        let script = printable(&path.display().to_string());
        if !self.config.allows_platform_scripts {
            let problem = format!("the platform's device {device} would run the script {script}, which is not allowed");
            return Err(Error::usage(problem, "if you trust that file as you would a program, add --allow-scripts"));
        }
        if !path.is_file() {
            let problem = format!("the platform's device {device} needs the script {script}, which does not exist");
            let error = Error::new(ErrorKind::Platform, problem);
            return Err(error.with_help("a script's path starts at the platform file that names it"));
        }
        Ok(())
    }

    /// Call [`Self::check_platform_script`] first.
    pub(crate) fn add_platform_script(&mut self, path: &Path, clock_hz: u64) -> ScriptId {
        self.add(path, "device", clock_hz)
    }

    fn add(&mut self, name: &Path, kind: &'static str, clock_hz: u64) -> ScriptId {
        let path = std::path::absolute(name).unwrap_or_else(|_| name.to_owned());
        self.list.push(Script { name: name.to_owned(), path, kind, clock_hz, process: None, is_lost: false });
        ScriptId(self.list.len() - 1)
    }

    /// One that has begun to run, and so has state that no snapshot can hold.
    pub fn first_started(&self) -> Option<&Path> {
        let started = self.list.iter().find(|script| script.process.is_some() || script.is_lost)?;
        Some(&started.name)
    }

    pub fn has_lost_a_call(&self) -> bool {
        self.list.iter().any(|script| script.is_lost)
    }

    /// Each starts afresh at its next call.
    pub(super) fn end_all(&mut self) {
        for script in &mut self.list {
            script.process = None;
            script.is_lost = false;
        }
    }
}

impl Script {
    fn process(&mut self, config: &ScriptsConfig) -> Result<&mut Process, Error> {
        let python = config.python.as_deref();
        let name = self.name.display();
        if self.is_lost {
            return Err(Error::new(ErrorKind::Host, format!("{name} cannot go on, since a call to it did not end")));
        }
        let process = match self.process.take() {
            Some(process) => process,
            None if let Some(script) = config.local.get(&self.name) => {
                Process::start_local(script.clone(), self.clock_hz).map_err(|cause| {
                    Error::new(ErrorKind::Host, format!("cannot start a thread for {name}: {cause}"))
                })?
            }
            None => Process::start(python, &self.path, &[self.kind, &self.clock_hz.to_string()]).map_err(|cause| {
                let python = python.unwrap_or(Path::new(USUAL_PYTHON)).display();
                let error = Error::new(ErrorKind::Host, format!("cannot start {python} for {name}: {cause}"));
                error.with_help("install Python 3.8 or later, or name one in EMU_PYTHON")
            })?,
        };
        Ok(self.process.insert(process))
    }

    fn converse(
        &mut self,
        message: Message,
        config: &ScriptsConfig,
        cutoff: &Cutoff,
        findings: &mut Vec<Finding>,
    ) -> Result<Message, Stop> {
        let stop = match self.process(config)?.converse(message, cutoff) {
            Ok(answer) if answer.name != "failure" => return Ok(answer),
            Ok(failure) => script_failure(&failure.text()).into(),
            Err(Silence::Ended(status)) => {
                let how = status.map_or("stopped answering".to_owned(), |status| format!("ended early, with {status}"));
                Error::new(ErrorKind::Host, format!("the Python process of {} {how}", self.name.display())).into()
            }
            Err(Silence::CutOff { reason, place }) => {
                let place = printable(&place.unwrap_or_else(|| self.name.display().to_string()));
                findings.push(Finding::error(Code::ScriptStuck, format!("a script did not return: {place}")));
                reason.into()
            }
        };
        self.is_lost = true;
        Err(stop)
    }
}

/// The text may hold what the guest has sent, such as a file's name.
fn script_failure(text: &str) -> Error {
    const MAX_NOTES: usize = 20;
    let mut lines = text.lines().map(printable);
    let summary = lines.next().unwrap_or_default();
    Error::new(ErrorKind::Host, format!("a script failed: {summary}")).with_notes(lines.take(MAX_NOTES))
}

impl Host {
    /// Calls the function that `call` names. The answer is its result, or a request that it makes first.
    /// A script's first call must be to `init`.
    pub fn call_script(&mut self, id: ScriptId, mut call: Message, now: u64) -> Result<Message, Stop> {
        call.numbers.insert(0, now as i64);
        if let Some(process) = &mut self.scripts.list[id.0].process {
            process.begin_call();
        }
        self.answer_script(id, call)
    }

    /// Answers a script's request, and lets its call go on.
    pub fn answer_script(&mut self, ScriptId(index): ScriptId, message: Message) -> Result<Message, Stop> {
        self.exchange_value(|host| {
            let Scripts { config, list } = &mut host.scripts;
            list[index].converse(message, config, &host.cutoff, &mut host.findings)
        })
    }
}
