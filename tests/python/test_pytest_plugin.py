"""The plug-in, in sessions of its own."""

import shutil

import pytest
from support import DEMO, scenario


@pytest.fixture
def project(pytester):
    shutil.copy(DEMO, pytester.path / "demo.elf")
    for name in ["lockup", "pass", "kit-fail"]:
        (pytester.path / f"test_{name}.elf").write_bytes(scenario("console/corstone300", name))
    return pytester


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_failures_show_the_diagnosis_and_the_console(project, options):
    project.makeini("[pytest]\nemu_firmware = demo.elf\nemu_elf_files = test_*.elf")
    project.makepyfile(
        test_board="""
        import pytest

        def test_passes(emu_board):
            assert emu_board.run()

        def test_is_given_a_fresh_board(emu_board):
            assert emu_board.instructions == 0

        def test_wrong_scores(emu_start):
            board = emu_start("demo.elf", platform="corstone320")
            board.run_until_symbol("check_scores")
            board.write("scores", bytes(40))
            assert board.run()

        @pytest.mark.emu_firmware("test_lockup.elf", platform="corstone300")
        def test_marked(emu_board):
            assert emu_board.run().status == 0
        """
    )
    result = project.runpytest_subprocess("--strict-markers", "--junit-xml=junit.xml", *options)
    result.assert_outcomes(passed=3, failed=4)
    result.stdout.fnmatch_lines(["*_ test_wrong_scores _*", "*- emu: demo.elf -*", "status 1", "  FAIL"])
    result.stdout.fnmatch_lines(["*_ test_marked _*", "*- emu: *test_lockup.elf -*", "error[[]*"])
    result.stdout.fnmatch_lines(["*_ test_lockup.elf _*", "*ended with status 123 (lockup)", "error[[]*"])
    assert "the console's last lines" in (project.path / "junit.xml").read_text()


def test_images_are_collected_only_on_request(project):
    project.runpytest().assert_outcomes()
    project.runpytest("--emu-elf", "demo.elf").assert_outcomes(passed=1)
    result = project.runpytest("--emu-elf", "demo.elf", "--emu-platform=corstone321")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*corstone321*"])


def test_a_board_without_firmware_says_how_to_name_some(pytester):
    pytester.makepyfile("def test_it(emu_board): pass")
    result = pytester.runpytest()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*--emu-firmware*"])
