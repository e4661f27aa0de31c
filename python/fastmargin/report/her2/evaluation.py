"""An evaluation as text and as files."""

from pathlib import Path
from typing import Any

from fastmargin.her2.evaluation import Evaluation, Trial
from fastmargin.report import charts, folders, html, wording
from fastmargin.report.wording import decimal

_CURVES = {k: k.capitalize() for k in ("loss", "accuracy", "precision", "recall")} | {"auc": "AUC"}
_POOLED = "Precision, recall and AUC are means over the classes; pooled ones count as Keras does."


def summarize_evaluation(found: Evaluation) -> str:
    """Each network's figures, as lines for a terminal."""
    return _statement(found).text_with(_table(found))


def write_evaluation(
    found: Evaluation, directory: folders.Directory, *, overwrite: bool = False
) -> Path:
    """Write evaluation.html, .json and .csv, which has each image, and give the first."""
    page, rows = _page(found), _rows(found)
    return folders.write_study(directory, page, found.to_dict(), rows, overwrite=overwrite)


def _statement(found: Evaluation) -> wording.Statement:
    lines = [wording.SYNTHETIC_COHORT] * found.synthetic
    if found.design == "trained_model":
        lines.append("A model names no patient, so make sure that it was not trained on these.")
    elif not found.patients_known:
        lines.append(wording.NO_PATIENTS)
    return wording.Statement("Evaluation", "HER2 scoring from H&E", lines, _scope(found))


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
        rows.append([name, *map(decimal, values)])
    return [list(column) for column in zip(*rows, strict=True)] if len(rows) == 2 else rows


def _rows(found: Evaluation) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {"file": each.file, "patient": each.patient, "truth": each.label, "fold": each.fold}
        for each in found.images
    ]
    for name, trial in found.networks.items():
        for row, shares in zip(rows, trial.probabilities, strict=True):
            row |= {f"{name} {c}": p for c, p in zip(found.classes, shares, strict=True)}
    return rows


def _page(found: Evaluation) -> bytes:
    firsts = {name: trial.trainings[0] for name, trial in found.networks.items()}
    facts: dict[str, dict[str, Any]] = {
        f"Settings of {name}": vars(found.networks[name].settings) | vars(first.schedule)
        for name, first in firsts.items()
    }
    highest = {name: trial.figures.highest for name, trial in found.networks.items()}
    return html.render(
        "her2/evaluation.html",
        _statement(found),
        {"Provenance": wording.training_facts(next(iter(firsts.values()))), **facts},
        table=_table(found),
        notes=[],
        charts={},
        evaluation=found,
        highest=wording.figures_table(highest),
        trials={name: _shown(trial) for name, trial in found.networks.items()},
    )


def _shown(trial: Trial) -> dict[str, Any]:
    found, curves = trial.figures, trial.trainings[0].curves
    table = [["class", "images", "precision", "recall", "F1", "AUC"]]
    for (label, each), row in zip(found.classes.items(), found.confusion, strict=True):
        values = each.precision, each.sensitivity, each.f1, each.auc
        table.append([label, f"{sum(row):,}", *map(decimal, values)])
    return {
        "table": table,
        "tested": [
            charts.roc_chart({name: each.roc for name, each in found.classes.items()}),
            charts.Confusion("Confusion", list(found.classes), found.confusion),
        ],
        "learning": [charts.learning_chart(curves, title, key) for key, title in _CURVES.items()],
    }
