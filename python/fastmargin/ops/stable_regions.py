"""Maximally stable extremal regions. docs/api.md defines them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from fastmargin import _core
from fastmargin.errors import InputError
from fastmargin.ops.arrays import Array, Site, dtype_name, library, real_number, whole_number

# The table's columns, as kernels/mser/mser_math.h has them.
_IMAGE, _SEED, _LEVEL, _AREA, _PARENT = 0, slice(1, 3), 3, 4, 5
_SUMS, _PRODUCTS, _COLUMNS = slice(6, 8), slice(8, 11), 11

_Settings = tuple[int, int, int, float, float]


@dataclass(frozen=True, eq=False)
class Regions:
    """Regions in the order of their seeds: by image, row and column. Integers are int64.

    Two regions either nest or do not touch, even at a corner. So the 8-connected components of
    `mask` are exactly the regions whose `parent` is -1.
    """

    mask: Array  # bool, of the input's shape: the union of the regions
    _table: Array

    def __len__(self) -> int:
        return len(self._table)

    @property
    def image(self) -> Array:
        """Each region's place in the batch; 0 for a single image."""
        return self._table[:, _IMAGE]

    @property
    def seed(self) -> Array:
        """n × (y, x): each region's first pixel, in reading order, whose value is its level."""
        return self._table[:, _SEED]

    @property
    def level(self) -> Array:
        """The threshold: a bright region's lowest value, or a dark one's highest."""
        return self._table[:, _LEVEL]

    @property
    def area(self) -> Array:
        """In pixels."""
        return self._table[:, _AREA]

    @property
    def parent(self) -> Array:
        """The index of the smallest region around each, or -1."""
        return self._table[:, _PARENT]

    @property
    def centroid(self) -> Array:
        """n × (y, x), float64. The first pixel's centre is (0, 0)."""
        return self.seed + self._means(_SUMS)

    @property
    def covariance(self) -> Array:
        """n × (yy, yx, xx), float64, of the pixels' centres: a pixel's own 1/12 is not added."""
        offset = self._means(_SUMS)
        return self._means(_PRODUCTS) - offset[:, [0, 0, 1]] * offset[:, [0, 1, 1]]

    def _means(self, columns: slice) -> Array:
        module = library(self._table)
        sums = self._table[:, columns]
        exact = sums.double() if module.__name__ == "torch" else sums.astype("float64")
        return exact / self.area[:, None]


def mser(
    gray: Array,
    delta: int = 6,
    min_area: int = 35,
    max_area: int = 500,
    max_variation: float = 2.5,
    min_diversity: float = 0.5,
    *,
    dark: bool = False,
    threads: int | None = None,
) -> Regions:
    """The bright, or `dark`, regions of a uint8 image, H × W, or of a batch, N × H × W.

    They are VLFeat's, pixel for pixel. Areas are in pixels, with both bounds included; the defaults
    suit nuclei at 0.75 µm a pixel. Pass a mosaic whole: regions found tile by tile would differ.
    """
    settings = _settings(delta, min_area, max_area, max_variation, min_diversity)
    with Site(gray, threads) as site:
        _check_image(gray)
        find = functools.partial(_core.mser, site.export(gray), bool(dark), settings)
        return _regions(site, tuple(gray.shape), find)


class ComponentTree:
    """The threshold sweep of an image or a batch, kept so that many settings can be tried.

    Later changes to `gray` do not reach it, and several threads may use it at once.
    """

    def __init__(self, gray: Array, *, dark: bool = False, threads: int | None = None) -> None:
        with Site(gray, threads) as site:
            _check_image(gray)
            self._tree = _core.component_tree(
                site.export(gray), bool(dark), site.threads, site.stream
            )
            self._shape = tuple(gray.shape)
            self._on_its_device = site.empty((1,), "uint8")

    def mser(
        self,
        delta: int = 6,
        min_area: int = 35,
        max_area: int = 500,
        max_variation: float = 2.5,
        min_diversity: float = 0.5,
        *,
        threads: int | None = None,
    ) -> Regions:
        """What `mser` gives for this tree's image."""
        settings = _settings(delta, min_area, max_area, max_variation, min_diversity)
        with Site(self._on_its_device, threads) as site:
            select = functools.partial(_core.tree_mser, self._tree, settings)
            return _regions(site, self._shape, select)


def _check_image(gray: Array) -> None:
    if dtype_name(gray) != "uint8":
        raise InputError(
            f"the image must be uint8, not {dtype_name(gray)}: delta counts 8-bit levels, so scale "
            "it to 0..255 first"
        )
    if gray.ndim == 3 and gray.shape[2] <= 4:
        raise InputError(
            f"an image of shape {tuple(gray.shape)} seems to have channels: pass one of them, as "
            "H × W, or a batch, as N × H × W with W above 4"
        )


def _settings(
    delta: int, min_area: int, max_area: int, max_variation: float, min_diversity: float
) -> _Settings:
    return (
        whole_number("delta", delta),
        whole_number("min_area", min_area),
        whole_number("max_area", max_area),
        real_number("max_variation", max_variation),
        real_number("min_diversity", min_diversity),
    )


def _regions(site: Site, shape: tuple[int, ...], kernel: Callable[..., None]) -> Regions:
    mask, tables = site.empty(shape, "bool"), []

    def make_table(rows: int) -> object:
        tables.append(site.empty((rows, _COLUMNS), "int64"))
        return site.export(tables[0])

    kernel(site.export(mask), make_table, site.threads, site.stream)
    return Regions(mask, tables[0])
