"""How well each parameter alone tells malignant sites from benign ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fastmargin.confocal.measurement import Site
from fastmargin.confocal.parameters import LUMEN_COUNT, NUCLEAR, PARAMETERS, Floats
from fastmargin.learning import metrics


@dataclass(frozen=True)
class ParameterFigures:
    """On the sites that it was fitted to, so they flatter it."""

    parameter: str
    group: str  # of sites: all, with_ducts or without_ducts
    benign: int  # sites that have a value
    malignant: int
    benign_mean: float
    malignant_mean: float  # the discriminant calls this side of a cut malignant
    lda_cut: float  # where the two classes are equally probable
    auc: float
    best_cut: float  # with the greatest sum of the next two
    sensitivity: float
    specificity: float
    welch_p: float


def rank_parameters(sites: Sequence[Site], malignant: NDArray[np.bool_]) -> list[ParameterFigures]:
    """The best AUC first. A parameter needs two sites of each class, and some spread."""
    # A site whose ducts were skipped, or are all unresolved, is not known to be of either kind.
    groups = {
        "all": np.ones(len(sites), bool),
        "with_ducts": np.array([site.has_duct for site in sites]),
        "without_ducts": np.array([not s.ducts and s.values[LUMEN_COUNT] == 0 for s in sites]),
    }
    ranked = []
    for name in PARAMETERS:
        values = np.array([site.values[name] for site in sites])
        for group in groups if name in NUCLEAR else ["with_ducts"]:
            kept = groups[group] & np.isfinite(values)
            if np.bincount(malignant[kept], minlength=2).min() >= 2 and np.ptp(values[kept]):
                ranked.append(parameter_figures(name, group, values[kept], malignant[kept]))
    return sorted(ranked, key=lambda figures: -figures.auc)


def parameter_figures(
    name: str, group: str, values: Floats, malignant: NDArray[np.bool_]
) -> ParameterFigures:
    """In one dimension, a linear discriminant is a direction and a cut."""
    low, high = values[~malignant], values[malignant]
    gap = float(high.mean() - low.mean())
    pooled = (len(low) * low.var() + len(high) * high.var()) / (len(values) - 2)
    shift = pooled * math.log(len(low) / len(high)) / gap if gap else math.nan
    sign = -1 if gap < 0 else 1

    levels = np.unique(sign * values)
    cuts = (levels[1:] + levels[:-1]) / 2
    specificity = np.searchsorted(np.sort(sign * low), cuts) / len(low)
    sensitivity = 1 - np.searchsorted(np.sort(sign * high), cuts) / len(high)
    best = int((sensitivity + specificity).argmax())
    welch = stats.ttest_ind_from_stats(
        low.mean(), low.std(ddof=1), len(low), high.mean(), high.std(ddof=1), len(high), False
    )
    return ParameterFigures(
        parameter=name,
        group=group,
        benign=len(low),
        malignant=len(high),
        benign_mean=float(low.mean()),
        malignant_mean=float(high.mean()),
        lda_cut=float(low.mean() + gap / 2 + shift),
        auc=metrics.auc(malignant, sign * values),
        best_cut=float(sign * cuts[best]),
        sensitivity=float(sensitivity[best]),
        specificity=float(specificity[best]),
        welch_p=float(welch.pvalue) if pooled else math.nan,
    )
