//! Serves `/dev/ethosu0` to an ordinary Linux program, as Arm's kernel driver would, from `npu-model`.
//!
//! A seccomp filter hands us the program's `open` calls and its `ioctl` calls of the driver's group. What they
//! return are real descriptors, so the kernel does `mmap`, `read`, `write`, `poll`, `dup` and `close` itself.

#![cfg(target_os = "linux")]

mod caller;
mod driver;
mod fit;
mod handle;
mod header;
mod inference;
mod interface;
mod network;
mod pmu;
mod seccomp;
mod worker;

use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use driver::Driver;
use emu_base::finding::Finding;
use emu_base::{Error, ErrorKind};
pub use interface::Interface;
use npu_model::{Job, MemoryTiming, Options, Variant};
use seccomp::Listener;
use worker::Worker;

pub struct Settings {
    pub interface: Interface,
    /// `None` runs each network on the NPU that it is compiled for.
    pub npu: Option<Variant>,
    /// `None` is the memory system that is typical of the NPU.
    pub memory: Option<MemoryTiming>,
    pub options: Options,
}

/// What the device tells its owner while the program runs.
pub enum DeviceEvent {
    Finding(Finding),
    Job(Variant, Box<Job>),
}

fn seccomp_error(cause: io::Error) -> Error {
    Error::usage(
        format!("the kernel will not pass a program's system calls to emu: {cause}"),
        "this needs seccomp user notification (Linux 5.9 or later, on x86-64 or AArch64), and no other user of it above emu",
    )
}

#[derive(Clone)]
struct Events(SyncSender<DeviceEvent>);

impl Events {
    fn send(&self, event: DeviceEvent) {
        // The receiver goes away only if its thread has panicked.
        self.0.send(event).ok();
    }

    fn report(&self, finding: Finding) {
        self.send(DeviceEvent::Finding(finding));
    }
}

/// Runs `command` until it and all that it started have ended, since they cannot open any file without us.
pub fn run(command: Command, settings: Settings, mut observe: impl FnMut(DeviceEvent)) -> Result<ExitStatus, Error> {
    let Settings { interface, npu, memory, options } = settings;
    let group = interface.group;
    let (send_listener, listener) = mpsc::channel();
    let (send_inference, inferences) = mpsc::channel();
    // Jobs can hold copies of all their outputs, so few may wait.
    let (events, received) = mpsc::sync_channel(2);
    let events = Events(events);
    let worker = Worker::new(options, memory, events.clone());
    thread::scope(|scope| {
        // A filter binds only the thread that installs it, and that thread's children.
        let program = scope.spawn(move || {
            send_listener.send(Listener::install(group).map_err(seccomp_error)?).ok();
            start_and_wait(command)
        });
        scope.spawn(|| worker.serve(inferences));
        let server = scope.spawn(move || match listener.recv() {
            Ok(listener) => Driver::new(interface, npu, events, send_inference).serve(&listener),
            Err(_) => Ok(()),
        });
        for event in received {
            observe(event);
        }
        joined(server).map_err(seccomp_error)?;
        joined(program)
    })
}

fn start_and_wait(mut command: Command) -> Result<ExitStatus, Error> {
    seccomp::end_with_this_thread(&mut command);
    let status = command.status();
    status.map_err(|cause| {
        Error::new(ErrorKind::Usage, format!("cannot start {}: {cause}", command.get_program().display()))
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Why a request fails: the driver's error number, and the words that it would write to the kernel's log.
#[derive(Debug)]
struct Refusal {
    errno: i32,
    reason: String,
}

type Served<T> = Result<T, Refusal>;

fn refuse<T>(errno: i32, reason: impl Into<String>) -> Served<T> {
    Err(Refusal { errno, reason: reason.into() })
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self { errno: error.raw_os_error().unwrap_or(libc::EIO), reason: error.to_string() }
    }
}
