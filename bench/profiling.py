"""What profiling costs: `emu profile` beside `emu run`, in time and in peak memory."""

import argparse
import tempfile
from pathlib import Path

from common import Command, arm_runner, best_times, corpus_case, emu, print_table, process_timer, usage
from cpu import PROGRAMS, build


def cost(name: str, arguments: Command, rounds: int) -> list[str]:
    commands: list[Command] = [[emu(), subcommand, *arguments] for subcommand in ("run", "profile")]
    plain, profiled = best_times(rounds, *map(process_timer, commands))
    return [name, f"{plain:.3f}", f"{profiled:.3f}", f"{profiled / plain:.2f}"]


def memory(image: Path) -> None:
    """The same program, stopped after ever more instructions."""
    rows = []
    for millions in (10, 100, 1000):
        limit = f"--max-instructions={millions}000000"
        arguments: Command = [image, "--platform=corstone300", limit, "--replay-timeout=0"]
        peaks = (usage([emu(), subcommand, *arguments]).peak_mib for subcommand in ("run", "profile"))
        rows.append([f"up to {millions} million instructions", *(f"{peak:.0f}" for peak in peaks)])
    print_table([f"Peak memory for {image.stem} (MiB)", "run", "profile"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        work, rows = Path(folder), []
        for program, kind, _ in PROGRAMS:
            rows.append(cost(kind, [build(work, program, "gcc"), "--platform=corstone300"], rounds))
        case, dump = corpus_case("models/mobilenet_v2-u65-512"), work / "output.bin"
        for where, model, macs in [("NPU", "model.tflite", 512), ("CPU", "source.tflite", 256)]:
            arguments = [*arm_runner(300, "tflm", "U65", case / model, dump), f"--npu=ethos-u65-{macs}"]
            rows.append(cost(f"Arm's runner, mobilenet_v2 on the {where}", arguments, rounds))
        print_table(["The cost of profiling (aim: at most 2)", "run (s)", "profile (s)", "Ratio"], rows)
        memory(work / "integer-gcc.elf")


if __name__ == "__main__":
    main()
