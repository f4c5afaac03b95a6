//! Whole programs from Csmith, under a fast SysTick. Each must give QEMU's result, and every engine must take each
//! interrupt with the same registers and run the same number of instructions. See firmware-tests/csmith/main.c.

use std::ops::Range;
use std::path::{Path, PathBuf};

use emu_testing::Random;

use crate::support::tools::required;
use crate::support::{Build, Program, Toolchain, emu, engines, qemu, test_engines, tool};

const QUICK_SEEDS: Range<u64> = 2..5;

/// From `EMU_CSMITH_SEEDS=FIRST..END`, or else the quick ones.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("EMU_CSMITH_SEEDS") else { return QUICK_SEEDS };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.expect("EMU_CSMITH_SEEDS must be a range, such as 1000..1200")
}

/// The seed also chooses the compiler, its options and the SysTick's period.
fn build(seed: u64, folder: &Path) -> Option<PathBuf> {
    let headers = required("Csmith's headers", Some("/usr/include/csmith".into()))?;
    let mut random = Random(Random(seed).next());
    let toolchain = [Toolchain::Gcc, Toolchain::Clang][seed as usize % 2];
    let level = random.pick(&["-O0", "-O1", "-O2", "-O3", "-Os"]);
    let floats = random.pick(&["--float", "--no-float"]);
    // Unoptimised, the handler alone would fill a shorter period on QEMU.
    let period = if level == "-O0" { 1000 } else { 300 } + random.below(600);

    let generator = Program::new(tool("csmith")?).current_dir(folder);
    generator.args(["--seed", &seed.to_string(), "--no-argc", floats, "--output", "program.c"]).run().expect_status(0);
    let flags =
        [format!("-I{}", headers.display()), format!("-I{}", folder.display()), format!("-DTICK_PERIOD={period}")];
    let build = Build::new(toolchain)?.args(flags).args([level, "-w", "-g0", "firmware-tests/csmith/main.c"]);
    Some(build.link(&format!("csmith-{seed}")))
}

/// What it printed, and after how many instructions it ended.
fn run(firmware: &Path, engine: &str) -> (String, u64) {
    let run = emu("run").arg(firmware).args(["--platform", "corstone300", "--engine", engine]);
    let (outcome, report) = run.run_with_report();
    (outcome.expect_status(0).stdout, report["cpu"]["instructions"].as_u64().unwrap())
}

/// Says whether the program ended in time to be compared with QEMU. Csmith's programs need not end at all.
fn check(seed: u64) -> Option<bool> {
    let firmware = build(seed, tempfile::tempdir().unwrap().path())?;
    // An instruction then takes two of QEMU's cycles and one of ours, so what ends in time there does so here.
    let theirs = qemu(&firmware)?.args(["-icount", "shift=6"]).run().expect_status(0).stdout;
    let interpreted = run(&firmware, "interp");
    let has_ended = !theirs.starts_with("unfinished");
    if has_ended {
        assert_eq!(interpreted.0.lines().next(), theirs.lines().next(), "interp and QEMU on {}", firmware.display());
    }
    for engine in engines().into_iter().chain(test_engines()) {
        if engine != "interp" {
            assert_eq!(run(&firmware, engine), interpreted, "{engine} and interp on {}", firmware.display());
        }
    }
    std::fs::remove_file(firmware).unwrap();
    Some(has_ended)
}

#[test]
fn programs_agree_with_qemu_and_on_every_engine() {
    let mut compared = 0;
    for seed in seeds() {
        let Some(has_ended) = check(seed) else { return };
        compared += usize::from(has_ended);
    }
    println!("{compared} of {} programs ended, and were compared with QEMU", seeds().count());
    assert!(compared >= seeds().count() / 2, "only {compared} programs ended");
}
