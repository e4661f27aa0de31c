"""The paper's sweep of the MSER settings: one varies while the others are held."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.confocal.cohort import Entry, read_entries, with_progress
from fastmargin.confocal.image import Gray, read_image, thread_count
from fastmargin.confocal.settings import Settings
from fastmargin.errors import InputError
from fastmargin.io.plain import document
from fastmargin.learning.settings import from_keywords

# The areas follow from the size of nuclei, so the paper leaves them alone, as does our default.
SWEPT = ("delta", "max_variation", "min_diversity", "min_area", "max_area")
DEFAULT_SWEEP: Mapping[str, Sequence[float]] = {
    "delta": (2, 4, 6, 8, 10, 14, 20),
    "max_variation": (0.1, 0.25, 0.5, 1, 2.5, 5, 10),
    "min_diversity": (0, 0.1, 0.3, 0.5, 0.7, 0.9),
}
MAX_TRIALS = 500
_SAMPLE_PX = 200


@dataclass(frozen=True, eq=False)
class Trial:
    setting: str
    value: float
    benign: float  # the mean area fraction of nuclei
    malignant: float
    masks: dict[str, NDArray[np.bool_]] = field(repr=False)  # of the samples

    @property
    def difference(self) -> float:
        return self.malignant - self.benign


@dataclass(frozen=True, eq=False)
class Tuning:
    table: str
    held: Settings
    trials: tuple[Trial, ...] = field(repr=False)
    samples: dict[str, Gray] = field(repr=False)  # the middle of each label's first site

    @property
    def best(self) -> dict[str, float]:
        """Each setting's value with the greatest difference; of a tie, the nearest to the held."""
        ranked = sorted(
            self.trials, key=lambda t: (t.difference, -abs(t.value - getattr(self.held, t.setting)))
        )
        winners = {trial.setting: trial.value for trial in ranked}
        return {trial.setting: winners[trial.setting] for trial in self.trials}

    def to_dict(self) -> dict[str, Any]:
        keys = ("setting", "value", "benign", "malignant", "difference")
        trials = [{key: getattr(trial, key) for key in keys} for trial in self.trials]
        return document(self, "held", "best", trials=trials)


def tune(
    table: str | os.PathLike[str],
    sweep: Mapping[str, Iterable[float]] = DEFAULT_SWEEP,
    *,
    channels: str | int | None = None,
    pixel_size_um: float | None = None,
    white_level: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Tuning:
    """The area fraction of each label's sites at each value in `sweep`, with `settings` held."""
    (held,) = from_keywords(settings, Settings)
    count, varied = thread_count(threads), _varied(held, sweep)
    entries = read_entries(table, "skip", channels, pixel_size_um)
    shown = {entry.file.label: entry for entry in reversed(entries)}
    samples: dict[str, Gray] = {}
    masks: list[dict[str, NDArray[np.bool_]]] = [{} for _ in varied]

    def area_fractions(entry: Entry) -> list[float]:
        pixels = read_image(entry.file.path, channels, entry.pixel_size_um, white_level, 1).pixels
        middle = tuple(
            slice(max(0, side - _SAMPLE_PX) // 2, (side + _SAMPLE_PX) // 2) for side in pixels.shape
        )
        if is_shown := shown[entry.file.label] is entry:
            samples[entry.file.label] = pixels[middle].copy()
        tree, fractions = ops.ComponentTree(pixels, threads=1), []
        for (_, trial), kept in zip(varied, masks, strict=True):
            mask = tree.mser(**trial.mser_options(entry.pixel_size_um), threads=1).mask
            fractions.append(int(np.count_nonzero(mask)) / mask.size)
            if is_shown:
                kept[entry.file.label] = mask[middle].copy()
        return fractions

    with ThreadPoolExecutor(count) as pool:
        found = np.array(
            [*with_progress(pool.map(area_fractions, entries), len(entries), progress)]
        )
    malignant = np.array([entry.is_malignant for entry in entries])
    low, high = found[~malignant].mean(0).tolist(), found[malignant].mean(0).tolist()
    trials = tuple(
        Trial(name, getattr(trial, name), low[k], high[k], masks[k])
        for k, (name, trial) in enumerate(varied)
    )
    return Tuning(os.fsdecode(table), held, trials, dict(sorted(samples.items())))


def _varied(held: Settings, sweep: Mapping[str, Iterable[Any]]) -> list[tuple[str, Settings]]:
    if unknown := sorted(sweep.keys() - set(SWEPT)):
        raise InputError(f"{unknown[0]!r} cannot be swept; these can: {', '.join(SWEPT)}")
    pairs = [(name, value) for name, values in sweep.items() for value in values]
    if not 1 <= len(pairs) <= MAX_TRIALS:
        raise InputError(f"a sweep takes from 1 to {MAX_TRIALS} values, not {len(pairs)}")
    return [(name, dataclasses.replace(held, **{name: value})) for name, value in pairs]
