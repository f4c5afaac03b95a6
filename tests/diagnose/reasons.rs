//! Failures whose reason the core has recorded, and the verdict at each kind of end.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::{Pair, expect_pairs, on_300, pair_images, run_case};
use crate::support::{Build, Toolchain, arm_runner, emu, root};

static IMAGES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| pair_images("reasons"));

#[test]
fn a_fault_comes_with_the_rule_that_it_met() {
    let fault = |name, facts| Pair { name, status: 123, heading: "error[fault]", facts };
    let pairs = [
        fault("regions_overlap", &["buffer+0x24", "MPU regions 2 (", "and 5 (", "overlap", "!help"]),
        fault("read_only_region", &["MPU region 3 (", "is read-only"]),
        fault("masked_call", &["masked_call (", "SVC", "PRIMASK masks it", "PRIMASK was set by masked_call"]),
        fault("call_from_handler", &["cannot pre-empt IRQ 6", "0x40 against its own 0xc0"]),
        fault("other_states_return", &["return_as_non_secure", "which is for a Non-secure one", "help"]),
        fault("past_memory", &["past the end of dtcm, which has 512 KiB"]),
        fault("other_board", &["npu on corstone310", "corstone320"]),
        fault("equal_registers", &["vrev64", "UNPREDICTABLE", "the same register, q0"]),
        fault("not_callable", &["gateway (", "SAU region 2 (", "NSCCFG", "!veneer"]),
        fault("no_sau_region", &["0x20071000", "no SAU region holds the address"]),
        Pair {
            heading: "uses a stack that lay below the limit",
            ..fault("stale_limit", &["MSPLIM, 0x3007e000", "set by set_limit", "!help"])
        },
        Pair {
            heading: "error[unhandled-interrupt]",
            ..fault(
                "old_table",
                &[
                    "VTOR is 0x10000000, as it was at reset",
                    "own_table",
                    "enabled by start_systick",
                    "help: point VTOR",
                ],
            )
        },
        Pair {
            heading: "error[lockup]",
            // SysTick's vector is the 16th word.
            ..fault(
                "unreadable_table",
                &[
                    "the vector at 0x3008003c",
                    "cannot be read",
                    "VTOR is 0x30080000, as unreadable_table (",
                    "VECTTBL",
                    "!exception's frame",
                ],
            )
        },
    ];
    expect_pairs(&IMAGES, &pairs);
}

#[test]
fn a_hang_or_a_limit_says_what_became_of_each_interrupt() {
    let hang = |name, heading, facts| Pair { name, status: 124, heading, facts };
    let (sleep, spin, limit) = ("error[endless-sleep]", "error[endless-loop]", "error[limit]");
    let pairs = [
        hang("never_cleared", limit, &["IRQ 34 (uart0) is taken again and again, since finish"]),
        hang("disabled_again", sleep, &["IRQ 34 (uart0) is pending", "not enabled in the NVIC: silence ("]),
        hang("late_sleep", sleep, &["IRQ 34 (uart0) has already been handled once", "by acknowledge"]),
        hang("still_secure", sleep, &["non_secure_write", "could not enable IRQ 6", "ITNS"]),
        hang("wrong_number", limit, &["IRQ 34 (uart0) is pending", "enabled but never raised: IRQ 35"]),
        hang("starved", limit, &["Thread mode has not run for", "SysTick"]),
        hang("keyless_reset", spin, &["lacks the key"]),
        hang("fault_then_sleep", sleep, &["went on after a fault", "trap instruction"]),
    ];
    expect_pairs(&IMAGES, &pairs);
}

#[test]
fn an_interrupt_storm_draws_one_warning_and_the_run_goes_on() {
    // It takes a million interrupts, so only the faster image runs.
    let Some(image) = IMAGES.last() else { return };
    let options = ["--max-instructions=100000000"];
    run_case(image, "storm+", &options).expect_quiet_success();
    let outcome = run_case(image, "storm", &options).expect_status(0);
    assert_eq!(outcome.stderr.matches("warning[interrupt-storm]").count(), 1, "{outcome}");
    outcome.expect_stderr("IRQ 34 (uart0) is taken again and again, since acknowledge_late (");
}

#[test]
fn every_end_has_a_verdict() {
    let end = |name, status, heading, facts| Pair { name, status, heading, facts };
    let pairs = [
        end("aborts", 1, "error[abort]", &["prepare (reasons.c:", "calls abort", "backtrace", "main"]),
        end("asserts", 1, "error[abort]", &["asserts (reasons.c:", "fails an assertion"]),
        end("spinning_exit", 93, "", &["!error"]),
        end("ticking_exit", 93, "", &["!error"]),
        end("dropped_status", 0, "warning[exit-status-lost]", &["status 3"]),
        end("exit_from_fault", 0, "warning[fault]", &["exit_from_fault", "ended the program with status 0"]),
        end("exiting_default_handler", 7, "error[unhandled-interrupt]", &["IRQ 6", "leave_badly", "status 7"]),
    ];
    expect_pairs(&IMAGES, &pairs);
}

#[test]
fn newlibs_spinning_exit_gives_its_status() {
    let Some(build) = Build::new(Toolchain::Gcc) else { return };
    let image = build.args(["firmware-tests/diagnose/newlib_exit.c", "-D_exit=unused_exit"]).link("newlib-exit");
    run_case(&image, "healthy", &[]).expect_quiet_success();
    assert_eq!(run_case(&image, "failing", &[]).expect_status(93).stderr, "");
}

#[test]
fn the_npu_is_the_drivers_unless_something_else_decides() {
    let model = root().join("firmware-tests/runner/convnet_u55_128/model.pte");
    for (product, level, own, other) in [(0, "-O0", "u55", "u65-256"), (1, "-O2", "u65", "u55-128")] {
        let Some(build) = Build::new(Toolchain::Bare) else { return };
        let arguments = ["firmware-tests/diagnose/npu_driver.c", level, &format!("-DPRODUCT={product}")];
        let image = build.args(arguments).link(&format!("npu-driver-{own}"));
        let (outcome, report) = on_300("run", &image).run_with_report();
        assert!(report["npu"]["variant"].as_str().unwrap().contains(own), "{report}");
        assert_eq!(outcome.expect_quiet_success().stdout, "");

        let refused = on_300("run", &image).arg(format!("--npu=ethos-{other}")).run().expect_stdout("refused");
        let refused = refused.expect_status(123).expect_stderr("error[npu-refused]").expect_stderr("asked for");
        refused.expect_stderr(&format!("driver is built for an ethos-{own}"));

        let with_model = on_300("run", &image).arg(format!("--data={}@0x90000000", model.display())).run();
        match product {
            0 => with_model.expect_quiet_success(),
            _ => with_model.expect_status(123).expect_stderr("ethos-u55-128").expect_stderr("because the model in"),
        };
    }
}

#[test]
fn arms_drivers_show_their_npu() {
    for (runtime, npu) in [("tflm", "U55"), ("tflm", "U65"), ("executorch", "U55")] {
        let Some(runner) = arm_runner("300", runtime, npu) else { return };
        let run = || emu("run --platform=corstone300").arg(&runner);
        let (outcome, report) = run().run_with_report();
        assert!(report["npu"]["variant"].as_str().unwrap().contains(&npu.to_lowercase()), "{report}");
        assert!(!outcome.stderr.contains("npu-refused"), "{outcome}");
        let other = if npu == "U55" { "--npu=ethos-u65-256" } else { "--npu=ethos-u55-128" };
        run().arg(other).run().expect_stderr("error[npu-refused]");
    }
}
