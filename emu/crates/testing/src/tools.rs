//! Finds programs, Arm's runners and the corpus.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).unwrap()
}

/// Writes past the harness's capture, so that a skip shows in a passing run.
fn say_skipped(what: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let mut stderr = std::io::stderr().lock();
    writeln!(stderr, "skipping (part of) {test}: {what} is missing").unwrap();
}

fn is_switched_on(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}

/// `path` if it exists. scripts/test installs everything that is asked for this way.
pub fn required(what: &str, path: Option<PathBuf>) -> Option<PathBuf> {
    let found = path.filter(|path| path.exists());
    if found.is_none() {
        assert!(!is_switched_on("EMU_TEST_REQUIRE_TOOLS"), "{what} is missing; scripts/test installs it");
        say_skipped(what);
    }
    found
}

/// A program on PATH. LLVM's are also found under Debian's names, such as `clang-19`.
pub fn tool(name: &str) -> Option<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    let found = ["-19", ""].iter().find_map(|version| {
        let file = format!("{name}{version}{}", env::consts::EXE_SUFFIX);
        env::split_paths(&search).map(|directory| directory.join(&file)).find(|path| path.is_file())
    });
    required(name, found)
}

/// The Python that emu starts for scripts.
pub fn python() -> Option<PathBuf> {
    tool(if cfg!(windows) { "python" } else { "python3" })
}

/// Where scripts/test puts what does not come from the system's packages.
fn installed(path: &str) -> PathBuf {
    env::var_os("EMU_TEST_TOOLS").map_or_else(|| root().join("target/tools"), PathBuf::from).join(path)
}

/// One of Arm's ML Evaluation Kit runners, for instance `arm_runner("320", "tflm", "U85")`.
pub fn arm_runner(corstone: &str, runtime: &str, npu: &str) -> Option<PathBuf> {
    let folder = format!("inference_runner-sse-{corstone}-26.03.0-{runtime}-ethos-{npu}-Default-noTA");
    let path = installed("mlia/mlia/resources/backends/applications").join(folder).join("mlek_inference_runner.axf");
    required("Arm's mlia-ethos-u wheel", Some(path))
}

/// The root of CMSIS-DSP's source.
pub fn cmsis_dsp() -> Option<PathBuf> {
    required("CMSIS-DSP's source", Some(installed("cmsis-dsp")))
}

/// Chromium is too large to install for one check, so it is always optional.
pub fn chromium() -> Option<&'static Path> {
    let path = Path::new("/usr/bin/chromium");
    // Wine would find the one for Linux.
    if cfg!(windows) || !path.exists() {
        say_skipped("chromium");
        return None;
    }
    Some(path)
}

/// A folder of the corpus, such as `"models"`. The corpus is at `EMU_CORPUS`, or else beside the checkout.
/// It is optional unless `EMU_TEST_REQUIRE_CORPUS=1`.
pub fn corpus(folder: &str) -> Option<PathBuf> {
    let corpus = env::var_os("EMU_CORPUS").unwrap_or_else(|| "../shared/corpus".into());
    let path = root().join(&corpus).join(folder);
    if !path.exists() {
        let what = format!("`{folder}` of the corpus at {}", corpus.display());
        assert!(!is_switched_on("EMU_TEST_REQUIRE_CORPUS"), "{what} is missing; EMU_CORPUS says where the corpus is");
        say_skipped(&what);
        return None;
    }
    Some(path)
}

/// A large suite runs one case in this many: `EMU_ONE_IN`, or else `usual`.
pub fn one_in(usual: usize) -> usize {
    std::env::var("EMU_ONE_IN").map_or(usual, |text| text.parse().expect("EMU_ONE_IN is a number"))
}
