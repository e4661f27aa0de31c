"""From an array or a file to the verdict, beside both peers, on the best device there is."""

import functools
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import fastmargin as fm
from benchmarks.peers import Plain, Tuned

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS = 20 if DEVICE == "cuda" else 5
# Height, width and the share that is tissue.
SLIDES = [(768, 896, 1), (4800, 4800, 0.65), (3517, 6221, 0.35), (12_000, 12_000, 0.65)]
RUNNERS = ["fastmargin", "Tuned", "Plain"]


@pytest.fixture(scope="module")
def runners(model_path, peer_parts):
    return {
        "fastmargin": lambda image: fm.classify_wsi(image, model_path, DEVICE).score,
        "Tuned": Tuned(*peer_parts, DEVICE),
        "Plain": Plain(*peer_parts, DEVICE),
    }


def rounds_for(image):
    if image.size < 1e7:
        return 5 * ROUNDS
    return ROUNDS if image.size < 1e8 else ROUNDS // 2


@pytest.mark.parametrize(("shape", "runner"), [(s, r) for s in SLIDES for r in RUNNERS], ids=str)
def test_array(benchmark, runners, slide, shape, runner):
    image = slide(*shape)
    patches = (fm.ops.foreground_fraction(image) >= 0.8).sum()
    benchmark.group = f"array to verdict, {shape[1]} × {shape[0]}, {patches} patches, {DEVICE}"
    # The large slide's batches have the shapes of the smaller ones', which have warmed the CPU.
    warm_up = DEVICE == "cuda" or image.size < 1e8
    score = benchmark.pedantic(
        runners[runner], (image,), rounds=rounds_for(image), warmup_rounds=int(warm_up)
    )
    assert 0 <= score <= 1


@pytest.fixture(scope="module")
def jpeg(tmp_path_factory, slide):
    @functools.cache
    def write(side):
        path = tmp_path_factory.mktemp("jpeg") / "slide.jpg"
        Image.fromarray(slide(side, side, 0.65)).save(path, quality=92)
        return path

    return write


@pytest.mark.parametrize("runner", RUNNERS)
def test_file(benchmark, runners, jpeg, runner):
    def peer(path):
        return runners[runner](cv2.imread(path, cv2.IMREAD_COLOR_RGB))

    benchmark.group = f"JPEG file to verdict, 4800 × 4800, {DEVICE}"
    run = runners[runner] if runner == "fastmargin" else peer
    assert 0 <= benchmark.pedantic(run, (jpeg(4800),), rounds=ROUNDS, warmup_rounds=1) <= 1


def test_report(benchmark, model_path, jpeg, tmp_path):
    result = fm.classify_wsi(jpeg(12_000), model_path)
    benchmark.group = "write all the result files, from a 12000 × 12000 JPEG"
    arguments = result, jpeg(12_000), tmp_path
    folder = benchmark.pedantic(fm.report.write_report, arguments, {"overwrite": True}, rounds=3)
    assert (folder / "report.html").exists()


@pytest.mark.parametrize("command", ["python", "import", "help", "peers' imports", "classify"])
def test_cold_start(benchmark, model_path, jpeg, command):
    arguments = {
        "python": ["-c", "pass"],
        "import": ["-c", "import fastmargin"],
        "help": ["-m", "fastmargin", "--help"],
        "peers' imports": ["-c", "import cv2, timm, torch, xgboost"],
        "classify": ["-m", "fastmargin", "classify", jpeg(800), "--model", model_path],
    }[command]
    benchmark.group = "a fresh process"
    benchmark.pedantic(subprocess.check_output, ([sys.executable, *arguments],), rounds=3)


# Run in a fresh process, which has no freed memory to reuse.
MEASURE = """
import pathlib, re, sys, numpy, fastmargin as fm
def resident_mb(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(field + r":\\s*(\\d+)", status)[1]) >> 10
image = numpy.load(sys.argv[2]) if sys.argv[2].endswith(".npy") else sys.argv[2]
with fm.Classifier(sys.argv[1]) as classifier:
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_mb("VmRSS")
    result = classifier.classify(image)
    print(f"{resident_mb('VmHWM') - before} MB over {before} MB at rest;", end=" ")
    print(f"{len(result.patches)} patches in {result.timings.total_s:.2f} s", end="")
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


def measure(model_path, path):
    report = subprocess.check_output([sys.executable, "-c", MEASURE, model_path, path], text=True)
    path.unlink()
    return report


@on_linux
@pytest.mark.parametrize("side", [4800, 15_200])  # the second has ten times the area
def test_memory_beyond_an_array(note, model_path, slide, tmp_path, side):
    np.save(tmp_path / "slide.npy", slide(side, side, 0.65))
    note(measure(model_path, tmp_path / "slide.npy"))


@on_linux
@pytest.mark.parametrize("side", [10_000, 40_000])
def test_memory_of_a_tiled_tiff(note, model_path, tmp_path, side):
    """Its left quarter is tissue, so that every band waits for the network."""
    tissue = fm.duv.synthetic_specimen(400, 400, fill=1)
    tissue, black = (imagecodecs.jpeg8_encode(tile, 90) for tile in (tissue, 0 * tissue))
    across = side // 400
    tiles = (tissue if n % across < across // 4 else black for n in range(across**2))
    layout = {"shape": (side, side, 3), "dtype": "uint8", "tile": (400, 400)}
    tifffile.imwrite(tmp_path / "slide.tif", tiles, compression="jpeg", **layout)
    note(measure(model_path, tmp_path / "slide.tif"))
