//! Makes a test case of an instruction word: a state full of corner values, and an IT or VPT block around the word.
//! Recorded answers depend on every detail of this file.

use emu_isa::disasm::block_suffixes;
use emu_isa::float::fpscr;
use emu_isa::fp::Precision;
use emu_isa::{AccessKind, FpOp, MveOp, Op, Site, decode, halfwords};
use emu_testing::{Random, Values};

use super::harness::{Case, SCRATCH, STUB_SPACING, STUBS, State, UDF};
use super::operands;
use crate::cpu::{NO_TAIL_PREDICATION, Reg};

const NOP: u32 = 0xBF00;
/// CONTROL.SPSEL.
const PROCESS_STACK: u32 = 2;

/// The case that `word` makes at `place` in a batch, or `None` if the harness cannot run it or QEMU is known to differ.
pub fn make_case(word: u32, place: usize) -> Option<Case> {
    let random = &mut Random(u64::from(word) << 32 | place as u64);
    let start = STUBS + STUB_SPACING * place as u32;
    let (before, repeats, in_it_block) = surroundings(word, random);
    let address = start + 2 * halfwords(before).count() as u32;
    let op = decode(word, Site { address, in_it_block });

    let mut state = random_state(op, random);
    state.0[State::PC] = start | 1;
    operands::constrain(op, word, &mut state, random)?;

    // What an IT instruction governs: ADDS to four registers.
    let after = if matches!(op, Op::If(_)) { &[0x3001, 0x3101, 0x3201, 0x3301][..] } else { &[] };
    let words = [before].into_iter().chain(std::iter::repeat_n(word, repeats)).chain(after.iter().copied());
    let mut code = [UDF; 16];
    for (slot, halfword) in code.iter_mut().zip(words.flat_map(halfwords)) {
        *slot = halfword;
    }
    Some(Case { word, code, state })
}

/// The instruction before the word, how often the word is repeated, and whether that makes an IT block.
fn surroundings(word: u32, random: &mut Random) -> (u32, usize, bool) {
    match decode(word, Site::default()) {
        Op::Mve(op) if op.advances_vpt_block() && op.opens_vpt_block().is_none() && random.one_in(2) => {
            let moves_address =
                matches!(op, MveOp::Load { .. } | MveOp::Store { .. } | MveOp::Gather { .. } | MveOp::Scatter { .. });
            let block = if moves_address || random.one_in(2) { 8 } else { 1 + random.below(15) };
            (0xFE31_0F4D | (block & 8) << 19 | (block & 7) << 13, block_suffixes(block as u8).count(), false)
        }
        Op::StoreSpecial { kind: AccessKind::Exclusive, n, status, offset, width, .. } if !random.one_in(4) => {
            let load_exclusive = match width.bytes() {
                1 => 0xE8D0_0F4F,
                2 => 0xE8D0_0F5F,
                _ => 0xE850_0F00 | (u32::from(offset) / 4),
            };
            (load_exclusive | (n.index() << 16 | status.index() << 12) as u32, 1, false)
        }
        op if may_be_conditional(word, op) && random.one_in(4) => (0xBF08 | random.below(14) << 4, 1, true),
        // Both alignments of the PC.
        _ => (random.pick(&[NOP, 0xF3AF_8000]), 1, false),
    }
}

fn may_be_conditional(word: u32, op: Op) -> bool {
    let unconditional_fp = matches!(op, Op::Fp(_)) && (word >> 28 == 15 || word >> 8 & 15 == 9);
    let never = matches!(
        op,
        Op::If(_)
            | Op::Select { .. }
            | Op::BranchOnZero { .. }
            | Op::LoopStart { .. }
            | Op::LoopEnd { .. }
            | Op::Mve(_)
    );
    !never && !unconditional_fp && decode(word, Site { address: 0, in_it_block: true }) != Op::Undefined
}

/// The precision of the operands, if they are floating-point numbers.
fn float_operands(op: Op) -> Option<Precision> {
    match op {
        Op::Fp(
            FpOp::Binary { precision, .. }
            | FpOp::MulAdd { precision, .. }
            | FpOp::Unary { precision, .. }
            | FpOp::Compare { precision, .. }
            | FpOp::Convert { from: precision, .. }
            | FpOp::ToInteger { precision, .. }
            | FpOp::ToFixed { precision, .. },
        )
        | Op::Mve(
            MveOp::FloatBinary { precision, .. }
            | MveOp::FloatUnary { precision, .. }
            | MveOp::FloatComplex { precision, .. }
            | MveOp::FloatExtreme { precision, .. }
            | MveOp::FloatCompare { precision, .. },
        ) => Some(precision),
        Op::Mve(MveOp::FloatWiden { .. }) => Some(Precision::Half),
        Op::Mve(MveOp::FloatNarrow { .. }) => Some(Precision::Single),
        _ => None,
    }
}

fn random_state(op: Op, random: &mut Random) -> State {
    let values = match float_operands(op) {
        Some(Precision::Half) => Values::Halves,
        Some(Precision::Single) => Values::Singles,
        Some(Precision::Double) => Values::Doubles,
        None => Values::Integers { bits: random.pick(&[8, 16, 16, 32, 32, 32, 64]) },
    };
    let mut state = [0; 128];
    for (index, pair) in state.chunks_mut(2).enumerate() {
        let lanes = match 2 * index {
            0..State::XPSR | State::S0..State::MEMORY => random.lanes(values),
            State::MEMORY.. => random.next(),
            _ => 0,
        };
        pair.copy_from_slice(&[lanes as u32, (lanes >> 32) as u32]);
    }
    state[Reg::SP.index()] = SCRATCH + 0x200 + 4 * random.below(2);
    state[State::XPSR] = random.word() & if random.one_in(4) { 0xF80F_0000 } else { 0xF00F_0000 };
    state[State::VPR] = random.word() & 0xFFFF;
    state[State::CONTROL] = PROCESS_STACK | u32::from(random.one_in(8));

    // Sticky flags are mostly clear, so that setting them shows. Firmware mostly runs in the default mode, and inexact.
    let status = match random.below(8) {
        0 => random.word(),
        1..4 => random.word() & !(fpscr::CUMULATIVE | fpscr::SATURATED),
        _ => random.word() & (0xF000_0000 | fpscr::INEXACT),
    };
    let in_loop = matches!(op, Op::Mve(_) | Op::LoopEnd { .. } | Op::EndTailPredication) && random.one_in(3);
    let ltpsize = if in_loop { random.below(4) } else { NO_TAIL_PREDICATION };
    state[State::FPSCR] = status & 0xFFC8_009F | ltpsize << 16;
    if in_loop {
        state[Reg::LR.index()] = random.below((16 >> ltpsize) + 3);
    }
    State(state)
}
