//! A closed pipe, a full disk and Ctrl-C, for every subcommand that writes. No good file is lost to any of them.

use std::fs;

use super::{Desk, FVP};
use crate::support::Program;

const GOOD: &[u8] = b"a good one";

fn printing() -> Vec<String> {
    let own = [
        "run hello.elf",
        "map hello.elf",
        "profile hello.elf",
        "compare hello.elf hello.elf",
        "npu run model.pte",
        "npu run model.pte --stats",
        "npu info model.pte",
        "npu disasm model.pte",
        "platforms",
        "completions bash",
    ];
    let fvp = ["-a hello.elf", "-q -a hello.elf", "--list-params", "--version"].map(|rest| format!("{FVP} {rest}"));
    own.into_iter().map(String::from).chain(fvp).collect()
}

#[test]
fn a_closed_pipe_is_status_141_and_no_message() {
    let desk = Desk::new();
    for arguments in printing() {
        let (_, writer) = std::io::pipe().unwrap();
        let output = desk.emu(&arguments).command.stdout(writer).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(141) && !stderr.contains("error"), "{arguments}: {output:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn standard_output_on_a_full_disk_is_status_122() {
    let desk = Desk::new();
    for arguments in printing() {
        let outcome = desk.emu_after("exec >/dev/full", &arguments).run();
        outcome.expect_status(122).expect_stderr("cannot write to standard output");
    }
}

#[test]
fn a_file_that_does_not_fit_leaves_the_older_one() {
    let desk = Desk::new();
    desk.write("out", GOOD);
    let count = || fs::read_dir(&desk.0).unwrap().count();
    let before = count();
    for arguments in [
        "run hello.elf --report out",
        "run hello.elf --dump out@0x30000000,4",
        "check hello.elf --report out",
        "profile hello.elf --html out",
        "profile hello.elf --report out",
        "compare hello.elf hello.elf --report out",
        "npu run model.pte --output out",
        "npu run model.pte --report out",
        #[cfg(target_os = "linux")]
        "direct-drive --report out -- true",
        &format!("{FVP} -a hello.elf --report out"),
        &format!("{FVP} -a hello.elf --dump out@0x30000000,4"),
        &format!("{FVP} --list-params -o out"),
    ] {
        // A limit on the size of files stands in for a full disk.
        let outcome = desk.emu_after("trap '' XFSZ && ulimit -f 0", arguments).run();
        outcome.expect_status(122).expect_stderr("cannot write out");
        assert_eq!((desk.read("out").as_slice(), count()), (GOOD, before), "{arguments}");
    }
}

#[test]
fn a_dump_of_operations_gives_way_only_to_a_whole_one() {
    let desk = Desk::new();
    for name in ["ops", "kept"] {
        desk.emu(&format!("npu run model.pte --dump-ops {name}")).run().expect_status(0);
    }
    let count = |name| fs::read_dir(desk.path(name)).unwrap().count();
    for arguments in ["run runner.elf --dump-ops ops", "npu run model.pte --dump-ops ops"] {
        let outcome = desk.emu_after("trap '' XFSZ && ulimit -f 0", arguments).run();
        outcome.expect_status(122).expect_stderr("cannot write ops");
    }
    interrupt(&desk, "npu run -v model.pte --repeat 1000000000 --dump-ops ops", "inference 1 ");
    interrupt(&desk, "run count.elf --dump-ops ops", "counting");
    desk.emu("npu diff ops kept").run().expect_quiet_success();
    assert_eq!(count("ops"), count("kept"));

    desk.write("ops/notes.txt", GOOD);
    desk.emu("run hello.elf --dump-ops ops").run().expect_quiet_success();
    assert_eq!((count("ops"), desk.read("ops/notes.txt").as_slice()), (2, GOOD));
}

#[track_caller]
fn interrupt(desk: &Desk, arguments: &str, sign_of_life: &str) {
    let mut running = desk.emu(arguments).start();
    running.wait_for(sign_of_life);
    Program::new("sh").args(["-c", &format!("kill -INT {}", running.child.id())]).run().expect_status(0);
    assert_eq!(running.finish(), Some(130), "{arguments}");
}

#[test]
fn ctrl_c_leaves_the_older_file() {
    let desk = Desk::new();
    desk.write("out", GOOD);
    for (arguments, sign_of_life) in [
        ("npu run -v model.pte --repeat 1000000000 --output out", "inference 1 "),
        ("run count.elf --dump out@0x30000000,4", "counting"),
        ("profile count.elf --dump out@0x30000000,4", "counting"),
        ("compare -v hello.elf count.elf --report out", "stopped with"),
        (&format!("{FVP} -a count.elf --dump out@0x30000000,4"), "counting"),
    ] {
        interrupt(&desk, arguments, sign_of_life);
        assert_eq!(desk.read("out"), GOOD, "{arguments}");
    }
}
