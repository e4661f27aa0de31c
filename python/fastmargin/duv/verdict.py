"""Decision fusion, and the safeguards that stand between a low score and "benign"."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.appearance import Likeness
from fastmargin.duv.patches import find_foci, list_patches
from fastmargin.duv.result import Focus, Label, Patches, Provenance, Reason, Result
from fastmargin.duv.settings import Settings
from fastmargin.duv.timing import Timings
from fastmargin.errors import ComputeError

# A map whose range is under this share of its peak would be scaled up from rounding error.
_FLAT = 1e-5
# Of 255. Tissue varies by many levels across an overview; glare or an unlit field does not.
_BLANK = 1.0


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
    contrast: float  # the overview's standard deviation in its most varied channel
    likeness: Likeness | None
    has_unwritten_space: bool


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

    importance, important = ops.important_regions(
        heat, evidence.grid.size, evidence.patch_size, settings.importance_threshold, threads=1
    )
    patches = list_patches(
        evidence.grid, evidence.valid, evidence.probability, importance, important, settings
    )
    foci = find_foci(patches, evidence.grid.shape, evidence.pixel_size_um)
    score = score_of(patches, settings.rule)
    coverage = float(evidence.foreground[evidence.valid].sum() / max(1, evidence.foreground.sum()))
    label, reason = _label(score, coverage, foci, evidence, settings)
    if label == "benign" and evidence.likeness and evidence.likeness.unlike_patches:
        # Glare or blur may hide a tumour, so benign must hold even if those patches are one.
        feared = _as_malignant(patches, list(evidence.likeness.unlike_patches))
        worst = (
            score_of(feared, settings.rule),
            coverage,
            find_foci(feared, evidence.grid.shape, None),
        )
        if _label(*worst, evidence, settings)[0] != "benign":
            label, reason = "indeterminate", "unlike_training"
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
        likeness=evidence.likeness,
        rechecked=0,
        timings=Timings(),
        provenance=provenance,
    )


def score_of(patches: Patches, rule: str) -> float:
    votes: dict[str, np.ndarray] = {
        "fusion": patches.malignant & patches.important,
        "majority": patches.malignant,
        "mean": patches.probability,
    }
    return float(np.mean(votes[rule], dtype=np.float64)) if len(patches) else math.nan


def _as_malignant(patches: Patches, indices: list[int]) -> Patches:
    changed = {
        name: getattr(patches, name).copy() for name in ("probability", "malignant", "important")
    }
    for values in changed.values():
        values[indices] = 1
    return dataclasses.replace(patches, **changed)


def _label(
    score: float, coverage: float, foci: tuple[Focus, ...], evidence: Evidence, settings: Settings
) -> tuple[Label, Reason | None]:
    if math.isnan(score):
        return "indeterminate", "no_tissue"
    if evidence.contrast < _BLANK:
        return "indeterminate", "blank"
    if evidence.likeness and evidence.likeness.distance > 1:
        return "indeterminate", "unlike_training"
    if score > settings.score_threshold:
        return "malignant", None
    if coverage < settings.min_coverage:
        return "indeterminate", "low_coverage"
    # A small specimen may be mostly tumour in fewer patches than focus_patches.
    if foci and foci[0].size >= min(settings.focus_patches, evidence.valid.sum() // 2 + 1):
        return "indeterminate", "focus"
    if evidence.has_unwritten_space:
        return "indeterminate", "unwritten_space"
    return "benign", None
