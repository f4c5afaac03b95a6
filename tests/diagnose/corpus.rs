//! Images that others built: the corpus of faults, and Arm's runners.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::on_300;
use crate::support::{arm_runner, corpus, emu, prebuilt, root};

#[test]
fn the_corpus_of_faults_is_diagnosed() {
    let Some(folder) = corpus("faults") else { return };
    let cases: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let facts: Value = serde_json::from_slice(&fs::read(case.join("case.json")).unwrap()).unwrap();
        let run = |subcommand| {
            emu(subcommand)
                .arg(case.join("firmware.elf"))
                .args(["--platform", facts["platform"].as_str().unwrap()])
                .run()
        };
        if facts["healthy"] == true {
            run("check").expect_quiet_success();
            run("run --sanitize").expect_quiet_success().expect_stdout("PASS");
            continue;
        }
        for outcome in
            [run("run --sanitize")].into_iter().chain((facts["static"] == true).then(|| run("check").expect_status(1)))
        {
            assert!(outcome.status.is_some_and(|status| status != 0), "{outcome}");
            let names = facts["must_mention"].as_array().unwrap().iter();
            names.fold(outcome, |outcome, name| outcome.expect_stderr(name.as_str().unwrap()));
        }
    }
}

#[test]
fn arms_runners_draw_no_finding() {
    let runners = [
        ("300", "tflm", "U55", "models/mlperf_kws-u55-128"),
        ("300", "tflm", "U65", "models/mlperf_kws-u65-512"),
        ("300", "executorch", "U55", "pte/convnet_u55_128"),
        ("310", "tflm", "U55", "models/mlperf_kws-u55-128"),
        ("310", "tflm", "U65", "models/mlperf_kws-u65-512"),
        ("320", "tflm", "U85", "models/mlperf_kws-u85-256"),
        ("320", "executorch", "U85", "pte/convnet_u85_256"),
    ];
    for (corstone, runtime, npu, case) in runners {
        let Some(runner) = arm_runner(corstone, runtime, npu) else { return };
        let program = |subcommand| emu(subcommand).arg(&runner).arg(format!("--platform=corstone{corstone}"));
        program("check").run().expect_quiet_success();
        let Some(case) = corpus(case) else { continue };
        let model = if runtime == "tflm" { "model.tflite" } else { "model.pte" };
        let data = [(model, "0x90000000"), ("input0.bin", "0x92000000")]
            .map(|(file, at)| format!("--data={}@{at}", case.join(file).display()));
        program("run --sanitize").args(data).run().expect_quiet_success().expect_stdout("Inference completed");
    }
}

#[test]
fn our_own_images_draw_no_finding() {
    for name in ["hello/corstone300", "runner/corstone300", "runner/corstone320"] {
        let platform = name.rsplit('/').next().unwrap();
        for subcommand in ["check", "run --sanitize"] {
            emu(subcommand).arg(prebuilt(name)).args(["--platform", platform]).run().expect_quiet_success();
        }
    }
}

#[test]
fn damaged_debug_information_only_costs_detail() {
    let (original, folder) = (fs::read(prebuilt("runner/corstone300")).unwrap(), tempfile::tempdir().unwrap());
    let elf = goblin::elf::Elf::parse(&original).unwrap();
    let unloaded =
        elf.section_headers.iter().filter(|section| !section.is_alloc()).filter_map(|section| section.file_range());
    for (range, step) in unloaded.flat_map(|range| [(range.clone(), 7), (range, 101)]) {
        let mut bytes = original.clone();
        range.step_by(step).skip(1).for_each(|index| bytes[index] = (index * 37) as u8);
        let path = folder.path().join("damaged.elf");
        fs::write(&path, bytes).unwrap();
        on_300("run --max-instructions 30000", &path).run().expect_status(124).expect_stderr("backtrace:");
        on_300("map", &path).run().expect_status(0);
    }
}

#[test]
fn the_manual_has_every_code_and_no_other() {
    let manual = fs::read_to_string(root().join("docs/diagnostics.md")).unwrap();
    let rows = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let listed: BTreeSet<_> =
        rows.flat_map(|(codes, _)| codes.split("`, `")).filter(|code| !code.starts_with("emu ")).collect();
    let known: BTreeSet<_> = emu::Code::ALL.iter().map(|code| code.name()).collect();
    assert_eq!(listed, known);
}
