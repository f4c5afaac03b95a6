"""Other people's programs and the corpus's firmware beside QEMU, in the whole process's CPU time over all threads."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from common import QEMU, Command, corpus_case, emu, print_table, run, usage
from images import LENGTHS, PROGRAMS, image

# How many times QEMU's speed emu is to reach.
AIMS = {"short": 1.5, "long": 2.5}
CORPUS_AIM, HELIUM_AIM, LOWER_AIMS = 2, 8, {"overlays": 1, "pac-bti": 1}
COLUMNS = ["Instructions (millions)", "QEMU (s)", "emu (s)", "Aim", "Times QEMU's speed", "QEMU (MiB)", "emu (MiB)"]


def compare(firmware: Path, platform: str | Path, aim: float, options: argparse.Namespace) -> list[str]:
    """A row of COLUMNS, from the best of the rounds. Both must print the same."""
    ours: Command = [emu(), "run", firmware, f"--platform={platform}", f"--engine={options.engine}"]
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.json"
        expected = run([*ours, f"--report={report}"]).output
        instructions = json.loads(report.read_text())["cpu"]["instructions"]
    turns = [(usage([*QEMU, firmware]), usage(ours)) for _ in range(options.rounds)]
    if any(each.output != expected for turn in turns for each in turn):
        sys.exit(f"{firmware} does not print the same on emu and on QEMU")
    their_time, our_time = (min(each.cpu_seconds for each in column) for column in zip(*turns, strict=True))
    peaks = (f"{max(each.peak_mib for each in column):.0f}" for column in zip(*turns, strict=True))
    times = [f"{their_time:.3f}", f"{our_time:.3f}", f"{aim}", f"{their_time / our_time:.2f}"]
    return [f"{instructions / 1e6:,.0f}", *times, *peaks]


def is_chosen(name: str, names: Sequence[str]) -> bool:
    return not names or name in names


def programs(options: argparse.Namespace) -> None:
    rows = []
    for length in LENGTHS:
        for program in PROGRAMS:
            if is_chosen(program.name, options.names):
                cells = compare(image(program, length), "corstone300", AIMS[length], options)
                rows.append([f"{program.title}, {length}", *cells])
    if rows:
        print_table(["Program", *COLUMNS], rows)


def corpus(options: argparse.Namespace) -> None:
    rows = []
    for firmware in sorted(corpus_case("speed").glob("*/firmware.elf")):
        name = firmware.parent.name
        if is_chosen(name, options.names):
            platform: str | Path = next(firmware.parent.glob("*.yaml"), "corstone300")
            aim = HELIUM_AIM if name.startswith("helium") else LOWER_AIMS.get(name, CORPUS_AIM)
            rows.append([name, *compare(firmware, platform, aim, options)])
    if rows:
        print_table(["Firmware of the corpus", *COLUMNS], rows)


def main() -> None:
    tables = {"programs": programs, "corpus": corpus}
    parser = argparse.ArgumentParser(description=__doc__)
    names = ", ".join(program.name for program in PROGRAMS)
    parser.add_argument("names", nargs="*", help=f"any of {names} and the corpus's folders; the default is all")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=tables, help="one table; only programs runs without the corpus")
    options = parser.parse_args()
    for name in set(options.names) - {program.name for program in PROGRAMS}:
        corpus_case(f"speed/{name}")
    for name, table in tables.items():
        if options.only in (None, name):
            table(options)


if __name__ == "__main__":
    main()
