//! The host's end of a debug probe, which brings the ITM's port 0 and RTT's channel 0 to the console.

use super::{Host, Reply};
use crate::devices::{ShutdownDetector, ShutdownRules};
use crate::machine::Stop;

/// The default reads nothing.
pub struct DebugProbe {
    pub reads_itm: bool,
    /// The RTT control blocks that it reads, each in every alias of its memory.
    pub rtt_blocks: Vec<u32>,
    /// The cycle from which it searches memory for a control block, if it does.
    pub next_rtt_search: Option<u64>,
    shutdown: ShutdownDetector,
}

impl DebugProbe {
    /// Each of `exit_texts` ends the run, as it would on a UART. Every other byte is data.
    pub fn new(reads_itm: bool, exit_texts: Vec<String>) -> Self {
        let shutdown = ShutdownDetector::new(ShutdownRules { on_eot: false, tags: exit_texts });
        Self { reads_itm, rtt_blocks: Vec::new(), next_rtt_search: None, shutdown }
    }
}

impl Default for DebugProbe {
    fn default() -> Self {
        Self::new(false, Vec::new())
    }
}

impl Host {
    /// Shows what the probe has read.
    pub fn print_from_probe(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        let print = |host: &mut Host| {
            let (shown, exit) = host.probe.shutdown.take_exit_in(bytes);
            match (host.print(shown), exit) {
                (Ok(()) | Err(Stop::Paused), Some(exit)) => Err(exit),
                (printed, _) => printed.map(|()| Reply::default()),
            }
        };
        self.exchange(print).map(drop)
    }
}
