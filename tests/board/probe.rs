//! Output through the ITM and RTT, and texts that end a run.

use std::path::PathBuf;

use emu::{Error, Firmware};

use crate::support::{Outcome, emu, engines, keep, scenario, test_engines};

fn image(name: &str) -> PathBuf {
    scenario("probe/corstone300", name)
}

fn run(options: &str, name: &str) -> Outcome {
    emu(&format!("run {options}")).arg(image(name)).run()
}

fn rtt_text() -> String {
    "through RTT\n".repeat(500) + "through the UART\nthe end\n"
}

#[test]
fn every_engine_shows_all_of_the_output_in_order() {
    for (option, name, expected) in [
        ("--itm", "itm", "through the ITM!?.\nthrough the UART\n".to_owned()),
        ("--rtt", "rtt", rtt_text()),
        ("--rtt", "rtt-blocking", rtt_text()),
    ] {
        let mut counts = Vec::new();
        for engine in engines().into_iter().chain(test_engines()) {
            let (outcome, report) = emu(&format!("run {option} --engine {engine}")).arg(image(name)).run_with_report();
            assert_eq!(outcome.expect_quiet_success().stdout, expected, "{name} on {engine}");
            counts.push(report["cpu"]["instructions"].clone());
        }
        assert!(counts.iter().all(|count| *count == counts[0]), "{name}: {counts:?}");
    }
    let fvp = emu("fvp FVP_Corstone_SSE-300 --itm -C cpu0.semihosting-enable=1").arg(image("itm"));
    fvp.run().expect_quiet_success().expect_stdout("through the ITM");
}

#[test]
fn output_that_nothing_reads_draws_a_warning() {
    let outcome = run("", "itm").expect_status(0).expect_stderr("warning[unread-output]").expect_stderr("add --itm");
    assert_eq!(outcome.stdout, "through the UART\n");
    run("", "rtt").expect_status(0).expect_stderr("63 bytes to RTT channel 0").expect_stderr("add --rtt");
    run("", "rtt-blocking").expect_status(124).expect_stderr("the ring is full");
}

#[test]
fn rtt_is_found_without_its_symbol() {
    let nameless = |name: &str| {
        let mut bytes = std::fs::read(image(name)).unwrap();
        while let Some(at) = memchr::memmem::find(&bytes, b"_SEGGER_RTT") {
            bytes[at] = b'x';
        }
        emu("run --rtt").arg(keep(&format!("probe-nameless-{name}.elf"), &bytes)).run()
    };
    assert_eq!(nameless("rtt-blocking").expect_quiet_success().stdout, rtt_text());
    nameless("itm").expect_status(0).expect_stderr("RTT gave no output");
}

#[test]
fn a_text_ends_the_run_by_whichever_way_it_comes() {
    for (option, name, text) in [("--itm", "itm", "ITM"), ("--rtt", "rtt", "RTT"), ("--itm", "itm", "UART")] {
        let failed = run(&format!("{option} --fail-on absent --fail-on {text}"), name);
        assert!(failed.expect_status(1).expect_stderr("error[failure-text]").stdout.ends_with(text));
        assert!(run(&format!("{option} --exit-on {text}"), name).expect_quiet_success().stdout.ends_with(text));
    }
    run("--itm --fail-on absent", "itm").expect_quiet_success();
    run("--itm --fail-on UART --exit-on UART", "itm").expect_status(1);
    let directory = tempfile::tempdir().unwrap();
    let logged = emu("run --uart uart0=log --fail-on UART").arg(image("itm")).current_dir(&directory);
    logged.run().expect_status(1);
    emu("run --fail-on=").arg(image("itm")).run().expect_status(2);
}

#[test]
fn the_library_reads_them_too_and_a_snapshot_keeps_its_place() -> Result<(), Error> {
    let mut board = Firmware::new(image("rtt")).rtt(true).start()?;
    board.run_instructions(20_000)?;
    let snapshot = board.snapshot()?;
    for _ in 0..2 {
        assert!(board.run().is_success());
        assert_eq!(board.output(), rtt_text());
        board.restore(&snapshot)?;
    }
    let verdict = Firmware::new(image("itm")).itm(true).fail_on("the ITM").start()?.run();
    assert_eq!((verdict.status(), verdict.findings().next()), (1, Some("failure-text")));
    Ok(())
}
