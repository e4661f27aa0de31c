"""What speaks against giving a case a label. The limits are our own, and not validated."""

import itertools

import numpy as np
from numpy.typing import NDArray

from fastmargin.dce.prepared import Prepared
from fastmargin.dce.settings import LEAST_FIRST_RISE, Settings

_LEAST_CONTRAST = 1.5  # a lesion's enhancement over that of its surroundings
_MOST_FALL = 0.1  # of the signal, after contrast
_GAIN_RATIO = 1.25
_SPACING_RATIO = 1.5
_MOST_OFFSET_MM = 4
_MOST_WASHOUT = 0.3
_BOX_SLACK = 0.02  # of the quarter: several times the most that int8 was seen to move an edge


def doubt_of_case(case: Prepared, settings: Settings) -> str | None:
    """What shows without a model."""
    is_even = all(1 / _GAIN_RATIO < gain < _GAIN_RATIO for gain in case.facts.gains)
    of_study = "no_baseline" if case.facts.washout > _MOST_WASHOUT else None
    return _doubt_of_mask(case, settings) or (of_study if is_even else "unequal_gain")


def _doubt_of_mask(case: Prepared, settings: Settings) -> str | None:
    if (lesion := case.facts.lesion) is None:
        return None
    peak = max(lesion.enhancement)
    is_late = lesion.enhancement[0] < LEAST_FIRST_RISE * peak
    if peak < settings.min_enhancement or is_late or min(lesion.enhancement) < -_MOST_FALL:
        return "no_enhancement"
    is_aside = lesion.in_quarter < 0.5 or lesion.offset_mm > _MOST_OFFSET_MM
    if is_aside or peak < _LEAST_CONTRAST * lesion.surroundings:
        return "misplaced_region"
    return None if case.slices_for(settings.network) else "small_lesion"


def doubt_of_detection(
    case: Prepared, boxes: NDArray[np.float32], settings: Settings
) -> str | None:
    """From the detector's box in the centre slice, in the breast named and in the other."""
    own, other = map(_highest, case.enhancement, boxes)
    if other > max(own, settings.min_enhancement) and case.facts.lesion is None:
        return "other_side"
    return "no_enhancement" if own < settings.min_enhancement else None


def hinges_on_edges(case: Prepared, boxes: NDArray[np.float32], settings: Settings) -> bool:
    """Whether slightly larger or smaller boxes would change `doubt_of_detection`."""
    growth = np.array([0, 0, 2, 2], np.float32) * _BOX_SLACK
    pairs = itertools.product(*((box - growth, box + growth) for box in boxes))
    return len({doubt_of_detection(case, np.array(pair), settings) for pair in pairs}) > 1


def doubt_of_spacing(case: Prepared, trained_mm: tuple[float, float]) -> str | None:
    """A sequence is a count of slices, so their spacing sets how much of a lesion it spans."""
    low, high = trained_mm[0] / _SPACING_RATIO, trained_mm[1] * _SPACING_RATIO
    return None if low <= case.facts.spacing_mm[0] <= high else "unlike_training"


def _highest(enhancement: NDArray[np.float16], box: NDArray[np.float32]) -> float:
    ends = np.array([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2]).clip(0, 1) * len(enhancement)
    (left, top), (right, bottom) = ends.round().astype(int)
    return float(enhancement[top:bottom, left:right].max(initial=0))
