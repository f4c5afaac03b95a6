//! What an NPU job touches, against the firmware's buffers, and what an illegal stream does to a run.

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::expect_finding;
use crate::support::{Build, Outcome, Toolchain, emu};

static IMAGE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let arguments = ["--corstone320", "-fno-toplevel-reorder", "firmware-tests/diagnose/npu_regions.c"];
    Some(Build::new(Toolchain::Bare)?.args(arguments).link("npu-regions"))
});

fn run(case: &str, options: &[&str]) -> Option<Outcome> {
    let mut choice = tempfile::NamedTempFile::new().unwrap();
    write!(choice, "{case}\0").unwrap();
    let data = format!("--data={}@0x90000000", choice.path().display());
    Some(emu("run").arg(IMAGE.as_ref()?).args(["--platform=corstone320", &data]).args(options).run())
}

#[test]
fn a_job_that_fills_its_buffer_draws_no_finding() {
    let Some(outcome) = run("healthy", &["--sanitize"]) else { return };
    outcome.expect_quiet_success();
}

#[test]
fn an_overrun_is_a_warning_and_under_the_sanitizer_an_error() {
    let cases: [(&str, &[&str]); 4] = [
        (
            "writes_past",
            &["writes up to 16 bytes past the end of work_area", "needs 272 bytes and has 256", "calibration"],
        ),
        ("inside", &["writes up to 32 bytes past the end of work_area", "region 1 needs 256 bytes and has 224"]),
        ("reads_past", &["reads up to 16 bytes past the end of constants", "region 0 needs 528 bytes and has 512"]),
        ("unnamed", &["writes up to 128 bytes past the end of the free memory", "in its way: after_unnamed"]),
    ];
    for (case, names) in cases {
        let Some(plain) = run(case, &[]) else { return };
        plain.expect_status(0).expect_stderr("warning[npu-overrun]").expect_stderr(names[0]);
        expect_finding(run(case, &["--sanitize"]).unwrap(), 123, "npu-overrun", names);
    }
    run("writes_past", &["--sanitize", "--allow=npu-overrun"]).unwrap().expect_quiet_success();
}

#[test]
fn a_stream_that_fails_on_the_fvp_ends_the_run_unless_it_is_allowed() {
    let Some(outcome) = run("gather", &[]) else { return };
    expect_finding(outcome, 123, "npu-unwritten", &["DMA0_SIZE0", "Vela 5.1.0"]);
    run("gather", &["--allow=npu-unwritten"]).unwrap().expect_quiet_success();
}
