"""The result files of one image."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fastmargin.her2.explanation import ExplainedTile, Explanation
from fastmargin.her2.result import Result
from fastmargin.io.atomic import output_errors
from fastmargin.report import folders, html
from fastmargin.report.exports import json_file
from fastmargin.report.her2 import pictures, wording
from fastmargin.report.her2.nuclei.exports import nuclei_csv, nuclei_geojson
from fastmargin.report.her2.nuclei.pictures import draw_outlines
from fastmargin.report.her2.nuclei.wording import column_title
from fastmargin.report.her2.room import require_room
from fastmargin.report.pictures import css_colours, png
from fastmargin.report.wording import image_size, run_facts

_TILE_FILE = re.compile(r"tile-\d+-(grad-cam\.(png|npz)|nuclei\.(csv|geojson))")
_INSIDE, _OUTSIDE = "#00e676", "#8a8f98"


def write_report(
    result: Result | Explanation,
    directory: folders.Directory,
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.png and result.json.

    They go in a folder under `directory` that is named after the image, and that is returned. An
    explanation has a folder of its own, which also holds each tile's maps and nuclei.
    """
    scored, tiles = wording.parts(result)
    made, explained = scored.provenance, isinstance(result, Explanation)
    place = require_room(made.source, directory, name, overwrite=overwrite, explained=explained)
    said, score_map = wording.statement(scored, place.title), pictures.score_map(scored)
    files = {
        "result.json": json_file(result.to_dict()),
        "overlay.png": png(pictures.score_overlay(scored, score_map, said)),
    }
    # Numbered, not named by place, so that a later report replaces them.
    shown = [_add_tile(files, f"tile-{k}", tile, scored) for k, tile in enumerate(tiles, 1)]
    facts = {"Image": image_size(*scored.layout.cells.size, made.pixel_size_um)}
    files["report.html"] = html.render(
        "her2/report.html",
        said,
        {"Provenance": facts | run_facts(scored), "Settings": vars(made.settings)},
        result=scored,
        explanation=result,
        text=wording,
        column_title=column_title,
        colours=css_colours(pictures.class_colours(len(scored.classes))),
        preview=html.data_url(Image.fromarray(scored.preview), quality=88),
        map=html.data_url(score_map, quality=88),
        tiles=shown,
    )
    folder = place.write(files)
    with output_errors(folder):
        for file in list(folder.iterdir()):
            if _TILE_FILE.fullmatch(file.name) and file.name not in files:  # an earlier report's
                file.unlink()
    return folder


def _add_tile(
    files: dict[str, bytes], stem: str, tile: ExplainedTile, result: Result
) -> dict[str, Any]:
    """Adds its files, and gives what the page shows of it."""
    sheet = pictures.side_by_side(tile, synthetic=result.provenance.synthetic)
    arrays, maps = io.BytesIO(), dict[str, Any](tile.maps)
    np.savez(arrays, **maps)
    files |= {f"{stem}-grad-cam.png": png(sheet), f"{stem}-grad-cam.npz": arrays.getvalue()}
    region = None
    placed = tile.nuclei_on_slide(result.layout.cells.size)
    if tile.nuclei is not None and placed is not None:
        inside, picture = tile.in_region, pictures.region_picture(tile)
        for own, colour in ((~inside, _OUTSIDE), (inside, _INSIDE)):
            picture = draw_outlines(picture, tile.nuclei.select(own), colour=colour)
        region = html.data_url(picture, quality=88)
        extra = {"at_edge": tile.nuclei.at_edge, "in_region": inside}  # the tile's edge cuts them
        files[f"{stem}-nuclei.csv"] = nuclei_csv(placed, extra)
        files[f"{stem}-nuclei.geojson"] = nuclei_geojson(placed, extra)
    return {"tile": tile, "sheet": html.data_url(sheet, quality=90), "region": region}
