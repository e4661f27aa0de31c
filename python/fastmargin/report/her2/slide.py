"""The result files of one image."""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fastmargin.her2.explanation import ExplainedTile, Explanation
from fastmargin.her2.result import Result
from fastmargin.io.atomic import output_errors
from fastmargin.report import folders, html
from fastmargin.report.her2 import pictures, wording
from fastmargin.report.her2.nuclei import draw_outlines
from fastmargin.report.her2.nuclei_exports import nuclei_csv, nuclei_geojson
from fastmargin.report.wording import printable

_NO_SCORE = "#7a5800"
_TILE_FILE = re.compile(r"tile-\d+-(grad-cam\.(png|npz)|nuclei\.(csv|geojson))")
_INSIDE, _OUTSIDE = "#00e676", "#8a8f98"


def write_report(
    found: Result | Explanation,
    directory: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, result.json and map.png in a folder under `directory`, and return it.

    The folder is named after the image's file, or `name`. An explanation has a folder of its own,
    which also holds each tile's maps and nuclei.
    """
    result, tiles = wording.parts(found)
    source, score_map = result.provenance.source, pictures.score_map(result)
    files = {
        "result.json": json.dumps(found.to_dict()).encode() + b"\n",
        "map.png": _png(score_map),
    }
    # Numbered, not named by place, so that a later report replaces them.
    shown = [_add_tile(files, f"tile-{k}", tile, result) for k, tile in enumerate(tiles, 1)]
    colours = [f"#{rgb.tobytes().hex()}" for rgb in pictures.class_colours(len(result.classes))]
    files["report.html"] = html.render(
        "her2_slide.html",
        colour=_NO_SCORE if result.score is None else html.NEUTRAL,
        result=result,
        explanation=found if isinstance(found, Explanation) else None,
        name=printable(name or Path(source or "image").name),
        text=wording,
        colours=dict(zip(result.classes, colours, strict=True)),
        preview=html.data_url(Image.fromarray(result.preview), "JPEG", quality=88),
        map=html.data_url(score_map, "JPEG", quality=88),
        tiles=shown,
    )
    place = _place(source, name, explained=isinstance(found, Explanation))
    folder = folders.write_folder(directory, *place, files, overwrite=overwrite)
    with output_errors(folder):
        for file in list(folder.iterdir()):
            if _TILE_FILE.fullmatch(file.name) and file.name not in files:  # an earlier report's
                file.unlink()
    return folder


def require_room(
    source: str, directory: str | os.PathLike[str], *, explained: bool, overwrite: bool
) -> None:
    """Fail now, if the report would be refused."""
    folders.find_folder(directory, *_place(source, None, explained=explained), overwrite=overwrite)


def _place(source: str | None, name: str | None, *, explained: bool) -> tuple[str, str]:
    stem, identity = folders.stem_and_identity(source, name)
    kind = "explained" if explained else "scored"
    return f"{stem}-{kind}", f"her2 {kind} {identity}"


def _add_tile(
    files: dict[str, bytes], stem: str, tile: ExplainedTile, result: Result
) -> dict[str, Any]:
    """Adds its files, and gives what the page shows of it."""
    sheet = pictures.side_by_side(tile, synthetic=result.provenance.synthetic)
    arrays, maps = io.BytesIO(), dict[str, Any](tile.maps)
    np.savez(arrays, **maps)
    files |= {f"{stem}-grad-cam.png": _png(sheet), f"{stem}-grad-cam.npz": arrays.getvalue()}
    region = None
    placed = tile.nuclei_on_slide(result.layout.cells.size)
    if tile.nuclei is not None and placed is not None:
        inside, picture = tile.in_region, pictures.region_picture(tile)
        for own, colour in ((~inside, _OUTSIDE), (inside, _INSIDE)):
            picture = draw_outlines(picture, tile.nuclei.select(own), colour=colour)
        region = html.data_url(picture, "JPEG", quality=88)
        extra = {"at_edge": tile.nuclei.at_edge, "in_region": inside}  # the tile's edge cuts them
        files[f"{stem}-nuclei.csv"] = nuclei_csv(placed, extra)
        files[f"{stem}-nuclei.geojson"] = nuclei_geojson(placed, extra)
    return {"tile": tile, "sheet": html.data_url(sheet, "JPEG", quality=90), "region": region}


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()
