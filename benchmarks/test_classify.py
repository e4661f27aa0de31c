"""From an array or a file to the verdict, beside both peers, on the best device there is."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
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


def resident_mb(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("side", [4800, 15_200])  # the second has ten times the area
def test_working_memory(benchmark, note, model_path, slide, side):
    image = slide(side, side, 0.65)
    benchmark.group = f"growth with the slide, {DEVICE}"
    with fm.Classifier(model_path, DEVICE) as classifier:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = resident_mb("VmRSS")
        result = benchmark.pedantic(classifier.classify, (image,))
        growth = resident_mb("VmHWM") - before
    note(f"{growth:.0f} MB beyond the image and the engines, for {len(result.patches)} patches")
