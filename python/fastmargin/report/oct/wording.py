"""A tissue map in words. None of them calls a specimen benign."""

import math
from collections import Counter
from typing import TYPE_CHECKING

from fastmargin.oct.tissue.result import Result
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.report import wording

if TYPE_CHECKING:
    from fastmargin.oct.tissue.model import Model

REASONS = {
    "not_scanned": "not scanned",
    "little_tissue": "under half tissue",
    "few_valid_fits": "too few valid attenuation fits",
    "unlike_training": "unlike the training data",
}


def summarize(result: Result, name: str | None = None) -> str:
    """The counts, what has no class and why, and the timings, as lines for a terminal."""
    wording.require_kind(result, Result)
    said = statement(result, name or result.provenance.source or "volume")
    return said.text(wording.run_line(result))


def statement(result: Result, name: str) -> wording.Statement:
    counts = result.counts
    tone: wording.Tone = "neutral"
    if counts["malignant"]:
        tone = "malignant"
    elif counts["indeterminate"] or not any(counts[label] for label in CLASSES):
        tone = "indeterminate"
    found = [f"{counts[k]} {words(k)} ({result.areas_mm2[k]:.1f} mm²)" for k in CLASSES]
    grounds = [f"Sub-images: {', '.join(found)}.", *_gaps(result)]
    cautions = [wording.SYNTHETIC_MODEL] * result.provenance.synthetic
    return wording.Statement(_headline(result), name, cautions, grounds, tone)


def summarize_training(model: "Model") -> str:
    training = model.training
    counts = ", ".join(f"{count} {words(label)}" for label, count in training.sub_images.items())
    kind = "synthetic patients" if training.synthetic else "patients"
    return (
        f"Trained on sub-images of {training.patients} {kind}: {counts}.\n"
        f"  {wording.kept_epoch(training.curves, 'mcc', 'MCC')} on the same patients."
    )


def _headline(result: Result) -> str:
    counts = result.counts
    classified = sum(counts[label] for label in CLASSES)
    if not classified:
        return "NOTHING CLASSIFIED"
    if counts["malignant"]:
        return f"MALIGNANT in {counts['malignant']} of {classified} classified sub-images"
    unknown = f", {counts['indeterminate']} indeterminate" if counts["indeterminate"] else ""
    return f"0 of {classified} classified sub-images malignant{unknown}"


def _gaps(result: Result) -> list[str]:
    found = result.sub_images
    if found.tissue.any():
        lines = [f"{math.floor(100 * result.coverage + 1e-9)}% of the tissue found has a class."]
    else:
        lines = ["No tissue was found. If there is some, check the volume's scale and axes."]
    counts = Counter(found.reason.ravel().tolist())
    if causes := [f"{counts[code]} {text}" for code, text in REASONS.items() if counts[code]]:
        lines.append(f"Indeterminate, and so not cleared: {', '.join(causes)}.")
    return lines


def words(label: str) -> str:
    return label.replace("_", " ")
