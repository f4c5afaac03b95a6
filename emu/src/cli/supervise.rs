//! Keeps the user company during a run: shows findings as they come and progress on a terminal, and heeds Ctrl-C.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar};

use super::{Failure, terminal};
use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::diagnostic::{self, Diagnostic};
use crate::gdb;
use crate::machine::{Limits, Observer};
use crate::session::{Session, Verdict, status};
use crate::stop::Cutoff;

/// Progress shows once the firmware has been silent for this long.
const SILENCE: Duration = Duration::from_secs(1);

/// Ends a run on Ctrl-C, or once `timeout` has passed from now.
pub fn cutoff(timeout: Option<Duration>) -> Cutoff {
    Cutoff { wall_clock: timeout.and_then(|timeout| Instant::now().checked_add(timeout)), interrupt: Some(ctrl_c()) }
}

/// A flag that Ctrl-C sets. A second Ctrl-C ends the process at once.
fn ctrl_c() -> Arc<AtomicBool> {
    static PRESSED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
        let on_press = || {
            if PRESSED.swap(true, Ordering::Relaxed) {
                std::process::exit(status::INTERRUPTED.into());
            }
        };
        // Without the handler Ctrl-C still ends the process, only less tidily.
        ctrlc::set_handler(on_press).ok();
        Arc::default()
    });
    PRESSED.clone()
}

/// Lets GDB drive the session until it leaves. [`run`] then takes it to its end.
pub fn debug(
    session: &mut Session,
    address: SocketAddr,
    limits: &Limits,
    observers: &mut [&mut dyn Observer],
) -> Result<(), Failure> {
    session.machine.bus.signals.allow(&diagnostic::allowed_by_environment());
    session.findings_shown = session.machine.bus.signals.diagnostics.iter().map(terminal::say).count();
    let show = |finding: &Diagnostic| terminal::say(finding);
    let serve = |debuggee: &mut dyn gdb::Debuggee| {
        let announce = |address| terminal::say(format_args!("waiting for GDB on {address}"));
        gdb::serve(debuggee, address, limits, announce).map_err(|error| {
            Failure::new(format!("cannot serve GDB on {address}: {error}\n  help: choose another port"))
        })
    };
    #[cfg(feature = "unicorn")]
    if session.aarch64.is_some() {
        return gdb::aarch64::debug(session, limits, &show, serve);
    }
    let mut debuggee = gdb::CortexM::new(session, limits, observers, &show);
    let stop = serve(&mut debuggee)?;
    debuggee.release(stop);
    Ok(())
}

/// Runs a session to its end, and shows all its findings.
pub fn run(session: &mut Session, limits: &Limits, observers: &mut [&mut dyn Observer]) -> Verdict {
    run_and_judge(session, limits, observers, |_| {})
}

/// The same, but `judge` may change the verdict before it is shown.
pub fn run_and_judge(
    session: &mut Session,
    limits: &Limits,
    observers: &mut [&mut dyn Observer],
    judge: impl FnOnce(&mut Verdict),
) -> Verdict {
    session.machine.bus.signals.allow(&diagnostic::allowed_by_environment());
    let mut companion = Companion { findings_shown: session.findings_shown, ..Companion::new() };
    companion.show(&session.machine.bus.signals.diagnostics, false);
    let mut all: Vec<&mut dyn Observer> = observers.iter_mut().map(|observer| &mut **observer as _).collect();
    all.push(&mut companion);
    let stop = session.run(limits, &mut all);
    let mut verdict = session.verdict(stop);
    judge(&mut verdict);
    companion.bar.finish_and_clear();
    if !session.machine.bus.host.console.closed {
        companion.show(&verdict.diagnostics, session.machine.bus.host.console.is_mid_line());
    }
    let cpu = &session.machine.cpu;
    tracing::info!("stopped with {:?} after {} instructions and {} cycles", verdict.stop, cpu.instructions, cpu.now());
    verdict
}

struct Companion {
    findings_shown: usize,
    on_terminal: bool,
    bar: ProgressBar,
    silent_since: Instant,
}

impl Companion {
    fn new() -> Self {
        let on_terminal = io::stderr().is_terminal();
        Self { findings_shown: 0, on_terminal, bar: ProgressBar::hidden(), silent_since: Instant::now() }
    }

    fn show(&mut self, findings: &[Diagnostic], console_is_mid_line: bool) {
        let new = findings.get(self.findings_shown..).unwrap_or_default();
        for (index, finding) in new.iter().enumerate() {
            // The two streams often share a terminal or a log, where a message must start its own line.
            let break_line = if console_is_mid_line && index == 0 { "\n" } else { "" };
            self.bar.suspend(|| terminal::say(format_args!("{break_line}{finding}")));
        }
        self.findings_shown += new.len();
    }

    fn show_progress(&mut self, cpu: &Cpu, bus: &mut Bus) {
        if bus.host.console.before_next_write.is_none() {
            let bar = ProgressBar::new_spinner();
            (self.bar, self.silent_since) = (bar.clone(), Instant::now());
            let clear = move || {
                if !bar.message().is_empty() {
                    bar.finish_and_clear();
                }
            };
            bus.host.console.before_next_write = Some(Box::new(clear));
        } else if self.silent_since.elapsed() > SILENCE && !bus.host.console.is_mid_line() && !bus.host.awaits_input() {
            let seconds = cpu.now() as f64 / cpu.config.clock_hz as f64;
            self.bar.set_message(format!("{} instructions, {seconds:.1} s simulated", HumanCount(cpu.instructions)));
            self.bar.tick();
        }
    }
}

impl Observer for Companion {
    fn tick(&mut self, cpu: &Cpu, bus: &mut Bus) {
        if !bus.host.console.is_mid_line() {
            self.show(&bus.signals.diagnostics, false);
        }
        if self.on_terminal {
            self.show_progress(cpu, bus);
        }
    }
}
