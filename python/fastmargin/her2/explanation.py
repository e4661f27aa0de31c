"""Where in a tile each layer finds the evidence for a score, and the nuclei that lie there."""

import dataclasses
import difflib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from fastmargin.engines.torch_state import exact_float32
from fastmargin.errors import InputError
from fastmargin.her2 import network
from fastmargin.her2.model import Model
from fastmargin.her2.result import Result
from fastmargin.her2.scorer import Scorer, Source
from fastmargin.her2.settings import Explaining
from fastmargin.her2.tiles import Rgb, strips
from fastmargin.io.plain import document
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.spellings import Spellings
from fastmargin.learning.settings import from_keywords
from fastmargin.networks.grad_cam import grad_cam
from fastmargin.ops.arrays import whole_number
from fastmargin.ops.gather import resized_rgb

if TYPE_CHECKING:
    from fastmargin.her2.nuclei import Nuclei, NucleusDetector

# Keras's block1_conv1, block5_sepconv1_act, block10_sepconv1_act and block14_sepconv2_act.
PAPER_LAYERS = ("conv1", "block4.rep.0", "block9.rep.0", "act4")


@dataclass(frozen=True, eq=False, repr=False)
class ExplainedTile:
    row: int
    col: int
    y: int
    x: int
    target: str  # the class that the maps explain
    probability: float  # of that class
    pixels: Rgb  # at the slide's resolution
    maps: dict[str, NDArray[np.float32]]  # by layer: input_px a side, 0 to 1; all 0 where flat
    region: NDArray[np.bool_]  # where the last layer's map reaches the threshold
    nuclei: "Nuclei | None"  # in the tile's own pixels

    @property
    def in_region(self) -> NDArray[np.bool_]:
        """For each nucleus, whether its centre is."""
        return np.zeros(0, bool) if self.nuclei is None else self.nuclei.inside(self.region)

    def nuclei_on_slide(self, size: tuple[int, int]) -> "Nuclei | None":
        """In the pixels of the whole slide, which has this height and width."""
        if self.nuclei is None:
            return None
        origins = self.nuclei.origins + np.array([self.x, self.y], np.float32)
        return dataclasses.replace(self.nuclei, height=size[0], width=size[1], origins=origins)

    @property
    def flat_layers(self) -> list[str]:
        return [name for name, heat in self.maps.items() if not heat.any()]

    def nuclei_by_region(self) -> dict[str, dict[str, Any]] | None:
        """The summaries of the nuclei inside and outside, with densities over those areas."""
        if self.nuclei is None:
            return None
        inside, share, summaries = self.in_region, float(self.region.mean()), {}
        for name, own, area in (("inside", inside, share), ("outside", ~inside, 1 - share)):
            summary = self.nuclei.select(own).summary()
            for key in ("density_per_mm2", "area_fraction"):
                summary[key] = summary[key] / area if area and summary[key] is not None else None
            summaries[name] = summary
        return summaries

    def to_dict(self) -> dict[str, Any]:
        names = ("row", "col", "y", "x", "target", "probability", "flat_layers")
        return {
            **{name: getattr(self, name) for name in names},
            "height": self.pixels.shape[0],
            "width": self.pixels.shape[1],
            "region_share": float(self.region.mean()),
            "nuclei": self.nuclei_by_region(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    result: Result
    layers: tuple[str, ...]
    region_threshold: float
    tiles: tuple[ExplainedTile, ...]  # none where there is no tissue

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, without the maps."""
        tiles, result = [tile.to_dict() for tile in self.tiles], self.result.to_dict()
        return document(self, "layers", "region_threshold", tiles=tiles, result=result)


class Explainer(Scorer):
    """Checked when made. Close it, or use it in a `with` block.

    Args:
        layers: timm's names. By default the paper's, or for another network up to four stages.
        target: The class to explain; by default each image's score, or else its highest tile's.
        nuclei: A detector, to find the nuclei in the regions. It stays the caller's to close.
        options: Any field of `Explaining`.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        layers: Sequence[str] | None = None,
        target: str | None = None,
        nuclei: "NucleusDetector | None" = None,
        device: str = "auto",
        precision: str = "auto",
        engine: str = "auto",
        threads: int | None = None,
        cache: bool = True,
        **options: Any,
    ) -> None:
        (self._settings,) = from_keywords(options, Explaining)
        model, self._detector, self._turn = Model.of(model), nuclei, threading.Lock()
        classes = model.classes
        self._target = Spellings({name: name for name in classes}).get(str(target))
        if target is not None and self._target is None:
            raise InputError(f"the target must be one of {', '.join(classes)}, not {target!r}")
        if nuclei is not None and not hasattr(nuclei, "detect"):
            raise InputError(f"nuclei must be a fastmargin.her2.NucleusDetector, not {nuclei!r}")
        self._layer_names = layers
        super().__init__(model, device, precision, engine, threads, cache=cache)

    def explain(
        self,
        image: Source,
        *,
        at: tuple[int, int] | None = None,
        progress: bool | None = None,
        **reading: Any,
    ) -> Explanation:
        """Score the image, and explain its likeliest tiles or the one `at` a row and column."""
        with open_slide(image, **reading) as slide:
            result = self.score_slide(slide, progress=progress)
            own = result.highest if result.reason else result.label
            target = self._target or own or result.classes[0]
            places, found = self._places(result, target, at), {}
            for row, strip in strips(slide, result.layout, self.threads) if places else ():
                for col in (place[1] for place in places if place[0] == row):
                    found[row, col] = self._tile(slide, result, strip, row, col, target)
                if len(found) == len(places):
                    break
        tiles = tuple(found[place] for place in places)
        return Explanation(result, tuple(self._layers), self._settings.region_threshold, tiles)

    def _warm_up(self) -> None:
        super()._warm_up()
        # A network of its own, since hooks would also catch the scorer's calls.
        self._network, side = network.trained_network(self.model), self.model.settings.input_px
        self._layers = _named_layers(self._network.features.body, self._layer_names)
        self._maps(np.zeros((side, side, 3), np.uint8), self.model.classes[0])

    def _places(
        self, result: Result, target: str, at: tuple[int, int] | None
    ) -> list[tuple[int, int]]:
        scored = [(row, col) for row, col in np.argwhere(result.scored).tolist()]
        if at is None:
            likely = result.tile_probabilities[..., result.classes.index(target)]
            return sorted(scored, key=lambda place: -likely[place])[: self._settings.tiles]
        if np.shape(at) != (2,):
            raise InputError(f"at must be a row and a column, not {at!r}")
        place = whole_number("the row", at[0]), whole_number("the column", at[1])
        if place not in scored:
            raise InputError(
                "row {}, column {} is no tile with tissue, among {} × {} counted from 0".format(
                    *place, *result.tissue.shape
                )
            )
        return [place]

    def _tile(
        self, slide: Slide, result: Result, strip: NDArray[Any], row: int, col: int, target: str
    ) -> ExplainedTile:
        layout, side = result.layout, self.model.settings.input_px
        source = strip[:, layout.columns(col)]
        pixels, seen = (
            resized_rgb(source, size, slide.channel_order, self.threads)
            for size in (source.shape[:2], (side, side))
        )
        maps, size_um = self._maps(seen, target), result.provenance.pixel_size_um
        return ExplainedTile(
            row=row,
            col=col,
            y=layout.rows(row).start,
            x=layout.columns(col).start,
            target=target,
            probability=float(result.tile_probabilities[row, col, result.classes.index(target)]),
            pixels=pixels,
            maps=maps,
            region=list(maps.values())[-1] >= self._settings.region_threshold,
            nuclei=self._detector.detect(pixels, pixel_size_um=size_um) if self._detector else None,
        )

    def _maps(self, pixels: Rgb, target: str) -> dict[str, NDArray[np.float32]]:
        image = network.normalize(torch.from_numpy(pixels[None]), self.model.settings)
        number = self.model.classes.index(target)
        with self._turn, torch.autocast("cpu", enabled=False), exact_float32["cpu"]():
            maps = grad_cam(self._network, image.permute(0, 3, 1, 2), self._layers, number)
        return {name: heat[0].numpy() for name, heat in maps.items()}


def explain(
    image: Source,
    model: Model | str | os.PathLike[str],
    *,
    at: tuple[int, int] | None = None,
    **options: Any,
) -> Explanation:
    """One image. The options are those of `Explainer` and of `Scorer.score`."""
    names = ("pixel_size_um", "channels", "channel_order", "progress")
    reading = {name: options.pop(name) for name in names if name in options}
    with Explainer(model, **options) as explainer:
        return explainer.explain(image, at=at, **reading)


def _named_layers(body: Any, names: Sequence[str] | None) -> dict[str, nn.Module]:
    known = {name: layer for name, layer in body.named_modules() if name}
    if names is None and known.keys() >= set(PAPER_LAYERS):
        names = PAPER_LAYERS
    elif names is None:
        stages = [each["module"] for each in body.feature_info if each["module"] in known]
        names = [*stages[:1], *stages[1:][-3:]]
    names = [names] if isinstance(names, str) else names
    if not names:
        raise InputError("layers must name at least one")
    for name in names:
        if name not in known:
            near = ", ".join(difflib.get_close_matches(str(name), known, 5, 0))
            raise InputError(f"the network has no layer {name!r}; the nearest names are {near}")
    return {name: known[name] for name in names}
