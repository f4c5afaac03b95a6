//! What a runtime does in one inference: the NPU's jobs in turn, and the conversions and copies between them.

use super::convert::Conversion;
use super::{ModelError, RegionOffset, Result, damaged};

/// The most bytes that a plan's buffers may start with, all together.
const MAX_CONTENTS: usize = 1 << 28;

/// Where a tensor lies between steps. Tensors share bytes where the model's memory plan says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub buffer: usize,
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Buffer {
    pub size: u64,
    /// What it starts with, by offset. The rest is zero.
    pub contents: Vec<(u64, Vec<u8>)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// The inputs are copied into the part's regions, and after its job the outputs are copied back.
    Npu {
        part: usize,
        inputs: Vec<(Slot, RegionOffset)>,
        outputs: Vec<(Slot, RegionOffset)>,
    },
    Convert {
        from: Slot,
        to: Slot,
        conversion: Conversion,
    },
    Copy {
        from: Slot,
        to: Slot,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    /// One for each of the model's inputs.
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The operators that no step stands for, each once. With any, it takes firmware to get the outputs.
    pub missing: Vec<String>,
    /// Why the steps would give wrong outputs, as the end of a sentence about the file.
    pub obstacle: Option<String>,
    content_bytes: usize,
}

impl Plan {
    /// Whether its steps give the model's outputs, with no firmware.
    pub fn is_whole(&self) -> bool {
        self.missing.is_empty() && self.obstacle.is_none()
    }

    pub(super) fn add_buffer(&mut self, size: u64) -> usize {
        self.buffers.push(Buffer { size, contents: Vec::new() });
        self.buffers.len() - 1
    }

    /// A slot that shares no byte with any other.
    pub(super) fn add_slot(&mut self, bytes: u64) -> Slot {
        Slot { buffer: self.add_buffer(bytes), offset: 0, bytes }
    }

    /// Makes the slot start with the first bytes of `data`.
    pub(super) fn fill(&mut self, slot: Slot, data: &[u8]) -> Result<()> {
        let data = usize::try_from(slot.bytes).ok().and_then(|bytes| data.get(..bytes));
        let data = data.ok_or_else(|| damaged("a tensor has less data than its shape needs"))?;
        self.take_contents(slot.bytes)?;
        self.buffers[slot.buffer].contents.push((slot.offset, data.to_vec()));
        Ok(())
    }

    pub(super) fn fill_with(&mut self, slot: Slot, byte: u8) -> Result<()> {
        self.take_contents(slot.bytes)?;
        self.buffers[slot.buffer].contents.push((slot.offset, vec![byte; slot.bytes as usize]));
        Ok(())
    }

    fn take_contents(&mut self, bytes: u64) -> Result<()> {
        self.content_bytes = self.content_bytes.saturating_add(bytes.try_into().unwrap_or(usize::MAX));
        if self.content_bytes > MAX_CONTENTS {
            let problem = format!("its tensors outside the NPU start with over {} MiB of data", MAX_CONTENTS >> 20);
            return Err(ModelError::Unsupported(problem));
        }
        Ok(())
    }

    pub(super) fn add_missing(&mut self, operator: &str) {
        super::add_name(&mut self.missing, operator);
    }
}
