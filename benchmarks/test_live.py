"""A live scan beside the whole image, and a soak."""

import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastmargin as fm
from tests.results import assert_same

pytestmark = pytest.mark.slow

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
    "shape", [(4800, 4800, 0.65), (4300, 5500, 1), (12_000, 12_000, 0.65)], ids=str
)
def test_live_scan(note, classifier, slide, shape):
    """Paced scans take twice the whole image's time, or 2 s: far less than a scanner's minutes."""
    image = slide(*shape)
    for tiling in TILINGS:
        whole, unpaced = [], []
        for _ in range(3):
            whole.append(classifier.classify(image).timings.total_s)
            unpaced.append(play(classifier, image, tiling)[0])
        whole_s = statistics.median(whole)
        _, wait_s, slowest_s = play(classifier, image, tiling, max(2, 2 * whole_s))
        note(
            f"{tiling}: whole {whole_s:.3f} s; unpaced {statistics.median(unpaced) / whole_s:.2f} "
            f"of it; last tile to verdict {1000 * wait_s:.0f} ms ({wait_s / whole_s:.1%}); "
            f"slowest add_tile {1000 * slowest_s:.1f} ms"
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


@pytest.mark.parametrize("way", ["in process", "worker, whole", "worker, tiles"])
def test_worker(benchmark, classifier, model_path, slide, tmp_path, way):
    image, path = slide(4800, 4800, 0.65), tmp_path / "pixels"
    benchmark.group = "through the worker, 4800 × 4800"
    if way == "in process":
        benchmark.pedantic(classifier.classify, (image,), rounds=5, warmup_rounds=1)
        return
    image.tofile(path)
    command = [sys.executable, "-m", "fastmargin", "worker", "--model", model_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert json.loads(worker.stdout.readline())["event"] == "ready"

        def ask(op, **fields):
            worker.stdin.write(json.dumps({"version": 1, "id": 0, "op": op, **fields}).encode())
            worker.stdin.write(b"\n")
            worker.stdin.flush()
            return json.loads(worker.stdout.readline())

        def pixels(side, x=0, y=0):
            place = {"offset": 3 * (4800 * y + x), "row_stride": 3 * 4800}
            return {"path": str(path), "height": side, "width": side, **place}

        def run():
            if way == "worker, whole":
                return ask("classify", pixels=pixels(4800))
            scan = ask("start", height=4800, width=4800)["scan"]
            for y, x in itertools.product(range(0, 4800, 960), repeat=2):
                ask("tile", scan=scan, x=x, y=y, pixels=pixels(960, x, y))
            return ask("finish", scan=scan)

        assert benchmark.pedantic(run, rounds=5, warmup_rounds=1)["ok"]
