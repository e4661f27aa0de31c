"""The result files of one volume."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastmargin.errors import InputError
from fastmargin.oct.tissue.result import Result
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.report import folders, html
from fastmargin.report.oct import pictures, wording
from fastmargin.report.wording import printable

_MALIGNANT = "#b3261e"


@dataclass(frozen=True)
class _Cell:
    row: int
    col: int
    label: str
    note: str


def write_report(
    result: Result,
    directory: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html and result.json in a folder under `directory`, which is returned.

    The folder is named after the volume's file, or `name`. A second volume of the same name gets
    "name-2". The same volume again is an error, unless `overwrite` is set.
    """
    if not isinstance(result, Result):
        raise InputError(f"expected a fastmargin.oct.Result, not {type(result).__name__}")
    source = result.provenance.source
    title = printable(name or Path(source or "volume").name)
    files = {
        "result.json": json.dumps(result.to_dict()).encode() + b"\n",
        "report.html": _page(result, title),
    }
    stem, identity = folders.stem_and_identity(source, name)
    return folders.write_folder(directory, stem, identity, files, overwrite=overwrite)


def _page(result: Result, name: str) -> bytes:
    views = {
        "oct": (result.oct_db, None, pictures.OCT_COLOURS),
        "attenuation": (result.attenuation, 0, pictures.ATTENUATION_COLOURS),
    }
    images = {}
    for key, (image, low, colours) in views.items():
        limits = pictures.display_range(image, low)
        url = html.data_url(pictures.coloured(image, limits, colours), compress_level=1)
        images[key] = {"url": url, "limits": limits, "gradient": pictures.gradient(colours)}
    height, width = np.multiply(result.oct_db.shape, result.provenance.scanner.voxel_um[:2]) / 1000
    return html.render(
        "oct_specimen.html",
        colour=_MALIGNANT if result.counts["malignant"] else html.NEUTRAL,
        result=result,
        name=name,
        text=wording,
        images=images,
        cells=_cells(result),
        colours=pictures.COLOURS,
        height_mm=height,
        width_mm=width,
        bar_mm=max((mm for mm in (1, 2, 5, 10, 20) if mm <= width / 4), default=0.5),
    )


def _cells(result: Result) -> list[_Cell]:
    """Malignant ones last, so that their outlines lie on top."""
    found, cells = result.sub_images, []
    for (row, col), label in np.ndenumerate(found.label):
        if label == "indeterminate":
            cells.append(_Cell(row, col, label, wording.REASONS[str(found.reason[row, col])]))
        elif label != "background":
            shares = zip(CLASSES, found.probabilities[row, col], strict=True)
            note = ", ".join(f"{wording.words(name)} {share:.2f}" for name, share in shares)
            cells.append(_Cell(row, col, label, note))
    return sorted(cells, key=lambda cell: cell.label == "malignant")
