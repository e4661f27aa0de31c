"""From an array or a file to the verdict, beside both peers, on the best device there is.

The rows marked `slow` take minutes on a small CPU.
"""

import contextlib
import dataclasses
import functools
import itertools
import shutil
import subprocess
import sys
import time

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import fastmargin as fm
from fastmargin.bench.peers import Plain, Tuned, read_image
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.duv.synthetic_cohort import write_cohort
from fastmargin.report.folders import claim_folder

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ON_GPU = DEVICE == "cuda"
ROUNDS = 50 if ON_GPU else 3
PEERS = {"Tuned": Tuned, "Plain": Plain}
# A precision stands for fastmargin in it.
RUNNERS = ["auto", *(("fp16", "int8", "fp8") if ON_GPU else ("bf16", "int8")), *PEERS]
# Height, width and the share that is tissue.
USUAL = (12_000, 12_000, 0.65) if ON_GPU else (4800, 4800, 0.65)
SLIDES = [
    (768, 896, 1),
    (4800, 4800, 0.65),
    (3517, 6221, 0.1),
    (2130, 2910, 1),
    pytest.param((12_000, 12_000, 0.65), marks=pytest.mark.gpu),
    pytest.param((11_517, 12_621, 0.1), marks=pytest.mark.gpu),
    pytest.param((11_517, 12_621, 1), marks=pytest.mark.gpu),
]


@pytest.fixture(scope="module")
def warm(model_path, peer_parts):
    """A runner by name: a peer or a Classifier."""

    @functools.cache
    def build(name):
        if name in PEERS:
            return PEERS[name](*peer_parts, DEVICE)
        if name != "auto" and name == build("auto").provenance.precision:
            pytest.skip(f"auto is {name}")
        try:
            return held.enter_context(fm.Classifier(model_path, DEVICE, name))
        except fm.DeviceError as error:
            pytest.skip(str(error))

    with contextlib.ExitStack() as held:
        yield build


def time_one(benchmark, note, runner, source, rounds):
    """A peer starts from an array, or from a file with OpenCV's decoder."""
    if isinstance(runner, fm.Classifier):
        result = benchmark.pedantic(runner.classify, (source,), rounds=rounds, warmup_rounds=1)
        assert not result.rechecked, "close calls are timed apart"
        note(f"{result.provenance.engine} {result.provenance.precision}")
        return
    read = read_image if isinstance(source, str) else lambda array: array
    # Plain's batches vary only in number, so on a CPU the smaller slides have warmed it.
    warm_up = ON_GPU or isinstance(runner, Tuned) or not runner.patches
    rounds = rounds if warm_up or rounds > ROUNDS else 2
    score = benchmark.pedantic(
        lambda: runner(read(source)), rounds=rounds, warmup_rounds=int(warm_up)
    )
    assert 0 <= score <= 1
    note(f"{runner.patches} patches")


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("shape", SLIDES, ids=str)
def test_array(benchmark, note, warm, slide, shape, runner):
    image = slide(*shape)
    patches = (fm.ops.foreground_fraction(image) >= 0.8).sum()
    benchmark.group = (
        f"array to verdict, {shape[1]} × {shape[0]}, {shape[2]:.0%} tissue, {patches} patches, "
        f"{DEVICE}"
    )
    time_one(benchmark, note, warm(runner), image, ROUNDS * (5 if patches < 10 else 1))


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["auto", "Tuned"])
def test_ten_times_the_area(benchmark, note, warm, slide, runner):
    benchmark.group = f"array to verdict, 15200 × 15200, 65% tissue, {DEVICE}"
    time_one(benchmark, note, warm(runner), slide(15_200, 15_200), rounds=1)


@pytest.fixture(scope="module")
def jpeg(tmp_path_factory, slide):
    @functools.cache
    def write(height, width, fill=0.65):
        path = tmp_path_factory.mktemp("jpeg") / "slide.jpg"
        Image.fromarray(slide(height, width, fill)).save(path, quality=92)
        return str(path)

    return write


@pytest.mark.parametrize("runner", ["auto", *PEERS])
@pytest.mark.parametrize(
    "shape", [pytest.param(USUAL, marks=pytest.mark.slow), SLIDES[2], *SLIDES[-2:]], ids=str
)
def test_file(benchmark, note, warm, jpeg, shape, runner):
    benchmark.group = f"JPEG to verdict, {shape[1]} × {shape[0]}, {shape[2]:.0%} tissue, {DEVICE}"
    time_one(benchmark, note, warm(runner), jpeg(*shape), min(ROUNDS, 10))


@pytest.mark.parametrize("way", ["classify_many", "classify in a loop", "Tuned in a loop"])
@pytest.mark.parametrize("kind", ["arrays", "JPEG files"])
def test_many(benchmark, warm, slide, jpeg, kind, way):
    shape, count = (USUAL, 32) if ON_GPU else (SLIDES[2], 8)
    sources = [slide(*shape) if kind == "arrays" else jpeg(*shape)] * count
    read = (lambda array: array) if kind == "arrays" else read_image
    ours, tuned = warm("auto"), warm("Tuned")
    run = {
        "classify_many": lambda: list(ours.classify_many(sources)),
        "classify in a loop": lambda: list(map(ours.classify, sources)),
        "Tuned in a loop": lambda: [tuned(read(source)) for source in sources],
    }[way]
    benchmark.group = f"{count} {kind} of {shape[1]} × {shape[0]}, {shape[2]:.0%} tissue, {DEVICE}"
    assert len(benchmark.pedantic(run, rounds=2, warmup_rounds=int(ON_GPU))) == count


@pytest.fixture(scope="module")
def unsure_model(model_path):
    """Trained on labels that mean nothing, so that many patches lie near the trees' threshold."""
    folder = model_path.parent
    files = sorted(folder.glob("*.jpg"))
    rows = zip(files, itertools.cycle(("benign", "malignant")))
    (folder / "unsure.csv").write_text("file,label\n" + "".join(f"{f},{n}\n" for f, n in rows))
    weights = folder / "densenet169.safetensors"
    return fm.duv.train(
        folder / "unsure.csv", importance_weights=weights, synthetic=True, cache=folder
    )


@pytest.mark.slow
@pytest.mark.parametrize("call", ["clear", "close"])
def test_close_call(benchmark, note, unsure_model, slide, call):
    """The same slide and trees, with the threshold far from its score and then on it."""
    image = slide(*USUAL)

    def with_threshold(value):
        settings = dataclasses.replace(unsure_model.settings, score_threshold=value)
        return fm.Classifier(dataclasses.replace(unsure_model, settings=settings), DEVICE)

    threshold = 0
    if call == "close":
        with with_threshold(0) as classifier:
            threshold = classifier.classify(image).score
    benchmark.group = f"a close call, {USUAL[1]} × {USUAL[0]}, {DEVICE}"
    with with_threshold(threshold) as classifier:
        if classifier.provenance.precision == "fp32":
            pytest.skip("fp32 needs no second look")
        result = benchmark.pedantic(classifier.classify, (image,), rounds=ROUNDS, warmup_rounds=1)
    assert bool(result.rechecked) == (call == "close")
    made = result.provenance
    note(f"{made.precision}; {result.rechecked} of {len(result.patches)} patches rechecked")


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(12_000, 12_000, 0.65), (11_517, 12_620, 1)], ids=str)
def test_the_scan_against_the_memorys_bandwidth(note, slide, shape):
    image = torch.from_numpy(slide(*shape)).cuda()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    totals = fm.ops.scan(image)
    start.record()
    for _ in range(ROUNDS):
        totals.add(image)
    end.record()
    end.synchronize()
    rate = ROUNDS * image.nbytes / (start.elapsed_time(end) / 1000)
    gpu = torch.cuda.get_device_properties(0)
    peak = (
        2 * 1000 * gpu.memory_clock_rate * gpu.memory_bus_width / 8
    )  # double data rate; kHz; bits
    note(f"{rate / 1e9:.0f} GB/s, {rate / peak:.0%} of the {gpu.name}'s {peak / 1e9:.0f}")


@pytest.mark.slow
@pytest.mark.parametrize("count", [200, 2000])
def test_a_cohort_of_one_name(note, tmp_path, count):
    """All but the networks: the smallest of timm's stands in for them."""
    weights = write_seeded_weights("test_resnet", tmp_path)
    networks = {f"{role}_network": "test_resnet" for role in ("feature", "importance")}
    networks |= {f"{role}_weights": weights for role in ("feature", "importance")}
    model = fm.duv.train(
        write_cohort(tmp_path, slides=2, side=1600), synthetic=True, cache=False, **networks
    )
    slides = [tmp_path / str(number) / "scan.jpg" for number in range(count)]
    Image.fromarray(fm.duv.synthetic_specimen(400, 400, fill=1)).save(tmp_path / "scan.jpg")
    for path in slides:
        path.parent.mkdir()
        shutil.copy(tmp_path / "scan.jpg", path)
    for run in ("summary only", "again"):
        start = time.perf_counter()
        summary = fm.classify_cohort(slides, model, tmp_path / "out", reports=False)
        note(f"{run}: {1000 * (time.perf_counter() - start) / count:.2f} ms a slide")
        assert not summary.failures
    start = time.perf_counter()
    for path in slides:
        claim_folder(tmp_path / "out", path.stem, str(path), overwrite=False)
    note(f"naming its report's folder: {1000 * (time.perf_counter() - start) / count:.2f} ms")


# What a user would write: the peer, from the file's name to the score.
PEER_SCRIPT = """
import pathlib, sys, xgboost
from fastmargin.bench import peers
name, folder, file = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3]
resnet = peers.load_network("resnet50", (folder / "features").read_bytes(), features_only=True)
densenet = peers.load_network("densenet169", (folder / "map").read_bytes(), features_only=False)
trees = xgboost.Booster(model_file=folder / "trees.json")
print(getattr(peers, name)(resnet, densenet, trees, sys.argv[4])(peers.read_image(file)))
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", ["command", "command, first time", "classify_wsi", *PEERS])
@pytest.mark.parametrize("shape", [SLIDES[0], USUAL], ids=str)
def test_cold_start(benchmark, model_path, jpeg, tmp_path, monkeypatch, shape, way):
    model, file = fm.Model.load(model_path), jpeg(*shape)
    for name, weights in zip(("features", "map"), model.networks(), strict=True):
        (tmp_path / name).write_bytes(weights.data)
    (tmp_path / "trees.json").write_bytes(model.trees)
    arguments = ["-m", "fastmargin", "classify", file, "--model", model_path]
    if way == "classify_wsi":
        call = "import sys, fastmargin; print(fastmargin.classify_wsi(*sys.argv[1:]).label)"
        arguments = ["-c", call, file, model_path]
    elif way in PEERS:
        arguments = ["-c", PEER_SCRIPT, way, tmp_path, file, DEVICE]
    monkeypatch.setenv("FASTMARGIN_CACHE", str(tmp_path / "cache"))

    def run():
        if way == "command, first time":
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        return subprocess.check_output([sys.executable, *arguments])

    benchmark.group = f"a fresh process, JPEG of {shape[1]} × {shape[0]} to verdict, {DEVICE}"
    assert benchmark.pedantic(run, rounds=3, warmup_rounds=int(way in ("command", "classify_wsi")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["-c pass", "-c import fastmargin", "-m fastmargin --help", "-c import torch, timm"]
)
def test_start(benchmark, line):
    benchmark.group = "a fresh process"
    arguments = line.split(maxsplit=1 if line.startswith("-c") else -1)
    benchmark.pedantic(subprocess.check_output, ([sys.executable, *arguments],), rounds=5)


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
@pytest.mark.slow
@pytest.mark.parametrize("side", [4800, 15_200])  # the second has ten times the area
def test_memory_beyond_an_array(note, model_path, slide, tmp_path, side):
    np.save(tmp_path / "slide.npy", slide(side, side, 0.65))
    note(measure(model_path, tmp_path / "slide.npy"))


@on_linux
@pytest.mark.slow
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
