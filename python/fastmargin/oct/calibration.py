"""How a system's sensitivity varies with depth, and the file that holds it."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin.errors import InputError
from fastmargin.io.atomic import atomic_write, require_writable

MOST_BYTES = 1 << 16


@dataclass(frozen=True)
class Calibration:
    """The confocal function and the roll-off. Depths are in air, from the top of the scan."""

    focus_um: float
    rayleigh_um: float
    roll_off_db_per_mm: float = 0.0
    roll_off_db_per_mm2: float = 0.0
    scan_depth_um: float | None = None  # of the scans that it was fitted to, and so is valid for

    def __post_init__(self) -> None:
        numbers = [value for value in vars(self).values() if value is not None]
        if not all(map(math.isfinite, numbers)) or self.rayleigh_um <= 0:
            raise InputError(
                f"a calibration's values must be finite, and rayleigh_um positive: {self}"
            )

    def confocal(self, depth_um: ArrayLike) -> NDArray[np.float64]:
        defocus = (np.asarray(depth_um, np.float64) - self.focus_um) / self.rayleigh_um
        return np.asarray(1 / (1 + defocus**2))

    def roll_off(self, depth_um: ArrayLike) -> NDArray[np.float64]:
        mm = np.asarray(depth_um, float) / 1000
        loss_db = (self.roll_off_db_per_mm + self.roll_off_db_per_mm2 * mm) * mm
        return np.asarray(10 ** (-loss_db / 10))

    def require_depth(self, scan_depth_um: float) -> None:
        """A scan of another depth was cropped or sampled otherwise, so its focus is elsewhere."""
        if self.scan_depth_um and not math.isclose(scan_depth_um, self.scan_depth_um, rel_tol=0.01):
            raise InputError(
                f"the scan is {scan_depth_um:.0f} um deep, and the calibration is for scans "
                f"of {self.scan_depth_um:.0f} um; crop and sample both alike"
            )

    def sensitivity(self, samples: int, air_um: float) -> NDArray[np.float32]:
        """The confocal function times the roll-off, at each of a scan's depths."""
        self.require_depth(samples * air_um)
        depth_um = np.arange(samples) * air_um
        return (self.confocal(depth_um) * self.roll_off(depth_um)).astype(np.float32)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        require_writable(path, overwrite=overwrite)
        text = msgspec.json.encode(_File("fastmargin-oct-calibration", 1, self))
        with atomic_write(path) as file:
            file.write(msgspec.json.format(text) + b"\n")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Calibration":
        try:
            with Path(path).open("rb") as file:
                text = file.read(MOST_BYTES).decode("utf-8-sig")
            return msgspec.json.decode(text, type=_File).calibration
        except OSError as error:
            raise InputError(f"{path}: cannot read: {error.strerror}") from error
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
            raise InputError(
                f"{path}: not a calibration from `fastmargin oct calibrate`: {error}"
            ) from error


@dataclass(frozen=True)
class _File:
    kind: Literal["fastmargin-oct-calibration"]
    schema_version: Literal[1]
    calibration: Calibration
