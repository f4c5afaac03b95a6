//! Code that is overwritten while the default engine's other thread compiles it.

use super::program::{ALIAS, CODE, Dice};
use super::{Engine, Run};
use crate::bus::Width;

const FIRST_BLOCK: u32 = CODE;
const SECOND_BLOCK: u32 = CODE + 4;
const PROGRAM: [u16; 4] = [
    0x3201, // FIRST_BLOCK: adds r2, #1
    0xE7FF, // b SECOND_BLOCK
    0x3201, // SECOND_BLOCK: adds r2, #1
    0xE7FB, // b FIRST_BLOCK
];
const LOOP_INSTRUCTIONS: u32 = 4;
/// Enough for the loop to be compiled again.
const TURNS: u32 = 2000;
const NEW_CONSTANT: u8 = 100;

/// Stops with the loop compiled from its first bytes, and that region not yet collected.
fn with_region_in_flight() -> Run {
    let code = PROGRAM.map(u16::to_le_bytes);
    let mut run = Run::new(Engine::AutoEarly, &mut Dice::new(0), code.as_flattened(), CODE);
    run.poke(0xE000_E010, 0); // SYST_CSR
    for _ in 0..200 {
        // Only a slice that is longer than a block can make the loop due for promotion.
        assert!(run.advance(10) && !run.executor().wait_for_compiler());
        // One instruction cannot both start a compilation and collect it, however fast the other thread is.
        for _ in 0..30 {
            run.advance(1);
            if run.executor().wait_for_compiler() {
                assert_eq!(run.executor().jit_statistics().regions, 0);
                return run;
            }
        }
    }
    panic!("nothing is compiled");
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
    assert_eq!(statistics.outdated_regions, 1);
    assert!(statistics.regions > 1 && statistics.region_instructions > 0, "{statistics:?}");
}

#[test]
fn a_store_by_the_core_keeps_the_region_from_running() {
    for address in [FIRST_BLOCK, SECOND_BLOCK, FIRST_BLOCK + ALIAS, SECOND_BLOCK + ALIAS] {
        let mut run = with_region_in_flight();
        let cpu = run.machine.core.cpu_mut().unwrap();
        cpu.store(&mut run.machine.bus, address, Width::Byte, NEW_CONSTANT.into()).unwrap();
        check_new_code_runs(run);
    }
}

#[test]
fn a_write_from_outside_the_core_keeps_the_region_from_running() {
    for address in [FIRST_BLOCK, SECOND_BLOCK] {
        let mut run = with_region_in_flight();
        run.machine.bus.memory.write(address, &[NEW_CONSTANT]).unwrap();
        check_new_code_runs(run);
    }
}
