"""Each kernel beside the fastest ways that we know to do its work with a library."""

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks import c_library
from fastmargin import ops
from fastmargin.oct.phantoms import layers, speckled_volume
from fastmargin.ops.attenuation import Rule, Wanted, fit_rows
from fastmargin.ops.gather import IMAGENET_MEAN, IMAGENET_STD

pytestmark = pytest.mark.benchmark(max_time=0.3)


def cells_of(image):
    grid = ops.Grid.of_patches(image.shape[:2])
    boxes = grid.boxes(*np.indices(grid.shape).reshape(2, -1))
    return [np.s_[y : y + height, x : x + width] for y, x, height, width in boxes.tolist()]


def bright(pixels, conversion=cv2.COLOR_RGB2GRAY):
    gray = cv2.cvtColor(pixels, conversion)
    level = 5 if gray.dtype == np.uint8 else 5.5 * 257
    return cv2.threshold(gray, level, 1, cv2.THRESH_BINARY, gray)[1]


def opencv_whole(image, cells, conversion=cv2.COLOR_RGB2GRAY):
    mask = bright(image, conversion)
    return [cv2.countNonZero(mask[cell]) for cell in cells]


def opencv_by_band(image, cells, conversion=cv2.COLOR_RGB2GRAY):
    counts = []
    for rows, cols in cells:
        if cols.start == 0:
            mask = bright(image[rows], conversion)
        counts.append(cv2.countNonZero(mask[:, cols]))
    return counts


def opencv_with_overview(image, cells):
    cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA)
    return opencv_by_band(image, cells)


SCANS = {
    "fastmargin": lambda image, _: ops.foreground_fraction(image),
    "fastmargin with the overview": lambda image, _: ops.scan(image).counts,
    "opencv whole": opencv_whole,
    "opencv by band": opencv_by_band,
    "opencv by band with the overview": opencv_with_overview,
    "opencv by cell": lambda image, cells: [cv2.countNonZero(bright(image[c])) for c in cells],
}
SIZES = [(256, 256), (768, 896), (4811, 5203), (12_000, 12_000)]


@pytest.mark.parametrize("way", [*SCANS, "fastmargin in C"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_scan(benchmark, slide, size, way):
    image = slide(*size)
    cells = cells_of(image)
    benchmark.group = f"scan {size[1]} × {size[0]}"
    if way == "fastmargin in C":
        call, counts = c_library.scan(image)
        benchmark(call)
    else:
        counts = benchmark(SCANS[way], image, cells)
    if way == "fastmargin":
        counts = np.rint(counts * ops.Grid.of_patches(size).areas)
    assert np.ravel(counts).tolist() == opencv_whole(image, cells)


# How the pixels are stored, the view of them that we take, and what OpenCV must first make of them.
LAYOUTS = {
    "uint16": (lambda a: a * np.uint16(257), np.asarray, np.asarray),
    "bgr": (lambda a: a[..., ::-1].copy(), lambda a: a[..., ::-1], np.asarray),
    "rgba": (lambda a: cv2.cvtColor(a, cv2.COLOR_RGB2RGBA), lambda a: a[..., :3], np.asarray),
    "planar": (lambda a: a.transpose(2, 0, 1).copy(), lambda a: a.transpose(1, 2, 0), cv2.merge),
    "mirrored": (lambda a: a[:, ::-1].copy(), lambda a: a[:, ::-1], lambda a: cv2.flip(a, 1)),
    "fortran": (np.asfortranarray, np.asarray, lambda a: cv2.transpose(cv2.merge(a.T))),
    "torch": (torch.tensor, lambda a: a, torch.Tensor.numpy),
}


@pytest.mark.parametrize("way", ["fastmargin", "opencv whole", "opencv by band"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", SIZES[1:3], ids=str)
def test_scan_of_other_layouts(benchmark, slide, size, layout, way):
    store, view, convert = LAYOUTS[layout]
    stored, cells = store(slide(*size)), cells_of(slide(*size))
    benchmark.group = f"scan {size[1]} × {size[0]}, {layout}"
    if way == "fastmargin":
        counts = np.asarray(benchmark(ops.foreground_fraction, view(stored)))
        counts = counts * ops.Grid.of_patches(size).areas
    else:
        conversion = cv2.COLOR_BGR2GRAY if layout == "bgr" else cv2.COLOR_RGB2GRAY
        counts = benchmark(lambda: SCANS[way](convert(stored), cells, conversion))
    assert np.ravel(counts) == pytest.approx(opencv_whole(slide(*size), cells), abs=200)


@pytest.mark.parametrize("size", SIZES[2:], ids=str)
def test_only_reading_the_pixels(benchmark, slide, size):
    """The memory's limit."""
    pixels = slide(*size).ravel()
    words = torch.from_numpy(pixels[: len(pixels) // 8 * 8].view(np.int64))
    benchmark.group = f"scan {size[1]} × {size[0]}"
    benchmark(words.sum)


@pytest.mark.parametrize("way", ["fastmargin", "fastmargin in C", "torch"])
@pytest.mark.parametrize("count", [1, 64])
def test_gather(benchmark, slide, count, way):
    image = torch.from_numpy(slide(4811, 5203))
    boxes = [(400 * row, 400 * col, 400, 400) for row in range(8) for col in range(8)][:count]
    mean, std = (torch.tensor(v)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD))

    def with_torch():
        cells = torch.stack([image[y : y + h, x : x + w] for y, x, h, w in boxes])
        small = functional.interpolate(
            cells.permute(0, 3, 1, 2), 224, mode="bilinear", antialias=True
        )
        return ((small / 255 - mean) / std).bfloat16()

    benchmark.group = f"gather {count} of 400 × 400"
    if way == "fastmargin in C":
        call, patches = c_library.gather(image.numpy(), boxes)
        benchmark(call)
    else:
        ours = lambda: ops.gather_patches(image, boxes, dtype="bfloat16")  # noqa: E731
        patches = benchmark(ours if way == "fastmargin" else with_torch)
    assert len(patches) == count


@pytest.mark.parametrize("way", ["fastmargin", "fastmargin in C"])
def test_the_attenuation_kernel(benchmark, way):
    """Without measuring the noise floor. test_oct.py has the peers."""
    volume, voxel_um = speckled_volume(layers((4, 256, 1000), [(60, 3)])), (20, 20, 3.5)
    benchmark.group = "the attenuation kernel, 1 Mvoxel, fixed"
    if way == "fastmargin in C":
        call, (_, mu) = c_library.attenuation(volume, voxel_um)
        benchmark(call)
    else:
        mu = benchmark(fit_rows, volume, Rule(voxel_um, method="fixed"), Wanted(mu=True)).mu
    assert np.median(mu[..., 150]) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("way", ["fastmargin", "torch, approximate"])
def test_region_means(benchmark, way):
    heat = torch.rand(7, 7)

    def with_torch():
        coarse = functional.interpolate(heat[None, None], 240, mode="bilinear")
        return functional.avg_pool2d(coarse, 8)[0, 0]

    benchmark.group = "region means, 12000 × 12000"
    ours = lambda: ops.region_means(heat, (12_000, 12_000))  # noqa: E731
    assert benchmark(ours if way == "fastmargin" else with_torch).shape == (30, 30)


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["scan", "gather 560 patches", "copy"])
def test_on_the_gpu(benchmark, slide, way):
    image = torch.from_numpy(slide(12_000, 12_000)).cuda()
    boxes = [(400 * (n // 30), 400 * (n % 30), 400, 400) for n in range(560)]
    out = torch.empty(560, 224, 224, 4, dtype=torch.float16, device="cuda")
    run = {
        "scan": lambda: ops.scan(image),
        "gather 560 patches": lambda: ops.gather_patches(image, boxes, out=out),
        "copy": image.clone,
    }[way]
    benchmark.group = "kernels on the GPU, 12000 × 12000"
    benchmark(lambda: (run(), torch.cuda.synchronize()))
