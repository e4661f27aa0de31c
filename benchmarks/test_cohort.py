"""A folder of slides through `classify` and `watch`, beside a warm classifier on the same files."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.service.cohort import run as running
from fastmargin.service.outcomes import Classified

pytestmark = pytest.mark.slow

FULL_SIZE = bool(os.environ.get("FASTMARGIN_BENCH_FULL_SIZE"))
COMMANDS = {
    "classify": "classify in -o a",
    "classify again": "classify in -o a",
    "classify --no-reports": "classify in -o b --no-reports",
    "watch": "watch in -o c --once --settle-s 0",
}


@pytest.fixture(autouse=True)
def inbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


@pytest.mark.parametrize(
    ("count", "shape"),
    [(300 if FULL_SIZE else 60, (768, 896, 1)), (4, (4800, 4800, 0.65))],
    ids=str,
)
def test_a_folder(note, model_path, slide, count, shape):
    """The commands run in this process, so they build their engines but import nothing."""
    Image.fromarray(slide(*shape)).save("slide.jpg", quality=90)
    files = [Path("in", f"{number}.jpg") for number in range(count)]
    for file in files:
        file.hardlink_to("slide.jpg")
    with fm.Classifier(model_path) as classifier:
        found = {
            "warm, one by one": seconds(list, map(classifier.classify, files)),
            "classify_many": seconds(list, classifier.classify_many(files)),
        }

    def run(words):
        assert main([*words.split(), "--model", str(model_path)]) == 0

    found |= {name: seconds(run, words) for name, words in COMMANDS.items()}
    note("; ".join(f"{name} {s:.2f} s" for name, s in found.items()))


def test_bookkeeping_grows_with_the_cohort(note, model_path, monkeypatch):
    """One real result stands in for each slide's."""
    model = fm.Model.load(model_path)
    done = Classified(Path(), fm.classify_wsi(np.full((400, 400, 3), 99, np.uint8), model))
    monkeypatch.setattr(running, "perform", lambda *_: (done, ""))
    for count in (10_000, 100_000) if FULL_SIZE else (1000, 10_000):
        for number in range(count):
            Path("in", f"{number}.jpg").touch()
        arguments = "in", model, f"out {count}"
        first, again = (seconds(fm.classify_cohort, *arguments, reports=False) for _ in range(2))
        note(f"{count:,}: {1e6 * first / count:.0f} µs each, {1e6 * again / count:.0f} resumed")
