//! The MPCs, the PPCs and the TCMs' gates.

use emu::{Error, Firmware};

use crate::support::{Outcome, emu, engines, on_every_engine, qemu, scenario};

const IMAGE: &str = "protection/corstone300";

fn run(name: &str) -> Outcome {
    on_every_engine(IMAGE, name).expect_status(0)
}

#[test]
fn mpcs_and_ppcs_block_what_qemu_blocks() {
    for (name, line) in [("mpc-errors", "BFAR 3100000c\nNon-secure: 00000003"), ("ppc", "unprivileged: 00000000")] {
        let ours = run(name).expect_stdout(line).expect_stderr("warning[access-blocked]");
        if let Some(qemu) = qemu(&scenario(IMAGE, name)) {
            assert_eq!(ours.stdout, qemu.run().expect_status(0).stdout);
        }
    }
}

#[test]
fn an_mpc_that_gives_no_bus_errors_interrupts_and_says_why() {
    let expected = "\
        before: 000493e0\n\
        MPC interrupt: status 1, offset 8, attributes 20000\n\
        a Secure read of a Non-secure block: 00000000\n\
        MPC interrupt: status 1, offset 8, attributes 20000\n\
        a Non-secure read of it: 00000003\n\
        a Secure read of a Secure block: 00000005\n\
        MPC interrupt: status 2, offset 4, attributes 10000\n\
        a Non-secure read of the other bank: 00000000\n";
    let outcome = run("mpc")
        .expect_stderr("sram0_mpc blocks a Secure read of 0x31000008")
        .expect_stderr("by sum_of")
        .expect_stderr("so the write is lost");
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn compiled_code_stops_running_when_its_block_changes_sides() {
    run("fetch").expect_stdout("CFSR 00000100").expect_stdout("INT_STAT: 00000001").expect_stderr("a Secure fetch");
}

#[test]
fn a_gate_divides_a_tcm_once_its_table_is_written() {
    let outcome = run("tcm-gate").expect_stdout("present 1, covers 512 KiB in 8 words\n");
    let results = outcome.stdout.lines().filter_map(|line| line.split_once(": "));
    let results: Vec<_> = results.map(|(_, result)| if result.contains("BFAR") { "fault" } else { result }).collect();
    assert_eq!(results, ["00000009", "00000009", "fault", "fault", "00000000"]);
}

#[test]
fn a_tcms_gate_only_warns_until_the_sau_is_on() {
    let outcome = run("tcm-gate-before-sau").expect_stdout("before: 000dbba0\n").expect_stdout("BFAR 3007fffc");
    outcome.expect_stderr("warning[protection-not-set-up]: on a board, the DTGU would refuse a Secure read");
}

#[test]
fn the_npu_is_held_to_the_mpcs() {
    let outcome = on_every_engine(IMAGE, "npu").expect_status(123).expect_stdout("bus error 1, INT_STAT 1");
    outcome.expect_stderr("error[npu-bus-error]").expect_stderr("sram0_mpc");
}

#[test]
fn firmware_that_sets_up_no_controller_runs_with_a_warning() {
    run("not-set-up").expect_stderr("warning[protection-not-set-up]");
}

#[test]
fn firmware_for_the_fvps_small_banks_finds_its_memory() {
    run("small-banks").expect_quiet_success();
}

#[test]
fn gating_can_be_turned_off() -> Result<(), Error> {
    let (image, passed) = (scenario(IMAGE, "snapshot"), "1 1 1\n");
    emu("run --no-gating").arg(&image).run().expect_quiet_success().expect_stdout(passed);
    let fvp = "fvp FVP_Corstone_SSE-300 -C mps3_board.uart0.out_file=- -C cpu0.semihosting-enable=1";
    emu(fvp).arg(&image).run().expect_stdout("0 0 0\n");
    emu(fvp).args(["-C", "mps3_board.DISABLE_GATING=1"]).arg(&image).run().expect_stdout(passed);
    let mut board = Firmware::new(&image).gating(false).start()?;
    assert!(board.run().is_success());
    assert_eq!(board.output(), passed);
    Ok(())
}

#[test]
fn a_snapshot_keeps_the_gates_shut() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("set-up.snap");
    let save = emu("run --stop-at after_set_up --save-snapshot").arg(&file);
    save.arg(scenario(IMAGE, "snapshot")).run().expect_quiet_success();
    for engine in engines() {
        emu("run --snapshot").arg(&file).args(["--engine", engine]).run().expect_status(0).expect_stdout("0 0 0\n");
    }
}
