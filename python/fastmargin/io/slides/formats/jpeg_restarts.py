"""A JPEG with restart markers, as strips that can each be decoded as a small file of its own."""

import math
import struct
from collections.abc import Callable

import numpy as np

from fastmargin.io.slides.codecs import decode_jpeg
from fastmargin.io.slides.raster import Pixels, Tile

_BASELINE, _RESTART, _END, _SCAN, _INTERVAL = 0xC0, 0xD0, 0xD9, 0xDA, 0xDD
_STRIP_STEPS = 32  # against the two that a strip may decode beside its own


def restart_strips(data: bytes) -> tuple[list[Tile], Callable[[bytes, Tile], Pixels]] | None:
    """The strips and their decoder, for one baseline scan whose markers are all in order."""
    segments, start = _segments(data)
    if not {_BASELINE, _INTERVAL, _SCAN} <= segments.keys():
        return None
    frame = segments[_BASELINE]
    height, width, samples = struct.unpack_from(">xHHB", data, frame)
    (interval,) = struct.unpack_from(">H", data, segments[_INTERVAL])
    if not interval or data[segments[_SCAN]] != samples:
        return None
    sampling = data[frame + 7 : frame + 7 + 3 * samples : 3] if samples > 1 else b"\x11"
    unit_width, unit_height = (8 * max(each >> by & 15 for each in sampling) for by in (4, 0))
    across, down = -(-width // unit_width), -(-height // unit_height)
    # A step is the least that is both whole intervals and whole rows of units.
    step = math.lcm(interval, across)
    step_rows, step_intervals = step // across * unit_height, step // interval
    intervals = -(-across * down // interval)
    if height <= _STRIP_STEPS * step_rows or not (ends := _interval_ends(data, start, intervals)):
        return None
    starts = [start, *(end + 2 for end in ends)]
    # Colour that is halved in height is interpolated from the rows above and below.
    halo = step_rows if unit_height > 8 else 0

    def decoded_with(y: int, rows: int) -> tuple[int, int, int, int]:
        top, bottom = max(0, y - halo), min(height, y + rows + halo)
        stop = min(intervals, -(-bottom // step_rows) * step_intervals)
        return top, bottom, top // step_rows * step_intervals, stop

    def decode(scan: bytes, strip: Tile) -> Pixels:
        top, bottom, first, stop = decoded_with(strip.y, strip.height)
        picture = bytearray().join((data[:start], scan, b"\xff\xd9"))
        struct.pack_into(">H", picture, frame + 1, bottom - top)
        markers = np.array(ends[first : stop - 1], np.intp) + (start + 1 - strip.offset)
        np.frombuffer(picture, np.uint8)[markers] = _RESTART + np.arange(len(markers)) % 8
        return decode_jpeg(bytes(picture), samples)[strip.y - top :]

    strips = []
    for y in range(0, height, rows := _STRIP_STEPS * step_rows):
        _, _, first, stop = decoded_with(y, rows)
        extent = starts[first], ends[stop - 1] - starts[first]
        strips.append(Tile(y, 0, rows, width, range(samples), *extent))
    return strips, decode


def _segments(data: bytes) -> tuple[dict[int, int], int]:
    """Where the content of each kind of segment starts, and where the first scan's data does."""
    segments: dict[int, int] = {}
    at = 2
    while _SCAN not in segments and at + 4 < len(data) and data[at] == 0xFF != data[at + 1]:
        segments[data[at + 1]] = at + 4
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return segments, at


def _interval_ends(data: bytes, start: int, count: int) -> list[int]:
    """Of so many intervals; none unless their markers count up to the end of the image."""
    scan = np.frombuffer(data, np.uint8)[start:]
    escapes = np.flatnonzero(scan[:-1] == 0xFF)
    markers = escapes[scan[escapes + 1] != 0][:count]
    expected = np.append(_RESTART + np.arange(count - 1) % 8, _END)
    return (start + markers).tolist() if np.array_equal(scan[markers + 1], expected) else []
