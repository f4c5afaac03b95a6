//! Firmware that tests the core's system side, on every engine.
//!
//! Each `expected.txt` is what QEMU printed, and is checked against QEMU again. Where QEMU lacks the feature,
//! the expectation is the architecture's rule, stated in the test or in the firmware.

use std::path::{Path, PathBuf};

use crate::support::{Build, Outcome, Program, Toolchain, emu, engines, qemu, root, test_engines, tool};

fn build(toolchain: Toolchain, folder: &str, flags: &[&str]) -> Option<PathBuf> {
    let name = format!("system-{folder}-{toolchain:?}{}", flags.concat());
    Some(Build::new(toolchain)?.args(flags).args([format!("firmware-tests/{folder}/main.c")]).link(&name))
}

fn expected(folder: &str) -> String {
    std::fs::read_to_string(root().join("firmware-tests").join(folder).join("expected.txt")).unwrap()
}

/// Runs `image` on every engine, which must agree on the output, the status and the count of instructions.
fn run_everywhere(image: &Path, options: &[&str]) -> Outcome {
    let run = |engine| {
        let (outcome, report) = emu("run").arg(image).args(options).args(["--engine", engine]).run_with_report();
        (outcome, report["cpu"]["instructions"].as_u64().unwrap())
    };
    let (reference, count) = run("interp");
    // Most of this code runs too seldom to be compiled unasked. Compiling a whole C library would take too long.
    let eager = test_engines().next().filter(|_| std::fs::metadata(image).unwrap().len() < 100_000);
    for engine in engines().into_iter().filter(|engine| *engine != "interp").chain(eager) {
        let (outcome, instructions) = run(engine);
        assert!((&outcome.stdout, outcome.status) == (&reference.stdout, reference.status), "{outcome}\n{reference}");
        assert_eq!(instructions, count, "{engine} counts differently");
    }
    reference
}

#[track_caller]
fn assert_prints(outcome: &Outcome, expected: &str) {
    let difference = outcome.stdout.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
    assert!(outcome.stdout == expected, "found and expected: {difference:#?}\n{outcome}");
}

fn agrees_with_qemu(toolchain: Toolchain, folder: &str, flags: &[&str]) {
    let Some(image) = build(toolchain, folder, flags) else { return };
    assert_prints(&run_everywhere(&image, &["--platform", "corstone300"]).expect_quiet_success(), &expected(folder));
    if let Some(qemu) = qemu(&image) {
        assert_prints(&qemu.run().expect_status(0), &expected(folder));
    }
}

#[test]
fn priorities_tail_chaining_and_frames() {
    agrees_with_qemu(Toolchain::Bare, "exceptions", &[]);
}

#[test]
fn every_fault_and_the_mpu() {
    agrees_with_qemu(Toolchain::Bare, "faults", &[]);
}

#[test]
fn a_scheduler_keeps_fp_and_mve_context() {
    agrees_with_qemu(Toolchain::Bare, "scheduler", &[]);
    agrees_with_qemu(Toolchain::Clang, "scheduler", &[]);
}

#[test]
fn overwritten_code_is_seen_through_every_alias() {
    agrees_with_qemu(Toolchain::Bare, "overlays", &[]);
}

#[test]
fn builds_for_older_cores_run() {
    for (core, abi) in [("m0", "soft"), ("m3", "soft"), ("m4", "hard"), ("m7", "hard"), ("m33", "hard")] {
        agrees_with_qemu(Toolchain::Gcc, "portable", &[&format!("-mcpu=cortex-{core}"), &format!("-mfloat-abi={abi}")]);
    }
}

#[test]
#[cfg(feature = "unicorn")]
fn unicorn_itself_runs_most_of_ordinary_code() {
    let Some(image) = build(Toolchain::Gcc, "portable", &[]) else { return };
    let run = emu("run -v --platform corstone300 --engine unicorn").arg(image);
    let (outcome, report) = run.run_with_report();
    let (_, rest) = outcome.stderr.split_once("Unicorn ran ").unwrap_or_else(|| panic!("{outcome}"));
    let by_unicorn: u64 = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(2 * by_unicorn > report["cpu"]["instructions"].as_u64().unwrap(), "{outcome}");
}

#[test]
fn a_reset_request_restarts_and_a_lockup_stops() {
    let Some(image) = build(Toolchain::Bare, "reset", &[]) else { return };
    let outcome = run_everywhere(&image, &["--platform", "corstone300"]);
    assert_prints(&outcome.expect_status(123).expect_stderr("HardFault_Handler"), &expected("reset"));
    if let Some(qemu) = qemu(&image) {
        assert_prints(&qemu.run().expect_stderr("Lockup"), &expected("reset"));
    }
}

#[test]
fn sleep_and_counters_follow_their_rules() {
    let Some(image) = build(Toolchain::Bare, "sleep", &[]) else { return };
    run_everywhere(&image, &["--platform", "corstone300"]).expect_quiet_success().expect_stdout("on time: yes");
}

/// The Secure image, and the Non-secure one as raw bytes.
fn build_trustzone() -> Option<(PathBuf, PathBuf)> {
    let gateways = Path::new(env!("CARGO_TARGET_TMPDIR")).join("system-gateways.o");
    let secure = Build::new(Toolchain::Bare)?
        .args(["-mcmse", "-Wl,--cmse-implib,--section-start=.gnu.sgstubs=0x10030000"])
        .args(["-Xlinker", "--out-implib", "-Xlinker", gateways.to_str()?])
        .args(["firmware-tests/trustzone/secure.c", "-lgcc"])
        .link("system-secure");
    let non_secure = Build::new(Toolchain::Bare)?
        .args(["--own-startup", "-T", "firmware-tests/trustzone/non_secure.ld"])
        .args(["firmware-tests/trustzone/non_secure.c", gateways.to_str()?])
        .link("system-non-secure");
    let raw = non_secure.with_extension("bin");
    Program::new(tool("arm-none-eabi-objcopy")?)
        .args(["-O", "binary"])
        .args([&non_secure, &raw])
        .run()
        .expect_status(0);
    Some((secure, raw))
}

#[test]
fn a_secure_and_a_non_secure_image_call_and_interrupt_each_other() {
    let Some((secure, non_secure)) = build_trustzone() else { return };
    let data = format!("{}@0x40000", non_secure.display());
    let outcome = run_everywhere(&secure, &["--platform", "corstone300", "--data", &data]);
    assert_prints(&outcome.expect_quiet_success(), &expected("trustzone"));
    if let Some(qemu) = qemu(&secure) {
        let loader = format!("loader,file={},addr=0x40000", non_secure.display());
        assert_prints(&qemu.args(["-device", &loader]).run().expect_status(0), &expected("trustzone"));
    }
}

#[test]
fn pointer_authentication_and_branch_targets_are_checked_when_enabled() {
    let Some(image) = build(Toolchain::Clang, "pacbti", &["--corstone320", "-mbranch-protection=standard"]) else {
        return;
    };
    // Each failed check is an INVSTATE UsageFault: at the AUT, or at the instruction that is no landing pad.
    let cases = [
        ("signed_return", None),
        ("changed_stack", Some(6)),
        ("changed_key", Some(14)),
        ("general_pointer", Some(14)),
        ("authenticated_branch", None),
        ("jump_to_pad", None),
        ("jump_past_pad", Some(14)),
        ("call_without_pad", Some(0)),
        ("changed_return", Some(12)),
    ];
    let fault = |offset| format!(" exception 6, EXC_RETURN fffffff9, CFSR 00020000, at +{offset}");
    let off = cases[..8].iter().map(|(name, _)| format!("{name}:\n")).collect::<String>();
    let on = cases.map(|(name, offset)| format!("{name}:{}\n", offset.map(fault).unwrap_or_default())).concat();
    let platform = root().join("firmware-tests/pacbti/platform.yaml");
    let outcome = run_everywhere(&image, &["--platform", platform.to_str().unwrap()]);
    assert_prints(
        &outcome.expect_quiet_success(),
        &format!("off\ncompiled_code: 2584\n{off}on\ncompiled_code: 2584\n{on}"),
    );
}
