"""From a volume to the en face view that a model's settings ask for."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastmargin.oct.calibration import Calibration
from fastmargin.oct.enface import EnFace, en_face
from fastmargin.oct.scans import Scan, Source, opened
from fastmargin.oct.settings import fit_rule
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import Settings
from fastmargin.oct.tissue.sub_images import Grid, lay_grid

_WINDOW_UM = 100.0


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
    _scan: Scan
    _reading: Reading
    _settings: Settings

    @property
    def path(self) -> str | None:
        return self._scan.volume.source if self._scan.volume else None

    def view(
        self, depths_um: Sequence[float], threads: int | None, progress: bool | None
    ) -> EnFace:
        return en_face(
            self._scan.volume or self._scan.array,
            depths_um,
            thickness_um=self._settings.thickness_um,
            voxel_um=self._reading.voxel_um,
            scale=self._reading.scale,
            refractive_index=self._settings.refractive_index,
            method=self._settings.method,
            window_um=_WINDOW_UM,
            calibration=self._reading.calibration,
            noise_db=self._reading.noise_db,
            threads=threads,
            progress=progress,
        )


@contextlib.contextmanager
def open_scan(source: Source, how: Reading, settings: Settings) -> Iterator[OpenScan]:
    with opened(source, how.voxel_um, how.scale, how.axes, how.dataset) as scan:
        grid = lay_grid(scan.shape, scan.voxel_um, settings)
        fit = settings.method, settings.refractive_index, _WINDOW_UM, how.calibration, how.noise_db
        _, record = fit_rule(scan, *fit)
        scanner = Scanner(scan.voxel_um, record["calibrated"], record["noise_db"] is not None)
        yield OpenScan(scanner, grid, scan, how, settings)
