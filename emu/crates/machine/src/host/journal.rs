//! A record of the host's answers, for running part of a program again.

use std::collections::BTreeMap;

/// About what an answer takes besides its bytes.
const BYTES_OF_AN_ENTRY: usize = 64;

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
    /// How many more bytes of answers are kept, if there is a limit. Once they do not fit, recording ends.
    room: Option<usize>,
    /// No exchange is a real one: what has no answer here fails.
    is_sealed: bool,
}

impl Journal {
    /// Keeps answers from now on.
    pub fn start_recording(&mut self) {
        self.recording = true;
        self.room = None;
    }

    /// Forgets all answers, and keeps those from now on as long as they fit in `bytes`.
    pub fn record_afresh(&mut self, bytes: usize) {
        *self = Self { recording: true, room: Some(bytes), ..Self::default() };
    }

    /// The answers since [`Self::record_afresh`], for another machine that must never reach the host.
    /// None if they did not fit.
    pub fn sealed_copy(&self) -> Option<Self> {
        let copy =
            || Self { frontier: self.frontier, replies: self.replies.clone(), is_sealed: true, ..Self::default() };
        self.recording.then(copy)
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.is_sealed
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
            self.keep(reply);
        }
        self.position += 1;
        self.frontier = self.position;
    }

    fn keep(&mut self, reply: &Reply) {
        if let Some(room) = self.room {
            self.room = room.checked_sub(reply.bytes.len() + BYTES_OF_AN_ENTRY);
            if self.room.is_none() {
                self.recording = false;
                self.replies.clear();
                return;
            }
        }
        self.replies.insert(self.position, reply.clone());
    }
}
