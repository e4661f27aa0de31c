"""The result files of one volume."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fastmargin.oct.tissue.result import Result
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.report import folders, html
from fastmargin.report.exports import json_file
from fastmargin.report.oct import pictures, wording
from fastmargin.report.oct.room import require_room
from fastmargin.report.pictures import css_colours, png
from fastmargin.report.wording import require_kind, run_facts


@dataclass(frozen=True)
class _Cell:
    row: int
    col: int
    label: str
    note: str


def write_report(
    result: Result,
    directory: folders.Directory,
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.png and result.json.

    They go in a folder under `directory` that is named after the volume, and that is returned.
    """
    require_kind(result, Result)
    place = require_room(result.provenance.source, directory, name, overwrite=overwrite)
    en_face = pictures.en_face_picture(pictures.previewed(result.oct_db))
    files = {
        "result.json": json_file(result.to_dict()),
        "overlay.png": png(pictures.class_overlay(result, en_face, place.title)),
        "report.html": _page(result, en_face, place.title),
    }
    return place.write(files)


def _page(result: Result, en_face: Image.Image, name: str) -> bytes:
    made = result.provenance
    oct_db, attenuation = map(pictures.previewed, (result.oct_db, result.attenuation))
    limits = pictures.display_range(attenuation, 0)
    heat = pictures.heat_picture(attenuation, limits)
    images = {
        "oct": (html.data_url(en_face), pictures.display_range(oct_db), pictures.GREYS),
        "attenuation": (html.data_url(heat, quality=90, subsampling=0), limits, pictures.HEAT),
    }
    height, width = np.multiply(result.oct_db.shape, made.scanner.voxel_um[:2]) / 1000
    facts = {
        "Scan": f"{height:.3g} × {width:.3g} mm (y, x), voxels of {made.scanner.spacing}",
        "Noise floor": "none seen" if made.noise_db is None else f"{made.noise_db:.1f} dB",
    }
    return html.render(
        "oct/report.html",
        wording.statement(result, name),
        {"Provenance": facts | run_facts(result), "Settings": vars(made.settings)},
        result=result,
        text=wording,
        images={
            key: {"url": url, "limits": limits, "ramp": css_colours(colours[::14])}
            for key, (url, limits, colours) in images.items()
        },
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
