"""An evaluation as text and as files."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin.oct.tissue.evaluation import Evaluation
from fastmargin.oct.tissue.figures import Spread
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.report import charts, folders, html, wording
from fastmargin.report.oct.wording import words
from fastmargin.report.wording import decimal

_NETWORKS = {"oct": "OCT", "attenuation": "attenuation", "both": "OCT + attenuation"}
_METRICS = {"precision": "PPV", "npv": "NPV", "auc": "AUC", "mcc": "MCC"}


def summarize_evaluation(found: Evaluation) -> str:
    """Each metric's mean and deviation over the folds, as lines for a terminal."""
    return _statement(found).text_with(_table(found))


def write_evaluation(
    found: Evaluation, directory: folders.Directory, *, overwrite: bool = False
) -> Path:
    """Write evaluation.html, .json and .csv, which has each sub-image, and give the first."""
    page, rows = _page(found), _rows(found)
    return folders.write_study(directory, page, found.to_dict(), rows, overwrite=overwrite)


def _statement(evaluation: Evaluation) -> wording.Statement:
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
    cautions = [wording.SYNTHETIC_COHORT] * evaluation.synthetic
    return wording.Statement("Evaluation", "OCT tissue classification", cautions, lines)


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
                *(decimal(pair.p_values[key]) for pair in pairs),
            ]
        )
    return rows


def _spread(spread: Spread) -> str:
    known = sum(not math.isnan(value) for value in spread.folds)
    partial = f" ({known} of {len(spread.folds)} folds)" if 0 < known < len(spread.folds) else ""
    return decimal(spread.mean) + (f" ± {spread.sd:.3f}" if known > 1 else "") + partial


def _rows(found: Evaluation) -> list[dict[str, Any]]:
    tested, rows = found.sub_images, []
    for k, specimen in enumerate(found.specimens[number] for number in tested.specimen):
        row = {"file": specimen.file, "patient": specimen.patient, "row": tested.row[k]}
        row |= {"col": tested.col[k], "truth": CLASSES[tested.label[k]], "fold": tested.fold[k]}
        for name, each in found.networks.items():
            row |= {f"{name} {c}": p for c, p in zip(CLASSES, each.probabilities[k], strict=True)}
        rows.append(row)
    return rows


def _page(found: Evaluation) -> bytes:
    networks = {_NETWORKS[name]: each for name, each in found.networks.items()}
    names, scanner = [words(label) for label in CLASSES], found.scanner
    calibrated = "calibrated" if scanner.calibrated else "not calibrated"
    facts = {"Scanner": f"voxels of {scanner.spacing}, {calibrated}"}
    return html.render(
        "oct/evaluation.html",
        _statement(found),
        {"Provenance": facts | wording.training_facts(found), "Settings": found.settings},
        table=_table(found),
        notes=["Each class is scored against the other two."],
        charts={
            "ROC: the mean over folds, with one standard deviation shaded": [
                charts.roc_chart({name: each.roc[k] for name, each in networks.items()}, words(k))
                for k in CLASSES
            ],
            "Confusion, over all folds": [
                charts.Confusion(name, names, each.confusion) for name, each in networks.items()
            ],
            "Learning curves, in the first fold": [
                charts.learning_chart(each.curves[0], name) for name, each in networks.items()
            ],
        },
        evaluation=found,
        networks=networks,
        malignant=wording.figures_table({name: each.malignant for name, each in networks.items()}),
        mistakes=_mistakes(found),
        spread=_spread,
    )


def _mistakes(evaluation: Evaluation) -> list[list[tuple[int, int]]]:
    """By specimen and network: the sub-images misclassified, and the malignant among them."""
    truth, specimen = (
        np.array(evaluation.sub_images.label),
        np.array(evaluation.sub_images.specimen),
    )
    malignant = truth == CLASSES.index("malignant")
    wrong = [np.argmax(n.probabilities, 1) != truth for n in evaluation.networks.values()]
    size = len(evaluation.specimens)
    counts = [
        [np.bincount(specimen[own], minlength=size) for own in (each, each & malignant)]
        for each in wrong
    ]
    return [[(int(a), int(b)) for a, b in row] for row in np.transpose(counts, (2, 0, 1))]
