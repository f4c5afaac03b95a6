//! A record of the host's answers, for running part of a program again.

use std::collections::BTreeMap;

/// The host's answer to one request. Most requests are output, whose answer is the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub value: i64,
    pub bytes: Vec<u8>,
}

impl From<i64> for Reply {
    fn from(value: i64) -> Self {
        Self { value, bytes: Vec::new() }
    }
}

/// Numbers the exchanges with the host. A snapshot of the machine holds only a position in it.
#[derive(Default)]
pub struct Journal {
    recording: bool,
    position: u64,
    /// How many exchanges really took place. The host's files and streams are always at this point.
    frontier: u64,
    replies: BTreeMap<u64, Reply>,
}

impl Journal {
    /// Keeps answers from now on.
    pub fn start_recording(&mut self) {
        self.recording = true;
    }

    pub(super) fn is_recording(&self) -> bool {
        self.recording
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes back to a [`Self::position`] since recording began. The guest must then do what it did before.
    pub fn rewind(&mut self, position: u64) {
        self.position = position.min(self.frontier);
    }

    /// Makes the next exchange a real one, for when a debugger has changed the guest's course.
    pub fn forget_future(&mut self) {
        self.replies.split_off(&self.position);
        self.frontier = self.position;
    }

    pub(super) fn replay(&mut self) -> Option<Reply> {
        (self.position < self.frontier).then(|| {
            self.position += 1;
            self.replies.get(&(self.position - 1)).cloned().unwrap_or_default()
        })
    }

    pub(super) fn record(&mut self, reply: Option<&Reply>) {
        if let Some(reply) = reply.filter(|reply| self.recording && **reply != Reply::default()) {
            self.replies.insert(self.position, reply.clone());
        }
        self.position += 1;
        self.frontier = self.position;
    }
}
