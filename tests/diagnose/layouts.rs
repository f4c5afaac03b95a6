//! Mistakes in linker scripts, with Clang, picolibc's start-up code and Zephyr's names. Also `emu map`.

use std::fs;
use std::path::PathBuf;

use super::{expect_finding, on_300};
use crate::support::{Build, Program, Toolchain, emu, prebuilt, tool};

fn link(style: &str, mistake: &str) -> Option<PathBuf> {
    let own = if style == "zephyr" { "-DZEPHYR_STYLE" } else { "-l:crt0-hosted.o" };
    let (symbol, script) =
        (format!("-Wl,--defsym={mistake}=1"), format!("-Wl,-T,firmware-tests/diagnose/{style}_style.ld"));
    let arguments = [
        "--own-startup",
        "firmware-tests/diagnose/layouts.c",
        "-Wl,--no-check-sections,--nmagic",
        own,
        &symbol,
        &script,
    ];
    Some(Build::new(Toolchain::Clang)?.args(arguments).link(&format!("layout-{style}-{mistake}")))
}

#[test]
fn healthy_layouts_are_quiet() {
    for style in ["zephyr", "picolibc"] {
        let Some(image) = link(style, "none") else { return };
        on_300("check", &image).run().expect_quiet_success();
        on_300("run --sanitize", &image).run().expect_quiet_success();
    }
}

#[test]
fn each_mistake_is_found_by_check_and_by_a_run() {
    let mistakes: [(&str, &str, &str, &[&str]); 11] = [
        ("zephyr", "shifted_vectors", "vector-table-misaligned", &["_vector_table", "z_arm_reset"]),
        ("zephyr", "alias_overlap", "section-overlap", &["noinit", "bss", "aliases of dtcm"]),
        ("zephyr", "past_the_end", "outside-memory", &["noinit", "past the end of dtcm", "z_main_stack"]),
        ("zephyr", "wrong_source", "section-not-copied", &["datas", "wrong bytes"]),
        ("zephyr", "short_copy", "section-not-copied", &["device_states", "offsets"]),
        ("zephyr", "short_clear", "section-not-cleared", &["bss", "counts"]),
        ("zephyr", "long_clear", "startup-clobber", &["datas", "gains"]),
        ("picolibc", "own_memory", "section-not-copied", &[".dtcm", "offsets"]),
        ("picolibc", "no_tbss_space", "tls-overlap", &[".tbss", ".bss", "counts"]),
        ("picolibc", "stack_outside", "vector-table-invalid", &["__stack"]),
        ("picolibc", "heap_over_stack", "stack-heap-overlap", &["__heap_end", "__stack_limit"]),
    ];
    for (style, mistake, code, names) in mistakes {
        let Some(image) = link(style, mistake) else { return };
        expect_finding(on_300("check", &image).run(), 1, code, names);
        expect_finding(on_300("run --sanitize", &image).run(), 123, code, names);
        on_300("run", &image).run().expect_stderr(code);
    }
}

#[test]
fn findings_are_reported_and_can_be_silenced() {
    let Some(image) = link("picolibc", "own_memory=1,--defsym=silenced") else { return };
    let (_, report) = on_300("check", &image).run_with_report();
    assert_eq!(report["diagnostics"][0]["code"], "section-not-copied");
    assert_eq!(report["diagnostics"][0]["severity"], "error");
    on_300("check --allow section-not-copied", &image).run().expect_quiet_success();
    on_300("check --allow section-not-copyed", &image).run().expect_status(2).expect_stderr("`section-not-copied`");
    let outcome = on_300("run --sanitize --allow section-not-copied", &image).run();
    expect_finding(outcome, 123, "uninitialised-read", &["main", "offsets", ".dtcm"]);
}

#[test]
fn a_model_or_an_arena_that_the_npu_cannot_use_is_found() {
    for (memory, named) in [("sram", "arena in .npu_arena"), ("ddr", "model in .npu_model")] {
        let platform = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
        fs::write(&platform, format!("extends: corstone300\nmemories:\n  {memory}: {{ npu: false }}\n")).unwrap();
        let outcome = emu("check").arg(prebuilt("runner/corstone300")).arg("--platform").arg(platform.path()).run();
        expect_finding(outcome, 1, "npu-unreachable", &[named, memory]);
    }
}

#[test]
fn a_misaligned_model_and_one_for_another_npu_are_found() {
    let image = prebuilt("runner/corstone300");
    expect_finding(on_300("check --npu ethos-u55-256", &image).run(), 1, "npu-mismatch", &["ethos-u55-128"]);
    let mut bytes = fs::read(image).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let model = elf.section_headers.iter().find(|section| &elf.shdr_strtab[section.sh_name] == ".npu_model");
    let model = model.unwrap().file_range().unwrap();
    bytes[model].rotate_right(4);
    let moved = tempfile::NamedTempFile::new().unwrap();
    fs::write(&moved, bytes).unwrap();
    expect_finding(on_300("check", moved.path()).run(), 1, "npu-misaligned", &[".npu_model"]);
}

#[test]
fn code_for_another_core_is_found() {
    let Some(gcc) = tool("arm-none-eabi-gcc") else { return };
    let image = tempfile::NamedTempFile::new().unwrap();
    let options = ["-mcpu=cortex-r5", "-nostdlib", "-Ttext=0x10000000", "-xc", "-", "-o"];
    Program::new(gcc).args(options).arg(image.path()).stdin("void _start(void) {}").run().expect_status(0);
    expect_finding(on_300("check", image.path()).run(), 1, "wrong-core", &["R profile", "-mcpu=cortex-m55"]);
}

#[test]
fn the_map_shows_memories_sections_symbols_and_growth() {
    // The runner's arena is 64 KiB in its source, and is all that it has in the 4 MiB of SRAM.
    let words =
        |program: Program| program.run().expect_quiet_success().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let (small, large) = (prebuilt("hello/corstone300"), prebuilt("runner/corstone300"));
    let map = words(on_300("map", &large));
    for row in
        ["sram 65,536 4 MiB 1.6% [#.", "65,536 0x31000000 sram - .npu_arena", "65,536 0x31000000 .npu_arena arena"]
    {
        assert!(map.contains(row), "{row} is not in {map}");
    }
    let growth = words(emu("map --platform corstone300").arg(small).arg(large));
    for row in ["+65,536 0 65,536 sram", "+65,536 0 65,536 .npu_arena", "+65,536 0 65,536 arena"] {
        assert!(growth.contains(row), "{row} is not in {growth}");
    }
}

#[test]
fn a_vector_table_is_found_although_its_stack_is_in_no_memory() {
    let outcome = emu("check --platform corstone320").arg(prebuilt("hello/corstone300")).run();
    outcome.expect_status(1).expect_stderr("--vector-table 0x10000000");
}
