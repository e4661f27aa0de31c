"""A model against masks."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmargin.her2.nuclei.detector import NucleusDetector
from fastmargin.her2.nuclei.masks import Masked, read_masked
from fastmargin.her2.nuclei.matching import Matches, matched_numbers, pooled
from fastmargin.her2.nuclei.model import ModelSource


def evaluate_nuclei(
    table: str | os.PathLike[str],
    model: ModelSource = None,
    *,
    pixel_size_um: float | None = None,
    **options: Any,
) -> Matches:
    """On a table of images and masks, pooled. `options` are those of `NucleusDetector`."""
    images = read_masked(table, pixel_size_um)
    with NucleusDetector(model, **options) as detector:
        return matches_above(detector, images, [detector.probability])[0]


def matches_above(
    detector: NucleusDetector, images: Sequence[Masked], thresholds: Sequence[float]
) -> list[Matches]:
    """At each threshold from the detector's own up: no nucleus depends on a less probable one."""
    table = []
    for image in images:
        nuclei = detector.detect(image.pixels, pixel_size_um=image.pixel_size_um)
        drawn = int(image.labels.max())
        matched = matched_numbers(image.labels, nuclei.label_image())
        counts = [int(np.sum(nuclei.probability > each)) for each in thresholds]
        table.append([Matches(1, drawn, count, int(np.sum(matched <= count))) for count in counts])
    return [pooled(column) for column in zip(*table, strict=True)]
