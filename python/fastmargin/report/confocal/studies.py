"""The files of an evaluation and of a sweep."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fastmargin.confocal.evaluation import Evaluation
from fastmargin.confocal.parameters import NUCLEAR, PARAMETERS
from fastmargin.confocal.statistics import ParameterFigures
from fastmargin.confocal.tuning import Tuning
from fastmargin.learning import metrics, plots
from fastmargin.report import folders
from fastmargin.report.confocal import drawing, sentences, tables
from fastmargin.report.html import data_url, render
from fastmargin.report.wording import printable

_PLOTTED = 3  # of the nuclear parameters, and of the ductal


def write_evaluation(
    evaluation: Evaluation, directory: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write report.html, sites.csv, parameters.csv and evaluation.json, in a folder of theirs."""
    ranked = [f for f in evaluation.parameters if f.group == "all" or f.parameter not in NUCLEAR]
    nuclear = [figures for figures in ranked if figures.parameter in NUCLEAR][:_PLOTTED]
    ductal = [figures for figures in ranked if figures.parameter not in NUCLEAR][:_PLOTTED]
    curves = {sentences.METHODS[name]: m.figures.roc for name, m in evaluation.methods.items()}
    singles = {f.parameter: _roc(evaluation, f) for f in nuclear + ductal}
    page = render(
        "confocal_evaluation.html",
        name=printable(Path(evaluation.table).name),
        evaluation=evaluation,
        curves=[
            data_url(plots.roc_plot(each, title))
            for title, each in (("Trees", curves), ("Single parameters", singles))
            if each
        ],
        ranked=ranked,
        plots=[_by_diagnosis(evaluation, figures.parameter) for figures in nuclear + ductal],
        sentences=sentences,
        parameters=PARAMETERS,
    )
    columns = [field.name for field in dataclasses.fields(ParameterFigures)]
    files = {
        "evaluation.json": json.dumps(evaluation.to_dict()).encode() + b"\n",
        "sites.csv": tables.table_csv(_site_rows(evaluation)),
        "parameters.csv": tables.table_csv([vars(f) for f in evaluation.parameters], columns),
        "report.html": page,
    }
    place = _place(evaluation.table, "evaluation")
    return folders.write_folder(directory, *place, files, overwrite=overwrite)


def write_tuning(
    tuning: Tuning, directory: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write report.html, sweep.csv and tuning.json, in a folder of theirs."""

    def overlays(masks: Mapping[str, Any]) -> dict[str, str]:
        tinted = {k: drawing.tinted(pixels, masks[k]) for k, pixels in tuning.samples.items()}
        return {k: data_url(Image.fromarray(rgb), "JPEG", quality=90) for k, rgb in tinted.items()}

    page = render(
        "confocal_tuning.html",
        name=printable(Path(tuning.table).name),
        tuning=tuning,
        trials=[(trial, overlays(trial.masks)) for trial in tuning.trials],
        sentences=sentences,
    )
    whole = tuning.to_dict()
    files = {
        "tuning.json": json.dumps(whole).encode() + b"\n",
        "sweep.csv": tables.table_csv(whole["trials"]),
        "report.html": page,
    }
    place = _place(tuning.table, "tuning")
    return folders.write_folder(directory, *place, files, overwrite=overwrite)


def require_room(table: str, study: str, directory: str, *, overwrite: bool) -> None:
    """Fail now, if this table's "evaluation" or "tuning" could not be written."""
    folders.find_folder(directory, *_place(table, study), overwrite=overwrite)


def _place(table: str, study: str) -> tuple[str, str]:
    return f"{Path(table).stem}-{study}", f"confocal {study} {os.path.realpath(table)}"


def _site_rows(evaluation: Evaluation) -> list[dict[str, Any]]:
    rows = []
    for index, (entry, site) in enumerate(zip(evaluation.entries, evaluation.sites, strict=True)):
        file = entry.file
        known = {"file": file.row.cells["file"], "patient": file.patient, "label": file.label}
        known |= {"diagnosis": entry.diagnosis, "synthetic": str(int(evaluation.synthetic))}
        said = {name: method.verdicts[index].label for name, method in evaluation.methods.items()}
        rows.append(known | said | tables.site_cells(site))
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


def _by_diagnosis(evaluation: Evaluation, name: str) -> drawing.BoxPlot:
    values, kinds = _values(evaluation, name), np.array([e.diagnosis for e in evaluation.entries])
    order = dict.fromkeys(
        e.diagnosis for e in sorted(evaluation.entries, key=lambda e: e.file.label)
    )
    return drawing.box_plot(PARAMETERS[name], {kind: values[kinds == kind] for kind in order})
