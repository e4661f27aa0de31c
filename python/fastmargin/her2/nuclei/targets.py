"""What the network should give for a mask, and the crops that it learns from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from fastmargin.her2.nuclei.levels import survey
from fastmargin.her2.nuclei.masks import Masked
from fastmargin.networks.stardist import Architecture

# A patch is this much larger than a crop. Its side is odd, so that a flip maps the grid to itself.
_SLACK_PX = 33
_GAIN, _SHIFT, _TINT = 0.25, 0.1, 0.1  # each way


def targets_of(labels: NDArray[np.int32], rays: int, grid: int) -> NDArray[np.float16]:
    """Rows × columns × (1 + rays): the depth in the nucleus, from 0 to 1, and the rays' lengths."""
    framed = np.pad(labels, 1)
    targets = np.zeros((*labels[::grid, ::grid].shape, 1 + rays), np.float16)
    targets[..., 0] = _depths(labels)[::grid, ::grid]
    rows, columns = np.nonzero(labels[::grid, ::grid])
    starts = (rows * grid + 1) * framed.shape[1] + columns * grid + 1
    for ray, angle in enumerate(np.arange(rays) * 2 * np.pi / rays, 1):
        targets[rows, columns, ray] = _lengths(framed, starts, np.sin(angle), np.cos(angle))
    return targets


def _depths(labels: NDArray[np.int32]) -> NDArray[np.float32]:
    depths = np.zeros(labels.shape, np.float32)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        around = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in box)
        distance = ndimage.distance_transform_edt(labels[around] == number)
        depths[around] += distance / distance.max()
    return depths


def _lengths(framed: NDArray[np.int32], starts: NDArray[Any], dy: float, dx: float) -> NDArray[Any]:
    """In steps of a pixel, until each has left its nucleus. The frame of zeros stops them all."""
    flat, lengths = framed.ravel(), np.zeros(len(starts))
    going, own, steps = np.arange(len(starts)), flat[starts], 0
    while len(going):
        steps += 1
        inside = flat[starts + (round(steps * dy) * framed.shape[1] + round(steps * dx))] == own
        lengths[going[~inside]] = steps - 1 + 0.5 / max(abs(dy), abs(dx))  # to the pixel's edge
        going, starts, own = going[inside], starts[inside], own[inside]
    return lengths


def patches_of(
    images: Sequence[Masked], crop_px: int, architecture: Architecture
) -> tuple[NDArray[np.float16], NDArray[np.float16]]:
    """Normalised patches that cover the images, and their targets, channels last."""
    side, grid = crop_px + _SLACK_PX, architecture.grid
    pixels, targets = [], []
    for image in images:
        low, high = survey([image.pixels]).levels
        padding = [(0, max(0, side - length)) for length in image.labels.shape]
        whole = np.pad((image.pixels - low) / (high - low), [*padding, (0, 0)], "reflect")
        wanted = targets_of(np.pad(image.labels, padding, "reflect"), architecture.rays, grid)
        tops, lefts = (
            np.linspace(0, (length - side) // grid, -(-(length - _SLACK_PX) // crop_px), dtype=int)
            for length in whole.shape[:2]
        )
        for top in tops:
            for left in lefts:
                pixels.append(whole[top * grid :, left * grid :][:side, :side].astype(np.float16))
                targets.append(wanted[top:, left:][: side // grid + 1, : side // grid + 1])
    return np.stack(pixels), np.stack(targets)


def augmented(pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each patch turned, mirrored and tinted, and moved so that `cropped` takes any part of it."""
    grid, slack = _grid_of(pixels, targets), _SLACK_PX - 1
    images, wanted = [], []
    for image, target in zip(pixels, targets, strict=True):
        image, target = turned(image, target, *torch.randint(2, (3,)).bool().tolist())
        top, left = torch.randint(slack // grid + 1, (2,)).tolist()
        images.append(image.roll((-top * grid, -left * grid), (0, 1)))
        wanted.append(target.roll((-top, -left), (0, 1)))

    def spread(width: float, channels: int) -> Tensor:
        return (torch.rand(len(pixels), 1, 1, channels).to(pixels.device) * 2 - 1) * width

    gain = 1 + spread(_GAIN, 1) + spread(_TINT, 3)
    shift = spread(_SHIFT, 1) + spread(_TINT / 2, 3)
    return (torch.stack(images).float() - 0.5) * gain + 0.5 + shift, torch.stack(wanted)


def turned(
    image: Tensor, target: Tensor, flip_y: bool, flip_x: bool, transpose: bool
) -> tuple[Tensor, Tensor]:
    count = target.shape[2] - 1
    rays = torch.arange(count)
    if flip_y:
        image, target, rays = image.flip(0), target.flip(0), rays[-torch.arange(count)]
    if flip_x:
        image, target, rays = image.flip(1), target.flip(1), rays[count // 2 - torch.arange(count)]
    if transpose:
        image, target = image.transpose(0, 1), target.transpose(0, 1)
        rays = rays[count // 4 - torch.arange(count)]
    return image, target[..., [0, *(rays + 1).tolist()]]


def cropped(pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The top left of each patch, as the network and the loss take it."""
    side = pixels.shape[1] - _SLACK_PX
    cells = side // _grid_of(pixels, targets)
    return (
        pixels[:, :side, :side].permute(0, 3, 1, 2).float(),
        targets[:, :cells, :cells].permute(0, 3, 1, 2).float(),
    )


def _grid_of(pixels: Tensor, targets: Tensor) -> int:
    return (pixels.shape[1] - 1) // (targets.shape[1] - 1)
