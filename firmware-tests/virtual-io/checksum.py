"""A CRC-32 engine that reads its input by DMA, a byte each microsecond, and interrupts when it is done."""

from __future__ import annotations

import zlib
from typing import Any

ADDRESS, LENGTH, START, DONE, RESULT = 0x00, 0x04, 0x08, 0x0C, 0x10

device: Any = None
registers: dict[int, int] = {}


def init(given: Any) -> None:
    global device
    device = given
    device.mark_steady(DONE)
    reset()


def reset() -> None:
    registers.update({ADDRESS: 0, LENGTH: 0, DONE: 0, RESULT: 0})


def read(offset: int, size: int) -> int:
    if offset not in registers:
        raise device.BusError
    return registers[offset]


def write(offset: int, size: int, value: int) -> None:
    if offset == START:
        device.set_timer(registers[LENGTH] / 1e6)
    elif offset == DONE:
        registers[DONE] = 0
        device.set_irq(False)
    else:
        registers[offset] = value


def timer() -> None:
    registers[RESULT] = zlib.crc32(device.read_memory(registers[ADDRESS], registers[LENGTH]))
    registers[DONE] = 1
    device.set_irq(True)
