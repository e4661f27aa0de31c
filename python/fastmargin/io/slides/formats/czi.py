"""Zeiss CZI, composed band by band by libCZI."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.channels import copy_channels, picked
from fastmargin.io.slides.raster import GREY, RGB, Picks, Raster, Rows, several_images

with needs_extra("czi", "reading CZI"):
    from pylibCZIrw import czi

_DTYPES = {"Gray8": "uint8", "Gray16": "uint16", "Bgr24": "uint8", "Bgr48": "uint16"}
_AXIS_NAMES = {"Z": "z planes", "T": "time points"}
_ZSTD1 = 6
_CACHE_BYTES = 256 << 20  # camera frames span several bands, and should be decoded once


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    cache = czi.CacheOptions(max_memory_usage=_CACHE_BYTES)
    with czi.open_czi(str(path), cache_options=cache) as reader:
        _check_one_image(reader)
        pixel_type = _pixel_type(reader)
        dtype, is_colour = np.dtype(_DTYPES[pixel_type]), pixel_type.startswith("Bgr")
        box = reader.total_bounding_rectangle_no_pyramid
        metadata = ElementTree.fromstring(reader.raw_metadata)

        def rows(picks: Picks, edges: Sequence[int], threads: Threads) -> Rows:
            for top, bottom in itertools.pairwise(edges):
                region = (box.x, box.y + top, box.w, bottom - top)
                if is_colour:
                    yield picked(reader.read(region, {"C": 0})[..., ::-1], picks)
                    continue
                band = np.zeros((bottom - top, box.w, len(picks)), dtype)
                for channel in {pick for pick in picks if pick is not None}:
                    copy_channels(reader.read(region, {"C": channel}), band, picks, channel)
                yield band

        yield Raster(
            height=box.h,
            width=box.w,
            dtype=dtype,
            channels=RGB if is_colour else _channel_names(metadata, len(reader.pixel_types)),
            rows=rows,
            pixel_size_um=_pixel_size_um(metadata),
        )


def _check_one_image(reader: czi.CziReader) -> None:
    if (scenes := len(reader.scenes_bounding_rectangle)) > 1:
        raise several_images(f"{scenes} scenes")
    for axis, (start, stop) in reader.total_bounding_box.items():
        if axis not in "XYC" and stop - start > 1:
            raise several_images(f"{stop - start} {_AXIS_NAMES.get(axis, f'planes along {axis}')}")


def _pixel_type(reader: czi.CziReader) -> str:
    kinds: list[str] = list(reader.pixel_types.values())
    if len(set(kinds)) > 1 or kinds[0] not in _DTYPES:
        raise InputError(
            f"unsupported sample type {', '.join(kinds)}; export it as unsigned 8-bit or 16-bit"
        )
    if len(kinds) > 1 and kinds[0].startswith("Bgr"):
        raise several_images(f"{len(kinds)} colour images")
    if kinds[0] == "Bgr48" and _ZSTD1 in _compressions(reader):
        # Where high and low bytes are packed apart, pylibCZIrw 6.1 returns uninitialized memory.
        raise InputError("unsupported CZI encoding (16-bit colour in zstd1); save it uncompressed")
    return kinds[0]


def _compressions(reader: czi.CziReader) -> set[int]:
    found: set[int] = set()

    def note(index: int, subblock: Any) -> bool:
        found.add(subblock.compressionModeRaw)
        return True

    reader.enumerate_subblocks(note)
    return found


def _channel_names(metadata: ElementTree.Element, count: int) -> tuple[str, ...]:
    channels = metadata.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    if len(channels) == count:
        return tuple(channel.get("Name", "") for channel in channels)
    return GREY if count == 1 else ("",) * count


def _pixel_size_um(metadata: ElementTree.Element) -> float | None:
    x, y = (
        float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
        for axis in "XY"
    )
    return pixel_size.from_spacing(x, y, "m")
