"""A model on an engine, and volumes through it."""

import os
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from fastmargin.engines.reference import Reference
from fastmargin.errors import InputError
from fastmargin.learning.checkpoints import with_weights
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.warm import WarmClassifier
from fastmargin.oct.enface import EnFace
from fastmargin.oct.scans import Source
from fastmargin.oct.tissue import network, sub_images
from fastmargin.oct.tissue.model import Model
from fastmargin.oct.tissue.reading import Reading, open_scan
from fastmargin.oct.tissue.result import Provenance, Result, SubImageMap, Timings
from fastmargin.oct.tissue.settings import CHANNELS, CLASSES

_MAX_CLIPPED = 0.5  # of a channel's values, beyond which a sub-image is unlike the training set
_MAX_BLANK = 0.9  # likewise, of those at the low end itself, where a negative fit is put
_MAX_UNLIKE = 0.25  # of a volume's sub-images, beyond which the others are not trusted either


class Classifier(WarmClassifier[Model]):
    """Warm and self-checked when made. Close it, or use it in a `with` block."""

    MODEL = Model

    def classify(self, volume: Source, *, progress: bool | None = None, **reading: Any) -> Result:
        """The class of each sub-image of a path, an open volume or a (y, x, z) array.

        `reading` may hold voxel_um, scale, axes, dataset, calibration and noise_db. A volume of
        another spacing or calibration than the model's is refused before it is read.
        """
        started = time.perf_counter()
        model, settings = self.model, self.model.settings
        (how,) = from_keywords(reading, Reading)
        with open_scan(volume, how, settings) as scan:
            scan.scanner.require_like(model.scanner, settings, "the model's volumes")
            view = scan.view((settings.depth_um,), self.threads, progress)
        viewed = time.perf_counter()
        found, rechecked = self._map(view, scan.grid)
        provenance = Provenance(
            synthetic=model.training.synthetic,
            settings=settings,
            scanner=scan.scanner,
            noise_db=view.provenance["noise_db"],
            **self._provenance(scan.path),
        )
        ended = time.perf_counter()
        timings = Timings(viewed - started, ended - viewed, ended - started)
        return Result(found, view.oct_db[0], view.attenuation[0], rechecked, provenance, timings)

    def probabilities(self, pixels: NDArray[np.float16]) -> NDArray[np.float32]:
        """N × CLASSES, for N × 2 × px × px of dB and the root of attenuation."""
        if np.ndim(pixels) != 4 or pixels.shape[1] != 2:
            raise InputError(f"sub-images must be N × 2 × px × px, not {np.shape(pixels)}")
        if not np.isfinite(pixels[:, 0]).any((1, 2)).all():
            raise InputError("a sub-image has no value that is finite")
        return self._probabilities(pixels)[0]

    def unlike_training(self, pixels: NDArray[np.float16]) -> NDArray[np.bool_]:
        """Of one volume's sub-images, where clipping would leave the network no texture."""
        sample = pixels[:, CHANNELS[self.model.settings.inputs], ::4, ::4].astype(np.float32)
        ends = self.model.normalization
        low, high = np.array([ends.low, ends.high], np.float32)[..., None, None]
        clipped = ((sample < low) | (sample > high)).sum((2, 3))
        blank, known = (sample <= low).sum((2, 3)), np.isfinite(sample).sum((2, 3))
        unlike = ((clipped > _MAX_CLIPPED * known) | (blank > _MAX_BLANK * known)).any(1)
        return np.asarray(unlike | (unlike.sum() > _MAX_UNLIKE * len(unlike)))

    def network_input(self, inputs: Tensor) -> Tensor:
        settings = self.model.settings
        seen = inputs[:, CHANNELS[settings.inputs]]
        images = network.network_input(seen, self.model.normalization, settings.input_px)
        return images.permute(0, 2, 3, 1)

    def reference(self) -> Reference:
        settings, body = self.model.settings, network.trained_network(self.model)
        body.reset_classifier(0)
        count = network.channel_count(settings)
        return Reference(settings.network, body, settings.input_px, [0] * count, [1] * count)

    def _warm_up(self) -> None:
        super()._warm_up()
        last = nn.Linear(self._runner.engine.output_shape[0], len(CLASSES), device="meta")
        self._last = with_weights(last, self.model.weights, self.model.settings.network, "fc.")

    def _head(self, features: Tensor) -> Tensor:
        return self._last.forward(features)

    def _map(self, view: EnFace, grid: sub_images.Grid) -> tuple[SubImageMap, int]:
        settings = self.model.settings
        px = sub_images.stored_px(self.model.scanner.voxel_um, settings)
        cut = sub_images.cut(view, grid, px, settings)
        pixels = cut.pixels[:, 0]
        usable, unlike = cut.obstacle == "", np.zeros(len(pixels), bool)
        unlike[usable] = self.unlike_training(pixels[usable])
        obstacle = np.where(unlike, "unlike_training", cut.obstacle)
        clear, empty = obstacle == "", obstacle == "background"

        probabilities = np.full((len(pixels), len(CLASSES)), np.nan, np.float32)
        probabilities[clear], rechecked = self._probabilities(pixels[clear])
        likeliest = np.array(CLASSES)[probabilities.argmax(1)]
        label = np.select([clear, empty], [likeliest, obstacle], "indeterminate")
        reason = np.where(empty, "", obstacle)
        columns: tuple[Any, ...]
        columns = label, reason, probabilities, cut.tissue, cut.valid_fits, *grid.boxes.T
        shaped = (each.reshape(*grid.counts, *each.shape[1:]) for each in columns)
        return SubImageMap(*shaped), rechecked


def classify(
    volume: Source,
    model: Model | str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> Result:
    """`Classifier.classify`, once. For several volumes, keep a `Classifier`."""
    with Classifier(model, device, precision, engine, threads) as classifier:
        return classifier.classify(volume, **options)
