//! What must hold by the time of `main`: constructors, the stack's alignment and the place of the vector table.

use std::path::PathBuf;

use super::{expect_finding, on_300};
use crate::support::{Build, Toolchain};

const SKIP_CONSTRUCTORS: &str = "-Wl,--wrap=__init_array_end,--defsym=__wrap___init_array_end=__init_array_start";

fn link(name: &str, image_start: u32, options: &[&str]) -> Option<PathBuf> {
    let sources = ["diagnose/constructed.c", "common/startup.c", "common/libc_bare.c"];
    let build = Build::new(Toolchain::Bare)?
        .args(["--own-startup", &format!("-Wl,--defsym=image_start={image_start:#x}")])
        .args(["-T", "firmware-tests/diagnose/movable.ld"])
        .args(sources.map(|source| format!("firmware-tests/{source}")));
    Some(build.args(options).link(&format!("constructed-{name}")))
}

#[test]
fn constructors_that_are_never_called_are_named() {
    let Some(image) = link("skipped", 0x1000_0000, &[SKIP_CONSTRUCTORS]) else { return };
    let names = [".init_array", "set_gain"];
    expect_finding(on_300("check", &image).run(), 1, "constructors-not-run", &names);
    expect_finding(on_300("run", &image).run(), 1, "constructors-not-run", &names);

    let image = link("late", 0x1000_0000, &[SKIP_CONSTRUCTORS, "-DCONSTRUCTS_ITSELF"]).unwrap();
    on_300("check", &image).run().expect_quiet_success();
    on_300("run --sanitize", &image).run().expect_quiet_success();
}

#[test]
fn the_stack_must_be_aligned_to_eight_bytes() {
    let check = |below_top: u32| {
        let option = format!("-Wl,--wrap=__StackTop,--defsym=__wrap___StackTop=0x30080000-{below_top}");
        Some(on_300("check", &link(&format!("stack-{below_top}"), 0x1000_0000, &[&option])?).run())
    };
    let Some(aligned) = check(8) else { return };
    aligned.expect_quiet_success();
    expect_finding(check(4).unwrap(), 1, "stack-misaligned", &["main", "the initial stack pointer is 0x3007fffc"]);
}

#[test]
fn a_table_is_found_behind_a_boot_header_and_held_to_its_size() {
    // The file's own header comes first in the segment, and has a 1 and then the entry point.
    let Some(image) = link("header", 0x1000_0400, &["-Wl,--defsym=some_option=1"]) else { return };
    let outcome = expect_finding(on_300("check", &image).run(), 1, "vector-table-missing", &["0x10000400 (__Vectors"]);
    assert!(!outcome.stderr.contains("misaligned"), "{outcome}");
    on_300("check --vector-table 0x10000400", &image).run().expect_quiet_success();

    // The table has 512 bytes.
    let image = link("short-header", 0x1000_0100, &[]).unwrap();
    let outcome = on_300("check --vector-table 0x10000100", &image).run().expect_status(0);
    outcome.expect_stderr("warning[vector-table-misaligned]").expect_stderr("aligned to 256 bytes");
}
