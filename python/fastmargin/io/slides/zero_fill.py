"""Whether an uncompressed slide was filled with zeros in advance, and its writer stopped short.

Black at the end of a file proves nothing: slides are masked, cropped and stitched on black. But a
writer that stops leaves one of two marks. It stops within a row at a page of the file, which chance
does to one slide in a thousand. Or it cuts the picture along a row, where a mask would taper, and
where a crop or a stitch would have another straight edge, and margins to match.
"""

import bisect
import functools
from collections.abc import Callable, Sequence
from typing import BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.io.slides.raster import Tile

_PAGE_BYTES, _DARK_BYTES = 4096, 4  # the last few that were written may be 0 too
_PIECE_BYTES = 2**16
_SAMPLED_ROWS = 64
_CUT_SHARE = 1 / 2  # of the widest row; the edge of a scan may shave a specimen
_LEAST_CUT_SHARE = 1 / 16  # of the width
_THIN_SHARE = 1 / 8  # of the height
_STRAIGHT_SHARE = 1 / 4  # of the rows

Lit: TypeAlias = Callable[[int], NDArray[np.intp]]  # a row's columns that are not black


def ends_in_zero_fill(file: BinaryIO, tiles: Sequence[Tile], height: int, width: int) -> bool:
    """`tiles` hold their rows as they are, and `y` counts rows in the order of the file."""
    for last in sorted(tiles, key=lambda tile: -tile.offset):
        if written := _written_bytes(file, last):
            break
    else:
        return False
    row_bytes = max(1, last.byte_count // last.height)
    y = last.y + (written - 1) // row_bytes
    if y >= height - 1 and last.x + last.width >= width:
        return False
    is_at_a_page = -(last.offset + written) % _PAGE_BYTES < _DARK_BYTES
    if is_at_a_page and -written % row_bytes >= _DARK_BYTES and y < height - 1:
        return True

    plane = [tile for tile in tiles if tile.channels == last.channels]
    lit = functools.cache(functools.partial(_lit, file, plane, width))
    # What was being written, a row or a row of tiles, parts the cut in two.
    steps = (y, y + 1) if last.width >= width else (last.y, last.y + last.height)
    cut = sum(max(0, len(lit(at - 1)) - len(lit(at))) for at in steps if 0 < at < height)
    rows = [row for row in (*range(0, y, y // _SAMPLED_ROWS + 1), y) if len(lit(row))]
    widest = max((len(lit(row)) for row in rows), default=width)
    if cut < max(_CUT_SHARE * widest, _LEAST_CUT_SHARE * width):
        return False
    return not _is_a_margin(lit, rows, cut, height, width)


def _written_bytes(file: BinaryIO, tile: Tile) -> int:
    """Up to the last that is not 0."""
    for end in range(tile.byte_count, 0, -_PIECE_BYTES):
        start = file.seek(tile.offset + max(0, end - _PIECE_BYTES)) - tile.offset
        if (piece := file.read(end - start)) != bytes(len(piece)):
            return start + len(piece.rstrip(b"\0"))
    return 0


def _lit(file: BinaryIO, plane: Sequence[Tile], width: int, y: int) -> NDArray[np.intp]:
    is_lit = np.zeros(width, bool)
    for tile in plane:
        if tile.y <= y < tile.y + tile.height:
            row_bytes = tile.byte_count // tile.height
            file.seek(tile.offset + (y - tile.y) * row_bytes)
            at = np.flatnonzero(np.frombuffer(file.read(row_bytes), np.uint8))
            columns = tile.x + at // max(1, row_bytes // tile.width)
            is_lit[columns[columns < width]] = True
    return np.flatnonzero(is_lit)


def _is_a_margin(lit: Lit, rows: list[int], cut: int, height: int, width: int) -> bool:
    """Whether another edge is as straight, and the black below is like the other margins."""
    sides = np.array([(lit(row)[0], width - 1 - lit(row)[-1]) for row in rows])
    least = sides.min(axis=0)
    top = bisect.bisect_left(range(rows[0]), True, key=lambda row: len(lit(row)) > 0)
    if 1 - rows[-1] / height > max(_THIN_SHARE, 2 * top / height, 2 * least.max() / width):
        return False
    is_straight = (sides == least).sum(axis=0) > max(2, _STRAIGHT_SHARE * len(rows))
    return bool((is_straight & (least > 0)).any()) or (top > 0 and len(lit(top + 1)) >= cut / 2)
