"""OCT volumes from files and arrays, read and written in slabs of B-scans."""

from fastmargin.io.volumes.base import Scale, Volume
from fastmargin.io.volumes.opening import open_volume, require_distinct, volume_files
from fastmargin.io.volumes.writing import write_volume

__all__ = ["Scale", "Volume", "open_volume", "require_distinct", "volume_files", "write_volume"]
