//! One arithmetic instruction at a time, on many operands. Compiled code has short cuts for the usual values, so most
//! sets hold only such values, with few digits so that ties, exact results and cancellations are common.

use std::hash::BuildHasher;

use emu_isa::float::fpscr;
use emu_isa::{Feature, Op, Site, all_encodings, decode, halfwords};
use rustc_hash::FxBuildHasher;

use super::program::{CODE, DATA, Dice};
use super::{Engine, Run, State, seeds};

/// Fewer than would have a region give up on the instruction.
const OPERAND_SETS: u32 = 200;
const LOOP_FOR_EVER: u16 = 0xE7FE;

/// The bits of a number with `fraction_bits` and `exponent_bits`. With `extremes`, some are tiny, huge or no number.
fn number(dice: &mut Dice, exponent_bits: u32, fraction_bits: u32, extremes: bool) -> u64 {
    let highest = (1 << exponent_bits) - 1;
    let spread = dice.pick(&[1, 2, 5, fraction_bits / 2 + 2]);
    let exponent = match dice.below(if extremes { 6 } else { 1 }) {
        1 => dice.below(3),
        2 => highest - dice.below(3),
        3 => dice.pick(&[highest / 4, highest / 4 * 3 + 2]) - dice.below(3),
        _ => highest / 2 + dice.below(2 * spread) - spread,
    };
    let random = u64::from(dice.word()) << 32 | u64::from(dice.word());
    let fraction = match dice.below(6) {
        0 => 0,
        1 => 1 << dice.below(fraction_bits) | 1 << dice.below(fraction_bits),
        2 => u64::MAX << dice.below(3),
        3 => random << dice.below(fraction_bits),
        _ => random,
    };
    let magnitude = u64::from(exponent) << fraction_bits | fraction & ((1 << fraction_bits) - 1);
    u64::from(dice.below(2)) << (exponent_bits + fraction_bits) | if dice.one_in(12) { 0 } else { magnitude }
}

fn fill_registers(dice: &mut Dice) -> [u32; 32] {
    let (style, extremes) = (dice.below(5), dice.one_in(3));
    let mut words = [0; 32];
    for pair in words.as_chunks_mut::<2>().0 {
        let bits = match style {
            0 => (0..4).fold(0, |bits, _| bits << 16 | number(dice, 5, 10, extremes)),
            1 => number(dice, 8, 23, extremes) << 32 | number(dice, 8, 23, extremes),
            2 => number(dice, 11, 52, extremes),
            // Integers at their limits, and small ones for shifts and offsets.
            3 => {
                let limits = [0x8000_0000, 0x8000_8000, 0x8080_8080, 0x7FFF_FFFF, 0x7FFF_7FFF, u32::MAX, dice.word()];
                u64::from(dice.pick(&limits)) << 32 | u64::from(dice.pick(&limits))
            }
            _ => (0..8).fold(0, |bits, _| bits << 8 | u64::from(dice.below(70).wrapping_sub(35) as u8)),
        };
        *pair = [bits as u32, (bits >> 32) as u32];
    }
    words
}

/// Singles, of which the last is a denormal.
fn fill_among_denormals(dice: &mut Dice) -> [u32; 32] {
    std::array::from_fn(|index| if index == 31 { 1 } else { number(dice, 8, 23, true) as u32 })
}

type Fill = fn(&mut Dice) -> [u32; 32];

fn play(engine: Engine, word: u32, seed: u64, fill: Fill) -> Vec<State> {
    let dice = &mut Dice::new(seed);
    let code: Vec<_> = halfwords(word).chain([LOOP_FOR_EVER]).flat_map(u16::to_le_bytes).collect();
    let mut run = Run::new(engine, dice, &code, CODE);
    run.poke(0xE000_E010, 0); // SYST_CSR
    let mut modes = if dice.one_in(3) { dice.word() & fpscr::ROUNDING } else { 0 };
    for mode in [fpscr::FLUSH, fpscr::FLUSH_HALF, fpscr::DEFAULT_NAN] {
        modes |= if dice.one_in(5) { mode } else { 0 };
    }
    let inexact = if dice.one_in(4) { 0 } else { fpscr::INEXACT };
    let is_predicated = dice.one_in(4);
    let mut states = Vec::new();
    for _ in 0..OPERAND_SETS {
        let bus = &mut run.machine.bus;
        // No run loop takes what an earlier set's fault left for it, which would end each slice early.
        bus.signals.attention = false;
        let core = run.machine.core.cortex_m_mut().unwrap();
        let cpu = &mut core.cpu;
        cpu.require_fp(bus).unwrap();
        cpu.fp.s = fill(dice);
        cpu.fp.status = modes | inexact | dice.word() & fpscr::CUMULATIVE & !fpscr::INEXACT;
        cpu.fp.ltpsize = if is_predicated { (seed % 3) as u32 } else { 4 };
        cpu.fp.vpr = 0;
        cpu.flags.set_apsr(dice.word());
        cpu.r[..13].fill_with(|| match dice.below(4) {
            0 => dice.below(140).wrapping_sub(70),
            1 => DATA + 0x1000 + 4 * dice.below(64),
            2 => cpu.fp.s[0],
            _ => dice.value(),
        });
        cpu.r[14] = dice.below(18);
        cpu.set_pc(CODE);
        cpu.deadline = cpu.clock.instructions + 4;
        let outcome = core.executor.run(cpu, bus);
        let memory = bus.memory.slice(DATA + 0x1000, 0x200).unwrap();
        states.push(State::of(cpu, format!("{outcome:?} with memory {:x}", FxBuildHasher.hash_one(memory))));
    }
    states
}

fn assert_engines_agree(name: &str, word: u32, seed: u64, fill: Fill) {
    let reference = play(Engine::Interp, word, seed, fill);
    for engine in [Engine::JitEager, Engine::QuickEager] {
        for (set, (expected, found)) in reference.iter().zip(play(engine, word, seed, fill)).enumerate() {
            assert!(
                *expected == found,
                "seed {seed}, {name} ({word:#x}), set {set}\nInterp: {expected:x?}\n{engine:?}: {found:x?}"
            );
        }
    }
}

#[test]
fn compiled_arithmetic_agrees_on_many_operands() {
    let is_wanted = |feature| matches!(feature, Feature::Fp | Feature::Mve | Feature::MveFloat);
    let rows: Vec<_> = all_encodings().filter(|row| is_wanted(row.feature)).collect();
    let mut compared = 0;
    for seed in seeds(6 * rows.len() as u64) {
        let (row, dice) = (rows[seed as usize % rows.len()], &mut Dice::new(!seed));
        let is_defined = |word: &u32| {
            matches!(
                decode(*word, Site { address: CODE, in_it_block: false }),
                Op::Fp(_) | Op::Mve(_) | Op::ShiftRounding(_)
            )
        };
        let Some(word) = (0..100).map(|_| dice.instruction_of(&[row])).find(is_defined) else { continue };
        assert_engines_agree(row.name, word, seed, fill_registers);
        compared += 1;
    }
    assert!(compared > 0);
}

#[test]
fn code_that_is_compiled_for_denormals_agrees() {
    let instructions = [("vmul", 0xEE20_0A81), ("vdiv", 0xEE80_0A81), ("vfma", 0xEEA0_0A81), ("vsqrt", 0xEEB1_0AC1)];
    for seed in seeds(60) {
        for (name, word) in instructions {
            assert_engines_agree(name, word, seed, fill_among_denormals);
        }
    }
}

/// (1 + 2^-12)^2 lies half way between two singles, so even a tiny addend decides how it rounds.
#[test]
fn a_fused_product_among_denormals_is_rounded_once() {
    let near_a_tie: Fill = |_| std::array::from_fn(|index| if matches!(index, 1 | 2) { 0x3F80_0800 } else { 1 });
    for seed in seeds(12) {
        assert_engines_agree("vfma", 0xEEA0_0A81, seed, near_a_tie);
    }
}
