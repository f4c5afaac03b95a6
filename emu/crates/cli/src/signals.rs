//! Ctrl-C, SIGTERM and SIGHUP. The first ends the work in good order, with its report; a later one ends the process.

#![cfg_attr(unix, allow(unsafe_code))]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use emu_base::status::{self, SIGINT};
use emu_base::{Cutoff, waiting};

/// Signals this close together are one request. `timeout` sends its own twice, and so does a shell that hangs up.
const SAME_REQUEST: Duration = Duration::from_millis(300);

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    // Without the handlers a signal still ends the process, only less tidily.
    listen().ok();
    Arc::default()
});

/// A flag that a signal sets.
pub fn flag() -> Arc<AtomicBool> {
    IS_INTERRUPTED.clone()
}

/// From now on a signal, or the end of `timeout`, ends the work and any wait for a pipe.
pub fn heed(timeout: Option<Duration>) -> Cutoff {
    let cutoff = Cutoff::new(timeout, flag());
    waiting::end_at(cutoff.clone());
    cutoff
}

fn interrupt(signal: u8) {
    static FIRST: OnceLock<Instant> = OnceLock::new();
    if FIRST.get_or_init(Instant::now).elapsed() > SAME_REQUEST {
        std::process::exit(128 + i32::from(signal));
    }
    if !IS_INTERRUPTED.load(Ordering::Acquire) {
        status::note_signal(signal);
        IS_INTERRUPTED.store(true, Ordering::Release);
    }
}

/// Windows tells of Ctrl-C and Ctrl-Break alike.
#[cfg(windows)]
fn listen() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| interrupt(SIGINT))
}

#[cfg(unix)]
fn listen() -> std::io::Result<()> {
    use libc::{SIGHUP, SIGTERM};

    // `nohup` has asked that a hang-up be ignored.
    let wanted = [SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)).chain([SIGINT.into()]);
    let mut signals = signal_hook::iterator::Signals::new([0; 0])?;
    let handle = signals.handle();
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            receive(signal as u8);
        }
    })?;
    // Only now is there a thread to hear of them.
    for signal in wanted {
        handle.add_signal(signal)?;
    }
    Ok(())
}

#[cfg(unix)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut old) == 0 && old.sa_sigaction == libc::SIG_IGN
    }
}

/// The process ID of a program of the host's that we run.
#[cfg(unix)]
static PROGRAM: OnceLock<u32> = OnceLock::new();

#[cfg(unix)]
fn receive(signal: u8) {
    match PROGRAM.get() {
        None => interrupt(signal),
        // The terminal sends Ctrl-C to the program too, which decides what it means. It may be a debugger.
        Some(_) if signal == SIGINT => {}
        Some(&program) => {
            interrupt(signal);
            send(signal, program);
        }
    }
}

/// Leaves it to the program to end on a signal, and so to end the run.
#[cfg(target_os = "linux")]
pub fn pass_on_to(program: u32) {
    PROGRAM.set(program).ok();
    if IS_INTERRUPTED.load(Ordering::Acquire) {
        send(status::interrupted() - 128, program);
    }
}

#[cfg(unix)]
fn send(signal: u8, program: u32) {
    // SAFETY: it takes only numbers.
    unsafe { libc::kill(program as libc::pid_t, signal.into()) };
}
