"""Labelled images, from BCI's folders or any table, and their tiles."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.her2 import bci, tiles
from fastmargin.her2.settings import SCORES, Settings
from fastmargin.io.labels import LabelledFile, read_labels
from fastmargin.io.problems import Problems
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.io.spellings import Spellings
from fastmargin.learning.progress import bar
from fastmargin.learning.provenance import is_synthetic
from fastmargin.learning.splits import number_patients
from fastmargin.ops.gather import resized_rgb

MAX_BYTES = 16 * 2**30  # of tiles as the network sees them: 64,000 at 299 px
_SCORE_SPELLINGS = {
    prefix + form: score
    for prefix in ("", "HER2 ", "HER2-", "HER2_")
    for score in SCORES
    for form in (score, score[0], score[::-1])
}
_SCORES = Spellings(_SCORE_SPELLINGS)
_SPLITS = Spellings({"train": "train", "training": "train", "test": "test", "testing": "test"})


@dataclass(frozen=True, eq=False)
class Examples:
    """The tiles of some of a cohort's images. Each takes its image's label."""

    pixels: tiles.Rgb
    image: NDArray[np.int64]
    weight: NDArray[np.float64]  # its area of tissue, as a share of its image's

    def rows_of(self, images: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.flatnonzero(np.isin(self.image, images))


class Cohort:
    """Checked, as far as the files' headers allow, when it is made."""

    def __init__(
        self,
        source: str | os.PathLike[str],
        classes: Sequence[str],
        pixel_size_um: float | None,
        channels: ChannelChoice | None = None,
    ) -> None:
        self.source, self.classes = Path(source), _checked(classes)
        self.files = _read(self.source, self.classes)
        self.label = np.array([self.classes.index(file.label) for file in self.files])
        self.patients_known = self.files[0].patient is not None
        self.synthetic = any(is_synthetic(file.row) for file in self.files)

        self._slides: list[Slide] = []
        self._pixel_sizes_um: list[float | None] = []
        with Problems() as problems:
            for file in self.files:
                with problems.noted():
                    own = file.row.cells.get("pixel_size_um")
                    given = file.row.number("pixel_size_um") if own else pixel_size_um
                    self._slides.append(
                        open_slide(file.path, channels=channels, pixel_size_um=given)
                    )
                    self._pixel_sizes_um.append(bci.pixel_size_um(self._slides[-1]))
        # With no patients this hashes the files, so it waits until they are known to be images.
        self.group = number_patients([file.group for file in self.files])
        self.scale_known = any(self._pixel_sizes_um)
        if self.scale_known and None in self._pixel_sizes_um:
            raise self.files[self._pixel_sizes_um.index(None)].row.error(
                "this image states no pixel size, though others do; add a column pixel_size_um"
            )
        self.train, self.test = self._split()

    def layouts(self, settings: Settings) -> list[tiles.Layout]:
        layouts = []
        with Problems() as problems:
            for slide, size_um in zip(self._slides, self._pixel_sizes_um, strict=True):
                with problems.noted():
                    layouts.append(tiles.lay_tiles(slide, size_um, settings))
        return layouts

    def examples(
        self, images: NDArray[np.int64], settings: Settings, threads: int, *, progress: bool | None
    ) -> Examples:
        layouts = self.layouts(settings)
        pixels: list[tiles.Rgb] = []
        owners: list[int] = []
        weights: list[float] = []
        stains = np.zeros(3)
        pool = ThreadPoolExecutor(threads)
        try:
            cut = pool.map(lambda k: self._tiles(k, layouts[k], settings), images)
            shown = bar(cut, "reading", progress, total=len(images))
            for image, (found, shares) in zip(images.tolist(), shown, strict=True):
                stains += shares
                areas = layouts[image].cells.areas
                tissue = np.array([tile.tissue * areas[tile.row, tile.col] for tile in found])
                pixels += [tile.pixels for tile in found]
                owners += [image] * len(found)
                weights += list(tissue / tissue.sum()) if len(found) > 1 else [1.0]
                if len(pixels) * pixels[0].nbytes > MAX_BYTES:
                    raise InputError(
                        f"{self.source}: its tiles take over {MAX_BYTES // 2**30} GiB; use fewer "
                        "or smaller images"
                    )
        finally:
            pool.shutdown(cancel_futures=True)
        tiles.require_h_and_e(self.source, *stains)
        return Examples(np.stack(pixels), np.array(owners), np.array(weights))

    def _tiles(
        self, image: int, layout: tiles.Layout, settings: Settings
    ) -> tuple[list[tiles.Tile], NDArray[np.float64]]:
        """With the sum of their `stains`."""
        found: list[tiles.Tile] = []
        is_one = layout.cells.shape == (1, 1)  # it was labelled as it is, however pale
        for row, strip in tiles.strips(self._slides[image], layout, 1):
            if is_one:
                pixels = resized_rgb(strip, (settings.input_px,) * 2, "rgb", 1)
                found.append(tiles.Tile.of(0, 0, pixels))
            else:
                found += tiles.tiles_of(strip, row, layout, settings, "rgb", 1)
        shares = sum((tile.stains for tile in found), np.zeros(3))
        found = [tile for tile in found if is_one or tile.tissue >= settings.min_tissue]
        if not found:
            raise self.files[image].row.error("no tile of this image has the colours of H&E")
        return found, shares

    def _split(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The images to train on, and those that the data sets aside for testing."""
        written = [file.row.cells["split"] for file in self.files]
        with Problems() as problems:
            for file, text in zip(self.files, written, strict=True):
                if any(written) and not _SPLITS.get(text):
                    problems.add(file.row.error(f"the split must be train or test, not {text!r}"))
        tested = np.array([_SPLITS.get(text) == "test" for text in written])
        leaks = ~tested & np.isin(self.group, self.group[tested])
        if self.patients_known and leaks.any():
            file = self.files[int(leaks.argmax())]
            raise file.row.error(f"patient {file.patient} is in both the train and the test split")
        return np.flatnonzero(~tested & ~leaks), np.flatnonzero(tested)


def _checked(classes: Sequence[str]) -> tuple[str, ...]:
    if isinstance(classes, str) or not all(isinstance(name, str) and name for name in classes):
        raise InputError(f"classes must be a list of names, not {classes!r}")
    known = Spellings({name: name for name in classes})
    if len({known.get(name) for name in classes}) < max(2, len(classes)):
        raise InputError(f"classes must be two or more different names, not {list(classes)}")
    scores = [_SCORES.get(name) for name in classes]
    if all(scores) and scores != [score for score in SCORES if score in scores]:
        raise InputError(f"classes must be from the lowest to the highest, not {list(classes)}")
    return tuple(classes)


def _read(source: Path, classes: tuple[str, ...]) -> list[LabelledFile]:
    if source.is_dir() and (files := bci.read_bci(source)):
        if classes != SCORES:
            raise InputError(f"{source}: BCI's classes are {', '.join(SCORES)}; give no others")
        return files
    spellings = _SCORE_SPELLINGS if classes == SCORES else {name: name for name in classes}
    try:
        return read_labels(source, spellings, optional=("split", "pixel_size_um", "synthetic"))
    except InputError as error:
        if classes != SCORES or "label" not in str(error).replace(str(source), ""):
            raise
        raise InputError(
            f"{error}\n  For other labels, or fewer, pass --classes (classes=)"
        ) from error
