"""JPEG files decoded on the GPU, by nvJPEG through torchvision.

nvJPEG may fill in what a damaged file lacks. So the CPU's strict decoder reads the same bytes
beside it, at an eighth of the size, and the GPU's pixels are used only if the two pictures agree.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastmargin import ops
from fastmargin.io.slides.base import Slide
from fastmargin.io.slides.codecs import decode_jpeg
from fastmargin.ops.arrays import Array, to_numpy

logger = logging.getLogger(__name__)

# Pixels. A smaller file is decoded as soon on the CPU; a larger takes over 2 GiB of the GPU.
LEAST_PIXELS, MOST_PIXELS = 4_000_000, 700_000_000
_BLOCK = 8
_MOST_SIDE, _LEAST_BLOCKS = 224, 8  # of the pictures compared, and in each of their pixels' sides
_TOLERANCE = 6  # of 255; a block's mean differs where its pixels were clipped


def decode(
    slide: Slide,
    device: torch.device,
    alone: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Tensor | None:
    """The upright RGB image. None leaves the file, and any refusal of it, to the CPU's reader.

    All the work on the device is done inside `alone()`.
    """
    if not LEAST_PIXELS <= slide.height * slide.width <= MOST_PIXELS:
        return None
    if (stored := slide.stored_jpeg()) is None:
        return None
    with ThreadPoolExecutor(1) as beside:
        checking = beside.submit(decode_jpeg, stored.data, 3, eighth=True)
        try:
            with alone():
                image = _nvjpeg(stored.data, device).permute(1, 2, 0)
                height, width, _ = image.shape
                blocks = height // _BLOCK, width // _BLOCK
                side = min(_MOST_SIDE, max(1, min(blocks) // _LEAST_BLOCKS))
                seen = _summary(image, (_BLOCK * blocks[0], _BLOCK * blocks[1]), side)
                image = _upright(image, *(stored.turn or (False, 1, 1)))
            small = checking.result()
        except (RuntimeError, ValueError) as error:
            logger.debug("leaving a JPEG file to the CPU: %s", error)
            return None

    same_size = small.shape[:2] == (-(-height // _BLOCK), -(-width // _BLOCK))
    if not (same_size and np.abs(seen - _summary(small, blocks, side)).max() <= _TOLERANCE):
        logger.debug("leaving a JPEG file to the CPU: nvJPEG's picture differs")
        return None
    return image


def _upright(image: Tensor, transpose: bool, *steps: int) -> Tensor:
    image = image.transpose(0, 1) if transpose else image
    flipped = [axis for axis, step in enumerate(steps) if step < 0]
    return image.flip(flipped) if flipped else image


def _nvjpeg(data: bytes, device: torch.device) -> Tensor:
    from torchvision import io

    if not hasattr(io, "decode_jpeg"):  # deprecated in 0.29
        raise RuntimeError("this torchvision has no JPEG decoder")
    encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    planes: Tensor = io.decode_jpeg(encoded, io.ImageReadMode.RGB, device)
    return planes


def _summary(image: Array, size: tuple[int, int], side: int) -> NDArray[np.float32]:
    box, levels = [(0, 0, *size)], (1 / 255,) * 3
    return to_numpy(ops.gather_patches(image, box, side, mean=(0, 0, 0), std=levels, threads=1))
