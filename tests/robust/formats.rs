//! The files in `format1/` are from the release that first wrote each. They never change: later releases must still read
//! the platform, the profile, the snapshots and the dump of operations, and write all that the reports have. Long lists are cut short.

use serde_json::Value;

use super::Desk;
use crate::support::{emu, root};

fn kept(name: &str) -> std::path::PathBuf {
    root().join("tests/robust/format1").join(name)
}

#[test]
fn the_first_platform_format_is_still_read() {
    let listing = emu("platforms").arg(kept("platform.yaml")).run().expect_quiet_success().stdout;
    let listing = listing.split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in [
        "cortex-m85 at 100000000 Hz",
        "ethos-u65-512",
        "flash 64 KiB 0x08000000 0x18000000 0x0a000000 out of the NPU's reach read-only",
        "modem 256 bytes 0x4f000000 0x5f000000 cmsdk-uart combined 202, rx 200, tx 201",
    ] {
        assert!(listing.contains(fact), "no `{fact}` in {listing}");
    }
    assert!(!listing.contains("ethernet"));

    let desk = Desk::new();
    let run = desk.emu("run hello.elf --dump flash@0x0A000000,8 --platform").arg(kept("platform.yaml"));
    run.run().expect_status(0).expect_stdout("Hello");
    assert_eq!(desk.read("flash"), [1, 0, 0, 0, 2, 0, 0, 0]);
}

#[test]
fn the_first_snapshots_still_run_on_to_the_same_end() {
    // One is from start-up, and one from the handler of the NPU's interrupt. Each is held against the report of
    // its unbroken run.
    for name in ["start-up", "npu-interrupt"] {
        let (outcome, report) = emu("run").arg("--snapshot").arg(kept(&format!("{name}.snap"))).run_with_report();
        outcome.expect_quiet_success().expect_stdout("40 of 40 outputs equal the reference");
        let unbroken: Value = serde_json::from_slice(&std::fs::read(kept(&format!("{name}.json"))).unwrap()).unwrap();
        assert_eq!(report["cpu"]["instructions"], unbroken["cpu"]["instructions"], "{name}");
        assert_eq!(report["npu"]["macs"], unbroken["npu"]["macs"], "{name}");
    }
}

#[test]
fn the_first_profile_is_still_a_baseline() {
    let desk = Desk::new();
    let compare = desk.emu("compare").arg(kept("profile.json")).args(["runner.elf", "--phase=execute=execute"]);
    let gates =
        ["--dump=scores.bin@scores", "--same=dumps", "--max-increase=code=0", "--max-increase=phase:execute=10%"];
    let (outcome, comparison) = compare.args(gates).run_with_report();
    outcome.expect_quiet_success();
    let saved: Value = serde_json::from_slice(&std::fs::read(kept("profile.json")).unwrap()).unwrap();
    assert_eq!(comparison["builds"][0]["instructions"], saved["cpu"]["instructions"]);
}

#[test]
fn the_first_dump_of_operations_is_still_compared() {
    let (desk, case) = (Desk::new(), root().join("tests/npu/cases/average_pool_padded-00-uint8-u85-128"));
    let run =
        desk.emu("npu run --dump-ops new").arg(case.join("model.tflite")).arg("--input").arg(case.join("input0.bin"));
    run.run().expect_quiet_success();
    desk.emu("npu diff new").arg(kept("operations")).run().expect_quiet_success().expect_stdout("are equal");
}

/// Counts, estimates and wording may improve. Fields, their types and the names that scripts match may not change.
#[track_caller]
fn assert_holds(new: &Value, old: &Value, path: &str) {
    const NAMES: &[&str] = &["format", "platform", "reason", "status", "exit_code", "variant", "code", "severity"];
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, old)| assert_holds(&new[key], old, &format!("{path}.{key}")))
        }
        Value::Array(items) => items.iter().take(1).for_each(|old| assert_holds(&new[0], old, path)),
        Value::Null => {}
        _ if NAMES.iter().any(|name| path.ends_with(&format!(".{name}"))) => assert_eq!(new, old, "{path}"),
        _ => {
            let kind = |value: &Value| (std::mem::discriminant(value), value.is_f64());
            assert_eq!(kind(new), kind(old), "{path} was {old}, and is {new}");
        }
    }
}

#[test]
fn reports_still_have_all_of_the_first_format() {
    let desk = Desk::new();
    for (name, arguments) in [
        ("run.json", "run runner.elf"),
        ("limit.json", "run count.elf --max-instructions 10000"),
        ("bad-input.json", "run missing.elf"),
        ("npu-run.json", "npu run model.pte"),
        ("check.json", "check hello.elf --platform corstone320"),
        ("profile.json", "profile runner.elf --phase execute=execute --dump scores.bin@scores"),
        ("compare.json", "compare runner.elf hello.elf --same console"),
    ] {
        let old = serde_json::from_slice(&std::fs::read(kept(name)).unwrap()).unwrap();
        assert_holds(&desk.emu(arguments).run_with_report().1, &old, name);
    }
}
