//! The DMA-350. What each transfer must leave was worked out from the register descriptions of Arm's driver.

use crate::support::{Outcome, emu, on_every_engine, scenario};

fn run(name: &str) -> Outcome {
    on_every_engine("dma/corstone320", name).expect_status(0)
}

#[test]
fn lines_and_rectangles_are_copied_wrapped_and_filled() {
    let expected = "\
        copy: abcde........... 10000\n\
        moved 5 and 5, left 0\n\
        doublewords backwards: ijklmnopabcdefgh 10000\n\
        wrap: abcabcab........ 10000\n\
        fill halfwords: ab####.......... 10000\n\
        only fill: ####............ 10000\n\
        reshape: abe.....fij..... 10000\n\
        tile: aba.efe.aba..... 10000\n\
        border: ab#.ef#.###..... 10000\n\
        transpose: aeimbfjncgkodhlp 10000\n";
    assert_eq!(run("shapes").expect_quiet_success().stdout, expected);
}

#[test]
fn commands_link_restart_and_interrupt() {
    let expected = "\
        linked: abklm##......... 0\n\
        interrupts: 1\n\
        restarted twice: ababab.......... 10000\n\
        endless, then disabled: ab.............. 50000\n";
    assert_eq!(run("chains").expect_quiet_success().stdout, expected);
}

#[test]
fn a_command_waits_for_software_triggers() {
    let expected = "\
        before the trigger: ................ 1000000\n\
        before the acknowledgement: abcd............ 4000000\n\
        after it: abcd............ 10000\n\
        one element: a............... 2000000\n\
        the last block: abcd............ 10000\n";
    assert_eq!(run("triggers").expect_quiet_success().stdout, expected);
}

#[test]
fn a_long_transfer_takes_time_and_can_be_paused_and_stopped() {
    let expected = "\
        paused 300000, stands 1, part done 1\n\
        ends at 70020000 with 23232323\n\
        stopped: ................ 80000\n";
    assert_eq!(run("long-fill").expect_quiet_success().stdout, expected);
}

#[test]
fn an_error_stops_the_channel_and_is_explained() {
    let outcome = run("errors")
        .expect_stderr("warning[dma-error]: channel 0 of dma350 stopped with an error")
        .expect_stderr("the read of data at 0x4f000000 got a bus error")
        .expect_stderr("XTYPE has a reserved value");
    let causes: Vec<_> = outcome.stdout.lines().filter_map(|line| line.strip_prefix("ERRINFO: ")).collect();
    assert_eq!(causes, ["00010001", "00020001", "00000002", "00000002"]);
    assert_eq!(outcome.stdout.matches("................ 20000\n").count(), 3, "{outcome}");
    // The command before the bad link is done.
    outcome.expect_stdout("no header: ................ 30000\n");
}

#[test]
fn a_non_secure_channel_and_its_owner_reach_nothing_secure() {
    let expected = "\
        IIDR: 3a00043b\n\
        a Non-secure channel reads Secure memory: ................ 20000\n\
        ERRINFO: 00010001\n\
        NSEC_CHCFG: 00020000\n\
        its own channel: 00200200\n\
        a Secure channel: 00000000\n\
        SCFG_INTRSTATUS: 00010000\n";
    let outcome = run("security").expect_stderr("code_sram_mpc blocks").expect_stderr("its channel 1 is Secure");
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn a_tcm_is_reached_through_its_window() {
    run("tcm-window").expect_quiet_success();
    run("tcm-directly").expect_stderr("warning[dma-address]").expect_stderr("at 0x34000100");
}

#[test]
fn the_sanitizer_knows_what_a_transfer_has_written() {
    let sanitize = |name| emu("run --platform corstone320 --sanitize").arg(scenario("dma/corstone320", name)).run();
    sanitize("fills-arena").expect_quiet_success();
    sanitize("leaves-arena").expect_status(123).expect_stderr("uninitialised-read");
}
