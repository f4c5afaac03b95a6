//! I2C, SPI, the RTC and I2S, with nothing on their buses.

use crate::support::{on_every_engine, qemu, scenario};

const IMAGE: &str = "serial/corstone300";

#[test]
fn i2c_spi_and_the_rtc_do_what_qemu_does() {
    for (name, ending) in [("i2c", "acknowledged: 0\n"), ("spi", "f6 f7 "), ("rtc", "passed: 1\ncleared: 00000000\n")] {
        let ours = on_every_engine(IMAGE, name).expect_quiet_success().expect_stdout(ending);
        if let Some(qemu) = qemu(&scenario(IMAGE, name)) {
            assert_eq!(ours.stdout, qemu.run().expect_status(0).stdout);
        }
    }
}

#[test]
fn spi_frames_take_their_time() {
    // The PL022's manual: a bit takes CPSDVSR x (1 + SCR) cycles, here 100 x 5.
    on_every_engine(IMAGE, "spi-rate").expect_quiet_success().expect_stdout("6 frames take 24 thousand cycles\n");
}

#[test]
fn i2s_takes_samples_at_48_khz_and_receives_silence() {
    // At the end the transmitter's FIFO is empty, and the receiver's is full.
    on_every_engine(IMAGE, "i2s").expect_quiet_success().expect_stdout("480 samples take 10 ms\nFIFOs: 00000024\n");
}
