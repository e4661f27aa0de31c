"""PNG, streamed by libvips."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyvips

from fastmargin.io.slides.channels import pick_channels
from fastmargin.io.slides.formats import vips
from fastmargin.io.slides.raster import Picks, Raster, Rows


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    def rows(picks: Picks, edges: Sequence[int], threads: int) -> Rows:
        image = vips.load(path, "pngload_source")
        region = pyvips.Region.new(image)  # decodes on the calling thread
        for top, bottom in itertools.pairwise(edges):
            data = region.fetch(0, top, image.width, bottom - top)
            pixels = np.frombuffer(data, vips.dtype_of(image))
            yield pick_channels(pixels.reshape(bottom - top, image.width, -1), picks)

    yield vips.describe(vips.load(path, "pngload_source"), rows)
