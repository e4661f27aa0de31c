"""Decision fusion, and the safeguards that stand between a low score and "benign"."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmargin import ops
from fastmargin.duv.result import Focus, Label, Patches, Provenance, Reason, Result
from fastmargin.duv.settings import Settings
from fastmargin.duv.timing import Timings
from fastmargin.errors import ComputeError

# A map whose range is under this share of its peak would be scaled up from rounding error.
_FLAT = 1e-5


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a pass over a slide found. The arrays but `heat` are rows × cols."""

    grid: ops.Grid
    patch_size: int
    pixel_size_um: float | None
    foreground: NDArray[np.int64]  # pixels
    valid: NDArray[np.bool_]
    probability: NDArray[np.float32]  # NaN where no answer came
    heat: NDArray[np.float32]  # Grad-CAM++, not yet scaled


def decide(evidence: Evidence, provenance: Provenance) -> Result:
    settings = provenance.settings
    if not np.isfinite(evidence.heat).all():
        raise ComputeError("the importance map is not finite, so there is no verdict")
    probability = evidence.probability[evidence.valid]
    if not ((probability >= 0) & (probability <= 1)).all():
        raise ComputeError("a patch has no probability, so there is no verdict")

    low, high = evidence.heat.min(), evidence.heat.max()
    flat = bool(high - low <= _FLAT * high)
    heat = np.ones_like(evidence.heat) if flat else (evidence.heat - low) / (high - low)

    patches = _patches(evidence, heat, settings)
    foci = _foci(patches, evidence)
    score = float(np.mean(patches.malignant & patches.important)) if len(patches) else math.nan
    coverage = float(evidence.foreground[evidence.valid].sum() / max(1, evidence.foreground.sum()))
    label, reason = _label(score, coverage, foci, settings)
    return Result(
        label=label,
        reason=reason,
        score=score,
        threshold=settings.score_threshold,
        coverage=coverage,
        height=evidence.grid.size[0],
        width=evidence.grid.size[1],
        grid_shape=evidence.grid.shape,
        pixel_size_um=evidence.pixel_size_um,
        foci=foci,
        patches=patches,
        importance_map=heat,
        importance_flat=flat,
        timings=Timings(),
        provenance=provenance,
    )


def _label(
    score: float, coverage: float, foci: tuple[Focus, ...], settings: Settings
) -> tuple[Label, Reason | None]:
    if math.isnan(score):
        return "indeterminate", "no_tissue"
    if score > settings.score_threshold:
        return "malignant", None
    if coverage < settings.min_coverage:
        return "indeterminate", "low_coverage"
    if foci and foci[0].size >= settings.focus_patches:
        return "indeterminate", "focus"
    return "benign", None


def _patches(evidence: Evidence, heat: NDArray[np.float32], settings: Settings) -> Patches:
    importance, important = ops.important_regions(
        heat, evidence.grid.size, evidence.patch_size, settings.importance_threshold, threads=1
    )
    row, col = np.nonzero(evidence.valid)
    y, x, height, width = evidence.grid.boxes(row, col).T
    probability = evidence.probability[row, col]
    return Patches(
        row=row,
        col=col,
        x=x,
        y=y,
        width=width,
        height=height,
        probability=probability,
        importance=importance[row, col],
        malignant=probability > settings.patch_threshold,
        important=important[row, col],
    )


def _foci(patches: Patches, evidence: Evidence) -> tuple[Focus, ...]:
    mask = np.zeros(evidence.grid.shape, bool)
    mask[patches.row, patches.col] = patches.malignant
    groups, _ = ndimage.label(mask, np.ones((3, 3)))
    members = (
        ndimage.value_indices(groups[patches.row, patches.col], ignore_value=0)
        if mask.any()
        else {}
    )
    foci = (_focus(patches, indices, evidence.pixel_size_um) for (indices,) in members.values())
    return tuple(sorted(foci, key=lambda focus: -focus.size))


def _focus(patches: Patches, members: NDArray[np.int64], pixel_size_um: float | None) -> Focus:
    x, y = patches.x[members], patches.y[members]
    width, height = patches.width[members], patches.height[members]
    return Focus(
        size=len(members),
        x=int(x.min()),
        y=int(y.min()),
        width=int((x + width).max() - x.min()),
        height=int((y + height).max() - y.min()),
        area_mm2=pixel_size_um and float(width @ height) * (pixel_size_um / 1000) ** 2,
        max_probability=float(patches.probability[members].max()),
        patches=tuple(members.tolist()),
    )
