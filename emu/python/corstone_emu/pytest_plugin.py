"""The pytest plug-in: fixtures that start boards, failures that say why, and ELF files as tests."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Callable, Generator, Iterator

import pytest

from . import Board, Error, Firmware, Snapshot
from ._arguments import Contents, StrPath

CONSOLE_LINES = 30
CONSOLE_CHARACTERS = 4000
# The guest is untrusted, so nothing that it prints may steer the terminal.
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
SETTINGS = {
    "firmware": "the image that the fixture emu_board starts, unless a test is marked with another",
    "platform": "the platform of every board that names none",
    "timeout": "the seconds of real time that each run may take (default: 60)",
}

StartBoard = Callable[..., Board]
"""The type of the fixture `emu_start`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("emu", "firmware on an emulated Corstone")
    for name, help in SETTINGS.items():
        group.addoption(f"--emu-{name}", help=help)
        parser.addini(f"emu_{name}", help)
    group.addoption("--emu-elf", action="store_true", help="collect every .elf and .axf file as a test")
    parser.addini("emu_elf_files", "patterns of the images to collect as tests", type="args")


def pytest_configure(config: pytest.Config) -> None:
    marker = "emu_firmware(source, **options): what the fixture emu_board starts; the options are those of Firmware"
    config.addinivalue_line("markers", marker)
    config.pluginmanager.register(Boards(config), "emu-boards")


class Boards:
    """Starts boards with the session's settings, and explains them when a test fails."""

    def __init__(self, config: pytest.Config) -> None:
        self.open: list[Board] = []
        self.firmware = file_setting(config, "firmware")
        self.defaults: dict[str, Any] = {}
        platform, timeout = file_setting(config, "platform"), setting(config, "timeout")
        if platform:
            self.defaults["platform"] = platform
        if timeout:
            try:
                self.defaults["timeout"] = float(timeout)
            except ValueError:
                raise pytest.UsageError(f"emu's timeout is a number of seconds, and not {timeout!r}") from None

    def start(self, source: StrPath | Contents | Snapshot | Firmware, **options: Any) -> Board:
        if not isinstance(source, Firmware):
            defaults = dict(self.defaults)
            if isinstance(source, Snapshot):
                defaults.pop("platform", None)
            source = Firmware(source, **{**defaults, **options})
        elif options:
            raise TypeError("a Firmware already has its options")
        self.open.append(source.start())
        return self.open[-1]

    def close_all(self) -> None:
        while self.open:
            self.open.pop().close()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.failed:
            return
        # A board of the user's own fixture, of any scope, is among the test's arguments.
        arguments = [value for value in (getattr(item, "funcargs", None) or {}).values() if isinstance(value, Board)]
        for board in dict.fromkeys(self.open + arguments):
            title, text = f"emu: {board._name}", explain(board)
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection(title, text)
            else:
                report.sections.append((title, text))


def setting(config: pytest.Config, name: str) -> str:
    return str(config.getoption(f"emu_{name}") or config.getini(f"emu_{name}"))


def file_setting(config: pytest.Config, name: str) -> str:
    """A file starts at the working directory or at the configuration file. What is no file stays as it is."""
    value = setting(config, name)
    is_from_file = config.inipath is not None and not config.getoption(f"emu_{name}")
    folder = config.inipath.parent if config.inipath and is_from_file else config.invocation_params.dir
    return str(folder / value) if (folder / value).is_file() else value


def boards(config: pytest.Config) -> Boards:
    plugin = config.pluginmanager.get_plugin("emu-boards")
    assert isinstance(plugin, Boards)
    return plugin


def explain(board: Board) -> str:
    """The diagnosis, and the console's tail."""
    try:
        if board.verdict is not None:
            lines = [str(board.verdict)]
        else:
            lines = [f"at pc {board.register('pc'):#010x}, after {board.instructions:,} instructions"]
            lines += map(str, board.diagnostics)
        tail = board.output[-CONSOLE_CHARACTERS:].splitlines()[-CONSOLE_LINES:]
    except Error as error:
        return str(error)
    lines.append("the console's last lines:" if tail else "the console is empty")
    lines += [f"  {CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], line)}" for line in tail]
    return "\n".join(lines)


@pytest.fixture
def emu_start(pytestconfig: pytest.Config) -> Iterator[StartBoard]:
    """Starts a board from what `Firmware` takes, or from a `Firmware`. It is closed after the test."""
    yield boards(pytestconfig).start
    boards(pytestconfig).close_all()


@pytest.fixture
def emu_board(request: pytest.FixtureRequest, emu_start: StartBoard) -> Board:
    """A board at its first instruction, with the firmware of the mark `emu_firmware` or of --emu-firmware."""
    source: Any = boards(request.config).firmware
    options: dict[str, Any] = {}
    # The closest mark comes last, and so counts most.
    for mark in reversed(list(request.node.iter_markers("emu_firmware"))):
        options.update(mark.kwargs)
        if mark.args:
            (source,) = mark.args
            if isinstance(source, (str, Path)):
                source = request.config.rootpath / source
    if not source:
        pytest.fail("emu_board needs firmware: mark the test with emu_firmware(...), or give --emu-firmware", False)
    return emu_start(source, **options)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    patterns = parent.config.getini("emu_elf_files")
    if parent.config.getoption("emu_elf"):
        patterns = [*patterns, "*.elf", "*.axf"]
    if any(file_path.match(pattern) for pattern in patterns):
        return ImageFile.from_parent(parent, path=file_path)
    return None


class ImageFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ImageRun.from_parent(self, name="run")


class FirmwareFailed(Exception):
    pass


class ImageRun(pytest.Item):
    """Passes if `emu run` would exit with 0."""

    def runtest(self) -> None:
        verdict = boards(self.config).start(self.path).run()
        if not verdict.is_success:
            raise FirmwareFailed(f"the firmware ended with status {verdict.status} ({verdict.reason})")

    def teardown(self) -> None:
        boards(self.config).close_all()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        # The frames of this file and of pytest say nothing about the firmware.
        is_ours = isinstance(excinfo.value, (FirmwareFailed, Error))
        return super().repr_failure(excinfo, "value" if is_ours else style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
