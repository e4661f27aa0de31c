"""A slide's HTML report."""

import dataclasses
from collections.abc import Iterable
from importlib import resources

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fastmargin.duv.result import Result
from fastmargin.report.duv import marks, wording
from fastmargin.report.html import data_url, render
from fastmargin.report.overlay import scale_steps
from fastmargin.report.pictures import Pictures, css_colours, heat_colours, ramp
from fastmargin.report.wording import image_size, run_facts

_FOCI_LISTED = 200
_MAP_SIDE = 256


def report_html(result: Result, pictures: Pictures, name: str) -> bytes:
    script = (resources.files("fastmargin.report") / "templates/duv/viewer.js").read_text("utf-8")
    patches, made = result.patches, result.provenance
    hovered = ("x", "y", "width", "height", "probability", "importance")
    facts = {
        "Image": image_size(result.height, result.width, result.pixel_size_um),
        **run_facts(result),
        "Instruction set": made.isa,
        "Feature weights": made.feature_sha256,
        "Importance weights": made.importance_sha256,
    }
    return render(
        "duv/report.html",
        wording.statement(result, name),
        {"Provenance": facts, "Settings": dataclasses.asdict(made.settings)},
        result=result,
        text=wording,
        preview=data_url(pictures.preview, quality=85),
        probability=_probability_layer(result),
        importance=data_url(_coloured(_upsampled(result.importance_map))),
        ramp=css_colours(ramp(9)),
        marks=[
            (mark, _path(mark.lines(patches)), _path(np.array(s) * 16.0 + 2 for s in mark.strokes))
            for mark in marks.MARKS
        ],
        outlines=_path(marks.rings(marks.outlines(result))),
        foci=[(focus, marks.label_point(result, focus)) for focus in result.foci[:_FOCI_LISTED]],
        close_ups=[data_url(picture, quality=92) for picture in pictures.close_ups],
        viewer={
            "scale": scale_steps(max(result.height, result.width), result.pixel_size_um),
            "patches": np.stack([getattr(patches, key) for key in hovered], 1).round(3).tolist(),
        },
        script=script,
    )


def _path(lines: Iterable[NDArray[np.float64]]) -> str:
    return "".join("M" + " ".join(f"{v:.0f}" for v in line.ravel().tolist()) for line in lines)


def _coloured(values: NDArray[np.floating]) -> Image.Image:
    """Transparent where the value is NaN."""
    opacity = np.uint8(255) * ~np.isnan(values)
    return Image.fromarray(np.dstack([heat_colours(values), opacity]))


def _upsampled(heat: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(heat).resize((_MAP_SIDE,) * 2, Image.Resampling.BILINEAR))


def _probability_layer(result: Result) -> str:
    """A pixel for each cell."""
    cells = np.full(result.grid_shape, np.nan)
    cells[result.patches.row, result.patches.col] = result.patches.probability
    return data_url(_coloured(cells))
