//! Many samples in one run, with and without the model's state.

use std::fs;

use emu::Model;

use super::exporter::{FIRST_STATE, Method, pte};
use super::{Case, Scratch, npu, npy, numbers};

#[test]
fn a_stacked_array_gives_what_each_sample_gives_alone_on_any_number_of_threads() {
    const SAMPLES: usize = 7;
    let (case, scratch) = (Case::kept("cop2-00-int8-u85-128"), Scratch::new());
    let mut below = numbers(1);
    let mut samples: Vec<Vec<u8>> = (0..SAMPLES).map(|_| (0..1408).map(|_| below(256) as u8).collect()).collect();
    samples[3] = fs::read(case.file("input0.bin")).unwrap();
    let alone = |sample: &Vec<u8>| Model::open(case.model()).unwrap().run(&[sample]).unwrap().outputs()[0].clone();
    let expected: Vec<_> = samples.iter().map(alone).collect();
    assert!(expected[3] == fs::read(case.file("expected0.bin")).unwrap());

    let mut reports = Vec::new();
    for (threads, shape, written) in [("1", "(7, 1, 8, 11, 16)", "7,1,8,11,16,"), ("3", "(7, 8, 11, 16)", "7,8,11,16,")]
    {
        let input = scratch.write("in.npy", npy("|i1", shape, &samples.concat()));
        let run = npu("run").arg(case.model()).args(["--threads", threads, "-i"]).arg(input);
        let (outcome, report) = run.arg("-o").arg(scratch.path("out.npy")).run_with_report();
        outcome.expect_quiet_success();
        assert!(scratch.read_npy("out.npy") == (written.into(), expected.concat()));
        reports.push(report);
    }
    assert!(reports[0] == reports[1] && reports[0]["npu"]["jobs"] == SAMPLES);

    let mut model = Model::open(case.model()).unwrap().threads(4);
    let batch = model.run_batch(&samples.iter().map(|sample| [sample]).collect::<Vec<_>>()).unwrap();
    assert!(batch.outputs().concat() == expected && batch.estimated_cycles().len() == SAMPLES);
    assert!(model.run_batch::<&[u8]>(&[[&[0u8][..]; 1]; 0]).unwrap().outputs().is_empty());
}

#[test]
fn inputs_share_a_single_sample_but_not_a_batch_of_another_size() {
    let (case, scratch) = (Case::kept("pte_add_u55_128"), Scratch::new());
    let stacked = |name: &str, count: usize| {
        let data = fs::read(case.file(name)).unwrap().repeat(count);
        scratch.write(&format!("{count}.npy"), npy("|i1", &format!("({count}, 1024)"), &data))
    };
    let run = |first, second| {
        npu("run").arg(case.model()).arg("-i").arg(first).arg("-i").arg(second).arg("-o").arg(scratch.path("out")).run()
    };
    run(case.file("input0.bin"), stacked("input1.bin", 3)).expect_quiet_success();
    assert!(scratch.read("out") == fs::read(case.file("expected0.bin")).unwrap().repeat(3));
    run(stacked("input0.bin", 2), stacked("input1.bin", 3)).expect_status(2).expect_stderr("an earlier input holds 2");
    run(stacked("input0.bin", 0), case.file("input1.bin")).expect_status(2).expect_stderr("holds 0 samples");
}

#[test]
fn the_first_sample_that_faults_is_named_and_no_output_is_written() {
    let (case, scratch) = (Case::kept("div-00-int32-u85-512"), Scratch::new());
    let divisors = fs::read(case.file("input1.bin")).unwrap();
    let zeros = vec![0; divisors.len()];
    let data = [&divisors[..], &divisors, &zeros, &divisors, &zeros].concat();
    let batch = scratch.write("in.npy", npy("<i4", &format!("(5, {})", divisors.len() / 4), &data));
    for threads in ["1", "4"] {
        let run = npu("run").arg(case.model()).args(["--threads", threads, "-i"]).arg(case.file("input0.bin"));
        let (outcome, report) = run.arg("-i").arg(&batch).arg("-o").arg(scratch.path("out")).run_with_report();
        outcome.expect_status(123).expect_stderr("in sample 2 of the batch");
        assert!(report["npu"]["jobs"] == 3 && !scratch.path("out").exists());
    }
}

/// The hidden state has a zero point of 9.
#[test]
fn an_lstm_carries_its_state_as_in_tflite_micro() {
    let (case, scratch) = (Case::kept("lstm_sequence-int8-u55-128"), Scratch::new());
    let sequence = npy("|i1", "(4, 1, 2, 8)", &fs::read(case.file("input0-sequence.bin")).unwrap());
    let outputs = |options: &[&str]| {
        let run = npu("run").arg(case.model()).args(options).arg("-i").arg(scratch.write("in.npy", &sequence));
        run.arg("-o").arg(scratch.path("out")).run().expect_quiet_success();
        scratch.read("out")
    };
    let expected = fs::read(case.file("expected0-sequence.bin")).unwrap();
    assert_eq!(outputs(&["--keep-state"]), expected);
    let apart = outputs(&[]);
    assert!(apart[..24] == expected[..24] && apart[24..48] != expected[24..48]);
}

#[test]
fn a_programs_mutable_buffer_lasts_from_call_to_call_until_it_is_reset() {
    let program = pte(&[Method::delay_line()]);
    let step = |model: &mut Model, byte: u8| model.run(&[[byte; 16]]).unwrap().outputs()[0].clone();
    let mut model = Model::from_bytes("delay.pte", program).unwrap();
    assert_eq!([step(&mut model, 1), step(&mut model, 2)], [FIRST_STATE; 2]);

    let mut model = model.keep_state(true);
    assert_eq!([step(&mut model, 1), step(&mut model, 2)], [*FIRST_STATE, [1; 16]]);
    assert_eq!(model.run_batch(&[[[3; 16]], [[4; 16]]]).unwrap().outputs().concat(), [[2; 16], [3; 16]]);
    model.reset_state();
    assert_eq!(step(&mut model, 5), FIRST_STATE);
}
