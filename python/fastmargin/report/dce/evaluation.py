"""An evaluation as text, as a page and as JSON."""

import collections
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastmargin.dce.settings import CLASSES, NETWORKS
from fastmargin.io.file_sets import require_all_writable, write_all
from fastmargin.learning import plots
from fastmargin.report import html
from fastmargin.report.dce import pictures
from fastmargin.report.evaluation import FIGURES, figure
from fastmargin.report.wording import printable

if TYPE_CHECKING:
    from fastmargin.dce.evaluation import Evaluation

_FILES = ("evaluation.html", "evaluation.json")
_PICTURED = 500


def summarize_evaluation(found: "Evaluation") -> str:
    """The figures with their intervals, and the comparisons, as lines for a terminal."""
    rows = _table(found)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    notes = [*_comparisons(found), "", *_labels(found)]
    return "\n".join([*_cautions(found), _design(found), "", *lines, "", *notes])


def require_room(directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the files would be refused."""
    require_all_writable(directory, _FILES, overwrite=overwrite)


def write_evaluation(
    found: "Evaluation", directory: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write evaluation.html and .json in `directory`, and return the path of the page."""
    require_room(directory, overwrite=overwrite)
    contents = _page(found), json.dumps(found.to_dict()).encode() + b"\n"
    write_all(directory, dict(zip(_FILES, contents, strict=True)))
    return Path(directory, _FILES[0])


def _cautions(found: "Evaluation") -> list[str]:
    lines = []
    if found.synthetic:
        lines.append("SYNTHETIC COHORT: these figures say nothing of patients.")
    if not found.patients_named:
        lines.append("NO PATIENTS ARE NAMED: if one has several studies, the figures are too high.")
    return lines


def _design(found: "Evaluation") -> str:
    how = "The table's own split" if found.folds == 1 else f"{found.folds} folds by patient"
    patients = len({case.patient for case in found.cases})
    return (
        f"{how}: {len(found.cases)} cases of {patients} patients tested. Upgraded is positive, "
        f"above {found.settings['threshold']:g}. Intervals are 95%."
    )


def _table(found: "Evaluation") -> list[list[str]]:
    rows = [["", *FIGURES.values()]]
    for part in ("test", "validation"):
        for name, each in found.networks.items():
            if figures := getattr(each, part):
                title = f"{NETWORKS[name].title}, {part}"
                rows.append([title, *(figure(figures, key) for key in FIGURES)])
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
    roc = plots.roc_plot({f"{k}, AUC {each.auc:.2f}": each.roc for k, each in scored.items()})
    matrices = [plots.confusion_plot(each.confusion, CLASSES, k) for k, each in scored.items()]
    learning = [
        plots.learning_plot(
            {part: getattr(each.curves[0], part)["loss"] for part in ("training", "validation")}, k
        )
        for k, each in networks.items()
    ]
    return html.render(
        "dce_evaluation.html",
        found=found,
        titles=list(networks),
        cautions=_cautions(found),
        design=_design(found),
        table=_table(found),
        notes=[*_comparisons(found), *_labels(found)],
        roc=html.data_url(roc),
        matrices=[html.data_url(each) for each in matrices],
        learning=[html.data_url(each) for each in learning],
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
        urls = [html.data_url(each, "JPEG", quality=80) for each in images]
        rows.append({"name": printable(case.file), "truth": case.truth, "urls": urls, "own": own})
    return rows
