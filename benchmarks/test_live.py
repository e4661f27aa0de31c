"""A live scan beside the whole image, and a soak."""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastmargin as fm
from fastmargin.duv import assessment
from tests.results import assert_same

pytestmark = pytest.mark.slow

FULL_SIZE = bool(os.environ.get("FASTMARGIN_BENCH_FULL_SIZE"))
# Each tile's height and width, and how far it overlaps the next.
TILINGS = {"tiles": (1024, 1024, 0), "overlapping tiles": (922, 922, 102), "lines": (8, 10**6, 0)}


@pytest.fixture(scope="module")
def classifier(model_path):
    with fm.Classifier(model_path) as warm:
        yield warm


def play(classifier, image, tiling, duration_s=0):
    """Gives the seconds in all, from the last tile to the verdict, and in the slowest add_tile."""
    down, across, overlap = TILINGS[tiling]
    height, width, _ = image.shape
    corners = [(y, x) for y in range(0, height, down) for x in range(0, width, across)]
    start, slowest = time.perf_counter(), 0
    with classifier.start_scan(height, width) as scan:
        for number, (y, x) in enumerate(corners):
            time.sleep(max(0, start + duration_s * number / len(corners) - time.perf_counter()))
            last = time.perf_counter()
            scan.add_tile(image[y : y + down + overlap, x : x + across + overlap], x, y)
            slowest = max(slowest, time.perf_counter() - last)
        scan.finish()
    end = time.perf_counter()
    return end - start, end - last, slowest


@pytest.mark.parametrize(
    "shape",
    [(4800, 4800, 0.65), (4300, 5500, 1), *[(12_000, 12_000, 0.65)] * FULL_SIZE],
    ids=str,
)
def test_live_scan(note, classifier, slide, shape):
    """Paced scans take twice the whole image's time, or 2 s: far less than a scanner's minutes."""
    image = slide(*shape)
    seconds = {way: [] for way in ("whole", *TILINGS)}
    for _ in range(3):
        seconds["whole"].append(classifier.classify(image).timings.total_s)
        for tiling in TILINGS:
            seconds[tiling].append(play(classifier, image, tiling)[0])
    whole_s = statistics.median(seconds["whole"])
    for tiling in TILINGS:
        _, wait_s, slowest_s = play(classifier, image, tiling, max(2, 2 * whole_s))
        note(
            f"{tiling}, {classifier.provenance.precision}: whole {whole_s:.3f} s; unpaced "
            f"{statistics.median(seconds[tiling]) / whole_s:.2f} of it; last tile to verdict "
            f"{1000 * wait_s:.0f} ms ({wait_s / whole_s:.1%}); slowest add_tile "
            f"{1000 * slowest_s:.1f} ms"
        )


def test_a_close_call(note, classifier, slide, monkeypatch):
    """Every seventh patch is made doubtful, and the label to depend on them."""
    image, of = slide(4800, 4800, 0.65), assessment._Answers.of

    def doubting(answers, revision):
        probability, low, high = found = of(answers, revision)
        low[:], high[:] = probability, probability
        doubtful = (np.arange(low.size).reshape(low.shape) % 7 == 0) & ~np.isnan(probability)
        low[doubtful], high[doubtful] = 0, 1
        return found

    monkeypatch.setattr(assessment._Answers, "of", doubting)
    monkeypatch.setattr(assessment, "doubtful_cells", lambda _, low, high, made: low < high)
    whole = classifier.classify(image)
    _, wait_s, _ = play(classifier, image, "tiles", 3)
    note(
        f"{whole.rechecked} patches rechecked, in {1000 * whole.timings.recheck_s:.0f} ms of a "
        f"whole image's {whole.timings.total_s:.2f} s; last tile to verdict {1000 * wait_s:.0f} ms"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
def test_soak(note, classifier):
    """1,000 small slides from 4 threads: whole, tiled, with a bad tile, and cancelled."""
    slides = [
        fm.duv.synthetic_specimen(400 + 37 * n, 800 - 29 * n, tumour=n % 2, fill=1, seed=n)
        for n in range(7)
    ]
    expected = [classifier.classify(image) for image in slides]

    def one(number):
        image, way = slides[number % 7], number % 5
        if way == 0:
            return assert_same(classifier.classify(image), expected[number % 7])
        with classifier.start_scan(*image.shape[:2]) as scan:
            for x in np.random.default_rng(number).permutation(range(0, image.shape[1], 150)):
                scan.add_tile(image[:, x : x + 170], x, 0)
            if way == 1:
                with pytest.raises(fm.InputError):
                    scan.add_tile(image, 1, 1)
            if way != 2:
                return assert_same(scan.finish(), expected[number % 7])
        with pytest.raises(fm.CancelledError):
            scan.finish()
        return None

    resident_mb = []
    with ThreadPoolExecutor(4) as pool:
        for first in range(0, 1000, 100):
            list(pool.map(one, range(first, first + 100)))
            status = Path("/proc/self/status").read_text()
            resident_mb.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) >> 10)
    note(f"no wrong result; MB after each 100 slides: {resident_mb}")
    assert max(resident_mb) <= 1.05 * resident_mb[0]


def test_worker(note, classifier, model_path, slide, tmp_path):
    image, path = slide(4800, 4800, 0.65), tmp_path / "pixels"
    image.tofile(path)
    command = [sys.executable, "-m", "fastmargin", "worker", "--model", model_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert json.loads(worker.stdout.readline())["event"] == "ready"

        def ask(op, **fields):
            worker.stdin.write(json.dumps({"version": 1, "id": 0, "op": op, **fields}).encode())
            worker.stdin.write(b"\n")
            worker.stdin.flush()
            reply = json.loads(worker.stdout.readline())
            assert reply["ok"]
            return reply

        def pixels(side, x=0, y=0):
            place = {"offset": 3 * (4800 * y + x), "row_stride": 3 * 4800}
            return {"path": str(path), "height": side, "width": side, **place}

        def tiles():
            scan = ask("start", height=4800, width=4800)["scan"]
            for y, x in itertools.product(range(0, 4800, 960), repeat=2):
                ask("tile", scan=scan, x=x, y=y, pixels=pixels(960, x, y))
            ask("finish", scan=scan)

        ways = {
            "in process": lambda: classifier.classify(image),
            "whole": lambda: ask("classify", pixels=pixels(4800)),
            "unpaced tiles": tiles,
        }
        rounds = [[timeit.timeit(way, number=1) for way in ways.values()] for _ in range(5)]
    note("; ".join(f"{way} {s:.3f} s" for way, s in zip(ways, np.median(rounds, 0), strict=True)))
