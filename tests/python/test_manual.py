"""The Python of docs/python.md runs as it is written, among files that have the names it uses."""

import re
import shutil

from support import CASES, DEMO, FIRMWARE, ROOT, Case, convnet, scenario


def test_every_block_runs(pytester):
    cascade = Case("cascade-08-int8-u55-64")
    for name, source in {
        "model.pte": convnet().model,
        "mixed.tflite": CASES / "cpu_floor-int8-u55-128/model.tflite",
        "source.tflite": cascade.folder / "source.tflite",
        "app.elf": DEMO,
        "checksum.py": FIRMWARE / "virtual-io/checksum.py",
    }.items():
        shutil.copy(source, name)
    (pytester.path / "checksum.elf").write_bytes(scenario("virtual-io/corstone300", "checksum"))
    names = {"image": convnet().inputs[0], "images": convnet().samples(3)[:, 0], "sample": cascade.inputs[0]}

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tests,) = [block for block in blocks if "def test_" in block]
    for block in blocks:
        if block != tests:
            exec(block, names)  # noqa: S102
    assert names["all_scores"].shape == (3, 40)
    pytester.makepyfile(tests)
    pytester.runpytest().assert_outcomes(passed=2)
