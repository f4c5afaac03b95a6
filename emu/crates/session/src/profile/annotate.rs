//! A function's instructions, each with its estimated cycles.

use emu_isa::Op;
use emu_isa::disasm::{block_suffixes, disassemble};

use super::counts::Executed;
use super::figures::InstructionFigures;

/// Of the instructions that ran.
pub fn listing(executed: &[Executed]) -> Vec<InstructionFigures> {
    let mut listing = Vec::new();
    let mut suffixes = Vec::new().into_iter();
    for &Executed { address, times, estimate, .. } in executed {
        let Some(estimate) = estimate else { continue };
        let insn = estimate.insn;
        let mut text = disassemble(insn.word, address, insn.it_before);
        if let Op::Mve(op) = insn.op {
            if op.advances_vpt_block()
                && let Some(suffix) = suffixes.next()
            {
                text = text.in_vpt_block(suffix);
            }
            if let Some(block) = op.opens_vpt_block() {
                suffixes = block_suffixes(block).collect::<Vec<_>>().into_iter();
            }
        }
        listing.push(InstructionFigures {
            address,
            text: text.to_string(),
            runs: times,
            cycles: estimate.cycles.total(),
            cycles_by_cause: estimate.cycles,
            rule: estimate.basis.name().to_owned(),
        });
    }
    listing
}
