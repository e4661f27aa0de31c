"""All of the result files on an image's nuclei."""

import io
import json
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fastmargin.errors import InputError
from fastmargin.her2.nuclei.matching import MIN_IOU, Matches
from fastmargin.her2.nuclei.result import Nuclei
from fastmargin.her2.nuclei.tiles import ImageSource, opened
from fastmargin.report import folders
from fastmargin.report.her2.nuclei_exports import OUTLINE, nuclei_csv, nuclei_geojson
from fastmargin.report.html import data_url, render
from fastmargin.report.pictures import Box, take_pictures
from fastmargin.report.wording import printable

__all__ = [
    "agreement",
    "draw_outlines",
    "nuclei_csv",
    "nuclei_geojson",
    "summarize_nuclei",
    "write_nuclei_report",
]

_CLOSE_UP_PX, _CLOSE_UP_ZOOM = 256, 3
_SMALLEST_OUTLINE_PX = 2  # of a ray, as drawn: a smaller nucleus is a dot
_BOLD_OUTLINE_PX = 10
_UNITS = {"um": "µm", "um2": "µm²", "px": "px", "px2": "px²"}


def write_nuclei_report(
    nuclei: Nuclei,
    image: ImageSource,
    directory: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> Path:
    """Write report.html, overlay.jpg, nuclei.csv, nuclei.geojson and result.json.

    They go in a folder under `directory` that is named after the image, and that is returned.
    """
    with opened(image) as slide:
        if (slide.height, slide.width) != (nuclei.height, nuclei.width):
            raise InputError("this is not the image in which the nuclei were found")
        place = _place(slide.source, name)
        folders.find_folder(directory, *place, overwrite=overwrite)
        box, white = _densest(nuclei), max(255, round(nuclei.provenance.levels[1]))
        pictures = take_pictures(slide, [box], white, threads or os.cpu_count() or 1)
    overlay = draw_outlines(pictures.preview, nuclei)
    overlay.save(jpeg := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    close_up = pictures.close_ups[0].resize((box[3] * _CLOSE_UP_ZOOM, box[2] * _CLOSE_UP_ZOOM))
    result = nuclei.to_dict()
    page = render(
        "her2_nuclei.html",
        name=printable(name or Path(slide.source or place[0]).name),
        result=result,
        titles={key: _title(key) for key in result["quartiles"]},
        overlay=data_url(overlay, "JPEG", quality=85, subsampling=0),
        close_up=data_url(draw_outlines(close_up, nuclei, box=box), "JPEG", quality=90),
        box=box,
    )
    files = {
        "result.json": json.dumps(result, allow_nan=False).encode() + b"\n",
        "nuclei.csv": nuclei_csv(nuclei),
        "nuclei.geojson": nuclei_geojson(nuclei),
        "overlay.jpg": jpeg.getvalue(),
        "report.html": page,
    }
    return folders.write_folder(directory, *place, files, overwrite=overwrite)


def require_room(source: str, directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the report on this file could not be written."""
    folders.find_folder(directory, *_place(source, None), overwrite=overwrite)


def draw_outlines(
    picture: Image.Image,
    nuclei: Nuclei,
    colour: tuple[int, int, int] | str = OUTLINE,
    *,
    box: Box | None = None,
) -> Image.Image:
    """On a copy of a picture, at any scale, of the whole image or of this box of it."""
    top, left, height, width = box or (0, 0, nuclei.height, nuclei.width)
    scale, drawn = np.divide(picture.size, (width, height)), picture.convert("RGB")
    reach = nuclei.rays.max(1) * scale.max()
    origins = (nuclei.origins - (left, top)) * scale
    shown = ((origins > -reach[:, None]) & (origins < picture.size + reach[:, None])).all(1)
    pen, is_dot = ImageDraw.Draw(drawn), reach < _SMALLEST_OUTLINE_PX
    thickness = 2 if len(nuclei) and np.median(reach) >= _BOLD_OUTLINE_PX else 1
    pen.point(origins[shown & is_dot].ravel().tolist(), colour)
    for ring in (nuclei.select(shown & ~is_dot).outlines - (left, top)) * scale:
        pen.line([*ring.ravel().tolist(), *ring[0]], colour, thickness)
    return drawn


def summarize_nuclei(nuclei: Nuclei) -> str:
    summary = nuclei.summary()
    text = f"{len(nuclei):,} {'nucleus' if len(nuclei) == 1 else 'nuclei'}"
    if (density := summary["density_per_mm2"]) is not None:
        text += f", {density:,.0f} per mm²"
    unit = "um" if nuclei.pixel_size_um else "px"
    if diameters := summary["quartiles"][f"diameter_{unit}"]:
        text += f", median diameter {diameters[1]:.1f} {_UNITS[unit]}"
    return text


def agreement(matches: Matches) -> str:
    return (
        f"F1 {matches.f1:.3f} at IoU {MIN_IOU} (precision {matches.precision:.3f}, recall "
        f"{matches.recall:.3f}): {matches.matched:,} matched of {matches.drawn:,} drawn and "
        f"{matches.found:,} found, in {matches.images} image{'s' * (matches.images != 1)}"
    )


def _place(source: str | None, name: str | None) -> tuple[str, str]:
    """Apart from the folder of the same image's other results."""
    stem, identity = folders.stem_and_identity(source, name)
    return f"{stem}-nuclei", f"nuclei of {identity}"


def _densest(nuclei: Nuclei) -> Box:
    size = nuclei.height, nuclei.width
    edges = [np.arange(0, length + _CLOSE_UP_PX, _CLOSE_UP_PX) for length in size]
    counts, *_ = np.histogram2d(nuclei.y, nuclei.x, edges)
    height, width = (min(_CLOSE_UP_PX, length) for length in size)
    top, left = (int(at) * _CLOSE_UP_PX for at in np.unravel_index(counts.argmax(), counts.shape))
    return min(top, size[0] - height), min(left, size[1] - width), height, width


def _title(column: str) -> str:
    name, _, unit = column.rpartition("_")
    return (f"{name.replace('_', ' ')} ({_UNITS[unit]})" if name else column).capitalize()
