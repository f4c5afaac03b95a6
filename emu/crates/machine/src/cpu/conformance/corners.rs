//! Corners that the random cases do not reach: above all, accesses that fault part of the way through. QEMU is no
//! reference for those: it leaves some beats done, and does not check the alignment of MVE accesses.

use emu_isa::halfwords;

use super::harness::{Case, SCRATCH, STUBS, State, UDF, run_on_emu};
use crate::cpu::Engine;

/// Where the harness's data memory ends.
const END: u32 = 0x2008_0000;
// Bits of CFSR.
const BUS_ERROR: u32 = 0x8200;
const UNDEFINED: u32 = 1 << 16;
const UNALIGNED: u32 = 1 << 24;

/// With `address` in R0, and in the third word of Q1 among good addresses.
fn case(word: u32, address: u32, vpr: u32) -> Case {
    let mut state = State(std::array::from_fn(|index| if index >= State::S0 { SCRATCH + 4 * index as u32 } else { 0 }));
    for (index, value) in [
        (0, address),
        (State::S0 + 6, address),
        (13, SCRATCH + 0x400),
        (State::PC, STUBS | 1),
        (State::FPSCR, 4 << 16),
        (State::VPR, vpr),
        (State::CONTROL, 2),
    ] {
        state.0[index] = value;
    }
    let mut code = [UDF; 16];
    for (slot, halfword) in code.iter_mut().zip(halfwords(word)) {
        *slot = halfword;
    }
    Case { word, code, state }
}

fn run(cases: &[Case], engine: Engine) -> Vec<State> {
    run_on_emu(&cases.iter().map(|case| vec![case.clone()]).collect::<Vec<_>>(), engine)
}

const VLDRW_POST_INDEXED: u32 = 0xECB0_1F04;
/// The last instruction of a VPT block, with every lane on.
const IN_BLOCK: u32 = 0x0088_FFFF;

#[test]
fn a_faulting_access_changes_no_register() {
    let faults = [
        ("vldrw.u32 q0, [r0], #16", VLDRW_POST_INDEXED, END - 8, BUS_ERROR),
        ("vldrw.u32 q0, [r0], #16", VLDRW_POST_INDEXED, SCRATCH + 2, UNALIGNED),
        ("vstrw.32 q0, [r0], #16", 0xECA0_1F04, END - 8, BUS_ERROR),
        ("vstrh.16 q0, [r0], #16", 0xECA0_1E88, SCRATCH + 1, UNALIGNED),
        ("vldrw.u32 q0, [q1, #4]!", 0xFDB2_1E01, END, BUS_ERROR),
        ("vldrw.u32 q0, [q1, #4]!", 0xFDB2_1E01, SCRATCH + 2, UNALIGNED),
        ("vld21.32 {q0, q1}, [r0]!", 0xFCB0_1F20, END - 16, BUS_ERROR),
        ("vldmia r0!, {s0-s3}", 0xECB0_0A04, END - 8, BUS_ERROR),
        ("vldr d0, [r0]", 0xED90_0B00, END - 4, BUS_ERROR),
    ];
    let cases = [0, IN_BLOCK].map(|vpr| faults.map(|(_, word, address, _)| case(word, address, vpr))).concat();
    for engine in [Engine::Interp, Engine::JitEager, Engine::QuickEager] {
        for ((case, after), (text, .., cfsr)) in cases.iter().zip(run(&cases, engine)).zip(faults.iter().cycle()) {
            let registers =
                |state: &State| (state.0[0], state.0[State::VPR], state.0[State::S0..State::MEMORY].to_vec());
            assert_eq!((after.0[State::PC], after.0[State::CFSR]), (STUBS, *cfsr), "{text} on {engine:?}");
            assert_eq!(registers(&after), registers(&case.state), "{text} on {engine:?}");
        }
    }
}

#[test]
fn lanes_that_are_switched_off_do_not_fault() {
    let after = run(&[case(VLDRW_POST_INDEXED, END - 8, IN_BLOCK & !0xFF00)], Engine::Interp)[0];
    assert_eq!((after.0[State::PC], after.0[State::CFSR], after.0[0]), (STUBS + 4, UNDEFINED, END + 8));
}

/// The random cases are too few to hold a signalling NaN in a lane that is only partly switched on.
#[test]
fn a_widening_conversion_raises_flags_by_its_source_lane() {
    const VCVTT_F32_F16_Q0_Q1: u32 = 0xFE3F_1E03;
    let cases = [0x4444, 0x1111].map(|p0| case(VCVTT_F32_F16_Q0_Q1, 0x7D00_0000, 0x0088_0000 | p0));
    let invalid: Vec<_> = run(&cases, Engine::Interp).iter().map(|state| state.0[State::FPSCR] & 1).collect();
    assert_eq!(invalid, [1, 0]);
}
