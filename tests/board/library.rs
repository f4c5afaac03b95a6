//! The Rust API, as a firmware test uses it.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;
use std::{fs, thread};

use emu::{
    Code, Engine, Error, ErrorKind, Firmware, Model, Peripheral, PeripheralError, PeripheralPort, Severity, StopReason,
};
use serde_json::Value;

use crate::support::{emu, prebuilt, root, scenario};

#[test]
fn a_test_can_talk_to_firmware() -> Result<(), Error> {
    for name in ["echo", "echo-interrupt"] {
        let image = scenario("console/corstone300", name);
        let mut board = Firmware::new(&image).start()?;
        board.run_until_output("> ")?;
        let error = board.run_until_output("ONE").unwrap_err().to_string();
        assert!(error.contains("before printing \"ONE\"") && error.contains("status 124"), "{error}");
        board.send("one one");
        board.run_until_output("ONE")?;
        assert_eq!(board.output(), "> ONE");
        board.run_until_output("ONE")?;
        assert_eq!(board.output(), "> ONE ONE");
        board.send(".");
        assert_eq!(board.run().exit_code(), Some(0));
        assert!(board.run().is_success());
    }
    Ok(())
}

#[test]
fn a_test_can_stop_at_a_function_and_use_memory() -> Result<(), Error> {
    let mut board = Firmware::new(prebuilt("runner/corstone300")).npu("ethos-u55-128").start()?;
    board.run_until_symbol("check_scores")?;
    assert_eq!(board.read("scores")?, include_bytes!("../../firmware-tests/runner/convnet_u55_128/expected0.bin"));
    assert!(board.write("scores", &[0; 41]).is_err() && board.read_bytes("0xF0000000", 4).is_err());
    board.write("scores", &[0; 40])?;
    assert_eq!(board.run().status(), 1);
    assert!(board.output().ends_with("FAIL\n"));
    Ok(())
}

#[test]
fn pausing_changes_no_count() -> Result<(), Error> {
    let mut board = Firmware::new(prebuilt("runner/corstone320")).start()?;
    board.run_until_symbol("execute")?;
    board.run_until_output("Best")?;
    assert!(board.run().is_success());
    let (_, report) = emu("run").arg(prebuilt("runner/corstone320")).run_with_report();
    assert_eq!(report["cpu"]["instructions"], board.instructions());
    Ok(())
}

#[test]
fn a_failure_is_explained() -> Result<(), Error> {
    let image = scenario("console/corstone300", "idle");
    let verdict = Firmware::new(&image).start()?.run();
    assert_eq!((verdict.status(), verdict.exit_code(), verdict.findings().count()), (124, None, 1));
    assert!(verdict.to_string().contains("idle_like_an_rtos"));
    assert!(Firmware::new(&image).platform("corstone999").start().is_err());
    Ok(())
}

const ENGINES: &[Engine] = &[
    Engine::Auto,
    Engine::Interp,
    Engine::Jit,
    #[cfg(feature = "unicorn")]
    Engine::Unicorn,
];

fn parsed(report: &str) -> Value {
    serde_json::from_str(report).unwrap()
}

#[test]
fn the_types_can_cross_threads_as_they_could_in_the_first_release() {
    fn plain<T: Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    fn movable<T: Send + 'static>() {}
    plain::<(Firmware, emu::Verdict, Error, emu::Snapshot, emu::Canceller)>();
    movable::<(emu::Emulator, Model, emu::Profile)>();
}

#[test]
fn an_image_in_memory_gives_the_commands_report_on_every_engine_and_thread() -> Result<(), Error> {
    let image = prebuilt("runner/corstone320");
    let (outcome, report) = emu("run").arg(&image).run_with_report();
    for &engine in ENGINES {
        let mut board = Firmware::from_bytes("runner", fs::read(&image).unwrap()).engine(engine).start()?;
        board.run_until_symbol("execute")?;
        let (verdict, output) = thread::spawn(move || (board.run(), board.output())).join().unwrap();
        assert_eq!(parsed(&verdict.report()), report, "{engine:?}");
        assert_eq!((verdict.reason(), output), (StopReason::Exit, outcome.stdout.clone()));
    }
    Ok(())
}

#[test]
fn steps_and_stretches_add_up_to_the_whole_run() -> Result<(), Error> {
    let image = prebuilt("runner/corstone300");
    let (_, report) = emu("run").arg(&image).run_with_report();
    for &engine in ENGINES {
        let mut board = Firmware::new(&image).engine(engine).start()?;
        for count in 1..=100 {
            board.step()?;
            assert_eq!(board.instructions(), count);
        }
        board.run_instructions(900)?;
        assert_eq!(board.instructions(), 1000);
        // The platform's clock has 25 MHz.
        board.run_for(Duration::from_micros(40))?;
        assert_eq!((board.cycles(), board.time()), (2000, Duration::from_micros(80)));
        let error = loop {
            if let Err(error) = board.run_for(Duration::from_micros(7)).and_then(|()| board.run_instructions(33)) {
                break error;
            }
        };
        assert_eq!(error.kind(), ErrorKind::Stopped);
        assert_eq!(parsed(&board.run().report()), report, "{engine:?}");
    }
    Ok(())
}

#[test]
fn time_passes_while_firmware_waits_for_input() -> Result<(), Error> {
    for name in ["echo", "echo-interrupt"] {
        let mut board = Firmware::new(scenario("console/corstone300", name)).start()?;
        board.run_for(Duration::from_secs(60))?;
        assert_eq!((board.time(), board.output().as_str()), (Duration::from_secs(60), "> "));
        board.send("a.");
        assert!(board.run().is_success() && board.output().starts_with("> A!"));
    }
    Ok(())
}

#[test]
fn a_test_can_use_registers_symbols_and_addresses() -> Result<(), Error> {
    let mut board = Firmware::new(prebuilt("runner/corstone300")).start()?;
    // The architecture takes the first stack pointer and the first PC from the vector table.
    let mut vectors = [0; 8];
    board.read_at(0x1000_0000, &mut vectors)?;
    assert_eq!(board.register("sp")? | (board.register("pc")? + 1) << 32, u64::from_le_bytes(vectors));
    assert_eq!(board.register("MSP_S")?, board.register("sp")?);

    board.run_until_symbol("check_scores")?;
    assert_eq!(board.register("pc")?, board.symbol("check_scores")?.address);
    let scores = board.symbol("scores")?;
    assert_eq!(scores.size, Some(40));
    board.write_at(scores.address + 1, &[1, 2])?;
    assert_eq!(board.read("scores")?[1..3], [1, 2]);
    // CPUID of a Cortex-M55 has the part number 0xD22.
    let mut cpuid = [0; 4];
    board.read_at(0xE000_ED00, &mut cpuid)?;
    assert_eq!(u32::from_le_bytes(cpuid) >> 4 & 0xFFF, 0xD22);

    assert_eq!(board.register("x0").unwrap_err().kind(), ErrorKind::Usage);
    assert!(board.set_register("r0", 1 << 32).is_err());
    assert!(board.read_at(u64::MAX, &mut cpuid).is_err() && board.write_at(0xF000_0000, &cpuid).is_err());

    // The function is made to return true without a look at the spoilt scores.
    board.set_register("r0", 1)?;
    board.set_register("pc", board.register("lr")?)?;
    assert!(board.run().is_success() && !board.output().contains("Best"));
    Ok(())
}

#[test]
fn a_reset_runs_the_firmware_again() -> Result<(), Error> {
    let mut board = Firmware::new(prebuilt("runner/corstone320")).start()?;
    assert!(board.run().is_success());
    let (output, instructions) = (board.output(), board.instructions());
    board.reset();
    assert!(board.run().is_success());
    assert_eq!((board.output(), board.instructions()), (output.repeat(2), 2 * instructions));
    Ok(())
}

#[test]
fn limits_end_a_run_for_good() -> Result<(), Error> {
    let endless = Firmware::new(scenario("console/corstone300", "count"));
    let mut board = endless.clone().max_instructions(12_345).start()?;
    assert_eq!((board.run().reason(), board.instructions()), (StopReason::InstructionLimit, 12_345));
    assert!(board.step().is_err() && board.snapshot().is_err());
    let mut board = endless.max_time(Duration::from_millis(2)).start()?;
    assert_eq!((board.run().reason(), board.cycles()), (StopReason::SimulatedTimeLimit, 50_000));
    Ok(())
}

#[test]
fn another_thread_can_cancel_a_run_which_then_goes_on() -> Result<(), Error> {
    let mut board = Firmware::new(scenario("console/corstone300", "count")).timeout(Duration::MAX).start()?;
    let canceller = board.canceller();
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(50));
        canceller.cancel();
    });
    let verdict = board.run();
    assert_eq!((verdict.reason(), verdict.status()), (StopReason::Interrupted, 130));
    let before = board.instructions();
    board.canceller().cancel();
    assert_eq!(board.step().unwrap_err().kind(), ErrorKind::Interrupted);
    board.run_instructions(3_000_000)?;
    assert_eq!(board.instructions(), before + 3_000_000);
    Ok(())
}

#[test]
fn findings_come_with_their_text_and_can_be_silenced() -> Result<(), Error> {
    let image = scenario("console/corstone300", "idle");
    let verdict = Firmware::new(&image).start()?.run();
    let [finding] = &verdict.diagnostics()[..] else { panic!("{verdict}") };
    assert_eq!((finding.code(), finding.severity()), (Code::EndlessSleep, Severity::Error));
    assert!(finding.message().contains("idle_like_an_rtos") && !finding.notes().is_empty());
    assert_eq!(emu("run").arg(&image).run().stderr.trim(), finding.to_string());
    let verdict = Firmware::new(&image).allow(Code::EndlessSleep).start()?.run();
    assert_eq!((verdict.reason(), verdict.findings().count()), (StopReason::EndlessSleep, 0));
    Ok(())
}

#[test]
fn errors_say_what_they_are_about() {
    let hello = || Firmware::new(prebuilt("hello/corstone300"));
    for (firmware, kind) in [
        (Firmware::new("no such file"), ErrorKind::File),
        (Firmware::from_bytes("text", "text"), ErrorKind::Image),
        (hello().image_bytes("empty", []), ErrorKind::Image),
        (hello().platform("corstone30"), ErrorKind::Platform),
        (hello().npu("ethos-u85-256").platform("corstone300"), ErrorKind::Usage),
        (hello().data("mian", [0]), ErrorKind::Usage),
    ] {
        let error = firmware.start().unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_eq!(error.to_string(), format!("{}\n  help: {}", error.message(), error.help().unwrap()));
    }
}

#[test]
fn the_sanitizer_and_the_check_judge_as_the_commands_do() -> Result<(), Error> {
    // The image is linked for Corstone-300, whose vector table and TCMs are not those of Corstone-320.
    for (platform, status) in [("corstone300", 0), ("corstone320", 1)] {
        let image = prebuilt("runner/corstone300");
        let firmware = Firmware::new(&image).platform(platform);
        let verdict = firmware.check()?;
        let (_, report) = emu("check").arg(&image).args(["--platform", platform]).run_with_report();
        assert_eq!((verdict.status(), parsed(&verdict.report())), (status, report));
    }
    // The NPU is given an arena that nothing has written.
    let mut board = Firmware::new(prebuilt("runner/corstone300")).sanitize(true).start()?;
    board.run_until_symbol("npu_run")?;
    board.set_register("r2", 0x7100_0000)?;
    let verdict = board.run();
    assert_eq!((verdict.status(), verdict.findings().next()), (123, Some("npu-uninitialised-read")), "{verdict}");
    Ok(())
}

#[test]
fn a_profile_has_the_commands_figures() -> Result<(), Error> {
    let image = prebuilt("runner/corstone320");
    let profile = Firmware::new(&image).profile(&[("inference", "execute")])?;
    let (outcome, report) = emu("profile").arg(&image).arg("--phase=inference=execute").run_with_report();
    assert_eq!((parsed(&profile.verdict().report()), profile.output()), (report.clone(), outcome.stdout.as_str()));
    assert_eq!(profile.to_string().trim(), outcome.stderr.trim());
    let functions = profile.functions();
    assert_eq!(report["cpu"]["instructions"], functions.iter().map(|each| each.self_instructions).sum::<u64>());
    assert_eq!(functions.iter().find(|each| each.name == "check_scores").unwrap().calls, 1);
    assert!(profile.phase_instructions("inference").is_some() && profile.html().contains("check_scores"));
    Ok(())
}

#[test]
fn a_model_runs_with_no_firmware() -> Result<(), Error> {
    let case = root().join("tests/npu/cases/fully_connected-00-int8-u55-64");
    let [input, expected] = ["input0.bin", "expected0.bin"].map(|name| fs::read(case.join(name)).unwrap());
    let mut model = Model::open(case.join("model.tflite"))?.threads(2);
    assert_eq!(model.npu(), "ethos-u55-64");
    assert_eq!((model.inputs()[0].bytes(), model.inputs()[0].element_type()), (input.len() as u64, "int8".into()));
    for _ in 0..2 {
        assert_eq!(model.run(&[&input])?.outputs(), std::slice::from_ref(&expected));
    }
    assert_eq!(model.run(&[&input[1..]]).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(model.run(&[[0; 0]; 0]).unwrap_err().kind(), ErrorKind::Usage);
    model.canceller().cancel();
    assert_eq!(model.run(&[&input]).unwrap_err().kind(), ErrorKind::Interrupted);
    assert!(model.run(&[&input])?.estimated_cycles() > 0);
    assert_eq!(Model::open(case.join("source.tflite")).unwrap_err().kind(), ErrorKind::Model);
    Ok(())
}

#[test]
fn a_callback_can_stand_in_for_a_function() -> Result<(), Error> {
    let mut board = Firmware::new(prebuilt("runner/corstone320")).start()?;
    board.on_call("check_scores", |board| {
        board.set_register("r0", 0).unwrap();
        board.set_register("pc", board.register("lr").unwrap() & !1).unwrap();
    })?;
    assert_eq!(board.run().status(), 1);
    assert!(!board.output().contains("Best class"));
    Ok(())
}

#[test]
fn a_peripheral_that_panics_ends_the_run() -> Result<(), Error> {
    struct Broken;
    impl Peripheral for Broken {
        fn read(&mut self, _: &PeripheralPort, _: u32, _: u32) -> Result<u32, PeripheralError> {
            Ok(0)
        }

        fn write(&mut self, _: &PeripheralPort, _: u32, _: u32, _: u32) -> Result<(), PeripheralError> {
            panic!("on purpose")
        }
    }
    let firmware = Firmware::new(scenario("virtual-io/corstone300", "checksum")).platform("corstone300");
    let verdict = firmware.peripheral("broken", 0x4400_0000, 0x1000, &[100], Broken).start()?.run();
    assert!(!verdict.is_success() && verdict.to_string().contains("a peripheral's write panicked"), "{verdict}");
    Ok(())
}
