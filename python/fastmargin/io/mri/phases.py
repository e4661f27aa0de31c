"""Which of an examination's frames make the dynamic series, and in what order."""

import collections
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.mri.frames import Frame

Phase: TypeAlias = list[Frame]  # in order along the normal

_COMPUTED = {"SUB", "SUBTRACT", "SUBTRACTION", "MIP", "PROJECTION IMAGE", "DIFFUSION", "ADC"}
_LONGEST_ECHO_MS = 20  # of a T1-weighted image
_SAME_SLICE_MM = 0.02
_SAME_CONTRAST = 0.1  # relative
_HALF_DAY_S = 43_200
_CHOOSE = "give the numbers of the dynamic series, in order of time, as `series`"


def find_phases(frames: list[Frame], needed: int, series: Sequence[int]) -> list[Phase]:
    """Every phase of the dynamic series, which may be fewer than are needed."""
    if len({frame.study for frame in frames}) > 1:
        raise InputError("it holds more than one study or patient; give each its own folder")
    frames = list({(f.instance, f.position_mm, *f.times.values()): f for f in frames}.values())
    if len(set(series)) < len(series):
        raise InputError("`series` gives a number twice")
    if absent := set(series) - {frame.series_number for frame in frames}:
        raise InputError(f"it has no series {min(absent)}, only {_named(frames)}")
    if series:
        frames = [frame for frame in frames if frame.series_number in series]
    else:
        frames = _dynamic(frames, needed)
    contrasts = np.array([frame.contrast for frame in frames])
    if (np.ptp(contrasts, axis=0) > _SAME_CONTRAST * contrasts.max(0)).any():
        raise InputError(
            f"the images of {_named(frames)} differ in echo time, repetition time or flip angle, "
            f"so they cannot be subtracted; {_CHOOSE}"
        )

    runs = [_split(each) for each in _grouped(frames, lambda frame: frame.series)]
    if series:  # several may share a number
        alike = [[run for run in runs if run[0][0].series_number == n] for n in series]
        phases = [phase for each in alike for phase in _in_time(each, _named(each[0][0]))]
    else:
        phases = _in_time(runs, f"{_named(frames)}; {_CHOOSE}")
    _require_unbroken([phase[0].times["temporal position"] for phase in phases[:needed]])
    return phases


def normal_of(frame: Frame) -> np.ndarray:
    return np.cross(frame.orientation[:3], frame.orientation[3:])


def _dynamic(frames: list[Frame], needed: int) -> list[Frame]:
    """The one kind of T1-weighted image whose slices were taken again and again."""
    acquired = [
        f for f in frames if not _COMPUTED & set(f.kind) and f.contrast[0] <= _LONGEST_ECHO_MS
    ]
    if not acquired:
        raise InputError("it has no T1-weighted images as acquired; subtractions are not enough")
    groups = _grouped(acquired, _likeness)
    repeats = [max(map(len, _by_slice(group))) for group in groups]
    able = [group for group, count in zip(groups, repeats, strict=True) if count >= needed]
    if len(able) > 1:
        raise InputError(f"{' and '.join(map(_named, able))} could each be the study; {_CHOOSE}")
    return groups[int(np.argmax(repeats))]


def _likeness(frame: Frame) -> Hashable:
    geometry = (*frame.spacing_mm, *frame.orientation)
    return frame.kind, frame.shape, tuple(round(value, 2) for value in geometry)


def _split(frames: list[Frame]) -> list[Phase]:
    """One series, into its phases."""
    name = _named(frames)
    if len(set(map(_likeness, frames))) > 1:
        raise InputError(f"{name} mixes images of several types, sizes or orientations")
    slices = _by_slice(frames)
    counts = collections.Counter(map(len, slices))
    if len(counts) > 1:
        raise InputError(
            f"slices are missing from {name}: {len(slices) - counts[max(counts)]} of its "
            f"{len(slices)} positions have fewer than {max(counts)} images"
        )
    ordered = [[each[k] for k in _order([f.times for f in each], name)] for each in slices]
    return [list(phase) for phase in zip(*ordered, strict=True)]


def _in_time(runs: list[list[Phase]], among: str) -> list[Phase]:
    """The phases of several series. The other tags start afresh in each."""
    tags = ("acquisition time", "temporal position")
    starts = [{tag: run[0][0].times[tag] for tag in tags} for run in runs]
    return [phase for k in _order(starts, among) for phase in runs[k]]


def _by_slice(frames: list[Frame]) -> list[list[Frame]]:
    heights = np.array([frame.position_mm for frame in frames]) @ normal_of(frames[0])
    order = np.argsort(heights)
    cuts = np.flatnonzero(np.diff(heights[order]) > _SAME_SLICE_MM) + 1
    return [[frames[k] for k in part] for part in np.split(order, cuts)]


def _order(times: Sequence[Mapping[str, float | None]], among: str) -> tuple[int, ...]:
    """That on which all the tags agree that tell every one apart."""
    if len(times) == 1:
        return (0,)
    orders = {}
    for tag in times[0]:
        values = [value for each in times if (value := each[tag]) is not None]
        # Such a spread means that midnight has passed and the date is not given.
        if len(set(values)) == len(times) and (
            tag != "acquisition time" or max(values) - min(values) < _HALF_DAY_S
        ):
            orders[tag] = tuple(sorted(range(len(times)), key=values.__getitem__))
    if len(set(orders.values())) != 1:
        cause = f"the {' and the '.join(orders)} disagree" if orders else "no tag gives it"
        raise InputError(f"the order of the phases is ambiguous: {cause} in {among}")
    return next(iter(orders.values()))


def _require_unbroken(positions: list[float | None]) -> None:
    known = [position for position in positions if position is not None]
    if (positions[0] or 0) > 1 or (np.diff(known) > 1).any():
        listed = ", ".join(f"{position:g}" for position in known)
        raise InputError(f"a phase is missing: the temporal positions are {listed}")


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = collections.defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _named(frames: list[Frame]) -> str:
    numbers = sorted({f.series_number for f in frames if f.series_number is not None})
    return f"series {', '.join(map(str, numbers))}" if numbers else "the unnumbered series"
