"""All of an image's result files."""

import dataclasses
import io
import json
import os
from pathlib import Path

import numpy as np
from PIL import Image

from fastmargin.confocal.measurement import Measurement
from fastmargin.confocal.parameters import DUCTAL, NUCLEAR, PARAMETERS, STD_IND
from fastmargin.confocal.verdict import Result
from fastmargin.report import folders
from fastmargin.report.confocal import drawing, sentences, tables
from fastmargin.report.html import NEUTRAL, data_url, render
from fastmargin.report.marks import VERDICT_COLOURS
from fastmargin.report.wording import printable

OUTLINES_FILE = "ducts-auto.geojson"
_OVERLAY_PX, _CLOSE_UP_PX = 2400, 1200
_CLOSE_UPS = 8
_DUCTS_PLOTTED = 8
_URGENCY = {"malignant": 0, "indeterminate": 1, "benign": 2}


def write_report(
    result: Result | Measurement,
    directory: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.jpg, sites.csv, nuclei.csv, ducts.csv and result.json.

    They go in a folder under `directory` that is named after the image, and that is returned.
    Outlines that were found automatically go beside them, as ducts-auto.geojson.
    """
    measured, judged = sentences.unpack(result)
    stem, identity = folders.stem_and_identity(measured.image.source, name)
    folders.find_folder(directory, stem, identity, overwrite=overwrite)
    title = printable(name or Path(measured.image.source or stem).name)
    picture = drawing.overlay(measured, _OVERLAY_PX)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=92)
    files = {
        "result.json": json.dumps(result.to_dict(), allow_nan=False).encode() + b"\n",
        "sites.csv": tables.sites_csv(measured, judged, title),
        "nuclei.csv": tables.nuclei_csv(measured),
        "ducts.csv": tables.ducts_csv(measured),
        "overlay.jpg": jpeg.getvalue(),
        "report.html": _page(measured, judged, picture, title),
    }
    if measured.duct_mode == "auto":  # so given outlines, which may be this very file, stay safe
        files[OUTLINES_FILE] = tables.outlines_geojson(measured)
    return folders.write_folder(directory, stem, identity, files, overwrite=overwrite)


def require_room(source: str, directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the report on this file could not be written."""
    folders.find_folder(directory, *folders.stem_and_identity(source, None), overwrite=overwrite)


def _page(measured: Measurement, judged: Result | None, picture: Image.Image, name: str) -> bytes:
    is_mosaic = len(measured.sites) > 1
    shown = _most_urgent(measured, judged) if is_mosaic else []
    return render(
        "confocal_image.html",
        colour=VERDICT_COLOURS[judged.label] if judged else NEUTRAL,
        name=name,
        measured=measured,
        judged=judged,
        is_mosaic=is_mosaic,
        picture=data_url(picture, "JPEG", quality=85),
        close_ups=[
            (i, data_url(drawing.overlay(measured, _CLOSE_UP_PX, i), "JPEG", quality=80))
            for i in shown
        ],
        plots=_field_plots(measured, judged) if is_mosaic else _site_plots(measured),
        reached=judged.model.tree.leaves_for(measured.sites[0].values) if judged else [],
        families={"Nuclei": NUCLEAR, "Ducts": DUCTAL},
        settings=dataclasses.asdict(measured.settings),
        drawing=drawing,
        sentences=sentences,
        parameters=PARAMETERS,
    )


def _most_urgent(measured: Measurement, judged: Result | None) -> list[int]:
    def rank(index: int) -> tuple[int, float]:
        values = measured.sites[index].values
        return _URGENCY[judged.verdicts[index].label] if judged else 0, -values["area_fraction"]

    return sorted(range(len(measured.sites)), key=rank)[:_CLOSE_UPS]


def _site_plots(measured: Measurement) -> list[drawing.BoxPlot]:
    nuclei, image = measured.nuclei, measured.image
    unit = "µm" if image.pixel_size_um else "px"
    walled = [(number, duct) for number, duct in enumerate(measured.ducts, 1) if duct.lumens]
    widths = {f"duct {number}": duct.wall_widths_px for number, duct in walled[:_DUCTS_PLOTTED]}
    lengths = {
        "Inter-nuclear distance": {"nuclei": nuclei.nearest_px},
        "Nuclear diameter": {"nuclei": nuclei.diameter_px},
        "Wall width": widths,
    }
    scale = image.pixel_size_um or 1
    return [
        drawing.box_plot(f"{title} ({unit})", {label: px * scale for label, px in groups.items()})
        for title, groups in lengths.items()
    ]


def _field_plots(measured: Measurement, judged: Result | None) -> list[drawing.BoxPlot]:
    """Of the fields that got each label."""
    labels = np.array([v.label for v in judged.verdicts] if judged else ["fields"])
    plots = []
    for name in (STD_IND, "area_fraction", "density_per_mm2"):
        values = np.array([site.values[name] for site in measured.sites])
        groups = {k: values[np.resize(labels == k, len(values))] for k in sorted(set(labels))}
        plots.append(drawing.box_plot(PARAMETERS[name], groups))
    return plots
