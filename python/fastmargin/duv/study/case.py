"""One image of a cohort, in a form that can travel to another process."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from fastmargin import ops
from fastmargin.duv import pipeline
from fastmargin.duv.settings import Settings
from fastmargin.errors import InputError
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice


@dataclass(frozen=True)
class Case:
    source: str  # an absolute path
    source_version: tuple[int, int] | None
    sha256: str
    channels: tuple[int | None, ...] | None
    height: int
    width: int
    pixel_size_um: float | None
    ready_cut: bool = False  # the image is one patch

    @classmethod
    def of(cls, slide: Slide, sha256: str, channels: ChannelChoice | None) -> Self:
        path = os.path.abspath(str(slide.source))  # noqa: PTH100 (resolving would rename links)
        size = slide.height, slide.width, slide.pixel_size_um
        return cls(path, slide.source_version, sha256, slide.channels if channels else None, *size)

    def lay_grid(self, settings: Settings) -> tuple[ops.Grid, int]:
        if self.ready_cut:
            return ops.Grid.of_shape((self.height, self.width), (1, 1)), settings.patch_size
        return pipeline.lay_grid(self, settings)

    @contextlib.contextmanager
    def open(self, settings: Settings) -> Iterator[tuple[Slide, ops.Grid, int]]:
        """The slide, its grid and its patch size. A ready-cut patch is brought to that size."""
        with open_slide(
            self.source, channels=self.channels, pixel_size_um=self.pixel_size_um
        ) as slide:
            if not _same(slide.source_version, self.source_version):
                raise InputError(f"{self.source}: it has changed since the cohort was read")
            side = settings.patch_size
            if self.ready_cut and (self.height, self.width) != (side, side):
                yield _resized(slide, side), ops.Grid.of_patches((side, side), side), side
            else:
                yield slide, *self.lay_grid(settings)


def _same(first: tuple[int, int] | None, second: tuple[int, int] | None) -> bool:
    """To the second, since machines that share a disk may see finer times differently."""
    return not (first and second) or (first[0] == second[0] and abs(first[1] - second[1]) < 1e9)


def _resized(slide: Slide, side: int) -> Slide:
    (band,) = slide.bands([0, slide.height], 1)
    planes = torch.from_numpy(band.pixels.astype(np.float32)).permute(2, 0, 1)[None]
    planes = torch.nn.functional.interpolate(planes, (side, side), mode="bilinear", antialias=True)
    pixels = planes[0].permute(1, 2, 0).round().numpy().astype(band.pixels.dtype)
    return open_slide(pixels, channel_order=slide.channel_order)
