"""All of an image's result files."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

from fastmargin.confocal.measurement import Measurement
from fastmargin.confocal.parameters import DUCTAL, NUCLEAR, PARAMETERS, STD_IND
from fastmargin.confocal.verdict import Result
from fastmargin.report import charts, folders
from fastmargin.report.confocal import exports, pictures, wording
from fastmargin.report.confocal.room import require_room
from fastmargin.report.exports import json_file
from fastmargin.report.html import data_url, render
from fastmargin.report.pictures import png
from fastmargin.report.wording import Statement, image_size, run_facts

OUTLINES_FILE = "ducts-auto.geojson"
_PICTURE_PX, _CLOSE_UP_PX = 2400, 1200
_CLOSE_UPS = 8
_DUCTS_PLOTTED = 8
_URGENCY = {"malignant": 0, "indeterminate": 1, "benign": 2}


def write_report(
    result: Result | Measurement,
    directory: folders.Directory,
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.png, sites.csv, nuclei.csv, ducts.csv and result.json.

    They go in a folder under `directory` that is named after the image, and that is returned.
    Outlines that were found automatically go beside them, as ducts-auto.geojson.
    """
    measured, judged = wording.unpack(result)
    place = require_room(measured.image.source, directory, name, overwrite=overwrite)
    said = wording.statement(measured, judged, place.title)
    picture = pictures.outlined(measured, _PICTURE_PX)
    files = {
        "result.json": json_file(result.to_dict()),
        "sites.csv": exports.sites_csv(measured, judged, place.title),
        "nuclei.csv": exports.nuclei_csv(measured),
        "ducts.csv": exports.ducts_csv(measured),
        "overlay.png": png(pictures.field_overlay(measured, judged, picture, said)),
        "report.html": _page(measured, judged, picture, said),
    }
    if measured.duct_mode == "auto":  # so given outlines, which may be this very file, stay safe
        files[OUTLINES_FILE] = exports.outlines_geojson(measured)
    return place.write(files)


def _page(
    measured: Measurement, judged: Result | None, picture: Image.Image, said: Statement
) -> bytes:
    is_mosaic = len(measured.sites) > 1
    shown = _most_urgent(measured, judged) if is_mosaic else []
    facts = {"Image": image_size(*measured.image.size, measured.image.pixel_size_um)}
    if judged:
        facts |= run_facts(judged)
    reached = []  # A frame round "benign" would seem to clear an indeterminate site.
    if judged and not is_mosaic and judged.label != "indeterminate":
        reached = judged.model.tree.leaves_for(measured.sites[0].values)
    return render(
        "confocal/report.html",
        said,
        {"Provenance": facts, "Settings": dataclasses.asdict(measured.settings)},
        measured=measured,
        judged=judged,
        is_mosaic=is_mosaic,
        picture=data_url(picture, quality=85),
        close_ups=[
            (i, data_url(pictures.outlined(measured, _CLOSE_UP_PX, i), quality=80)) for i in shown
        ],
        plots=_field_plots(measured, judged) if is_mosaic else _site_plots(measured),
        reached=reached,
        families={"Nuclei": NUCLEAR, "Ducts": DUCTAL},
        keys=pictures.KEYS,
        text=wording,
        parameters=PARAMETERS,
    )


def _most_urgent(measured: Measurement, judged: Result | None) -> list[int]:
    def rank(index: int) -> tuple[int, float]:
        values = measured.sites[index].values
        return _URGENCY[judged.verdicts[index].label] if judged else 0, -values["area_fraction"]

    return sorted(range(len(measured.sites)), key=rank)[:_CLOSE_UPS]


def _site_plots(measured: Measurement) -> list[charts.BoxPlot]:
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
        charts.box_plot(f"{title} ({unit})", {label: px * scale for label, px in groups.items()})
        for title, groups in lengths.items()
    ]


def _field_plots(measured: Measurement, judged: Result | None) -> list[charts.BoxPlot]:
    """Of the fields that got each label."""
    labels = np.array([v.label for v in judged.verdicts] if judged else ["fields"])
    plots = []
    for name in (STD_IND, "area_fraction", "density_per_mm2"):
        values = np.array([site.values[name] for site in measured.sites])
        groups = {k: values[np.resize(labels == k, len(values))] for k in sorted(set(labels))}
        plots.append(charts.box_plot(PARAMETERS[name], groups))
    return plots
