//! A GDB server. `protocol` speaks to GDB for any `Debuggee`; `aarch64` and `cortex_m` make a session one.

#[cfg(feature = "unicorn")]
mod aarch64;
mod cortex_m;
mod history;
mod monitor;
mod motion;
mod protocol;
mod registers;
mod socket;
mod threads;

use std::collections::BTreeSet;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::time::Duration;

use cortex_m::CortexMDebuggee;
use emu_base::Error;
use emu_base::finding::Finding;
use emu_machine::machine::{Limits, Observers, Stop};
use emu_session::Session;
use gdbstub::common::Signal;
use gdbstub::target::ext::breakpoints::WatchKind;
use threads::Threads;

/// How the server speaks to the user.
pub struct Messages<'a> {
    /// Is told where it listens.
    pub announce: &'a dyn Fn(SocketAddr),
    pub show: &'a dyn Fn(&Finding),
}

/// Lets GDB drive the session until it leaves. The session is then ready to run on alone, or to end at once.
pub fn debug(
    session: &mut Session,
    address: SocketAddr,
    limits: &Limits,
    observers: Observers,
    messages: Messages,
) -> Result<(), Error> {
    for finding in session.take_new_findings() {
        (messages.show)(&finding);
    }
    let serve = |debuggee: &mut dyn Debuggee| {
        serve(debuggee, address, limits, messages.announce)
            .map_err(|cause| Error::usage(format!("cannot serve GDB on {address}: {cause}"), "choose another port"))
    };
    #[cfg(feature = "unicorn")]
    if session.machine.core.aarch64().is_some() {
        return aarch64::debug(session, limits, messages.show, serve);
    }
    let mut debuggee = CortexMDebuggee::new(session, limits, observers, messages.show);
    let stop = serve(&mut debuggee)?;
    debuggee.release(stop);
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Client {
    #[default]
    Gdb,
    Lldb,
}

/// Where the debugger wants the program to stop.
#[derive(Default)]
struct Points {
    pub breakpoints: BTreeSet<u64>,
    pub watchpoints: Vec<(Range<u64>, WatchKind)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Motion {
    pub backwards: bool,
    pub single_step: bool,
}

/// Why the program is no longer moving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Halt {
    Stepped,
    Breakpoint,
    /// The access is still to come in the direction of travel: on Arm, GDB steps over it itself.
    Watchpoint(WatchKind, u64),
    Signal(Signal),
    StartOfHistory,
    Exited(u8),
    /// The debugger has sent something, usually a Ctrl-C.
    Called,
}

/// A machine, as the protocol needs it.
trait Debuggee {
    /// GDB's target description, which gives the registers and their order.
    fn description(&self, client: Client) -> String;

    fn registers(&self, client: Client) -> Vec<u8>;

    fn set_registers(&mut self, bytes: &[u8], client: Client);

    fn pc(&self) -> u64;

    fn threads(&self) -> Option<&dyn Threads> {
        None
    }

    /// Returns how many of the bytes could be read.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> usize;

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool;

    fn can_reverse(&self) -> bool;

    /// Moves until there is a reason to halt. `is_called` is to be asked many times a second.
    fn resume(&mut self, motion: Motion, points: &Points, is_called: &mut dyn FnMut() -> bool) -> Halt;

    /// Answers a `monitor` command.
    fn monitor(&mut self, command: &str) -> String;
}

/// Waits for GDB and serves it. Returns the reason if the run is to end here, and None if it is to go on alone.
fn serve(
    debuggee: &mut dyn Debuggee,
    address: SocketAddr,
    limits: &Limits,
    announce: impl FnOnce(SocketAddr),
) -> io::Result<Option<Stop>> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    announce(listener.local_addr()?);
    loop {
        match listener.accept() {
            Ok((stream, _)) => return protocol::converse(debuggee, stream, limits),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Err(_) if let Err(reason) = limits.cutoff.check() => return Ok(Some(reason.into())),
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Whether the run has ended in a state that the user may want to look at.
fn can_be_examined(stop: &Stop) -> bool {
    matches!(
        stop,
        Stop::Lockup | Stop::Asleep | Stop::Spinning | Stop::Resetting | Stop::Diagnosed | Stop::Unmodelled { .. }
    )
}
