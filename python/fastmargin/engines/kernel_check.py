"""Checks the kernels' back ends against each other. They share their arithmetic bit for bit."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from fastmargin import ops
from fastmargin.errors import ComputeError
from fastmargin.ops.arrays import Array
from fastmargin.ops.pooling import relu_max_pool
from fastmargin.ops.scanning import Scan

_HOST = torch.device("cpu")


def check_kernels(device: torch.device) -> None:
    _compare(_outputs(device), _outputs(_HOST), f"on {device} differs from the CPU's")


def check_isa(isa: str) -> None:
    """It switches the whole process's instruction set while it runs."""
    before = ops.active_isa()
    try:
        ops.set_isa(isa)
        found = list(_outputs(_HOST))
        ops.set_isa("baseline")
        _compare(found, _outputs(_HOST), f"for {isa} differs from the baseline's")
    finally:
        ops.set_isa(before)


def _compare(
    ours: Iterable[tuple[str, Array]], theirs: Iterable[tuple[str, Array]], fault: str
) -> None:
    for (name, found), (_, expected) in zip(ours, theirs, strict=True):
        if not torch.equal(found.cpu(), expected):
            raise ComputeError(f"self-check failed: the {name} kernel {fault}")


def _outputs(device: torch.device) -> Iterator[tuple[str, Array]]:
    random = np.random.default_rng(0)
    narrow = torch.tensor(random.integers(0, 256, (451, 612, 3), dtype=np.uint8), device=device)
    wide = torch.tensor(random.integers(0, 2**16, (451, 612, 3), dtype=np.uint16), device=device)
    for image in (narrow, narrow[:, 1:], wide):  # word loads, byte loads, 16 bits
        totals = Scan.blank(
            (image.shape[0], image.shape[1]),
            image,
            patch_size=100,
            threshold=120,
            texture_step_px=3,
        )
        totals.add(image)
        yield "texture", totals.texture
        for total in (totals.counts, totals.sums, totals.levels):
            yield "scan", total
        boxes = [(3, 5, 400, 400, 0), (0, 11, 201, 599, 7)]
        yield "gather", ops.gather_patches(image, boxes)
        yield "gather", ops.gather_patches(image, boxes, dtype="float16")

    heat = torch.tensor(random.random((7, 7), np.float32), device=device)
    for output in ops.important_regions(heat, (4321, 5678)):
        yield "region means", output
    maps = torch.tensor(random.standard_normal((2, 13, 14, 16), np.float32), device=device)
    yield "pool", relu_max_pool(maps)
    yield "pool", relu_max_pool(maps.half())
