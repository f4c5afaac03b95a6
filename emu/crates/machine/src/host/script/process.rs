//! The Python process behind one script. A thread does all reading and writing, so that no wait is without end.

use std::io::{self, BufReader, BufWriter};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use emu_base::{Cutoff, CutoffReason};

use super::local::{LocalScript, ScriptLink};
use super::message::{self, Message};

const RUNNER: &str = include_str!("runner.py");
pub const USUAL_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long a call may go on after a time limit or Ctrl-C. One that ends in time leaves the machine whole.
const GRACE: Duration = Duration::from_secs(2);
/// How long a script's `atexit` handlers may take.
const TIME_TO_END: Duration = Duration::from_secs(5);

/// Why a script gave no answer.
pub enum Silence {
    /// `place` is the line at which it was last seen.
    CutOff {
        reason: CutoffReason,
        place: Option<String>,
    },
    Ended(Option<ExitStatus>),
}

pub struct Process {
    /// A local script has none.
    child: Option<Child>,
    /// Dropping them closes the pipes, which tells the script to end.
    channels: Option<(Sender<Message>, Receiver<Message>)>,
    /// When the present call first met the cutoff.
    cut_off_at: Option<Instant>,
    place: Option<String>,
}

impl Process {
    /// `arguments` are those of `runner.py` that follow the script's path.
    pub fn start(python: Option<&Path>, script: &Path, arguments: &[&str]) -> io::Result<Self> {
        let mut command = Command::new(python.unwrap_or(Path::new(USUAL_PYTHON)));
        if python.is_none() {
            // The FVP's callers point it at the FVP's own Python, which breaks any other.
            command.env_remove("PYTHONHOME");
        }
        command.arg("-c").arg(RUNNER).arg(script).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (to_script, from_script) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (request_sender, requests) = channel::bounded(1);
        let (answers, answer_receiver) = channel::bounded(1);
        thread::Builder::new().spawn(move || relay(to_script, from_script, &requests, &answers))?;
        Ok(Self {
            child: Some(child),
            channels: Some((request_sender, answer_receiver)),
            cut_off_at: None,
            place: None,
        })
    }

    pub fn start_local(script: Arc<dyn LocalScript>, clock_hz: u64) -> io::Result<Self> {
        let (requests, incoming) = channel::bounded(1);
        let (outgoing, answers) = channel::bounded(1);
        thread::Builder::new().spawn(move || script.serve(ScriptLink { incoming, outgoing, clock_hz }))?;
        Ok(Self { child: None, channels: Some((requests, answers)), cut_off_at: None, place: None })
    }

    pub fn begin_call(&mut self) {
        self.cut_off_at = None;
        self.place = None;
    }

    pub fn converse(&mut self, request: Message, cutoff: &Cutoff) -> Result<Message, Silence> {
        let Some((requests, answers)) = &self.channels else { return Err(Silence::Ended(None)) };
        // If the thread has gone, the wait below says so.
        requests.send(request).ok();
        loop {
            if let Err(reason) = cutoff.check()
                && self.cut_off_at.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                return Err(Silence::CutOff { reason, place: self.place.take() });
            }
            match answers.recv_timeout(CHECK_INTERVAL) {
                Ok(answer) if answer.name == "busy" => self.place = Some(answer.text()),
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Silence::Ended(self.end())),
            }
        }
    }

    /// Gives no status if the process had to be killed.
    fn end(&mut self) -> Option<ExitStatus> {
        self.channels = None;
        let child = self.child.as_mut()?;
        let asked = Instant::now();
        while asked.elapsed() < TIME_TO_END {
            match child.try_wait() {
                Ok(None) => thread::sleep(Duration::from_millis(2)),
                ended => return ended.ok().flatten(),
            }
        }
        child.kill().and_then(|()| child.wait()).ok();
        None
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Passes each request on, and all that the script says up to its answer back.
fn relay(
    to_script: ChildStdin,
    from_script: ChildStdout,
    requests: &Receiver<Message>,
    answers: &Sender<Message>,
) -> io::Result<()> {
    let mut to_script = BufWriter::new(to_script);
    let mut from_script = BufReader::new(from_script);
    message::skip_to_greeting(&mut from_script)?;
    for request in requests {
        request.write_to(&mut to_script)?;
        let mut is_busy = true;
        while is_busy {
            let answer = Message::read_from(&mut from_script)?;
            is_busy = answer.name == "busy";
            answers.send(answer).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
    }
    Ok(())
}
