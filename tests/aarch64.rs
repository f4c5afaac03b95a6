//! AArch64 firmware on `armv8a-base`. The answers in firmware-tests/aarch64/*.txt are QEMU's.

use std::path::{Path, PathBuf};

use crate::support::{Program, emu, prebuilt, root, tool};

const FOLDER: &str = "firmware-tests/aarch64";

fn run(image: &Path, options: &[&str], arguments: &[&str]) -> Program {
    emu("run").arg(image).args(options).args(arguments)
}

fn scenario(options: &[&str], arguments: &[&str]) -> Program {
    run(&prebuilt("aarch64/scenarios"), options, arguments)
}

fn recorded(name: &str) -> String {
    std::fs::read_to_string(root().join(FOLDER).join(name)).unwrap().replace('\r', "")
}

fn on_qemu(image: &Path, arguments: &[&str]) -> Option<String> {
    let options = "-M virt,secure=on,virtualization=on,gic-version=3 -cpu max -m 2G -display none -nic none \
                   -chardev stdio,id=out -semihosting-config enable=on,userspace=on,chardev=out -kernel";
    let qemu = Program::new(tool("qemu-system-aarch64")?).args(options.split_whitespace()).arg(image);
    Some(qemu.args(["-append", &arguments.join(" ")]).run().expect_status(0).stdout)
}

fn temporary(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("aarch64-{name}.elf"))
}

fn build(compiler: &str, arguments: &[&str], name: &str) -> Option<PathBuf> {
    if compiler == "gcc" { tool("aarch64-linux-gnu-gcc") } else { tool("clang").and(tool("ld.lld")) }?;
    let script = Program::new("bash").args(["./build", compiler]).current_dir(root().join(FOLDER));
    script.args(arguments).arg("-o").arg(temporary(name)).run().expect_status(0);
    Some(temporary(name))
}

#[test]
fn i8mm_and_bf16_agree_with_qemu() {
    let image = prebuilt("aarch64/random");
    assert_eq!(run(&image, &[], &[]).run().expect_quiet_success().stdout, recorded("random.txt"));
    if let Some(expected) = on_qemu(&image, &["seed=77"]) {
        assert_eq!(run(&image, &[], &["seed=77"]).run().stdout, expected);
    }
}

/// The answer is that of LLVM's disassembler, since QEMU aborts on some of these encodings.
#[test]
fn unallocated_half_precision_encodings_are_undefined() {
    let outcome = run(&prebuilt("aarch64/random"), &[], &["survey"]).run().expect_quiet_success();
    assert_eq!(outcome.stdout, "half-three-same 38ca1af4f1c2ba6\nhalf-two-registers 9ec23831819052f7\n");
}

#[test]
fn exceptions_the_mmu_and_the_gic_agree_with_qemu() {
    let image = prebuilt("aarch64/system");
    assert_eq!(run(&image, &[], &[]).run().expect_quiet_success().stdout, recorded("system.txt"));
    if let Some(expected) = on_qemu(&image, &["virt"]) {
        assert_eq!(recorded("system.txt"), expected);
    }
}

#[test]
fn the_int4_product_is_the_same_with_every_compiler_and_level() {
    let mut images = Vec::new();
    for compiler in ["gcc", "clang"] {
        for level in ["-O0", "-O1", "-O2", "-O3"] {
            images.extend(build(compiler, &[level, "matmul.c"], &format!("{compiler}{level}")));
        }
    }
    for image in &images {
        assert_eq!(run(image, &["--sanitize"], &[]).run().expect_quiet_success().stdout, recorded("matmul.txt"));
        emu("check").arg(image).run().expect_quiet_success();
    }
    if images.len() > 1 {
        let compare =
            emu("compare --phase prepare=prepare --phase execute=execute --phase verify=verify --same console");
        compare.args(&images).run().expect_quiet_success().expect_stdout("start-up").expect_stdout("execute");
    }
}

#[test]
fn a_profile_accounts_for_every_instruction() {
    for (image, argument) in [("system", "none"), ("scenarios", "count"), ("scenarios", "depth=9")] {
        let image = prebuilt(&format!("aarch64/{image}"));
        let total = run(&image, &[], &[argument]).run_with_report().1["cpu"]["instructions"].as_u64();
        let (outcome, report) = emu("profile").arg(&image).arg(argument).run_with_report();
        outcome.expect_status(0);
        let functions = report["profile"]["functions"].as_array().unwrap();
        assert_eq!(functions.iter().map(|function| function["self_instructions"].as_u64()).sum::<Option<u64>>(), total);
        let recurse = functions.iter().find(|function| function["name"].as_str().unwrap().starts_with("recurse"));
        assert!(argument != "depth=9" || recurse.unwrap()["calls"] == 10);
    }
}

#[test]
fn picolibc_starts_and_uses_files() {
    let Some(gcc) = tool("aarch64-linux-gnu-gcc") else { return };
    let options = "--specs=picolibc.specs --oslib=semihost --crt0=hosted -static -fno-pie -no-pie -O2 \
                   -Wl,--defsym=__flash=0x80000000,--defsym=__ram=0x80200000 -o";
    let gcc = Program::new(gcc).args(options.split_whitespace()).arg(temporary("picolibc"));
    gcc.arg(root().join(FOLDER).join("picolibc.c")).run().expect_status(0);
    let directory = tempfile::tempdir().unwrap();
    let outcome = run(&temporary("picolibc"), &[], &[]).current_dir(&directory).run().expect_status(5);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("7 2.333\n", ""));
}

#[test]
fn counters_and_limits_are_exact() {
    scenario(&[], &["count"]).run().expect_stdout("timer fa2\ncycles fa2\ninstructions fa2\n");
    let total = scenario(&[], &["count"]).run_with_report().1["cpu"]["instructions"].as_u64().unwrap();
    for limit in [1, 2, 3, 5000, 5001, 5002, 5003, total - 1] {
        let (outcome, report) = scenario(&["--max-instructions", &limit.to_string()], &["count"]).run_with_report();
        outcome.expect_status(124);
        assert_eq!(report["cpu"]["instructions"], limit);
    }
    scenario(&["--max-instructions", &total.to_string()], &["count"]).run().expect_quiet_success();
}

#[test]
fn the_dual_timer_wakes_the_core_on_time() {
    scenario(&[], &["dual-timer"])
        .run()
        .expect_quiet_success()
        .expect_stdout(&format!("cycles {:x}\nvalue 0\n", 300_000));
}

#[test]
fn the_uart_talks_both_ways_and_ends_the_run() {
    assert_eq!(scenario(&[], &["echo"]).stdin("quiet\n").run().expect_quiet_success().stdout, "QUIET\n");
}

#[test]
fn a_stop_is_explained() {
    for (arguments, status, words) in [
        ("sve", 125, "SVE (the instruction"),
        ("sme", 125, "SME (the instruction"),
        ("register", 125, "dbgbvr0_el1` is not modelled"),
        ("stray-store", 123, "writes 0x50000010 (no memory or device of armv8a-base)"),
        ("stray-store", 123, "VBAR_EL3"),
        ("stray-store handled", 123, "called from main"),
        ("stray-store handled", 123, "it stays in handle"),
        ("no-fp", 123, "clear CPTR_EL3.TFP"),
        ("sleep", 124, "endless-sleep"),
        ("spin", 124, "endless-loop"),
        ("status=9", 9, ""),
    ] {
        scenario(&[], &arguments.split(' ').collect::<Vec<_>>()).run().expect_status(status).expect_stderr(words);
    }
}

#[test]
fn heap_and_stack_may_not_meet() {
    // The heap has 16 MiB, and the stack 64 KiB above it.
    scenario(&["--sanitize"], &["heap=16777216", "depth=50"]).run().expect_quiet_success();
    scenario(&[], &["heap=16777300"]).run().expect_stderr("error[stack-heap-collision]: sbrk");
    let outcome = scenario(&["--sanitize"], &["heap=16777216", "depth=70"]).run();
    outcome.expect_status(123).expect_stderr("error[stack-heap-collision]: recurse");
}

#[test]
fn mistakes_in_the_layout_are_found() {
    for (mistake, words) in [("early_bss", ".init_array"), ("greedy_heap", "error[stack-heap-overlap]")] {
        let Some(image) = build("gcc", &[&format!("-Wl,--defsym={mistake}=1"), "matmul.c"], mistake) else { return };
        emu("check").arg(&image).run().expect_status(1).expect_stderr(words);
        emu("run").arg(&image).run().expect_stderr(words);
    }
    emu("map").arg(prebuilt("aarch64/scenarios")).run().expect_quiet_success().expect_stdout("dram");
}

#[test]
fn an_image_for_the_other_architecture_is_refused() {
    scenario(&["--platform", "corstone300"], &[]).run().expect_status(2).expect_stderr("--platform armv8a-base");
    let cortex_m = run(&prebuilt("hello/corstone300"), &["--platform", "armv8a-base"], &[]);
    cortex_m.run().expect_status(2).expect_stderr("runs only AArch64");
}

#[test]
fn the_library_types_at_the_uart_steps_and_resets() -> Result<(), emu::Error> {
    let mut board = emu::Firmware::new(prebuilt("aarch64/scenarios")).arguments(["echo"]).start()?;
    let entry = board.register("pc")?;
    board.step()?;
    board.run_until_symbol("echo")?;
    assert_eq!(board.register("pc")?, board.symbol("echo")?.address);
    assert_eq!(board.snapshot().unwrap_err().kind(), emu::ErrorKind::Snapshot);
    for round in 1..=2 {
        // The firmware waits for the UART, which has found no input.
        assert_eq!(board.run().status(), 124);
        board.send("quiet\n");
        assert!(board.run().is_success());
        assert_eq!(board.output(), "QUIET\n".repeat(round));
        board.reset();
        assert_eq!((board.register("pc")?, board.register("x0")?), (entry, 0));
    }
    Ok(())
}
