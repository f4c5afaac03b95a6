//! The Cortex-M55, r0: four stages in order, and Helium in two ticks of 64 bits.
//!
//! Documented rows follow Arm's Software Optimization Guide (102692) and LLVM's `ARMScheduleM55.td`.

use emu_isa::fp::Precision::{Double, Half, Single};

use super::rules::Basis::{Assumed, Documented};
use super::rules::Class::{self, *};
use super::rules::Pairing::{Alone, Either, Leads, Vanishes};
use super::rules::{Contention, CoreRules, Rule, Units};

pub static RULES: CoreRules = CoreRules {
    rule,
    pairs_only_narrow: true,
    fetch_width: 2,
    fetch_queue: 4,
    predicts_branches: false,
    remembers_loops: false,
    blocked_across_loop_end: ALU | SCALAR_ACCESS,
    quotient_bits_per_cycle: 4,
    contention: Contention::LoadAfterVectorStore,
    bank_bits: 0b1000,
    itcm_width: 4,
    // The rest is assumed. The times of exceptions are those that Arm gives for the Cortex-M4.
    write_buffer: 5,
    exception_entry: 12,
    exception_return: 10,
    tail_chain: 6,
};

const ALU: Units = 1 << 0;
const SCALAR_ACCESS: Units = 1 << 1;
/// The guide's pipes I, F and LS.
const INTEGER: Units = 1 << 2;
const FLOAT: Units = 1 << 3;
const LOAD_STORE: Units = 1 << 4;
const VECTORS: Units = INTEGER | FLOAT | LOAD_STORE;
const ACCESS: Units = SCALAR_ACCESS | LOAD_STORE;

#[rustfmt::skip]
fn rule(class: Class) -> Rule {
    let row = Rule::new;
    match class {
        //                                        basis       pairing   latency
        Nop | If                           => row(Documented, Either,   1),
        AddImmediate | Extend              => row(Documented, Either,   1).after(ALU),
        Add | AddWide | Logic | LogicWide  => row(Documented, Leads,    1).after(ALU),
        Shift | InsertField                => row(Documented, Leads,    1).after(ALU),
        AddShifted | LogicShifted          => row(Documented, Alone,    2).after(ALU),
        ExtractField | Dsp                 => row(Documented, Alone,    2).after(ALU),
        Select                             => row(Documented, Alone,    1).after(VECTORS),
        LongShift                          => row(Documented, Alone,    2).after(VECTORS),
        Multiply | MultiplyAccumulateLong  => row(Documented, Leads,    2).after(ALU).late(1),
        Divide { .. }                      => row(Documented, Alone,    1).after(VECTORS).cycles(3),

        LoadWord | LoadNarrow              => row(Documented, Leads,    2).after(ACCESS),
        LoadPair                           => row(Documented, Alone,    2).after(ACCESS),
        LoadMultiple                       => row(Documented, Alone,    2).after(VECTORS),
        Store | StorePair                  => row(Documented, Leads,    1).after(ACCESS).late(1),
        StoreMultiple                      => row(Documented, Alone,    1).after(VECTORS).late(1),

        Branch | ConditionalBranch         => row(Documented, Either,   1).late(1).bubbles(0, 1, 1),
        CompareAndBranch                   => row(Documented, Alone,    1).bubbles(0, 2, 2),
        Call | Return                      => row(Documented, Alone,    1).bubbles(0, 1, 1),
        IndirectBranch                     => row(Documented, Alone,    1).bubbles(0, 2, 2),
        LoadPc                             => row(Assumed,    Alone,    2).after(VECTORS).bubbles(0, 3, 3),
        TableBranch                        => row(Assumed,    Alone,    1).after(VECTORS).bubbles(0, 4, 4),
        LoopStart                          => row(Documented, Alone,    1).bubbles(0, 2, 2),
        LoopEnd                            => row(Documented, Vanishes, 1).bubbles(1, 0, 3),
        DataBarrier                        => row(Assumed,    Alone,    1).after(VECTORS).cycles(2),
        InstructionBarrier                 => row(Assumed,    Alone,    1).after(VECTORS).cycles(4),
        System                             => row(Assumed,    Alone,    1).after(VECTORS),

        FpMove | FpCompare                 => row(Documented, Alone,    1).after(FLOAT),
        FpToCore | FpConvert               => row(Documented, Alone,    2).after(FLOAT),
        FpAdd(Half | Single)               => row(Documented, Alone,    2).after(FLOAT),
        FpMultiply(Half | Single)          => row(Documented, Alone,    2).after(FLOAT),
        FpFused(Half | Single)             => row(Documented, Alone,    2).after(FLOAT),
        FpChained(Half | Single)           => row(Documented, Alone,    2).after(FLOAT).cycles(3),
        FpAdd(Double)                      => row(Documented, Alone,    2).after(FLOAT).cycles(14),
        FpMultiply(Double)                 => row(Documented, Alone,    2).after(FLOAT).cycles(20),
        FpFused(Double)                    => row(Documented, Alone,    2).after(FLOAT).cycles(23),
        FpChained(Double)                  => row(Documented, Alone,    2).after(FLOAT).cycles(35),
        FpDivide(Half)                     => row(Documented, Alone,    2).after(FLOAT).cycles(8),
        FpDivide(Single)                   => row(Documented, Alone,    2).after(FLOAT).cycles(15),
        FpDivide(Double)                   => row(Documented, Alone,    2).after(FLOAT).cycles(28),
        FpLoad | FpLoadMultiple            => row(Documented, Alone,    2).after(ACCESS),
        FpStore | FpStoreMultiple          => row(Documented, Alone,    1).after(ACCESS).late(1),

        VectorLogic | VectorAdd            => row(Documented, Alone,    1).ticks(INTEGER),
        VectorRoundingShift                => row(Documented, Alone,    2).ticks(INTEGER),
        VectorNarrow                       => row(Documented, Alone,    3).ticks(INTEGER).late(2),
        VectorExtreme                      => row(Documented, Alone,    3).ticks(FLOAT).late(1),
        VectorMultiply                     => row(Documented, Alone,    2).ticks(FLOAT),
        VectorReduce                       => row(Documented, Alone,    3).ticks(FLOAT).late(1),
        VectorCompare | VectorFloatAdd     => row(Documented, Alone,    1).ticks(FLOAT),
        VectorPredicate                    => row(Documented, Alone,    1),
        VectorToCore                       => row(Documented, Alone,    2).takes(FLOAT),
        VectorFromCore                     => row(Documented, Alone,    1).ticks_in_any(INTEGER | FLOAT),
        VectorFloatMultiply                => row(Documented, Alone,    2).ticks(FLOAT),
        VectorFloatFused                   => row(Documented, Alone,    2).ticks(FLOAT),
        VectorLoad { writes_back: false }  => row(Documented, Alone,    1).ticks(LOAD_STORE),
        VectorLoad { writes_back: true }   => row(Documented, Alone,    1).ticks(LOAD_STORE).blocks(ALU),
        VectorStore { writes_back: false } => row(Documented, Alone,    1).ticks(LOAD_STORE).late(1),
        VectorStore { writes_back: true }  => row(Documented, Alone,    1).ticks(LOAD_STORE).late(1).blocks(ALU),
        VectorLoadInterleaved              => row(Documented, Alone,    2).ticks(LOAD_STORE),
        VectorGather                       => row(Documented, Alone,    3).ticks(LOAD_STORE).early(1),
        VectorScatter                      => row(Documented, Alone,    1).ticks(LOAD_STORE).early(1).late(1),
    }
}
