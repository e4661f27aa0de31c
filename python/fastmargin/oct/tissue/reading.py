"""From a volume to the en face view that a model's settings ask for."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fastmargin.oct.calibration import Calibration
from fastmargin.oct.enface import EnFace, layers_of
from fastmargin.oct.scans import Source
from fastmargin.oct.settings import Plan, planned
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import Settings
from fastmargin.oct.tissue.sub_images import Grid, lay_grid


@dataclass(frozen=True)
class Reading:
    """What a user may have to say of a volume, as for `open_volume` and `en_face`."""

    voxel_um: Sequence[float] | None = None
    scale: str | None = None
    axes: str | None = None
    dataset: str | None = None
    calibration: Calibration | str | os.PathLike[str] | None = None
    noise_db: float | None = None


@dataclass(frozen=True)
class OpenScan:
    """Known from the header and a few A-scans. `view` reads the rest."""

    scanner: Scanner
    grid: Grid
    _plan: Plan
    _settings: Settings

    @property
    def path(self) -> str | None:
        return volume.source if (volume := self._plan.scan.volume) else None

    def view(
        self, depths_um: Sequence[float], threads: int | None, progress: bool | None
    ) -> EnFace:
        return layers_of(self._plan, depths_um, self._settings.thickness_um, threads, progress)


@contextlib.contextmanager
def open_scan(source: Source, how: Reading, settings: Settings) -> Iterator[OpenScan]:
    fitting: dict[str, Any] = {"method": settings.method, **vars(how)}
    with planned(source, None, refractive_index=settings.refractive_index, **fitting) as plan:
        scan, _, record = plan
        scanner = Scanner(scan.voxel_um, record["calibrated"], record["noise_db"] is not None)
        yield OpenScan(scanner, lay_grid(scan.shape, scan.voxel_um, settings), plan, settings)
