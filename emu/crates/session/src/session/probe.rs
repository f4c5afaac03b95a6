//! Connects the debug probe, finds RTT's control block for it, and says when output has gone unread.

use emu_base::Error;
use emu_base::finding::{Code, Finding};
use emu_machine::bus::Bus;
use emu_machine::machine::{Core, Limits, Machine, Observer, Stop};
use emu_machine::rtt::{self, Ring};

use super::Session;
use crate::config::ProbeConfig;

/// SEGGER's name for the control block, which other implementations keep.
const CONTROL_BLOCK: &str = "_SEGGER_RTT";
/// Searches grow rarer as the run goes on, down to one in this many cycles.
const LONGEST_PAUSE: u64 = 1 << 24;

impl Session {
    pub(super) fn connect_probe(&mut self, ProbeConfig { itm, rtt }: ProbeConfig) -> Result<(), Error> {
        if !itm && !rtt {
            return Ok(());
        }
        let blocks = self.named_rtt_blocks();
        let Machine { core, bus, .. } = &mut self.machine;
        let Some(cpu) = core.cpu_mut() else {
            return Err(Error::usage("the ITM and RTT can be read only on a Cortex-M", "leave out --itm and --rtt"));
        };
        if itm && !cpu.config.itm {
            return Err(Error::usage("the core is configured without an ITM", "leave out --itm or cpu0.ITM=0"));
        }
        if itm {
            cpu.enable_itm(bus);
        }
        if rtt {
            for block in blocks {
                rtt::attach(bus, block);
            }
            if bus.host.probe.rtt_blocks.is_empty() {
                bus.host.probe.next_rtt_search = Some(0);
            }
        }
        Ok(())
    }

    /// One for each image that has the symbol.
    fn named_rtt_blocks(&self) -> Vec<u32> {
        let symbols = self.setup.images.iter().filter_map(|image| image.symbols().named(CONTROL_BLOCK));
        symbols.map(|symbol| symbol.address).collect()
    }

    /// Warnings about what RTT holds at the end of a run.
    pub(super) fn rtt_findings(&self, stop: &Stop) -> Vec<Finding> {
        let Bus { memory, host, .. } = &self.machine.bus;
        if stop.is_pause() || self.machine.core.cpu().is_none() {
            return Vec::new();
        }
        if host.probe.next_rtt_search.is_some() {
            let message = format!("RTT gave no output: there is no symbol {CONTROL_BLOCK}, and no ring in RAM has any");
            return vec![Finding::warning(Code::UnusedOption, message)];
        }
        let mut blocks = self.named_rtt_blocks();
        if blocks.is_empty() {
            blocks.extend(host.probe.rtt_blocks.first());
        }
        // A search costs too much for every good run.
        if blocks.is_empty() && !matches!(stop, Stop::Exit { .. }) {
            blocks.extend(rtt::search(memory));
        }
        let mut findings = Vec::new();
        for block in blocks {
            for channel in 0..rtt::MAX_CHANNELS {
                findings.extend(Ring::at(memory, block, channel).and_then(|ring| explain_unread(&ring, channel)));
            }
        }
        findings
    }
}

fn explain_unread(ring: &Ring, channel: u32) -> Option<Finding> {
    let bytes = ring.unread_bytes();
    let is_full = ring.holds_up_the_guest();
    // The other channels carry data for tools, which firmware writes whether or not one is there.
    if bytes == 0 || (channel != 0 && !is_full) {
        return None;
    }
    let message = format!("the firmware has written {bytes} bytes to RTT channel {channel}, and nothing reads them");
    let mut finding = Finding::warning(Code::UnreadOutput, message);
    if is_full {
        finding = finding.note("the ring is full, and the firmware is set to wait until it has room");
    }
    Some(finding.help(if channel == 0 { "add --rtt to see that output" } else { "--rtt reads only channel 0" }))
}

/// Attaches the probe if it still lacks a control block and RAM now has one. Returns whether it did.
fn search(bus: &mut Bus) -> bool {
    let Some(block) = bus.host.probe.next_rtt_search.and_then(|_| rtt::search(&bus.memory)) else { return false };
    bus.host.probe.next_rtt_search = None;
    rtt::attach(bus, block);
    rtt::drain(bus);
    true
}

struct Searcher;

impl Observer for Searcher {
    fn tick(&mut self, core: &Core, bus: &mut Bus) {
        let now = core.clock().cycles();
        if bus.host.probe.next_rtt_search.is_some_and(|due| due <= now) && !search(bus) {
            bus.host.probe.next_rtt_search = Some(now + (now / 4).min(LONGEST_PAUSE));
        }
    }
}

/// As [`Machine::run`], with the probe at work.
pub(super) fn run(machine: &mut Machine, limits: &Limits, observers: &mut [&mut dyn Observer]) -> Stop {
    // A snapshot may have been taken with nobody reading.
    machine.bus.host.cutoff = limits.cutoff.clone();
    rtt::drain(&mut machine.bus);
    if machine.bus.host.probe.next_rtt_search.is_none() {
        return machine.run(limits, observers);
    }
    let mut searcher = Searcher;
    let mut all: Vec<&mut dyn Observer> = vec![&mut searcher];
    all.extend(observers.iter_mut().map(|observer| &mut **observer as &mut dyn Observer));
    let stop = machine.run(limits, &mut all);
    if stop.is_pause() || !search(&mut machine.bus) {
        return stop;
    }
    machine.core.note_interference();
    match (stop, machine.bus.signals.stop.take()) {
        (Stop::Spinning | Stop::Asleep | Stop::Exit { code: 0, .. }, Some(asked)) => asked,
        // It may have been waiting for room in the ring.
        (Stop::Spinning | Stop::Asleep, None) => machine.run(limits, observers),
        (stop, _) => stop,
    }
}
