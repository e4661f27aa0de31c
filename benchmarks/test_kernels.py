"""Each kernel beside the fastest ways that we know to do its work with a library."""

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from fastmargin import ops
from fastmargin.ops.gather import IMAGENET_MEAN, IMAGENET_STD

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def cells_of(image):
    grid = ops.Grid.of_patches(image.shape[:2])
    boxes = grid.boxes(*np.indices(grid.shape).reshape(2, -1))
    return [np.s_[y : y + height, x : x + width] for y, x, height, width in boxes.tolist()]


def bright(pixels):
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.threshold(gray, 5, 1, cv2.THRESH_BINARY, gray)[1]


def opencv_whole(image, cells):
    mask = bright(image)
    return sum(cv2.countNonZero(mask[cell]) for cell in cells)


def opencv_by_band(image, cells):
    total = 0
    for rows, cols in cells:
        if cols.start == 0:
            mask = bright(image[rows])
        total += cv2.countNonZero(mask[:, cols])
    return total


def opencv_with_overview(image, cells):
    cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA)
    return opencv_by_band(image, cells)


SCANS = {
    "fastmargin": lambda image, _: ops.scan(image, overview_side=None).counts.sum(),
    "fastmargin with the overview": lambda image, _: ops.scan(image).counts.sum(),
    "opencv whole": opencv_whole,
    "opencv by band": opencv_by_band,
    "opencv by band with the overview": opencv_with_overview,
    "opencv by cell": lambda image, cells: sum(cv2.countNonZero(bright(image[c])) for c in cells),
}
SIZES = [(768, 896), (4811, 5203), (12_000, 12_000)]


@pytest.mark.parametrize(("size", "way"), [(s, w) for s in SIZES for w in SCANS], ids=str)
def test_scan(benchmark, slide, size, way):
    image = slide(*size)
    cells = cells_of(image)
    benchmark.group = f"scan {size[1]} × {size[0]}"
    assert benchmark(SCANS[way], image, cells) == opencv_whole(image, cells)


@pytest.mark.parametrize("size", SIZES[1:], ids=str)
def test_only_reading_the_pixels(benchmark, slide, size):
    """The memory's limit."""
    pixels = slide(*size).ravel()
    words = torch.from_numpy(pixels[: len(pixels) // 8 * 8].view(np.int64))
    benchmark.group = f"scan {size[1]} × {size[0]}"
    benchmark(words.sum)


@pytest.mark.parametrize("way", ["fastmargin", "torch"])
def test_gather(benchmark, slide, way):
    image = torch.from_numpy(slide(4811, 5203))
    boxes = [(400 * row, 400 * col, 400, 400) for row in range(8) for col in range(8)]
    mean, std = (torch.tensor(v)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD))

    def with_torch():
        cells = torch.stack([image[y : y + h, x : x + w] for y, x, h, w in boxes])
        small = functional.interpolate(
            cells.permute(0, 3, 1, 2), 224, mode="bilinear", antialias=True
        )
        return ((small / 255 - mean) / std).bfloat16()

    benchmark.group = "gather 64 patches"
    ours = lambda: ops.gather_patches(image, boxes, dtype="bfloat16")  # noqa: E731
    assert len(benchmark(ours if way == "fastmargin" else with_torch)) == 64


@pytest.mark.parametrize("way", ["fastmargin", "torch, approximate"])
def test_region_means(benchmark, way):
    heat = torch.rand(7, 7)

    def with_torch():
        coarse = functional.interpolate(heat[None, None], 240, mode="bilinear")
        return functional.avg_pool2d(coarse, 8)[0, 0]

    benchmark.group = "region means, 12000 × 12000"
    ours = lambda: ops.region_means(heat, (12_000, 12_000))  # noqa: E731
    assert benchmark(ours if way == "fastmargin" else with_torch).shape == (30, 30)


@on_gpu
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
