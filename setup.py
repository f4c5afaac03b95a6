"""Puts two builds of Cargo's into one wheel: the command, with Unicorn, and the module, without."""

import os
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools_rust import RustBin, RustExtension, Strip

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

module = RustExtension(
    "corstone_emu._native",
    "emu/python/Cargo.toml",
    features=["module"],
    args=os.environ.get("EMU_MODULE_CARGO_ARGS", "").split(),
    cargo_manifest_args=["--locked"],
    strip=Strip.Debug,
)
command = RustBin(
    "emu",
    "emu/Cargo.toml",
    # The whole workspace decides the dependencies' features, as it does for the tests.
    args=["--workspace", "--bins", *(["--no-default-features"] if os.environ.get("EMU_NO_UNICORN") else [])],
    cargo_manifest_args=["--locked"],
    strip=Strip.All,
)
# The FVPs' names are shell scripts.
launchers = [] if os.name == "nt" else sorted(map(str, Path("packaging/data/scripts").iterdir()))

# Cargo keeps what is costly. A folder that setuptools kept would put files that have since gone into the wheel.
with tempfile.TemporaryDirectory() as staging:
    setup(
        version=tomllib.loads(Path("Cargo.toml").read_text())["workspace"]["package"]["version"],
        rust_extensions=[module, command],
        scripts=launchers,
        options={"build": {"build_base": staging}, "bdist_wheel": {"py_limited_api": "cp38"}},
    )
