"""The geometry of charts, which templates/parts.html draws. Places are percentages of an axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from fastmargin.learning.curves import Curves
    from fastmargin.learning.metrics import BinaryFigures, Roc

Ticks: TypeAlias = list[tuple[float, str]]
Floats: TypeAlias = NDArray[np.float64]

_STEPS = 400  # to an axis: closer points would be drawn on top of each other


@dataclass(frozen=True)
class Line:
    name: str
    points: str  # as an SVG polyline has them, with y down
    band: str = ""


@dataclass(frozen=True)
class LineChart:
    title: str
    lines: list[Line]
    x_title: str
    y_title: str
    x_ticks: Ticks
    y_ticks: Ticks
    diagonal: bool = False


@dataclass(frozen=True)
class Confusion:
    title: str
    names: Sequence[str]
    counts: Sequence[Sequence[int]]  # [true][predicted]


@dataclass(frozen=True)
class Box:
    label: str
    count: int
    places: list[float]  # whisker, three quartiles, whisker
    outliers: list[float]


@dataclass(frozen=True)
class BoxPlot:
    title: str
    boxes: list[Box]
    ticks: Ticks


def roc_chart(curves: Mapping[str, "Roc"], title: str = "ROC") -> LineChart:
    """A mean of curves has one standard deviation shaded."""
    lines = []
    for name, curve in curves.items():
        x, y = 100 * np.array(curve.false_positive_rate), 100 * np.array(curve.true_positive_rate)
        band = ""
        if (sd := getattr(curve, "sd", None)) is not None:
            low, high = (y + np.outer((-100, 100), sd)).clip(0, 100)
            band = _points(np.r_[x, x[::-1]], np.r_[high, low[::-1]])
        lines.append(Line(name, _points(x, y), band))
    _, ticks = _axis([1], [])
    return LineChart(title, lines, "1 - specificity", "sensitivity", ticks, ticks, diagonal=True)


def binary_charts(
    rows: Mapping[str, "BinaryFigures"], classes: Sequence[str]
) -> list[LineChart | Confusion]:
    """One chart of all the ROC curves, and each confusion matrix."""
    roc = roc_chart({f"{name}, AUC {each.auc:.2f}": each.roc for name, each in rows.items()})
    return [roc, *(Confusion(name, classes, each.confusion) for name, each in rows.items())]


def learning_chart(curves: "Curves", title: str, key: str = "loss") -> LineChart:
    parts = {"training": curves.training[key], "validation": curves.validation[key]}
    epochs = np.arange(len(parts["training"])) + 1
    (x,), x_ticks = _axis(epochs, [epochs], least_step=1)
    heights, y_ticks = _axis(np.concatenate(list(parts.values())), list(parts.values()))
    lines = [Line(name, _points(x, y)) for name, y in zip(parts, heights, strict=True)]
    return LineChart(title, lines, "epoch", key, x_ticks, y_ticks)


def box_plot(title: str, groups: Mapping[str, Floats]) -> BoxPlot:
    """Whiskers reach the last value within 1.5 interquartile ranges."""
    known = {label: values[np.isfinite(values)] for label, values in groups.items()}
    known = {label: values for label, values in known.items() if len(values)}
    places, ticks = _axis([values.max() for values in known.values()], list(known.values()))
    return BoxPlot(title, list(map(_box, known, places)), ticks)


def _axis(
    spanned: ArrayLike, groups: Sequence[ArrayLike], least_step: float = 0
) -> tuple[list[Floats], Ticks]:
    """The places of each group, and the ticks, on an axis from 0 to a round number."""
    values = np.asarray(spanned, float)
    largest = values[np.isfinite(values)].max(initial=0) or 1
    decade = 10 ** np.floor(np.log10(largest / 5))
    step = max(least_step, next(k * decade for k in (1, 2, 5, 10) if largest <= 5 * k * decade))
    ticks = step * np.arange(np.ceil(largest / step) + 1)
    places = [100 * np.asarray(group, float) / ticks[-1] for group in groups]
    return places, [(round(100 * tick / ticks[-1], 2), f"{tick:,g}") for tick in ticks]


def _points(x: Floats, y: Floats) -> str:
    points = _snapped(np.stack([x, 100 - y], 1)[np.isfinite(x + y)])
    moved = np.diff(points, axis=0, prepend=np.nan).any(1)
    # The first is there twice, so that a line of one point shows as a dot.
    return " ".join(f"{a:g},{b:g}" for a, b in [*points[:1].tolist(), *points[moved].tolist()])


def _snapped(places: Floats) -> Floats:
    return np.round(places * _STEPS / 100) * 100 / _STEPS


def _box(label: str, places: Floats) -> Box:
    low, median, high = np.percentile(places, (25, 50, 75), method="hazen")
    near = np.abs(places - (low + high) / 2) <= 2 * (high - low)
    ends = [places[near].min(), low, median, high, places[near].max()]
    outliers = np.unique(_snapped(places[~near]))
    return Box(label, len(places), np.round(ends, 2).tolist(), outliers.tolist())
