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
    // Most of this code runs too seldom to be compiled unasked. Cranelift would take too long over a whole C library.
    let is_small = std::fs::metadata(image).unwrap().len() < 100_000;
    let eager = test_engines().filter(|engine| *engine == "quick-eager" || *engine == "jit-eager" && is_small);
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
fn compiled_code_obeys_rules_that_change_under_it() {
    agrees_with_qemu(Toolchain::Bare, "warm", &[]);
}

#[test]
fn a_wait_for_a_deadline_is_skipped_to_the_very_cycle() {
    for (toolchain, level) in [(Toolchain::Gcc, "-O2"), (Toolchain::Gcc, "-O0"), (Toolchain::Clang, "-O2")] {
        let Some(image) = build(toolchain, "delays", &[level]) else { return };
        let run = |subcommand| emu(subcommand).arg(&image).args(["--platform", "corstone300", "-vv"]).run_with_report();
        // A profile needs every turn, so nothing is skipped for it.
        let ((skipping, report), (whole, whole_report)) = (run("run"), run("profile"));
        assert!(
            whole.stdout.starts_with(&skipping.stdout) && skipping.stdout.lines().count() == 9,
            "{skipping}\n{whole}"
        );
        assert!(!whole.stderr.contains("skipped"));
        assert_eq!(report["cpu"], whole_report["cpu"]);
        let counts = skipping.stderr.split("skipped ").skip(1).map(|rest| rest.split(' ').next().unwrap());
        let skipped: u64 = counts.map(|count| count.parse::<u64>().unwrap()).sum();
        let total = report["cpu"]["instructions"].as_u64().unwrap();
        assert!(skipped > total / 4 * 3, "{toolchain:?} {level}: only {skipped} of {total} were skipped");
    }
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
pub fn build_trustzone() -> Option<(PathBuf, PathBuf)> {
    static IMAGES: std::sync::OnceLock<Option<(PathBuf, PathBuf)>> = std::sync::OnceLock::new();
    IMAGES.get_or_init(link_trustzone).clone()
}

fn link_trustzone() -> Option<(PathBuf, PathBuf)> {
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

#[test]
fn watchpoints_steps_and_the_freeze_follow_their_rules() {
    let Some(image) = build(Toolchain::Bare, "monitor", &[]) else { return };
    run_everywhere(&image, &["--platform", "corstone300"]).expect_quiet_success().expect_stdout("is cleared: yes");
}

#[test]
fn an_extension_that_the_core_lacks_faults_and_is_not_advertised() {
    const UNDEFINSTR: &str = "00010000";
    const NOCP: &str = "00080000";
    let flags = ["-mcpu=cortex-m55+nomve+nofp", "-mfloat-abi=soft", "-Wno-format"];
    let Some(image) = build(Toolchain::Bare, "options", &flags) else { return };
    let names = ["register_file", "scalar_float", "integer_vector", "float_vector", "long_shift", "plain_loop"];
    let directory = tempfile::tempdir().unwrap();
    let platform = directory.path().join("board.yaml");
    // With neither extension CPACR stays zero, so their encodings are those of a coprocessor that is not there.
    for (trustzone, fpu, mve, faults) in [
        (true, true, 2, ["", "", "", "", "", ""]),
        (false, true, 2, ["", "", "", "", "", ""]),
        (true, true, 1, ["", "", "", UNDEFINSTR, "", ""]),
        (true, true, 0, ["", "", UNDEFINSTR, UNDEFINSTR, UNDEFINSTR, ""]),
        (true, false, 1, ["", UNDEFINSTR, "", UNDEFINSTR, "", ""]),
        (false, false, 0, [NOCP, NOCP, NOCP, NOCP, UNDEFINSTR, ""]),
    ] {
        let level = ["none", "integer", "float"][mve];
        let text = format!("extends: corstone300\ncpu: {{ trustzone: {trustzone}, fpu: {fpu}, mve: {level} }}");
        std::fs::write(&platform, text).unwrap();
        let exc_return = if trustzone { "fffffff9" } else { "ffffffb8" };
        let place = if trustzone { ", at +0" } else { "" };
        let line = |(name, cfsr): (&str, &str)| match cfsr {
            "" => format!("{name}:\n"),
            _ => format!("{name}: exception 3, EXC_RETURN {exc_return}, CFSR {cfsr}, HFSR 40000000{place}\n"),
        };
        let round: String = names.into_iter().zip(faults).map(line).collect();
        let security = if trustzone { "3, TT.S 1, SAU regions 8, SDME 1" } else { "0, TT.S 0, SAU regions 0, SDME 0" };
        let features =
            format!("ID_PFR1.Security {security}\nMVFR0.FPSP {}, MVFR1.MVE {mve}\n", if fpu { 2 } else { 0 });
        let outcome = run_everywhere(&image, &["--platform", platform.to_str().unwrap()]).expect_quiet_success();
        assert_prints(&outcome, &[round.repeat(2), line(("undefined", UNDEFINSTR)), features].concat());
    }
}

#[test]
fn a_fault_names_the_extension_that_the_core_lacks() {
    let Some(image) = build(Toolchain::Bare, "scheduler", &["-O1"]) else { return };
    let run = |parameter| emu("fvp FVP_Corstone_SSE-300 --simlimit 10 -C").arg(parameter).arg(&image).run();
    run("cpu0.MVE=0").expect_status(123).expect_stderr("uses Helium, which this core is configured without");
    run("cpu0.FPU=0").expect_status(123).expect_stderr("cpu0.FPU=1");
}

#[test]
fn the_mps2_has_its_devices_and_interrupts_where_qemus_has() {
    let Some(build) = Build::new(Toolchain::Bare) else { return };
    let image = build
        .args(["--own-startup", "-mcpu=cortex-m3", "-mfloat-abi=soft", "firmware-tests/mps2/main.c"])
        .args(["-Wl,--section-start=.vectors=0,-Ttext=0x100,--entry=__Vectors"])
        .link("system-mps2");
    // The Secure alias of the vector table serves a core with TrustZone, and address 0 one without.
    for (name, trustzone) in [("FVP_MPS2_Cortex-M55", 0), ("VHT_MPS2_Cortex-M85", 1)] {
        let program = emu(&format!("fvp {name} -q -C fvp_mps2.UART0.out_file=- -C cpu0.SECEXT={trustzone}"));
        assert_prints(&program.arg(&image).run().expect_quiet_success(), &expected("mps2"));
    }
    if let Some(qemu) = tool("qemu-system-arm") {
        let options = "-M mps2-an385 -display none -monitor none -serial stdio -semihosting -kernel";
        assert_prints(
            &Program::new(qemu).args(options.split(' ')).arg(&image).run().expect_status(0),
            &expected("mps2"),
        );
    }
}
