"""A model on an engine, and slides through it."""

import itertools
import os
import time
from collections.abc import Iterator
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from fastmargin.engines.plan import choose
from fastmargin.engines.reference import Reference
from fastmargin.engines.runner import Runner
from fastmargin.engines.torch_state import default_modes, exact_float32
from fastmargin.errors import ComputeError, InputError
from fastmargin.her2 import bci, network, tiles
from fastmargin.her2.model import Model
from fastmargin.her2.result import Provenance, Result
from fastmargin.io.slides import Slide, open_slide
from fastmargin.networks.backbones import versions
from fastmargin.ops.arrays import Array
from fastmargin.ops.gather import resized_rgb

Source: TypeAlias = str | os.PathLike[str] | Array

_CHUNK = 128  # tiles held at once: a GPU's batch, and several for each core
_PREVIEW_SIDE = 1536


class Scorer:
    """Warm and self-checked when made. Close it, or use it in a `with` block."""

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        device: str = "auto",
        precision: str = "auto",
        engine: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.model = Model.of(model)
        settings, plan = self.model.settings, choose(device, engine, precision)
        trained, scale = network.trained_network(self.model), network.mean_and_std(settings)
        self._head = trained.head
        with default_modes():
            body = Reference(settings.network, trained.features, settings.input_px, *scale)
        try:
            self._runner = Runner(body, plan, threads)
        except ComputeError:  # fine-tuning can leave a network too sensitive for 16 bits
            if precision != "auto" or plan.precision == "fp32":
                raise
            self._runner = Runner(body, choose(str(plan.device), engine, "fp32"), threads)
        self.threads = self._runner.threads

    def score(self, image: Source, *, progress: bool = False, **reading: Any) -> Result:
        """Score an image file or a height × width × 3 array, tile by tile.

        `reading` may hold pixel_size_um, channels and channel_order, as for `open_slide`.
        """
        with open_slide(image, **reading) as slide:
            return self.score_slide(slide, progress=progress)

    def score_slide(self, slide: Slide, *, progress: bool = False) -> Result:
        started = time.perf_counter()
        model, size_um = self.model, bci.pixel_size_um(slide)
        require_like_scale(slide.source or "the image", model, is_known=size_um is not None)
        layout = tiles.lay_tiles(slide, size_um, model.settings)
        tissue = np.zeros(layout.cells.shape)
        probabilities = np.full((*tissue.shape, len(model.classes)), np.nan, np.float32)
        preview: list[tiles.Rgb] = []
        found = self._tiles(slide, layout, preview, progress)
        while chunk := list(itertools.islice(found, _CHUNK)):
            places = [tile.row for tile in chunk], [tile.col for tile in chunk]
            tissue[places] = [tile.tissue for tile in chunk]
            probabilities[places] = self.probabilities(np.stack([tile.pixels for tile in chunk]))

        plan = self._runner.plan
        provenance = Provenance(
            source=slide.source,
            pixel_size_um=size_um,
            has_unwritten_space=slide.has_unwritten_space,
            model=model.fingerprint,
            synthetic=model.training.synthetic,
            scale_known=model.training.scale_known,
            settings=model.settings,
            device=str(plan.device),
            engine=plan.engine,
            precision=plan.precision,
            threads=self.threads,
            versions=versions(),
        )
        picture, seconds = np.vstack(preview), time.perf_counter() - started
        return Result(model.classes, layout, tissue, probabilities, picture, provenance, seconds)

    def probabilities(self, pixels: tiles.Rgb) -> NDArray[np.float32]:
        """N × classes, for N × input_px × input_px × 3 of uint8 RGB. It looks for no tissue."""
        if pixels.dtype != np.uint8:
            raise InputError(f"tiles must be uint8, not {pixels.dtype}")
        features = self._runner(pixels, lambda x: network.normalize(x, self.model.settings))
        # The head stays in full precision, where a close call is decided.
        with torch.no_grad(), torch.autocast("cpu", enabled=False), exact_float32["cpu"]():
            logits = self._head(torch.from_numpy(features))
        if not logits.isfinite().all():
            raise ComputeError("the network's output is not finite; try precision fp32")
        return np.asarray(logits.softmax(1).numpy())

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _tiles(
        self, slide: Slide, layout: tiles.Layout, preview: list[tiles.Rgb], progress: bool
    ) -> Iterator[tiles.Tile]:
        """As the slide goes by, its every so-manyth pixel is added to the preview."""
        step = -(-max(slide.height, slide.width) // _PREVIEW_SIDE)
        order, threads, settings = slide.channel_order, self.threads, self.model.settings
        tissue = brown = 0.0
        rows, count = tiles.strips(slide, layout, threads), layout.cells.shape[0]
        for row, strip in tqdm(rows, "scoring", count, False, disable=None if progress else True):
            first = -(-int(layout.cells.y_edges[row]) // step) * step
            if len(sample := strip[first - layout.rows(row).start :: step, ::step]):
                preview.append(resized_rgb(sample, sample.shape[:2], order, threads))
            for tile in tiles.tiles_of(strip, row, layout, settings, order, threads):
                tissue, brown = tissue + tile.tissue, brown + tile.brown
                if tile.tissue >= settings.min_tissue:
                    yield tile
        tiles.require_h_and_e(slide.source or "the image", tissue, brown)


def require_like_scale(name: object, model: Model, *, is_known: bool) -> None:
    """The pixel size must be known for both the image and the model's training, or for neither."""
    if model.training.scale_known and not is_known:
        raise InputError(
            f"{name}: its pixel size is unknown, and a tile must cover "
            f"{model.settings.tile_um:.0f} µm; pass --pixel-size-um (pixel_size_um=)"
        )
    if is_known and not model.training.scale_known:
        raise InputError(
            f"{name}: it has a pixel size, but the model's training images had none, so the "
            "magnifications cannot be matched; train with --pixel-size-um (pixel_size_um=)"
        )


def score(
    image: Source,
    model: Model | str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    **reading: Any,
) -> Result:
    """One image. For several, keep a `Scorer`."""
    with Scorer(model, device, precision, engine, threads) as scorer:
        return scorer.score(image, **reading)
