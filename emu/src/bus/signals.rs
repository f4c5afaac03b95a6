//! What devices and the core leave for the run loop: interrupt lines, requests, findings and events.

use std::collections::BTreeSet;

use crate::diagnostic::Diagnostic;
use crate::stop::Stop;

/// Findings past this many are dropped, so that a guest cannot fill the host's memory with them.
const MAX_DIAGNOSTICS: usize = 1000;

/// Something that observers may want to know. It is delivered before the next instruction runs.
#[derive(Clone, Debug)]
pub enum Event {
    Reset,
    /// The NPU starts a job now. Its results are already in memory.
    NpuJob(std::sync::Arc<npu_model::Job>),
    /// The core is at the first instruction of the handler.
    ExceptionEntered {
        number: u16,
        /// Where the stacked frame starts.
        frame: u32,
        /// No frame was pushed: the handler follows another at once.
        tail_chained: bool,
    },
    /// The handler of `number` returned, and the core is where the frame said.
    ExceptionReturned {
        number: u16,
    },
    /// The core slept for this many cycles, which end now.
    Slept {
        cycles: u64,
    },
    Cache(CacheEvent),
    /// The NPU's job has ended, or was cut short.
    NpuIdle,
    /// Semihosting has put an answer in memory.
    HostWrote {
        address: u32,
        length: u32,
    },
    /// The instruction at `pc` wrote an address to VTOR that has bits which the register lacks.
    MisalignedVectorTable {
        address: u32,
        pc: u32,
    },
}

/// What the firmware asked of the data cache. No cache is modelled, so only observers care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheEvent {
    /// CCR.DC changed.
    Enabled(bool),
    /// Maintenance of the 32-byte line that holds `address`.
    Line { address: u32, clean: bool, invalidate: bool },
    /// Maintenance of one of the 256 sets in one of the 4 ways.
    SetWay { set: u8, way: u8, clean: bool, invalidate: bool },
}

#[derive(Clone, Default)]
pub struct Signals {
    /// The run loop must look here before the next instruction.
    pub attention: bool,
    pub stop: Option<Stop>,
    pub reset_requested: bool,
    /// Changes of interrupt lines in order, by exception number (16 + IRQ; 2 is the NMI).
    pub line_changes: Vec<(u16, bool)>,
    pub diagnostics: Vec<Diagnostic>,
    /// The codes of findings that the user has silenced.
    pub allowed: Vec<String>,
    pub events: Vec<Event>,
    /// Whether anyone listens to events.
    pub observed: bool,
    /// Bit n is set if the IDAU calls the secure 256 MiB at `n << 28` non-secure callable.
    pub idau_callable: u16,
    /// What the timing adapters are set to, for the NPU's cycle estimate.
    pub memory_timing: npu_model::MemoryTiming,
    high_lines: BTreeSet<u16>,
}

impl Signals {
    pub fn set_irq(&mut self, irq: u16, level: bool) {
        self.set_line(irq.saturating_add(16), level);
    }

    pub fn set_nmi(&mut self, level: bool) {
        self.set_line(2, level);
    }

    fn set_line(&mut self, exception: u16, level: bool) {
        let changed = if level { self.high_lines.insert(exception) } else { self.high_lines.remove(&exception) };
        if changed {
            self.line_changes.push((exception, level));
            self.attention = true;
        }
    }

    /// Ends the run after the current instruction. The first reason stands.
    pub fn request_stop(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
        self.attention = true;
    }

    /// Takes a time limit or Ctrl-C that ended a semihosting call, which is then made again if the run goes on.
    pub fn take_cutoff(&mut self) -> Result<(), Stop> {
        self.stop.take_if(|stop| matches!(stop, Stop::Interrupted | Stop::Timeout)).map_or(Ok(()), Err)
    }

    pub fn request_reset(&mut self) {
        self.reset_requested = true;
        self.attention = true;
    }

    pub fn set_idau_callable(&mut self, blocks: u16) {
        self.idau_callable = blocks;
        self.attention = true;
    }

    pub fn is_allowed(&self, code: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == code)
    }

    /// Silences the findings with these codes, those already made too.
    pub fn allow(&mut self, codes: &[String]) {
        self.allowed.extend_from_slice(codes);
        self.diagnostics.retain(|finding| !codes.iter().any(|code| code == finding.code));
    }

    /// Records a finding once, at its highest severity.
    pub fn report(&mut self, diagnostic: Diagnostic) {
        let seen = |other: &&mut Diagnostic| other.code == diagnostic.code && other.message == diagnostic.message;
        if let Some(earlier) = self.diagnostics.iter_mut().find(seen) {
            earlier.severity = earlier.severity.max(diagnostic.severity);
        } else if self.diagnostics.len() < MAX_DIAGNOSTICS && !self.is_allowed(diagnostic.code) {
            self.diagnostics.push(diagnostic);
        }
    }

    pub fn emit(&mut self, event: Event) {
        if self.observed {
            self.events.push(event);
            self.attention = true;
        }
    }
}
