"""MSER beside OpenCV's, which is another algorithm, and VLFeat's, whose regions are ours."""

import functools
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from benchmarks import c_library
from fastmargin import ops
from tests.conftest import SHARED
from tests.ops.mser_images import channels, cultures, patterns
from tests.ops.mser_oracles import DEFAULTS, vlfeat_seeds

FIELDS = ["cultures", "tissue"]
PATTERNS = ["noise", "checkerboard", "sawtooth", "comb of ramps"]


@functools.cache
def small_images():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public test data in ../shared")
    return np.stack([gray for gray in cultures(SHARED) if gray.shape == (256, 256)])


@functools.cache
def field(name):
    """Real, 1000 × 1000: sixteen images of cultured cells side by side, or dense tissue."""
    whole = np.block([list(row) for row in small_images()[:16].reshape(4, 4, 256, 256)])
    if name == "tissue":
        whole = channels(SHARED, "pyramid_2ch.ome.tiff")[0, 524:, 524:]
    return whole[:1000, :1000].copy()


def image(name, side):
    if name in PATTERNS:
        return np.tile(patterns(1024, 1024)[name], (side // 1024 + 1,) * 2)[:side, :side].copy()
    return np.pad(field(name), (0, side - 1000), "symmetric")


def opencv(gray):
    detector = cv2.MSER_create(**DEFAULTS)
    detector.setPass2Only(True)  # one polarity
    return detector.detectRegions(gray)[0]


WAYS = {
    "fastmargin": ops.mser,
    "fastmargin on one thread": functools.partial(ops.mser, threads=1),
    "opencv": opencv,
    "vlfeat": vlfeat_seeds,
}


def timed(benchmark, call, *arguments, rounds):
    return benchmark.pedantic(call, arguments, rounds=rounds, warmup_rounds=int(rounds > 3))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FIELDS)
def test_a_field(benchmark, name, way):
    benchmark.group = f"MSER, 1000 × 1000 of {name}"
    found = timed(benchmark, WAYS[way], field(name), rounds=2 if way == "vlfeat" else 20)
    assert len(found) > 0 if way == "opencv" else len(found) == len(ops.mser(field(name)))


@pytest.mark.parametrize("name", FIELDS)
def test_a_field_in_c(benchmark, name):
    benchmark.group = f"MSER, 1000 × 1000 of {name}"
    call, (mask, _) = c_library.mser(field(name))
    timed(benchmark, call, rounds=20)
    assert np.array_equal(mask, ops.mser(field(name)).mask)


@pytest.mark.parametrize("way", ["fastmargin", "opencv", "vlfeat"])
def test_a_small_image(benchmark, way):
    benchmark.group = "MSER, 256 × 256"
    assert len(timed(benchmark, WAYS[way], small_images()[5], rounds=30)) > 0


@pytest.mark.parametrize("way", ["fastmargin", "opencv"])
def test_a_batch(benchmark, way):
    benchmark.group = f"MSER, {len(small_images())} images of 256 × 256"
    each = lambda batch: [region for gray in batch for region in opencv(gray)]  # noqa: E731
    assert len(timed(benchmark, each if way == "opencv" else ops.mser, small_images(), rounds=5))


@pytest.mark.parametrize("way", ["fastmargin", "opencv"])
@pytest.mark.parametrize("name", FIELDS)
def test_ten_fields(benchmark, name, way):
    benchmark.group = f"MSER, 3162 × 3162 of {name}"
    assert len(timed(benchmark, WAYS[way], image(name, 3162), rounds=3)) > 0


@pytest.mark.parametrize("side", [1000, 3162])  # the second has ten times the area
@pytest.mark.parametrize("name", PATTERNS)
def test_an_extreme_image(benchmark, name, side):
    benchmark.group = f"MSER of synthetic {name}"
    assert timed(benchmark, ops.mser, image(name, side), rounds=4).mask.shape == (side, side)


@pytest.mark.parametrize("way", ["one tree", "a call each"])
def test_trying_twenty_settings(benchmark, way):
    def sweep(gray):
        find = (
            ops.ComponentTree(gray).mser if way == "one tree" else functools.partial(ops.mser, gray)
        )
        return [len(find(delta, 35, area)) for delta in range(2, 12) for area in (500, 1000)]

    benchmark.group = "MSER, twenty settings on 1000 × 1000 of cultures"
    assert min(timed(benchmark, sweep, field("cultures"), rounds=3)) > 0


@pytest.mark.gpu
@pytest.mark.parametrize("side", [1000, 3162])
@pytest.mark.parametrize("name", FIELDS)
def test_on_a_gpu(benchmark, name, side):
    gray = image(name, side)
    benchmark.group = f"MSER, {side} × {side} of {name}"
    found = timed(benchmark, ops.mser, torch.from_numpy(gray).cuda(), rounds=20)
    assert len(found) == len(ops.mser(gray))


# Run in a fresh process, which has no freed memory to reuse.
MEASURE = """
import pathlib, re, sys, time, numpy
from fastmargin import ops
def resident_mb(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(field + r":\\s*(\\d+)", status)[1]) >> 10
gray = numpy.load(sys.argv[1])
before, start = resident_mb("VmRSS"), time.perf_counter()
regions = ops.mser(gray)
print(f"{len(regions)} regions in {time.perf_counter() - start:.2f} s;", end=" ")
print(f"{resident_mb('VmHWM') - before} MB beyond the image, the mask included", end="")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.slow
@pytest.mark.parametrize("name", [*FIELDS, "noise"])
def test_a_mosaic_of_16000_squared(note, tmp_path, name):
    path = tmp_path / "mosaic.npy"
    np.save(path, image(name, 16_000))
    note(subprocess.check_output([sys.executable, "-c", MEASURE, path], text=True))
    path.unlink()
