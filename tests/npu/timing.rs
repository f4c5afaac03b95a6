//! Beats and cycle estimates, against counts that were published for Arm's FVPs.

use serde_json::Value;

use super::Case;
use super::assembler::*;
use crate::support::corpus;

fn counts(case: &Case, options: &[&str]) -> Value {
    let (outcome, mut report) = case.command().args(options).run_with_report();
    outcome.expect_quiet_success();
    report["npu"].take()
}

/// In percent.
fn error(ours: &Value, published: &Value) -> f64 {
    100.0 * (ours.as_f64().unwrap() / published.as_f64().unwrap() - 1.0)
}

#[track_caller]
fn assert_within(percent: f64, ours: &Value, published: &Value, what: &str) {
    let error = error(ours, published);
    assert!(error.abs() <= percent, "{what}: {ours} is {error:.1}% from {published}");
}

/// The counts for each of the NPU's configurations, with the case's own facts.
fn published(folder: &str) -> Option<Vec<(Value, Value)>> {
    let cases = Case::all_in(&corpus(folder)?);
    assert_eq!(cases.len(), 11, "one for each configuration of the NPU");
    Some(cases.into_iter().map(|case| (counts(&case, &[]), case.facts)).collect())
}

/// Holds the cycles to the mean and the worst error that docs/npu-timing.md publishes, in percent.
#[track_caller]
fn assert_cycles(runs: &[(Value, Value)], mean: f64, worst: f64) {
    let errors: Vec<_> =
        runs.iter().map(|(ours, facts)| error(&ours["active_cycles"], &facts["fvp"]["active_cycles"]).abs()).collect();
    assert!(errors.iter().all(|&error| error <= worst), "{errors:.1?}");
    assert!(errors.iter().sum::<f64>() <= mean * errors.len() as f64, "{errors:.1?}");
}

#[test]
fn keyword_spotting_has_the_fvps_beats_and_nearly_its_cycles() {
    let Some(runs) = published("timing") else { return };
    assert_cycles(&runs, 2.1, 5.2);
    for (ours, facts) in runs {
        let variant = facts["accelerator"].as_str().unwrap();
        for (port, published) in facts["fvp"]["beats"].as_object().into_iter().flatten() {
            let percent = if variant.contains("u85") && port == "ext_read" { 7.0 } else { 0.0 };
            assert_within(percent, &ours["beats"][port], published, &format!("{variant} {port}"));
        }
    }
}

#[test]
fn face_detection_has_the_fvps_beats_and_nearly_its_cycles() {
    let Some(runs) = published("timing-yolo") else { return };
    assert_cycles(&runs, 1.6, 3.9);
    // From the same source as the cycles: reads and writes of SRAM, and external reads.
    for (variant, beats) in [
        ("ethos-u55-32", [692_173, 427_993, 46_387]),
        ("ethos-u55-64", [690_759, 427_871, 46_438]),
        ("ethos-u55-128", [621_175, 427_941, 46_671]),
        ("ethos-u55-256", [565_453, 427_987, 46_803]),
        ("ethos-u65-256", [256_151, 199_502, 26_374]),
        ("ethos-u65-512", [258_101, 199_749, 26_814]),
    ] {
        let (ours, _) = runs.iter().find(|(_, facts)| facts["accelerator"] == variant).unwrap();
        let ours = ["sram_read", "sram_write", "ext_read"].map(|port| ours["beats"][port].as_u64().unwrap());
        assert_eq!(ours, beats, "{variant}");
    }
}

#[test]
fn mobilenet_is_near_its_published_cycles() {
    let Some(folder) = corpus("models") else { return };
    for (variant, published) in [("u55-128", 7_364_988), ("u65-512", 2_423_399), ("u85-256", 2_873_773)] {
        let case = Case::open(folder.join(format!("mobilenet_v2-{variant}")));
        // docs/npu-timing.md publishes 1.7% at worst.
        assert_within(1.8, &counts(&case, &[])["active_cycles"], &published.into(), variant);
    }
}

#[test]
fn reads_and_writes_share_a_memorys_cap() {
    let cycles = |beats_per_pulse| {
        let mut bench = Bench::new("u65-256");
        let sram = &mut bench.options.memory_timing.sram;
        (sram.pulse_on, sram.beats_per_pulse) = (1000, beats_per_pulse);
        bench.dma(0, CONSTANTS, 4096).emit(DMA_START, 0).run().cycles
    };
    // 256 beats are read, and as many written. The rest is the time to read the commands.
    assert!((256..300).contains(&cycles(0)), "{}", cycles(0));
    assert!((512..560).contains(&cycles(1000)), "{}", cycles(1000));
}

#[test]
fn the_input_buffer_takes_a_pixel_a_cycle_however_narrow() {
    // A stride of 3 reads 46x46 pixels of one byte, in about 180 beats, for only 256 results.
    let mut bench = Bench::new("u85-512");
    bench.ifm([46, 46, 1], I8, &[]).ofm([16, 16, 1], I8, 0).emit(OFM_BASE0, CONSTANTS).emit(ACC_FORMAT, 3 << 8);
    let job = bench.emit(0x115, 15).emit(0x116, 15).emit(KERNEL_STRIDE, 1 << 6 | 1 << 9).emit(POOL, POOL_MAX).run();
    assert!(job.fault.is_none() && job.beats.sram_read < 250 && job.cycles > 46 * 46, "{job:?}");
}

#[test]
fn nhwc_is_written_a_brick_at_a_time() {
    let mut bench = Bench::new("u55-128");
    bench.ifm([1, 4, 18], I8, &[]).ofm([1, 4, 18], I8, 0).emit(0x117, 23);
    // Pixels start 0, 2, 4 and 6 bytes into a beat of 8. Their first 16 channels touch 2, 3, 3 and 3 beats, the rest 1 each.
    assert_eq!(bench.emit(POOL, POOL_MAX).run().beats.sram_write, 15);
}

#[test]
fn slower_memory_costs_cycles_but_no_beats() {
    let case = Case::kept("weight_buffering-04-int8-u55-64");
    let [ideal, flash] = ["ideal", "u55-high-end"].map(|profile| counts(&case, &["--memory", profile]));
    assert_eq!(ideal["beats"], flash["beats"]);
    // That flash gives seven bursts of eight beats in 400 cycles.
    let floor = 400 * flash["beats"]["ext_read"].as_u64().unwrap() / 56;
    assert!(flash["active_cycles"].as_u64().unwrap() >= floor.max(ideal["active_cycles"].as_u64().unwrap() + 1));
    assert_eq!(counts(&case, &["--memory-mode", "sram-only"])["beats"]["ext_read"], 0);
}

#[test]
fn counts_do_not_depend_on_threads_or_kernels() {
    let case = Case::kept("cascade-08-int8-u55-64");
    let first = counts(&case, &["--threads", "1"]);
    assert_eq!(first, counts(&case, &["--threads", "4"]));
    assert_eq!(first, counts(&case, &["--reference"]));
}
