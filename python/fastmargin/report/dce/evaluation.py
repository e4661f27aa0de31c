"""An evaluation as text and as files."""

import collections
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastmargin.dce.settings import CLASSES, NETWORKS
from fastmargin.report import charts, folders, html, wording
from fastmargin.report.dce import pictures

if TYPE_CHECKING:
    from fastmargin.dce.evaluation import Evaluation

_PICTURED = 500


def summarize_evaluation(found: "Evaluation") -> str:
    """The figures with their intervals, and the comparisons, as lines for a terminal."""
    return _statement(found).text_with(_table(found), *_comparisons(found), *_labels(found))


def write_evaluation(
    found: "Evaluation", directory: folders.Directory, *, overwrite: bool = False
) -> Path:
    """Write evaluation.html, .json and .csv, which has each case, and give the first."""
    page, rows = _page(found), _rows(found)
    return folders.write_study(directory, page, found.to_dict(), rows, overwrite=overwrite)


def _statement(found: "Evaluation") -> wording.Statement:
    cautions = [wording.SYNTHETIC_COHORT] * found.synthetic
    cautions += [] if found.patients_named else [wording.NO_PATIENTS]
    how = "The table's own split" if found.folds == 1 else f"{found.folds} folds by patient"
    patients = len({case.patient for case in found.cases})
    design = (
        f"{how}: {len(found.cases)} cases of {patients} patients tested. Upgraded is positive, "
        f"above {found.settings['threshold']:g}. Intervals are 95%."
    )
    return wording.Statement("Evaluation", "Upgrade of DCIS, from DCE-MRI", cautions, [design])


def _table(found: "Evaluation") -> wording.Table:
    rows = {
        f"{NETWORKS[name].title}, {part}": figures
        for part in ("test", "validation")
        for name, each in found.networks.items()
        if (figures := getattr(each, part))
    }
    return wording.figures_table(rows)


def _rows(found: "Evaluation") -> list[dict[str, Any]]:
    rows = [dict(vars(case)) for case in found.cases]
    for name, each in found.networks.items():
        for row, result in zip(rows, each.results, strict=True):
            row |= {f"{name} {key}": getattr(result, key) for key in ("label", "reason", "score")}
    return rows


def _comparisons(found: "Evaluation") -> list[str]:
    lines = [
        f"AUC of {NETWORKS[pair.first].title} less that of {NETWORKS[pair.second].title}: "
        f"{pair.auc_difference:+.2f} ({pair.interval[0]:+.2f} to {pair.interval[1]:+.2f})."
        for pair in found.comparisons
        if not math.isnan(pair.auc_difference)
    ]
    for each in found.networks.values():
        if each.box_overlap is not None:
            lines.append(f"The detector's mean intersection over union: {each.box_overlap:.2f}.")
    return lines


def _labels(found: "Evaluation") -> list[str]:
    """With the safeguards, which the figures leave aside."""
    lines = []
    for name, each in found.networks.items():
        parts = []
        for truth in CLASSES:
            pairs = zip(found.cases, each.results, strict=True)
            said = collections.Counter(r.label for case, r in pairs if case.truth == truth)
            counts = ", ".join(f"{count} {label}" for label, count in said.most_common())
            parts.append(f"of {said.total()} truly {truth}, {counts or 'none'}")
        if unscored := sum(math.isnan(result.score) for result in each.results):
            parts.append(f"{unscored} have no score, and are not in the figures")
        lines.append(f"{NETWORKS[name].title}, with the safeguards: {'; '.join(parts)}.")
    return lines


def _page(found: "Evaluation") -> bytes:
    networks = {NETWORKS[name].title: each for name, each in found.networks.items()}
    scored = {title: each.test for title, each in networks.items() if each.test}
    fold = ", in the first fold" if found.folds > 1 else ""
    return html.render(
        "dce/evaluation.html",
        _statement(found),
        {"Provenance": wording.training_facts(found), "Settings": found.settings},
        table=_table(found),
        notes=[*_comparisons(found), *_labels(found)],
        charts={
            "ROC and confusion": charts.binary_charts(scored, CLASSES),
            f"Learning curves{fold}": [
                charts.learning_chart(each.curves[0], title) for title, each in networks.items()
            ],
        },
        found=found,
        titles=list(networks),
        cases=_cases(found),
    )


def _cases(found: "Evaluation") -> list[dict[str, Any]]:
    """Those that most networks got wrong come first."""
    results = zip(*(each.results for each in found.networks.values()), strict=True)
    pairs = sorted(
        zip(found.cases, results, strict=True),
        key=lambda pair: -sum(result.label != pair[0].truth for result in pair[1]),
    )
    rows = []
    for case, own in pairs[:_PICTURED]:
        images = [each.reduce(2) for each in pictures.overviews(own[0].prepared)]
        urls = [html.data_url(each, quality=80) for each in images]
        rows.append({"name": case.file, "truth": case.truth, "urls": urls, "own": own})
    return rows
