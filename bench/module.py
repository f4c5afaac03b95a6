"""The Python module: what a call adds, what a second core gives, a batch's memory, and a sample in a runner."""

import argparse
import importlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, TOOLS, best_times, corpus_case, print_table
from numpy.typing import NDArray

CASES = ROOT / "tests/npu/cases"


def import_package(folder: Path) -> Any:
    """The checkout's, around the library named by $EMU_MODULE or else a fresh release build."""
    library = os.environ.get("EMU_MODULE")
    if library is None:
        command = ["cargo", "build", "--release", "--locked", "--package", "emu-python", "--features", "module"]
        subprocess.run(command, cwd=ROOT, env={**os.environ, "PYO3_BUILD_EXTENSION_MODULE": "1"}, check=True)
        library = f"{os.environ.get('CARGO_TARGET_DIR', ROOT / 'target')}/release/lib_native.so"
    package = shutil.copytree(ROOT / "emu/python/corstone_emu", folder / "corstone_emu")
    shutil.copy(library, package / "_native.abi3.so")
    sys.path[:0] = [str(folder), str(TOOLS / "mlia")]
    return importlib.import_module("corstone_emu")


def open_case(emu: Any, case: Path, **options: Any) -> tuple[Any, NDArray[Any]]:
    """The model, which has run once and is right, and its input."""
    model = emu.Model(next(case.glob("model.*")), **options)
    sample = np.fromfile(case / "input0.bin", model.inputs[0].dtype).reshape(model.inputs[0].shape)
    if model.run(sample)[0].tobytes() != (case / "expected0.bin").read_bytes():
        sys.exit(f"the output for {case.name} is wrong")
    return model, sample


def repeated(sample: NDArray[Any], count: int) -> NDArray[Any]:
    return np.broadcast_to(sample, (count, *sample.shape))


def timer(work: Callable[[], object], count: int) -> Callable[[], float]:
    """Gives the seconds for each of the `count` samples that `work` runs."""

    def measure() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / count

    return measure


def calls(model: Any, sample: NDArray[Any], count: int) -> Callable[[], float]:
    return timer(lambda: [model.run(sample) for _ in range(count)], count)


def batch(model: Any, sample: NDArray[Any], count: int) -> Callable[[], float]:
    return timer(lambda: model.run_batch(repeated(sample, count), progress=False), count)


def cost_of_a_call(emu: Any, rounds: int) -> None:
    """A sample of a batch on one thread stands for the model's own time."""
    rows = []
    for case in [CASES / "fully_connected-00-int8-u55-64", corpus_case("models/mlperf_kws-u55-128")]:
        model, sample = open_case(emu, case, threads=1)
        alone, batched = best_times(10 * rounds, calls(model, sample, 100), batch(model, sample, 100))
        rows.append([case.name, *(f"{seconds * 1e6:.1f}" for seconds in (alone, batched, alone - batched))])
    print_table(["A call (aim: it adds under 50 µs)", "run (µs)", "In a batch (µs)", "Added (µs)"], rows)


def large_batch(emu: Any, rounds: int) -> None:
    case = corpus_case("models/mobilenet_v2-u85-256")
    (one, sample), (two, _) = open_case(emu, case, threads=1), open_case(emu, case, threads=2)
    peaks = []
    for count in (400, 2000):
        (scores,) = two.run_batch(repeated(sample, count), progress=False)
        peaks.append((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - scores.nbytes) / 2**20)
        del scores
    single, double = best_times(rounds, batch(one, sample, 200), batch(two, sample, 200))
    header = ["A batch (aim: 1.7 times)", "1 thread (ms)", "2 threads (ms)", "Gain", "MiB for 400", "MiB for 2,000"]
    figures = [f"{single * 1e3:.2f}", f"{double * 1e3:.2f}", f"{single / double:.2f}"]
    print_table(header, [[case.name, *figures, *(f"{peak:.0f}" for peak in peaks)]])


def in_a_runner(emu: Any, rounds: int) -> None:
    applications = TOOLS / "mlia/mlia/resources/backends/applications"
    rows = []
    for case, runner in [
        (CASES / "cpu_floor-int8-u55-128", "300-*-tflm-ethos-U55"),
        (corpus_case("models/mlperf_kws-u55-128"), "300-*-tflm-ethos-U55"),
        (CASES / "pte_convnet_u85_256", "320-*-executorch-ethos-U85"),
    ]:
        model, sample = open_case(emu, case, threads=1, runner=next(applications.glob(f"*-{runner}-*/*.axf")))
        (seconds,) = best_times(rounds, calls(model, sample, 100))
        rows.append([case.name, f"{seconds * 1e3:.2f}"])
    print_table(["In Arm's runner (aim: under 5 ms)", "run (ms)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        emu = import_package(Path(folder))
        for measure in (cost_of_a_call, large_batch, in_a_runner):
            measure(emu, rounds)


if __name__ == "__main__":
    main()
