"""A study, and what says where its lesion is."""

import math
import numbers
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fastmargin.dce.settings import SIDES
from fastmargin.errors import InputError
from fastmargin.ops.arrays import whole_number


@dataclass(frozen=True)
class Case:
    """It needs a mask, or else a side and a centre."""

    study: str | os.PathLike[str]
    mask: str | os.PathLike[str] | None = None
    segment: str | int | None = None  # the lesion, in a mask of several
    side: str | None = None  # the patient's
    centre_slice: int | None = None  # from 1, at the feet
    centre_mm: float | None = None  # or that slice's S coordinate, as a viewer shows it
    series: Sequence[int] = ()  # of DICOM, by number and in order of time

    def __post_init__(self) -> None:
        if self.side not in (None, *SIDES):
            raise InputError(f"side must be left or right, not {self.side!r}")
        if self.centre_slice is not None:
            number = whole_number("centre_slice", self.centre_slice, least=1)
            object.__setattr__(self, "centre_slice", number)
        if self.centre_mm is not None:
            if not isinstance(self.centre_mm, numbers.Real) or not math.isfinite(self.centre_mm):
                raise InputError(f"centre_mm must be a number, not {self.centre_mm!r}")
            if self.centre_slice is not None:
                raise InputError("give centre_slice or centre_mm, not both")
        if not isinstance(self.series, Iterable):
            raise InputError(f"series must be a list of numbers, not {self.series!r}")
        object.__setattr__(self, "series", tuple(whole_number("series", n) for n in self.series))
        has_centre = self.centre_slice is not None or self.centre_mm is not None
        if self.mask is None and not (self.side and has_centre):
            raise InputError(
                "the lesion is not located: give its mask (--mask), or for a detection-transfer "
                "model a side and a centre slice (--side, --centre-slice)"
            )

    @property
    def lesion(self) -> str:
        """How it was located, which tells it from another in the same study."""
        given = vars(self) | {"mask": self.mask and os.path.normpath(self.mask)}
        keys = ("mask", "segment", "side", "centre_slice", "centre_mm")
        return ", ".join(f"{key} {given[key]}" for key in keys if given[key] is not None)
