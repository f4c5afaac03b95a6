//! Which layer, and which NPU: names from a debug database, comparisons, pages and PMU traces.

use std::fs;
use std::path::Path;

use emu::Model;
use serde_json::{Value, json};

use super::exporter::{Element, RoundTrip};
use super::{Case, Scratch, npu};
use crate::support::{emu, prebuilt, root};

fn tosa_case() -> Case {
    Case::kept("tosa_modules-int8-u85-128")
}

fn layer_names(model: &Path, debug_files: &[&Path]) -> Vec<String> {
    let options = debug_files.iter().fold(Model::options(), |options, file| options.debug_db(file));
    let mut model = options.open(model).unwrap();
    let zeros: Vec<_> = model.inputs().iter().map(|input| vec![0; input.bytes() as usize]).collect();
    let inference = model.run(&zeros).unwrap();
    let layers = inference.layers();
    assert_eq!(layers.iter().map(|layer| layer.estimated_cycles()).sum::<u64>(), inference.estimated_cycles());
    layers.iter().map(|layer| layer.name().to_owned()).collect()
}

#[test]
fn a_layer_is_named_by_its_source_operator_and_by_as_much_as_the_export_has_kept() {
    const WITH_MODULES: [&str; 2] = ["stem.0: Conv2D #17 stem_conv + Table #19", "head: Conv2D #20 head_conv"];
    let (case, scratch) = (tosa_case(), Scratch::new());
    let names = |files: &[&Path]| layer_names(&case.model(), files);
    assert_eq!(names(&[&case.file("output/out_debug.xml")]), WITH_MODULES);

    let database = scratch.write("moved.xml", fs::read(case.file("output/out_debug.xml")).unwrap());
    assert_eq!(names(&[&database]), ["Conv2D #17 + Table #19", "Conv2D #20"]);
    assert_eq!(names(&[&database, &case.file("out.tosa")]), WITH_MODULES);
    scratch.write("any.tosa", fs::read(case.file("no-locations.tosa")).unwrap());
    assert_eq!(names(&[&database]), ["Conv2D #17 stem_conv + Table #19", "Conv2D #20 head_conv"]);

    let event =
        |name: &str, stack: Value| json!({"tosa_info": {"node_name": name}, "torch_info": {"nn_module_stack": stack}});
    let stack = json!({"L__self__": ["", "Net"], "b": ["layers", "Sequential"], "a": ["layers.3", "Conv2d"]});
    let events = json!([event("stem_conv", json!("No module stack trace available")), event("head_conv", stack)]);
    scratch.write("debug.json", events.to_string());
    assert_eq!(names(&[&database]), ["Conv2D #17 stem_conv + Table #19", "layers.3: Conv2D #20 head_conv"]);

    let tflite = Case::kept("float_io-int8-u55-128");
    let expected = ["Conv2D #1 t5 + Tanh #2", "DepthwiseConv2D #3 t8", "MaxPool #4 t9"];
    assert_eq!(layer_names(&tflite.model(), &[&tflite.file("debug.xml")]), expected);
}

#[test]
fn a_database_reads_the_same_however_it_was_saved() {
    let (case, scratch) = (Case::kept("float_io-int8-u55-128"), Scratch::new());
    let text = fs::read_to_string(case.file("debug.xml")).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        assert_eq!(layer_names(&case.model(), &[&scratch.write("saved.xml", bytes)])[2], "MaxPool #4 t9");
    }
}

#[test]
fn listings_tables_and_dumps_name_their_layers() {
    let (case, scratch) = (tosa_case(), Scratch::new());
    let database = case.file("output/out_debug.xml");
    let listing = npu("disasm").arg(case.model()).arg("--debug-db").arg(&database).run().expect_quiet_success();
    listing.expect_stdout("  # head: Conv2D #20 head_conv\n");
    let run = case.command().arg("--debug-db").arg(&database).args(["--stats", "--dump-ops"]).arg(scratch.path("ops"));
    run.run().expect_quiet_success().expect_stdout("stem.0: Conv2D #17");
    let index: Value = serde_json::from_slice(&scratch.read("ops/operations.json")).unwrap();
    assert_eq!(index["operations"].as_array().unwrap().last().unwrap()["module"], "head");

    let other = Case::kept("float_io-int8-u55-128");
    other.command().arg("--debug-db").arg(&database).run().expect_status(0).expect_stderr("does not fit");
    let with_graph =
        other.command().arg("--debug-db").arg(other.file("debug.xml")).arg("--debug-db").arg(case.file("out.tosa"));
    with_graph.run().expect_status(2).expect_stderr("out.tosa is not the graph");
    other
        .command()
        .arg("--debug-db")
        .arg(case.file("out.tosa"))
        .run()
        .expect_status(2)
        .expect_stderr("only adds to one");
}

#[test]
fn a_dump_from_firmware_names_its_layers() {
    let (case, scratch) = (Case::kept("float_io-int8-u55-128"), Scratch::new());
    let Some(runner) = crate::support::arm_runner("310", "tflm", "U55") else { return };
    let run = emu("run").arg(runner).arg(format!("--data={}@0x90000000", case.model().display()));
    run.arg("--debug-db")
        .arg(case.file("debug.xml"))
        .arg("--dump-ops")
        .arg(scratch.path("ops"))
        .run()
        .expect_quiet_success();
    assert!(String::from_utf8_lossy(&scratch.read("ops/operations.json")).contains("\"layer\": \"MaxPool #4 t9\""));
}

#[test]
fn builds_are_set_side_by_side() {
    let (small, large) = (Case::kept("float_io-int8-u55-128"), Case::kept("float_io-int8-u85-512"));
    let (needs_cpu, other) = (Case::kept("cpu_floor-int8-u55-128"), tosa_case());
    let models = [&small, &large, &needs_cpu, &other].map(Case::model);
    let text = npu("compare").args(&models).args(["--clock", "250MHz", "--json"]).run().expect_quiet_success().stdout;
    let builds = serde_json::from_str::<Value>(&text).unwrap()["builds"].take();
    let column = |field: &str| builds.as_array().unwrap().iter().map(|build| build[field].clone()).collect::<Value>();
    assert_eq!(column("outputs_agree"), json!([true, true, null, null]));
    assert_eq!(column("npu"), json!(["ethos-u55-128", "ethos-u85-512", "ethos-u55-128", "ethos-u85-128"]));

    let cycles = large.command().run_with_report().1["npu"]["active_cycles"].as_u64().unwrap();
    let build = &builds[1];
    assert_eq!(
        (&build["estimated_cycles"], &build["estimated_seconds"]),
        (&json!(cycles), &json!(cycles as f64 / 250e6))
    );
    let by_bound = build["estimated_cycles_by_bound"].as_object().unwrap();
    assert_eq!(by_bound.values().map(|share| share.as_u64().unwrap()).sum::<u64>(), cycles);
    // These are the sizes of the file's own tensors. Two streams share one set of constants.
    let memory = &builds[2]["memory"];
    assert_eq!(
        (&memory["constants"], &memory["scratch"], &memory["in_sram"]),
        (&json!(560), &json!(1216), &json!(1216))
    );
    npu("compare").args(&models).run().expect_quiet_success().expect_stdout("agree").expect_stdout("need a runner");
}

#[test]
fn builds_that_give_other_values_do_not_agree() {
    let fine = RoundTrip { count: 64, element: Element::Int8, scale: 0.5, zero_point: 0 };
    let open = |trip: RoundTrip| Model::from_bytes("<b>model", trip.tflite(1)).unwrap();
    assert!(Model::compare(&mut [open(fine), open(fine)], &[], 1000).unwrap().outputs_agree());
    let comparison = Model::compare(&mut [open(fine), open(RoundTrip { scale: 1.0, ..fine })], &[], 1000).unwrap();
    assert!(
        !comparison.outputs_agree() && comparison.to_string().contains("of 64 differ, by up to 0.5"),
        "{comparison}"
    );
    assert!(comparison.html().contains("&lt;b&gt;model") && !comparison.html().contains("<b>"));
}

#[test]
fn a_page_draws_each_layer_and_keeps_names_as_text() {
    let (case, scratch) = (Case::kept("float_io-int8-u55-128"), Scratch::new());
    let database = fs::read_to_string(case.file("debug.xml")).unwrap().replace("\"t8\"", "\"<script>\"\"\"");
    let run = case.command().arg("--debug-db").arg(scratch.write("debug.xml", database));
    run.arg("--html").arg(scratch.path("page.html")).run().expect_quiet_success();
    let page = String::from_utf8(scratch.read("page.html")).unwrap();
    assert!(page.contains("DepthwiseConv2D #3 &lt;script&gt;&quot;") && !page.contains("<script"));
    assert_eq!(page.matches("<td class=wide><div class=bar><i").count(), 3);
}

/// The time and the byte offset of each event.
fn trace_events(file: &[u8]) -> Vec<(u64, u64)> {
    const HEADER: usize = 10;
    assert_eq!(file[..4], [0x1F, 0x8B, 8, 0]);
    let text = miniz_oxide::inflate::decompress_to_vec(&file[HEADER..]).unwrap();
    assert_eq!(file[file.len() - 8..][..4], rawzip::crc32(&text).to_le_bytes());
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["tid"] == "qread");
    events.map(|event| (event["ts"].as_u64().unwrap(), 4 * event["args"]["qread"].as_u64().unwrap())).collect()
}

#[test]
fn a_pmu_trace_reaches_each_command_of_the_database_in_turn() {
    let (case, scratch) = (tosa_case(), Scratch::new());
    let (outcome, report) = case.command().arg("--pmu-trace").arg(scratch.path("trace.gz")).run_with_report();
    outcome.expect_quiet_success();
    let (first, all) = (&report["npu"]["layers"][0]["estimated_cycles"], &report["npu"]["active_cycles"]);
    let events = trace_events(&scratch.read("trace.gz"));
    assert_eq!(events[..2], [(0, 336), (first.as_u64().unwrap(), 524)]);
    assert!(events.len() == 3 && *all == events[2].0 && events[2].1 > 524);
}

#[test]
fn firmware_gives_the_same_pmu_trace_under_an_fvps_name() {
    let scratch = Scratch::new();
    let image = prebuilt("runner/corstone300");
    let (outcome, report) = emu("run").arg(&image).arg("--pmu-trace").arg(scratch.path("run.gz")).run_with_report();
    outcome.expect_quiet_success();
    let parameter = format!("ethosu.extra_args=--pmu-trace {} --fast", scratch.path("an fvp.gz").display());
    let fvp = emu("fvp FVP_Corstone_SSE-300_Ethos-U55 -C cpu0.semihosting-enable=1 -C").arg(parameter);
    fvp.arg(&image).run().expect_status(0);
    let events = trace_events(&scratch.read("an fvp.gz"));
    assert!(
        events == trace_events(&scratch.read("run.gz")) && report["npu"]["active_cycles"] == events.last().unwrap().0
    );

    let model = root().join("firmware-tests/runner/convnet_u55_128/model.pte");
    let listing = npu("disasm").arg(model).run().stdout;
    for kernel in listing.lines().filter(|line| line.contains("  CONV ")) {
        assert!(events.iter().any(|(_, offset)| kernel.starts_with(&format!("{offset:#08x}"))), "{kernel}");
    }
}
