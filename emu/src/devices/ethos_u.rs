//! Puts the `npu-model` crate's Ethos-U on the bus. Its clock is the core's.

use std::ops::Range;
use std::sync::Arc;

use npu_model::{Effect, Fault, FaultKind, Npu, Options, Variant};

use crate::bus::{BusError, Context, Device, Event, Memory, Width};
use crate::diagnostic::Diagnostic;
use crate::host::Host;
use crate::npu_outcome::{NpuTotals, fault_diagnostic, hazard_diagnostic};
use crate::stop::{Cutoff, Stop};

const STATUS: u32 = 0x04;
const RUNNING: u32 = 1;
/// The register that resets the NPU.
const RESET: u32 = 0x0C;
/// The control registers end here. The PMU's counters, which lie above, change as time passes.
const CONTROL_END: u32 = 0x100;

#[derive(Clone)]
pub struct EthosU {
    npu: Npu,
    irq: u16,
    /// The virtual time that the NPU has reached.
    time: u64,
    totals: NpuTotals,
    is_busy: bool,
    was_cut_off: bool,
}

/// The RAM that is wired to the NPU's ports.
struct Reachable<'a> {
    memory: &'a mut Memory,
    cutoff: &'a Cutoff,
}

impl Reachable<'_> {
    fn allow(&self, address: u64, write: bool) -> Option<u32> {
        let address = u32::try_from(address).ok()?;
        let spec = self.memory.spec(self.memory.locate(address)?.ram);
        (spec.npu_reachable && !(write && spec.read_only)).then_some(address)
    }
}

impl npu_model::Memory for Reachable<'_> {
    fn read(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        self.memory.slice(self.allow(address, false)?, length)
    }

    fn write(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        self.memory.slice_mut(self.allow(address, true)?, length)
    }

    fn read_and_write(&mut self, read: Range<u64>, write: Range<u64>) -> Option<(&[u8], &mut [u8])> {
        let allowed = |range: Range<u64>, write| {
            Some((self.allow(range.start, write)?, (range.end - range.start).try_into().ok()?))
        };
        self.memory.slice_pair(allowed(read, false)?, allowed(write, true)?)
    }

    fn is_cancelled(&mut self) -> bool {
        self.cutoff.reached().is_some()
    }
}

impl EthosU {
    pub fn new(variant: Variant, irq: u16, options: Options) -> Self {
        Self {
            npu: Npu::new(variant, options),
            irq,
            time: 0,
            totals: NpuTotals::default(),
            is_busy: false,
            was_cut_off: false,
        }
    }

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

    /// Observers that want operations in [`Event::NpuJob`] raise the recording level here.
    pub fn options_mut(&mut self) -> &mut Options {
        self.npu.options_mut()
    }

    fn catch_up(&mut self, cx: &mut Context) {
        self.npu.advance(cx.now.saturating_sub(self.time));
        self.time = cx.now;
        if self.is_busy && self.npu.read_register(STATUS).is_some_and(|status| status & RUNNING == 0) {
            self.is_busy = false;
            cx.signals.emit(Event::NpuIdle);
        }
        cx.signals.set_irq(self.irq, self.npu.interrupt());
        cx.wake_at(self.npu.cycles_to_event().map(|cycles| cx.now.saturating_add(cycles)));
    }

    fn start(&mut self, cx: &mut Context) {
        self.npu.options_mut().memory_timing = cx.signals.memory_timing;
        let job = self.npu.start(&mut Reachable { memory: cx.memory, cutoff: &cx.host.cutoff });
        if job.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Cancelled) {
            self.was_cut_off = true;
            return cx.signals.request_stop(cx.host.cutoff.reached().unwrap_or(Stop::Interrupted));
        }
        self.totals.add(&job);
        self.is_busy = true;
        tracing::debug!(target: "npu", stream = job.stream_address, estimated_cycles = job.cycles, "job started");
        job.hazards.iter().for_each(|hazard| cx.signals.report(hazard_diagnostic(hazard)));
        if let Some(fault) = &job.fault {
            cx.signals.report(explain_address(fault_diagnostic(fault), fault, cx.memory));
            if fault.kind == FaultKind::Unsupported {
                cx.signals.request_stop(Stop::Unmodelled("a feature of the NPU".into()));
            }
        }
        cx.signals.emit(Event::NpuJob(Arc::new(job)));
    }
}

/// Says what lies at the address of a bus error.
fn explain_address(diagnostic: Diagnostic, fault: &Fault, memory: &Memory) -> Diagnostic {
    let (FaultKind::Bus, Some(address)) = (fault.kind, fault.address) else { return diagnostic };
    let ram = u32::try_from(address).ok().and_then(|address| memory.locate(address));
    diagnostic.note(match ram.map(|location| memory.spec(location.ram)) {
        None => format!("{address:#x} is in no memory"),
        Some(spec) if !spec.npu_reachable => {
            format!("{address:#x} is in `{}`, which is not wired to the NPU", spec.name)
        }
        Some(spec) if spec.read_only => format!("{address:#x} is in `{}`, which is read-only", spec.name),
        Some(spec) => format!("the access starts in `{}`, which has {} bytes", spec.name, spec.size),
    })
}

fn warn_unmodelled(cx: &mut Context, message: String) {
    cx.signals.report(Diagnostic::warning("unmodelled-register", format!("{}: {message}", cx.name)));
}

impl Device for EthosU {
    fn read(&mut self, offset: u32, width: Width, cx: &mut Context) -> Result<u32, BusError> {
        self.catch_up(cx);
        let word = self.npu.read_register(offset & !3).unwrap_or_else(|| {
            warn_unmodelled(cx, format!("the register at offset {offset:#x} is not modelled, and reads as 0"));
            0
        });
        Ok(word >> (8 * (offset & 3)) & width.mask())
    }

    fn write(&mut self, offset: u32, width: Width, value: u32, cx: &mut Context) -> Result<(), BusError> {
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
        self.catch_up(cx);
    }

    fn wake(&mut self, cx: &mut Context) {
        self.catch_up(cx);
    }

    fn is_steady(&self, offset: u32, _host: &Host) -> bool {
        offset < CONTROL_END
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::bus::{Bus, RamSpec, Span};

    #[test]
    fn a_time_limit_ends_a_job_between_operations_and_is_no_fault_of_the_firmware() {
        const BASE: u32 = 0x4000_0000;
        const CMD: u32 = 0x08;
        const QSIZE: u32 = 0x20;
        // Copies four bytes from 0x40 to 0x50.
        const STREAM: [u32; 8] = [0x4030, 0x40, 0x4031, 0x50, 0x4032, 4, 0x0010, 0xFFFF_0000];
        for (wall_clock, stop, copied) in [(None, None, 7), (Some(Instant::now()), Some(Stop::Timeout), 0)] {
            let mut bus = Bus::default();
            let spec = RamSpec { name: "ram".into(), size: 4096, fill: [0; 2], npu_reachable: true, read_only: false };
            let ram = bus.memory.add_ram(spec);
            bus.memory.map_ram(ram, 0).unwrap();
            bus.memory.write(0, bytemuck::bytes_of(&STREAM)).unwrap();
            bus.memory.write(0x40, &[7]).unwrap();
            let npu = bus.add_device("npu", Box::new(EthosU::new("u55-128".parse().unwrap(), 0, Options::default())));
            bus.map_device(npu, Span { first: BASE, last: BASE + 0xFFF }, 0);
            bus.host.cutoff.wall_clock = wall_clock;
            for (offset, value) in [(QSIZE, 32), (CMD, 1)] {
                bus.write_device(BASE + offset, Width::Word, value, 0).unwrap();
            }
            assert_eq!((bus.memory.read_u32(0x50), &bus.signals.stop), (Some(copied), &stop));
            assert_eq!(bus.signals.diagnostics, []);
        }
    }
}
