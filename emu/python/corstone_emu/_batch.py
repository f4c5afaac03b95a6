"""Runs a batch in parts, so that memory stays flat and progress can be shown."""

from __future__ import annotations

import os
import sys
import time
from typing import Any, Iterator

# At the end of a part some threads are idle, so parts grow until that is a small share of the time.
PART_SECONDS = 1.0
PART_BYTES = 16 << 20
MAX_PART_SAMPLES = 1 << 12
SAMPLES_FOR_EACH_THREAD = 4
USUAL_MAX_THREADS = 8
SECONDS_BEFORE_BAR = 1.0


def parts(count: int, sample_bytes: int, threads: int) -> Iterator[range]:
    """Cuts `range(count)`. The caller runs each part before it takes the next."""
    threads = threads or min(os.cpu_count() or 1, USUAL_MAX_THREADS)
    largest = max(threads, min(PART_BYTES // max(sample_bytes, 1), MAX_PART_SAMPLES))
    size, start = min(SAMPLES_FOR_EACH_THREAD * threads, largest), 0
    while start < count:
        began = time.monotonic()
        yield range(start, min(start + size, count))
        start += size
        if time.monotonic() - began < PART_SECONDS / 2:
            size = min(2 * size, largest)


class Progress:
    """With `wanted` as None, a bar appears in a terminal or a notebook once the batch has proved to be long."""

    def __init__(self, total: int, wanted: bool | None) -> None:
        self._total = total
        self._bar: Any = None
        self._due: float | None = None
        if wanted:
            self._open(0)
        elif wanted is None and ("ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())):
            self._due = time.monotonic() + SECONDS_BEFORE_BAR

    def reach(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._due is not None and time.monotonic() >= self._due and done < self._total:
            self._open(done)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _open(self, done: int) -> None:
        # It takes longer to import than a short batch takes to run.
        from tqdm.auto import tqdm

        self._bar = tqdm(total=self._total, initial=done, unit=" samples")
