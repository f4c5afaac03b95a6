//! Estimated cycles must depend neither on the engine nor on where a run pauses.

use super::program::{ALIAS, DATA, Dice, Program};
use super::{Engine, RAM_BYTES, Run, compare_engines, seeds};
use crate::cpu::CoreModel;
use crate::machine::{Limits, Stop};
use crate::platform::{MemorySpec, MemoryTiming, Placement};

const CCR: u32 = 0xE000_ED14;

/// A random program, with its code and its data each in a TCM or behind a cache that may be on.
fn timed_run(engine: Engine, dice: &mut Dice) -> Run {
    let program = Program::generate(dice);
    let mut run = Run::new(engine, dice, &program.code, program.entry);
    let memories = [("itcm", 0), ("dtcm", DATA)].map(|(name, base)| MemorySpec {
        name: name.to_owned(),
        place: Placement { bases: vec![base, base + ALIAS], size: RAM_BYTES },
        dma_aliases: Vec::new(),
        npu: false,
        read_only: false,
        fill: [0; 2],
        timing: MemoryTiming { is_tcm: dice.one_in(3), latency: dice.pick(&[0, 1, 9]), write_latency: 5, beat: 1 },
    });
    run.cpu_mut().config.model = dice.pick(&[CoreModel::CortexM55, CoreModel::CortexM85]);
    run.machine.estimate_cycles(&memories).unwrap();
    let enables = dice.below(16) | dice.below(16);
    run.poke(CCR, run.cpu().peek_system_register(CCR).unwrap() | enables << 16);
    run
}

#[test]
fn engines_agree_on_estimated_cycles() {
    compare_engines(seeds(40), |engine, dice| {
        let mut run = timed_run(engine, dice);
        for _ in 0..6 {
            if !run.advance(1 + u64::from(dice.below(3000))) {
                run.boot(dice);
            }
        }
        run
    });
}

#[test]
fn pauses_and_saved_states_change_no_estimate() {
    const INSTRUCTIONS: u64 = 6000;
    let run_to = |run: &mut Run, instructions| {
        let limits = Limits { instructions: Some(instructions), ..Limits::default() };
        run.machine.run(&limits, &mut [&mut run.witness]) == Stop::InstructionLimit
    };
    for seed in seeds(40) {
        let [mut whole, mut paused] = [(); 2].map(|()| timed_run(Engine::Interp, &mut Dice::new(seed)));
        run_to(&mut whole, INSTRUCTIONS);
        let mut dice = Dice::new(seed);
        let mut count = 0;
        while count < INSTRUCTIONS {
            count = INSTRUCTIONS.min(count + 1 + u64::from(dice.below(40)));
            if !run_to(&mut paused, count) {
                break;
            }
            if dice.one_in(30) {
                let state = paused.machine.save(None).unwrap();
                paused.machine.load(&state).unwrap();
            }
        }
        let cycles = |run: &Run| (run.cpu().clock, run.machine.timing().unwrap().cycles());
        assert_eq!(cycles(&whole), cycles(&paused), "seed {seed}");
        assert_eq!(whole.witness.states, paused.witness.states, "seed {seed}");
    }
}
