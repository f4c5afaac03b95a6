//! GDB's remote protocol, through gdbstub. Registers are plain bytes here, so that it suits any core.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, Write};
use std::net::TcpStream;
use std::rc::Rc;
use std::time::Duration;

use emu_machine::machine::{Limits, Stop};
use gdbstub::arch::{Arch, Registers};
use gdbstub::common::Tid;
use gdbstub::conn::ConnectionExt;
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{DisconnectReason, GdbStub, MultiThreadStopReason};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::*;
use gdbstub::target::ext::base::reverse_exec::*;
use gdbstub::target::ext::breakpoints::*;
use gdbstub::target::ext::monitor_cmd::*;
use gdbstub::target::ext::target_description_xml_override::*;
use gdbstub::target::ext::thread_extra_info::*;
use gdbstub::target::{Target, TargetError, TargetResult};

use super::socket::GdbSocket;
use super::threads::{BARE_CORE, SavedThread, ThreadNumbers};
use super::{Client, Debuggee, Halt, Motion, Points, Signal};

const PACKET_BYTES: usize = 16 << 10;
const MAX_WATCHPOINTS: usize = 256;

pub(super) fn converse(debuggee: &mut dyn Debuggee, stream: TcpStream, limits: &Limits) -> io::Result<Option<Stop>> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_millis(100)))?;
    let mut farewell = stream.try_clone()?;
    let wire = GdbSocket::new(stream, limits)?;
    let client = wire.client.clone();
    let stub = GdbStub::builder(wire).packet_buffer_size(PACKET_BYTES).build().map_err(io::Error::other)?;
    let mut server = Server {
        debuggee,
        client,
        points: Points::default(),
        motion: Motion::default(),
        numbers: ThreadNumbers::default(),
        halted: BARE_CORE,
        stepped: None,
        moves_alone: false,
    };
    server.halted = server.thread_on_core();
    Ok(match stub.run_blocking::<Server>(&mut server) {
        Ok(DisconnectReason::Kill) => {
            // GDB waits for an answer to vKill, which gdbstub gives only in extended mode.
            // LLDB waits to hear that the program has died.
            let answer: &[u8] = if server.client.get() == Client::Lldb { b"$X09#c1" } else { b"$OK#9a" };
            Write::write_all(&mut farewell, answer).and_then(|()| farewell.peek(&mut [0])).ok();
            Some(Stop::Interrupted)
        }
        Ok(_) => None,
        Err(error) => {
            tracing::info!("the connection to GDB has ended: {error}");
            limits.cutoff.check().err().map(Stop::from)
        }
    })
}

enum AnyCore {}

impl Arch for AnyCore {
    type Usize = u64;
    type Registers = RegisterBytes;
    type BreakpointKind = usize;
    type RegId = ();
}

#[derive(Clone, Debug, Default, PartialEq)]
struct RegisterBytes(Vec<Option<u8>>);

impl Registers for RegisterBytes {
    type ProgramCounter = u64;

    /// gdbstub asks for it only for tracepoints, which are not offered.
    fn pc(&self) -> u64 {
        0
    }

    fn gdb_serialize(&self, mut write_byte: impl FnMut(Option<u8>)) {
        for &byte in &self.0 {
            write_byte(byte);
        }
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.iter().copied().map(Some).collect();
        Ok(())
    }
}

struct Server<'a> {
    debuggee: &'a mut dyn Debuggee,
    client: Rc<Cell<Client>>,
    points: Points,
    motion: Motion,
    numbers: ThreadNumbers,
    /// The thread in whose name the last halt was reported.
    halted: Tid,
    /// The thread that is to take one step.
    stepped: Option<Tid>,
    /// The debugger expects to hear of no other thread, as when it steps over a breakpoint.
    moves_alone: bool,
}

impl Server<'_> {
    fn set_off(&mut self, backwards: bool, stepped: Option<Tid>) -> Result<(), Infallible> {
        self.motion = Motion { backwards, single_step: stepped.is_some() };
        self.stepped = stepped;
        Ok(())
    }

    fn thread_on_core(&mut self) -> Tid {
        let record = self.debuggee.threads().and_then(|threads| threads.on_core());
        record.map_or(BARE_CORE, |record| self.numbers.of(record))
    }

    fn saved(&self, thread: Tid) -> Option<SavedThread> {
        self.debuggee.threads()?.saved(self.numbers.record(thread)?, self.client.get())
    }

    /// A thread can take a step only once the kernel has given it the core.
    fn advance(&mut self, is_called: &mut dyn FnMut() -> bool) -> Halt {
        while let Some(thread) = self.stepped
            && !self.motion.backwards
            && !self.moves_alone
            && let Some(SavedThread { pc, .. }) = self.saved(thread)
        {
            let is_ours = self.points.breakpoints.insert(pc);
            let halt = self.debuggee.resume(Motion::default(), &self.points, is_called);
            if is_ours {
                self.points.breakpoints.remove(&pc);
            }
            if halt != Halt::Breakpoint || self.points.breakpoints.contains(&self.debuggee.pc()) {
                return halt;
            }
        }
        self.debuggee.resume(self.motion, &self.points, is_called)
    }

    fn note_halt(&mut self, halt: Halt) -> Tid {
        self.halted = match self.stepped {
            Some(thread) if halt == Halt::Stepped || self.moves_alone => thread,
            _ => self.thread_on_core(),
        };
        self.halted
    }
}

impl BlockingEventLoop for Server<'_> {
    type Target = Self;
    type Connection = GdbSocket;
    type StopReason = MultiThreadStopReason<u64>;

    fn wait_for_stop_reason(
        server: &mut Self,
        wire: &mut GdbSocket,
    ) -> Result<Event<Self::StopReason>, WaitForStopReasonError<Infallible, io::Error>> {
        let mut is_called = || !matches!(wire.peek(), Ok(None));
        let halt = if is_called() { Halt::Called } else { server.advance(&mut is_called) };
        let tid = server.note_halt(halt);
        Ok(Event::TargetStopped(match halt {
            Halt::Called => return wire.read().map(Event::IncomingData).map_err(WaitForStopReasonError::Connection),
            Halt::Stepped => MultiThreadStopReason::SignalWithThread { tid, signal: Signal::SIGTRAP },
            Halt::Breakpoint => MultiThreadStopReason::SwBreak(tid),
            Halt::Watchpoint(kind, addr) => MultiThreadStopReason::Watch { tid, kind, addr },
            Halt::Signal(signal) => MultiThreadStopReason::SignalWithThread { tid, signal },
            Halt::StartOfHistory => MultiThreadStopReason::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::Begin },
            Halt::Exited(status) => MultiThreadStopReason::Exited(status),
        }))
    }

    fn on_interrupt(server: &mut Self) -> Result<Option<Self::StopReason>, Infallible> {
        Ok(Some(MultiThreadStopReason::SignalWithThread { tid: server.halted, signal: Signal::SIGINT }))
    }
}

impl Target for Server<'_> {
    type Arch = AnyCore;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, AnyCore, Infallible> {
        BaseOps::MultiThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_monitor_cmd(&mut self) -> Option<MonitorCmdOps<'_, Self>> {
        Some(self)
    }

    fn support_target_description_xml_override(&mut self) -> Option<TargetDescriptionXmlOverrideOps<'_, Self>> {
        Some(self)
    }
}

impl MultiThreadBase for Server<'_> {
    fn read_registers(&mut self, registers: &mut RegisterBytes, thread: Tid) -> TargetResult<(), Self> {
        registers.0 = match self.saved(thread) {
            Some(saved) => saved.registers,
            None => self.debuggee.registers(self.client.get()).into_iter().map(Some).collect(),
        };
        Ok(())
    }

    /// Only the core's registers can be changed.
    fn write_registers(&mut self, registers: &RegisterBytes, thread: Tid) -> TargetResult<(), Self> {
        let bytes: Vec<u8> = registers.0.iter().flatten().copied().collect();
        if self.saved(thread).is_some() || bytes.len() != self.debuggee.registers(self.client.get()).len() {
            return Err(TargetError::NonFatal);
        }
        self.debuggee.set_registers(&bytes, self.client.get());
        Ok(())
    }

    fn read_addrs(&mut self, address: u64, bytes: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        Some(self.debuggee.read(address, bytes))
            .filter(|&count| count > 0 || bytes.is_empty())
            .ok_or(TargetError::NonFatal)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8], _: Tid) -> TargetResult<(), Self> {
        if bytes.is_empty() || self.debuggee.write(address, bytes) { Ok(()) } else { Err(TargetError::NonFatal) }
    }

    /// gdbstub takes the first for the one that has halted.
    fn list_active_threads(&mut self, list: &mut dyn FnMut(Tid)) -> Result<(), Infallible> {
        let mut all = vec![self.halted, self.thread_on_core()];
        for record in self.debuggee.threads().map(|threads| threads.all()).unwrap_or_default() {
            all.push(self.numbers.of(record));
        }
        for (index, &thread) in all.iter().enumerate() {
            if !all[..index].contains(&thread) {
                list(thread);
            }
        }
        Ok(())
    }

    fn support_resume(&mut self) -> Option<MultiThreadResumeOps<'_, Self>> {
        Some(self)
    }

    fn support_thread_extra_info(&mut self) -> Option<ThreadExtraInfoOps<'_, Self>> {
        Some(self)
    }
}

impl ThreadExtraInfo for Server<'_> {
    fn thread_extra_info(&self, thread: Tid, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let known = self.debuggee.threads().zip(self.numbers.record(thread));
        let text = known.and_then(|(threads, record)| threads.describe(record)).unwrap_or_else(|| "the core".into());
        let count = text.len().min(buffer.len());
        buffer[..count].copy_from_slice(&text.as_bytes()[..count]);
        Ok(count)
    }
}

/// The kernel chooses which thread runs. Signals only tell GDB of faults, so one that it passes back is dropped.
impl MultiThreadResume for Server<'_> {
    fn resume(&mut self) -> Result<(), Infallible> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), Infallible> {
        self.moves_alone = false;
        self.set_off(false, None)
    }

    fn set_resume_action_continue(&mut self, _: Tid, _: Option<Signal>) -> Result<(), Infallible> {
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<MultiThreadSingleStepOps<'_, Self>> {
        Some(self)
    }

    fn support_scheduler_locking(&mut self) -> Option<MultiThreadSchedulerLockingOps<'_, Self>> {
        Some(self)
    }

    fn support_reverse_step(&mut self) -> Option<ReverseStepOps<'_, Tid, Self>> {
        if self.debuggee.can_reverse() { Some(self) } else { None }
    }

    fn support_reverse_cont(&mut self) -> Option<ReverseContOps<'_, Tid, Self>> {
        if self.debuggee.can_reverse() { Some(self) } else { None }
    }
}

impl MultiThreadSingleStep for Server<'_> {
    fn set_resume_action_step(&mut self, thread: Tid, _: Option<Signal>) -> Result<(), Infallible> {
        self.set_off(false, Some(thread))
    }
}

impl MultiThreadSchedulerLocking for Server<'_> {
    fn set_resume_action_scheduler_lock(&mut self) -> Result<(), Infallible> {
        self.moves_alone = true;
        Ok(())
    }
}

impl ReverseStep<Tid> for Server<'_> {
    fn reverse_step(&mut self, thread: Tid) -> Result<(), Infallible> {
        self.set_off(true, Some(thread))
    }
}

impl ReverseCont<Tid> for Server<'_> {
    fn reverse_cont(&mut self) -> Result<(), Infallible> {
        self.set_off(true, None)
    }
}

impl Breakpoints for Server<'_> {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_breakpoint(&mut self) -> Option<HwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

impl SwBreakpoint for Server<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.points.breakpoints.insert(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.points.breakpoints.remove(&address);
        Ok(true)
    }
}

/// Neither kind changes the guest's memory, so they are the same.
impl HwBreakpoint for Server<'_> {
    fn add_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.add_sw_breakpoint(address, kind)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.remove_sw_breakpoint(address, kind)
    }
}

impl HwWatchpoint for Server<'_> {
    fn add_hw_watchpoint(&mut self, address: u64, length: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        let has_room = self.points.watchpoints.len() < MAX_WATCHPOINTS;
        if has_room {
            self.points.watchpoints.push((address..address.saturating_add(length), kind));
        }
        Ok(has_room)
    }

    fn remove_hw_watchpoint(&mut self, address: u64, length: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        let all = &mut self.points.watchpoints;
        let index = all.iter().position(|point| *point == (address..address.saturating_add(length), kind));
        Ok(index.map(|index| all.remove(index)).is_some())
    }
}

impl MonitorCmd for Server<'_> {
    fn handle_monitor_cmd(&mut self, command: &[u8], mut out: ConsoleOutput<'_>) -> Result<(), Infallible> {
        for line in self.debuggee.monitor(&String::from_utf8_lossy(command)).lines() {
            outputln!(out, "{line}");
            out.flush();
        }
        Ok(())
    }
}

impl TargetDescriptionXmlOverride for Server<'_> {
    fn target_description_xml(
        &self,
        _: &[u8],
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let text = self.debuggee.description(self.client.get());
        let rest = usize::try_from(offset).ok().and_then(|offset| text.as_bytes().get(offset..)).unwrap_or_default();
        let count = rest.len().min(length).min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}
