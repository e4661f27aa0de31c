"""A tissue map in words. None of them calls a specimen benign."""

import math
from collections import Counter

from fastmargin.oct.tissue.result import Result
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.report.wording import printable

SYNTHETIC = "SYNTHETIC MODEL: trained on generated volumes, it says nothing of real tissue."
REASONS = {
    "not_scanned": "not scanned",
    "little_tissue": "under half tissue",
    "few_valid_fits": "too few valid attenuation fits",
    "unlike_training": "unlike the training data",
}


def summarize(result: Result, name: str | None = None) -> str:
    """The counts, what has no class and why, and the timings, as lines for a terminal."""
    made, times = result.provenance, result.timings
    found = [f"{result.counts[k]} {words(k)} ({result.areas_mm2[k]:.1f} mm²)" for k in CLASSES]
    lines = [
        f"{printable(name or made.source or 'volume')}: {headline(result)}",
        *([SYNTHETIC] if made.synthetic else []),
        f"Sub-images: {', '.join(found)}.",
        *gaps(result),
        f"En face {times.en_face_s:.2f} s, classes {times.classify_s:.2f} s "
        f"({made.device}, {made.engine}, {made.precision})",
    ]
    return "\n  ".join(lines)


def headline(result: Result) -> str:
    counts = result.counts
    classified = sum(counts[label] for label in CLASSES)
    if not classified:
        return "NOTHING CLASSIFIED"
    if counts["malignant"]:
        return f"MALIGNANT in {counts['malignant']} of {classified} classified sub-images"
    unknown = f", {counts['indeterminate']} indeterminate" if counts["indeterminate"] else ""
    return f"0 of {classified} classified sub-images malignant{unknown}"


def gaps(result: Result) -> list[str]:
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
