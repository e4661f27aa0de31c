"""A model on an engine, and slides through it."""

import dataclasses
import itertools
import os
import time
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from torch import Tensor

from fastmargin.engines.reference import Reference
from fastmargin.errors import InputError
from fastmargin.her2 import bci, network, tiles
from fastmargin.her2.model import Model
from fastmargin.her2.result import Provenance, Result
from fastmargin.io.slides import Slide, open_slide
from fastmargin.learning.checkpoints import with_weights
from fastmargin.learning.progress import bar
from fastmargin.learning.provenance import Timings
from fastmargin.learning.warm import WarmClassifier
from fastmargin.ops.arrays import Array
from fastmargin.ops.gather import resized_rgb

Source: TypeAlias = str | os.PathLike[str] | Array

_CHUNK = 128  # tiles held at once: a GPU's batch, and several for each core
_PREVIEW_SIDE = 1536


class Scorer(WarmClassifier[Model]):
    """Warm and self-checked when made. Close it, or use it in a `with` block."""

    MODEL = Model

    def score(self, image: Source, *, progress: bool | None = None, **reading: Any) -> Result:
        """Score an image file or a height × width × 3 array, tile by tile.

        `reading` may hold pixel_size_um, channels and channel_order, as for `open_slide`.
        """
        with open_slide(image, **reading) as slide:
            return self.score_slide(slide, progress=progress)

    def score_slide(self, slide: Slide, *, progress: bool | None = None) -> Result:
        started = time.perf_counter()
        result = self._scored(slide, progress, exact=False)
        if self._is_close(result):
            result = self._scored(slide, progress, exact=True)
        return dataclasses.replace(result, timings=Timings(time.perf_counter() - started))

    def probabilities(self, pixels: tiles.Rgb) -> NDArray[np.float32]:
        """N × classes, for N × input_px × input_px × 3 of uint8 RGB. It looks for no tissue."""
        if pixels.dtype != np.uint8:
            raise InputError(f"tiles must be uint8, not {pixels.dtype}")
        return self._probabilities(pixels)[0]

    def network_input(self, inputs: Tensor) -> Tensor:
        return network.on_scale(inputs, self._runner.engine.mean, self._runner.engine.std)

    def reference(self) -> Reference:
        settings, trained = self.model.settings, network.trained_network(self.model)
        scale = network.mean_and_std(settings)
        return Reference(settings.network, trained.features, settings.input_px, *scale)

    def _warm_up(self) -> None:
        super()._warm_up()
        model, (width,) = self.model, self._runner.engine.output_shape
        with torch.device("meta"):
            head = network.new_head(width, model.settings, len(model.classes))
        self._dense = with_weights(head, model.weights, model.settings.network, "head.")

    def _head(self, features: Tensor) -> Tensor:
        logits: Tensor = self._dense(features)
        return logits

    def _is_close(self, result: Result) -> bool:
        """Whether rounding could have chosen the mean's likeliest class, though no tile's."""
        if not self.slack or result.rechecked == result.scored.sum():
            return False
        odds = logit(result.tile_probabilities)
        least, most = (result.mean_of(expit(odds + way * self.slack)) for way in (-1, 1))
        lead = str(result.most_probable)
        return any(most[name] >= least[lead] for name in result.classes if name != lead)

    def _scored(self, slide: Slide, progress: bool | None, *, exact: bool) -> Result:
        model, size_um = self.model, bci.pixel_size_um(slide)
        require_like_scale(slide.source or "the image", model, is_known=size_um is not None)
        layout = tiles.lay_tiles(slide, size_um, model.settings)
        tissue = np.zeros(layout.cells.shape)
        probabilities = np.full((*tissue.shape, len(model.classes)), np.nan, np.float32)
        preview: list[tiles.Rgb] = []
        found, rechecked = self._tiles(slide, layout, preview, progress), 0
        while chunk := list(itertools.islice(found, _CHUNK)):
            places = [tile.row for tile in chunk], [tile.col for tile in chunk]
            tissue[places] = [tile.tissue for tile in chunk]
            pixels = np.stack([tile.pixels for tile in chunk])
            probabilities[places], again = self._probabilities(pixels, exact=exact)
            rechecked += again

        provenance = Provenance(
            pixel_size_um=size_um,
            has_unwritten_space=slide.has_unwritten_space,
            synthetic=model.training.synthetic,
            scale_known=model.training.scale_known,
            settings=model.settings,
            **self._provenance(slide.source),
        )
        rest = np.vstack(preview), rechecked, provenance, Timings(0)
        return Result(model.classes, layout, tissue, probabilities, *rest)

    def _tiles(
        self, slide: Slide, layout: tiles.Layout, preview: list[tiles.Rgb], progress: bool | None
    ) -> Iterator[tiles.Tile]:
        """As the slide goes by, its every so-manyth pixel is added to the preview."""
        step = -(-max(slide.height, slide.width) // _PREVIEW_SIDE)
        order, threads, settings = slide.channel_order, self.threads, self.model.settings
        stains = np.zeros(3)
        rows, count = tiles.strips(slide, layout, threads), layout.cells.shape[0]
        for row, strip in bar(rows, "scoring", progress, total=count, leave=False):
            first = -(-int(layout.cells.y_edges[row]) // step) * step
            if len(sample := strip[first - layout.rows(row).start :: step, ::step]):
                preview.append(resized_rgb(sample, sample.shape[:2], order, threads))
            for tile in tiles.tiles_of(strip, row, layout, settings, order, threads):
                stains += tile.stains
                if tile.tissue >= settings.min_tissue:
                    yield tile
        tiles.require_h_and_e(slide.source or "the image", *stains)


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
