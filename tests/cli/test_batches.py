"""The commands that judge several images treat them alike."""

import json

import pytest

from tests.cli.catalogue import BY_NAME
from tests.cli.harness import results_under

_NAMES = "classify", "confocal measure", "confocal classify", "her2 score", "her2 explain"
pytestmark = pytest.mark.parametrize(
    "command", [BY_NAME[name] for name in (*_NAMES, "her2 nuclei detect")], ids=str
)


def _given(command, inputs, outputs, *images):
    words = command.words(inputs, outputs)
    if "--ducts" in words:
        words[words.index("--ducts") + 1] = "none"
    place = len(command.name.split())
    return *words[:place], *images, *words[place + 1 :], "--json"


def test_a_bad_image_stops_none_of_a_folder_or_a_table(command, inputs, outputs, here):
    good = inputs / command.named[0]
    (folder := inputs / "cohort").mkdir()
    (folder / f"0-cut{good.suffix}").write_bytes(good.read_bytes()[:3000])
    (folder / "0-label.jpg").touch()
    (folder / f"1{good.suffix}").hardlink_to(good)
    (table := inputs / "more.csv").write_text(f"file\nabsent.png\n{good.name}")
    ended = here(*_given(command, inputs, outputs, folder, table), "--ignore", "*label*")
    assert (ended.status, len(list(map(json.loads, ended.out.splitlines())))) == (1, 2)
    assert ended.err.count("fastmargin: error: ") == 2
    assert "fastmargin: 2 of 4 " in ended.err
    assert sum(name.endswith("report.html") for name in results_under(outputs)) == 2


def test_a_column_that_would_change_a_result_is_not_passed_over(command, inputs, outputs, here):
    (table := inputs / "sized.csv").write_text(f"file,pixel_size_um\n{command.named[0]},0.3")
    here(*_given(command, inputs, outputs, table)).require_one_error("--pixel-size-um")
