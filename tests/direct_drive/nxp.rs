//! NXP's interface, driven by nxp.c.

use emu_models::model::{CONSTANTS, Model, find_payloads};

use super::{Bench, npu_case};
use crate::support::arm_runner;

const TWO_OUTPUTS: &str = "branches-00-int8-u65-256";

#[test]
fn a_model_gives_the_references_bytes_in_buffers_and_in_the_arena() {
    for bench in Bench::each("nxp.c", &npu_case(TWO_OUTPUTS)) {
        for place in ["buffers", "arena"] {
            let outcome =
                bench.run("--env COUNT_EVENTS=1", &format!("{place} model.tflite input0.bin")).expect_quiet_success();
            bench.expect_outputs(1);
            let (head, counts) = outcome.stdout.split_once("ok cycles=").unwrap();
            assert_eq!(head, "product 6 macs 256\ninput of type 9 and shape 1 8 15 9\n");
            let (cycles, active) = counts.trim_end().split_once(" active=").unwrap();
            assert!(cycles == active && cycles != "0");
        }
        let outcome = bench.run("--sram 16", "buffers model.tflite input0.bin").expect_status(1);
        outcome.expect_stderr("bytes of SRAM, and there are 16");
        bench.run("", "buffers model.tflite expected0.bin").expect_status(3).expect_stderr("352 bytes too small");
    }
}

#[test]
fn one_operator_gives_the_references_bytes() {
    for bench in Bench::each("nxp.c", &npu_case("conv_padded-00-int16-u65-256")) {
        let file = bench.read("model.tflite");
        let (model, payload) = (Model::parse(&file).unwrap(), find_payloads(&file).remove(0));
        bench.write("payload", &file[payload.offset..payload.stream.end]);
        bench.write("constants", &model.parts[0].contents[CONSTANTS].1);
        let [input, output] = [&model.inputs[0], &model.outputs[0]].map(|tensor| tensor.place.unwrap().offset);
        let arguments = format!("operator payload constants input0.bin {input} {output} {}", model.outputs[0].bytes());
        bench.run("", &arguments).expect_quiet_success();
        bench.expect_outputs(1);
    }
}

#[test]
fn conversions_need_no_firmware_and_another_npu_is_named() {
    for bench in Bench::each("nxp.c", &npu_case("float_io-int8-u55-128")) {
        let outcome = bench.run("", "buffers model.tflite input0.bin").expect_status(0);
        outcome.expect_stderr("it runs here, but an i.MX 93 has ethos-u65-256");
        bench.expect_outputs(1);
        bench.run("--npu u55-128", "arena model.tflite input0.bin").expect_quiet_success();
        bench.expect_outputs(1);
    }
}

#[test]
fn cpu_operators_are_refused_by_name_unless_there_is_a_runner() {
    for bench in Bench::each("nxp.c", &npu_case("cpu_floor-int8-u55-128")) {
        let arguments = "buffers model.tflite input0.bin";
        bench.run("", arguments).expect_status(1).expect_stderr("needs a CPU for FLOOR").expect_stderr("--runner");
        bench.run("--runner absent.elf", arguments).expect_status(2).expect_stderr("absent.elf");
        let Some(runner) = arm_runner("300", "tflm", "U55") else { return };
        bench.write("runner.elf", &std::fs::read(runner).unwrap());
        bench.run("--npu u55-128 --runner runner.elf", arguments).expect_quiet_success();
        bench.expect_outputs(1);
    }
}

#[test]
fn bad_requests_give_the_drivers_error_numbers() {
    for bench in Bench::each("nxp.c", &npu_case(TWO_OUTPUTS)) {
        let outcome = bench.run("", "misuse model.tflite").expect_status(0).expect_stdout("survived");
        outcome.expect_stderr("the first must be the tensor arena").expect_stderr("the tensor arena, has 16 bytes");
    }
}
