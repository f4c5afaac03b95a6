//! `emu npu` as its users meet it.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Case, npu, npy, numbers};
use crate::support::{corpus, emu, root};

fn write(directory: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// One input and one output of `[1, 8, 11, 16]` int8.
fn small_case() -> Case {
    Case::kept("cop2-00-int8-u85-128")
}

#[test]
fn tensors_can_be_npy_files() {
    let (case, scratch) = (small_case(), tempfile::tempdir().unwrap());
    let input = write(scratch.path(), "in.npy", npy("|i1", "(8, 11, 16)", &fs::read(case.file("input0.bin")).unwrap()));
    let output = scratch.path().join("out.npy");
    npu("run").arg(case.model()).arg("--input").arg(input).arg("--output").arg(&output).run().expect_quiet_success();
    let written = fs::read(output).unwrap();
    let (header, data) = written.split_at(128);
    assert!(String::from_utf8_lossy(header).contains("'descr': '|i1', 'fortran_order': False, 'shape': (1,8,11,16,)"));
    assert!(data == fs::read(case.file("expected0.bin")).unwrap());
}

#[test]
fn an_input_that_does_not_fit_is_told_what_would() {
    let scratch = tempfile::tempdir().unwrap();
    for (name, bytes, message) in [
        ("short.bin", vec![0; 100], "has 100 bytes, but input 0 is [1, 8, 11, 16] int8 (1408 bytes)"),
        ("float.npy", npy("<f4", "(1408,)", &[0; 5632]), "quantize it as round(value / "),
        (
            "nchw.npy",
            npy("|i1", "(1, 16, 8, 11)", &[0; 1408]),
            "holds [1, 16, 8, 11] int8, but input 0 is [1, 8, 11, 16]",
        ),
        ("pickle.npy", npy("|O", "(1,)", b"cos\nsystem\n"), "`|O`"),
    ] {
        let input = write(scratch.path(), name, bytes);
        npu("run").arg(small_case().model()).arg("--input").arg(input).run().expect_status(2).expect_stderr(message);
    }
    let two_inputs = Case::kept("pte_add_u55_128");
    let one = npu("run").arg(two_inputs.model()).arg("--input").arg(two_inputs.file("input0.bin"));
    one.run().expect_status(2).expect_stderr("has 2 inputs").expect_stderr("input 1: [");
}

#[test]
fn an_input_is_never_overwritten() {
    let scratch = tempfile::tempdir().unwrap();
    let input = write(scratch.path(), "in.bin", [7; 1408]);
    for option in ["--output", "--report"] {
        let run = npu("run").arg(small_case().model()).arg("--input").arg(&input).arg(option).arg(&input);
        run.run().expect_status(2).expect_stderr("would be overwritten");
    }
    small_case()
        .command()
        .arg("--dump-ops")
        .arg(scratch.path())
        .run()
        .expect_status(2)
        .expect_stderr("holds other files");
    assert_eq!(fs::read(input).unwrap(), [7; 1408]);
}

#[test]
fn a_model_that_cannot_run_here_is_told_how_it_can() {
    npu("run").arg(small_case().file("case.json")).run().expect_status(2).expect_stderr("is not a compiled model");

    let Some(models) = corpus("models") else { return };
    let source = models.join("mlperf_kws-u55-128/source.tflite");
    npu("run")
        .arg(&source)
        .run()
        .expect_status(2)
        .expect_stderr(&format!("vela {} --accelerator-config", source.display()));
}

#[test]
fn info_gives_the_sizes_that_the_exporter_recorded() {
    let case = Case::kept("pte_convnet_u85_256");
    let delegate = &case.facts["delegate"];
    let outcome = npu("info").arg(case.model()).run().expect_quiet_success().expect_stdout("NPU: ethos-u85-256");
    let outcome = outcome.expect_stdout("input 0: [1, 3, 32, 32] int8 (3072 bytes), scale 0.030008");
    let outcome = outcome.expect_stdout("zero point 11, at offset 0x4000 of region 1");
    let outcome = outcome.expect_stdout(&format!(" {}  region 0: constants", delegate["weight_data"]["size"]));
    outcome.expect_stdout(&format!(" {}  region 1: scratch", delegate["scratch_size"]));
}

#[test]
fn disasm_lists_operations_and_on_request_registers() {
    let listing =
        |options: &[&str]| npu("disasm").arg(small_case().model()).args(options).run().expect_quiet_success().stdout;
    let (short, long) = (listing(&[]), listing(&["--registers"]));
    assert!(
        short.contains("8x11x16 int8") && short.ends_with("mask 0xffff\n") && !short.contains("OFM_BASE0"),
        "{short}"
    );
    assert!(long.contains("OFM_BASE0") && short.lines().all(|line| long.contains(line)), "{long}");
}

#[test]
fn stats_call_cycles_estimates() {
    small_case()
        .command()
        .arg("--stats")
        .run()
        .expect_quiet_success()
        .expect_stdout("bound by")
        .expect_stdout("estimated cycles: ");
}

#[test]
fn two_dumps_are_compared_up_to_their_first_difference() {
    let (case, scratch) = (Case::kept("pte_add_u55_128"), tempfile::tempdir().unwrap());
    let mut changed = fs::read(case.file("input1.bin")).unwrap();
    changed[5] ^= 0x80;
    let changed = write(scratch.path(), "changed.bin", changed);
    let [a, b, c] = ["a", "b", "c"].map(|name| scratch.path().join(name));
    case.command().arg("--dump-ops").arg(&a).run().expect_quiet_success();
    case.command().args(["--reference", "--dump-ops"]).arg(&b).run().expect_quiet_success();
    let other = npu("run").arg(case.model()).arg("--input").arg(case.file("input0.bin")).arg("--input").arg(changed);
    other.arg("--dump-ops").arg(&c).run().expect_quiet_success();

    npu("diff").args([&a, &b]).run().expect_quiet_success().expect_stdout("operations are equal");
    npu("diff")
        .args([&a, &c])
        .run()
        .expect_status(1)
        .expect_stdout("first difference: job 0")
        .expect_stdout("1 of 1024 values differ");
    npu("diff").args([&a, scratch.path()]).run().expect_status(2).expect_stderr("is not a dump");

    let index: serde_json::Value = serde_json::from_slice(&fs::read(a.join("operations.json")).unwrap()).unwrap();
    let last = index["operations"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["writes"][0]["region"], &last["writes"][0]["size"]), (&1.into(), &1024.into()));
    assert!(
        fs::read(a.join(last["output"].as_str().unwrap()))
            .unwrap()
            .ends_with(&fs::read(case.file("expected0.bin")).unwrap())
    );
}

#[test]
fn a_fault_is_reported_and_leaves_no_output() {
    let (case, scratch) = (Case::kept("pte_convnet_u85_256"), tempfile::tempdir().unwrap());
    let mut bytes = fs::read(case.model()).unwrap();
    let weights = &case.facts["delegate"]["weight_data"];
    bytes[weights["offset"].as_u64().unwrap() as usize..][..weights["size"].as_u64().unwrap() as usize].fill(0x55);
    let (model, output) = (write(scratch.path(), "model.pte", bytes), scratch.path().join("out.bin"));
    let (outcome, report) = case.command_for(&model).arg("--output").arg(&output).run_with_report();
    outcome.expect_status(123).expect_stderr("CONV at stream offset 0x").expect_stderr("(region ");
    assert_eq!(
        (&report["stop"]["reason"], &report["diagnostics"][0]["code"]),
        (&"fault".into(), &"npu-bad-weights".into())
    );
    assert!(!output.exists());
}

#[test]
fn a_damaged_file_never_crashes() {
    let (mut below, scratch) = (numbers(3), tempfile::tempdir().unwrap());
    for name in ["cop2-00-int8-u85-128", "tosa_cond_if-00-int32-u85-2048", "pte_add_u55_128", "legacy-02-int8-u55-32"] {
        let whole = fs::read(Case::kept(name).model()).unwrap();
        for _ in 0..100 {
            let mut bytes = whole.clone();
            for _ in 0..1 + below(12) {
                bytes[below(whole.len())] = [0, 0xFF, 0x7F, below(256) as u8][below(4)];
            }
            bytes.truncate(if below(8) == 0 { below(whole.len()) } else { whole.len() });
            let outcome = npu(["run", "run", "info", "disasm"][below(4)]).arg(write(scratch.path(), name, bytes)).run();
            assert!(matches!(outcome.status, Some(0 | 2 | 123..=125)), "{}", outcome.stderr);
        }
    }
}

#[test]
fn the_environment_silences_a_warning() {
    let mut run = emu("npu run").arg(root().join("firmware-tests/runner/convnet_u55_128/model.pte"));
    run.command.env("EMU_ALLOW", "npu-no-input");
    run.run().expect_quiet_success();
}
