"""Finding the nuclei of an image of any size."""

import collections
import functools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastmargin.engines.plan import LOW_PRECISIONS
from fastmargin.engines.reference import Reference
from fastmargin.errors import DeviceError, InputError
from fastmargin.her2.nuclei import scale, tiles
from fastmargin.her2.nuclei.candidates import Candidates, Survivors
from fastmargin.her2.nuclei.levels import survey
from fastmargin.her2.nuclei.model import ModelSource, NucleusModel
from fastmargin.her2.nuclei.result import Nuclei, Provenance
from fastmargin.her2.nuclei.settings import MAX_RAY_PX, Detection
from fastmargin.her2.nuclei.tiles import ImageSource, opened
from fastmargin.io.slides import Slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning.provenance import Timings
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.warm import Warm, finite
from fastmargin.networks.stardist_inference import LeanStarDist
from fastmargin.ops.images import ChannelOrder

T = TypeVar("T")

MIN_SIDE_PX = 16
_PROBE_PX = 64
# As in the stardist package: the grid's outermost points propose nothing, and no ray is shorter.
_BORDER_POINTS, _MIN_RAY_PX = 2, 1e-3
_HELD_PIXELS = 2**24  # an image up to this size is decoded once, and a larger one twice


class NucleusDetector(Warm[NucleusModel]):
    """Warm and checked when made, and safe from several threads.

    `model` is as for `NucleusModel.load`, and `settings` are the fields of `Detection`.
    """

    MODEL = NucleusModel
    ANY_SIZE = True

    def __init__(
        self,
        model: ModelSource = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        engine: str = "auto",
        threads: int | None = None,
        cache: bool = True,
        **settings: Any,
    ) -> None:
        (given,) = from_keywords(settings, Detection)
        if engine == "tensorrt" or precision in LOW_PRECISIONS:
            raise DeviceError("nuclei run neither on TensorRT nor in 8 bits; use auto")
        super().__init__(model, device, precision, engine, threads, cache=cache)
        self.probability: float = _either(given.probability, self.model.probability)
        self.overlap: float = _either(given.overlap, self.model.overlap)
        self._tile_px: int = given.tile_px
        self._pixel_um: float | None = given.model_pixel_um or self.model.pixel_size_um
        self._min_stained: float = given.min_stained

    def detect(
        self,
        image: ImageSource,
        *,
        pixel_size_um: float | None = None,
        channels: ChannelChoice | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> Nuclei:
        """In a file, an array of 8 or 16 bits, or an open slide."""
        survivors, started = Survivors(self.overlap), time.perf_counter()
        with opened(image, pixel_size_um, channels, channel_order) as slide:
            zoom, seen, levels, bands = self._read(slide)
            propose = functools.partial(self._propose, seen)
            for row, parts in self._sweep(seen, bands, levels, propose):
                survivors.add(parts, row.stop if row.stop < seen[0] else math.inf)
        pixels, rays, probability = survivors.kept()
        own = self.model.name, self.probability, self.overlap, levels, zoom
        made = Provenance(*own, **self._provenance(slide.source))
        image_facts = slide.height, slide.width, slide.pixel_size_um
        found = (pixels + 0.5) / zoom, rays / zoom, probability
        return Nuclei(*image_facts, made, Timings(time.perf_counter() - started), *found)

    def maps(self, image: ImageSource) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """At each point of the grid, the probability and the rays' lengths. All is in memory."""
        with opened(image) as slide:
            _, seen, levels, bands = self._read(slide)
            rows = self._sweep(seen, bands, levels, lambda output, *_: output.cpu())
            whole = torch.cat([torch.cat(parts, 1) for _, parts in rows])
        grid = self.model.architecture.grid
        whole = whole[: -(-seen[0] // grid), : -(-seen[1] // grid)]
        return whole[..., 0].sigmoid().numpy(), _lengths(whole).numpy()

    def reference(self) -> Reference:
        network = LeanStarDist(self.model.network()).eval()
        return Reference(self.model.name, network, _PROBE_PX, [0] * 3, [1] * 3)

    def _read(
        self, slide: Slide
    ) -> tuple[float, tuple[int, int], tuple[float, float], Iterator[NDArray[Any]]]:
        """The zoom, and then the size, levels and bands of the image as the network sees it."""
        name, size = slide.source or "the image", (slide.height, slide.width)
        is_ours = self.model.training is not None
        zoom = scale.zoom_for(name, slide.pixel_size_um, self._pixel_um, is_ours=is_ours)
        if min(seen := scale.zoomed_size(size, zoom)) < MIN_SIDE_PX:
            raise InputError(
                f"the image has {slide.width} × {slide.height} pixels; nuclei need at least "
                f"{math.ceil(MIN_SIDE_PX / zoom)} each way"
            )
        bands = functools.partial(tiles.rgb_bands, slide, self.threads)
        held = list(bands()) if slide.height * slide.width <= _HELD_PIXELS else []
        levels, stained = survey(held or bands())
        if stained < self._min_stained:
            raise InputError(
                f"{name}: it is black, or has not the colours of H&E, so a count would mislead; "
                "for a model of another stain, pass --min-stained 0 (min_stained=0)"
            )
        again = iter(held) if held else bands()
        return zoom, seen, levels, again if zoom == 1 else scale.zoomed(again, size, zoom)

    def _sweep(
        self,
        size: tuple[int, int],
        bands: Iterator[NDArray[Any]],
        levels: tuple[float, float],
        finish: Callable[[Tensor, int, int], T],
    ) -> Iterator[tuple[tiles.Span, list[T]]]:
        """Each row of tiles. `finish` gets a tile's own outputs, channels last, and its y and x."""
        architecture, workers = self.model.architecture, self.threads
        low, high = levels
        rows, columns = tiles.plan_tiles(size, architecture, self._tile_px, workers)

        def prepare(pixels: Tensor) -> Tensor:
            return pixels.float().sub_(low).div_(high - low)

        def submit(strip: NDArray[Any], row: tiles.Span, column: tiles.Span) -> Future[T]:
            def checked(output: Tensor) -> T:
                return finish(finite(output).permute(1, 2, 0), row.start, column.start)

            tile = tiles.tile_of(strip, row, column)
            return self._runner.submit(tile, prepare, checked, row.margins + column.margins)

        pending: collections.deque[tuple[tiles.Span, list[Future[T]]]] = collections.deque()
        try:
            for row, strip in zip(rows, tiles.strips(bands, rows), strict=True):
                pending.append((row, [submit(strip, row, column) for column in columns]))
                # The workers keep enough to do while the caller takes a row.
                while pending and ((len(pending) - 1) * len(columns) >= workers or row is rows[-1]):
                    yield pending[0][0], [work.result() for work in pending[0][1]]
                    pending.popleft()
        finally:
            for _, works in pending:
                for work in works:
                    work.cancel()

    def _propose(self, size: tuple[int, int], output: Tensor, top: int, left: int) -> Candidates:
        grid, stride = self.model.architecture.grid, self.model.architecture.stride
        probability = output[..., 0].sigmoid()
        likely, border = probability > self.probability, _BORDER_POINTS * grid
        for axis, (start, length) in enumerate(zip((top, left), size, strict=True)):
            at = start + grid * torch.arange(likely.shape[axis], device=likely.device)
            end = min(length, length + -length % stride - border)
            likely &= ((at >= border) & (at < end)).unsqueeze(1 - axis)
        y, x = likely.nonzero().T
        pixels = torch.stack([left + grid * x, top + grid * y], 1).float()
        found = pixels, _lengths(output[y, x]), probability[y, x]
        return Candidates(*(each.cpu().numpy() for each in found))


def detect_nuclei(
    image: ImageSource,
    model: ModelSource = None,
    *,
    pixel_size_um: float | None = None,
    channels: ChannelChoice | None = None,
    channel_order: ChannelOrder = "rgb",
    **options: Any,
) -> Nuclei:
    """For one image. `options` are those of `NucleusDetector`, which is faster for many."""
    with (
        opened(image, pixel_size_um, channels, channel_order) as slide,
        NucleusDetector(model, **options) as made,
    ):
        return made.detect(slide)


def _lengths(output: Tensor) -> Tensor:
    return output[..., 1:].clamp(_MIN_RAY_PX, MAX_RAY_PX)


def _either(given: float | None, default: float) -> float:
    return default if given is None else given
