//! Keeps compiled code from running where the core may no longer fetch it.
//!
//! Compiled blocks jump to each other with no check. An RTOS changes the MPU at every switch of threads, but seldom the
//! rights to code, so it is enough to ask again about a few spans that hold all the compiled blocks.

use std::collections::BTreeSet;

use crate::bus::{Memory, Span};
use crate::cpu::blocks::{Block, BlockId, Blocks};
use crate::cpu::{Cpu, Intent, Variant};

#[derive(Default)]
struct Watched {
    /// The protection epoch in which the core could fetch from all of each span.
    epoch: u64,
    spans: Vec<Span>,
    /// With their addresses.
    blocks: BTreeSet<(u32, BlockId)>,
}

#[derive(Default)]
pub struct FetchGuard([Watched; Variant::COUNT]);

fn extent(block: &Block) -> Span {
    Span { first: block.address(), last: block.address().saturating_add(block.size() - 1) }
}

impl FetchGuard {
    /// Compiled code is about to be linked for a block that the core may fetch now.
    pub fn watch(&mut self, id: BlockId, block: &mut Block, cpu: &Cpu, memory: &Memory) {
        if !std::mem::replace(&mut block.is_compiled, true) {
            let watched = &mut self.0[cpu.variant.index()];
            watched.blocks.insert((block.address(), id));
            watched.cover(block, cpu, memory);
        }
    }

    pub fn forget(&mut self, id: BlockId, block: &Block) {
        self.0[block.key.variant().index()].blocks.remove(&(block.address(), id));
    }

    /// Drops the compiled blocks of the core's variant that it may no longer fetch. Returns whether it had to look.
    #[inline(always)]
    pub fn check(&mut self, blocks: &mut Blocks, cpu: &Cpu, memory: &Memory) -> bool {
        let watched = &mut self.0[cpu.variant.index()];
        let has_changed = watched.epoch != cpu.system.protection_epoch;
        if has_changed {
            watched.check(blocks, cpu, memory);
        }
        has_changed
    }
}

impl Watched {
    fn cover(&mut self, block: &Block, cpu: &Cpu, memory: &Memory) {
        let own = extent(block);
        let permitted = cpu.permit(memory, own.first, Intent::Fetch).unwrap_or(own);
        match self.spans.iter_mut().find(|span| permitted.contains(span.first) && permitted.contains(span.last)) {
            Some(span) => *span = Span { first: span.first.min(own.first), last: span.last.max(own.last) },
            None => self.spans.push(own),
        }
    }

    #[inline(never)]
    fn check(&mut self, blocks: &mut Blocks, cpu: &Cpu, memory: &Memory) {
        self.epoch = cpu.system.protection_epoch;
        let is_permitted =
            |span: &Span| cpu.permit(memory, span.first, Intent::Fetch).is_ok_and(|found| found.contains(span.last));
        let mut doubtful = Vec::new();
        for span in self.spans.extract_if(.., |span| !is_permitted(span)) {
            let from_start = self.blocks.range((span.first, BlockId::FIRST)..);
            doubtful.extend(from_start.take_while(|(address, _)| *address <= span.last).map(|(_, id)| *id));
        }
        for id in doubtful {
            if blocks[id].is_fetchable(cpu, memory) {
                self.cover(&blocks[id], cpu, memory);
            } else {
                // It may well come and go with one thread, and is then not worth compiling at once.
                blocks[id].heat = 0;
                blocks.drop_block(id);
            }
        }
    }
}
