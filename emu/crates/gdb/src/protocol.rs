//! GDB's remote protocol, through gdbstub. Registers are plain bytes here, so that it suits any core.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use emu_machine::machine::{Limits, Stop};
use gdbstub::arch::{Arch, Registers};
use gdbstub::conn::{Connection, ConnectionExt};
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{DisconnectReason, GdbStub, SingleThreadStopReason};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::reverse_exec::*;
use gdbstub::target::ext::base::singlethread::*;
use gdbstub::target::ext::breakpoints::*;
use gdbstub::target::ext::monitor_cmd::*;
use gdbstub::target::ext::target_description_xml_override::*;
use gdbstub::target::{Target, TargetError, TargetResult};

use super::{Debuggee, Halt, Motion, Points, Signal};

const PACKET_BYTES: usize = 16 << 10;
const MAX_WATCHPOINTS: usize = 256;

pub(super) fn converse(debuggee: &mut dyn Debuggee, stream: TcpStream, limits: &Limits) -> io::Result<Option<Stop>> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_millis(100)))?;
    let mut farewell = stream.try_clone()?;
    let wire = GdbSocket {
        input: BufReader::new(stream.try_clone()?),
        output: BufWriter::new(stream),
        limits: limits.clone(),
    };
    let stub = GdbStub::builder(wire).packet_buffer_size(PACKET_BYTES).build().map_err(io::Error::other)?;
    let mut server = Server { debuggee, points: Points::default(), motion: Motion::default() };
    Ok(match stub.run_blocking::<Server>(&mut server) {
        Ok(DisconnectReason::Kill) => {
            // GDB waits for an answer to vKill, which gdbstub gives only in extended mode.
            Write::write_all(&mut farewell, b"$OK#9a").and_then(|()| farewell.peek(&mut [0])).ok();
            Some(Stop::Interrupted)
        }
        Ok(_) => None,
        Err(error) => {
            tracing::info!("the connection to GDB has ended: {error}");
            limits.cutoff.check().err().map(Stop::from)
        }
    })
}

struct GdbSocket {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    limits: Limits,
}

impl GdbSocket {
    /// None if nothing has come yet.
    fn first_byte(&mut self) -> io::Result<Option<u8>> {
        match self.input.fill_buf() {
            Ok(bytes) => bytes.first().copied().map(Some).ok_or(ErrorKind::UnexpectedEof.into()),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

impl Connection for GdbSocket {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.output.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl ConnectionExt for GdbSocket {
    fn read(&mut self) -> io::Result<u8> {
        self.output.flush()?;
        while self.limits.cutoff.check().is_ok() {
            if let Some(byte) = self.first_byte()? {
                self.input.consume(1);
                return Ok(byte);
            }
        }
        Err(ErrorKind::TimedOut.into())
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        self.output.flush()?;
        self.input.get_ref().set_nonblocking(true)?;
        let byte = self.first_byte();
        self.input.get_ref().set_nonblocking(false).and(byte)
    }
}

enum AnyCore {}

impl Arch for AnyCore {
    type Usize = u64;
    type Registers = RegisterBytes;
    type BreakpointKind = usize;
    type RegId = ();
}

#[derive(Clone, Debug, Default, PartialEq)]
struct RegisterBytes(Vec<u8>);

impl Registers for RegisterBytes {
    type ProgramCounter = u64;

    /// gdbstub asks for it only for tracepoints, which are not offered.
    fn pc(&self) -> u64 {
        0
    }

    fn gdb_serialize(&self, mut write_byte: impl FnMut(Option<u8>)) {
        for &byte in &self.0 {
            write_byte(Some(byte));
        }
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.to_vec();
        Ok(())
    }
}

struct Server<'a> {
    debuggee: &'a mut dyn Debuggee,
    points: Points,
    motion: Motion,
}

impl Server<'_> {
    fn set_off(&mut self, backwards: bool, single_step: bool) -> Result<(), Infallible> {
        self.motion = Motion { backwards, single_step };
        Ok(())
    }
}

impl BlockingEventLoop for Server<'_> {
    type Target = Self;
    type Connection = GdbSocket;
    type StopReason = SingleThreadStopReason<u64>;

    fn wait_for_stop_reason(
        server: &mut Self,
        wire: &mut GdbSocket,
    ) -> Result<Event<Self::StopReason>, WaitForStopReasonError<Infallible, io::Error>> {
        let mut is_called = || !matches!(wire.peek(), Ok(None));
        let halt = if is_called() {
            Halt::Called
        } else {
            server.debuggee.resume(server.motion, &server.points, &mut is_called)
        };
        Ok(Event::TargetStopped(match halt {
            Halt::Called => return wire.read().map(Event::IncomingData).map_err(WaitForStopReasonError::Connection),
            Halt::Stepped => SingleThreadStopReason::DoneStep,
            Halt::Breakpoint => SingleThreadStopReason::SwBreak(()),
            Halt::Watchpoint(kind, addr) => SingleThreadStopReason::Watch { tid: (), kind, addr },
            Halt::Signal(signal) => SingleThreadStopReason::Signal(signal),
            Halt::StartOfHistory => SingleThreadStopReason::ReplayLog { tid: None, pos: ReplayLogPosition::Begin },
            Halt::Exited(status) => SingleThreadStopReason::Exited(status),
        }))
    }

    fn on_interrupt(_: &mut Self) -> Result<Option<Self::StopReason>, Infallible> {
        Ok(Some(SingleThreadStopReason::Signal(Signal::SIGINT)))
    }
}

impl Target for Server<'_> {
    type Arch = AnyCore;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, AnyCore, Infallible> {
        BaseOps::SingleThread(self)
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

impl SingleThreadBase for Server<'_> {
    fn read_registers(&mut self, registers: &mut RegisterBytes) -> TargetResult<(), Self> {
        registers.0 = self.debuggee.registers();
        Ok(())
    }

    fn write_registers(&mut self, registers: &RegisterBytes) -> TargetResult<(), Self> {
        let fits = registers.0.len() == self.debuggee.registers().len();
        fits.then(|| self.debuggee.set_registers(&registers.0)).ok_or(TargetError::NonFatal)
    }

    fn read_addrs(&mut self, address: u64, bytes: &mut [u8]) -> TargetResult<usize, Self> {
        Some(self.debuggee.read(address, bytes))
            .filter(|&count| count > 0 || bytes.is_empty())
            .ok_or(TargetError::NonFatal)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8]) -> TargetResult<(), Self> {
        if bytes.is_empty() || self.debuggee.write(address, bytes) { Ok(()) } else { Err(TargetError::NonFatal) }
    }

    fn support_resume(&mut self) -> Option<SingleThreadResumeOps<'_, Self>> {
        Some(self)
    }
}

/// Signals only tell GDB of faults, so one that it passes back is dropped.
impl SingleThreadResume for Server<'_> {
    fn resume(&mut self, _: Option<Signal>) -> Result<(), Infallible> {
        self.set_off(false, false)
    }

    fn support_single_step(&mut self) -> Option<SingleThreadSingleStepOps<'_, Self>> {
        Some(self)
    }

    fn support_reverse_step(&mut self) -> Option<ReverseStepOps<'_, (), Self>> {
        if self.debuggee.can_reverse() { Some(self) } else { None }
    }

    fn support_reverse_cont(&mut self) -> Option<ReverseContOps<'_, (), Self>> {
        if self.debuggee.can_reverse() { Some(self) } else { None }
    }
}

impl SingleThreadSingleStep for Server<'_> {
    fn step(&mut self, _: Option<Signal>) -> Result<(), Infallible> {
        self.set_off(false, true)
    }
}

impl ReverseStep<()> for Server<'_> {
    fn reverse_step(&mut self, (): ()) -> Result<(), Infallible> {
        self.set_off(true, true)
    }
}

impl ReverseCont<()> for Server<'_> {
    fn reverse_cont(&mut self) -> Result<(), Infallible> {
        self.set_off(true, false)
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
        let text = self.debuggee.description();
        let rest = usize::try_from(offset).ok().and_then(|offset| text.as_bytes().get(offset..)).unwrap_or_default();
        let count = rest.len().min(length).min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}
