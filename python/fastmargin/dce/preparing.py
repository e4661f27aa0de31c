"""From a study's files to the networks' inputs."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from PIL import Image

from fastmargin.dce import enhancement
from fastmargin.dce.case import Case
from fastmargin.dce.prepared import Facts, Lesion, Prepared
from fastmargin.dce.settings import PHASES, SIDES, Preparation
from fastmargin.dce.subtraction import standardised
from fastmargin.errors import InputError
from fastmargin.io.mri import Grid, Volumes, read_mask, read_study
from fastmargin.ops.arrays import whole_number

VERSION = 3  # of what is computed here; part of the cache's key
_MOST_ACROSS = 0.1  # of a lesion, beyond the middle of the image
_ONE_BREAST_MM = 180  # a narrower image cannot hold both
_BOTH_BREASTS_MM = 260  # a wider one is taken to, since some tools move the origin
_OVERVIEW_PX = 384

Box = tuple[int, ...]  # top, left, bottom, right


def prepare_case(
    case: Case, preparation: Preparation | None = None, threads: int | None = None
) -> Prepared:
    count = (psutil.cpu_count() or 1) if threads is None else whole_number("threads", threads, 1)
    but = [] if case.mask is None else [Path(case.mask)]
    study = read_study(case.study, PHASES, series=case.series, but=but)
    mask = None if case.mask is None else read_mask(case.mask, study.grid, case.segment)
    try:
        return _prepared(study, mask, case, preparation or Preparation(), count)
    except InputError as error:
        raise InputError(f"{os.fspath(case.study)}: {error}") from error


def _prepared(
    study: Volumes, mask: NDArray[np.bool_] | None, case: Case, how: Preparation, threads: int
) -> Prepared:
    grid, (depth, height, width) = study.grid, study.grid.shape
    if depth < how.slices:
        raise InputError(f"it has {depth} slices, and a sequence takes {how.slices}")
    _require_both_breasts(grid)
    areas = np.zeros(depth, int) if mask is None else np.array(list(map(np.count_nonzero, mask)))
    side, centre = _side(case, mask), _centre(case, grid, areas)
    sequence = np.arange(how.slices) + np.clip(centre - how.slices // 2, 0, depth - how.slices)
    slices = np.union1d(sequence, np.flatnonzero(areas))
    front = max(1, round(how.front_share * height))
    halves = [(0, 0, front, width // 2), (0, width // 2, front, width)]
    quarter, opposite = halves if side == SIDES[0] else halves[::-1]

    images = standardised(study.voxels, slices, how.clip_percent, threads)
    middle = images[slices.searchsorted(centre)]
    floor, gains, washout = enhancement.survey(study)
    relative = enhancement.relative(study, centre, floor)
    size_mm = grid.spacing_mm[1:] * (height, width)
    overview_px = np.maximum(1, size_mm / size_mm.max() * _OVERVIEW_PX).round().astype(int)

    box, lesion = None, None
    regions = np.empty((0, PHASES - 1, how.region_px, how.region_px), np.float16)
    outline, boxes = regions[:, 0] > 0, np.empty((0, 4), np.float32)
    if mask is not None:
        box = _box(mask[slices].max(0), grid, how.margin_mm)
        regions = _resized(_crop(images, box), how.region_px)
        outline = _resized(_crop(mask[slices], box), how.region_px) >= 0.5
        found = [_box_in(quarter, mask[z], grid, how.margin_mm) for z in sequence]
        boxes = np.array(found, np.float32)
        lesion = _measured(study, mask, areas, slices, box, quarter, floor)
    facts = Facts(
        preparation=how,
        shape=grid.shape,
        spacing_mm=tuple(grid.spacing_mm.tolist()),
        gains=gains,
        washout=washout,
        side=side,
        centre_slice=centre + 1,
        centre_mm=round(_height_mm(grid, centre), 2),
        sequence=tuple((sequence + 1).tolist()),
        slices=tuple((slices + 1).tolist()),
        quarter_box=quarter,
        region_box=box,
        lesion=lesion,
    )
    return Prepared(
        facts,
        quarter=_resized(_crop(images, quarter)[slices.searchsorted(sequence)], how.quarter_px),
        opposite=_resized(_crop(middle, opposite), how.quarter_px),
        enhancement=np.stack(
            [_resized(_crop(relative, each), how.quarter_px) for each in (quarter, opposite)]
        ),
        overview=_resized(middle, *overview_px.tolist()),
        region=regions,
        outline=outline,
        boxes=boxes,
    )


def _require_both_breasts(grid: Grid) -> None:
    """The image's halves are taken for the patient's sides."""
    width_mm = grid.shape[2] * grid.spacing_mm[2]
    middle_mm = grid.position_mm(np.subtract(grid.shape, 1) / 2)[0]
    is_aside = abs(middle_mm) > width_mm / 4
    if width_mm < (_BOTH_BREASTS_MM if is_aside else _ONE_BREAST_MM):
        raise InputError(
            f"it must cover both breasts, but spans {width_mm:.0f} mm from right to left, with its "
            f"middle {abs(middle_mm):.0f} mm from the midline"
        )


def _side(case: Case, mask: NDArray[np.bool_] | None) -> str:
    if mask is None:
        return str(case.side)
    left = np.count_nonzero(mask[..., mask.shape[2] // 2 :]) / np.count_nonzero(mask)
    if _MOST_ACROSS < left < 1 - _MOST_ACROSS:
        raise InputError(
            "the mask lies on both sides of the image's middle; a case is one lesion, in a study "
            "of both breasts"
        )
    side = SIDES[int(left > 0.5)]
    if case.side not in (None, side):
        raise InputError(f"the side is given as {case.side}, but the mask is on the {side}")
    return side


def _centre(case: Case, grid: Grid, areas: NDArray[np.int64]) -> int:
    """From 0: the slice that was given, or else the lesion's nearest to its centroid."""
    depth, held = grid.shape[0], np.flatnonzero(areas)
    if case.centre_mm is not None:
        centre = round((case.centre_mm - _height_mm(grid, 0)) / float(grid.steps_mm[0, 2]))
    elif case.centre_slice is not None:
        centre = case.centre_slice - 1
    else:
        return int(held[np.abs(held - np.average(held, weights=areas[held])).argmin()])
    if not 0 <= centre < depth:
        raise InputError(
            f"the centre lies outside its slices, which are 1 to {depth}, from "
            f"{_height_mm(grid, 0):.1f} to {_height_mm(grid, depth - 1):.1f} mm"
        )
    if len(held) and not areas[centre]:
        raise InputError(
            f"the centre is slice {centre + 1}, where the mask is empty; it spans slices "
            f"{held[0] + 1} to {held[-1] + 1}, counted from the feet"
        )
    return centre


def _height_mm(grid: Grid, z: int) -> float:
    return float(grid.position_mm((z, (grid.shape[1] - 1) / 2, (grid.shape[2] - 1) / 2))[2])


def _box(plane: NDArray[np.bool_], grid: Grid, margin_mm: float) -> Box:
    """The smallest round every voxel whose centre is within the margin of one of the lesion's."""
    held, reach = np.argwhere(plane), np.floor(margin_mm / grid.spacing_mm[1:]).astype(int)
    low, high = np.maximum(held.min(0) - reach, 0), np.minimum(held.max(0) + 1 + reach, plane.shape)
    return (*low.tolist(), *high.tolist())


def _box_in(quarter: Box, plane: NDArray[np.bool_], grid: Grid, margin_mm: float) -> list[float]:
    inside = _crop(plane, quarter)
    if not inside.any():
        return [math.nan] * 4
    top, left, bottom, right = np.divide(_box(inside, grid, margin_mm), inside.shape * 2)
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


def _measured(
    study: Volumes,
    mask: NDArray[np.bool_],
    areas: NDArray[np.int64],
    slices: NDArray[np.int64],
    box: Box,
    quarter: Box,
    floor: float,
) -> Lesion:
    held, spacing = np.flatnonzero(areas), study.grid.spacing_mm
    inside = _crop(mask, box)[held]
    signal = np.array([_crop(phase, box)[held] for phase in study.voxels], np.float64)
    own = signal[:, inside].mean(1)
    around = own if inside.all() else signal[:, ~inside].mean(1)
    before, peak = max(own[0], floor), 1 + int(own[1:].argmax())
    top, left, bottom, right = _box(mask[held].max(0), study.grid, 0)
    tight = np.s_[held[0] : held[-1] + 1, top:bottom, left:right]
    return Lesion(
        volume_ml=float(areas.sum() * spacing.prod() / 1000),
        region_mm=(float(inside.shape[1] * spacing[1]), float(inside.shape[2] * spacing[2])),
        enhancement=tuple(((own[1:] - own[0]) / before).tolist()),
        surroundings=float((around[peak] - around[0]) / before),
        offset_mm=enhancement.offset_mm(study, mask, tight, peak),
        in_quarter=float(np.count_nonzero(_crop(mask, quarter)[held]) / areas.sum()),
        area_px=tuple(areas[slices].tolist()),
    )


def _crop(images: NDArray[Any], box: Box) -> NDArray[Any]:
    return images[..., box[0] : box[2], box[1] : box[3]]


def _resized(images: NDArray[Any], height: int, width: int | None = None) -> NDArray[np.float16]:
    """The last two axes, by antialiased bilinear resampling. By default to a square."""
    result = np.empty((*images.shape[:-2], height, width or height), np.float16)
    for at in np.ndindex(images.shape[:-2]):
        plane = Image.fromarray(np.ascontiguousarray(images[at], np.float32))
        result[at] = np.asarray(plane.resize((width or height, height), Image.Resampling.BILINEAR))
    return result
