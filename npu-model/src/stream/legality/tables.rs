//! Whether the look-up table that an operation uses is there.

use std::ops::Range;

use super::block_size::shram_end;
use super::{Found, Rule, Subject};
use crate::blocks::{BANK_BYTES, shram_banks};
use crate::dma::Dma;
use crate::op::TABLE_MEMORY;
use crate::stream::opcodes as op;
use crate::violation::ViolationKind;

/// Tables start on multiples of this.
const SLOT_BYTES: usize = 256;
const SLOTS: usize = TABLE_MEMORY / SLOT_BYTES;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Slot {
    #[default]
    Empty,
    Loaded,
    /// The U55's and U65's tables lie at the end of the SHRAM, where buffers may also be put.
    Overwritten,
}

#[derive(Default)]
pub(super) struct LoadedTables([Slot; SLOTS]);

impl LoadedTables {
    fn slots(&mut self, bytes: Range<usize>) -> &mut [Slot] {
        let end = bytes.end.div_ceil(SLOT_BYTES).min(SLOTS);
        &mut self.0[end.min(bytes.start / SLOT_BYTES)..end]
    }

    pub fn load(&mut self, dma: &Dma) {
        if dma.destination.region.is_none() && dma.bytes() > 0 {
            let span = dma.tile(&dma.destination).span();
            self.slots(span.start.max(0) as usize..span.end.max(0) as usize).fill(Slot::Loaded);
        }
    }

    pub fn check(&mut self, subject: Subject, found: &mut Found) {
        if !subject.is_u85() {
            let tables_start = shram_banks(subject.state.variant) * BANK_BYTES - TABLE_MEMORY;
            let overwritten = (shram_end(subject) * BANK_BYTES).saturating_sub(tables_start);
            for slot in self.slots(0..overwritten) {
                if *slot == Slot::Loaded {
                    *slot = Slot::Overwritten;
                }
            }
        }
        let Some(output) = &subject.kernel.output else { return };
        let Some(table) = output.activation.table(output.element) else { return };
        let fact = format_args!("selects the table at {:#x}", table.start);
        let slots = self.slots(table.clone());
        if slots.contains(&Slot::Empty) {
            found.add(
                op::ACTIVATION,
                fact,
                Rule::new(ViolationKind::Unwritten, "this stream has not loaded all of it"),
            );
        } else if slots.contains(&Slot::Overwritten) {
            found.illegal(op::ACTIVATION, fact, "an operation's buffers have taken its place in the SHRAM");
        }
    }
}
