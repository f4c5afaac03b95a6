//! The board's devices, against QEMU's models of them and against values recorded from Arm's FVP.

use std::fs::File;
use std::io::BufReader;

use emu_machine::bus::{Attributes, Width};
use emu_machine::machine::{Engine, Fittings, Machine};
use emu_machine::platform::Platform;

use crate::support::{Outcome, emu, keep, on_every_engine, qemu, scenario};

fn run(platform: &str, name: &str) -> Outcome {
    on_every_engine(&format!("board/{platform}"), name)
}

#[test]
fn timers_and_watchdog_do_what_qemu_does() {
    for name in ["timers", "resets"] {
        let ours = run("corstone300", name).expect_status(0);
        let image = scenario("board/corstone300", name);
        if let Some(qemu) = qemu(&image) {
            assert_eq!(ours.stdout, qemu.run().expect_status(0).stdout);
        }
    }
}

#[test]
fn reset_values_and_clock_rates_are_the_recorded_ones() {
    let outcome = run("corstone320", "recorded").expect_quiet_success();
    let values: Vec<_> = outcome.stdout.lines().map(|line| line.split_once(": ").unwrap().1).collect();
    let recorded = ["7e00043b", "1", "11000000", "101", "5f5e100", "dfdfdfcf", "cfdfdfdf", "4000 thousand, 128 tens"];
    assert_eq!(values, recorded);
}

#[test]
fn the_retained_register_outlives_both_kinds_of_reset() {
    let outcome = run("corstone320", "retained-resets").expect_status(0).expect_stderr("warning[watchdog-reset]");
    assert_eq!(outcome.stdout, "boot 1\nboot 2\nNMI\nboot 3\n");
}

#[test]
fn gpio_masks_writes_and_interrupts_on_an_edge() {
    for platform in ["corstone300", "corstone320"] {
        assert_eq!(run(platform, "gpio").expect_quiet_success().stdout, "REG(GPIO1): f30\nREG(GPIO1 + 0x38): 0\n");
    }
}

#[test]
fn what_is_not_modelled_is_reported_once_by_name() {
    let platform = keep("no-rtc.yaml", b"extends: corstone300\ndevices: { rtc: { model: absent } }\n");
    let outcome = emu("run --platform").arg(platform).arg(scenario("board/corstone300", "absent")).run();
    let outcome = outcome.expect_status(0).expect_stderr("uart0 has no modelled register at offset 0x40");
    assert_eq!(outcome.stderr.matches("uses rtc").count(), 1, "{outcome}");
}

#[test]
fn blocks_of_the_published_memory_maps_answer() {
    // The cores' security and power control, and then what each board has of its own.
    let shared = [0x5001_1000, 0x5001_2000];
    for (name, own) in [("corstone300", 0x5170_0000), ("corstone310", 0x5810_3038), ("corstone320", 0x5009_4000)] {
        let platform = Platform::built_in().find(|platform| platform.name == name).unwrap();
        let mut machine =
            Machine::build(&platform, Fittings { engine: Engine::Interp, ..Fittings::default() }).unwrap();
        machine.reset();
        for address in shared.into_iter().chain([own]) {
            let answer = machine.bus.read_device(address, Width::Word, Attributes::DEBUGGER, 0);
            assert!(answer.is_ok(), "{address:#x} on {name}");
        }
    }
}

#[test]
fn a_screenshot_shows_what_was_drawn() {
    for (platform, size) in [("corstone300", (320, 240)), ("corstone320", (6, 3))] {
        let (image, directory) = (scenario(&format!("board/{platform}"), "display"), tempfile::tempdir().unwrap());
        emu("run --screenshot lcd.png --platform")
            .arg(platform)
            .arg(&image)
            .current_dir(&directory)
            .run()
            .expect_quiet_success();
        let file = BufReader::new(File::open(directory.path().join("lcd.png")).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        assert_eq!(reader.info().size(), size);
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut pixels).unwrap();
        let from_column_2 = |row: usize| &pixels[(row * size.0 as usize + 2) * 3..][..9];
        assert_eq!(from_column_2(1), [0, 0, 0, 255, 0, 0, 0, 255, 0]);
        assert_eq!(from_column_2(2), [0, 0, 0, 0, 0, 255, 255, 255, 255]);
    }
}
