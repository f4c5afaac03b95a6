//! What other people's firmware was found to do, in small images of our own.

use crate::support::{Build, Toolchain, emu, zephyr_like};

#[test]
fn zephyrs_layout_for_the_320_is_not_taken_for_a_300() {
    let Some(image) = zephyr_like() else { return };
    emu("run").arg(&image).run().expect_status(2).expect_stderr("corstone315, corstone320");
    emu("run --npu ethos-u85-256 --vector-table 0").arg(&image).run().expect_quiet_success();
}

#[test]
fn a_reader_that_cannot_see_the_end_of_input_is_stopped() {
    let run = |define: &str| {
        let build = Build::new(Toolchain::Bare)?.args([define, "firmware-tests/clients/read_characters.c"]);
        Some(emu("run").arg(build.link(&format!("read-characters{define}"))).stdin("ab").run())
    };
    let Some(sighted) = run("-DSIGHTED") else { return };
    sighted.expect_quiet_success().expect_stdout("61 62 ");
    run("-DBLIND").unwrap().expect_status(124).expect_stdout("61 62 ff ").expect_stderr("input-ended");
}
