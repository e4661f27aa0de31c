"""An evaluation as text, as a page and as JSON."""

import json
import math
import os
from pathlib import Path

import numpy as np

from fastmargin.io.file_sets import require_all_writable, write_all
from fastmargin.learning import plots
from fastmargin.oct.tissue.evaluation import Evaluation
from fastmargin.oct.tissue.figures import Spread
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.report import html
from fastmargin.report.oct.wording import words

_SYNTHETIC = "SYNTHETIC COHORT: these figures are of generated volumes, and say nothing of tissue."
_NETWORKS = {"oct": "OCT", "attenuation": "attenuation", "both": "OCT + attenuation"}
_METRICS = {"precision": "PPV", "npv": "NPV", "auc": "AUC", "mcc": "MCC"}
_FILES = ("evaluation.html", "evaluation.json")


def summarize_evaluation(evaluation: Evaluation) -> str:
    """Each metric's mean and deviation over the folds, as a table for a terminal."""
    rows = _table(evaluation)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*_cautions(evaluation), *_scope(evaluation), "", *lines])


def require_room(directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the files would be refused."""
    require_all_writable(directory, _FILES, overwrite=overwrite)


def write_evaluation(
    evaluation: Evaluation, directory: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write evaluation.html and .json in `directory`, and return the path of the page."""
    require_room(directory, overwrite=overwrite)
    contents = _page(evaluation), json.dumps(evaluation.to_dict()).encode() + b"\n"
    write_all(directory, dict(zip(_FILES, contents, strict=True)))
    return Path(directory, _FILES[0])


def _cautions(evaluation: Evaluation) -> list[str]:
    return [_SYNTHETIC] if evaluation.synthetic else []


def _scope(evaluation: Evaluation) -> list[str]:
    specimens = evaluation.specimens
    used = ", ".join(f"{sum(s.counts[k] for s in specimens)} {words(k)}" for k in CLASSES)
    left = ", ".join(f"{sum(s.indeterminate[k] for s in specimens)} {words(k)}" for k in CLASSES)
    patients = len({each.patient for each in specimens})
    lines = [
        f"{evaluation.folds} folds of {patients} patients. Sub-images scored: {used}.",
        f"Indeterminate, and not scored: {left}.",
    ]
    if evaluation.comparisons and evaluation.folds < 6:
        lines.append("With fewer than 6 folds, Wilcoxon's test cannot give p < 0.05.")
    return lines


def _table(evaluation: Evaluation) -> list[list[str]]:
    networks, pairs = evaluation.networks, evaluation.comparisons
    tests = [f"p, {pair.first} v. {pair.second}" if len(pairs) > 1 else "p" for pair in pairs]
    rows = [["mean ± SD over folds", *(_NETWORKS[name] for name in networks), *tests]]
    for key in next(iter(networks.values())).metrics:
        label, _, metric = key.rpartition(".")
        rows.append(
            [
                f"{words(label) or 'total'} {_METRICS.get(metric, metric)}",
                *(_spread(found.metrics[key]) for found in networks.values()),
                *(_number(pair.p_values[key]) for pair in pairs),
            ]
        )
    return rows


def _spread(spread: Spread) -> str:
    known = sum(not math.isnan(value) for value in spread.folds)
    partial = f" ({known} of {len(spread.folds)} folds)" if 0 < known < len(spread.folds) else ""
    return _number(spread.mean) + (f" ± {spread.sd:.3f}" if known > 1 else "") + partial


def _number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.3f}"


def _page(evaluation: Evaluation) -> bytes:
    networks = {_NETWORKS[name]: found for name, found in evaluation.networks.items()}
    rocs = [
        plots.roc_plot({name: found.roc[k] for name, found in networks.items()}, words(k))
        for k in CLASSES
    ]
    names = [words(label) for label in CLASSES]
    matrices = [plots.confusion_plot(n.confusion, names, name) for name, n in networks.items()]
    learning = [
        plots.learning_plot(
            {
                "training": n.curves[0].training["loss"],
                "validation": n.curves[0].validation["loss"],
            },
            name,
        )
        for name, n in networks.items()
    ]
    return html.render(
        "oct_evaluation.html",
        evaluation=evaluation,
        networks=networks,
        cautions=_cautions(evaluation),
        scope=_scope(evaluation),
        table=_table(evaluation),
        rocs=[html.data_url(picture) for picture in rocs],
        matrices=[html.data_url(picture) for picture in matrices],
        learning=[html.data_url(picture) for picture in learning],
        mistakes=_mistakes(evaluation),
        spread=_spread,
        number=_number,
    )


def _mistakes(evaluation: Evaluation) -> list[list[tuple[int, int]]]:
    """By specimen and network: the sub-images misclassified, and the malignant among them."""
    truth, specimen = (
        np.array(evaluation.sub_images.label),
        np.array(evaluation.sub_images.specimen),
    )
    malignant = truth == CLASSES.index("malignant")
    wrong = [np.argmax(n.probabilities, 1) != truth for n in evaluation.networks.values()]
    return [
        [(int(each[own].sum()), int((each & malignant)[own].sum())) for each in wrong]
        for own in (specimen == number for number in range(len(evaluation.specimens)))
    ]
