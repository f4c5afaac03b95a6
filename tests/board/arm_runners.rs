//! Arm's seven ML Evaluation Kit runners, unmodified, on the project's own models and, if it is there, on the corpus's.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{arm_runner, corpus, emu, engines, root};

/// Cases in tests/npu/cases for the TFLite Micro runners. Each runs those of its NPU family.
const KEPT_MODELS: [&str; 9] = [
    "cascade-08-int8-u55-64",
    "softmax-05-uint8-u55-128",
    "weight_buffering-04-int8-u55-64",
    "branches-00-int8-u65-256",
    "conv_bias32-01-int16-u65-512",
    "weights_sparse-01-int8-u65-512",
    "cascade_upscale-02-int8-u85-512",
    "inverted_residual-00-uint8-u85-2048",
    "softmax-04-int16-u85-256",
];
/// The same for the ExecuTorch runners.
const KEPT_PROGRAMS: [&str; 3] = ["pte_add_u55_128", "pte_convnet_float_io_u55_128", "pte_convnet_u85_256"];
/// The cases that the TFLite Micro runners also run on the CPU, from `source.tflite`.
const KEPT_CPU_MODELS: [&str; 3] =
    ["branches-00-int8-u65-256", "cascade-08-int8-u55-64", "fully_connected-00-int8-u55-64"];
const CORPUS_CPU_MODELS: [&str; 3] = ["mlperf_kws-u55-128", "mlperf_vww-u55-128", "mlperf_resnet8-u55-128"];

/// Runs `model` on every engine. Each must give the reference's bytes after the same number of instructions.
fn check(runner: &Path, options: &[&str], case: &Path, model: &str) {
    let directory = tempfile::tempdir().unwrap();
    let (input, output) = (directory.path().join("input.bin"), directory.path().join("output.bin"));
    fs::write(&input, tensors(case, "input")).unwrap();
    let expected = tensors(case, "expected");
    assert!(!expected.is_empty(), "{} has no expected output", case.display());
    let mut counts = Vec::new();
    for engine in engines() {
        let (outcome, report) = emu("run")
            .arg(runner)
            .args(options)
            .args(["--engine", engine])
            .arg(format!("--data={}@0x90000000", case.join(model).display()))
            .arg(format!("--data={}@0x92000000", input.display()))
            .arg(format!("--dump={}@0x93000000,{}", output.display(), expected.len()))
            .run_with_report();
        let outcome = outcome.expect_quiet_success().expect_stdout("Inference completed.");
        assert!(fs::read(&output).unwrap() == expected, "the output is wrong\n{outcome}");
        // The next engine must write its own.
        fs::remove_file(&output).unwrap();
        counts.push((engine, report["cpu"]["instructions"].as_u64().unwrap()));
    }
    assert!(counts.iter().all(|(_, count)| *count == counts[0].1), "{}: {counts:?}", case.display());
}

/// The case's numbered files, back to back.
fn tensors(case: &Path, stem: &str) -> Vec<u8> {
    (0..).map_while(|index| fs::read(case.join(format!("{stem}{index}.bin"))).ok()).flatten().collect()
}

fn kept(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(|name| root().join("tests/npu/cases").join(name)).collect()
}

/// Those of `cases` that were compiled for an NPU of this family. There must be some.
fn for_family(npu: &str, mut cases: Vec<PathBuf>) -> Vec<PathBuf> {
    cases.retain(|case| {
        let description: Value = serde_json::from_slice(&fs::read(case.join("case.json")).unwrap()).unwrap();
        description["accelerator"].as_str().unwrap().contains(&npu.to_lowercase())
    });
    assert!(!cases.is_empty(), "no case is for the {npu}");
    cases
}

/// No platform or NPU is named, so this also tests that both are inferred.
fn check_on_npu(corstone: &str, runtime: &str, npu: &str) {
    let Some(runner) = arm_runner(corstone, runtime, npu) else { return };
    let (names, folder, model) = match runtime {
        "tflm" => (&KEPT_MODELS[..], "models", "model.tflite"),
        _ => (&KEPT_PROGRAMS[..], "pte", "model.pte"),
    };
    let mut cases = for_family(npu, kept(names));
    if let Some(folder) = corpus(folder) {
        let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        cases.extend(for_family(npu, all));
    }
    for case in cases {
        check(&runner, &[], &case, model);
    }
}

fn check_on_cpu(corstone: &str, npu: &str) {
    let Some(runner) = arm_runner(corstone, "tflm", npu) else { return };
    let options = ["--platform", &format!("corstone{corstone}"), "--npu", &format!("{npu}-256")];
    let mut cases = kept(&KEPT_CPU_MODELS);
    if let Some(models) = corpus("models") {
        cases.extend(CORPUS_CPU_MODELS.map(|name| models.join(name)));
    }
    for case in cases {
        check(&runner, &options, &case, "source.tflite");
    }
}

macro_rules! tests {
    ($($name:ident: $check:expr;)*) => {$(
        #[test]
        fn $name() {
            $check
        }
    )*};
}

tests! {
    tflm_300_u55: check_on_npu("300", "tflm", "U55");
    tflm_300_u65: check_on_npu("300", "tflm", "U65");
    tflm_310_u55: check_on_npu("310", "tflm", "U55");
    tflm_310_u65: check_on_npu("310", "tflm", "U65");
    tflm_320_u85: check_on_npu("320", "tflm", "U85");
    executorch_300_u55: check_on_npu("300", "executorch", "U55");
    executorch_320_u85: check_on_npu("320", "executorch", "U85");
    cpu_300_u55: check_on_cpu("300", "U55");
    cpu_300_u65: check_on_cpu("300", "U65");
    cpu_310_u55: check_on_cpu("310", "U55");
    cpu_310_u65: check_on_cpu("310", "U65");
    cpu_320_u85: check_on_cpu("320", "U85");
}

/// The programs of our own runner, in firmware-tests.
#[test]
fn executorch_runs_the_committed_models() {
    for (corstone, npu, case) in [("300", "U55", "convnet_u55_128"), ("320", "U85", "convnet_u85_256")] {
        let Some(runner) = arm_runner(corstone, "executorch", npu) else { return };
        check(&runner, &[], &root().join("firmware-tests/runner").join(case), "model.pte");
    }
}
