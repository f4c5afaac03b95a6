//! How an operation's blocks pass through the NPU, and how the next operation follows them.
//!
//! There are three stages: the fetch of input, the MAC array and the output unit. Each serves one operation at a time,
//! so the start of one operation overlaps the end of the one before, as far as `BLOCKDEP` allows.

/// One stage's part in an operation, in cycles.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    /// How long it waits for its first input, weights or scales.
    pub latency: f64,
    pub busy: f64,
}

/// How an operation is cut up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub blocks: f64,
    /// For each block, one for each slice of the input's depth and each part of the kernel.
    pub fetches: f64,
    /// The parts of the whole that the first and the last block are.
    pub first_share: f64,
    pub last_share: f64,
}

impl Cut {
    /// The part of a block that one fetch serves.
    fn fetch_share(&self) -> f64 {
        self.blocks / self.fetches
    }
}

/// What an operation, or a whole chain, asks of the stages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Work {
    pub fetch: Stage,
    pub mac: Stage,
    pub output: Stage,
    pub write_latency: f64,
    pub cut: Cut,
    pub block_dependency: f64,
    /// Whether the input buffer can be filled while the MAC array still works on the operation before.
    pub fetches_early: bool,
}

impl Work {
    /// The time of the slowest stage.
    pub fn pace(&self) -> f64 {
        self.fetch.busy.max(self.mac.busy).max(self.output.busy)
    }
}

/// When each stage is done with the operations so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pipeline {
    fetched: f64,
    multiplied: f64,
    scaled: f64,
    pub written: f64,
    /// The last operation's blocks: how many, the time of a whole one, and that of the last.
    blocks: f64,
    block_cycles: f64,
    last_block_cycles: f64,
}

impl Pipeline {
    /// When an operation whose command was read at `issued` asks for its first input.
    pub fn start(&self, issued: f64, work: &Work) -> f64 {
        let overtaken = work.block_dependency.min(self.blocks + 1.0);
        let lead = if overtaken > 0.0 { self.last_block_cycles + (overtaken - 1.0) * self.block_cycles } else { 0.0 };
        let buffer_free = if work.fetches_early { self.fetched - work.fetch.latency } else { self.multiplied };
        issued.max(self.written - lead).max(buffer_free)
    }

    /// The state after that operation.
    pub fn after(&self, issued: f64, work: &Work) -> Pipeline {
        let Work { fetch, mac, output, cut, .. } = *work;
        let first_fetch_share = cut.first_share * cut.fetch_share();
        let last_fetch_share = cut.last_share * cut.fetch_share();

        // A stage starts when it is free, has its first piece from the stage before, and has its weights or scales.
        let fetch_start = self.start(issued, work) + fetch.latency;
        let mac_start = (fetch_start + fetch.busy * first_fetch_share).max(issued + mac.latency).max(self.multiplied);
        let first_block = (mac_start + mac.busy * cut.first_share).max(fetch_start + fetch.busy * cut.first_share);
        let output_start = first_block.max(issued + output.latency).max(self.scaled);

        // It ends when it has done all its work, and the last piece from the stage before.
        let mut fetched = fetch_start + fetch.busy;
        if cut.fetches > work.block_dependency {
            fetched = fetched.max(self.written + fetch.latency);
        }
        let multiplied = (mac_start + mac.busy).max(fetched + mac.busy * last_fetch_share);
        let scaled = (output_start + output.busy).max(multiplied + output.busy * cut.last_share);

        // No stage gets more than two buffers ahead of the next.
        let accumulated_share = if mac.busy > 0.0 { cut.first_share + cut.last_share } else { cut.last_share };
        let multiplied = multiplied.max(scaled - output.busy * accumulated_share.min(1.0));
        let fetched = fetched.max(multiplied - work.pace() * (first_fetch_share + last_fetch_share));
        Pipeline {
            fetched,
            multiplied,
            scaled,
            written: scaled + work.write_latency,
            blocks: cut.blocks,
            block_cycles: work.pace() * cut.first_share,
            last_block_cycles: work.pace() * cut.last_share,
        }
    }

    /// The same, held up by a busy port so that it ends no sooner than `end`.
    pub fn held_until(self, end: f64) -> Pipeline {
        let delay = (end - self.written).max(0.0);
        Pipeline {
            fetched: self.fetched + delay,
            multiplied: self.multiplied + delay,
            scaled: self.scaled + delay,
            written: self.written + delay,
            ..self
        }
    }
}
