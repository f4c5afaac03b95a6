//! Backtraces name every caller that can be proved, and no other.

use super::{on_300, run_case};
use crate::support::{Build, Outcome, Toolchain};
use crate::system::build_trustzone;

/// The functions of the last backtrace's outermost handler or thread, innermost first.
fn callers(outcome: &Outcome) -> Vec<&str> {
    let (_, backtrace) = outcome.stderr.rsplit_once("backtrace:\n").unwrap_or_else(|| panic!("{outcome}"));
    let frames: Vec<_> = backtrace.lines().take_while(|line| line.starts_with("    ")).collect();
    let outermost = frames.rsplit(|line| line.contains("was taken in")).next().unwrap();
    outermost.iter().filter_map(|line| line.split_whitespace().nth(1)).collect()
}

#[test]
fn a_call_that_has_returned_is_not_taken_for_the_caller() {
    let Some(build) = Build::new(Toolchain::Bare) else { return };
    let image = build.args(["firmware-tests/diagnose/callers.c"]).link("callers");
    let cases: [(&str, &[&str]); 3] =
        [("return", &["?"]), ("call", &["?", "calls_wildly", "main"]), ("tail", &["?", "main"])];
    for (case, expected) in cases {
        let outcome = run_case(&image, case, &[]).expect_status(123);
        let found = callers(&outcome);
        assert_eq!(found.split(|&name| name == "start_c").next().unwrap(), expected, "{outcome}");
    }
}

#[test]
fn a_backtrace_crosses_between_the_security_states() {
    let Some((secure, non_secure)) = build_trustzone() else { return };
    let data = format!("{}@0x40000", non_secure.display());
    // All of these fall in the loop in which each state calls the other.
    for limit in (1_000_000..1_000_090).step_by(7) {
        let run = on_300("run --replay-timeout=0", &secure)
            .args(["--data", &data, "--symbols"])
            .arg(non_secure.with_extension("elf"));
        let outcome = run.arg(format!("--max-instructions={limit}")).run().expect_status(124);
        let found = callers(&outcome);
        let mut rest = found.iter();
        let chain = ["calls", "call_chosen", "call_guarded"];
        assert!(chain.iter().all(|name| rest.any(|frame| frame == name)), "{outcome}");
    }
}
