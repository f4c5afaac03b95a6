//! The mainline kernel's interface, driven by mainline.c.

use emu_models::model::{CONSTANTS, Model};
use serde_json::Value;

use super::{Bench, fixture, npu_case};

/// Where the stream starts in the payload of `subtract`.
const HEADER_BYTES: usize = 64;
const SUBTRACT: &str = "stream size=3,594 size=4,576 in=3,0,input0.bin in=3,576,input1.bin out=4,0,576";

fn subtract() -> impl Iterator<Item = Bench> {
    let benches = Bench::each("mainline.c", &fixture("subtract")).collect::<Vec<_>>();
    benches.into_iter().inspect(|bench| bench.write("stream", &bench.read("payload.bin")[HEADER_BYTES..]))
}

#[test]
fn a_job_gives_the_references_bytes_and_the_counts_of_the_report() {
    for bench in subtract() {
        let outcome =
            bench.run("--npu u85-2048 --report report.json", &format!("run {SUBTRACT}")).expect_quiet_success();
        bench.expect_outputs(1);
        let npu = &serde_json::from_slice::<Value>(&bench.read("report.json")).unwrap()["npu"];
        let (cycles, reads) = (&npu["active_cycles"], &npu["beats"]["ext_read"]);
        assert_eq!(outcome.stdout, format!("cycles={cycles} active={cycles} reads={reads}\n"));
    }
}

#[test]
fn networks_with_weights_sram_and_chains_give_the_references_bytes() {
    for name in ["branches-00-int8-u65-256", "weight_buffering-01-int16-u85-512", "softmax-04-int16-u85-256"] {
        for bench in Bench::each("mainline.c", &npu_case(name)) {
            let model = Model::parse(&bench.read("model.tflite")).unwrap();
            let part = &model.parts[0];
            bench.write("stream", &part.stream);
            bench.write("constants", &part.contents[CONSTANTS].1);
            let [constants, scratch, ..] = part.region_sizes;
            let input = model.inputs[0].place.unwrap().offset;
            let mut arguments =
                format!("run stream size=0,{constants} size=1,{scratch} in=0,0,constants in=1,{input},input0.bin");
            for output in &model.outputs {
                arguments += &format!(" out=1,{},{}", output.place.unwrap().offset, output.bytes());
            }
            bench.run(&format!("--npu {}", part.variant), &arguments).expect_quiet_success();
            bench.expect_outputs(1);
            if part.region_sizes[2] > 0 {
                let outcome = bench.run(&format!("--npu {} --sram 16", part.variant), &arguments).expect_status(1);
                outcome.expect_stdout("Invalid argument").expect_stderr("the job asks for 16, and there are 16");
            }
        }
    }
}

#[test]
fn bad_requests_streams_and_jobs_give_the_drivers_error_numbers() {
    for bench in subtract() {
        let outcome =
            bench.run("--npu u85-2048", &format!("misuse {SUBTRACT}")).expect_status(0).expect_stdout("survived");
        bench.expect_outputs(1);
        let outcome = outcome.expect_stderr("the command at 0x0 needs KERNEL_STRIDE").expect_stderr("is RESIZE");
        let outcome = outcome.expect_stderr("the stream uses 4112 bytes of region 3, which has 4096");
        outcome.expect_stderr("the program opens /dev/accel/accel99, which is not served");
        bench.run("", "run payload.bin").expect_status(1).expect_stderr("takes the commands alone");
    }
}

#[test]
fn the_query_tells_the_npu() {
    for bench in subtract() {
        bench
            .run("", "info")
            .expect_quiet_success()
            .expect_stdout("ethosu 1.0 architecture 2 macs 256 sram 2097152 counters 8");
        bench.run("--npu u65-512 --sram 96K", "info").expect_stdout("architecture 1 macs 512 sram 98304 counters 4");
        bench.run("--npu u55-128", "info").expect_status(1).expect_stderr("the mainline driver has no ethos-u55-128");
    }
}
