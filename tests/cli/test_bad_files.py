"""Each file of each command, spoilt in each way."""

import json

import pytest

from tests.cli.catalogue import BY_NAME, COMMANDS
from tests.cli.damage import kinds_of, spoil
from tests.cli.harness import in_child, results_under


def _cases():
    for command in (each for each in COMMANDS if each.name not in ("watch", "worker")):
        for name in command.named + command.listed.split():
            for kind in kinds_of(name):
                marks = [] if kind == "truncated" else [pytest.mark.slow]
                yield pytest.param(command, name, kind, marks=marks, id=f"{command}-{name}-{kind}")


def _mention(command, name, kind):
    """How the message tells the user which file it is."""
    if name.endswith("safetensors") and kind not in ("missing", "empty"):
        return "weights"
    if (name, kind) == ("labels.csv", "foreign") and command.pipeline == "nuclei":
        return "net.safetensors"
    if name in command.listed.split():
        return "line 2" if kind == "nan" and command.pipeline == "oct" else name
    return "scan" if (command.name, kind) == ("oct calibrate", "nan") else name


@pytest.mark.parametrize(("command", "name", "kind"), list(_cases()))
def test_a_bad_file_is_named_and_gives_no_result(command, name, kind, inputs, outputs, here):
    spoil(inputs / name, kind)
    ended = here(*command.words(inputs, outputs))
    ended.require_one_error(_mention(command, name, kind))
    assert (ended.out, results_under(outputs)) == ("", [])


@pytest.mark.slow
@pytest.mark.parametrize("command", [BY_NAME["watch"]], ids=str)
@pytest.mark.parametrize("kind", sorted({*kinds_of("a.png")} - {"missing", "sparse"}))
def test_a_watcher_gives_a_bad_file_no_verdict(command, kind, inputs, outputs, here):
    """A sparse one is taken to be still in the writing, and is waited for."""
    spoil(inputs / "inbox/a.png", kind)
    ended = here(*command.words(inputs, outputs))
    assert (ended.status, ended.out) == (1, "")
    assert "a.png: " in ended.err
    assert not list(outputs.rglob("result.json"))


@pytest.mark.parametrize("command", [BY_NAME["worker"]], ids=str)
@pytest.mark.parametrize("kind", kinds_of("model.fmm"))
def test_a_worker_reports_a_bad_model_on_both_streams(command, kind, inputs, outputs):
    spoil(inputs / "model.fmm", kind)
    ended = in_child(command.words(inputs, outputs))
    ended.require_one_error("model.fmm")
    assert json.loads(ended.out)["event"] == "failed"
