"""An evaluation as text and as files."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin.confocal.evaluation import Evaluation
from fastmargin.confocal.parameters import NUCLEAR, PARAMETERS
from fastmargin.confocal.statistics import ParameterFigures
from fastmargin.learning import metrics
from fastmargin.report import charts, folders, html, wording
from fastmargin.report.confocal import exports
from fastmargin.report.confocal import wording as text
from fastmargin.report.exports import table_csv

_PLOTTED = 3  # of the nuclear parameters, and of the ductal
_METHODS = {
    "published": "Published tree",
    "cut_by_site": "StdIND cut, by site",
    "cut_by_patient": "StdIND cut, by patient",
    "tree_by_patient": "Fitted tree, by patient",
    "tree_by_site": "Fitted tree, by site",
}


def summarize_evaluation(found: Evaluation) -> str:
    """Each method's figures with their intervals, as lines for a terminal."""
    return _statement(found).text_with(_table(found), text.PUBLISHED_LIMITS)


def write_evaluation(
    found: Evaluation, directory: folders.Directory, *, overwrite: bool = False
) -> Path:
    """Write evaluation.html, .json, .csv and evaluation-parameters.csv, and give the first."""
    columns = [field.name for field in dataclasses.fields(ParameterFigures)]
    parameters = table_csv([vars(each) for each in found.parameters], columns)
    page, rows = _page(found), _site_rows(found)
    return folders.write_study(
        directory, page, found.to_dict(), rows, overwrite=overwrite, parameters=parameters
    )


def _statement(found: Evaluation) -> wording.Statement:
    flaws = Counter(site.flaws[0] for site in found.sites if site.flaws)
    flawed = "".join(f", {count:,} with {flaw}" for flaw, count in flaws.most_common())
    grounds = [
        f"{len(found.sites):,} sites{flawed}. An indeterminate one counts as wrong. "
        "Intervals are 95%.",
        "By site, a patient's other sites stay in the training set, which flatters the figures.",
    ]
    cautions = [wording.SYNTHETIC_COHORT] * found.synthetic
    if "cut_by_patient" not in found.methods:
        cautions.append(wording.NO_PATIENTS)
    return wording.Statement("Evaluation", "Confocal morphometry", cautions, grounds)


def _table(found: Evaluation) -> wording.Table:
    rows = {}
    for name, method in found.methods.items():
        rows[_METHODS[name]] = method.figures
        if method.tree_alone is not method.figures:
            rows[f"{_METHODS[name]}, with flaws ignored"] = method.tree_alone
    return wording.figures_table(rows)


def _page(found: Evaluation) -> bytes:
    ranked = [f for f in found.parameters if f.group == "all" or f.parameter not in NUCLEAR]
    best = [figures for figures in ranked if figures.parameter in NUCLEAR][:_PLOTTED]
    best += [figures for figures in ranked if figures.parameter not in NUCLEAR][:_PLOTTED]
    trees = {_METHODS[name]: method.figures.roc for name, method in found.methods.items()}
    single = {PARAMETERS[figures.parameter]: _roc(found, figures) for figures in best}
    curves = {"Trees": trees, "Single parameters": single}
    return html.render(
        "confocal/evaluation.html",
        _statement(found),
        {"Provenance": {"Table": Path(found.table).name}},
        table=_table(found),
        notes=[text.PUBLISHED_LIMITS],
        charts={"ROC": [charts.roc_chart(each, title) for title, each in curves.items() if each]},
        evaluation=found,
        methods=_METHODS,
        ranked=ranked,
        plots=[_by_diagnosis(found, figures.parameter) for figures in best],
        text=text,
        parameters=PARAMETERS,
    )


def _site_rows(evaluation: Evaluation) -> list[dict[str, Any]]:
    rows = []
    for index, (entry, site) in enumerate(zip(evaluation.entries, evaluation.sites, strict=True)):
        file = entry.file
        known = {"file": file.row.cells["file"], "patient": file.patient, "truth": file.label}
        known |= {"diagnosis": entry.diagnosis, "synthetic": str(int(evaluation.synthetic))}
        said = {name: method.verdicts[index].label for name, method in evaluation.methods.items()}
        rows.append(known | said | exports.site_cells(site))
    return rows


def _values(evaluation: Evaluation, name: str) -> Any:
    """NaN for the sites that the parameter was not ranked on."""
    values = np.full(len(evaluation.sites), np.nan)
    for index in evaluation.sound:
        if name in NUCLEAR or evaluation.sites[index].has_duct:
            values[index] = evaluation.sites[index].values[name]
    return values


def _roc(evaluation: Evaluation, figures: ParameterFigures) -> metrics.Roc:
    values = _values(evaluation, figures.parameter)
    known, truth = np.isfinite(values), np.array([e.is_malignant for e in evaluation.entries])
    sign = -1 if figures.malignant_mean < figures.benign_mean else 1
    return metrics.roc_curve(truth[known], sign * values[known])


def _by_diagnosis(evaluation: Evaluation, name: str) -> charts.BoxPlot:
    values, kinds = _values(evaluation, name), np.array([e.diagnosis for e in evaluation.entries])
    order = dict.fromkeys(
        e.diagnosis for e in sorted(evaluation.entries, key=lambda e: e.file.label)
    )
    return charts.box_plot(PARAMETERS[name], {kind: values[kinds == kind] for kind in order})
