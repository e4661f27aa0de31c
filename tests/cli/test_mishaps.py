"""Each command with good files, in a world that is not always kind."""

import json
import signal

import pytest

from tests.cli import harness
from tests.cli.catalogue import BY_NAME, COMMANDS
from tests.cli.harness import files_under, in_child, results_under

RUNNING = [command for command in COMMANDS if command.runs]
WRITING = [command for command in RUNNING if command.output]
REUSING = ("classify", "watch")  # they know a finished slide, and do what is left


def each(commands):
    return pytest.mark.parametrize("command", commands, ids=str)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@each(RUNNING)
def test_odd_names_work_and_results_are_kept(command, inputs, outputs, here):
    inputs = inputs.rename(inputs.with_name("pièce 1 \udcff"))
    outputs = outputs.rename(outputs.with_name("résultat 1 \udcfe"))
    words = *command.words(inputs, outputs), "--json"
    first = here(*words)
    assert first.status == 0, first.err
    records = [json.loads(line, parse_constant=_refuse) for line in first.out.splitlines()]
    assert {type(record) for record in records} == {dict}
    if command.output:
        reuses = command.name in REUSING
        written, again = (
            files_under(outputs),
            here(*words) if reuses else in_child(words, light=True),
        )
        assert written
        if reuses:
            assert again.status == 0
        else:
            again.require_one_error("--overwrite")
        visible = {name: mark for name, mark in written.items() if "/." not in name}
        assert visible.items() <= files_under(outputs).items()


@pytest.mark.slow
@each([command for command in COMMANDS if command.runs or command.name == "doctor"])
def test_a_full_standard_output_is_an_error_that_loses_no_file(command, inputs, outputs):
    ended = in_child(command.words(inputs, outputs), harness.full_standard_output)
    ended.require_one_error("standard output: cannot write")
    assert bool(files_under(outputs)) == bool(command.output)


@pytest.mark.slow
@each(WRITING)
def test_neither_a_kill_nor_a_disk_that_fills_loses_anything(command, inputs, outputs, here):
    words = command.words(inputs, outputs)
    assert in_child(words, harness.signalled, signal.SIGKILL, outputs).status == -signal.SIGKILL
    assert not results_under(outputs)
    again = here(*words)
    assert again.status == 0, again.err
    earlier = _marks(outputs)
    assert earlier
    assert not [name for name in files_under(outputs) if name.endswith(".checkpoint")]

    if command.name == "watch":
        (inputs / "inbox/b.png").hardlink_to(inputs / "b.png")
    else:
        words += ["--overwrite", *["--pixel-size-um=2"] * (command.name == "classify")]
    ended = in_child(words, harness.full_disk, 100)  # enough to pass the first check
    ended.require_one_error("cannot write")
    assert _marks(outputs) == earlier


def _marks(outputs):
    files = files_under(outputs)
    assert not [name for name in files if "partial" in name]
    return {name: files[name] for name in results_under(outputs)}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
@pytest.mark.slow
@each([BY_NAME[name] for name in ("classify", "oct attenuation", "her2 score", "dce train")])
def test_a_stopped_command_says_so_and_tidies_up(command, number, inputs, outputs):
    ended = in_child(command.words(inputs, outputs), harness.signalled, number, outputs)
    assert ended.status == 128 + number
    assert ended.err.endswith("fastmargin: interrupted\n")
    assert "Traceback" not in ended.err
    assert not [name for name in files_under(outputs) if "partial" in name]
