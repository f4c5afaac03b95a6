//! The forms that models come in: methods, orders of axes, bundles, external data, and what old or odd Velas write.

use std::fs;
use std::path::PathBuf;

use emu::{ErrorKind, Model};
use serde_json::{Value, json};

use super::exporter::{Element, RoundTrip, bundle, pte};
use super::{Case, Scratch, floats, npu, npy};
use crate::support::root;

/// Rounds to multiples of 0.5.
const HALVES: RoundTrip = RoundTrip { count: 4, element: Element::Int8, scale: 0.5, zero_point: 3 };
const PORTABLE: &str = "quantized_decomposed";

fn program(path: &str) -> PathBuf {
    root().join("tests/npu/programs").join(path)
}

fn npy_data(path: PathBuf) -> Vec<u8> {
    fs::read(path).unwrap().split_off(128)
}

#[test]
fn a_channels_last_tensor_has_pytorchs_order_in_every_kind_of_file() {
    let scratch = Scratch::new();
    let (input, expected) =
        (npy_data(program("channels-last/input0.npy")), npy_data(program("channels-last/expected0.npy")));
    let pixels: Vec<u8> = (0..input.len()).map(|index| input[index % 3 * 1024 + index / 3]).collect();
    for input in [
        program("channels-last/input0.npy"),
        scratch.write("planes.bin", &input),
        scratch.write("pixels.npy", npy("|i1", "(1, 32, 32, 3)", &pixels)),
    ] {
        let run = npu("run").arg(program("channels-last/model.pte")).arg("-i").arg(input);
        run.arg("-o").arg(scratch.path("out.npy")).run().expect_quiet_success();
        assert_eq!(scratch.read_npy("out.npy"), ("1,5,13,13,".into(), expected.clone()));
    }
    npu("info")
        .arg(program("channels-last/model.pte"))
        .run()
        .expect_stdout("[1, 3, 32, 32] int8")
        .expect_stdout("[0, 2, 3, 1]");
}

#[test]
fn every_method_is_shown_and_any_can_be_run() {
    let info = npu("info").arg(program("two-methods/model.pte")).run().expect_quiet_success();
    info.expect_stdout("method: decode\ninput 0: [1, 24] float32").expect_stdout("method: encode\n");

    let scratch = Scratch::new();
    let wholes = RoundTrip { scale: 1.0, ..HALVES };
    let model =
        scratch.write("model.pte", pte(&[HALVES.method("halves", PORTABLE), wholes.method("wholes", PORTABLE)]));
    let run = || npu("run").arg(&model).arg("-i").arg(scratch.write("in.bin", floats(&[0.4, 1.4, -2.6, 9.0])));
    run().arg("--method=halves").run().expect_quiet_success().expect_stdout("0.5 1.5 -2.5 9\n");
    run().arg("--method=wholes").run().expect_quiet_success().expect_stdout("0 1 -3 9\n");
    run().run().expect_status(0).expect_stderr("npu-method").expect_stderr("halves, wholes").expect_stdout("0.5 1.5");
    run().arg("--method=whole").run().expect_status(2).expect_stderr("did you mean `wholes`");
    Case::kept("cop2-00-int8-u85-128")
        .command()
        .arg("--method=a")
        .run()
        .expect_status(2)
        .expect_stderr("only ExecuTorch");

    let model = Model::options().method("wholes").open(&model).unwrap();
    assert_eq!(model.methods(), ["halves", "wholes"]);
}

#[test]
fn a_bundles_test_cases_are_checked() {
    let scratch = Scratch::new();
    let program = pte(&[HALVES.method("forward", PORTABLE)]);
    let (input, rounded) = ([0.4, 1.4, -2.6, 9.0], [0.5, 1.5, -2.5, 9.0]);
    let good = scratch.write("good.bpte", bundle(&program, "forward", &[(&input, &rounded), (&rounded, &rounded)]));
    let run = npu("run").arg(&good).arg("-o").arg(scratch.path("out.npy")).run();
    run.expect_quiet_success().expect_stdout("test case 1 passes");
    assert_eq!(scratch.read_npy("out.npy"), ("2,4,".into(), floats(&[rounded, rounded].concat())));

    let bad = scratch.write("bad.bpte", bundle(&program, "forward", &[(&rounded, &rounded), (&input, &input)]));
    let outcome =
        npu("run").arg(&bad).run().expect_status(1).expect_stdout("test case 0 passes").expect_stdout("case 1 fails");
    outcome.expect_stderr("npu-test-case").expect_stderr("3 of 4 values differ").expect_stderr("at [0]: 0.5 for 0.4");
    npu("run").arg(&bad).arg("--atol=0.11").run().expect_quiet_success();
    npu("run").arg(&bad).args(["--atol=0", "--rtol=0.26"]).run().expect_quiet_success();
    npu("run").arg(&bad).arg("-i").arg(scratch.write("in.bin", floats(&input))).run().expect_quiet_success();
    let status = |absolute| Model::open(&bad).unwrap().check_test_cases(absolute, 0.0).unwrap().status();
    assert_eq!((status(0.09), status(0.11)), (1, 0));

    let misfit = scratch.write("misfit.bpte", bundle(&program, "forward", &[(&input, &rounded[..3])]));
    npu("run").arg(misfit).run().expect_status(2).expect_stderr("other outputs in its test case 0");
}

#[test]
fn external_data_is_taken_from_the_files_that_have_it() {
    let file = |name: &str| program("external-data").join(name);
    let options = Model::options().external(file("weights.ptd")).external(file("cmd.ptd"));
    let inference = options.open(file("model.pte")).unwrap().run(&[fs::read(file("input0.bin")).unwrap()]).unwrap();
    assert_eq!(inference.outputs(), [fs::read(file("expected0.bin")).unwrap()]);

    let with = |external: &str| {
        npu("info").arg(file("model.pte")).arg("--external").arg(file(external)).run().expect_status(2)
    };
    npu("run")
        .arg(file("model.pte"))
        .run()
        .expect_status(2)
        .expect_stderr("`cmd_data` in a .ptd file; give it with --external");
    with("cmd.ptd").expect_stderr("`weight_data` in a .ptd file that is not among those given");
    with("input0.bin").expect_stderr("input0.bin cannot be used: it is not a .ptd file");
    npu("run").arg(file("cmd.ptd")).run().expect_status(2).expect_stderr("this as --external");
}

#[test]
fn the_recorded_memory_system_is_used_unless_another_is_asked_for() {
    let case = Case::kept("pte_convnet_u85_256");
    let cycles = |options: &[&str]| case.command().args(options).run_with_report().1["npu"]["active_cycles"].clone();
    assert_eq!(cycles(&[]), cycles(&["--memory=u85-mid", "--memory-mode=sram-only"]));
    assert_ne!(cycles(&[]), cycles(&["--memory=u85-low"]));
    assert_ne!(cycles(&[]), cycles(&["--memory-mode=shared-sram"]));

    let scratch = Scratch::new();
    for (flags, system, mode) in [
        (
            "--system-config=Ethos_U55_Deep_Embedded --memory-mode Sram_Only",
            "Ethos_U55_Deep_Embedded (as the file",
            "Sram_Only (as",
        ),
        (
            "--system-config=Mine --memory-mode=Dedicated_Sram",
            "u55-high-end (assumed, since the file's `Mine`",
            "shared-sram (assumed",
        ),
    ] {
        let mut method = HALVES.method("forward", PORTABLE);
        method.compile_flags = flags.into();
        let outcome = npu("run").arg(scratch.write("model.pte", pte(&[method]))).arg("--stats").run().expect_status(0);
        outcome.expect_stdout(&format!("memory system: {system}")).expect_stdout(&format!("memory mode: {mode}"));
    }
}

#[test]
fn an_old_payload_for_the_u65_runs_with_a_warning() {
    let scratch = Scratch::new();
    let run = npu("run").arg(program("old-vela/model.tflite")).arg("-i").arg(program("old-vela/input0.bin"));
    run.arg("-o")
        .arg(scratch.path("out"))
        .run()
        .expect_status(0)
        .expect_stderr("npu-old-payload")
        .expect_stderr("u65-512");
    assert!(scratch.read("out") == fs::read(program("old-vela/expected0.bin")).unwrap());

    // The smaller one has the very CONFIG of a U55-256.
    let mut bytes = fs::read(program("old-vela/model.tflite")).unwrap();
    let config = memchr::memmem::find(&bytes, b"COP1").unwrap() + 8;
    bytes[config..config + 2].copy_from_slice(&0x3008u16.to_le_bytes());
    assert_eq!(Model::from_bytes("old", bytes).unwrap().npu(), "ethos-u65-256");
}

#[test]
fn a_scratch_area_is_as_large_as_the_stream_needs() {
    let scratch = Scratch::new();
    let run = npu("run").arg(scratch.write("model.tflite", HALVES.tflite(2)));
    let outcome = run.arg("-i").arg(scratch.write("in.bin", floats(&[0.4, 1.4, -2.6, 9.0]))).run().expect_status(0);
    outcome
        .expect_stderr("states 0 bytes for region 2 (fast scratch), but its stream reaches 16")
        .expect_stdout("0.5 1.5 -2.5 9");
}

#[test]
fn separate_regions_are_refused_where_velas_own_places_disagree() {
    assert_eq!(Model::open(program("separate-io-state.tflite")).unwrap_err().kind(), ErrorKind::Model);
    npu("run").arg(program("separate-io-state.tflite")).run().expect_stderr("without --separate-io-regions");
    npu("info").arg(program("separate-io-state.tflite")).run().expect_status(0).expect_stdout("region 4: outputs");
}

#[test]
fn a_float_that_firmware_cannot_quantize_draws_a_warning() {
    let portable = pte(&[HALVES.method("forward", PORTABLE)]);
    let helium = pte(&[HALVES.method("forward", "cortex_m")]);
    for (model, value, result, warns) in [
        (&portable, 1e9, 62.0, false),
        (&portable, f32::NEG_INFINITY, -65.5, true),
        (&portable, f32::NAN, 0.0, true),
        (&helium, 1e4, 62.0, false),
        (&helium, 1e5, 62.0, true),
        (&HALVES.tflite(1), 1e10, 62.0, true),
    ] {
        let inference = Model::from_bytes("model", model.clone()).unwrap().run(&[floats(&[value; 4])]).unwrap();
        assert_eq!(inference.outputs(), [floats(&[result; 4])], "{value}");
        assert_eq!(inference.verdict().findings().any(|code| code == "npu-quantize-range"), warns, "{value}");
    }
}

#[test]
fn info_gives_quantization_and_planned_buffers_as_json() {
    let scratch = Scratch::new();
    for (name, bytes, planned) in [
        ("model.pte", pte(&[HALVES.method("forward", PORTABLE)]), json!([64])),
        ("model.tflite", HALVES.tflite(1), json!([])),
    ] {
        let model = scratch.write(name, bytes);
        npu("info")
            .arg(&model)
            .run()
            .expect_quiet_success()
            .expect_stdout("quantized to int8, scale 0.5, zero point 3");
        let text = npu("info").arg(&model).arg("--json").run().expect_quiet_success().stdout;
        assert_eq!(text, Model::open(&model).unwrap().info());
        let method = &serde_json::from_str::<Value>(&text).unwrap()["methods"][0];
        let output = &method["outputs"][0];
        assert_eq!(
            (&output["scale"], &output["zero_point"], &output["type"]),
            (&json!(0.5), &json!(3), &json!("float32"))
        );
        assert_eq!((&method["planned_buffers"], &method["needs_runner"]), (&planned, &json!(false)));
    }
}
