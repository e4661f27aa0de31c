"""All of the result files on an image's nuclei."""

from pathlib import Path

import numpy as np

from fastmargin.errors import InputError
from fastmargin.her2.nuclei.result import Nuclei
from fastmargin.her2.nuclei.tiles import ImageSource, opened
from fastmargin.report import folders, html, overlay
from fastmargin.report.exports import json_file
from fastmargin.report.her2.nuclei import exports, wording
from fastmargin.report.her2.nuclei.pictures import OUTLINE, draw_outlines
from fastmargin.report.her2.nuclei.room import require_room
from fastmargin.report.pictures import Box, Pictures, png, take_pictures
from fastmargin.report.wording import Statement, decimal, image_size, require_kind, run_facts

_CLOSE_UP_PX, _CLOSE_UP_ZOOM = 256, 3


def write_report(
    result: Nuclei,
    image: ImageSource,
    directory: folders.Directory,
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.png, nuclei.csv, nuclei.geojson and result.json.

    They go in a folder under `directory` that is named after the image, and that is returned.
    """
    require_kind(result, Nuclei)
    made, box = result.provenance, _densest(result)
    with opened(image) as slide:
        if (slide.height, slide.width) != (result.height, result.width):
            raise InputError("this is not the image in which the nuclei were found")
        place = require_room(slide.source, directory, name, overwrite=overwrite)
        pictures = take_pictures(slide, [box], max(255, round(made.levels[1])), made.threads)
    said = wording.statement(result, place.title)
    picture = draw_outlines(overlay.fitted(pictures.preview), result)
    overlay.add_scale_bar(picture, result.width, result.pixel_size_um)
    files = {
        "result.json": json_file(result.to_dict()),
        "nuclei.csv": exports.nuclei_csv(result),
        "nuclei.geojson": exports.nuclei_geojson(result),
        "overlay.png": png(overlay.framed(picture, said, [overlay.Key("nucleus", OUTLINE, 2)])),
        "report.html": _page(result, pictures, box, said),
    }
    return place.write(files)


def _page(nuclei: Nuclei, pictures: Pictures, box: Box, said: Statement) -> bytes:
    made, summary = nuclei.provenance, nuclei.summary()
    close_up = pictures.close_ups[0].resize((box[3] * _CLOSE_UP_ZOOM, box[2] * _CLOSE_UP_ZOOM))
    facts = {"Image": image_size(nuclei.height, nuclei.width, nuclei.pixel_size_um)}
    settings = {
        "StarDist model": made.name,
        "Probability over": f"{made.probability:.4g}",
        "Overlap at most": f"{made.overlap:.4g}",
        "Grey levels": f"{made.levels[0]:g} to {made.levels[1]:g}",
    }
    quartiles = [
        [wording.column_title(key), *(decimal(value, 2) for value in values)]
        for key, values in summary["quartiles"].items()
        if values
    ]
    return html.render(
        "her2/nuclei.html",
        said,
        {"Provenance": facts | run_facts(nuclei), "Settings": settings},
        summary=summary,
        quartiles=quartiles,
        picture=html.data_url(draw_outlines(pictures.preview, nuclei), quality=85, subsampling=0),
        close_up=html.data_url(draw_outlines(close_up, nuclei, box=box), quality=90),
        box=box,
    )


def _densest(nuclei: Nuclei) -> Box:
    size = nuclei.height, nuclei.width
    edges = [np.arange(0, length + _CLOSE_UP_PX, _CLOSE_UP_PX) for length in size]
    counts, *_ = np.histogram2d(nuclei.y, nuclei.x, edges)
    height, width = (min(_CLOSE_UP_PX, length) for length in size)
    top, left = (int(at) * _CLOSE_UP_PX for at in np.unravel_index(counts.argmax(), counts.shape))
    return min(top, size[0] - height), min(left, size[1] - width), height, width
