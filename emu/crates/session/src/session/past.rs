//! What a session keeps so that its run can be repeated. The host's answers are in the machine's journal.

use std::ops::Range;

use emu_machine::Clock;
use emu_machine::machine::MachineState;

use super::Session;
use crate::{Config, Snapshot};

/// The most that is kept of the host's answers, and of what a library's caller writes to memory.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// All that it takes to come to the present again.
pub(super) struct Past {
    pub config: Config,
    /// It has since been taken to this snapshot.
    pub restored: Option<Snapshot>,
    /// The machine at power-on, if the configuration's files no longer give that.
    pub power_on: Option<MachineState>,
    pub acts: Vec<(Clock, Act)>,
    kept_bytes: usize,
    /// The host has done something that cannot be repeated.
    pub is_lost: bool,
}

impl Past {
    /// The instruction count from which it is known.
    pub fn start(&self) -> u64 {
        self.restored.as_ref().or(self.config.snapshot.as_ref()).map_or(0, |snapshot| snapshot.clock().instructions)
    }
}

/// What a library's caller has done between two runs.
pub(super) enum Act {
    Write(u32, Vec<u8>),
    /// The bytes are in the journal.
    Input,
}

impl Session {
    /// For a machine that has yet to run.
    pub(super) fn begin_past(&mut self, config: &Config) {
        // A pipe cannot be read again.
        let is_stream = |path: &std::path::Path| path.metadata().is_ok_and(|metadata| !metadata.is_file());
        let has_stream = config.audio_input.as_ref().is_some_and(|file| is_stream(&file.path));
        if config.replay.timeout.is_zero() || has_stream || self.machine.core.cpu().is_none() {
            return;
        }
        let power_on = config.otp_file.as_ref().and_then(|_| self.machine.save(None));
        self.past = Some(Past {
            config: config.clone(),
            restored: None,
            power_on,
            acts: Vec::new(),
            kept_bytes: 0,
            is_lost: false,
        });
        self.machine.bus.host.journal.record_afresh(MAX_KEPT_BYTES);
    }

    pub(crate) fn restart_past(&mut self, snapshot: &Snapshot) {
        let Some(past) = &mut self.past else { return };
        past.restored = Some(snapshot.clone());
        past.acts.clear();
        past.kept_bytes = 0;
        past.is_lost = false;
        self.machine.bus.host.journal.record_afresh(MAX_KEPT_BYTES);
    }

    pub(super) fn lose_past(&mut self) {
        if let Some(past) = &mut self.past {
            past.is_lost = true;
            past.acts.clear();
        }
    }

    pub(super) fn remember_input(&mut self) {
        self.remember(Act::Input, 0);
    }

    pub(super) fn remember_write(&mut self, written: &Range<u64>) {
        let length = (written.end - written.start) as usize;
        if self.past.as_ref().is_none_or(|past| past.is_lost) || length > MAX_KEPT_BYTES {
            return self.lose_past();
        }
        let mut bytes = vec![0; length];
        match self.machine.bus.memory.read(written.start as u32, &mut bytes) {
            Ok(()) => self.remember(Act::Write(written.start as u32, bytes), length),
            Err(_) => self.lose_past(),
        }
    }

    fn remember(&mut self, act: Act, bytes: usize) {
        let Some(past) = self.past.as_mut().filter(|past| !past.is_lost) else { return };
        past.acts.push((*self.machine.clock(), act));
        past.kept_bytes += bytes + size_of::<(Clock, Act)>();
        if past.kept_bytes > MAX_KEPT_BYTES {
            self.lose_past();
        }
    }
}
