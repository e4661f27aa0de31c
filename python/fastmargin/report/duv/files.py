"""All of a slide's result files."""

import contextlib
import os
from pathlib import Path

from fastmargin.duv.result import Result
from fastmargin.errors import InputError
from fastmargin.io.slides import Slide, open_slide
from fastmargin.ops.arrays import Array
from fastmargin.report import folders
from fastmargin.report.duv import exports, marks
from fastmargin.report.duv.overlay import overlay
from fastmargin.report.duv.page import report_html
from fastmargin.report.exports import json_file
from fastmargin.report.pictures import Pictures, png, take_pictures
from fastmargin.report.wording import require_kind

FILE_NAMES = ("result.json", "patches.csv", "objects.geojson", "overlay.png", "report.html")
_CLOSE_UPS = 12


def write_report(
    result: Result,
    image: str | os.PathLike[str] | Slide | Array,
    directory: folders.Directory,
    *,
    name: str | None = None,
    identity: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.png, patches.csv, objects.geojson and result.json.

    They go in a folder under `directory` that is named after the slide, and that is returned. A
    second slide of the same name gets "name-2". The same slide again is an error, unless
    `overwrite` is set.

    Args:
        image: What was classified. It is read as it was then, with the same channels.
        name: The slide's name; by default its file's, or "slide" for an array.
        identity: What makes two slides the same; by default the file's path, or the array's name.
    """
    require_kind(result, Result)
    with contextlib.ExitStack() as opened:
        if not isinstance(image, Slide):
            image = opened.enter_context(_reopen(image, result))
        place = folders.place_for(
            image.source, directory, name, overwrite=overwrite, unnamed="slide", identity=identity
        )
        pictures = _pictures(result, image)
    contents = (
        json_file(result.to_dict()),
        exports.patches_csv(result, place.title),
        exports.objects_geojson(result),
        png(overlay(result, pictures.preview, place.title)),
        report_html(result, pictures, place.title),
    )
    return place.write(dict(zip(FILE_NAMES, contents, strict=True)))


def _reopen(image: str | os.PathLike[str] | Array, result: Result) -> Slide:
    made = result.provenance
    if isinstance(image, str | os.PathLike):
        return open_slide(image, channels=made.channels, pixel_size_um=result.pixel_size_um)
    return open_slide(image, channel_order=made.channel_order)


def _pictures(result: Result, slide: Slide) -> Pictures:
    if (slide.height, slide.width) != (result.height, result.width):
        raise InputError(
            f"the image is {slide.width} × {slide.height} px, but the result is of one that is "
            f"{result.width} × {result.height}"
        )
    patches, made = result.patches, result.provenance
    if slide.source and made.source and slide.source_version != made.source_version:
        raise InputError(f"{slide.source}: not the file that was classified, or changed since")
    shown = [marks.close_up_patch(result, focus) for focus in result.foci[:_CLOSE_UPS]]
    boxes = [
        (int(patches.y[i]), int(patches.x[i]), int(patches.height[i]), int(patches.width[i]))
        for i in shown
    ]
    return take_pictures(slide, boxes, made.settings.white_level, made.threads)
