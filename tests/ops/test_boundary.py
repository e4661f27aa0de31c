"""What holds for every op at the native boundary."""

import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from fastmargin import InputError, ops
from fastmargin.ops.arrays import gpu_index, to_numpy
from tests import twins
from tests.ops.images import LAYOUTS, noise

IMAGE = noise(900, 1200, high=14)
FRACTION = twins.foreground_fraction(IMAGE)


def test_results_are_of_the_callers_kind_and_device(place):
    image = place(IMAGE)
    for result in (
        ops.foreground_fraction(image),
        ops.gather_patches(image, [(0, 0, 9, 9)]),
        ops.region_means(place(np.ones((7, 7))), (900, 900)),
    ):
        assert type(result) is type(image)
        assert gpu_index(result) == gpu_index(image)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_image_is_not_copied(layout):
    image = LAYOUTS[layout](IMAGE)
    tracemalloc.start()
    ops.foreground_fraction(image)
    ops.gather_patches(image, [(0, 0, 900, 900)], 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < IMAGE.nbytes / 20


def test_permuted_tensors_and_those_with_gradients_work():
    planar = torch.tensor(IMAGE).permute(2, 0, 1).contiguous()
    assert_array_equal(ops.foreground_fraction(planar.permute(1, 2, 0)), FRACTION)
    assert ops.region_means(torch.ones(7, 7, requires_grad=True), (400, 400)) == 1


def test_a_tensors_pending_negation_is_not_lost():
    heat = torch.complex(torch.zeros(7, 7), torch.ones(7, 7)).conj().imag
    assert heat.is_neg()
    assert ops.region_means(heat, (400, 400)) == -1


def patches_over_their_own_image():
    out = np.zeros((1, 8, 8, 3), np.float32)
    ops.gather_patches(out.view(np.uint8)[0, ..., :3], [(0, 0, 8, 8)], out=out)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (patches_over_their_own_image, "an output overlaps an input"),
        (lambda: ops.mser(np.ma.masked_less(IMAGE[..., 0], 5)), "masked"),
        (lambda: ops.region_means(np.ma.masked_less(np.eye(7), 1), (9, 9)), "masked"),
        (lambda: ops.important_regions(np.eye(7), (9, 9), threshold=np.nan), "not NaN"),
        (lambda: ops.important_regions(np.eye(7), (9, 9), threshold="high"), "a number"),
        (lambda: ops.gather_patches(IMAGE, [(0, 0, 9, 9)], std=(1, 1, np.inf)), "finite"),
        (lambda: ops.gather_patches(IMAGE, [(0, 0, 9, 9)], mean="rgb"), "three values"),
        (lambda: ops.gather_patches(IMAGE, [(0, 0, 9, 9)], 10**6), "at most 4096"),
        (lambda: ops.gather_patches(IMAGE, [(0, 0, 9, 9), (0, 0)]), "N × 4"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("device", ["numpy", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_offsets_past_four_gigabytes(device):
    shape, corner = (40_000, 36_000, 3), noise(400, 400, high=14)
    if device == "numpy":
        image = np.zeros(shape, np.uint8)  # pages that are only read cost no memory
        image[-400:, -400:] = corner
    else:
        image = torch.zeros(shape, dtype=torch.uint8, device=device)
        image[-400:, -400:] = torch.tensor(corner)
    found = ops.scan(image)
    fraction = to_numpy(found.fraction())
    assert fraction.sum() == fraction[-1, -1] == twins.foreground_fraction(corner)[0, 0]
    assert to_numpy(found.sums).sum() == corner.sum()
    patch = to_numpy(ops.gather_patches(image, [(39_600, 35_600, 400, 400)]))[0]
    assert_allclose(patch, twins.gather_patch(corner, (0, 0, 400, 400)), atol=1e-5)


def test_several_threads_may_call_at_once():
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(lambda _: ops.foreground_fraction(IMAGE, threads=3), range(200)):
            assert_array_equal(found, FRACTION)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_may_call():
    ops.foreground_fraction(IMAGE, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(ops.foreground_fraction, (IMAGE,), {"threads": 2}).get(60)
    assert_array_equal(found, FRACTION)


@pytest.mark.parametrize(
    ("isa", "expected"), [("baseline", "baseline\n"), ("sse9", "'sse9' is not available")]
)
def test_the_environment_picks_the_instruction_set(isa, expected):
    run = subprocess.run(
        [sys.executable, "-c", "import fastmargin; print(fastmargin.ops.active_isa())"],
        env=os.environ | {"FASTMARGIN_ISA": isa},
        capture_output=True,
        text=True,
    )
    assert expected in run.stdout + run.stderr


@pytest.mark.gpu
def test_kernels_wait_for_the_callers_stream():
    source = torch.tensor(IMAGE, device="cuda")
    image = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        image.copy_(source)
        assert_array_equal(to_numpy(ops.foreground_fraction(image)), FRACTION)


@pytest.mark.gpu
def test_mser_refuses_a_capture_without_spoiling_it():
    gray, graph = torch.zeros((64, 64), dtype=torch.uint8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(InputError, match="CUDA graph"):
            ops.mser(gray)
        gray += 1
    graph.replay()
    assert gray.all()


@pytest.mark.gpu
def test_cupy_arrays_with_negative_strides():
    cupy = pytest.importorskip("cupy")
    flipped = cupy.asarray(IMAGE[::-1, :, ::-1] * np.uint16(257))[::-1, :, ::-1]
    assert_array_equal(to_numpy(ops.foreground_fraction(flipped)), FRACTION)
