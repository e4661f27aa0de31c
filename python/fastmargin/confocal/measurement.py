"""An image's nuclei and ducts, and the parameters of each of its 750 µm fields."""

import dataclasses
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

import fastmargin
from fastmargin import ops
from fastmargin.confocal import duct_search, outlines
from fastmargin.confocal.ducts import Duct, ductal_values, measure_duct, unresolved
from fastmargin.confocal.image import Gray, Image, Source, field_grid, read_image, thread_count
from fastmargin.confocal.nuclei import Nuclei, nuclear_values, nuclei_of
from fastmargin.confocal.outlines import DuctMode, Ducts
from fastmargin.confocal.parameters import DUCTAL, Values, for_json, unmeasured
from fastmargin.confocal.quality import pixel_flaw
from fastmargin.confocal.settings import FIELD_UM, Settings
from fastmargin.confocal.walls import map_walls
from fastmargin.learning.settings import from_keywords

SCHEMA_VERSION = 1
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
    ducts: tuple[int, ...] = ()  # indices of those that reach into it

    @property
    def window(self) -> tuple[slice, slice]:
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
        return {
            "schema_version": SCHEMA_VERSION,
            "fastmargin": fastmargin.__version__,
            "source": self.image.source,
            "height": height,
            "width": width,
            "pixel_size_um": self.image.pixel_size_um,
            "settings": dataclasses.asdict(self.settings),
            "duct_mode": self.duct_mode,
            "grid_shape": self.grid_shape,
            "nuclei": len(self.nuclei),
            "sites": [vars(site) | {"values": for_json(site.values)} for site in self.sites],
            "ducts": [
                {"bounds": d.outline.bounds, "doubt": d.doubt, "values": for_json(d.values)}
                for d in self.ducts
            ],
        }


def measure(
    image: Source,
    *,
    ducts: Ducts = "auto",
    duct_threshold: int | None = None,
    channel: str | int | None = None,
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
        channel: A file's channel of the nuclear stain, by name or number from 0.
        white_level: The 16-bit value that becomes 255.
        settings: The fields of `Settings`.
    """
    (chosen,) = from_keywords(settings, Settings)
    count, threshold = thread_count(threads), outlines.checked_threshold(duct_threshold)
    read = read_image(image, channel, pixel_size_um, white_level, count)
    given = outlines.given_outlines(ducts, read.size, read.working_um)
    mode, grid = outlines.duct_mode(ducts), field_grid(read.size, read.working_um)

    # Nuclei and ducts are found in the whole image and only then given to fields: no seam cuts one.
    regions = ops.mser(read.pixels, **chosen.mser_options(read.working_um), threads=count)
    nuclei = nuclei_of(regions, grid)
    walls = np.zeros(read.size, np.uint8) if given or mode == "auto" else None

    def site_at(index: int) -> Site:
        return _nuclear_site(read, chosen, grid, index, nuclei, regions.mask, walls, threshold)

    with ThreadPoolExecutor(count) as pool:
        sites = list(pool.map(site_at, range(grid.areas.size)))
        found = [] if walls is None else _ducts(pool, mode, given, walls, read, chosen)
    with_ducts = _with_ducts(sites, found, mode)
    return Measurement(
        read, chosen, mode, grid.shape, with_ducts, nuclei, tuple(found), regions.mask
    )


def _nuclear_site(
    image: Image,
    settings: Settings,
    grid: ops.Grid,
    index: int,
    nuclei: Nuclei,
    mask: NDArray[np.bool_],
    walls: Gray | None,
    threshold: int | None,
) -> Site:
    """A site before it has ducts. Its part of `walls` is filled in on the way."""
    row, col = divmod(index, grid.shape[1])
    window = grid.region(slice(row, row + 1), slice(col, col + 1))
    pixels, rows = image.pixels[window], nuclei.rows_of(index)
    count = rows.stop - rows.start
    seen = pixel_flaw(pixels, image.working_um, settings.delta)
    if walls is None or seen == "blank":
        threshold = None
    else:
        brightness = settings.wall_brightness
        threshold = map_walls(pixels, mask[window], threshold, brightness, walls[window])
    flaws = {
        "unknown_pixel_size": image.pixel_size_um is None,
        "unwritten_space": image.has_unwritten_space,
        **({seen: True} if seen else {}),
        "too_few_nuclei": count < settings.min_nuclei,
        "small_field": pixels.size * image.working_um**2 < _LEAST_FIELD_SHARE * FIELD_UM**2,
    }
    values = nuclear_values(nuclei, rows, mask[window], image.reported_um, settings.min_nuclei)
    (height, width), y, x = pixels.shape, window[0].start, window[1].start
    named = tuple(name for name, holds in flaws.items() if holds)
    return Site(row, col, x, y, width, height, count, threshold, named, values)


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


def _with_ducts(sites: Sequence[Site], ducts: Sequence[Duct], mode: DuctMode) -> tuple[Site, ...]:
    lookup = shapely.STRtree([duct.outline for duct in ducts])

    def completed(site: Site) -> Site:
        box = shapely.box(site.x, site.y, site.x + site.width, site.y + site.height)
        own = tuple(sorted(lookup.query(box, predicate="intersects").tolist()))
        values, flaws = ductal_values([ducts[i] for i in own]), site.flaws
        if mode == "skip":
            values, flaws = unmeasured(DUCTAL), (*flaws, "ducts_not_assessed")
        elif any(ducts[i].doubt for i in own):
            flaws = (*flaws, "ducts_uncertain")
        return dataclasses.replace(site, ducts=own, flaws=flaws, values={**site.values, **values})

    return tuple(map(completed, sites))
