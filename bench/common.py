"""What the benchmarks share: the binary, Arm's runners, timing beside a peer, and tables."""

import functools
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("EMU_TEST_TOOLS", ROOT / "target/tools"))
CORPUS = Path(os.environ.get("EMU_CORPUS", ROOT.parent / "shared/corpus"))
LIMIT_REACHED = 124
QEMU = ["qemu-system-arm", "-M", "mps3-an547", "-nographic", "-semihosting", "-kernel"]

Command = Sequence[str | Path]


@functools.cache
def emu() -> Path:
    """The binary named by $EMU, or else a fresh release build."""
    if "EMU" in os.environ:
        return Path(os.environ["EMU"])
    subprocess.run(["cargo", "build", "--release", "--locked", "--bin", "emu"], cwd=ROOT, check=True)
    return Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/emu"


@dataclass(frozen=True)
class Run:
    seconds: float
    output: bytes


def finish(command: Command, statuses: Sequence[int] = (0,)) -> subprocess.CompletedProcess[bytes]:
    """Ends the benchmark unless the process ends with one of `statuses`."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode not in statuses:
        sys.exit(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{done.stderr.decode(errors='replace')}")
    return done


def run(command: Command) -> Run:
    """Times a whole process by the wall clock. It must succeed."""
    start = time.perf_counter()
    output = finish(command).stdout
    return Run(time.perf_counter() - start, output)


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_mib: float
    output: bytes


def children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def usage(command: Command) -> Usage:
    """GNU time measures the memory, because a child of this process would start with this process's own peak."""
    timed: Command = ["time", "--quiet", "--format=\\n%M", *command]
    before = children_cpu_seconds()
    done = finish(timed, (0, LIMIT_REACHED))
    kibibytes = int(done.stderr.split()[-1])
    return Usage(children_cpu_seconds() - before, kibibytes / 1024, done.stdout)


def best_times(rounds: int, *timers: Callable[[], float]) -> list[float]:
    """The best time of each. They take turns, so that a busy moment on the host favours none."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def process_timer(command: Command) -> Callable[[], float]:
    return lambda: run(command).seconds


def litert_timer(case: Path, *, reference: bool, threads: int = 1) -> Callable[[], float]:
    """Times one warm inference of a case's source, with LiteRT's reference kernels or XNNPACK."""
    resolver = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
    model = Interpreter(str(case / "source.tflite"), num_threads=threads, experimental_op_resolver_type=resolver)
    model.allocate_tensors()
    for index, details in enumerate(model.get_input_details()):
        model.tensor(details["index"])().data.cast("B")[:] = (case / f"input{index}.bin").read_bytes()
    model.invoke()

    def infer() -> float:
        start = time.perf_counter()
        model.invoke()
        return time.perf_counter() - start

    return infer


def corpus_case(name: str) -> Path:
    """A folder such as models/mobilenet_v2-u85-256."""
    if not (CORPUS / name).is_dir():
        sys.exit(f"{CORPUS / name} is missing; set EMU_CORPUS to the conformance corpus")
    return CORPUS / name


def arm_runner(platform: int, runtime: str, npu: str, model: Path, dump: Path) -> list[str | Path]:
    """The arguments of `emu run` for one of Arm's runners, with the input that lies beside `model`."""
    folder = f"inference_runner-sse-{platform}-26.03.0-{runtime}-ethos-{npu}-Default-noTA"
    runner = TOOLS / "mlia/mlia/resources/backends/applications" / folder / "mlek_inference_runner.axf"
    size = (model.parent / "expected0.bin").stat().st_size
    data = [f"--data={model}@0x90000000", f"--data={model.parent / 'input0.bin'}@0x92000000"]
    return [runner, f"--platform=corstone{platform}", *data, f"--dump={dump}@0x93000000,{size}"]


def check_output(dump: Path, case: Path) -> None:
    if dump.read_bytes() != (case / "expected0.bin").read_bytes():
        sys.exit(f"the output for {case.name} is wrong")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, with every column but the first aligned right."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    print(*(f"| {' | '.join(row)} |" for row in [header, rule, *rows]), "", sep="\n", flush=True)
