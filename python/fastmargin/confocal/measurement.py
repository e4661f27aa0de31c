"""An image's nuclei and ducts, and the parameters of each of its 750 µm fields."""

import dataclasses
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray

import fastmargin
from fastmargin import ops
from fastmargin.confocal import duct_search, outlines, quality
from fastmargin.confocal.ducts import Duct, drawn, ductal_values, measure_duct, unresolved
from fastmargin.confocal.image import Gray, Image, Source, field_grid, read_image, thread_count
from fastmargin.confocal.nuclei import Nuclei, nuclear_values, nuclei_of
from fastmargin.confocal.outlines import DuctMode, Ducts
from fastmargin.confocal.parameters import DUCTAL, Values, unmeasured
from fastmargin.confocal.settings import FIELD_UM, Settings
from fastmargin.confocal.walls import map_walls
from fastmargin.io.plain import document
from fastmargin.learning.settings import from_keywords

Window: TypeAlias = tuple[slice, slice]

_LEAST_FIELD_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Site:
    """One field. Its place and size are in pixels."""

    row: int
    col: int
    x: int
    y: int
    width: int
    height: int
    nuclei: int
    duct_threshold: int | None
    flaws: tuple[str, ...]  # each rules out benign
    values: Values = field(repr=False)  # the 33 parameters
    ducts: tuple[int, ...]  # indices of those that reach into it

    @property
    def has_duct(self) -> bool:
        """Whether one was measured, which an unresolved structure is not."""
        return self.values["duct_solidity"] > 0

    @property
    def window(self) -> Window:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


@dataclass(frozen=True, eq=False)
class Measurement:
    image: Image
    settings: Settings
    duct_mode: DuctMode
    grid_shape: tuple[int, int]
    sites: tuple[Site, ...] = field(repr=False)  # row by row
    nuclei: Nuclei = field(repr=False)
    ducts: tuple[Duct, ...] = field(repr=False)
    mask: NDArray[np.bool_] = field(repr=False)  # the nuclei's pixels

    def to_dict(self) -> dict[str, Any]:
        height, width = self.image.size
        return document(
            self,
            "settings",
            "duct_mode",
            "grid_shape",
            "sites",
            fastmargin=fastmargin.__version__,
            source=self.image.source,
            height=height,
            width=width,
            pixel_size_um=self.image.pixel_size_um,
            nuclei=len(self.nuclei),
            ducts=[
                {"bounds": d.outline.bounds, "doubt": d.doubt, "values": d.values}
                for d in self.ducts
            ],
        )


def measure(
    image: Source,
    *,
    ducts: Ducts = "auto",
    duct_threshold: int | None = None,
    channels: str | int | None = None,
    pixel_size_um: float | None = None,
    white_level: int | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Measurement:
    """Measure a site, or a mosaic of any number of them.

    Args:
        image: A file, or a height × width array of uint8 or uint16.
        ducts: "auto" searches for them, "none" says that a person found none, and "skip" leaves
            them unassessed. Or the outlines of all the image's ducts: a GeoJSON or Aperio XML
            file, or a list of polygons of x and y in pixels.
        duct_threshold: The grey level of the equalised image above which a pixel is wall; by
            default, one is chosen for each field.
        channels: A file's channel of the nuclear stain, by name or number from 0.
        white_level: The 16-bit value that becomes 255.
        settings: The fields of `Settings`.
    """
    (chosen,) = from_keywords(settings, Settings)
    count, threshold = thread_count(threads), outlines.checked_threshold(duct_threshold)
    read = read_image(image, channels, pixel_size_um, white_level, count)
    given = outlines.given_outlines(ducts, read.size, read.working_um)
    mode, grid = outlines.duct_mode(ducts), field_grid(read.size, read.working_um)

    # Nuclei and ducts are found in the whole image and only then given to fields: no seam cuts one.
    regions = ops.mser(read.pixels, **chosen.mser_options(read.working_um), threads=count)
    nuclei = nuclei_of(regions, grid)
    walls = np.zeros(read.size, np.uint8) if given or mode == "auto" else None

    places = itertools.product(*map(range, grid.shape))
    windows = [grid.region(slice(row, row + 1), slice(col, col + 1)) for row, col in places]

    def survey(index: int, window: Window) -> tuple[str | None, int | None]:
        """The field's flaw and duct threshold. Its part of `walls` is filled in on the way."""
        pixels, mask = read.pixels[window], regions.mask[window]
        own = nuclei.rows_of(index)
        centres = np.stack([nuclei.y[own] - window[0].start, nuclei.x[own] - window[1].start], 1)
        flaw = quality.block_flaw(pixels, centres, read.working_um, chosen.delta)
        if walls is None or flaw == "blank":
            return flaw, None
        return flaw, map_walls(pixels, mask, threshold, chosen.wall_brightness, walls[window])

    with ThreadPoolExecutor(count) as pool:
        surveys = list(pool.map(survey, itertools.count(), windows))
        found = [] if walls is None else _ducts(pool, mode, given, walls, read, chosen)
        whole = Measurement(read, chosen, mode, grid.shape, (), nuclei, tuple(found), regions.mask)
        reached = _ducts_of_each(windows, found)
        sites = pool.map(
            lambda k: _site(whole, k, windows[k], reached[k], *surveys[k]), range(len(windows))
        )
        return dataclasses.replace(whole, sites=tuple(sites))


def _ducts(
    pool: ThreadPoolExecutor,
    mode: DuctMode,
    given: Sequence[tuple[str, shapely.Polygon]],
    walls: Gray,
    image: Image,
    settings: Settings,
) -> list[Duct]:
    def from_given(named: tuple[str, shapely.Polygon]) -> Duct:
        label, outline = named
        if label == outlines.UNRESOLVED:
            return unresolved(outline)
        return measure_duct(outline, walls, image, settings)

    if mode == "given":
        return list(pool.map(from_given, given))
    structures = duct_search.find_structures(walls, image.working_um)
    found = pool.map(lambda each: duct_search.ducts_in(each, walls, image, settings), structures)
    return list(itertools.chain.from_iterable(found))


def _ducts_of_each(windows: Sequence[Window], ducts: Sequence[Duct]) -> list[tuple[int, ...]]:
    lookup = shapely.STRtree([duct.outline for duct in ducts])
    boxes = (shapely.box(cols.start, rows.start, cols.stop, rows.stop) for rows, cols in windows)
    return [tuple(sorted(lookup.query(box, predicate="intersects").tolist())) for box in boxes]


def _site(
    whole: Measurement,
    index: int,
    window: Window,
    own: tuple[int, ...],
    seen: str | None,
    threshold: int | None,
) -> Site:
    image, least, rows = whole.image, whole.settings.min_nuclei, whole.nuclei.rows_of(index)
    pixels, mask, ducts = image.pixels[window], whole.mask[window], [whole.ducts[i] for i in own]
    (height, width), y, x = pixels.shape, window[0].start, window[1].start
    count, is_skipped = rows.stop - rows.start, whole.duct_mode == "skip"

    found = mask
    if sure := [duct.outline for duct in ducts if not duct.doubt]:
        found = mask | (drawn(sure, np.array([x, y]), mask.shape) > 0)
    levels = set() if seen == "blank" else quality.level_flaws(pixels, mask, found)
    flaws = {  # the first is given as the reason
        "unknown_pixel_size": image.pixel_size_um is None,
        "unwritten_space": image.has_unwritten_space,
        "saturated": "saturated" in levels,
        **({seen: True} if seen else {}),
        "clipped_black": "clipped_black" in levels,
        "too_few_nuclei": count < least,
        "small_field": pixels.size * image.working_um**2 < _LEAST_FIELD_SHARE * FIELD_UM**2,
        "ducts_not_assessed": is_skipped,
        "ducts_uncertain": any(duct.doubt for duct in ducts),
        "missed_nuclei": "missed_nuclei" in levels,
    }
    named = tuple(name for name, holds in flaws.items() if holds)
    values = nuclear_values(whole.nuclei, rows, mask, image.reported_um, least)
    values |= unmeasured(DUCTAL) if is_skipped else ductal_values(ducts)
    row, col = divmod(index, whole.grid_shape[1])
    return Site(row, col, x, y, width, height, count, threshold, named, values, own)
