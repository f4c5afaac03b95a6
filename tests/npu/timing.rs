//! Beats and cycle estimates, against counts that were published for Arm's FVPs.

use serde_json::Value;

use super::Case;
use crate::support::corpus;

fn counts(case: &Case, options: &[&str]) -> Value {
    let (outcome, mut report) = case.command().args(options).run_with_report();
    outcome.expect_quiet_success();
    report["npu"].take()
}

#[track_caller]
fn assert_within(percent: f64, ours: &Value, published: &Value, what: &str) {
    let error = 100.0 * (ours.as_f64().unwrap() / published.as_f64().unwrap() - 1.0);
    assert!(error.abs() <= percent, "{what}: {ours} is {error:.1}% from {published}");
}

#[test]
fn a_published_network_has_the_fvps_beats_and_nearly_its_cycles() {
    let Some(folder) = corpus("timing") else { return };
    let cases = Case::all_in(&folder);
    assert_eq!(cases.len(), 11, "one for each configuration of the NPU");
    for case in cases {
        let (ours, fvp) = (counts(&case, &[]), &case.facts["fvp"]);
        let variant = case.facts["accelerator"].as_str().unwrap();
        assert_within(
            if variant.contains("u55") { 5.0 } else { 10.0 },
            &ours["active_cycles"],
            &fvp["active_cycles"],
            variant,
        );
        for (port, published) in fvp["beats"].as_object().into_iter().flatten() {
            let percent = if variant.contains("u85") && port == "ext_read" { 7.0 } else { 0.0 };
            assert_within(percent, &ours["beats"][port], published, &format!("{variant} {port}"));
        }
    }
}

#[test]
fn mobilenet_is_near_its_published_cycles() {
    let Some(folder) = corpus("models") else { return };
    for (variant, published) in [("u55-128", 7_364_988), ("u65-512", 2_423_399), ("u85-256", 2_873_773)] {
        let case = Case::open(folder.join(format!("mobilenet_v2-{variant}")));
        // docs/npu-timing.md publishes 3.3% at worst.
        assert_within(3.5, &counts(&case, &[])["active_cycles"], &published.into(), variant);
    }
}

#[test]
fn slower_memory_costs_cycles_but_no_beats() {
    let case = Case::kept("weight_buffering-04-int8-u55-64");
    let [ideal, flash] = ["ideal", "u55-high-end"].map(|profile| counts(&case, &["--memory", profile]));
    assert_eq!(ideal["beats"], flash["beats"]);
    // That flash gives one beat in eight cycles.
    let floor = 8 * flash["beats"]["ext_read"].as_u64().unwrap();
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
