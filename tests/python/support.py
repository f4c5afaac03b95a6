"""The checkout's models and images, and the installed command."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests/npu/cases"
PROGRAMS = ROOT / "tests/npu/programs"
FIRMWARE = ROOT / "firmware-tests"
DEMO = FIRMWARE / "runner/corstone320.elf"
CORPUS = ROOT / os.environ.get("EMU_CORPUS", "../shared/corpus")
SCRIPTS = Path(sysconfig.get_path("scripts"))


class Case:
    """A compiled model with its inputs, and the outputs that a reference gave."""

    def __init__(self, folder):
        self.folder = CASES / folder
        self.described = json.loads((self.folder / "case.json").read_text())
        (self.model,) = self.folder.glob("model.*")
        self.inputs = self.arrays("input", self.described["inputs"])
        self.expected = self.arrays("expected", self.described["outputs"])

    def arrays(self, stem, tensors):
        files = [self.folder / f"{stem}{index}.bin" for index in range(len(tensors))]
        return [np.fromfile(file, tensor["dtype"]).reshape(tensor["shape"]) for file, tensor in zip(files, tensors)]

    def check(self, outputs):
        assert [output.tobytes() for output in outputs] == [array.tobytes() for array in self.expected], self.folder

    def samples(self, count):
        """Different ones for the first input, of which the first is the case's own."""
        return np.stack([np.roll(self.inputs[0], shift) for shift in range(count)])


def convnet():
    return Case("pte_convnet_u85_256")


def corpus_cases(group):
    if not (CORPUS / group).is_dir():
        assert not os.environ.get("EMU_TEST_REQUIRE_CORPUS"), f"{CORPUS / group} is missing"
        pytest.skip(f"{CORPUS / group} is missing")
    return [Case(path.parent) for path in sorted((CORPUS / group).glob("*/case.json"))]


def scenario(image, name):
    """The bytes of an image whose `main` runs the scenario `name`."""
    placeholder = b"scenario-placeholder-of-32-byte"
    return (FIRMWARE / f"{image}.elf").read_bytes().replace(placeholder, name.encode().ljust(len(placeholder), b"\0"))


def command(*arguments, program="emu"):
    return subprocess.run(
        [SCRIPTS / program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )


def python(code, *arguments):
    """Gives what it prints. For what might crash or hang."""
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
