"""The GPU backend's control flow against the CPU's: on stand-ins here, and for real on a GPU."""

import contextlib
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fastmargin import Classifier, DeviceError, LiveScan, open_slide, ops
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.duv import Settings, synthetic_specimen
from fastmargin.duv.assessment import Assessment
from fastmargin.duv.backends import cuda, nvjpeg, open_backend
from fastmargin.duv.backends.base import Job, Window
from fastmargin.duv.backends.cpu import CpuBackend
from fastmargin.duv.backends.lender import Lender
from fastmargin.duv.canvas import Canvas
from fastmargin.duv.doubt import Predictor
from fastmargin.duv.timing import Stopwatch
from fastmargin.engines.plan import Plan, choose
from fastmargin.io.slides.file import FileSlide
from fastmargin.networks.weights import Weights
from tests import host_cuda
from tests.features import features_of
from tests.results import result_of

NETWORK = "test_resnet"  # timm's smallest
ON_THE_HOST = Plan(torch.device("cpu"), "torch", "fp32")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = write_seeded_weights(NETWORK, tmp_path_factory.mktemp("weights"))
    return Weights.of_bytes(NETWORK, path.read_bytes())


@pytest.fixture(scope="module")
def on_cpu(weights):
    with contextlib.closing(CpuBackend(choose("cpu", "auto", "fp32"), 2, weights, weights)) as cpu:
        yield cpu


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def on_gpu(request, weights, monkeypatch):
    for name, value in {
        "GRAPH_SIZES": (2, 5, 8),
        "FIRST_BATCHES": (2, 5),
        "MAX_WINDOWS": 2,
        "MAX_BATCHES": 1,
    }.items():
        monkeypatch.setattr(cuda, name, value)
    if request.param == "real":
        return cuda.CudaBackend(choose("cuda", "cudnn", "fp32"), 2, weights, weights)
    host_cuda.install(monkeypatch)
    return cuda.CudaBackend(ON_THE_HOST, 2, weights, weights)


@pytest.mark.parametrize(
    ("window_bytes", "orientations", "stored", "options"),
    [
        (1, 1, lambda image: image, {}),  # a cell at a time
        (150_000, 1, torch.tensor, {}),  # parts of rows
        (800_000, 1, lambda image: image * np.uint16(257), {}),  # several rows
        (2**24, 8, lambda image: image[..., ::-1].copy(), {"channel_order": "bgr"}),
        (2**24, 1, np.zeros_like, {}),
    ],
)
def test_every_patch_gets_its_own_features_once(
    on_cpu, on_gpu, monkeypatch, window_bytes, orientations, stored, options
):
    monkeypatch.setattr(cuda, "WINDOW_BYTES", window_bytes)
    image, settings = stored(synthetic_specimen(533, 618, tumour=0.4)), Settings(patch_size=100)
    ids, features, found = features_of(image, on_gpu, settings, orientations, **options)
    expected_ids, expected_features, expected = features_of(
        image, on_cpu, settings, orientations, **options
    )
    assert len(ids) == orientations * expected.valid.sum()
    assert_array_equal(ids, expected_ids)
    assert_array_equal(found.foreground, expected.foreground)
    assert_allclose(features, expected_features, atol=1e-4)
    assert_allclose(found.heat, expected.heat, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("where", ["cpu", "stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_exact_run_gives_fp32_features_of_chosen_patches(where, weights, on_cpu, monkeypatch):
    if where == "stand-in":
        host_cuda.install(monkeypatch)
        monkeypatch.setattr(cuda, "GRAPH_SIZES", (2,))
        plan = Plan(torch.device("cpu"), "torch", "bf16")
        backend = cuda.CudaBackend(plan, 2, weights, None, exact=True)
    else:
        backend = open_backend(choose(where, "auto", "auto"), 2, weights, None, exact=True)
    image, settings = synthetic_specimen(300, 300, fill=1), Settings(patch_size=100)
    grid, found = ops.Grid.of_patches((300, 300), 100), {}
    job = Job(grid, 100, settings, lambda i, f: found.update(zip(i, f, strict=True)), Stopwatch())
    ids = np.array([8, 0, 3, 4, 7])
    with contextlib.closing(backend), contextlib.closing(backend.start(job, exact=True)) as run:
        window = Window(image, slice(0, 3), slice(0, 3), 0, 0, "rgb")
        run.embed(window, grid.boxes(*np.divmod(ids, 3)), ids, last=True)
        run.wait()
    assert_allclose(
        [found[i] for i in ids], features_of(image, on_cpu, settings)[1][ids], atol=1e-4
    )


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_pinned_input_is_not_staged_again(on_cpu, on_gpu, monkeypatch, order):
    image, settings = torch.tensor(synthetic_specimen(533, 618)), Settings(patch_size=100)
    if on_gpu.plan.device.type == "cuda":
        image = image.pin_memory()
    else:
        monkeypatch.setattr(torch.Tensor, "is_pinned", lambda _: True)
    monkeypatch.setattr(cuda, "WINDOW_BYTES", 400_000)
    monkeypatch.setattr(cuda, "copy_image", None)
    found, expected = (
        features_of(image, b, settings, channel_order=order) for b in (on_gpu, on_cpu)
    )
    assert_allclose(found[1], expected[1], atol=1e-4)


def test_a_run_waits_for_its_own_work_alone_and_can_keep_features_on_the_device(
    weights, monkeypatch
):
    host_cuda.install(monkeypatch)
    monkeypatch.setattr(cuda, "GRAPH_SIZES", (1,))
    backend, seen = cuda.CudaBackend(ON_THE_HOST, 1, weights, None), []
    window = Window(synthetic_specimen(300, 300), slice(0, 1), slice(0, 1), 0, 0, "rgb")
    grid = ops.Grid.of_patches((300, 300), 300)
    job = Job(grid, 300, Settings(), lambda ids, f: seen.append(f), Stopwatch(), True)
    first, second = backend.start(job), backend.start(job)
    for run in (first, second):
        run.embed(window, np.array([(0, 0, 300, 300)]), np.array([0]), last=True)
    first.wait()
    assert [type(features) for features in seen] == [torch.Tensor]
    assert backend.embed.stream.events


@pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
def test_a_jpeg_is_decoded_on_the_device(on_cpu, on_gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(nvjpeg, "LEAST_PIXELS", 0)
    Image.fromarray(synthetic_specimen(400, 500, fill=1)).save(path := tmp_path / "slide.jpg")
    settings = Settings(patch_size=100)
    expected = features_of(path, on_cpu, settings)[1]
    monkeypatch.setattr(FileSlide, "bands", None)
    found = features_of(path, on_gpu, settings, loose=(loose := threading.Event()))[1]
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
    assert loose.is_set()


def test_work_in_flight_is_bounded(on_gpu, monkeypatch):
    monkeypatch.setattr(cuda, "WINDOW_BYTES", 1)
    embed, held = cuda.CudaRun.embed, []

    def watched(run, *arguments, **options):
        embed(run, *arguments, **options)
        held.append((len(run._windows), len(run._batches)))

    monkeypatch.setattr(cuda.CudaRun, "embed", watched)
    features_of(synthetic_specimen(600, 600, fill=1), on_gpu, Settings(patch_size=100))
    assert len(held) == 36
    assert (np.max(held, axis=0) <= (2, 1)).all()


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.device("meta")])
def test_the_modes_that_a_backend_was_built_in_do_not_matter(weights, monkeypatch, mode):
    host_cuda.install(monkeypatch)
    monkeypatch.setattr(cuda, "GRAPH_SIZES", (4,))
    with mode():
        backend = cuda.CudaBackend(ON_THE_HOST, 2, weights, weights)
    assert features_of(synthetic_specimen(400, 400, fill=1), backend, Settings())[0] == [0]


def test_less_gpu_memory_means_smaller_batches_and_too_little_is_an_error(weights, monkeypatch):
    host_cuda.install(monkeypatch)
    monkeypatch.setattr(cuda, "GRAPH_SIZES", (1, 2, 8))

    def build(megabytes):
        return cuda.CudaBackend(ON_THE_HOST, 2, weights, weights, megabytes << 20)

    ample, tight = build(2000), build(320)
    assert (ample.embed.sizes, ample.max_windows) == ([1, 2, 8], 16)
    assert (tight.embed.sizes, tight.max_windows) == ([1, 2], 4)
    assert len(features_of(synthetic_specimen(800, 1200, fill=1), tight, Settings())[0]) == 6
    with pytest.raises(DeviceError, match=r"gpu_memory_mb is 100, but this model needs \d+"):
        build(100)
    reserved = iter([0, 3000 << 20])
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: next(reserved))
    with pytest.raises(DeviceError, match="gpu_memory_mb is 2000"):
        build(2000)


@pytest.mark.gpu
def test_a_classifier_keeps_to_its_gpu_memory_and_gives_it_back(model):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    with Classifier(model, "cuda", gpu_memory_mb=900) as classifier:
        classifier.classify(synthetic_specimen(8000, 8000))
    assert torch.cuda.max_memory_reserved() - before <= 900 << 20
    assert torch.cuda.memory_reserved() - before <= 64 << 20


def test_a_live_scan_with_rescans_runs_on_the_gpu_backend(on_cpu, on_gpu):
    image, settings = synthetic_specimen(533, 618, tumour=0.4), Settings(patch_size=100)
    predictor = Predictor(lambda features: features[:, :8].mean(1).clip(0, 1), b"", 0)
    appearance = types.SimpleNamespace(compare=lambda texture: None)
    made, results = result_of("b", settings).provenance, []
    for backend in (on_cpu, on_gpu):
        canvas = Canvas(533, 618, "rgb", None)
        scan = LiveScan(
            canvas,
            Assessment(canvas, predictor, appearance, made, Stopwatch()),
            Lender(backend),
            None,
            1,
        )
        for x, y, tile in [(0, 0, 255 - image), (0, 0, image), (250, 150, image[:200, :200])]:
            scan.add_tile(tile, x, y)
        results.append(scan.finish().patches)
    assert_array_equal(results[0].x, results[1].x)
    assert_allclose(results[0].probability, results[1].probability, atol=1e-4)
    assert_allclose(results[0].importance, results[1].importance, atol=1e-3)


@pytest.mark.parametrize("late", ["upload", "scan", "gather", "features", "importance"])
def test_no_stage_outruns_a_late_one(on_cpu, on_gpu, monkeypatch, late):
    queue = cuda.CudaRun._on

    @contextlib.contextmanager
    def after_a_delay(run, stream, stage):
        with queue(run, stream, stage) as end:
            if stage == late and on_gpu.plan.device.type == "cuda":
                torch.cuda._sleep(20_000_000)
            yield end

    monkeypatch.setattr(cuda.CudaRun, "_on", after_a_delay)
    monkeypatch.setattr(cuda, "WINDOW_BYTES", 100_000)
    image, settings = synthetic_specimen(300, 400, tumour=0.4, fill=1), Settings(patch_size=100)
    found, expected = (features_of(image, each, settings) for each in (on_gpu, on_cpu))
    assert_allclose(found[1], expected[1], atol=1e-4)
    assert_allclose(found[2].heat, expected[2].heat, rtol=1e-3, atol=1e-5)


def test_jpeg_files_are_decoded_one_at_a_time(on_gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(nvjpeg, "LEAST_PIXELS", 0)
    Image.fromarray(synthetic_specimen(300, 400)).save(path := tmp_path / "slide.jpg")
    decode, inside, company = nvjpeg._nvjpeg, [], []

    def slowly(data, device):
        inside.append(data)
        time.sleep(0.03)
        company.append(len(inside))
        return decode(inside.pop(), device)

    def first_band(_):
        job = types.SimpleNamespace(loosely_decoded=threading.Event())
        with open_slide(path) as slide:
            return next(on_gpu.bands(slide, job)).pixels

    monkeypatch.setattr(nvjpeg, "_nvjpeg", slowly)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(first_band, range(3))
    assert company == [1, 1, 1]
    assert all(torch.equal(first, each) for each in others)
