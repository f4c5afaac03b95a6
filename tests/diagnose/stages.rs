//! Images that follow one another, names from files that are not loaded, and start-up code that unpacks its data.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{expect_finding, on_300, run_case};
use crate::support::{Build, Outcome, Program, Toolchain, keep, tool};

fn application(name: &str, options: &[&str]) -> Option<PathBuf> {
    let sources =
        ["common/startup.c", "common/libc_bare.c", "stages/application.c"].map(|s| format!("firmware-tests/{s}"));
    let script = ["--own-startup", "-Wl,-T,firmware-tests/stages/application.ld"];
    Some(Build::new(Toolchain::Bare)?.args(options).args(script).args(sources).link(name))
}

/// The boot loader and the application.
static STAGES: LazyLock<Option<(PathBuf, PathBuf)>> = LazyLock::new(|| {
    let loader = Build::new(Toolchain::Bare)?.args(["firmware-tests/stages/loader.c"]).link("stages-loader");
    Some((loader, application("stages-application", &[])?))
});

fn converted(image: &Path, option: &str, extension: &str) -> String {
    let copy = image.with_extension(extension);
    Program::new(tool("arm-none-eabi-objcopy").unwrap()).arg(option).args([image, &copy]).run().expect_status(0);
    copy.display().to_string()
}

#[test]
fn names_and_checks_follow_the_stage_that_runs() {
    let Some((loader, application)) = &*STAGES else { return };
    let names = application.to_str().unwrap();
    let raw = converted(application, "-Obinary", "bin") + "@0x10040000";
    let (hex, stripped) = (converted(application, "-Oihex", "hex"), converted(application, "--strip-all", "stripped"));
    let debug_only = converted(application, "--only-keep-debug", "debug");
    let ways: [&[&str]; 5] = [
        &["--image", names],
        &["--data", &raw, "--symbols", names],
        &["--image", &hex, "--symbols", names],
        &["--image", &stripped, "--symbols", &debug_only],
        &["--data", &raw],
    ];
    for way in ways {
        for scrutiny in [None, Some("--sanitize")] {
            let options: Vec<_> = way.iter().copied().chain(scrutiny).collect();
            run_case(loader, "healthy", &options).expect_quiet_success().expect_stdout("sum 168");
            let outcome = run_case(loader, "faulty", &options).expect_status(123);
            assert!(!outcome.stderr.contains("loader_workspace"), "{outcome}");
            if way != ways[4] {
                let named = ["write_table (application.c:", "application_table+0x4", "main (application.c:"];
                expect_finding(outcome, 123, "fault", &named);
            }
        }
    }
    on_300("check", loader).args(ways[0]).run().expect_quiet_success();
}

#[test]
fn an_interrupt_that_the_boot_loader_leaves_on_is_traced_to_it() {
    let Some((loader, application)) = &*STAGES else { return };
    let options = ["--image", application.to_str().unwrap()];
    // Here it uses both, and turns them off again.
    run_case(loader, "healthy", &options).expect_quiet_success().expect_stdout("sum 168");
    let leftovers = [
        ("leftover_irq", "IRQ 6 arrives in main (application.c:", "enabled by use_irq (loader.c:"),
        ("leftover_systick", "SysTick arrives in main (application.c:", "use_systick"),
    ];
    for (name, arrival, enabler) in leftovers {
        let facts = [arrival, enabler, "help: have the earlier stage disable it"];
        expect_finding(run_case(loader, name, &options), 123, "unhandled-interrupt", &facts);
    }
}

#[test]
fn a_stage_that_is_loaded_over_another_is_still_a_mistake() {
    let Some((loader, _)) = &*STAGES else { return };
    let clashing = application("stages-clashing", &["-Wl,--defsym=CODE_AT=0x10000400"]).unwrap();
    let outcome = on_300("check", loader).arg("--image").arg(&clashing).run();
    expect_finding(outcome, 1, "load-overlap", &["stages-loader.elf", "stages-clashing.elf"]);
}

#[test]
fn a_file_that_gives_names_is_not_loaded_and_must_have_some() {
    let Some((loader, application)) = &*STAGES else { return };
    let outcome = run_case(loader, "healthy", &["--symbols", application.to_str().unwrap()]).expect_status(123);
    assert_eq!(outcome.stdout, "");
    let nameless = converted(application, "--strip-all", "nameless");
    run_case(loader, "healthy", &["--symbols", &nameless]).expect_status(2).expect_stderr("has no symbols");
}

fn start_up(name: &str, options: &[&str]) -> Option<PathBuf> {
    let own = ["--own-startup", "-mfloat-abi=soft", "-O1", "-mcpu=cortex-m33"];
    let files = ["firmware-tests/stages/start_up.c", "-T", "firmware-tests/stages/start_up.ld"];
    let image = Build::new(Toolchain::Bare)?.args(own).args(files).args(options).link(&format!("start-up-{name}"));
    Some(image)
}

/// Compresses `.data` as start_up.c expects, and gives the section the smaller size, as Arm's linker does.
fn packed(image: &Path) -> PathBuf {
    const SIZE_IN_SECTION_HEADER: usize = 20;
    let original = fs::read(image).unwrap();
    let elf = goblin::elf::Elf::parse(&original).unwrap();
    let index = elf.section_headers.iter().position(|section| &elf.shdr_strtab[section.sh_name] == ".data").unwrap();
    let contents = elf.section_headers[index].file_range().unwrap();
    let runs = original[contents.clone()].chunk_by(|a, b| *a == 0 && *b == 0);
    let mut stream: Vec<_> =
        runs.flat_map(|run| if run[0] == 0 { vec![0, run.len() as u8] } else { vec![run[0]] }).collect();
    let mut bytes = original.clone();
    let header = elf.header.e_shoff as usize + index * usize::from(elf.header.e_shentsize);
    bytes[header + SIZE_IN_SECTION_HEADER..][..4].copy_from_slice(&(stream.len() as u32).to_le_bytes());
    stream.resize(contents.len(), 0);
    bytes[contents].copy_from_slice(&stream);
    keep(image.with_extension("packed").file_name().unwrap().to_str().unwrap(), &bytes)
}

fn check_and_sanitize(image: &Path) -> [Outcome; 2] {
    ["check", "run --sanitize"].map(|subcommand| on_300(subcommand, image).run())
}

#[test]
fn compressed_data_is_judged_by_what_start_up_does() {
    let Some(healthy) = start_up("unpacks", &[]) else { return };
    let healthy = packed(&healthy);
    for image in [&healthy, Path::new(&converted(&healthy, "--strip-all", "stripped"))] {
        for outcome in check_and_sanitize(image) {
            outcome.expect_quiet_success();
        }
    }
    let [checked, sanitized] = check_and_sanitize(&packed(&start_up("skips", &["-DSKIPPED"]).unwrap()));
    expect_finding(checked, 1, "section-not-copied", &["never unpacks .data", "filter_taps"]);
    expect_finding(sanitized, 123, "section-not-copied", &["never unpacks .data"]);
}

#[test]
fn start_up_that_faults_is_traced_to_its_mistake() {
    let Some(healthy) = start_up("copies", &["-DPLAIN"]) else { return };
    for outcome in check_and_sanitize(&healthy) {
        outcome.expect_quiet_success();
    }
    let mistakes: [(&str, &str, &[&str]); 2] = [
        ("-DCOUNTS_BYTES", "startup-clobber", &["Reset_Handler", ".bss", "divide the size by 4"]),
        ("-fPIC", "section-not-copied", &["Reset_Handler", ".got", "-fPIC"]),
    ];
    for (mistake, code, names) in mistakes {
        let image = start_up(mistake, &["-DPLAIN", mistake]).unwrap();
        expect_finding(on_300("check", &image).run(), 1, code, names);
        // Both faults come after a plain run has stopped watching start-up.
        on_300("run --replay-timeout=250", &image).run().expect_status(123).expect_stderr(names[1]);
    }
}
