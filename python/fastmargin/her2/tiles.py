"""A slide cut into tiles of one physical size, in one pass that holds a row of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.errors import InputError
from fastmargin.her2.settings import Settings
from fastmargin.io.slides import Slide
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.gather import resized_rgb
from fastmargin.ops.images import ChannelOrder

Rgb: TypeAlias = NDArray[np.uint8]

MAX_TILES = 2**22
_STRETCH = 0.05  # of its side, the most by which a tile is larger or smaller than it should be
_COARSEST = 4  # times the pixel that the network sees; past it, nuclei are gone
_WHITE = 235  # gray levels above it are glass
_STAIN = 8  # both stains absorb green: the levels by which it must lie under red and blue
_BROWN = 170  # the green under which a warm colour is DAB, and not tinted glass
_MOST_BROWN = 0.2  # of the area in H&E's colours: pigment and orange ink stay under it
_EVEN = 2.0  # a tile whose green varies by fewer levels is tinted glass
# A hue is the optical density in red less that in blue, over the sum of all three. Haematoxylin's
# is positive and eosin's negative, so the darkest of a tile is bluer than the rest.
_ONE_DYE = 0.02  # of the densities' spread, the share that one colour leaves unexplained
_REDDEST = -0.3  # a tile's mean hue; beyond it is ink or blood
_BLUE_NUCLEI, _RED_NUCLEI = 0.1, -0.15  # the darkest's hue, where it alone settles the order
_REDDER = 0.025  # between those, the hue by which the darkest must lie under the rest


@dataclass(frozen=True, eq=False)
class Layout:
    """Cells share the slide out, and each has a tile that ends where it ends.

    They are the same but in the last row and column, where a tile reaches back to be whole.
    """

    cells: ops.Grid
    side_px: int

    def span(self, edges: NDArray[np.int64], index: int) -> slice:
        start, stop = edges[index : index + 2].tolist()
        return slice(max(0, min(start, stop - self.side_px)), stop)

    def rows(self, row: int) -> slice:
        return self.span(self.cells.y_edges, row)

    def columns(self, col: int) -> slice:
        return self.span(self.cells.x_edges, col)

    def reach(self, row: int, col: int) -> tuple[float, float]:
        """The shares of a tile's height and width that lie in the cells before its own."""
        y = self.cells.y_edges[row] - self.rows(row).start
        x = self.cells.x_edges[col] - self.columns(col).start
        return y / self.side_px, x / self.side_px


@dataclass(frozen=True, eq=False)
class Tile:
    row: int
    col: int
    pixels: Rgb  # as the network sees it
    tissue: float  # its share in the colours of H&E
    brown: float  # its share in the colour of IHC's DAB
    swapped: float  # its tissue, if that has H&E's colours with red and blue exchanged

    @classmethod
    def of(cls, row: int, col: int, pixels: Rgb, reach: tuple[float, float] = (0, 0)) -> Self:
        """The shares are of its own cell, and leave out what it reaches back over."""
        return cls(row, col, pixels, *_shares(pixels, reach))

    @property
    def stains(self) -> NDArray[np.float64]:
        return np.array([self.tissue, self.brown, self.swapped])


def lay_tiles(slide: Slide, pixel_size_um: float | None, settings: Settings) -> Layout:
    """With no pixel size, a tile has `tile_px` of the slide's own pixels."""
    side = round(settings.tile_um / pixel_size_um) if pixel_size_um else settings.tile_px
    name, size = slide.source or "the image", (slide.height, slide.width)
    if side * _COARSEST < min(settings.input_px, settings.tile_px):
        raise InputError(f"{name}: pixels of {pixel_size_um:g} µm are too coarse for this model")
    if min(size) < (1 - _STRETCH) * side:
        scale = f" ({settings.tile_um:.0f} µm at {pixel_size_um:g} µm)" if pixel_size_um else ""
        fits = int(min(size) / side * settings.tile_px)
        raise InputError(
            f"{name}: {slide.width} × {slide.height} px is smaller than a tile of {side} px"
            f"{scale}; check the pixel size, or train with --tile-px {fits} or less"
        )
    y, x = (np.array([*range(0, n - int(_STRETCH * side), side), n]) for n in size)
    if (len(y) - 1) * (len(x) - 1) > MAX_TILES:
        raise InputError(f"{name}: it would make over {MAX_TILES:,} tiles; check the pixel size")
    return Layout(ops.Grid(y, x), side)


def strips(slide: Slide, layout: Layout, threads: int) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each row of tiles, across the whole slide."""
    edges = layout.cells.y_edges.tolist()
    row, above = 0, np.empty(0)
    for band in slide.bands(edges, threads):
        while row + 1 < len(edges) and edges[row + 1] <= band.y + len(band.pixels):
            own = to_numpy(band.pixels[edges[row] - band.y : edges[row + 1] - band.y])
            reach = edges[row] - layout.rows(row).start
            yield row, np.concatenate([above[-reach:], own]) if reach else own
            row, above = row + 1, own


def tiles_of(
    strip: NDArray[Any],
    row: int,
    layout: Layout,
    settings: Settings,
    order: ChannelOrder,
    threads: int,
) -> Iterator[Tile]:
    """Those with enough of either stain. White ones cost a scan, and are never resampled."""
    for col in range(layout.cells.shape[1]):
        source = strip[:, layout.columns(col)]
        white = ops.foreground_fraction(
            source, max(source.shape), _WHITE, channel_order=order, threads=threads
        )
        if 1 - white.item() >= settings.min_tissue:
            pixels = resized_rgb(source, (settings.input_px,) * 2, order, threads)
            tile = Tile.of(row, col, pixels, layout.reach(row, col))
            if max(tile.tissue, tile.brown) >= settings.min_tissue:
                yield tile


def require_h_and_e(name: object, tissue: float, brown: float, swapped: float = 0) -> None:
    """Given sums of `stains`. To skip IHC's brown tiles and score the rest would read as 0."""
    if brown > _MOST_BROWN * tissue:
        raise InputError(f"{name}: much of its tissue is brown, as in IHC; give H&E images")
    if swapped > tissue / 2:
        raise InputError(
            f"{name}: its darkest parts are redder than the rest, which nuclei in H&E are not; if "
            'red and blue are swapped, save it again, or for an array pass channel_order="bgr"'
        )


def stained_share(pixels: Rgb) -> float:
    """By colour, since glass may be gray and what was never scanned may be black."""
    return _shares(pixels)[0]


def is_stained(planes: NDArray[np.float32], white: float = 255) -> NDArray[np.bool_]:
    """From red, green and blue planes. Blue ink, and haematoxylin alone, have too little red."""
    red, green, blue = planes
    is_dark = (red + blue) / 2 - green > _STAIN * white / 255
    return np.asarray(is_dark & (np.minimum(red, blue) > green))


def _shares(pixels: Rgb, reach: tuple[float, float] = (0, 0)) -> tuple[float, float, float]:
    red, green, blue = planes = np.moveaxis(pixels[::2, ::2], 2, 0).astype(np.float32, order="C")
    if green.std() < _EVEN:
        return 0.0, 0.0, 0.0
    brown = (np.minimum(red - green, green - blue) > _STAIN) & (green < _BROWN)
    stained = is_stained(planes)
    dyes = _dyes(planes.reshape(3, -1).compress(stained.ravel(), 1)) if stained.any() else None
    starts = np.minimum(np.ceil(np.multiply(reach, green.shape)), np.subtract(green.shape, 1))
    own = tuple(slice(int(start), None) for start in starts)
    tissue = 0.0 if dyes == "ink" else float(stained[own].mean())
    return tissue, float(brown[own].mean()), tissue * (dyes == "swapped")


def _dyes(colours: NDArray[np.float32]) -> Literal["h&e", "swapped", "ink"]:
    """Of 3 × N stained pixels."""
    red, _, blue = density = np.log(256 / (colours + 1))
    hue, darkness = (red - blue) / density.sum(0), red + blue
    _, second, first = np.linalg.eigvalsh(np.einsum("in,jn->ij", density, density, dtype=float))
    if second < _ONE_DYE**2 * first or hue.mean() < _REDDEST:
        return "ink"
    ranks = np.array([0.25, 0.5, 0.95]) * len(hue)
    low, middle, high = np.sort(darkness)[ranks.astype(int)]
    darkest = hue[darkness >= high].mean()
    rest = hue[(darkness >= low) & (darkness <= middle)].mean()
    is_red = darkest < _RED_NUCLEI and darkest < rest + _REDDER
    return "swapped" if is_red or darkest < min(_BLUE_NUCLEI, rest - _REDDER) else "h&e"
