"""An evaluation as text and as files."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastmargin.errors import InputError
from fastmargin.report import charts, folders, html, wording
from fastmargin.report.duv.overlay import overlay
from fastmargin.report.duv.wording import tuning_text
from fastmargin.report.pictures import take_pictures

if TYPE_CHECKING:
    from fastmargin.duv.study.evaluation import Evaluation
    from fastmargin.learning.metrics import BinaryFigures

_PICTURED = 24
_LISTED = 500
_METHODS = {
    "fusion": "Fusion",
    "majority": "Majority vote",
    "mean": "Mean probability",
    "tuned": "Tuned",
    "whole_image": "Whole image",
}


def summarize_evaluation(found: "Evaluation") -> str:
    """The figures with their intervals, and what the safeguards did, as lines for a terminal."""
    lines = [f"Labels by {_METHODS[found.rule].lower()}, with the safeguards:"]
    for truth, counts in found.labels.items():
        said = ", ".join(f"{count} {label}" for label, count in counts.items())
        lines.append(f"  of {sum(counts.values())} {truth}: {said}")
    refused = [f"{count} {reason}" for reason, count in found.safeguards.items() if count]
    lines.append(f"  indeterminate: {', '.join(refused) or 'none'}")
    return _statement(found).text_with(wording.figures_table(_figures(found)), *lines)


def write_evaluation(
    found: "Evaluation", directory: folders.Directory, *, overwrite: bool = False
) -> Path:
    """Write evaluation.html, .json and .csv, and give the first. It rereads misjudged slides."""
    folders.require_study_room(directory, overwrite=overwrite)
    page, rows = _page(found), _rows(found)
    return folders.write_study(directory, page, found.to_dict(), rows, overwrite=overwrite)


def _statement(found: "Evaluation") -> wording.Statement:
    lines = [wording.SYNTHETIC_COHORT] * found.synthetic
    if found.patients is None:
        lines.append(wording.NO_PATIENTS)
    if unscored := found.safeguards["no_tissue"]:
        lines.append(f"{unscored} with no valid patch have no score, and are not in the figures.")
    if not found.ready_cut and found.unoutlined:
        lines.append("Where a slide has no outlines, its patches are judged by the slide's label.")
    images = f"{len(found.slides):,} {'ready-cut patches' if found.ready_cut else 'slides'}"
    patients = "" if found.patients is None else f" of {found.patients:,} patients"
    design = f"{found.folds}-fold cross-validation on {images}{patients}, with 95% intervals."
    return wording.Statement("Evaluation", "DUV margin assessment", lines, [design])


def _figures(found: "Evaluation") -> dict[str, "BinaryFigures"]:
    slides = {} if found.ready_cut else {_METHODS[k]: each for k, each in found.methods.items()}
    return slides | {"Patches": found.patches}


def _rows(found: "Evaluation") -> list[dict[str, Any]]:
    keys = "file", "patient", "truth", "fold", "label", "reason"
    return [{key: getattr(slide, key) for key in keys} | slide.scores for slide in found.slides]


def _page(found: "Evaluation") -> bytes:
    slides, figures = found.slides, _figures(found)
    # Missed cancers first, then false alarms, then what was left undecided.
    wrong = sorted(
        (k for k, slide in enumerate(slides) if slide.label != slide.truth),
        key=lambda k: (slides[k].label == "indeterminate", slides[k].truth == "benign"),
    )
    return html.render(
        "duv/evaluation.html",
        _statement(found),
        {"Settings": dataclasses.asdict(found.settings) | found.computed | {"seed": found.seed}},
        table=wording.figures_table(figures),
        notes=["These are before the safeguards. Intervals come from resampling whole patients."],
        charts={"ROC and confusion": charts.binary_charts(figures, tuple(found.labels))},
        found=found,
        rule=_METHODS[found.rule].lower(),
        tunings=[tuning_text(each) for each in found.tunings],
        pictured=[(slides[k], _picture(found, k)) for k in wrong[:_PICTURED]],
        listed=[slides[k] for k in wrong[:_LISTED]],
        wrong=len(wrong),
    )


def _picture(found: "Evaluation", index: int) -> str | None:
    result, settings = found.results[index], found.settings
    try:
        with found.cases[index].open(settings) as (slide, _, _):
            taken = take_pictures(slide, [], settings.white_level, result.provenance.threads)
    except InputError:  # moved since it was classified: the figures still stand
        return None
    return html.data_url(overlay(result, taken.preview, found.slides[index].file), quality=80)
