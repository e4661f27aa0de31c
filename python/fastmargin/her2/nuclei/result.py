"""The nuclei of an image: their outlines, sizes and shapes."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from fastmargin.errors import InputError
from fastmargin.io.plain import document
from fastmargin.learning.provenance import NetworkProvenance, Timings

Floats: TypeAlias = NDArray[np.float64]

_AT_ONCE = 4096  # nuclei, so that the intermediate arrays stay in the cache
# The powers of a length.
_SIZES = {"area": 2, "perimeter": 1, "diameter": 1, "major_axis": 1, "minor_axis": 1}
_SHAPES = ("eccentricity", "circularity", "solidity")


@dataclass(frozen=True)
class Provenance(NetworkProvenance):
    name: str  # of the model
    probability: float
    overlap: float
    levels: tuple[float, float]  # the grey levels that became 0 and 1
    zoom: float  # by which the image was enlarged for the network


@dataclass(frozen=True, eq=False)
class Nuclei:
    """An entry for each nucleus, the most probable first. Pixel (0, 0) spans 0 to 1."""

    height: int
    width: int
    pixel_size_um: float | None
    provenance: Provenance
    timings: Timings
    origins: NDArray[np.float32] = field(repr=False)  # N × 2: x and y, where the rays start
    rays: NDArray[np.float32] = field(repr=False)  # N × rays, in pixels, from x towards y
    probability: NDArray[np.float32] = field(repr=False)

    def __len__(self) -> int:
        return len(self.probability)

    @property
    def outlines(self) -> Floats:
        """N × rays × 2: x and y. Those at the image's edge may reach past it."""
        return self.origins[:, None] + _spokes(self.rays)

    @property
    def x(self) -> Floats:
        """Of the centroid, as is `y`."""
        return self._geometry["x"]

    @property
    def y(self) -> Floats:
        return self._geometry["y"]

    @property
    def at_edge(self) -> NDArray[np.bool_]:
        """Reaching the image's outermost pixels, and so perhaps cut off."""
        found = self._geometry
        return np.asarray(
            (np.minimum(found["left"], found["top"]) < 1)
            | (found["right"] > self.width - 1)
            | (found["bottom"] > self.height - 1)
        )

    def select(self, chosen: NDArray[np.bool_] | slice) -> Self:
        arrays = {name: getattr(self, name)[chosen] for name in ("origins", "rays", "probability")}
        return dataclasses.replace(self, **arrays)

    def inside(self, mask: ArrayLike) -> NDArray[np.bool_]:
        """Whether each centroid lies in a mask, of any size, that is stretched over the image."""
        flags = np.asarray(mask)
        if flags.dtype != bool or flags.ndim != 2 or not flags.size:
            raise InputError(f"the mask must be 2-D and boolean, not {flags.shape} {flags.dtype}")
        rows, columns = (
            np.clip(share * count, 0, count - 1).astype(int)
            for share, count in zip(
                (self.y / self.height, self.x / self.width), flags.shape, strict=True
            )
        )
        return np.asarray(flags[rows, columns])

    def measurements(self) -> dict[str, NDArray[Any]]:
        """Columns named with their units: µm where the pixel size is known, and otherwise px."""
        place = {"x_px": self.x, "y_px": self.y}
        return {
            **place,
            "probability": self.probability,
            **self._sizes_and_shapes(),
            "at_edge": self.at_edge,
        }

    def summary(self) -> dict[str, Any]:
        """For JSON. The quartiles leave out the nuclei at the edge, and are None without any."""
        whole, um = ~self.at_edge, self.pixel_size_um
        pixels = self.height * self.width
        return {
            "count": len(self),
            "at_edge": int(self.at_edge.sum()),
            "density_per_mm2": len(self) / (pixels * (um / 1000) ** 2) if um else None,
            "area_fraction": float(self._geometry["area"].sum()) / pixels,
            "quartiles": {
                name: np.percentile(values[whole], (25, 50, 75)).tolist() if whole.any() else None
                for name, values in self._sizes_and_shapes().items()
            },
        }

    def to_dict(self) -> dict[str, Any]:
        names = "height", "width", "pixel_size_um", "provenance", "timings"
        return document(self, *names, **self.summary())

    def label_image(self) -> NDArray[np.int32]:
        """Each pixel has its nucleus's number from 1, the more probable of two, or else 0."""
        labels = np.zeros((self.height, self.width), np.int32)
        polygons = shapely.polygons(self.outlines)
        limits = (self.width, self.height) * 2
        boxes = np.clip(np.round(shapely.bounds(polygons)), 0, limits).astype(int)
        for index in reversed(range(len(self))):
            left, top, right, bottom = boxes[index]
            y, x = np.arange(top, bottom)[:, None] + 0.5, np.arange(left, right) + 0.5
            labels[top:bottom, left:right][shapely.contains_xy(polygons[index], x, y)] = index + 1
        return labels

    def _sizes_and_shapes(self) -> dict[str, Floats]:
        unit, scale = ("um", self.pixel_size_um) if self.pixel_size_um else ("px", 1)
        sizes = {
            f"{name}_{unit}{'2' * (power - 1)}": self._geometry[name] * scale**power
            for name, power in _SIZES.items()
        }
        return sizes | {name: self._geometry[name] for name in _SHAPES}

    @functools.cached_property
    def _geometry(self) -> dict[str, Floats]:
        parts = [
            _measured(self.origins[start : start + _AT_ONCE], self.rays[start : start + _AT_ONCE])
            for start in range(0, max(1, len(self)), _AT_ONCE)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _spokes(rays: NDArray[np.float32]) -> Floats:
    angles = np.arange(rays.shape[1]) * 2 * np.pi / rays.shape[1]
    return np.asarray(rays[..., None] * np.stack([np.cos(angles), np.sin(angles)], 1))


def _measured(origins: NDArray[np.float32], rays: NDArray[np.float32]) -> dict[str, Floats]:
    """In pixels, from the triangles between neighbouring rays."""
    spokes = _spokes(rays)
    a = spokes[..., 0] + 1j * spokes[..., 1]
    b = np.roll(a, -1, 1)
    parts = (a.conj() * b).imag / 2
    area, perimeter = parts.sum(1), np.abs(b - a).sum(1)
    centre = (parts * (a + b)).sum(1) / (3 * area)
    # The sum and the difference of the variances along the principal axes.
    total = (parts * (abs(a) ** 2 + abs(b) ** 2 + (a.conj() * b).real)).sum(1) / (6 * area)
    total -= abs(centre) ** 2
    spread = abs((parts * (a * a + b * b + a * b)).sum(1) / (6 * area) - centre**2)
    major, minor = np.sqrt(8 * (total + spread)), np.sqrt(8 * np.maximum(total - spread, 0))
    (left, top), (right, bottom) = (origins + spokes.min(1)).T, (origins + spokes.max(1)).T
    return {
        "x": origins[:, 0] + centre.real,
        "y": origins[:, 1] + centre.imag,
        "left": left,
        "top": top,
        "right": right,
        "bottom": bottom,
        "area": area,
        "perimeter": perimeter,
        "diameter": np.sqrt(4 * area / np.pi),
        "major_axis": major,
        "minor_axis": minor,
        "eccentricity": np.sqrt(1 - (minor / major) ** 2),
        "circularity": 4 * np.pi * area / perimeter**2,
        "solidity": area / shapely.area(shapely.convex_hull(shapely.linestrings(spokes))),
    }
