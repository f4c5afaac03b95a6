"""The NPU model beside LiteRT 1.2.0, warm and cold, and its cycle estimates beside the FVP's published counts."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import (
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
    usage,
)

ROUNDS = 15
# A cache line passes between cores that share a cache in less time than this.
NEAR_NANOSECONDS = 120
LARGE_MODELS = ["mobilenet_v2", "resnet18", "mlperf_resnet_large"]
HELLO = ROOT / "firmware-tests/hello/corstone300.elf"
# Active cycles of MobileNetV2 on the FVP; docs/npu-timing.md names the source.
PUBLISHED_MOBILENET = {"u55-128": 7_364_988, "u65-512": 2_423_399, "u85-256": 2_873_773}


def npu_run(case: Path, output: Path) -> list[str | Path]:
    return [emu(), "npu", "run", case / "model.tflite", "--input", case / "input0.bin", "--output", output]


def inferences(case: Path) -> int:
    """Enough for a batch to take some tenths of a second."""
    return max(10, min(300, 5_000_000_000 // int(json.loads((case / "case.json").read_text())["macs"])))


def median(times: list[float]) -> float:
    return sorted(times)[len(times) // 2]


def warm_timer(case: Path, threads: int, output: Path) -> Callable[[], float]:
    """The median of a batch of inferences in one process, without the first, which decodes the weights."""
    command = [*npu_run(case, output), f"--threads={threads}", f"--repeat={inferences(case) + 1}", "--verbose"]

    def batch() -> float:
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        check_output(output, case)
        return median([float(ms) / 1e3 for ms in re.findall(r"took ([\d.]+) ms", log)[1:]])

    return batch


def litert_batch_timer(case: Path, *, reference: bool, threads: int = 1) -> Callable[[], float]:
    """The same statistic for LiteRT."""
    infer = litert_timer(case, reference=reference, threads=threads)
    count = max(3, inferences(case) // 10) if reference else inferences(case)
    return lambda: median([infer() for _ in range(count)])


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}"


def against_xnnpack(output: Path) -> None:
    rows = []
    for name in (f"{model}-{variant}" for model in LARGE_MODELS for variant in ("u55-128", "u85-256")):
        case = corpus_case(f"models/{name}")
        xnnpack, ours = best_times(ROUNDS, litert_batch_timer(case, reference=False), warm_timer(case, 1, output))
        rows.append([name, ms(xnnpack), ms(ours), f"{ours / xnnpack:.2f}"])
    print_table(["Warm, one thread", "XNNPACK (ms)", "emu (ms)", "emu / XNNPACK"], rows)


def two_threads(output: Path) -> None:
    """A virtual machine's two cores move about on the host, so each round is filed under how near they were."""
    probe = output.with_name("handover")
    run(["cc", "-O2", "-pthread", ROOT / "bench/handover.c", "-o", probe])

    def is_near() -> bool:
        return float(run([probe]).output) < NEAR_NANOSECONDS

    def summary(gains: list[float]) -> str:
        return f"{median(gains):.2f} ({len(gains)})" if gains else "(0)"

    rows = []
    for name in (f"{model}-{variant}" for model in LARGE_MODELS[:2] for variant in ("u55-128", "u85-256")):
        case = corpus_case(f"models/{name}")
        one, two = warm_timer(case, 1, output), warm_timer(case, 2, output)
        rounds = []
        for _ in range(2 * ROUNDS):
            alone, before, shared, after = one(), is_near(), two(), is_near()
            # XNNPACK's second thread spins for a while when idle, so it lives only as long as its batch.
            peer = litert_batch_timer(case, reference=False)() / litert_batch_timer(case, reference=False, threads=2)()
            rounds.append((before + after, alone / shared, peer))
        near, far = ([gain for nearness, gain, _ in rounds if nearness == wanted] for wanted in (2, 0))
        every, peers = [gain for _, gain, _ in rounds], [gain for _, _, gain in rounds]
        rows.append([name, *map(summary, (every, near, far, peers))])
    print_table(["Median gain from a second thread (rounds)", "emu", "cores near", "cores far", "XNNPACK"], rows)


def against_reference(output: Path) -> None:
    rows = []
    for case in sorted(path for path in corpus_case("models").iterdir() if path.is_dir()):
        reference, ours = best_times(3, litert_batch_timer(case, reference=True), warm_timer(case, 1, output))
        rows.append([case.name, ms(reference), ms(ours), f"{ours / reference:.2f}"])
    print_table(["Warm", "LiteRT reference (ms)", "emu, 1 thread (ms)", "emu / reference"], rows)


def cold(output: Path) -> None:
    case = corpus_case("models/mobilenet_v2-u85-256")
    commands: dict[str, Command] = {
        "Arm's Corstone-320 TFLite Micro runner, mobilenet_v2-u85-256": [
            emu(),
            "run",
            *arm_runner(320, "tflm", "U85", case / "model.tflite", output),
        ],
        "emu npu run, mobilenet_v2-u85-256": npu_run(case, output),
    }
    for command in commands.values():
        run(command)
        check_output(output, case)
        output.unlink()
    commands["Hello world"] = [emu(), "run", HELLO, "--platform=corstone300"]
    reference, *times = best_times(2 * ROUNDS, litert_timer(case, reference=True), *map(process_timer, commands.values()))
    rows = [
        [name, ms(seconds), f"{seconds / reference:.2f}", f"{usage(command).peak_mib:.0f}"]
        for (name, command), seconds in zip(commands.items(), times, strict=True)
    ]
    rows.append(["One inference on LiteRT's reference kernels", ms(reference), "1", ""])
    print_table(["Cold, whole process", "Time (ms)", "Time / LiteRT's", "Peak memory (MiB)"], rows)


def estimates(output: Path) -> None:
    def row(case: Path, published: int | None) -> list[str]:
        facts, report = json.loads((case / "case.json").read_text()), output.with_suffix(".json")
        run([*npu_run(case, output), "--report", report])
        ours, fvp = json.loads(report.read_text())["npu"]["active_cycles"], published or facts["fvp"]["active_cycles"]
        vela = f"{facts['vela_cycles'] / fvp - 1:+.1%}" if "vela_cycles" in facts else ""
        return [case.name, f"{fvp:,}", f"{ours:,}", f"{ours / fvp - 1:+.1%}", vela]

    rows = []
    for network in ("timing", "timing-yolo"):
        cases = [path for path in corpus_case(network).iterdir() if path.is_dir()]
        rows += [row(case, None) for case in sorted(cases, key=lambda case: list(map(int, re.findall(r"\d+", case.name))))]
    rows += [row(corpus_case(f"models/mobilenet_v2-{name}"), cycles) for name, cycles in PUBLISHED_MOBILENET.items()]
    print_table(["Active cycles", "FVP", "emu's estimate", "emu's error", "Vela's error"], rows)


PARTS = {
    "xnnpack": against_xnnpack,
    "threads": two_threads,
    "reference": against_reference,
    "cold": cold,
    "estimates": estimates,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()}; name any of {', '.join(PARTS)}, or none for all")
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch) / "output.bin")
