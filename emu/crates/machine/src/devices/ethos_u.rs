//! Puts the `npu-model` crate's Ethos-U on the bus. Its clock is the core's.

use std::ops::Range;
use std::sync::Arc;

use emu_base::finding::{Code, Finding, Severity};
use emu_models::outcome::{NpuTotals, stream_findings};
use npu_model::{Effect, FaultKind, Kernels, MemoryTiming, Npu, NpuState, Options, Port, Recording, Variant};
use serde::{Deserialize, Serialize};

use super::timing_adapter::PORT_TIMING;
use super::{DeviceModel, Wiring};
use crate::bus::{
    Attributes, BusError, Context, Device, Event, InterruptLine, Master, MasterPort, Stateful, Transaction, Width,
    WireChange,
};
use crate::machine::Stop;
use crate::{BadState, ensure};

const STATUS: u32 = 0x04;
const RUNNING: u32 = 1;
/// It tells a driver which NPU this is.
const CONFIG: u32 = 0x28;
/// The register that resets the NPU.
const RESET: u32 = 0x0C;
/// The security and privilege with which it was last reset, and so of its accesses.
const PROT: u32 = 0x24;
const PROT_PRIVILEGED: u32 = 1 << 0;
const PROT_NON_SECURE: u32 = 1 << 1;
/// The control registers end here. The PMU's counters, which lie above, change as time passes.
const CONTROL_END: u32 = 0x100;

pub struct EthosU {
    npu: Npu,
    line: InterruptLine,
    /// As the timing adapters have set it.
    memory_timing: MemoryTiming,
    /// The virtual time that the NPU has reached.
    time: u64,
    totals: NpuTotals,
    is_busy: bool,
    was_cut_off: bool,
    contact: Contact,
}

/// How far the firmware has gone with the NPU.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Contact {
    None,
    Identified,
    /// An older snapshot does not say, and so gives no ground for a finding.
    #[default]
    Written,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    npu: NpuState,
    memory_timing: MemoryTiming,
    time: u64,
    totals: NpuTotals,
    is_busy: bool,
    #[serde(default)]
    contact: Contact,
}

/// The NPU's addresses are wider than the bus's.
impl npu_model::Memory for MasterPort<'_> {
    fn read(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        self.read_burst(address.try_into().ok()?, length).ok()
    }

    fn write(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        self.write_burst(address.try_into().ok()?, length).ok()
    }

    fn read_and_write(&mut self, read: Range<u64>, write: Range<u64>) -> Option<(&[u8], &mut [u8])> {
        let burst =
            |range: Range<u64>| Some((range.start.try_into().ok()?, (range.end - range.start).try_into().ok()?));
        self.bursts(burst(read)?, burst(write)?).ok()
    }

    fn is_cancelled(&mut self) -> bool {
        self.check_cutoff().is_err()
    }
}

impl DeviceModel for EthosU {
    const NAME: &str = "ethos-u";
    const INTERRUPTS: &[&str] = &["irq"];
    type Options = ();

    fn new((): (), wiring: Wiring) -> Self {
        let variant = wiring.npu.expect("a platform with this device has a default NPU");
        Self {
            npu: Npu::new(variant, Options::default()),
            line: wiring.line("irq"),
            memory_timing: MemoryTiming::default(),
            time: 0,
            totals: NpuTotals::default(),
            is_busy: false,
            was_cut_off: false,
            contact: Contact::None,
        }
    }
}

impl EthosU {
    pub fn variant(&self) -> Variant {
        self.npu.variant()
    }

    pub fn totals(&self) -> NpuTotals {
        self.totals
    }

    /// Whether a job was left half done, after which the run cannot go on.
    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off
    }

    /// Whether the firmware has read which NPU this is, and has never written to it.
    pub fn was_only_identified(&self) -> bool {
        self.contact == Contact::Identified
    }

    /// Makes [`Event::NpuJob`] hold at least this much of each operation.
    pub fn record_at_least(&mut self, recording: Recording) {
        let options = self.npu.options_mut();
        options.recording = options.recording.max(recording);
    }

    /// Neither changes a result. 0 threads are one for each core.
    pub fn compute_with(&mut self, kernels: Kernels, threads: usize) {
        let options = self.npu.options_mut();
        options.kernels = kernels;
        options.threads = threads;
    }

    fn catch_up(&mut self, cx: &mut Context) {
        self.npu.advance(cx.now.saturating_sub(self.time));
        self.time = cx.now;
        if self.is_busy && self.npu.read_register(STATUS).is_some_and(|status| status & RUNNING == 0) {
            self.is_busy = false;
            cx.emit(Event::NpuIdle);
        }
        cx.set_line(self.line, self.npu.interrupt());
        cx.wake_at(self.npu.cycles_to_event().map(|cycles| cx.now.saturating_add(cycles)));
    }

    fn attributes(&self) -> Attributes {
        let prot = self.npu.read_register(PROT).unwrap_or(0);
        Attributes { master: Master::Npu, secure: prot & PROT_NON_SECURE == 0, privileged: prot & PROT_PRIVILEGED != 0 }
    }

    /// A fault is left for an observer to report, since it takes the firmware's names to explain one.
    fn start(&mut self, cx: &mut Context) {
        self.npu.options_mut().memory_timing = self.memory_timing;
        let mut port = cx.master_port(self.attributes());
        let job = self.npu.start(&mut port);
        let fault = job.fault.as_ref().map(|fault| fault.kind);
        if fault == Some(FaultKind::Cancelled) {
            self.was_cut_off = true;
            let stop = port.check_cutoff().err().map_or(Stop::Interrupted, Stop::from);
            return cx.request_stop(stop);
        }
        self.totals.add(&job);
        self.is_busy = true;
        tracing::debug!(target: "npu", stream = job.stream_address, estimated_cycles = job.cycles, "job started");
        for finding in stream_findings(&job) {
            if finding.severity == Severity::Error && !cx.is_allowed(finding.code) {
                cx.request_stop(Stop::Diagnosed);
            }
            cx.report(finding);
        }
        if fault == Some(FaultKind::Unsupported) {
            cx.request_stop(Stop::unmodelled("a feature of the NPU"));
        }
        cx.emit(Event::NpuJob(Arc::new(job)));
    }
}

fn warn_unmodelled(cx: &mut Context, message: String) {
    cx.report(Finding::warning(Code::UnmodelledRegister, format!("{}: {message}", cx.name())));
}

impl Device for EthosU {
    fn read(&mut self, transaction: Transaction, cx: &mut Context) -> Result<u32, BusError> {
        let offset = transaction.offset;
        if transaction.register() == CONFIG {
            self.contact = self.contact.max(Contact::Identified);
        }
        self.catch_up(cx);
        let word = self.npu.read_register(transaction.register()).unwrap_or_else(|| {
            warn_unmodelled(cx, format!("the register at offset {offset:#x} is not modelled, and reads as 0"));
            0
        });
        Ok(transaction.part_of(word))
    }

    fn write(&mut self, transaction: Transaction, value: u32, cx: &mut Context) -> Result<(), BusError> {
        let Transaction { offset, width, .. } = transaction;
        self.contact = Contact::Written;
        if width != Width::Word {
            warn_unmodelled(cx, format!("a write of less than a word to offset {offset:#x} is ignored"));
            return Ok(());
        }
        self.catch_up(cx);
        match self.npu.write_register(offset, value) {
            Effect::Start => self.start(cx),
            Effect::NoRegister => warn_unmodelled(cx, format!("a write to offset {offset:#x} is ignored")),
            Effect::UnmodelledEvent(event) => {
                warn_unmodelled(cx, format!("PMU event {event} is not modelled, and counts 0"))
            }
            _ => {}
        }
        self.catch_up(cx);
        Ok(())
    }

    fn peek(&self, offset: u32, now: u64) -> Option<u32> {
        let mut npu = self.npu.clone();
        npu.advance(now.saturating_sub(self.time));
        npu.read_register(offset)
    }

    fn reset(&mut self, cx: &mut Context) {
        self.npu.write_register(RESET, 0);
        self.was_cut_off = false;
        self.catch_up(cx);
    }

    fn wake(&mut self, cx: &mut Context) {
        self.catch_up(cx);
    }

    fn sense(&mut self, change: &WireChange, _cx: &mut Context) {
        match PORT_TIMING.value_in(change) {
            Some(&(Port::Sram, timing)) => self.memory_timing.sram = timing,
            Some(&(_, timing)) => self.memory_timing.external = timing,
            None => {}
        }
    }

    fn is_steady(&self, offset: u32) -> bool {
        offset < CONTROL_END
    }
}

impl Stateful for EthosU {
    type State = State;

    fn save(&self) -> State {
        let Self { memory_timing, time, totals, is_busy, contact, .. } = *self;
        State { npu: self.npu.save(), memory_timing, time, totals, is_busy, contact }
    }

    fn load(&mut self, state: State, now: u64) -> Result<(), BadState> {
        ensure(state.time <= now, "the time")?;
        self.npu.load(state.npu).map_err(|error| BadState(error.to_string()))?;
        self.memory_timing = state.memory_timing;
        self.time = state.time;
        self.totals = state.totals;
        self.is_busy = state.is_busy;
        self.contact = state.contact;
        self.was_cut_off = false;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::machine::{Fittings, Machine};
    use crate::platform::Platform;

    #[test]
    fn a_time_limit_ends_a_job_between_operations_and_is_no_fault_of_the_firmware() {
        const BASE: u32 = 0x4810_2000;
        const SRAM: u32 = 0x2100_0000;
        const QBASE: u32 = 0x10;
        const BASEP0: u32 = 0x80;
        const CMD: u32 = 0x08;
        const QSIZE: u32 = 0x20;
        // Copies 16 bytes from 0x40 to 0x50.
        const STREAM: [u32; 10] = [0x0130, 0x0131, 0x4030, 0x40, 0x4031, 0x50, 0x4032, 16, 0x0010, 0xFFFF_0000];
        for (wall_clock, stop, copied) in [(None, None, 7), (Some(Instant::now()), Some(Stop::Timeout), 0)] {
            let mut bus = Machine::build(&Platform::load("corstone300").unwrap(), Fittings::default()).unwrap().bus;
            bus.memory.write(SRAM, bytemuck::bytes_of(&STREAM)).unwrap();
            bus.memory.write(SRAM + 0x40, &[7, 0, 0, 0]).unwrap();
            bus.memory.write(SRAM + 0x50, &[0; 4]).unwrap();

            bus.host.cutoff.wall_clock = wall_clock;
            for (offset, value) in [(QBASE, SRAM), (BASEP0, SRAM), (QSIZE, 40), (CMD, 1)] {
                bus.write_device(BASE + offset, Width::Word, value, Attributes::DEBUGGER, 0).unwrap();
            }
            assert_eq!((bus.memory.read_u32(SRAM + 0x50), &bus.signals.stop), (Some(copied), &stop));
            assert_eq!(bus.signals.findings.all(), []);
        }
    }
}
