"""The words and numbers that every pipeline shares, on a terminal, a page and a picture alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from fastmargin.errors import InputError

if TYPE_CHECKING:
    from fastmargin.learning.metrics import BinaryFigures

Tone: TypeAlias = Literal["malignant", "benign", "indeterminate", "neutral"]
Table: TypeAlias = list[list[str]]  # the first row and the first column are headings

NOTICE = "For research use only. Not a medical device."
SYNTHETIC_MODEL = "SYNTHETIC MODEL: trained on generated data, it says nothing of real tissue."
SYNTHETIC_COHORT = "SYNTHETIC COHORT: these figures are of generated data, not of real tissue."
NO_PATIENTS = "NO PATIENTS ARE NAMED: if one has several images, these figures are too high."
# Neutral is grey: in any blue it could pass for benign.
TONES: dict[Tone, str] = {
    "malignant": "#b3200b",
    "benign": "#0b5cad",
    "indeterminate": "#7a5800",
    "neutral": "#45474d",
}
_FIGURES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Statement:
    """What stands at the top of every output."""

    headline: str
    name: str  # of the image or the table, as the user gave it
    cautions: Sequence[str]
    grounds: Sequence[str]
    tone: Tone = "neutral"

    def text(self, *more: str) -> str:
        """A result, as lines for a terminal."""
        lines = [f"{self.name}: {self.headline}", *self.cautions, *self.grounds, *more]
        return "\n  ".join(map(printable, lines))

    def text_with(self, table: Table, *notes: str) -> str:
        """A study, as lines for a terminal."""
        rows = [[printable(cell) for cell in row] for row in table]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligned = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines = [*self.cautions, *self.grounds, "", *aligned, "", *notes]
        return "\n".join(map(printable, lines)).strip("\n")


def require_kind(found: object, *kinds: type) -> None:
    if not isinstance(found, kinds):
        pipeline, names = kinds[0].__module__.split(".")[1], " or ".join(k.__name__ for k in kinds)
        given = type(found).__name__
        raise InputError(f"expected a {names}, not {given}; this reports on fastmargin.{pipeline}")


def headline(label: str, reason: str | None) -> str:
    return label.upper() + (f" ({reason})" if reason else "")


def tone_of(label: str) -> Tone:
    """Only the label "benign" gets benign's colour."""
    return next((tone for tone in TONES if tone == label), "neutral")


def printable(text: str) -> str:
    """With control characters and undecodable bytes spelt out, so that a name stays a name."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def decimal(value: float | None, places: int = 3) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:,.{places}f}"


def significant(value: float | None, digits: int = 3) -> str:
    """A large number keeps all its digits before the point."""
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def figures_table(rows: dict[str, "BinaryFigures"]) -> Table:
    """Each figure with its interval."""

    def cell(figures: "BinaryFigures", key: str) -> str:
        value, (low, high) = getattr(figures, key), figures.intervals[key]
        return "n/a" if math.isnan(value) else f"{value:.2f} ({decimal(low, 2)}-{decimal(high, 2)})"

    body = [[name, *(cell(each, key) for key in _FIGURES)] for name, each in rows.items()]
    return [["", *_FIGURES.values()], *body]


def run_line(result: Any) -> str:
    """How long any pipeline's result took, and on what."""
    seconds, made = dict(vars(result.timings)), result.provenance
    means = [getattr(made, key) for key in ("device", "engine", "precision") if hasattr(made, key)]
    line = f"{significant(1000 * seconds.pop('total_s'))} ms on {', '.join(means) or 'cpu'}"
    if rechecked := getattr(result, "rechecked", 0):
        line += f", {rechecked:,} again in fp32"
    stages = [f"{name[:-2]} {significant(1000 * s)}" for name, s in seconds.items() if s]
    return f"{line} (stages may overlap: {', '.join(stages)})" if stages else line


def run_facts(result: Any) -> dict[str, str]:
    """The rows that every page's provenance has."""
    made = result.provenance
    return {
        "Model": made.model,
        "Run": run_line(result),
        "Threads": str(made.threads),
        "Software": software(made.versions),
    }


def training_facts(made: Any) -> dict[str, str]:
    return {"Trained on": f"{made.device}, {made.precision}", "Software": software(made.versions)}


def software(versions: dict[str, str]) -> str:
    return ", ".join(map(" ".join, versions.items()))


def image_size(height: int, width: int, pixel_size_um: float | None) -> str:
    scale = f"{pixel_size_um:.4g} µm a pixel" if pixel_size_um else "pixel size unknown"
    return f"{width:,} × {height:,} px, {scale}"


def kept_epoch(curves: Any, key: str, title: str) -> str:
    best = curves.best_epoch
    return (
        f"Kept epoch {best + 1} of {curves.epochs}, with a validation {title} of "
        f"{curves.validation[key][best]:.3f}"
    )
