"""A slide's HTML report."""

import dataclasses
from collections.abc import Iterable
from importlib import resources

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fastmargin.duv.result import Result
from fastmargin.report import marks
from fastmargin.report.html import data_url, render
from fastmargin.report.pictures import Pictures

# From 0 to 1. Lightness rises throughout, so it reads the same without colour vision.
_RAMP = np.array([(14, 12, 60), (92, 30, 140), (200, 70, 100), (250, 160, 40), (255, 250, 170)])
_FOCI_LISTED = 200
_MAP_SIDE = 256


def report_html(result: Result, pictures: Pictures, name: str) -> bytes:
    script = (resources.files(__package__) / "templates" / "viewer.js").read_text("utf-8")
    patches = result.patches
    hovered = ("x", "y", "width", "height", "probability", "importance")
    return render(
        "slide.html",
        name=name,
        result=result,
        colour=marks.VERDICT_COLOURS[result.label],
        preview=data_url(pictures.preview, "JPEG", quality=85),
        probability=_probability_layer(result),
        importance=data_url(_coloured(_upsampled(result.importance_map)), "PNG"),
        ramp=", ".join(f"rgb({r} {g} {b})" for r, g, b in _RAMP),
        marks=[
            (mark, _path(mark.lines(patches)), _path(np.array(s) * 16.0 + 2 for s in mark.strokes))
            for mark in marks.MARKS
        ],
        outlines=_path(r for f in result.foci for r in marks.rings(marks.outline(result, f))),
        foci=[(focus, marks.label_point(result, focus)) for focus in result.foci[:_FOCI_LISTED]],
        close_ups=[data_url(picture, "JPEG", quality=92) for picture in pictures.close_ups],
        settings=dataclasses.asdict(result.provenance.settings),
        viewer={
            "scale": marks.scale_steps(result),
            "patches": np.stack([getattr(patches, key) for key in hovered], 1).round(3).tolist(),
        },
        script=script,
    )


def _path(lines: Iterable[NDArray[np.float64]]) -> str:
    return "".join("M" + " ".join(f"{v:.0f}" for v in line.ravel().tolist()) for line in lines)


def _coloured(values: NDArray[np.floating]) -> Image.Image:
    """Transparent where the value is NaN."""
    stops, known = np.linspace(0, 1, len(_RAMP)), np.nan_to_num(values)
    channels = [np.interp(known, stops, channel) for channel in _RAMP.T]
    return Image.fromarray(np.dstack([*channels, 255 * ~np.isnan(values)]).astype(np.uint8))


def _upsampled(heat: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(heat).resize((_MAP_SIDE,) * 2, Image.Resampling.BILINEAR))


def _probability_layer(result: Result) -> str:
    """A pixel for each cell."""
    cells = np.full(result.grid_shape, np.nan)
    cells[result.patches.row, result.patches.col] = result.patches.probability
    return data_url(_coloured(cells), "PNG")
