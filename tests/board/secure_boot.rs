//! The life cycle manager and its file of OTP, the key management unit, and resets.

use std::fs;
use std::path::Path;

use emu::{Code, Error, Firmware};
use serde_json::{Value, json};

use crate::support::{Outcome, emu, on_every_engine, prebuilt, scenario};

const IMAGE: &str = "boot/corstone320";

/// The states and modes are the constants of TF-M's driver.
const FROM_BLANK: &str = "\
    state cccc3c3c, mode 000033cc, provisioning 0\n\
    state cccc3c3c, mode 111155aa, provisioning 0\n\
    state cccc3c3c, mode 111155aa, provisioning 1\n\
    state dddd5a5a, mode 111155aa, provisioning 0\n\
    state dddd5a5a, mode 111155aa, provisioning 1\n";
const PROVISIONED: &str = "state eeeea5a5, mode 111155aa, provisioning 0\nown word 3f, hidden words 0\n";

fn run(name: &str) -> Outcome {
    on_every_engine(IMAGE, name)
}

fn provision(otp: &Path) -> Outcome {
    emu("run --platform corstone320 --otp").arg(otp).arg(scenario(IMAGE, "provision")).run()
}

#[test]
fn a_blank_chip_is_provisioned_across_resets() {
    assert_eq!(run("provision").expect_quiet_success().stdout, [FROM_BLANK, PROVISIONED].concat());
    let on_315 = emu("run --platform corstone315").arg(scenario(IMAGE, "provision")).run();
    on_315.expect_quiet_success().expect_stdout(PROVISIONED);
}

#[test]
fn a_file_keeps_the_chip_provisioned() -> Result<(), Error> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("my chip.json");
    provision(&file).expect_quiet_success().expect_stdout(FROM_BLANK);
    let text = fs::read_to_string(&file).unwrap();
    let words = json!({
        "0x00e0": "0x0000ffff", "0x00e4": "0xffffffff", "0x00e8": "0x00000800", "0x00ec": "0xffffffff",
        "0x0100": "0x0000003f",
    });
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json!({ "format": 1, "otp": words }));
    for saved in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        fs::write(&file, saved).unwrap();
        assert_eq!(provision(&file).expect_quiet_success().stdout, PROVISIONED);
    }
    let mut board = Firmware::new(scenario(IMAGE, "provision")).platform("corstone320").otp_file(&file).start()?;
    assert!(board.run().is_success());
    assert_eq!(board.output(), PROVISIONED);

    fs::write(&file, "").unwrap();
    provision(&file).expect_quiet_success().expect_stdout(FROM_BLANK);
    Ok(())
}

#[test]
fn a_wrong_file_of_otp_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("chip.json");
    for (text, problem) in [
        (r#"{"format": 2, "fuses": []}"#, "its format is 2"),
        (r#"{"format": 1, "otp": {"0x4000": "1"}}"#, "0x4000 is not a multiple of 4 below 0x4000"),
        (r#"{"format": 1, "otp": {"2": "1"}}"#, "0x2 is not a multiple of 4"),
        (r#"{"format": 1, "stop": {}}"#, "missing field `otp`"),
        ("my notes", "is not a file of OTP"),
    ] {
        fs::write(&file, text).unwrap();
        provision(&file).expect_status(2).expect_stderr("chip.json").expect_stderr(problem);
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
    let without_lcm = emu("run --otp").arg(&file).arg(prebuilt("runner/corstone300")).run();
    without_lcm.expect_status(2).expect_stderr("corstone300 has no OTP");
}

#[test]
fn a_locked_key_can_be_exported_but_not_read() {
    run("keys")
        .expect_quiet_success()
        .expect_stdout("slots: 00000020\n")
        .expect_stdout("key a0, ")
        .expect_stdout("key 0, status 1, exported a0 to a3\nSAM 11, power 11, security 0\n");
}

#[test]
fn each_reset_leaves_its_bit_in_the_syndrome() {
    assert_eq!(run("syndromes").expect_status(0).stdout, "1 100 20 20 4 2 8 ");
    run("masked").expect_status(0).expect_stderr("warning[reset-masked]");
}

#[test]
fn a_system_that_resets_for_ever_is_stopped_and_explained() -> Result<(), Error> {
    for (name, evidence) in [
        ("resets-for-ever", "resets it in system_reset"),
        ("alternates-for-ever", "every 2 boots"),
        ("starves-for-ever", "the Secure watchdog resets it in wait_for_reset"),
    ] {
        run(name).expect_status(124).expect_stderr("error[reset-loop]").expect_stderr(evidence);
    }
    let verdict = Firmware::new(scenario(IMAGE, "resets-for-ever")).platform("corstone320").start()?.run();
    assert!(verdict.diagnostics().iter().any(|finding| finding.code() == Code::ResetLoop));
    Ok(())
}

#[test]
fn firmware_that_counts_its_boots_is_left_to_finish() {
    for name in ["counts-in-memory", "counts-in-a-register"] {
        run(name).expect_quiet_success();
    }
}
