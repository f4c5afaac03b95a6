//! The command lines with which real scripts call the FVPs, each judged by that script's own rules.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::support::{Outcome, Program, arm_runner, emu, keep, root, scenario};

/// An FVP's name, and how its parameters begin.
#[derive(Clone, Copy)]
struct Target {
    executable: &'static str,
    image: &'static str,
    board: &'static str,
    subsystem: &'static str,
    macs: u32,
}

const U55: Target = Target {
    executable: "FVP_Corstone_SSE-300_Ethos-U55",
    image: "console/corstone300",
    board: "mps3_board",
    subsystem: "",
    macs: 128,
};
const U65: Target = Target { executable: "FVP_Corstone_SSE-300_Ethos-U65", macs: 256, ..U55 };
const U85: Target = Target {
    executable: "FVP_Corstone_SSE-320",
    image: "console/corstone320",
    board: "mps4_board",
    subsystem: "mps4_board.subsystem.",
    macs: 128,
};

const SEMIHOSTING: &str = "-C CPU.semihosting-enable=1 -C CPU.semihosting-stack_base=0 -C CPU.semihosting-heap_limit=0";

impl Target {
    /// `line` after the parameters that every caller passes. BOARD, CPU, NPU, SYSCTRL and IMAGE are filled in.
    fn call(self, line: &str, image: &Path) -> Program {
        let quiet = "-C BOARD.visualisation.disable-visualisation=1 -C BOARD.telnetterminal0.start_telnet=0 \
                     -C BOARD.uart0.out_file='-'";
        let (display, control) = match self.board {
            "mps4_board" => ("-C vis_hdlcd.disable_visualisation=1", "mps4_board.subsystem.iotss3_systemcontrol"),
            _ => ("", "mps3_board.sse300.iotss3_systemcontrol"),
        };
        let line = format!("{quiet} {display} {line}")
            .replace("BOARD", self.board)
            .replace("CPU", &format!("{}cpu0", self.subsystem))
            .replace("NPU", &format!("{}ethosu", self.subsystem))
            .replace("SYSCTRL", control)
            .replace("MACS", &self.macs.to_string());
        let words =
            line.split_whitespace().map(|word| word.replace('~', " ").replace("IMAGE", image.to_str().unwrap()));
        emu("fvp").arg(self.executable).args(words)
    }

    fn run(self, line: &str, name: &str) -> Outcome {
        self.call(line, &scenario(self.image, name)).run()
    }
}

/// The Corstone-320 image, whose vector table is its first segment, with that table loaded at `address`.
fn with_vector_table_at(address: u32, name: &str) -> PathBuf {
    let mut bytes = fs::read(scenario(U85.image, name)).unwrap();
    bytes[52 + 12..][..4].copy_from_slice(&address.to_le_bytes());
    keep(&format!("{name}-at-{address:x}.elf"), &bytes)
}

/// A directory with the input that the ExecuTorch stand-in copies.
fn with_input(name: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), [b"..".to_vec(), vec![7; 200]].concat()).unwrap();
    directory
}

/// ExecuTorch's run_fvp.sh reads both streams and ignores the status.
fn run_fvp_passes(outcome: &Outcome) -> bool {
    let fatal =
        ["F", "E", "[critical]", "Hard fault.", "Info: Simulation is stopping. Reason: CPU time has been exceeded."];
    !outcome.stdout.lines().chain(outcome.stderr.lines()).any(|line| fatal.iter().any(|start| line.starts_with(start)))
}

/// ExecuTorch's runner_utils.py reads the status and standard output.
fn runner_utils_passes(outcome: &Outcome) -> bool {
    let is_fatal = |line: &str| {
        ["E:", "E ", "F:", "F "].iter().any(|start| line.starts_with(start))
            || line.contains("Hard fault")
            || line.contains("Assertion")
    };
    outcome.status == Some(0) && !outcome.stdout.lines().any(is_fatal)
}

#[test]
fn executorch_run_fvp() {
    let line = "-C NPU.num_macs=MACS -C BOARD.uart0.shutdown_on_eot=1 -C BOARD.uart0.unbuffered_output=1 -a IMAGE --timelimit 600";
    for target in [U55, U65, U85] {
        let outcome = target.run(line, "pass").expect_quiet_success();
        assert!(run_fvp_passes(&outcome), "{outcome}");
        for failing in ["idle", "spin", "lockup"] {
            assert!(!run_fvp_passes(&target.run(line, failing)), "{failing}");
        }
    }
    let timed_out = U55.run(&line.replace("600", "0.05"), "count").expect_stdout("CPU time has been exceeded.");
    assert!(!run_fvp_passes(&timed_out));
    assert!(!run_fvp_passes(&U55.call(line, Path::new("missing.elf")).run()));
    assert!(!run_fvp_passes(&U55.run(&line.replace("MACS", "100"), "pass")));
}

#[test]
fn executorch_run_fvp_for_cortex_m() {
    let line = format!(
        "{SEMIHOSTING} -C NPU.num_macs=128 -C NPU.extra_args=--fast -C BOARD.uart0.shutdown_on_eot=1 -C CPU.semihosting-cwd=. \
         -C CPU.semihosting-cmd_line=executor_runner~-m~X.bpte~-i~fvp_dummy_input.bin~-o~out -a IMAGE --timelimit 600"
    );
    // For the Cortex-M85 it passes the Corstone-300's names to the Corstone-320.
    for target in [U55, Target { executable: U85.executable, image: U85.image, ..U55 }] {
        let (image, directory) = (scenario(target.image, "executorch"), with_input("fvp_dummy_input.bin"));
        let outcome = target.call(&line, &image).current_dir(&directory).run().expect_quiet_success();
        assert!(run_fvp_passes(&outcome.expect_stdout("Test_result: PASS")));
    }
}

#[test]
fn executorch_runner_utils() {
    let line = format!(
        "{SEMIHOSTING} -C NPU.num_macs=MACS -C NPU.extra_args='--fast' -a IMAGE --timelimit 120 \
         -C CPU.semihosting-cmd_line='executor_runner~-m~program.pte~-o~out~-i~i0.bin'"
    );
    for target in [U55, U65, U85] {
        let (image, directory) = (scenario(target.image, "executorch"), with_input("i0.bin"));
        let cwd = format!("{}cpu0.semihosting-cwd={}", target.subsystem, directory.path().display());
        let outcome = target.call(&line, &image).args(["-C", &cwd]).run();
        assert!(runner_utils_passes(&outcome), "{outcome}");
        assert_eq!(fs::read(directory.path().join("out-0.bin")).unwrap(), [7; 200]);
        fs::remove_file(directory.path().join("i0.bin")).unwrap();
        assert!(!runner_utils_passes(&target.call(&line, &image).args(["-C", &cwd]).run()));
    }
}

#[test]
fn executorch_server_mode() {
    let line = format!(
        "{SEMIHOSTING} -C CPU.semihosting-cmd_line='executor_runner~-i~i0.bin~-o~out~--server_mode~true' -a IMAGE"
    );
    let (image, directory) = (scenario(U85.image, "server"), with_input("i0.bin"));
    let mut server = U85.call(&line, &image).current_dir(&directory).start();
    for token in ["one", "two"] {
        fs::write(directory.path().join("i0.bin"), format!("..{token}")).unwrap();
        writeln!(server.child.stdin.as_ref().unwrap(), "go").unwrap();
        server.wait_for("SERVER_INFERENCE_DONE");
        assert_eq!(fs::read_to_string(directory.path().join("out-0.bin")).unwrap(), token);
    }
    assert_eq!(server.finish(), Some(0));
}

#[test]
fn executorch_all_ops() {
    let line = "-C CPU.semihosting-enable=1 -C CPU.INITSVTOR=0x90000000 -C SYSCTRL.INITSVTOR_RST=0x90000000 \
                -C BOARD.uart0.shutdown_on_eot=1 -a IMAGE";
    let image = with_vector_table_at(0x9000_0000, "pass");
    U85.call(line, &image).run().expect_quiet_success().expect_stdout("Test_result: SUMMARY 3/3");
}

#[test]
fn tflite_micro() {
    let line = "-C NPU.num_macs=256 -C BOARD.uart0.out_file=\"-\" -C BOARD.uart0.unbuffered_output=1 \
                -C BOARD.uart0.shutdown_on_eot=1 --stat IMAGE";
    U55.run(line, "pass").expect_quiet_success().expect_stdout("~~~ALL TESTS PASSED~~~").expect_stdout(" MIPS (");
    let newer = format!(
        "-C CPU.CFGITCMSZ=13 -C CPU.CFGDTCMSZ=13 -C CPU.INITSVTOR=0 -C SYSCTRL.INITSVTOR_RST=0 --timelimit 60 {line}"
    );
    U55.run(&newer, "pass").expect_quiet_success().expect_stdout("__TFLM_EXIT_CODE=0__");
}

/// Twister reads the console, and fails a run that ends by itself with a status other than 0.
#[test]
fn zephyr() {
    let uart = |n| {
        format!(
            "-C BOARD.telnetterminal{n}.start_telnet=0 -C BOARD.uart{n}.out_file=- -C BOARD.uart{n}.unbuffered_output=1 "
        )
    };
    let line = (0..3).map(uart).collect::<String>() + "-C CPU.MPU_S=16 -C CPU.MPU_NS=16 -a IMAGE";
    let on_320 = U85.call(&format!("{line} -C SYSCTRL.INITSVTOR_RST=0"), &with_vector_table_at(0, "idle")).run();
    for outcome in [U55.run(&line, "idle"), on_320] {
        assert!(!outcome.expect_status(0).expect_stdout("Hello World!\nsecond UART\n").stderr.contains("error"));
    }
    U55.run(&line, "lockup").expect_status(123);
}

#[test]
fn tvm() {
    let terminals = [1, 2, 5].map(|n| format!("-C BOARD.telnetterminal{n}.start_telnet=0 ")).concat();
    let line = terminals
        + "-C CPU.CFGDTCMSZ=15 -C CPU.CFGITCMSZ=15 -C BOARD.uart0.shutdown_tag=\"EXITTHESIM\" \
           -C NPU.extra_args=\"--fast\" -C NPU.num_macs=256 IMAGE";
    U55.run(&line, "tag").expect_quiet_success().expect_stdout("The image is a cat");
}

#[test]
fn mlia() {
    let line = "-a IMAGE --data model.pte@0x90000000 -C NPU.num_macs=MACS -C BOARD.uart0.shutdown_on_eot=1 --stat";
    for (target, corstone, npu, case) in
        [(U55, "300", "U55", "convnet_u55_128"), (Target { macs: 256, ..U85 }, "320", "U85", "convnet_u85_256")]
    {
        let Some(runner) = arm_runner(corstone, "executorch", npu) else { return };
        let outcome = target.call(line, &runner).current_dir(root().join("firmware-tests/runner").join(case)).run();
        // This is how `[{"profiling_group"` starts in base64.
        let outcome = outcome.expect_quiet_success().expect_stdout("<metrics>W3sicHJvZmlsaW5nX2dyb3Vw");
        let errors = ["ERROR - ", "E [ExecuTorch:", "TFLM - Failed to "];
        assert!(!outcome.stdout.lines().any(|line| errors.iter().any(|start| line.starts_with(start))), "{outcome}");
    }
}

#[test]
fn freertos_reference() {
    let line =
        "-C core_clk.mul=200000000 -C BOARD.smsc_91c111.enabled=1 -C BOARD.hostbridge.userNetworking=1 --stat -a IMAGE";
    let camera = "-C BOARD.isp_c55_camera.image_file=frames.frm -C BOARD.isp_c55_capture_ds.do_capture=0 \
                  -C BOARD.isp_c55_capture_fr.do_capture=0";
    for (target, more) in [(U55, "-C BOARD.DISABLE_GATING=1"), (U85, camera)] {
        let outcome = target.run(&format!("{line} {more}"), "idle").expect_status(0).expect_stdout("Hello World!");
        assert!(!outcome.stderr.contains("unknown-parameter"), "{outcome}");
    }
    let ethernet = U55.call(line, &scenario("virtual-io/corstone300", "ethernet")).run();
    ethernet.expect_stdout("bank 3301");
}
