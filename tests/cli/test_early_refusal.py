"""A mistake that can be seen at once is refused before torch is imported, or any work is done."""

import pytest

from tests.cli import harness
from tests.cli.catalogue import COMMANDS
from tests.cli.harness import files_under, in_child

WRITING = [command for command in COMMANDS if command.output]


def each(commands):
    return pytest.mark.parametrize("command", commands, ids=str)


@pytest.mark.slow
@each([command for command in COMMANDS if command.named and command.name != "worker"])
def test_a_missing_file(command, inputs, outputs):
    for name in command.named:
        aside = (inputs / name).rename(inputs / "aside")
        in_child(command.words(inputs, outputs), light=True).require_one_error(name)
        aside.rename(inputs / name)


@each(WRITING)
def test_a_read_only_folder(command, inputs, outputs):
    (outputs / "out").mkdir(0o555)
    outputs.chmod(0o555)
    ended = in_child(command.words(inputs, outputs), harness.no_privileges, light=True)
    ended.require_one_error("cannot write: Permission denied")


@pytest.mark.slow
@each(WRITING)
def test_a_full_disk(command, inputs, outputs):
    ended = in_child(command.words(inputs, outputs), harness.full_disk, 0, light=True)
    ended.require_one_error("cannot write")
    assert not files_under(outputs)


@each([command for command in COMMANDS if "demo" in command.name])
def test_an_earlier_demo(command, outputs):
    (outputs / "out").mkdir()
    (outputs / "out/synthetic.fmm").touch()
    in_child(command.words(outputs, outputs), light=True).require_one_error("--overwrite")


@each([command for command in COMMANDS if command.name.endswith("train")])
def test_an_output_that_is_the_table(command, inputs, here):
    words = *command.words(inputs, inputs), "-o", inputs / "labels.csv", "--overwrite"
    here(*words).require_one_error("also an input")
