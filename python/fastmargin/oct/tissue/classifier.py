"""A model on an engine, and volumes through it."""

import os
import time
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fastmargin.engines.plan import choose
from fastmargin.engines.reference import Reference
from fastmargin.engines.runner import Runner
from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import ComputeError
from fastmargin.learning.settings import from_keywords
from fastmargin.networks.backbones import versions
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


class Classifier:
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
        with default_modes():
            body = network.trained_network(self.model)
            # The last layer stays in full precision, where a close call is decided.
            self._weight, self._bias = body.fc.weight.numpy(), body.fc.bias.numpy()
            body.reset_classifier(0)
            count = network.channel_count(settings)
            reference = Reference(
                settings.network, body, settings.input_px, [0] * count, [1] * count
            )
        self._runner = Runner(reference, plan, threads)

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
            view = scan.view((settings.depth_um,), self._runner.threads, progress)
        viewed = time.perf_counter()
        found = self._map(view, scan.grid)
        plan = self._runner.plan
        provenance = Provenance(
            source=scan.path,
            model=model.fingerprint,
            synthetic=model.training.synthetic,
            settings=settings,
            scanner=scan.scanner,
            noise_db=view.provenance["noise_db"],
            device=str(plan.device),
            engine=plan.engine,
            precision=plan.precision,
            threads=self._runner.threads,
            versions=versions(),
        )
        timings = Timings(viewed - started, time.perf_counter() - viewed)
        return Result(found, view.oct_db[0], view.attenuation[0], provenance, timings)

    def probabilities(self, pixels: NDArray[np.float16]) -> NDArray[np.float32]:
        """N × CLASSES, for N × 2 × px × px of dB and the root of attenuation. It has no guard."""
        features = self._runner(pixels[:, CHANNELS[self.model.settings.inputs]], self._prepare)
        logits = np.einsum("nf,cf->nc", features, self._weight) + self._bias  # starts no BLAS pool
        if not np.isfinite(logits).all():
            raise ComputeError("the network's output is not finite; try precision fp32")
        odds: NDArray[np.float32] = np.exp(logits - logits.max(1, keepdims=True))
        odds /= odds.sum(1, keepdims=True)
        return odds

    def unlike_training(self, pixels: NDArray[np.float16]) -> NDArray[np.bool_]:
        """Of one volume's sub-images, where clipping would leave the network no texture."""
        sample = pixels[:, CHANNELS[self.model.settings.inputs], ::4, ::4].astype(np.float32)
        ends = self.model.normalization
        low, high = np.array([ends.low, ends.high], np.float32)[..., None, None]
        clipped = ((sample < low) | (sample > high)).sum((2, 3))
        blank, known = (sample <= low).sum((2, 3)), np.isfinite(sample).sum((2, 3))
        unlike = ((clipped > _MAX_CLIPPED * known) | (blank > _MAX_BLANK * known)).any(1)
        return np.asarray(unlike | (unlike.sum() > _MAX_UNLIKE * len(unlike)))

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _prepare(self, pixels: Tensor) -> Tensor:
        images = network.network_input(
            pixels, self.model.normalization, self.model.settings.input_px
        )
        return images.permute(0, 2, 3, 1)

    def _map(self, view: EnFace, grid: sub_images.Grid) -> SubImageMap:
        settings = self.model.settings
        px = sub_images.stored_px(self.model.scanner.voxel_um, settings)
        cut = sub_images.cut(view, grid, px, settings)
        pixels = cut.pixels[:, 0]
        usable, unlike = cut.obstacle == "", np.zeros(len(pixels), bool)
        unlike[usable] = self.unlike_training(pixels[usable])
        obstacle = np.where(unlike, "unlike_training", cut.obstacle)
        clear, empty = obstacle == "", obstacle == "background"

        probabilities = np.full((len(pixels), len(CLASSES)), np.nan, np.float32)
        probabilities[clear] = self.probabilities(pixels[clear])
        likeliest = np.array(CLASSES)[probabilities.argmax(1)]
        label = np.select([clear, empty], [likeliest, obstacle], "indeterminate")
        reason = np.where(empty, "", obstacle)
        columns: tuple[Any, ...]
        columns = label, reason, probabilities, cut.tissue, cut.valid_fits, *grid.boxes.T
        return SubImageMap(*(each.reshape(*grid.counts, *each.shape[1:]) for each in columns))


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
