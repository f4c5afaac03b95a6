//! Platform files that were written before a built-in platform gained a device, and the keys that place controllers.

use std::fs;

use crate::support::{Outcome, emu};

fn show(base: &str, changes: &str) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("board.yaml");
    fs::write(&file, format!("extends: {base}\n{changes}\n")).unwrap();
    emu("platforms").arg(&file).run()
}

#[test]
fn what_a_file_has_placed_stays_and_the_new_device_gives_way() {
    for (base, changes, gone) in [
        ("corstone300", "devices: { mine: { model: registers, base: 0x5001_1000 } }", "cpu_security_control"),
        ("corstone320", "memories: { mine: { base: 0x4070_0000, size: 4K } }", "user_apb"),
        ("corstone300", "devices: { i2c_and_spi: { enabled: false } }", "spi_adc"),
        ("corstone320", "devices: { i2c_and_spi: { model: registers } }", "spi_adc"),
    ] {
        show(base, "").expect_stdout(gone);
        let outcome = show(base, changes).expect_quiet_success();
        assert!(!outcome.stdout.contains(gone), "{outcome}");
    }
}

#[test]
fn files_that_change_what_a_new_device_depends_on_still_load() {
    for (base, changes) in [
        ("corstone320", "devices: { mine: { model: cmsdk-timer, base: 0x4400_0000, irq: 57 } }"),
        ("corstone300", "devices: { mine: { model: cmsdk-timer, base: 0x4400_0000, irq: 9 } }"),
        ("corstone310", "memories: { mine: { base: 0x0A00_0000, size: 1M } }"),
        ("corstone320", "memories: { dtcm: { size: 1M }, sram: { size: 8M }, qspi: { enabled: false } }"),
        ("corstone300", "devices: { sram0_mpc: { model: registers }, secure_access_control: { enabled: false } }"),
        ("corstone320", "devices: { dma350: { model: absent-stop }, rtc: { model: registers, values: { 0: 1 } } }"),
    ] {
        show(base, changes).expect_status(0);
    }
}

#[test]
fn a_wrong_port_is_refused_with_its_line() {
    for port in ["periph9.0", "periph0.32", "periph0"] {
        show("corstone300", &format!("devices: {{ rtc: {{ ppc: {port} }} }}")).expect_status(2).expect_stderr("line 2");
    }
}
