"""Compiling a model with Vela, and setting builds for several NPUs side by side."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable

from . import _native
from ._arguments import StrPath, as_list
from ._errors import Error, UsageError, import_extra
from ._model import Model
from ._plot import bar_charts
from ._table import Table

SIZES = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
NPUS = [f"ethos-{family}-{macs}" for family, sizes in SIZES.items() for macs in sizes]
# For each family, a system configuration of Vela's Arm/vela.ini and the memory profile that equals it.
SYSTEMS = {
    "u55": ("Ethos_U55_High_End_Embedded", "u55-high-end"),
    "u65": ("Ethos_U65_High_End", "u65-high-end"),
    "u85": ("Ethos_U85_SYS_DRAM_Mid", "u85-mid"),
}
MEMORY_MODES = {"sram-only": "Sram_Only", "shared-sram": "Shared_Sram", "dedicated-sram": "Dedicated_Sram_384KB"}
SHOWN_VELA_LINES = 8


@dataclass(frozen=True)
class Build:
    """What one build of a model costs. Times are estimates for the NPU alone, and memory is in bytes."""

    npu: str
    memory_mode: str | None
    estimated_cycles: int | None = None
    milliseconds: float | None = None
    sram_bytes: int | None = None
    external_bytes: int | None = None
    """In flash or DRAM."""
    bound: str | None = None
    """What limits it most."""
    cpu_operators: str | None = None
    """Those that the NPU does not run. Their time is not counted."""
    outputs_agree: bool | None = None
    """Whether its outputs are the first build's, on pseudo-random inputs. None if that cannot be told."""
    error: str | None = None
    """Why there is no such build. It then has no figures."""


class Sweep(Table[Build]):
    """Builds side by side. A notebook shows a table and a plot."""

    def svg(self) -> str:
        """The plot: a bar for each build's time, SRAM and external memory."""
        built = [build for build in self if build.error is None]
        charts = {
            "Time, ms": [build.milliseconds or 0 for build in built],
            "SRAM, KiB": [(build.sram_bytes or 0) / 1024 for build in built],
            "External memory, KiB": [(build.external_bytes or 0) / 1024 for build in built],
        }
        return bar_charts([f"{build.npu} {build.memory_mode or ''}" for build in built], charts)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self.svg()


def compile_model(
    source: StrPath,
    folder: StrPath,
    *,
    npu: str,
    memory_mode: str = "shared-sram",
    vela_arguments: Iterable[str] = (),
    **options: Any,
) -> Model:
    """Compiles a quantized `.tflite` or `.tosa` into `folder`, and opens it with its debug database.

    It needs the extra `vela`. The other options are those of `Model`.
    """
    settings = run_vela(Path(source), Path(folder), check_choice(npu, memory_mode), memory_mode, list(vela_arguments))
    return Model(settings.pop("path"), **{**settings, **options})


def sweep(
    source: StrPath,
    npus: str | Iterable[str] = NPUS,
    memory_modes: str | Iterable[str] = "shared-sram",
    *,
    clock_hz: float = 500e6,
    vela_arguments: Iterable[str] = (),
) -> Sweep:
    """Compiles a quantized `.tflite` or `.tosa` for each NPU and memory mode, and runs each build once.

    It needs the extra `vela`. A build that Vela refuses is a row with an `error`, unless it refuses all.
    """
    modes, arguments = as_list(memory_modes), list(vela_arguments)
    choices = [(check_choice(npu, mode), mode) for npu in as_list(npus) for mode in modes]
    if not choices:
        raise UsageError("a sweep needs at least one NPU and one memory mode")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(run_vela, Path(source), Path(folder, str(number)), npu, mode, arguments)
            for number, (npu, mode) in enumerate(choices)
        ]
        try:
            failures = [job.exception() for job in jobs]
        finally:
            # After Ctrl-C, the pool would still start all that wait.
            for job in jobs:
                job.cancel()
        for failure in failures:
            if failure and (all(failures) or not isinstance(failure, Error)):
                raise failure
        compiled = [timing_settings(job.result()) for job, failure in zip(jobs, failures) if not failure]
        built = iter(measure(compiled, clock_hz))
    rows = [
        Build(npu, mode, error=failure.message) if isinstance(failure, Error) else next(built)
        for (npu, mode), failure in zip(choices, failures)
    ]
    return table(rows, clock_hz)


def compare(models: Iterable[Model], *, clock_hz: float = 500e6) -> Sweep:
    """The same table for models that are already compiled, as from `emu npu compare`."""
    return table(measure([model._source.unchanged_settings() for model in models], clock_hz), clock_hz)


def check_choice(npu: str, memory_mode: str) -> str:
    """Gives the NPU's full name."""
    name = npu.lower() if npu.lower().startswith("ethos-") else f"ethos-{npu.lower()}"
    if name not in NPUS:
        raise UsageError(f"there is no NPU `{npu}`", help=f"name one of {', '.join(NPUS)}")
    if memory_mode not in MEMORY_MODES:
        raise UsageError(f"there is no memory mode `{memory_mode}`", help=f"name one of {', '.join(MEMORY_MODES)}")
    return name


def run_vela(source: Path, folder: Path, npu: str, memory_mode: str, arguments: list[str]) -> dict[str, Any]:
    """Gives the arguments of `Model`. Vela has a process of its own, since it exits and prints as it likes."""
    import_extra("ethosu.vela", "vela")
    if not source.is_file():
        raise Error(f"{source} does not exist", "file")
    family = npu.split("-")[1]
    if family == "u55" and memory_mode == "dedicated-sram":
        raise UsageError("an Ethos-U55 cannot write to external memory, so it has no dedicated-sram mode")
    system, profile = SYSTEMS[family]
    is_tosa = source.suffix == ".tosa"
    command = [sys.executable, "-m", "ethosu.vela", str(source.absolute()), f"--output-dir={folder}"]
    command += [f"--accelerator-config={npu}", "--config=Arm/vela.ini", f"--system-config={system}"]
    command += [f"--memory-mode={MEMORY_MODES[memory_mode]}", f"--output-format={'raw' if is_tosa else 'tflite'}"]
    command += ["--enable-debug-db", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
    path = folder / f"{source.stem}_vela.{'npz' if is_tosa else 'tflite'}"
    if done.returncode != 0 or not path.is_file():
        lines = [line for line in (done.stdout + done.stderr).splitlines() if line.strip()]
        said = "\n".join(lines[-SHOWN_VELA_LINES:])
        raise Error(f"Vela did not compile {source} for {npu} in {memory_mode} mode: {said}", "model")
    databases = [folder / f"{source.stem}_debug.xml", *([source] if is_tosa else [])]
    return {"path": path, "debug_db": databases, "memory": profile, "memory_mode": memory_mode}


def timing_settings(compiled: dict[str, Any]) -> dict[str, Any]:
    nothing = dict.fromkeys(["contents", "method", "runner", "platform"])
    return {**nothing, "external": [], "allow": [], "threads": 0, "keep_state": False, **compiled, "debug_db": []}


def measure(builds: list[dict[str, Any]], clock_hz: float) -> list[Build]:
    if not 1 <= clock_hz <= 1e12:
        raise UsageError(f"{clock_hz} Hz is no frequency of an NPU")
    return [
        Build(
            npu=build["npu"],
            memory_mode=build["memory_mode"],
            estimated_cycles=build["estimated_cycles"],
            milliseconds=build["estimated_seconds"] * 1e3,
            sram_bytes=build["memory"]["in_sram"],
            external_bytes=build["memory"]["in_external_memory"],
            bound=build["bound"],
            cpu_operators=", ".join(build["cpu_operators"]) or None,
            outputs_agree=build["outputs_agree"],
        )
        for build in json.loads(_native.compare(builds, round(clock_hz)))["builds"]
    ]


def table(rows: list[Build], clock_hz: float) -> Sweep:
    return Sweep(rows, Build.__annotations__, f"Times are estimates for the NPU alone, at {clock_hz / 1e6:g} MHz.")
