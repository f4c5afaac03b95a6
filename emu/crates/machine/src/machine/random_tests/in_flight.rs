//! Code that is overwritten while the default engine's other thread compiles it.

use super::program::{ALIAS, CODE, Dice};
use super::{Engine, Run};

const FIRST_BLOCK: u32 = CODE;
const SECOND_BLOCK: u32 = CODE + 4;
const STORE: u32 = CODE + 8;
const PROGRAM: [u16; 6] = [
    0x3201, // FIRST_BLOCK: adds r2, #1
    0xE7FF, // b SECOND_BLOCK
    0x3201, // SECOND_BLOCK: adds r2, #1
    0xE7FB, // b FIRST_BLOCK
    0x7001, // STORE: strb r1, [r0]
    0xE7F9, // b FIRST_BLOCK
];
const LOOP_INSTRUCTIONS: u32 = 4;
/// Enough to make the loop hot.
const TURNS: u32 = 2000;
const LONG_RUN: u64 = 10_000_000;
const NEW_CONSTANT: u8 = 100;

/// Stops with the loop compiled from its first bytes, and that region not yet collected.
fn with_region_in_flight() -> Run {
    let code = PROGRAM.map(u16::to_le_bytes);
    let mut run = Run::new(Engine::Auto, &mut Dice::new(0), code.as_flattened(), CODE);
    run.poke(0xE000_E010, 0); // SYST_CSR
    // The loop gets hot while the run is too short for compiling. Then the run is made to look long.
    run.advance((TURNS * LOOP_INSTRUCTIONS).into());
    run.cpu_mut().clock.instructions = LONG_RUN;
    // One instruction cannot both start a compilation and collect it, however fast the other thread is.
    while !run.executor().wait_for_compiler() {
        assert!(run.advance(1) && run.cpu().clock.instructions < LONG_RUN + 1000, "nothing is compiled");
    }
    assert_eq!(run.executor().jit_statistics().installed, 0);
    run
}

/// Checks that every turn from now on adds the new constant, and that compiled code takes over again.
fn check_new_code_runs(mut run: Run) {
    run.cpu_mut().set_pc(FIRST_BLOCK);
    for _ in 0..4 {
        run.cpu_mut().r[2] = 0;
        assert!(run.advance((TURNS * LOOP_INSTRUCTIONS).into()));
        assert_eq!(run.cpu().r[2], TURNS * (u32::from(NEW_CONSTANT) + 1));
    }
    let statistics = run.executor().jit_statistics();
    assert_eq!(statistics.discarded, 1);
    assert!(statistics.installed > 0 && statistics.instructions > 0, "{statistics:?}");
}

#[test]
fn a_store_by_the_core_discards_the_region() {
    for address in [FIRST_BLOCK, SECOND_BLOCK, FIRST_BLOCK + ALIAS, SECOND_BLOCK + ALIAS] {
        let mut run = with_region_in_flight();
        run.cpu_mut().r[0] = address;
        run.cpu_mut().r[1] = NEW_CONSTANT.into();
        run.cpu_mut().set_pc(STORE);
        run.advance(1);
        check_new_code_runs(run);
    }
}

#[test]
fn a_write_from_outside_the_core_discards_the_region() {
    for address in [FIRST_BLOCK, SECOND_BLOCK] {
        let mut run = with_region_in_flight();
        run.machine.bus.memory.write(address, &[NEW_CONSTANT]).unwrap();
        check_new_code_runs(run);
    }
}
