//! The Cortex-M85: two instructions a cycle, with integer operations in any of three stages.
//!
//! Documented rows follow Arm's Software Optimization Guide (107950). Measured ones follow tests on Renesas's RA8D1
//! and RA8M1, which docs/cpu-timing.md cites. Floating point and Helium start two stages late, so a latency that
//! crosses between them and the integer side is two more or less than the guide's.

use emu_isa::fp::Precision::{Double, Half, Single};

use super::rules::Basis::{Assumed, Documented, Measured};
use super::rules::Class::{self, *};
use super::rules::Pairing::{Alone, Either, Folds, Follows};
use super::rules::{Contention, CoreRules, Rule, Units};

pub static RULES: CoreRules = CoreRules {
    rule,
    pairs_only_narrow: false,
    fetch_width: 4,
    predicts_branches: true,
    remembers_loops: true,
    blocked_across_loop_end: 0,
    quotient_bits_per_cycle: 2,
    contention: Contention::PairedLoads,
    bank_bits: 0b1100,
    itcm_width: 8,
    // The rest is assumed. Exceptions take as long as on the Cortex-M4, and two more for the longer pipeline.
    fetch_queue: 12,
    write_buffer: 6,
    exception_entry: 14,
    exception_return: 12,
    tail_chain: 8,
};

const EX1: u8 = 0;
const EX2: u8 = 1;
const EX3: u8 = 2;

/// There are two of each of these, so only vector accesses ever take them.
const ALU: Units = 1 << 0;
const ACCESS: Units = 1 << 1;
/// One instruction a cycle can be DSP, floating point or Helium.
const SLOT0: Units = 1 << 2;
const MAC: Units = 1 << 3;
/// A store and a multiply with a 64-bit addend want the same ports of the register file.
const LONG_ADDEND: Units = 1 << 4;
const STORE_DATA: Units = 1 << 5;
const PAIR_LOAD: Units = 1 << 6;
const PAIR_STORE: Units = 1 << 7;
/// The guide's groups of Helium instructions.
const A: Units = 1 << 8;
const B: Units = 1 << 9;
const C: Units = 1 << 10;
const LOAD: Units = 1 << 11;
const STORE: Units = 1 << 12;

#[rustfmt::skip]
fn rule(class: Class) -> Rule {
    let row = Rule::new;
    let integer = |basis, latency, first, last| row(basis, Either, latency).stages(first, last).after(ALU);
    let store = |basis, pairing| row(basis, pairing, 1).late(2).after(ACCESS | LONG_ADDEND).marks(STORE_DATA);
    let extension = |basis, latency| row(basis, Either, latency).stages(EX3, EX3).takes(SLOT0);
    let double = |latency, cycles| row(Documented, Alone, latency).stages(EX3, EX3).cycles(cycles);
    let vector_load = |basis, latency| row(basis, Follows, latency).takes(SLOT0).ticks(LOAD).blocks(ACCESS);
    let vector_store = row(Measured, Follows, 1).late(3).takes(SLOT0).after(LONG_ADDEND);
    match class {
        Nop | If                   => row(Measured, Folds, 1),
        //                                    basis       latency, and stages
        AddImmediate | Add         => integer(Measured,   1, EX1, EX3),
        Logic                      => integer(Measured,   1, EX2, EX3),
        AddWide | AddShifted       => integer(Measured,   1, EX2, EX3).early(1),
        LogicWide | LogicShifted   => integer(Measured,   1, EX2, EX3).early(1),
        Shift | ExtractField       => integer(Measured,   1, EX1, EX2),
        InsertField                => integer(Measured,   1, EX2, EX2).early(1).takes(SLOT0),
        Extend | Dsp               => integer(Measured,   1, EX2, EX2).takes(SLOT0),
        Select                     => integer(Measured,   1, EX3, EX3),
        LongShift                  => integer(Assumed,    2, EX2, EX2).takes(SLOT0),
        Multiply                   => integer(Measured,   2, EX2, EX2).late(1).takes(MAC),
        MultiplyAccumulateLong     => rule(Multiply).marks(LONG_ADDEND).after(STORE_DATA),
        Divide { signed: false }   => integer(Documented, 1, EX2, EX2).cycles(5),
        Divide { signed: true }    => integer(Documented, 1, EX2, EX2).cycles(6),

        LoadWord                   => row(Measured,   Either, 2).after(ACCESS),
        LoadNarrow                 => row(Measured,   Either, 3).after(ACCESS),
        LoadPair                   => row(Measured,   Either, 2).after(ACCESS).takes(PAIR_LOAD),
        LoadMultiple               => row(Documented, Alone,  2).after(ACCESS),
        Store                      => store(Measured,   Either),
        StorePair                  => store(Measured,   Either).takes(PAIR_STORE),
        StoreMultiple              => store(Documented, Alone),

        Branch                     => row(Assumed,    Folds,  1).bubbles(0, 0, 3),
        Call                       => row(Assumed,    Either, 1).bubbles(0, 0, 3),
        ConditionalBranch          => row(Measured,   Folds,  1).late(3).bubbles(0, 0, 6),
        CompareAndBranch           => row(Assumed,    Either, 1).stages(EX3, EX3).bubbles(0, 0, 6),
        Return | IndirectBranch    => row(Documented, Either, 1).stages(EX2, EX2).bubbles(0, 0, 7),
        LoadPc                     => row(Assumed,    Alone,  2).after(ACCESS).bubbles(0, 0, 7),
        TableBranch                => row(Assumed,    Alone,  1).after(ACCESS).bubbles(0, 1, 8),
        LoopStart                  => row(Assumed,    Either, 1).stages(EX1, EX3).bubbles(0, 0, 6),
        LoopEnd                    => row(Measured,   Folds,  1).bubbles(0, 0, 4),
        DataBarrier                => row(Assumed,    Alone,  1).cycles(4),
        InstructionBarrier         => row(Assumed,    Alone,  1).cycles(8),
        System                     => row(Assumed,    Alone,  1).stages(EX2, EX2).cycles(2),

        FpMove | FpCompare         => extension(Documented, 1),
        FpToCore                   => extension(Measured,   1),
        FpConvert                  => extension(Assumed,    2),
        FpAdd(Half | Single)       => extension(Documented, 2),
        FpMultiply(Half | Single)  => extension(Documented, 3),
        FpFused(Half | Single)     => extension(Documented, 4).late(2),
        FpChained(Half | Single)   => extension(Documented, 5).late(3),
        FpDivide(Half)             => extension(Documented, 2).cycles(5),
        FpDivide(Single)           => extension(Documented, 2).cycles(16),
        // The guide gives ranges for doubles. These lie in the middle.
        FpAdd(Double)              => double(3, 3),
        FpMultiply(Double)         => double(3, 5),
        FpFused(Double)            => double(3, 10),
        FpChained(Double)          => double(3, 10),
        FpDivide(Double)           => double(2, 30),
        FpLoad                     => row(Assumed,    Either, 3).after(ACCESS),
        FpLoadMultiple             => row(Documented, Alone,  3).after(ACCESS),
        FpStore                    => store(Assumed,    Either).late(3),
        FpStoreMultiple            => store(Documented, Alone).late(3),

        VectorLogic                => extension(Measured,   1).ticks_in_any(A | B),
        VectorAdd                  => extension(Measured,   1).ticks(A),
        VectorRoundingShift        => extension(Assumed,    2).ticks(A),
        VectorNarrow               => extension(Assumed,    2).ticks(A).late(1),
        VectorMultiply             => extension(Measured,   2).ticks(B),
        VectorReduce               => extension(Documented, 3).ticks(B).late(1),
        VectorExtreme              => extension(Assumed,    3).ticks(B).late(1),
        VectorCompare              => extension(Documented, 1).ticks(C),
        VectorPredicate            => extension(Documented, 1),
        VectorToCore               => extension(Measured,   3).takes(B),
        VectorFromCore             => extension(Measured,   1).ticks_in_any(A | B),
        VectorFloatAdd             => extension(Documented, 2).ticks(A),
        VectorFloatMultiply        => extension(Documented, 3).ticks(B),
        VectorFloatFused           => extension(Documented, 4).ticks(A | B).late(2),
        VectorLoad { .. }          => vector_load(Documented, 4),
        VectorLoadInterleaved      => vector_load(Measured,   6),
        VectorStore { .. }         => vector_store.ticks(STORE).blocks(ALU | ACCESS),
        VectorGather               => row(Measured, Alone, 4).cycles(3).after(LOAD | STORE),
        VectorScatter              => row(Measured, Alone, 1).cycles(3).after(LOAD | STORE).late(3),
    }
}
