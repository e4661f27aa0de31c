"""Everything that shapes a site's parameters besides the image and its outlines."""

from dataclasses import dataclass
from typing import Any

from fastmargin.errors import InputError
from fastmargin.learning.settings import check_settings, setting

PAPER_PIXEL_UM = 0.75
FIELD_UM = 750.0


@dataclass(frozen=True)
class Settings:
    delta: int = setting(6, int, "MSER: grey levels over which a nucleus must be stable", 1, 100)
    min_area: int = setting(35, int, "MSER: smallest nucleus, in px of 0.75 µm", 1, 10_000)
    max_area: int = setting(500, int, "MSER: largest nucleus, in px of 0.75 µm", 1, 10_000)
    max_variation: float = setting(2.5, float, "MSER: bound on a region's relative growth", 0, 100)
    min_diversity: float = setting(
        0.5, float, "MSER: least difference between nested regions", 0, 0.99
    )
    min_nuclei: int = setting(20, int, "fewest nuclei that give a site their statistics", 3, 10_000)
    min_wall_um2: float = setting(280.0, float, "smallest piece of a duct's wall", 1, 10_000)
    min_lumen_um2: float = setting(80.0, float, "smallest hole that counts as a lumen", 1, 10_000)
    wall_brightness: float = setting(
        0.35, float, "least brightness of a wall, from the darkest tissue (0) to nuclei (1)", 0.05
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if self.min_area > self.max_area:
            raise InputError(f"min_area {self.min_area} exceeds max_area {self.max_area}")

    def mser_options(self, pixel_um: float) -> dict[str, Any]:
        """For `ops.mser`, on pixels of this size."""
        factor = (PAPER_PIXEL_UM / pixel_um) ** 2
        return {
            "delta": self.delta,
            "min_area": max(1, round(self.min_area * factor)),
            "max_area": max(1, round(self.max_area * factor)),
            "max_variation": self.max_variation,
            "min_diversity": self.min_diversity,
        }
