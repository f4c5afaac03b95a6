//! The real GDB against our server, on a port of loopback that the server picks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Stdio};
use std::sync::LazyLock;

use super::{on_300, threads, with_case};
use crate::support::{Build, Program, Toolchain, arm_runner, emu, engines, prebuilt, root, scenario, tool};

static IMAGE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    Some(Build::new(Toolchain::Gcc)?.args(["firmware-tests/diagnose/debugged.c", "-O1"]).link("debugged"))
});

struct Server {
    child: Child,
    address: String,
    /// Kept open for the server to write to.
    _stderr: BufReader<ChildStderr>,
}

impl Server {
    fn start(image: &Path, engine: &str, input: &str) -> Self {
        Self::of(on_300("run", image).args(["--engine", engine]), input)
    }

    fn of(run: Program, input: &str) -> Self {
        Self::listening(run.args(["--timeout", "200", "--gdb", "0"]), input)
    }

    fn listening(mut program: Program, input: &str) -> Self {
        let mut child =
            program.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let (mut stderr, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("waiting for GDB on ").unwrap_or_else(|| panic!("{line}")).to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, address, _stderr: stderr }
    }

    /// The exit status and the firmware's output.
    fn finish(self) -> (Option<i32>, String) {
        let output = self.child.wait_with_output().unwrap();
        (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

#[track_caller]
fn debug(image: &Path, engine: &str, input: &str, script: &[(&str, &str)]) -> Option<(Option<i32>, String)> {
    debug_on(|| Server::start(image, engine, input), image, engine, script)
}

/// Runs the commands of `script`. Each must print its text, after that of the one before.
#[track_caller]
fn debug_on(
    start: impl FnOnce() -> Server,
    image: &Path,
    engine: &str,
    script: &[(&str, &str)],
) -> Option<(Option<i32>, String)> {
    let (gdb, shell) = (tool("gdb-multiarch")?, tool("bash")?);
    let server = start();
    let connect = format!("target remote {}", server.address);
    let commands = ["set remotetimeout 100", &connect].into_iter().chain(script.iter().map(|(command, _)| *command));
    // GDB prints the answers to `monitor` on standard error.
    let merged = Program::new(shell).args(["-c", "exec \"$0\" \"$@\" 2>&1"]).arg(gdb);
    let outcome = merged.args(["-nx", "-batch"]).arg(image).args(commands.flat_map(|command| ["-ex", command])).run();
    let mut rest = outcome.stdout.as_str();
    for (command, expected) in script {
        rest = rest
            .split_once(expected)
            .unwrap_or_else(|| panic!("`{command}` did not print `{expected}` on {engine}\n{outcome}"))
            .1;
    }
    Some(server.finish())
}

#[test]
fn the_fvps_plug_in_waits_for_gdb() {
    let image = prebuilt("hello/corstone300");
    let options = "-q -T 200 --plugin GDBServer.so -C GDBServer.port=0 -C cpu0.semihosting-enable=1 -a";
    let start = || Server::listening(emu(&format!("fvp FVP_Corstone_SSE-300 {options}")).arg(&image), "");
    let script = [("break main", ""), ("continue", "Breakpoint 1, main"), ("continue", "exited normally")];
    let Some((status, output)) = debug_on(start, &image, "auto", &script) else { return };
    assert!(status == Some(0) && output.contains("Hello"), "{status:?}: {output}");
}

#[test]
fn running_backwards_calls_no_script_twice() {
    let Some(_) = tool("python3") else { return };
    let (image, directory) = (scenario("virtual-io/corstone300", "checksum"), tempfile::tempdir().unwrap());
    let example = root().join("firmware-tests/virtual-io");
    std::fs::copy(example.join("board.yaml"), directory.path().join("board.yaml")).unwrap();
    let counting = "\nfirst_timer = timer\ndef timer():\n open('calls', 'a').write('x'); first_timer()\n";
    let source = std::fs::read_to_string(example.join("checksum.py")).unwrap() + counting;
    std::fs::write(directory.path().join("checksum.py"), source).unwrap();
    let run = emu("run --platform board.yaml --allow-scripts").arg(&image).current_dir(&directory);
    let script = [
        ("break main", ""),
        ("break printf", ""),
        ("continue", "Breakpoint 1"),
        ("continue", "Breakpoint 2"),
        ("reverse-continue", "Breakpoint 1"),
        ("continue", "Breakpoint 2"),
        ("continue", "exited normally"),
    ];
    let Some(ending) = debug_on(|| Server::of(run, ""), &image, "auto", &script) else { return };
    assert_eq!(ending, (Some(0), "crc cbf43926\n".to_owned()));
    assert_eq!(std::fs::read(directory.path().join("calls")).unwrap(), b"x");
}

#[test]
fn arms_runner_can_be_debugged_on_each_engine() {
    let Some(runner) = arm_runner("300", "tflm", "U55") else { return };
    let script = [
        ("break main", "Breakpoint 1"),
        ("continue", "Breakpoint 1, main ()"),
        ("break ethosu_init", "Breakpoint 2"),
        ("continue", "Breakpoint 2, ethosu_init"),
        ("backtrace", "in hal_platform_init ()"),
        ("print/x $q0.u32", "= {0x"),
        ("watch -l drv->fast_memory_size", "Hardware watchpoint"),
        ("awatch -l drv->power_request_counter", "watchpoint 4"),
        ("continue", "Value = 0"),
        ("reverse-continue", "Value = 0"),
        ("monitor npu", "ethos-u55-128: 0 jobs"),
        ("kill", "killed"),
    ];
    for engine in engines() {
        debug(&runner, engine, "", &script).inspect(|(status, _)| assert_eq!(*status, Some(130)));
    }
}

#[test]
fn a_fault_is_traced_back_to_its_store_on_each_engine() {
    let Some(image) = &*IMAGE else { return };
    let script = [
        ("break work", "Breakpoint 1"),
        ("continue", "Breakpoint 1, work"),
        ("print/x $q2.u32", "{0x11, 0x22, 0x33, 0x44}"),
        ("watch total", "Hardware watchpoint"),
        ("continue", "New value = 1"),
        ("delete", ""),
        ("continue", "SIGBUS"),
        ("backtrace", "read_sensor ()"),
        ("monitor why", "reads 0x0c000198"),
        ("watch sensor", "Hardware watchpoint"),
        ("reverse-continue", "<reading>"),
        ("backtrace", "spoil (offset="),
        ("x/i $pc", "str"),
        ("delete", ""),
        ("break load_vector", "Breakpoint 4"),
        ("reverse-continue", "Breakpoint 4, load_vector"),
        ("print total", "= 0"),
        ("reverse-stepi", ""),
        ("reverse-continue", "No more reverse-execution history"),
        ("delete", ""),
        ("continue", "SIGBUS"),
        ("print sensor", "0xc000198"),
        ("continue", "SIGABRT"),
        ("backtrace", "<signal handler called>"),
    ];
    for engine in engines() {
        // The input is read only once, and nothing is printed twice.
        debug(image, engine, "f", &script)
            .inspect(|ending| assert_eq!(*ending, (Some(123), "got f\nreading\n".to_owned())));
    }
}

#[test]
fn the_machine_can_be_changed_reloaded_and_reset() {
    let Some(image) = &*IMAGE else { return };
    let script = [
        ("break work", "Breakpoint 1"),
        ("continue", "Breakpoint 1, work"),
        ("print $msplim == (unsigned)&__StackLimit", "= 1"),
        ("print/x *(unsigned *)0xE000ED00 & 0xFFF0", "= 0xd220"),
        ("set $q1.u32[2] = 5", ""),
        ("stepi", ""),
        ("print $q1.u32[2]", "= 5"),
        ("set *(unsigned *)read_sensor = 0xDEFEDEFE", ""),
        ("load", "Transfer rate"),
        ("monitor reset", "is reset"),
        ("maintenance flush register-cache", ""),
        ("continue", "Breakpoint 1, work"),
        ("delete", ""),
        ("set var reading = 9", ""),
        ("continue", "exited with code 011"),
    ];
    debug(image, "auto", "x", &script).inspect(|(status, _)| assert_eq!(*status, Some(9)));
}

#[test]
fn each_thread_of_an_rtos_has_a_name_and_a_backtrace() {
    let script = [
        ("info threads", "(the core)"),
        ("break write_log", ""),
        ("continue", "Breakpoint 1, write_log"),
        ("info threads", "logger runs"),
        ("next", ""),
        ("reverse-continue", "Breakpoint 1, write_log"),
        ("continue", "SIGABRT"),
        ("monitor why", "error[deadlock]"),
        ("thread find monitor", "monitor waits for the semaphore samples"),
        ("thread apply all -ascending backtrace", "in read_sensor ()"),
        ("thread 2", "Switching to thread 2"),
        ("backtrace", "hold_both (first=1, second=0"),
        ("print $sp >= stacks[1] && $sp < stacks[2]", "= 1"),
        ("kill", "killed"),
    ];
    for (kernel, image) in &*threads::IMAGES {
        debug_on(|| Server::of(with_case(on_300("run", image), "crossed"), ""), image, kernel, &script);
    }
}

#[test]
fn gdb_unwinds_from_one_security_state_into_the_other() {
    let Some((secure, non_secure)) = crate::system::build_trustzone() else { return };
    let run = on_300("run", &secure).arg("--data").arg(format!("{}@0x40000", non_secure.display()));
    let run = run.arg("--symbols").arg(non_secure.with_extension("elf"));
    let add_names = format!("add-symbol-file {}", non_secure.with_extension("elf").display());
    let script = [
        (add_names.as_str(), ""),
        ("handle SIGSEGV nostop", ""),
        ("break square", ""),
        ("continue", "Breakpoint 1, square"),
        ("backtrace 3", "secure_call_back"),
        ("print $psp_s == $msp_s", "= 0"),
        ("monitor bt", "secure_call_back"),
        ("", "calls (non_secure.c:"),
        ("", "call_chosen (secure.c:"),
        ("kill", "killed"),
    ];
    debug_on(|| Server::of(run, ""), &secure, "auto", &script);
}

#[test]
fn lldb_sees_the_s_and_q_registers() {
    let (Some(image), Some(lldb)) = (&*IMAGE, tool("lldb")) else { return };
    let server = Server::start(image, "auto", "x");
    let connect = format!("gdb-remote {}", server.address);
    let commands =
        [&connect, "b work", "continue", "register read q2 s9", "register write s8 1", "register read q2 d4"];
    let commands = commands.into_iter().chain(["process kill"]).flat_map(|command| ["-o", command]);
    let outcome = Program::new(lldb).args(["--no-lldbinit", "--batch"]).arg(image).args(commands).run();
    outcome
        .expect_stdout("q2 = {0x00000011 0x00000022 0x00000033 0x00000044}")
        .expect_stdout("q2 = {0x3f800000 0x00000022 0x00000033 0x00000044}");
    assert_eq!(server.finish().0, Some(130));
}

#[test]
fn ctrl_c_stops_a_running_program() {
    let Some(image) = &*IMAGE else { return };
    let server = Server::start(image, "auto", "w");
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream.write_all(b"+$c#63").unwrap();
    stream.read_exact(&mut [0]).unwrap();
    stream.write_all(b"\x03").unwrap();
    let mut reply = Vec::new();
    BufReader::new(&stream).read_until(b'#', &mut reply).unwrap();
    assert!(String::from_utf8_lossy(&reply).contains("$T02thread:"), "{reply:?}");
    stream.write_all(b"+$k#6b").unwrap();
    assert_eq!(server.finish().0, Some(130));
}

#[test]
fn the_program_runs_on_when_the_connection_drops() {
    for sent in [&b""[..], b"+$g#6", b"+$m0,ffffffffffffffffff#00", b"\xFF\x00$$##"] {
        let server = Server::start(&prebuilt("runner/corstone300"), "auto", "");
        TcpStream::connect(&server.address).unwrap().write_all(sent).unwrap();
        let (status, output) = server.finish();
        assert!(status == Some(0) && output.contains("PASS"), "{status:?} {output}");
    }
}

#[cfg(feature = "unicorn")]
#[test]
fn aarch64_firmware_can_be_debugged() {
    let image = prebuilt("aarch64/scenarios");
    let start = || Server::of(crate::support::emu("run").arg(&image).args(["count", "stray-store"]), "");
    let script = [
        ("print/x $cpsr", "= 0x3cd"),
        ("stepi 2", "in _start ()"),
        ("monitor time", "2 instructions"),
        ("awatch *(long *)((long)&__bss_end - 8)", "watchpoint 1"),
        ("continue", "in _start ()"),
        ("delete", ""),
        ("break count", "Breakpoint 2"),
        ("continue", "in count ()"),
        ("backtrace", "in main ()"),
        ("set $v0.s = {0, 0, 0, 0}", ""),
        ("set $v1.d = {0x0101010101010101, 0}", ""),
        ("set $v2.d = {0, 0x0202020202020202}", ""),
        ("continue", "SIGSEGV"),
        ("print $v0.s", "= {0, 48000, 0, 0}"),
        ("monitor why", "writes 0x50000010"),
        ("continue", "SIG"),
    ];
    if let Some((_, output)) = debug_on(start, &image, "AArch64", &script) {
        assert!(output.contains("instructions fa2"), "{output}");
    }
}
