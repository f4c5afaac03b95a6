//! Arm's interface, driven by client.c.

use std::fs;

use serde_json::Value;

use super::{Bench, Target, fixture};
use crate::support::{Outcome, corpus, emu, root};

const OTHER_RELEASE: &str = "tests/direct_drive/other_release.h";
const SUBTRACT: &str = "payload.bin in=input0.bin in=input1.bin out=576";

impl Bench {
    /// Gives a register of the stream another value. `command` is the word that sets it.
    fn set_register(&self, command: u32, value: u32) {
        let mut payload = self.read("payload.bin");
        let at = payload.chunks(4).position(|word| word == command.to_le_bytes()).unwrap();
        payload[4 * at + 4..][..4].copy_from_slice(&value.to_le_bytes());
        self.write("payload.bin", &payload);
    }

    /// Takes payloads that Arm's driver refuses.
    fn run_leniently(&self, arguments: &str) -> Outcome {
        let mut emu = self.command("", arguments);
        emu.command.env("EMU_ALLOW", "direct-drive-payload");
        emu.run()
    }
}

#[test]
fn threads_get_the_references_bytes_and_the_counts_of_the_report() {
    for bench in Bench::each("client.c", &fixture("subtract")) {
        let outcome = bench.run("--report report.json", &format!("run {SUBTRACT} threads=8")).expect_quiet_success();
        bench.expect_outputs(8);
        let npu = &serde_json::from_slice::<Value>(&bench.read("report.json")).unwrap()["npu"];
        assert_eq!((&npu["variant"], &npu["jobs"]), (&"ethos-u85-2048".into(), &24.into()));
        let [cycles, reads] =
            [&npu["active_cycles"], &npu["beats"]["ext_read"]].map(|total| total.as_u64().unwrap() / 24);
        assert!(reads >= (576 + 18) / 16 && cycles > reads);
        assert_eq!(outcome.stdout, format!("ok cycles={cycles} active={cycles} reads={reads}\n").repeat(8));
    }
}

#[test]
fn executorch_programs_give_the_references_bytes() {
    for name in ["convnet_u85_256", "mobilenet_v2_u85_256"] {
        let Some(cases) = corpus("pte") else { return };
        for bench in Bench::each("client.c", &cases.join(name)) {
            let delegate = &serde_json::from_slice::<Value>(&bench.read("case.json")).unwrap()["delegate"];
            for block in ["cmd_data", "weight_data"] {
                let [offset, size] = ["offset", "size"].map(|key| delegate[block][key].as_u64().unwrap() as usize);
                bench.write(block, &bench.read("model.pte")[offset..][..size]);
            }
            let (input, output) = (&delegate["inputs"][0]["offset"], &delegate["outputs"][0]["offset"]);
            let (scratch, size) = (&delegate["scratch_size"], bench.read("expected0.bin").len());
            let buffers = format!("constant=weight_data scratch={scratch} in=input0.bin@{input} out={size}@{output}");
            // These were exported for a Cortex-M, so their tensors lie in the scratch area.
            let arguments = format!("run cmd_data {buffers} threads=2");
            bench
                .run("", &arguments)
                .expect_status(1)
                .expect_stdout("Invalid argument")
                .expect_stderr("is a COP1 payload");
            let outcome = bench.run_leniently(&arguments).expect_status(0);
            outcome.expect_stderr("never reads input 0").expect_stderr("--separate-io-regions");
            bench.expect_outputs(2);
        }
    }
}

/// The data of an array in an uncompressed `.npz` file, whose headers NumPy pads to 128 bytes.
fn npz_member<'a>(npz: &'a [u8], name: &str) -> &'a [u8] {
    let find = |bytes: &[u8], text: &[u8]| bytes.windows(text.len()).position(|window| window == text).unwrap();
    let member = &npz[find(npz, format!("{name}.npy").as_bytes())..];
    let data = &member[find(member, b"\x93NUMPY") + 128..];
    &data[..find(data, b"PK\x03\x04")]
}

#[test]
fn raw_models_with_separate_regions_give_the_references_bytes() {
    for name in ["separate_io_regions-00-int8-u55-32", "separate_io_regions-01-int8-u85-1024"] {
        let Some(cases) = corpus("ops") else { return };
        for bench in Bench::each("client.c", &cases.join(name)) {
            let npz = bench.read("model.npz");
            ["cmd_data", "weight_data"].iter().for_each(|member| bench.write(member, npz_member(&npz, member)));
            let scratch = u64::from_le_bytes(npz_member(&npz, "scratch_shape").try_into().unwrap());
            let size = bench.read("expected0.bin").len();
            let run = |scratch| {
                bench.run(
                    "",
                    &format!("run cmd_data constant=weight_data scratch={scratch} in=input0.bin out={size} threads=4"),
                )
            };
            assert!(!run(scratch).expect_status(0).stderr.contains("direct-drive-buffer"));
            bench.expect_outputs(4);
            if scratch > 0 {
                run(16).expect_stdout("error").expect_stderr("the intermediate buffer is");
            }
        }
    }
}

#[test]
fn a_whole_model_runs_in_mapped_buffers() {
    for bench in Bench::each("client.c", &fixture("whole_model")) {
        bench.run("", "model model.tflite in=input0.bin in=input1.bin").expect_quiet_success();
        bench.expect_outputs(1);
        let swapped = bench.run("", "model model.tflite in=input1.bin in=input0.bin").expect_stdout("error");
        swapped.expect_stderr("input 0 is 240 bytes too small").expect_stderr("input 1 is 240 bytes too large");
        bench.run("", "model model.tflite in=input0.bin").expect_stderr("has 2 inputs, but the inference 1");
    }
}

#[test]
fn a_buffer_of_the_wrong_size_is_named_with_the_difference() {
    for bench in Bench::each("client.c", &fixture("subtract")) {
        let cases = [
            ([570, 18, 576], "error", "input 0 is 6 bytes too small: it has 570, and the stream uses 576"),
            ([288, 18, 576], "error", "input 0 is 288 bytes too small"),
            ([576, 17, 576], "error", "input 1 is 1 bytes too small"),
            ([576, 18, 500], "error", "output 0 is 76 bytes too small"),
            ([576, 30, 576], "ok", "input 1 is 12 bytes larger than what the stream reads"),
            ([576, 18, 600], "ok", "output 0 is 24 bytes larger than what the stream writes"),
        ];
        for ([first, second, output], status, message) in cases {
            bench.write("first", &vec![1; first]);
            bench.write("second", &vec![1; second]);
            let outcome = bench.run("", &format!("run payload.bin in=first in=second out={output}"));
            assert_eq!(outcome.expect_stdout(status).expect_stderr(message).stderr.matches("direct-drive").count(), 1);
        }
        bench.run("", "run payload.bin out=576").expect_stdout("error").expect_stderr("594 bytes for input 0");
    }
}

#[test]
fn an_output_with_padded_rows_is_reported() {
    const OFM_STRIDE_Y: u32 = 0x4015;
    for bench in Bench::each("client.c", &fixture("subtract")) {
        // Sixteen rows of 36 bytes.
        bench.set_register(OFM_STRIDE_Y, 48);
        bench.run("", &format!("run {SUBTRACT}")).expect_stderr("output 0 is 180 bytes too small");
        let outcome = bench.run("", "run payload.bin in=input0.bin in=input1.bin out=768");
        outcome
            .expect_stderr("output 0 is not laid out as the stream writes it: 192 of its 768")
            .expect_stderr("16 runs");
    }
}

#[test]
fn bad_descriptors_sizes_and_streams_give_errors() {
    for bench in Bench::each("client.c", &fixture("subtract")) {
        let outcome = bench.run("", &format!("misuse {SUBTRACT}")).expect_status(0).expect_stdout("survived");
        let outcome = outcome.expect_stderr("the program opens /dev/ethosu99, which is not served");
        outcome.expect_stderr("output 0 has descriptor 1, which is no buffer").expect_stderr("the NPU stopped");
        let outcome = bench.run("--npu u85-256", &format!("run {SUBTRACT}")).expect_status(1);
        outcome
            .expect_stdout("Invalid argument")
            .expect_stderr("compiled for ethos-u85-2048, but --npu is ethos-u85-256");
    }
}

#[test]
fn payloads_are_checked_as_arms_driver_checks_them() {
    // Offsets in the payload.
    const LENGTH: usize = 8;
    const FIRST_ENTRY: usize = 16;
    const CONFIG: usize = 40;
    const FEATURES: usize = 48;
    for bench in Bench::each("client.c", &fixture("subtract")) {
        let good = bench.read("payload.bin");
        let run = |payload: &[u8]| {
            bench.write("payload.bin", payload);
            bench.run("--sram 4K", &format!("run {SUBTRACT}"))
        };
        let changed = |offset: usize, byte: u8| [&good[..offset], &[byte], &good[offset + 1..]].concat();
        let with_entry_before = |entry: &[u8]| {
            let length = (entry.len() + good.len() - FIRST_ENTRY) as u64;
            [&good[..LENGTH], &length.to_le_bytes(), entry, &good[FIRST_ENTRY..]].concat()
        };
        // An entry of another type, with so many bytes in all.
        let filler = |size: u8| [&[9, 0, 0, 0, size - 8], &vec![0; usize::from(size) - 5][..]].concat();
        for (payload, problem) in [
            (changed(4, 2), "is a payload of version 2"),
            (changed(32, 2), "has metadata of version 2"),
            (changed(FIRST_ENTRY, 9), "has no command stream"),
            (changed(53, 0x20), "needs 8192 bytes of SRAM, and there are 4096"),
            (with_entry_before(&good[FIRST_ENTRY..]), "has 2 streams for ethos-u85-2048"),
            (with_entry_before(&filler(8)), "at offset 72, which is no multiple of 16"),
            (changed(FEATURES, 1), "is not compiled with separate regions"),
        ] {
            run(&payload).expect_status(1).expect_stdout("Invalid argument").expect_stderr(problem);
        }
        bench.run_leniently(&format!("run {SUBTRACT}")).expect_quiet_success();
        bench.expect_outputs(1);
        let for_no_npu = &changed(CONFIG, 0)[FIRST_ENTRY..];
        run(&with_entry_before(&[for_no_npu, &filler(20)].concat())).expect_quiet_success();
        bench.expect_outputs(1);
    }
}

#[test]
fn cancelling_agrees_with_the_status() {
    for bench in Bench::each("client.c", &fixture("subtract")) {
        bench.run("", &format!("cancel {SUBTRACT}")).expect_quiet_success().expect_stdout("consistent");
    }
}

#[test]
fn capabilities_are_the_npus() {
    for bench in Bench::each("client.c", &fixture("subtract")) {
        bench
            .run("", "info")
            .expect_quiet_success()
            .expect_stdout("driver 4.0.0 product 7 architecture 2.0.0 macs 256");
        bench.run("--npu ethos-u65-512", "info").expect_stdout("product 6 architecture 1.0.6 macs 512");
    }
}

#[test]
fn another_release_is_served_from_its_header() {
    let Some(bench) = Bench::new("client.c", OTHER_RELEASE, Target::Host, Some(&fixture("subtract"))) else { return };
    bench.write("ethosu.h", &fs::read(root().join(OTHER_RELEASE)).unwrap());
    let run = |arguments: &str| bench.run("--uapi ethosu.h", arguments).expect_status(0);
    run("info").expect_stdout("driver 9.8.7 product 7").expect_stderr("`priority` of INFERENCE_CREATE");
    let counts = run(&format!("run {SUBTRACT}")).stdout;
    bench.expect_outputs(1);
    for usual in Bench::each("client.c", &fixture("subtract")) {
        assert_eq!(counts, usual.run("", &format!("run {SUBTRACT}")).stdout);
    }
    run(&format!("cancel {SUBTRACT}"));
    run(&format!("misuse {SUBTRACT}"));
    bench.run("--uapi payload.bin", "info").expect_status(2).expect_stderr("ETHOSU_IOCTL_BASE");
}

#[test]
fn dumps_and_the_operation_table_work() {
    for bench in Bench::each("client.c", &fixture("subtract")) {
        bench
            .run("--stats --dump-ops dump", &format!("run {SUBTRACT}"))
            .expect_stderr("inference 3")
            .expect_stderr("SUB");
        assert!(bench.read("dump/job2-00000-sub.npy").ends_with(&bench.read("expected0.bin")));
    }
}

#[test]
fn the_program_keeps_its_streams_children_and_status() {
    let shell = |script| emu("direct-drive").args(["--", "sh", "-c", script]);
    let outcome = shell("cat; (sleep 0.1; cat /dev/ethosu0 && echo late) & exit 7").stdin("early ").run();
    assert_eq!(outcome.expect_status(7).stdout, "early late\n");
    shell("kill -TERM $$").run().expect_status(143).expect_stderr("SIGTERM");
    emu("direct-drive").arg("./absent").run().expect_status(2).expect_stderr("cannot start ./absent");
}
