"""An evaluation as text, as a page and as JSON."""

import json
import math
import os
from pathlib import Path

from PIL import Image

from fastmargin.her2.evaluation import Evaluation, Trial
from fastmargin.io.file_sets import require_all_writable, write_all
from fastmargin.learning import plots
from fastmargin.report import html
from fastmargin.report.her2.wording import BY_IMAGE
from fastmargin.report.wording import printable

_FILES = ("evaluation.html", "evaluation.json")
_CURVES = {name: name for name in ("loss", "accuracy", "precision", "recall")} | {"auc": "AUC"}
_POOLED = "Precision, recall and AUC are means over the classes; pooled ones count as Keras does."


def summarize_evaluation(evaluation: Evaluation) -> str:
    rows = _table(evaluation)
    if len(evaluation.networks) == 1:
        rows = [list(column) for column in zip(*rows, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(map(printable, [*_cautions(evaluation), *_scope(evaluation), "", *lines]))


def require_room(directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the files would be refused."""
    require_all_writable(directory, _FILES, overwrite=overwrite)


def write_evaluation(
    evaluation: Evaluation, directory: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write evaluation.html and .json in `directory`, and return the path of the page."""
    require_room(directory, overwrite=overwrite)
    page = html.render(
        "her2_evaluation.html",
        evaluation=evaluation,
        cautions=_cautions(evaluation),
        scope=_scope(evaluation),
        table=_table(evaluation),
        charts={
            name: [html.data_url(chart) for chart in _charts(trial)]
            for name, trial in evaluation.networks.items()
        },
        number=_number,
    )
    contents = page, json.dumps(evaluation.to_dict()).encode() + b"\n"
    write_all(directory, dict(zip(_FILES, contents, strict=True)))
    return Path(directory, _FILES[0])


def _cautions(evaluation: Evaluation) -> list[str]:
    lines = []
    if evaluation.synthetic:
        lines.append("SYNTHETIC: these figures rest on drawings, and say nothing of tissue.")
    if evaluation.design == "trained_model":
        lines.append("A model names no patient, so make sure that it was not trained on these.")
    elif not evaluation.patients_known:
        lines.append(BY_IMAGE)
    return lines


def _scope(evaluation: Evaluation) -> list[str]:
    images = evaluation.images
    whose = (
        f" of {len({i.patient for i in images}):,} patients" if evaluation.patients_known else ""
    )
    how = {
        "test_split": "on the data's own test split",
        "cross_validation": f"in {images[-1].fold + 1} folds, pooled",
        "trained_model": "with a trained model",
    }[evaluation.design]
    lines = [f"Tested {len(images):,} images{whose}, {how}.", _POOLED]
    if copies := evaluation.copies_left_out:
        lines.append(f"Left out of training, as copies of test images: {copies:,}.")
    if pale := max(trial.pale for trial in evaluation.networks.values()):
        lines.append(f"Scored here, though too pale for `her2 score` to give a score: {pale:,}.")
    return lines


def _table(evaluation: Evaluation) -> list[list[str]]:
    headings = ["accuracy", "precision", "recall", "AUC", "weighted kappa"]
    headings += ["pooled precision", "pooled recall", "pooled AUC"]
    rows = [["", *headings, *(f"AUC of {name}" for name in evaluation.classes)]]
    for name, trial in evaluation.networks.items():
        found = trial.figures
        values = [found.accuracy, found.precision, found.recall, found.auc, found.weighted_kappa]
        values += [*found.pooled.values(), *(each.auc for each in found.classes.values())]
        rows.append([name, *map(_number, values)])
    return rows


def _number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.3f}"


def _charts(trial: Trial) -> list[Image.Image]:
    """The confusion matrix, the ROC curves, and the first fold's learning curves."""
    found, curves = trial.figures, trial.trainings[0].curves
    return [
        plots.confusion_plot(found.confusion, list(found.classes), "Confusion"),
        plots.roc_plot({name: each.roc for name, each in found.classes.items()}),
        *(
            plots.learning_plot(
                {"training": curves.training[key], "validation": curves.validation[key]}, title
            )
            for key, title in _CURVES.items()
        ),
    ]
