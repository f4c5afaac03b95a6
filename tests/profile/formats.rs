//! The files that a profile is written to. Names must stay text in each.

use std::fs;

use serde_json::Value;

use super::{PUNCTUATION, ROUNDS, SCRIPT, counted, list, number, profile};
use crate::support::{Program, arm_runner, chromium, corpus, emu, prebuilt, root, tool};

fn written(command: Program, option: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("output");
    command.arg(option).arg(&path).run().expect_status(0);
    fs::read_to_string(path).unwrap()
}

/// The document once its script has run.
fn in_chromium(page: &str) -> Option<String> {
    let chromium = chromium()?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("page.html");
    fs::write(&path, page).unwrap();
    let options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"];
    let browser = Program::new(chromium).args(options).arg(format!("--user-data-dir={}", folder.path().display()));
    Some(browser.arg(&path).run().expect_status(0).stdout)
}

#[test]
fn the_tables_go_to_standard_error_and_leave_the_console_alone() {
    let image = prebuilt("runner/corstone300");
    let outcome = profile(&image).arg("--lines").run().expect_status(0).expect_stderr("main.c:").expect_stderr("CONV");
    assert_eq!(outcome.stdout, emu("run").arg(image).run().stdout);
}

#[test]
fn folded_stacks() {
    let folded = written(counted(), "--folded");
    for line in [
        format!("Reset_Handler;main;round;tail_caller;leaf {}", 11 * ROUNDS),
        format!("svc_handler;leaf {}", 5 * ROUNDS),
        format!("Reset_Handler;main;finish;{SCRIPT};a:b|c,d 1"),
    ] {
        assert!(folded.lines().any(|each| each == line), "no `{line}` in\n{folded}");
    }
}

#[test]
fn the_chrome_trace_is_capped_and_says_so() {
    let trace: Value = serde_json::from_str(&written(counted(), "--chrome-trace")).unwrap();
    let spans = |name: &str| list(&trace["traceEvents"]).iter().filter(|event| event["name"] == name).count() as u64;
    assert_eq!([spans("round"), spans("svc_handler"), spans("vector")], [ROUNDS, ROUNDS, 0]);
    assert!(trace["otherData"]["limits"][0].as_str().unwrap().starts_with("Calls shorter than"));

    let hostile = written(counted().args(["--phase", &format!("\"{PUNCTUATION}={SCRIPT}")]), "--chrome-trace");
    let trace: Value = serde_json::from_str(&hostile).unwrap();
    assert!(list(&trace["traceEvents"]).iter().any(|event| event["name"] == format!("\"{PUNCTUATION}")));
}

#[test]
fn coverage_has_every_line_and_genhtml_accepts_it() {
    let coverage = written(counted(), "--coverage");
    let source = fs::read_to_string(root().join("firmware-tests/profile/counted.S")).unwrap();
    for (text, times) in [("1:      subs    r0, #1", 7 * ROUNDS), ("@ never runs", 0), ("bkpt", 1)] {
        let line = source.lines().position(|line| line.contains(text)).unwrap() + 1;
        assert!(coverage.contains(&format!("\nDA:{line},{times}\n")), "{text}\n{coverage}");
    }
    assert!(coverage.contains("\nFNDA:0,unused\n") && coverage.contains("\nFNDA:1,a;b|c_d\n"), "{coverage}");

    let Some(genhtml) = tool("genhtml") else { return };
    let folder = tempfile::tempdir().unwrap();
    let files = [("assembly", coverage), ("c", written(profile(&prebuilt("runner/corstone300")), "--coverage"))];
    for (name, text) in files {
        let path = folder.path().join(name).with_extension("info");
        fs::write(&path, text).unwrap();
        let run = Program::new(&genhtml).arg(&path).arg("-o").arg(path.with_extension("")).current_dir(root());
        run.run().expect_status(0).expect_stdout("lines......: ");
    }
}

#[test]
fn the_page_has_one_script_and_needs_no_other_file() {
    let page = written(counted(), "--html");
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.contains(">&lt;script&gt;alert(1)&lt;/script&gt;</i>") && page.contains(PUNCTUATION));
    assert!(["src=", "href=", "url(", "http"].iter().all(|link| !page.contains(link)));
}

#[test]
fn the_page_of_arms_runner_with_mobilenet_v2() {
    let Some((runner, models)) = arm_runner("320", "tflm", "U85").zip(corpus("models")) else { return };
    let data = |name, address| format!("--data={}@{address}", models.join("mobilenet_v2-u85-256").join(name).display());
    let run = emu("profile").arg(runner).args([data("model.tflite", "0x90000000"), data("input0.bin", "0x92000000")]);
    let page = written(run, "--html");
    for text in ["Flame graph", "<b>NPU operations</b>", "(npu)</b>", "<td>DEPTHWISE</td>", "Memory map", "ethosu_"] {
        assert!(page.contains(text), "no `{text}`");
    }
    let Some(document) = in_chromium(&page) else { return };
    // The script draws the axis.
    assert_eq!(document.matches(" ms</span>").count(), 8);
}

/// In the layout of Vela 5.2's.
fn debug_database(offsets: impl Iterator<Item = u64>) -> String {
    let queue: String = offsets.map(|offset| format!("{offset},1,7,9\n")).collect();
    let table = |name, csv: &str| format!("<table name=\"{name}\">\n<![CDATA[\n{csv}]]>\n</table>\n");
    let layer = format!("9,1,7,\"Conv2D\",\"{SCRIPT}{PUNCTUATION}\"");
    format!(
        "<?xml version='1.0' encoding='UTF-8'?>\n<debug source=\"model\">\n{}{}</debug>",
        table("perf", &format!("\"id\",\"source_id\",\"optimised_id\",\"operator\",\"name\"\n{layer}\n")),
        table("queue", &format!("\"offset\",\"cmdstream_id\",\"optimised_id\",\"scheduled_id\"\n{queue}")),
    )
}

#[test]
fn layers_are_named_only_by_a_database_that_fits() {
    let runner = || profile(&prebuilt("runner/corstone300"));
    let kernels = |report: Value| {
        let all = list(&report["profile"]["npu_jobs"][0]["operations"]).iter();
        all.filter(|operation| operation["name"] != "DMA").cloned().collect::<Vec<_>>()
    };
    let offsets: Vec<_> = kernels(runner().run_with_report().1).iter().map(|each| number(&each["offset"])).collect();
    let folder = tempfile::tempdir().unwrap();
    let with_database = |text: String| {
        fs::write(folder.path().join("debug.xml"), text).unwrap();
        runner().arg("--debug-db").arg(folder.path().join("debug.xml"))
    };
    let fitting = || with_database(debug_database(offsets.iter().copied()));
    assert!(
        kernels(fitting().run_with_report().1).iter().all(|each| each["layer"] == format!("{SCRIPT}{PUNCTUATION}"))
    );
    let page = written(fitting(), "--html");
    assert!(page.matches("<script").count() == 1 && page.contains("<td>&lt;script&gt;"));

    let moved = debug_database(offsets.iter().map(|offset| offset + 4));
    with_database(moved).run().expect_status(0).expect_stderr("profile-no-layers");
    with_database("<debug>".into()).run().expect_status(2).expect_stderr("--enable-debug-db");
    with_database("<a>".repeat(100_000)).run().expect_status(2);
}
