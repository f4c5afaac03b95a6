//! The host's side of a run: exits, input, sockets, semihosted files, signals and streams that fail.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::support::{emu, engines, scenario};

fn console(name: &str) -> std::path::PathBuf {
    scenario("console/corstone300", name)
}

#[test]
fn the_firmwares_own_code_is_the_status() {
    for (name, status, code, last_output) in [
        ("pass", 0, 0, "code: 0.\r\n"),
        ("fail", 3, 3, "code: 3.\r\n"),
        ("kit-fail", 7, 7, "terminating...\n"),
        ("tag", 0, 0, "EXITTHESIM"),
        ("exit-256", 1, 256, ""),
    ] {
        let (outcome, report) = emu("run").arg(console(name)).run_with_report();
        let outcome = outcome.expect_status(status);
        assert!(outcome.stdout.ends_with(last_output) && outcome.stderr.is_empty(), "{outcome}");
        assert_eq!(report["stop"]["exit_code"], code);
    }
    emu("run --exit-on World").arg(console("idle")).run().expect_quiet_success();
    emu("run --no-exit-on-eot").arg(console("kit-fail")).run().expect_status(124).expect_stdout("\x04\x07");
}

#[test]
fn standard_input_reaches_the_uart_at_the_same_instruction_on_every_engine() {
    for name in ["echo", "echo-interrupt"] {
        let image = console(name);
        let on = |engine| {
            let (outcome, report) =
                emu("run --engine").arg(engine).arg(&image).stdin("hello, board.").run_with_report();
            outcome.expect_quiet_success().expect_stdout("> HELLO, BOARD!");
            report
        };
        let reports: Vec<_> = engines().into_iter().map(on).collect();
        assert!(reports.iter().all(|report| *report == reports[0]), "{reports:#?}");
        emu("run").arg(&image).stdin("no end").run().expect_status(124).expect_stdout("> NO END");
    }
}

#[test]
fn input_that_the_firmware_never_asks_for_is_left_alone() {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(b"for the next command").unwrap();
    std::io::Seek::rewind(&mut input).unwrap();
    let image = console("pass");
    assert!(emu("run").arg(&image).command.stdin(input.try_clone().unwrap()).output().unwrap().status.success());
    assert_eq!(std::io::read_to_string(input).unwrap(), "for the next command");
}

#[test]
fn a_uart_can_be_a_socket_or_a_file() {
    let image = console("echo-interrupt");
    let mut running = emu("run --uart uart0=tcp:0").arg(&image).start();
    let address = running.wait_for("uart0 is listening on ");
    assert!(address.starts_with("127.0.0.1:"));
    let (mut client, mut received) = (TcpStream::connect(address).unwrap(), String::new());
    client.write_all(b"over tcp.").unwrap();
    client.read_to_string(&mut received).unwrap();
    assert!(received.starts_with("> OVER TCP!\n"), "{received}");
    assert_eq!(running.finish(), Some(0));

    let directory = tempfile::tempdir().unwrap();
    assert_eq!(emu("run --uart uart1=log").arg(console("idle")).current_dir(&directory).run().stdout, "Hello World!\n");
    assert_eq!(fs::read_to_string(directory.path().join("log")).unwrap(), "second UART\n");
}

#[test]
fn semihosting_stays_in_its_directories() {
    let outer = tempfile::tempdir().unwrap();
    let (inner, outside) = (outer.path().join("inner"), outer.path().join("outside"));
    fs::create_dir(&inner).unwrap();
    fs::write(&outside, "kept").unwrap();
    let image = console("files");
    let run = |options: &str| {
        let run = emu(&format!("run {options}")).arg(&image).args(["--", "new", "../outside"]).arg(&outside);
        run.current_dir(&inner).run().expect_status(0)
    };
    let (created, refused) = (" read=-2 append=0 rename=0 system=-1\n", " read=-1 append=-1 rename=-1 system=-1\n");
    let rest = "stopped opening: 1\n bad address=-14 unwritten=32\n";
    assert_eq!(run("").expect_stderr("--allow-dir").stdout, [created, refused, refused, rest].concat());
    assert_eq!(run("--allow-dir ..").stdout, " read=0 append=0 rename=0 system=-1\n".repeat(3) + rest);
    assert_eq!(fs::read_to_string(outside).unwrap(), "kept");
}

#[test]
fn a_time_limit_ends_a_wait_for_input() {
    for name in ["server", "echo", "echo-interrupt"] {
        let image = console(name);
        let mut running = emu("run --timeout 0.1").arg(&image).start();
        running.wait_for("error[");
        assert_eq!(running.finish(), Some(124));
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let image = console("flood");
    let mut child = emu("run").arg(&image).command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(141), &[][..]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let image = console("pass");
    for option in ["--report /dev/full", "--dump /dev/full@0x30000000,4", "--uart uart0=/dev/full"] {
        emu(&format!("run {option}")).arg(&image).run().expect_status(122).expect_stderr("cannot write /dev/full");
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_writes_the_report_and_keeps_an_older_dump() {
    let (image, directory) = (console("count"), tempfile::tempdir().unwrap());
    fs::write(directory.path().join("dump"), "a good one").unwrap();
    let mut running = emu("run --report report --dump dump@0x30000000,4").arg(&image).current_dir(&directory).start();
    running.wait_for("counting");
    crate::support::Program::new("sh")
        .args(["-c", &format!("kill -INT {}", running.child.id())])
        .run()
        .expect_status(0);
    running.wait_for("count_for_ever");
    assert_eq!(running.finish(), Some(130));
    assert!(fs::read_to_string(directory.path().join("report")).unwrap().contains("\"reason\": \"interrupted\""));
    assert_eq!(fs::read_to_string(directory.path().join("dump")).unwrap(), "a good one");
}

#[test]
fn a_call_with_semihosting_off_says_how_to_turn_it_on() {
    let outcome = emu("run --no-semihosting").arg(console("exit-256")).run().expect_status(123);
    outcome.expect_stderr("semihosting is off").expect_stderr("semihosting-enable=1");
}
