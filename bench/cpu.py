"""The CPU's speed: our benchmark firmware beside QEMU, and Arm's runners on each engine."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import (
    QEMU,
    ROOT,
    Command,
    arm_runner,
    best_times,
    check_output,
    corpus_case,
    emu,
    litert_timer,
    print_table,
    process_timer,
    run,
)

# The program, its kind, and how many times QEMU's speed the default engine is to reach.
PROGRAMS = [
    ("integer", "branchy integer code with calls", 1.5),
    ("scalar_float", "scalar float and double", 2),
    ("interrupts", "interrupts and context switches", 3),
    ("syscalls", "an RTOS's system calls", 3),
    ("copies", "copies and fills", 10),
    ("helium_int8", "Helium int8 kernels", 10),
    ("vector_float", "vectorised float", 10),
]
ENGINES = ["auto", "jit", "interp", "unicorn"]

# The platform, runtime and NPU of each of Arm's runners, and a model that it can run.
RUNNERS = [
    (300, "tflm", "U55", "models/mlperf_vww-u55-128/model.tflite"),
    (300, "tflm", "U65", "models/mobilenet_v2-u65-512/model.tflite"),
    (300, "executorch", "U55", "pte/convnet_u55_128/model.pte"),
    (310, "tflm", "U55", "models/mlperf_kws-u55-128/model.tflite"),
    (310, "tflm", "U65", "models/mlperf_resnet8-u65-512/model.tflite"),
    (320, "tflm", "U85", "models/mobilenet_v2-u85-256/model.tflite"),
    (320, "executorch", "U85", "pte/mobilenet_v2_u85_256/model.pte"),
]


def on_engines(arguments: Command, engines: list[str]) -> list[Command]:
    return [[emu(), "run", *arguments, f"--engine={engine}"] for engine in engines]


def build(work: Path, program: str, compiler: str) -> Path:
    image, source = work / f"{program}-{compiler}.elf", ROOT / f"bench/firmware/{program}.c"
    run([ROOT / "firmware-tests/build", f"--{compiler}", "-fno-math-errno", source, "-o", image])
    return image


def beside_qemu(work: Path, engines: list[str], rounds: int) -> None:
    rows = []
    for program, kind, aim in PROGRAMS:
        for compiler in ["gcc", "clang"]:
            image = build(work, program, compiler)
            commands: list[Command] = [[*QEMU, image], *on_engines([image, "--platform=corstone300"], engines)]
            runs = [[run(command) for command in commands] for _ in range(rounds)]
            if len({each.output.strip() for turn in runs for each in turn}) != 1:
                sys.exit(f"{image.name} does not print the same everywhere")
            qemu, *ours = (min(each.seconds for each in column) for column in zip(*runs, strict=True))
            rows.append([f"{kind}, {compiler}", f"{qemu:.2f}", f"{aim}", *(f"{qemu / time:.1f}" for time in ours)])
    print_table(["Times QEMU's speed", "QEMU (s)", "Aim", *engines], rows)


def beside_litert(work: Path, engines: list[str], rounds: int) -> None:
    case, dump = corpus_case("models/mobilenet_v2-u65-512"), work / "output.bin"
    arguments = [*arm_runner(300, "tflm", "U65", case / "source.tflite", dump), "--npu=ethos-u65-256"]
    timers = map(process_timer, on_engines(arguments, engines))
    litert, *ours = best_times(rounds, litert_timer(case, reference=True), *timers)
    check_output(dump, case)
    row = ["mobilenet_v2 through CMSIS-NN", f"{litert:.2f}", "3", *(f"{time / litert:.1f}" for time in ours)]
    print_table(["Times LiteRT's time (less is better)", "LiteRT reference (s)", "Aim", *engines], [row])


def short_runs(work: Path, engines: list[str], rounds: int) -> None:
    rows, dump = [], work / "output.bin"
    for platform, runtime, npu, name in RUNNERS:
        model = corpus_case(str(Path(name).parent)) / Path(name).name
        commands = on_engines(arm_runner(platform, runtime, npu, model, dump), engines)
        times = best_times(rounds, *map(process_timer, commands))
        check_output(dump, model.parent)
        cells = [*(f"{1000 * time:.0f}" for time in times), f"{times[0] / min(times[1:], default=times[0]):.2f}"]
        rows.append([f"{platform} {runtime}, {model.parent.name}", *cells])
    print_table(["Arm's runner (ms)", *engines, f"{engines[0]} / best other"], rows)


def sanitizer(work: Path, _engines: list[str], rounds: int) -> None:
    case = corpus_case("models/mlperf_resnet8-u65-512")
    runner = [*arm_runner(300, "tflm", "U65", case / "source.tflite", work / "output.bin"), "--npu=ethos-u65-256"]
    firmware: dict[str, Command] = {"mlperf_resnet8 through CMSIS-NN": runner}
    for program, kind, _ in PROGRAMS[1:3]:
        firmware[kind] = [build(work, program, "clang"), "--platform=corstone300"]
    rows = []
    for name, arguments in firmware.items():
        commands: list[Command] = [[emu(), "run", *arguments, option] for option in ("--engine=interp", "--sanitize")]
        plain, checked = best_times(rounds, *map(process_timer, commands))
        rows.append([name, f"{plain:.2f}", f"{checked:.2f}", f"{checked / plain:.1f}"])
    print_table(["The cost of --sanitize (aim: at most 3)", "interp (s)", "--sanitize (s)", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--rounds", type=int, default=3, help="of the long runs; short ones get five times as many")
    tables = {"qemu": (beside_qemu, 1), "litert": (beside_litert, 1), "short": (short_runs, 5), "sanitize": (sanitizer, 1)}
    parser.add_argument("--only", choices=tables, help="one table; only qemu runs without the corpus")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for name, (table, factor) in tables.items():
            if options.only in (None, name):
                table(Path(work), options.engines, options.rounds * factor)


if __name__ == "__main__":
    main()
