"""Builds other people's programs, each with a workload of ours, into images for Corstone-300. Built files are kept."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common import ROOT, TOOLS, Command, finish

HERE = ROOT / "bench/programs"
COMMON = ROOT / "firmware-tests/common"
CACHE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "bench"
# How many times the short run's work each length of run does.
LENGTHS = {"short": 1, "long": 10}
DSP_GROUPS = [
    "BasicMathFunctions",
    "CommonTables",
    "ComplexMathFunctions",
    "FastMathFunctions",
    "FilteringFunctions",
    "MatrixFunctions",
    "StatisticsFunctions",
    "SupportFunctions",
    "TransformFunctions",
]


@dataclass(frozen=True)
class Program:
    name: str
    """Its workload is bench/programs/NAME.c."""
    title: str
    compiler: str
    folder: Path
    sources: Sequence[str]
    """Patterns, from `folder`."""
    flags: Sequence[str]
    rounds: int
    """How many rounds of the workload take about 10^8 instructions."""


PROGRAMS = [
    Program(
        "lua",
        "Lua 5.4",
        "gcc",
        TOOLS / "crates/lua-src/lua-5.4.9",
        ["*.c"],
        # Lua would seed its hashes and its sort from the host's clock.
        ["-O2", "-Dluai_makeseed(state)=1", "-Dl_randomizePivot()=1"],
        rounds=4,
    ),
    Program(
        "sqlite",
        "SQLite",
        "gcc",
        TOOLS / "crates/libsqlite3-sys/sqlite3",
        ["sqlite3.c"],
        ["-Os", "-DSQLITE_OS_OTHER", "-DSQLITE_THREADSAFE=0", "-DSQLITE_TEMP_STORE=3", "-DSQLITE_OMIT_WAL"],
        rounds=3,
    ),
    Program(
        "quickjs",
        "QuickJS",
        "gcc",
        TOOLS / "crates/rquickjs-sys/quickjs",
        ["quickjs.c", "dtoa.c", "libregexp.c", "libunicode.c"],
        # Of the systems that QuickJS knows, DOS is the one with no threads and no source of entropy.
        ["-O2", "-D__DJGPP", "-DNDEBUG"],
        rounds=4,
    ),
    Program(
        "zstd",
        "Zstandard",
        "clang",
        TOOLS / "crates/zstd-sys/zstd/lib",
        ["common/*.c", "compress/*.c", "decompress/*.c"],
        ["-O2", "-DZSTD_NO_INTRINSICS", "-DZSTD_TRACE=0"],
        rounds=1,
    ),
    Program(
        "cmsis_dsp",
        "CMSIS-DSP",
        "clang",
        TOOLS / "cmsis-dsp",
        [f"Source/{group}/{group}{suffix}.c" for group in DSP_GROUPS for suffix in ["", "F16"]],
        # The macro is the library's own switch for a build without CMSIS-Core.
        ["-O2", "-D__GNUC_PYTHON__", *(f"-I{TOOLS}/cmsis-dsp/{folder}" for folder in ["Include", "PrivateInclude"])],
        rounds=32,
    ),
]


def compiled(name: str, arguments: Command, inputs: Sequence[Path]) -> Path:
    """Runs firmware-tests/build, unless it has already made `name` from the same arguments and inputs."""
    build, output = ROOT / "firmware-tests/build", CACHE / name
    digest = hashlib.sha256(repr(arguments).encode())
    for path in [build, *inputs]:
        digest.update(path.read_bytes())
    stamp = CACHE / f"{name}.sha256"
    if not (output.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
        output.parent.mkdir(parents=True, exist_ok=True)
        finish([build, *arguments, "-o", output])
        stamp.write_text(digest.hexdigest())
    return output


def image(program: Program, length: str) -> Path:
    flags = [f"--{program.compiler}", "--own-startup", "-g0", f"-I{program.folder}", *program.flags]
    objects = []
    for pattern in program.sources:
        for source in sorted(program.folder.glob(pattern)):
            objects.append(compiled(f"{program.name}/{source.stem}.o", [*flags, "-w", "-c", source], [source]))

    console = "libc_newlib.c" if program.compiler == "gcc" else "libc_picolibc.c"
    sources = [HERE / f"{program.name}.c", COMMON / "startup.c", COMMON / console]
    workload = [f"-DROUNDS={program.rounds * LENGTHS[length]}", f"-I{HERE}", f"-I{ROOT / 'bench/firmware'}"]
    arguments: Command = [*flags, *workload, *sources, *objects, "-T", HERE / "link.ld"]
    inputs = [*objects, *sorted(HERE.iterdir()), *sorted(COMMON.iterdir()), ROOT / "bench/firmware/bench.h"]
    return compiled(f"{program.name}-{length}.elf", arguments, inputs)
