//! A script that is part of the program that uses the library. It speaks as `runner.py` does, from a thread.

use std::fmt;
use std::panic::RefUnwindSafe;

use crossbeam::channel::{Receiver, Sender};

use super::Message;

pub trait LocalScript: fmt::Debug + Send + Sync + RefUnwindSafe {
    /// Answers calls until there are no more.
    fn serve(&self, link: ScriptLink);
}

/// The script's end of a conversation.
#[derive(Clone, Debug)]
pub struct ScriptLink {
    pub(super) incoming: Receiver<Message>,
    pub(super) outgoing: Sender<Message>,
    pub clock_hz: u64,
}

impl ScriptLink {
    /// The next call, or the answer to a request. There is none once the machine has gone.
    pub fn receive(&self) -> Option<Message> {
        self.incoming.recv().ok()
    }

    pub fn send(&self, message: Message) {
        // If the machine has gone, the next `receive` says so.
        self.outgoing.send(message).ok();
    }
}
