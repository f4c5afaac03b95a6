"""Other people's programs, built for AArch64 Linux, under `emu direct-drive` beside qemu-aarch64, in CPU time."""

import argparse
import sys
from pathlib import Path

from common import ROOT, Command, emu, finish, print_table, usage
from images import CACHE, HERE, PROGRAMS, Program

COMPILER = ["aarch64-linux-gnu-gcc", "-w", f"-I{HERE}", f"-I{ROOT / 'bench/firmware'}"]
# How many times the work of its short run as firmware each does.
LENGTHS = {"lua": 10, "zstd": 20}
# Runs the workload beside a second thread. Threads take turns, so emu must then count instructions.
SECOND_THREAD = """
#include <pthread.h>
#include <unistd.h>
static void *rest(void *unused) { for (;;) pause(); }
__attribute__((constructor)) static void start(void) { pthread_create(&(pthread_t){0}, 0, rest, 0); }
"""


def build(program: Program, *, threads: bool) -> Path:
    """The library's objects are kept."""
    folder = CACHE / "linux" / program.name
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"-I{program.folder}", *program.flags]
    inputs = [HERE / f"{program.name}.c"]
    for pattern in program.sources:
        for source in sorted(program.folder.glob(pattern)):
            inputs.append(folder / f"{source.stem}.o")
            if not inputs[-1].exists():
                finish([*COMPILER, *flags, "-c", source, "-o", inputs[-1]])
    if threads:
        inputs.append(folder / "thread.c")
        inputs[-1].write_text(SECOND_THREAD)
    output = folder / ("threaded" if threads else "plain")
    rounds = f"-DROUNDS={program.rounds * LENGTHS[program.name]}"
    finish([*COMPILER, *flags, rounds, "-static", "-pthread", *inputs, "-lm", "-o", output])
    return output


def compare(path: Path, rounds: int) -> list[str]:
    """The best time of each, and their ratio. Both must print the same."""
    peer: Command = ["qemu-aarch64", "-cpu", "cortex-a76", path]
    turns = [(usage(peer), usage([emu(), "direct-drive", "--emulate", "--", path])) for _ in range(rounds)]
    if any(theirs.output != ours.output for theirs, ours in turns):
        sys.exit(f"{path} does not print the same on emu and on QEMU")
    their_time, our_time = (min(each.cpu_seconds for each in column) for column in zip(*turns, strict=True))
    return [f"{their_time:.2f}", f"{our_time:.2f}", f"{their_time / our_time:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(LENGTHS)}; the default is all")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for program in PROGRAMS:
        if program.name in (options.names or LENGTHS):
            for threads in [False, True]:
                title = program.title + (", beside a second thread" if threads else "")
                rows.append([title, *compare(build(program, threads=threads), options.rounds)])
    print_table(["AArch64 Linux", "qemu-aarch64 (s)", "emu (s)", "Times QEMU's speed"], rows)


if __name__ == "__main__":
    main()
