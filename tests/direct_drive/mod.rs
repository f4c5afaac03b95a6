//! `emu direct-drive`, driven by client.c.
//!
//! `subtract` is a generated graph with two inputs, compiled by Vela 5.2.0 for ethos-u85-2048 with
//! `--cop-format COP2 --separate-io-regions`; its output is the TOSA reference model's. That of `whole_model` is LiteRT's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, Program, corpus, emu, root, tool};

const BUILT_IN: &str = "emu/crates/direct-drive/src/uapi.h";
const OTHER_RELEASE: &str = "tests/direct_drive/other_release.h";
const SUBTRACT: &str = "payload.bin in=input0.bin in=input1.bin out=576";

fn compile(header: &str) -> Option<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let compiler = Program::new(tool("cc")?).current_dir(&directory).args(["-Wall", "-pthread", "-o", "client"]);
    let compiler = compiler.arg(format!("-DUAPI=\"{}\"", root().join(header).display()));
    compiler.arg(root().join("tests/direct_drive/client.c")).run().expect_status(0);
    Some(fs::read(directory.path().join("client")).unwrap())
}

/// A working directory with the client and a case's files.
struct Bench(TempDir);

impl Bench {
    fn new(case: &Path, client: &[u8]) -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        for entry in fs::read_dir(case).unwrap().map(Result::unwrap) {
            fs::write(bench.path(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
        // A file that this process wrote could not be run while another test's child still held it open.
        bench.write("client.bin", client);
        Program::new("install").args(["client.bin", "client"]).current_dir(&bench.0).run().expect_status(0);
        bench
    }

    fn of(case: &Path) -> Option<Self> {
        static CLIENT: OnceLock<Option<Vec<u8>>> = OnceLock::new();
        Some(Self::new(case, CLIENT.get_or_init(|| compile(BUILT_IN)).as_ref()?))
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn run(&self, options: &str, arguments: &str) -> Outcome {
        let emu = emu("direct-drive").current_dir(&self.0).args(options.split_whitespace());
        emu.args(["--", "./client"]).args(arguments.split_whitespace()).run()
    }

    #[track_caller]
    fn expect_outputs(&self, threads: usize) {
        for thread in 0..threads {
            assert!(self.read(&format!("out{thread}.bin")) == self.read("expected0.bin"), "thread {thread} differs");
        }
    }

    /// Gives a register of the stream another value. `command` is the word that sets it.
    fn set_register(&self, command: u32, value: u32) {
        let mut payload = self.read("payload.bin");
        let at = payload.chunks(4).position(|word| word == command.to_le_bytes()).unwrap();
        payload[4 * at + 4..][..4].copy_from_slice(&value.to_le_bytes());
        self.write("payload.bin", &payload);
    }
}

fn fixture(name: &str) -> PathBuf {
    root().join("tests/direct_drive").join(name)
}

#[test]
fn threads_get_the_references_bytes_and_the_counts_of_the_report() {
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
    let outcome = bench.run("--report report.json", &format!("run {SUBTRACT} threads=8")).expect_quiet_success();
    bench.expect_outputs(8);
    let npu = &serde_json::from_slice::<Value>(&bench.read("report.json")).unwrap()["npu"];
    assert_eq!((&npu["variant"], &npu["jobs"]), (&"ethos-u85-2048".into(), &24.into()));
    let [cycles, reads] = [&npu["active_cycles"], &npu["beats"]["ext_read"]].map(|total| total.as_u64().unwrap() / 24);
    assert!(reads >= (576 + 18) / 16 && cycles > reads);
    assert_eq!(outcome.stdout, format!("ok cycles={cycles} active={cycles} reads={reads}\n").repeat(8));
}

#[test]
fn executorch_programs_give_the_references_bytes() {
    for name in ["convnet_u85_256", "mobilenet_v2_u85_256"] {
        let Some(bench) = corpus("pte").and_then(|cases| Bench::of(&cases.join(name))) else { return };
        let delegate = &serde_json::from_slice::<Value>(&bench.read("case.json")).unwrap()["delegate"];
        for block in ["cmd_data", "weight_data"] {
            let [offset, size] = ["offset", "size"].map(|key| delegate[block][key].as_u64().unwrap() as usize);
            bench.write(block, &bench.read("model.pte")[offset..][..size]);
        }
        let (input, output) = (&delegate["inputs"][0]["offset"], &delegate["outputs"][0]["offset"]);
        let (scratch, size) = (&delegate["scratch_size"], bench.read("expected0.bin").len());
        let buffers = format!("constant=weight_data scratch={scratch} in=input0.bin@{input} out={size}@{output}");
        // These were exported for a Cortex-M, so their tensors lie in the scratch area.
        let outcome = bench.run("", &format!("run cmd_data {buffers} threads=2")).expect_status(0);
        outcome.expect_stderr("COP1").expect_stderr("never reads input 0").expect_stderr("--separate-io-regions");
        bench.expect_outputs(2);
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
        let Some(bench) = corpus("ops").and_then(|cases| Bench::of(&cases.join(name))) else { return };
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

#[test]
fn a_whole_model_runs_in_mapped_buffers() {
    let Some(bench) = Bench::of(&fixture("whole_model")) else { return };
    bench.run("", "model model.tflite in=input0.bin in=input1.bin").expect_quiet_success();
    bench.expect_outputs(1);
    let swapped = bench.run("", "model model.tflite in=input1.bin in=input0.bin").expect_stdout("error");
    swapped.expect_stderr("input 0 is 240 bytes too small").expect_stderr("input 1 is 240 bytes too large");
    bench.run("", "model model.tflite in=input0.bin").expect_stderr("has 2 inputs, but the inference 1");
}

#[test]
fn a_buffer_of_the_wrong_size_is_named_with_the_difference() {
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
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

#[test]
fn an_output_with_padded_rows_is_reported() {
    const OFM_STRIDE_Y: u32 = 0x4015;
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
    // Sixteen rows of 36 bytes.
    bench.set_register(OFM_STRIDE_Y, 48);
    bench.run("", &format!("run {SUBTRACT}")).expect_stderr("output 0 is 180 bytes too small");
    let outcome = bench.run("", "run payload.bin in=input0.bin in=input1.bin out=768");
    outcome.expect_stderr("output 0 is not laid out as the stream writes it: 192 of its 768").expect_stderr("16 runs");
}

#[test]
fn bad_descriptors_sizes_and_streams_give_errors() {
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
    let outcome = bench.run("", &format!("misuse {SUBTRACT}")).expect_status(0).expect_stdout("survived");
    outcome.expect_stderr("output 0 has descriptor 1, which is no buffer").expect_stderr("the NPU stopped");
    let outcome = bench.run("--npu u85-256", &format!("run {SUBTRACT}")).expect_status(1);
    outcome.expect_stdout("Invalid argument").expect_stderr("compiled for ethos-u85-2048, but --npu is ethos-u85-256");
}

#[test]
fn cancelling_agrees_with_the_status() {
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
    bench.run("", &format!("cancel {SUBTRACT}")).expect_quiet_success().expect_stdout("consistent");
}

#[test]
fn capabilities_are_the_npus() {
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
    bench.run("", "info").expect_quiet_success().expect_stdout("driver 4.0.0 product 7 architecture 2.0.0 macs 256");
    bench.run("--npu ethos-u65-512", "info").expect_stdout("product 6 architecture 1.0.6 macs 512");
}

#[test]
fn another_release_is_served_from_its_header() {
    let Some(client) = compile(OTHER_RELEASE) else { return };
    let bench = Bench::new(&fixture("subtract"), &client);
    bench.write("ethosu.h", &fs::read(root().join(OTHER_RELEASE)).unwrap());
    let run = |arguments: &str| bench.run("--uapi ethosu.h", arguments).expect_status(0);
    run("info").expect_stdout("driver 9.8.7 product 7").expect_stderr("`priority` of INFERENCE_CREATE");
    let counts = run(&format!("run {SUBTRACT}")).stdout;
    bench.expect_outputs(1);
    assert_eq!(counts, Bench::of(&fixture("subtract")).unwrap().run("", &format!("run {SUBTRACT}")).stdout);
    run(&format!("cancel {SUBTRACT}"));
    run(&format!("misuse {SUBTRACT}"));
    bench.run("--uapi payload.bin", "info").expect_status(2).expect_stderr("ETHOSU_IOCTL_BASE");
}

#[test]
fn dumps_and_the_operation_table_work() {
    let Some(bench) = Bench::of(&fixture("subtract")) else { return };
    bench.run("--stats --dump-ops dump", &format!("run {SUBTRACT}")).expect_stderr("inference 3").expect_stderr("SUB");
    assert!(bench.read("dump/job2-00000-sub.npy").ends_with(&bench.read("expected0.bin")));
}

#[test]
fn the_program_keeps_its_streams_children_and_status() {
    let shell = |script| emu("direct-drive").args(["--", "sh", "-c", script]);
    let outcome = shell("cat; (sleep 0.1; cat /dev/ethosu0 && echo late) & exit 7").stdin("early ").run();
    assert_eq!(outcome.expect_status(7).stdout, "early late\n");
    shell("kill -TERM $$").run().expect_status(143).expect_stderr("SIGTERM");
    emu("direct-drive").arg("./absent").run().expect_status(2).expect_stderr("cannot start ./absent");
}
