"""A sweep of MSER's settings as text and as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from fastmargin.confocal.tuning import Tuning
from fastmargin.report import folders, html, wording
from fastmargin.report.confocal import pictures


def summarize_tuning(found: Tuning) -> str:
    """The area fraction of nuclei at each value, as lines for a terminal."""
    table, best = [["area fraction at", "benign", "malignant", "difference", ""]], found.best
    for trial in found.trials:
        figures = [f"{value:.4f}" for value in (trial.benign, trial.malignant, trial.difference)]
        mark = "greatest" if best[trial.setting] == trial.value else ""
        table.append([f"{trial.setting} {trial.value:g}", *figures, mark])
    return _statement(found).text_with(table)


def write_tuning(found: Tuning, directory: folders.Directory, *, overwrite: bool = False) -> Path:
    """Write tuning.html, .json and .csv, and give the first."""

    def overlays(masks: Mapping[str, Any]) -> dict[str, str]:
        tinted = {k: pictures.tinted(pixels, masks[k]) for k, pixels in found.samples.items()}
        return {k: html.data_url(Image.fromarray(rgb), quality=90) for k, rgb in tinted.items()}

    page = html.render(
        "confocal/tuning.html",
        _statement(found),
        {"Provenance": {"Table": Path(found.table).name}},
        tuning=found,
        trials=[(trial, overlays(trial.masks)) for trial in found.trials],
    )
    whole = found.to_dict()
    return folders.write_study(
        directory, page, whole, whole["trials"], overwrite=overwrite, study="tuning"
    )


def _statement(found: Tuning) -> wording.Statement:
    options = " ".join(f"--{key.replace('_', '-')} {value:g}" for key, value in found.best.items())
    advice = f"If the overlays show nuclei at these values, train with: {options}"
    return wording.Statement("MSER sweep", "Confocal morphometry", [], [advice])
