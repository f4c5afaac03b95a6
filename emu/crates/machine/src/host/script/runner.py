"""Runs one device's script for emu, as `python -c SOURCE SCRIPT KIND CLOCK_HZ`. It needs only Python 3.8.

A message is a line, `NAME NUMBER... LENGTH`, and then LENGTH bytes. emu sends calls, each named after a function of the
script and with the core's cycle as its first number. The script's `Device` may make requests before the call ends.
"""

from __future__ import annotations

import sys

# `-c` puts the working directory first, where a file of the user's could hide one of the modules below.
if sys.path and sys.path[0] == "":
    del sys.path[0]

import atexit
import importlib.machinery
import importlib.util
import operator
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterable
from typing import Any

GIVE_NUMBERS = {"rdIRQ", "wrIRQ", "wrTimer", "wrDMA", "rdRegs", "rdSignal", "rdValue", "read"}
OPTIONAL = {"init", "reset"}
WATCH_SECONDS = 0.25
SECONDS_BEFORE_NOTICE = 10
MAX_TRANSFER_BYTES = 64 << 20
INTERRUPT_LINES = 4
END_OF_TIME = 1 << 60


class Channel:
    """Takes over standard input and output. What the script prints then goes to standard error."""

    def __init__(self) -> None:
        self.incoming = os.fdopen(os.dup(0), "rb")
        self.outgoing = os.fdopen(os.dup(1), "wb")
        self.lock = threading.Lock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.outgoing.write(b"\nemu-script\n")
        self.outgoing.flush()

    def send(self, name: str, numbers: Iterable[int] = (), data: bytes = b"") -> None:
        line = " ".join([name, *map(str, numbers), str(len(data))])
        try:
            with self.lock:
                self.outgoing.write(line.encode() + b"\n" + data)
                self.outgoing.flush()
        except OSError:
            abandon()

    def receive(self) -> tuple[str, list[int], bytes]:
        """The name is empty once emu has gone."""
        words = self.incoming.readline().decode().split()
        if not words:
            return "", [], b""
        return words[0], [int(word) for word in words[1:-1]], self.incoming.read(int(words[-1]))


def abandon() -> None:
    """Ends the process in the middle of a call. Scripts stop their servers in `atexit` handlers."""
    atexit._run_exitfuncs()
    os._exit(1)


class BadResult(Exception):
    """A function is missing, or has returned something of the wrong kind."""


def word(value: Any) -> int:
    number = operator.index(value)
    if abs(number) >> 32:
        raise ValueError(f"{number:#x} does not fit in 32 bits")
    return number & 0xFFFF_FFFF


class Device:
    """What a user's own peripheral can do to the machine. docs/python-devices.md describes it."""

    class BusError(Exception):
        """Raised by `read` or `write`, it makes the access fail."""

    class DmaError(Exception):
        """There is no memory that the device can reach at the address."""

    def __init__(self, channel: Channel, clock_hz: int) -> None:
        self._channel = channel
        self._is_in_call = False
        self.clock_hz = clock_hz
        self.cycles = 0

    @property
    def time(self) -> float:
        return self.cycles / self.clock_hz

    def set_irq(self, level: bool, line: int = 0) -> None:
        if line not in range(INTERRUPT_LINES):
            raise ValueError(f"a device has the lines 0 to {INTERRUPT_LINES - 1}, and no line {line}")
        self._request("set_irq", [word(line), int(bool(level))])

    def set_timer(self, seconds: float | None) -> None:
        if seconds is None:
            self._request("set_timer", [])
        elif seconds >= 0:
            self._request("set_timer", [round(min(seconds * self.clock_hz, END_OF_TIME))])
        else:
            raise ValueError(f"a timer cannot be set to {seconds} seconds")

    def mark_steady(self, offset: int) -> None:
        self._request("mark_steady", [word(offset)])

    def read_memory(self, address: int, size: int) -> bytes:
        return self._request("read_memory", [word(address), self._transfer_size(size)])

    def write_memory(self, address: int, data: bytes) -> None:
        data = memoryview(data).tobytes()
        self._transfer_size(len(data))
        self._request("write_memory", [word(address)], data)

    def _transfer_size(self, size: int) -> int:
        if not 0 <= size <= MAX_TRANSFER_BYTES:
            raise ValueError(f"a transfer has 0 to {MAX_TRANSFER_BYTES} bytes, and not {size}")
        return word(size)

    def _request(self, name: str, numbers: list[int], data: bytes = b"") -> bytes:
        if not self._is_in_call or threading.current_thread() is not threading.main_thread():
            raise RuntimeError("the device can be used only inside a function that emu has called")
        self._channel.send(name, numbers, data)
        answer, numbers, data = self._channel.receive()
        if not answer:
            abandon()
        if answer == "bad_address":
            raise Device.DmaError(f"the device can reach no memory at {numbers[0]:#010x}")
        return data


class Runner:
    def __init__(self, path: str, kind: str, clock_hz: int) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.takes_device = kind == "device"
        self.channel = Channel()
        self.device = Device(self.channel, clock_hz)
        self.module: Any = None
        self.call_began: float | None = None

    def serve(self) -> None:
        threading.Thread(target=self.watch, daemon=True).start()
        while True:
            name, numbers, data = self.channel.receive()
            if not name:
                return
            self.device.cycles = numbers[0]
            self.call_began = time.monotonic()
            self.device._is_in_call = True
            try:
                kind, numbers, data = "result", *self.call(name, numbers[1:], data)
            except BaseException as error:  # noqa: BLE001 (emu reports it)
                is_bus_error = isinstance(error, Device.BusError) and name in ("read", "write")
                kind, numbers = "bus_error" if is_bus_error else "failure", []
                data = self.describe(error, name).encode(errors="replace")
            self.device._is_in_call = False
            self.call_began = None
            self.channel.send(kind, numbers, data)

    def load(self) -> None:
        name = os.path.splitext(os.path.basename(self.path))[0]
        sys.path.insert(0, self.folder)
        sys.argv = [self.path]
        loader = importlib.machinery.SourceFileLoader(name, self.path)
        spec = importlib.util.spec_from_file_location(name, self.path, loader=loader)
        assert spec is not None
        self.module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(name, self.module)
        loader.exec_module(self.module)

    def call(self, name: str, numbers: list[int], data: bytes) -> tuple[list[int], bytes]:
        arguments: list[Any] = list(numbers)
        if name == "init":
            self.load()
            arguments = [self.device] if self.takes_device else []
        elif name == "wrDataDMA":
            arguments = [bytearray(data), len(data)]
        # Scripts rebind their globals, so a function is looked up each time.
        function = getattr(self.module, name, None)
        if function is None:
            if name in OPTIONAL:
                return [], b""
            raise BadResult(f"there is no function {name}()")
        result = function(*arguments)
        try:
            if name == "rdDataDMA":
                return [], bytes(result) if isinstance(result, list) else memoryview(result).tobytes()
            return [word(result)] if name in GIVE_NUMBERS else [], b""
        except (TypeError, ValueError):
            wanted = "bytes" if name == "rdDataDMA" else "a 32-bit number"
            raise BadResult(f"{name}() must return {wanted}, and returned {result!r:.60}") from None

    def describe(self, error: BaseException, name: str) -> str:
        """A line that says where and what, and then one for each call that led there."""
        frames = scripts_frames(traceback.extract_tb(error.__traceback__))
        what = str(error) if isinstance(error, BadResult) else f"{type(error).__name__}: {error}"
        code = getattr(getattr(self.module, name, None), "__code__", None)
        if isinstance(error, SyntaxError) and error.filename:
            place = f"{shown(error.filename)}, line {error.lineno}"
            what = f"{type(error).__name__}: {error.msg}"
        elif code is not None and not frames:
            place = f"{shown(code.co_filename)}, line {code.co_firstlineno}"
        else:
            place = self.innermost_place(frames)
        calls = [f"{place_of(frame)}: {frame.line}" for frame in frames[-8:]]
        return "\n".join([f"{place}: {what:.1000}", *calls])

    def innermost_place(self, frames: list[traceback.FrameSummary]) -> str:
        """A line of the user's says more than one inside a library."""
        own = [frame for frame in frames if os.path.dirname(frame.filename) == self.folder]
        return place_of(own[-1]) if own else shown(self.path)

    def watch(self) -> None:
        """Tells emu where a long call stands, in case a time limit ends it."""
        noticed = None
        while True:
            time.sleep(WATCH_SECONDS)
            began = self.call_began
            if began is None or time.monotonic() - began < WATCH_SECONDS:
                continue
            frame = sys._current_frames()[threading.main_thread().ident or 0]
            place = self.innermost_place(scripts_frames(traceback.extract_stack(frame)))
            self.channel.send("busy", [], place.encode(errors="replace"))
            if time.monotonic() - began > SECONDS_BEFORE_NOTICE and noticed != began:
                noticed = began
                print(f"emu has waited {SECONDS_BEFORE_NOTICE} s for {place}", file=sys.stderr)


def scripts_frames(frames: Iterable[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    """Leaves out this file's frames and the import system's, which have no path."""
    return [frame for frame in frames if not frame.filename.startswith("<")]


def place_of(frame: traceback.FrameSummary) -> str:
    return f"{shown(frame.filename)}, line {frame.lineno}, in {frame.name}"


def shown(path: str) -> str:
    start = os.path.join(STARTING_DIRECTORY, "")
    return path[len(start) :] if path.startswith(start) else path


STARTING_DIRECTORY = os.getcwd()

if __name__ == "__main__":
    # Ctrl-C reaches this process too, but emu decides when it ends. Children would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    sys.dont_write_bytecode = True
    Runner(sys.argv[1], sys.argv[2], int(sys.argv[3])).serve()
