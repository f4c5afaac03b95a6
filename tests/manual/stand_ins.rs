//! A directory with a file for each name that the manual's commands use, and a shell that finds `emu` there.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::{Program, arm_runner, emu, prebuilt, root, scenario, tool, wav, zephyr_like};

/// Programs that would install, build or test something else, and are left out.
const OTHER_PROGRAMS: &[&str] =
    &["cargo", "genhtml", "mlia", "pip", "west", "./run_fvp.sh", "backends/arm/scripts/run_fvp.sh", "scripts/test"];
/// Linux programs for `emu direct-drive`, which has its own tests with a real client.
const CLIENTS: &[&str] = &["client", "executor_runner"];
const CORSTONE_320: &[&str] = &[
    "firmware.elf",
    "runner.elf",
    "before.elf",
    "after.elf",
    "new.elf",
    "gcc.elf",
    "clang.elf",
    "tests.elf",
    "arm_executor_runner",
];
const CORSTONE_300: &[&str] = &["build/tests.elf", "gen/cortex_m_corstone_300_gcc/bin/kernel_conv_test"];

pub struct Workplace(TempDir);

impl Workplace {
    pub fn new() -> Option<Self> {
        tool("arm-none-eabi-gcc").and(tool("clang"))?;
        let (workplace, runner) = (Self(tempfile::tempdir().unwrap()), arm_runner("320", "tflm", "U85")?);
        let case = root().join("tests/npu/cases/weights_sparse-00-int8-u85-256");
        let network = root().join("firmware-tests/runner/convnet_u85_256");
        let export = root().join("tests/npu/cases/tosa_modules-int8-u85-128");
        let headers = ["kernel/include/uapi/ethosu.h", "ethos-u-linux-driver-stack/kernel/include/uapi/ethosu.h"];
        for (names, source) in [
            (CORSTONE_320, prebuilt("runner/corstone320")),
            (CORSTONE_300, prebuilt("hello/corstone300")),
            (&["build/zephyr/zephyr.elf"], zephyr_like()?),
            (&["checksum.elf"], scenario("virtual-io/corstone300", "checksum")),
            (&["matmul.elf", "matmul-clang.elf"], prebuilt("aarch64/system")),
            (&["runner.axf", "mlek_inference_runner.axf"], runner),
            (&["model.tflite", "model_vela.tflite"], case.join("model.tflite")),
            (&["input.bin"], case.join("input0.bin")),
            (&["model.pte", "u85.pte"], network.join("model.pte")),
            (&["u55.pte"], root().join("firmware-tests/runner/convnet_u55_128/model.pte")),
            (&["export.npz"], export.join("model.npz")),
            (&["export/out.tosa"], export.join("out.tosa")),
            (&["export/output/out_debug.xml"], export.join("output/out_debug.xml")),
            (&["image.bin", "input0.bin"], network.join("input0.bin")),
            (&["my-board.yaml"], root().join("tests/robust/format1/platform.yaml")),
            (&headers, root().join("emu/crates/direct-drive/src/uapi.h")),
        ] {
            names.iter().for_each(|name| _ = fs::copy(&source, workplace.place(name)).unwrap());
        }
        for (names, target) in [
            (CLIENTS, tool("true")?),
            (&["bin/emu"], env!("CARGO_BIN_EXE_emu").into()),
            (&["firmware-tests"], root().join("firmware-tests")),
        ] {
            names.iter().for_each(|name| symlink(&target, workplace.place(name)).unwrap());
        }
        let array = flat_array(&case.join("input0.bin"));
        ["image.npy", "input.npy"].iter().for_each(|name| fs::write(workplace.place(name), &array).unwrap());
        fs::write(workplace.place("speech.wav"), wav(16000, &[0; 64])).unwrap();
        for directory in [".cargo/bin", "vsi/python", ".local/bin", ".local/share/bash-completion/completions"] {
            fs::create_dir_all(workplace.place(directory)).unwrap();
        }
        for command in [
            "fvp --install bin",
            "npu run model.pte --dump-ops good-ops",
            "npu run model.pte --dump-ops bad-ops",
            "profile firmware.elf --report baseline.json",
        ] {
            emu(command).current_dir(&workplace.0).run().expect_status(0);
        }
        Some(workplace)
    }

    /// The path of `name`, whose directory then exists.
    fn place(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Stops at the first command that fails.
    pub fn shell(&self, commands: &str) -> Program {
        let left_out: String = OTHER_PROGRAMS.iter().map(|name| format!("{name}() {{ :; }}; ")).collect();
        let demo = r#"scripts/demo() { "$CHECKOUT/scripts/demo" | grep PASS; }"#;
        let script = format!("{left_out}{demo}; HOME=$PWD PATH=$PWD/bin:$PATH\n{commands}");
        let mut shell = Program::new("bash").args(["-e", "-o", "pipefail", "-c", &script]).current_dir(&self.0);
        shell.command.env("CHECKOUT", root()).env("EMU", env!("CARGO_BIN_EXE_emu"));
        shell
    }
}

/// A `.npy` file with the bytes of `raw` as int8.
fn flat_array(raw: &Path) -> Vec<u8> {
    let data = fs::read(raw).unwrap();
    let header = format!("{{'descr': '|i1', 'fortran_order': False, 'shape': ({},), }}\n", data.len());
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &data].concat()
}
