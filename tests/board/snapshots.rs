//! A restored run gives the same bytes and counts as an unbroken one, and a wrong file is refused by name.

use std::fs;
use std::path::Path;
use std::time::Duration;

use emu::{Error, ErrorKind, Firmware, Snapshot};

use crate::support::{Build, Program, Toolchain, emu, engines, prebuilt, scenario};

fn save(image: &Path, symbol: &str, file: &Path) -> Program {
    emu("run").arg(image).args(["--stop-at", symbol, "--save-snapshot"]).arg(file)
}

fn restore(file: &Path) -> Program {
    emu("run").arg("--snapshot").arg(file)
}

#[test]
fn a_run_in_two_parts_is_the_unbroken_one_on_every_engine() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("my run.snap");
    for image in ["runner/corstone300", "runner/corstone320"].map(prebuilt) {
        let (whole, report) = emu("run").arg(&image).run_with_report();
        for symbol in ["Reset_Handler", "construct", "main", "npu_run", "check_scores"] {
            let (first, first_report) = save(&image, symbol, &file).run_with_report();
            let first = first.expect_quiet_success();
            assert_eq!(first_report["stop"]["reason"], "stopped");
            for engine in engines() {
                let (second, second_report) = restore(&file).args(["--engine", engine]).run_with_report();
                assert_eq!(first.stdout.clone() + &second.stdout, whole.stdout, "{symbol} on {engine}");
                assert_eq!(second_report, report, "{symbol} on {engine}");
            }
            restore(&file).arg("--sanitize").run().expect_quiet_success();
        }
    }
}

/// Takes a snapshot after each of so many pieces of the run, and each time goes on in a new machine from its file.
fn assert_same_in_pieces(firmware: Firmware, pieces: u64) -> Result<(), Error> {
    // A replay can go back no further than the snapshot.
    let firmware = firmware.replay_timeout(Duration::ZERO);
    let mut whole = firmware.clone().start()?;
    let verdict = whole.run();
    let stride = whole.instructions() / pieces + 1;
    let mut board = firmware.start()?;
    let mut restores = 0;
    while board.instructions() + stride < whole.instructions() {
        board.run_instructions(stride)?;
        let snapshot = Snapshot::from_bytes(&board.snapshot()?.to_bytes()?)?;
        board = Firmware::from_snapshot(&snapshot).replay_timeout(Duration::ZERO).start()?;
        restores += 1;
    }
    assert!(restores > pieces / 2);
    assert_eq!(board.run().report(), verdict.report());
    assert_eq!((board.output(), board.cycles()), (whole.output(), whole.cycles()));
    Ok(())
}

#[test]
fn a_snapshot_at_any_instruction_keeps_the_npu_and_the_devices() -> Result<(), Error> {
    assert_same_in_pieces(Firmware::new(prebuilt("runner/corstone320")), 150)?;
    for name in ["timers", "resets", "display", "pass", "idle", "lockup"] {
        let family = if ["pass", "idle", "lockup"].contains(&name) { "console" } else { "board" };
        assert_same_in_pieces(Firmware::new(scenario(&format!("{family}/corstone300"), name)), 40)?;
    }
    Ok(())
}

#[test]
fn a_snapshot_at_any_instruction_keeps_exceptions_faults_and_resets() -> Result<(), Error> {
    for name in ["exceptions", "faults", "scheduler", "reset", "overlays"] {
        let Some(build) = Build::new(Toolchain::Gcc) else { return Ok(()) };
        let image = build.args(["-O2", &format!("firmware-tests/{name}/main.c")]).link(&format!("snapshot-{name}"));
        assert_same_in_pieces(Firmware::new(image).platform("corstone300"), 60)?;
    }
    Ok(())
}

#[test]
fn a_snapshot_in_memory_can_be_gone_back_to_again_and_again() -> Result<(), Error> {
    let mut board = Firmware::new(scenario("console/corstone300", "echo-interrupt")).start()?;
    board.run_until_output("> ")?;
    board.send("a");
    let saved = board.snapshot()?;
    for (typed, shown) in [("b.", "> AB!"), ("cd.", "> ACD!"), ("b.", "> AB!")] {
        board.restore(&saved)?;
        assert_eq!(board.instructions(), saved.instructions());
        board.send(typed);
        assert!(board.run().is_success());
        assert!(board.output().starts_with(shown), "{}", board.output());
    }

    let mut other = Firmware::new(prebuilt("runner/corstone300")).start()?;
    let error = other.restore(&saved).unwrap_err();
    assert!(error.kind() == ErrorKind::Snapshot && error.message().contains("is of another image"), "{error}");
    assert!(other.run().is_success());
    Ok(())
}

#[test]
fn data_goes_on_top_of_a_snapshot() {
    let directory = tempfile::tempdir().unwrap();
    let [file, data, dump] = ["run.snap", "data.bin", "dump.bin"].map(|name| directory.path().join(name));
    let image = prebuilt("runner/corstone320");
    save(&image, "check_scores", &file).run().expect_quiet_success();
    fs::write(&data, [5; 40]).unwrap();
    let run = restore(&file).arg("--data").arg(format!("{}@scores", data.display()));
    let outcome = run.arg("--dump").arg(format!("{}@scores", dump.display())).run();
    // There is no warning about .bss, since start-up code is past.
    assert_eq!(outcome.expect_status(1).expect_stdout("with score 5").stderr, "");
    assert_eq!(fs::read(&dump).unwrap(), [5; 40]);

    // An initialised variable is changed whether or not start-up code has copied it yet.
    fs::write(&data, 2u32.to_le_bytes()).unwrap();
    for symbol in ["Reset_Handler", "main"] {
        save(&image, symbol, &file).run().expect_quiet_success();
        restore(&file).arg("--data").arg(format!("{}@copied", data.display())).run().expect_status(1);
    }
}

#[test]
fn open_files_and_the_command_line_are_kept() -> Result<(), Error> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.bin"), "..contents").unwrap();
    let output = directory.path().join("out-0.bin");
    let firmware = Firmware::new(scenario("console/corstone300", "executorch")).directory(directory.path());
    let mut board = firmware.arguments(["-i", "in.bin", "-o", "out"]).start()?;
    let at_reset = board.snapshot()?;
    while !output.exists() {
        board.step()?;
    }
    let restored = Firmware::from_snapshot(&board.snapshot()?).directory(directory.path());
    drop(board);
    assert!(restored.clone().start()?.run().is_success());
    assert_eq!(fs::read(&output).unwrap(), b"contents");

    let error = restored.clone().arguments(["-o", "other"]).start().unwrap_err();
    assert!(error.message().contains("had read its command line"), "{error}");
    fs::remove_file(&output).unwrap();
    assert!(restored.start().unwrap_err().message().contains("had `out-0.bin` open"));

    let early = Firmware::from_snapshot(&at_reset).directory(directory.path());
    assert!(early.arguments(["-i", "in.bin", "-o", "other"]).start()?.run().is_success());
    assert_eq!(fs::read(directory.path().join("other-0.bin")).unwrap(), b"contents");
    Ok(())
}

#[test]
fn a_wrong_or_damaged_file_is_refused_by_name() {
    let directory = tempfile::tempdir().unwrap();
    let [file, bad] = ["good.snap", "bad.snap"].map(|name| directory.path().join(name));
    let image = prebuilt("runner/corstone300");
    save(&image, "main", &file).run().expect_quiet_success();
    restore(&file).arg(&image).args(["--platform", "corstone300", "--npu", "u55-128"]).run().expect_quiet_success();

    let other_image = prebuilt("hello/corstone300");
    for (arguments, words) in [
        (vec![other_image.to_str().unwrap()], "good.snap is of another image"),
        (vec!["--platform", "corstone310"], "good.snap was taken with the platform corstone300"),
        (vec!["--npu", "u55-64"], "good.snap was taken with an ethos-u55-128"),
        (vec!["--vector-table", "0"], "good.snap was taken with the vector table at 0x10000000"),
        (vec!["--no-semihosting"], "good.snap was taken with semihosting on"),
    ] {
        restore(&file).args(arguments).run().expect_status(2).expect_stderr(words);
    }

    let good = fs::read(&file).unwrap();
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    let mut later = good[..good.len() - 8].to_vec();
    later[16] = 2;
    later.extend(emu_base::digest::Digest::default().with(&later).to_le_bytes());
    for (bytes, words) in [
        (Vec::new(), "bad.snap is not a snapshot"),
        (fs::read(&image).unwrap(), "bad.snap is not a snapshot"),
        (good[..10].to_vec(), "bad.snap is a damaged snapshot: it is cut short"),
        (good[..good.len() - 1].to_vec(), "bad.snap is a damaged snapshot"),
        (flipped(17), "bad.snap is a damaged snapshot"),
        (flipped(good.len() / 2), "bad.snap is a damaged snapshot"),
        (later, "bad.snap has format 2, but this emu reads only format 1"),
    ] {
        fs::write(&bad, bytes).unwrap();
        restore(&bad).run().expect_status(2).expect_stderr(words);
    }
    emu("run").arg(&file).run().expect_status(2).expect_stderr("emu run --snapshot");
}

#[test]
fn a_function_that_is_never_reached_is_a_failure_and_leaves_the_old_file() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("run.snap");
    fs::write(&file, "older").unwrap();
    let image = scenario("console/corstone300", "pass");
    save(&image, "lock_up", &file).run().expect_status(124).expect_stderr("error[stop-not-reached]");
    save(&image, "lockup", &file).run().expect_status(2).expect_stderr("did you mean `lock_up`");
    assert_eq!(fs::read(&file).unwrap(), b"older");
    emu("run").arg(&image).arg("--save-snapshot").arg(&file).run().expect_status(2).expect_stderr("--stop-at");
}
