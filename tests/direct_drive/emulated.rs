//! AArch64 Linux programs apart from the NPU, by the scenarios of process.c.

use std::fs;
use std::path::{Path, PathBuf};

use super::{BUILT_IN, Bench, Target};
use crate::support::{Program, prebuilt, tool};

fn bench(target: Target) -> Option<Bench> {
    Bench::new("process.c", BUILT_IN, target, None)
}

#[test]
fn system_calls_answer_as_the_hosts_kernel_does() {
    let (Some(native), Some(emulated)) = (bench(Target::Host), bench(Target::Aarch64)) else { return };
    for scenario in ["use_files", "use_memory", "use_threads", "use_waits"] {
        let reference = Program::new(native.path("client")).arg(scenario).current_dir(&native.directory);
        let expected = reference.stdin("typed").run().expect_quiet_success().stdout;
        assert_eq!(emulated.command("", scenario).stdin("typed").run().expect_quiet_success().stdout, expected);
    }
    emulated.run("", "unknown").expect_status(77);
}

#[test]
fn a_race_ends_alike_in_every_run_and_sleep_takes_no_real_time() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    let [first, second] = [(); 2].map(|()| bench.run("", "show_timing").expect_quiet_success());
    assert_eq!(first.expect_stdout(" at 3601.0").stdout, second.stdout);
}

#[cfg(unix)]
#[test]
fn the_time_limit_ends_a_program_whose_output_nobody_reads() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    let (_reader, writer) = crate::support::full_socket();
    let output = bench.command("--timeout 1", "show_timing").command.stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(124), "{output:?}");
}

/// A release of Unicorn in which its switch is not found would halve the speed, and nothing else would show it.
#[test]
fn unicorn_calls_no_helper_at_each_access() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    bench.run("-vv", "unknown").expect_stderr("checks for a stop at each block");
}

#[test]
fn a_crash_gives_its_cause_and_a_backtrace() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    let outcome = bench.run("--report report.json", "crash_in_thread").expect_status(139);
    let outcome = outcome.expect_stderr("SIGSEGV").expect_stderr("writes through a null pointer");
    outcome.expect_stderr("#0 write_through_null (").expect_stderr("process.c:").expect_stderr("#1 start_thread");
    let report: serde_json::Value = serde_json::from_slice(&bench.read("report.json")).unwrap();
    assert_eq!(report["stop"]["reason"], "signal");
    bench.run("", "recurse on").expect_status(139).expect_stderr("overflows its stack").expect_stderr("#9 recurse");
    bench
        .run("", "give_up")
        .expect_status(134)
        .expect_stderr("SIGABRT")
        .expect_stderr(" give_up (")
        .expect_stderr(" main (");
}

/// Unicorn would abort the process at these.
#[test]
fn an_unallocated_half_precision_encoding_is_data_or_an_illegal_instruction() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    let outcome = bench.run("", "run_gap").expect_status(132).expect_stdout("0e402fa0");
    outcome.expect_stderr("SIGILL").expect_stderr("#0 run_gap (");
}

/// As musl is built.
#[test]
fn a_backtrace_needs_no_tables() {
    let (Some(bench), Some(objcopy)) = (bench(Target::Aarch64), tool("aarch64-linux-gnu-objcopy")) else { return };
    let renaming = ["--rename-section", ".eh_frame=.hidden", "client"];
    Program::new(objcopy).args(renaming).current_dir(&bench.directory).run().expect_status(0);
    let outcome = bench.run("", "crash_in_thread").expect_status(139).expect_stderr("#1 start_thread");
    assert!(!outcome.stderr.contains("crash_in_thread ("), "{outcome}");
    bench.run("", "give_up").expect_status(134).expect_stderr("#3 give_up (").expect_stderr("#4 main (");
}

#[test]
fn a_program_that_cannot_end_is_stopped() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    bench.run("", "lock_twice").expect_status(124).expect_stderr("waits in futex").expect_stderr(" lock_twice (");
    bench.run("--timeout 0.3", "spin").expect_status(124).expect_stderr("real time was up");
}

#[test]
fn an_unserved_call_is_named_once() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    let outcome =
        bench.run("", "ask_for_sockets").expect_status(0).expect_stderr("system call 9999").expect_stderr("`fork`");
    assert_eq!(outcome.stderr.matches("`socket`").count(), 1);
    outcome.expect_stderr("`FIONREAD`").expect_stderr("`MADV_DONTNEED` of a mapped file");
}

#[test]
fn a_program_has_only_the_files_and_variables_that_it_is_given() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    let outside = tempfile::tempdir().unwrap();
    let secret = outside.path().join("secret");
    fs::write(&secret, "hidden").unwrap();
    std::os::unix::fs::symlink(&secret, bench.path("link")).unwrap();
    let relative = Path::new("..").join(outside.path().file_name().unwrap()).join("secret");
    for name in [secret.to_str().unwrap(), relative.to_str().unwrap(), "link"] {
        for action in ["read_file", "write_file"] {
            let outcome = bench.run("", &format!("{action} {name}")).expect_status(1);
            outcome.expect_stdout("Permission denied").expect_stderr("--allow-dir");
        }
        let allowing = format!("--allow-dir {}", outside.path().display());
        bench.run(&allowing, &format!("read_file {name}")).expect_quiet_success().expect_stdout("hidden");
    }
    bench.run("", "show_variable PATH").expect_stdout("unset");
    bench.run("--env PATH", "show_variable PATH").expect_stdout(&std::env::var("PATH").unwrap());
    bench.run("--env A=b=c", "show_variable A").expect_stdout("b=c");
}

/// The directory that has the cross compiler's `lib`.
fn sysroot() -> Option<PathBuf> {
    let loader =
        Program::new(tool("aarch64-linux-gnu-gcc")?).arg("-print-file-name=ld-linux-aarch64.so.1").run().stdout;
    Some(Path::new(loader.trim()).canonicalize().unwrap().ancestors().nth(2).unwrap().to_owned())
}

#[test]
fn a_dynamically_linked_program_needs_a_sysroot() {
    let (Some(bench), Some(sysroot)) = (bench(Target::Aarch64Shared), sysroot()) else { return };
    bench
        .run("", "use_threads")
        .expect_status(2)
        .expect_stderr("needs /lib/ld-linux-aarch64.so.1")
        .expect_stderr("--sysroot");
    bench.run("--sysroot .", "use_threads").expect_status(2).expect_stderr("which is not in");
    let option = format!("--sysroot {}", sysroot.display());
    bench.run(&option, "use_threads").expect_quiet_success().expect_stdout("total 80000");
    for root in [Path::new("/"), &sysroot] {
        let library = root.join("lib/libc.so.6");
        bench.run(&option, &format!("read_file {}", library.display())).expect_quiet_success().expect_stdout("ELF");
    }
    bench.run(&option, "give_up").expect_status(134).expect_stderr("abort (libc.so.6+").expect_stderr(" give_up (");
}

#[test]
fn what_is_no_such_program_is_named() {
    let Some(bench) = bench(Target::Aarch64) else { return };
    bench.write("client", &bench.read("client.bin")[..5000]);
    bench.run("", "").expect_status(2).expect_stderr("is cut short");
    bench.write("client", &fs::read(prebuilt("hello/corstone300")).unwrap());
    bench.run("", "").expect_status(2).expect_stderr("32-bit Arm").expect_stderr("emu run");
}
