"""An evaluation's page, JSON and table."""

import csv
import dataclasses
import io
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from fastmargin.errors import InputError
from fastmargin.io.file_sets import require_all_writable, write_all
from fastmargin.report import evaluation as words
from fastmargin.report.exports import spreadsheet_text
from fastmargin.report.html import data_url, render
from fastmargin.report.overlay import overlay
from fastmargin.report.pictures import take_pictures
from fastmargin.report.wording import printable

if TYPE_CHECKING:
    from fastmargin.duv.study.evaluation import Evaluation

_FILES = ("evaluation.html", "evaluation.json", "evaluation.csv")
_PICTURED = 24
_LISTED = 500


def require_room(directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    require_all_writable(directory, _FILES, overwrite=overwrite)


def write_evaluation(
    found: "Evaluation", directory: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write evaluation.html, .json and .csv, and give the first. It rereads misjudged slides."""
    require_room(directory, overwrite=overwrite)
    contents = _page(found), json.dumps(found.to_dict()).encode() + b"\n", _table(found)
    write_all(directory, dict(zip(_FILES, contents, strict=True)))
    return Path(directory, _FILES[0])


def _table(found: "Evaluation") -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["file", "patient", "truth", "fold", "label", "reason", *found.methods])
    for slide in found.slides:
        names = (spreadsheet_text(printable(text or "")) for text in (slide.file, slide.patient))
        scores = ("" if math.isnan(score) else f"{score:.6g}" for score in slide.scores.values())
        writer.writerow([*names, slide.truth, slide.fold, slide.label, slide.reason, *scores])
    return file.getvalue().encode("utf-8-sig")


def _page(found: "Evaluation") -> bytes:
    from fastmargin.learning import plots

    slides, rows = found.slides, words.rows(found)
    # Missed cancers first, then false alarms, then what was left undecided.
    wrong = sorted(
        (k for k, slide in enumerate(slides) if slide.label != slide.truth),
        key=lambda k: (slides[k].label == "indeterminate", slides[k].truth == "benign"),
    )
    curves = {f"{name}, AUC {each.auc:.2f}": each.roc for name, each in rows.items()}
    classes = tuple(found.labels)
    return render(
        "evaluation.html",
        found=found,
        words=words,
        rows=rows,
        roc=data_url(plots.roc_plot(curves)),
        confusions={
            name: data_url(plots.confusion_plot(each.confusion, classes, name))
            for name, each in rows.items()
        },
        pictured=[(slides[k], _picture(found, k)) for k in wrong[:_PICTURED]],
        listed=[slides[k] for k in wrong[:_LISTED]],
        wrong=len(wrong),
        settings=dataclasses.asdict(found.settings) | found.computed | {"seed": found.seed},
    )


def _picture(found: "Evaluation", index: int) -> str | None:
    result, settings = found.results[index], found.settings
    try:
        with found.cases[index].open(settings) as (slide, _, _):
            preview = take_pictures(slide, [], settings.white_level, result.provenance.threads)
    except InputError:  # moved since it was classified: the figures still stand
        return None
    drawn = overlay(result, preview.preview, printable(found.slides[index].file))
    return data_url(drawn, "JPEG", quality=80)
