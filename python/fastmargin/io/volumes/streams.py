"""An array inside compressed data, which can be read only from its start."""

import contextlib
import io
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.io.failures import damaged
from fastmargin.io.volumes.boxes import Box, extent
from fastmargin.io.volumes.stored import Stored, Voxels, three_axes

GZIP, ZLIB, DEFLATE = 31, 15, -15  # as zlib's wbits
_PIECE_BYTES = 2**18  # stays in the cache

Opener: TypeAlias = Callable[[], AbstractContextManager[io.BufferedIOBase]]


@contextlib.contextmanager
def inflated(
    path: Path, offset: int, wrapping: int, crc32: int | None = None
) -> Iterator[io.BufferedReader]:
    """gzip and zlib carry their own checksums. That of bare Deflate is `crc32`."""
    with path.open("rb") as file:
        file.seek(offset)
        yield io.BufferedReader(_Pieces(_inflate(file, wrapping, crc32)))


def _inflate(file: IO[bytes], wrapping: int, crc32: int | None) -> Iterator[bytes]:
    with needs_extra("oct", "reading a compressed volume"):
        from isal import igzip, isal_zlib

    if wrapping == GZIP:  # which may have several members
        with igzip.open(file) as members:  # type: ignore[no-untyped-call]
            yield from iter(lambda: members.read(_PIECE_BYTES), b"")
        return
    inflater, summed = isal_zlib.decompressobj(wrapping), 0
    while not inflater.eof:
        packed = inflater.unconsumed_tail or file.read(_PIECE_BYTES // 4)
        piece = inflater.decompress(packed, _PIECE_BYTES)
        if not (packed or piece or inflater.eof):
            raise damaged("the compressed data ends early")
        if crc32 is not None:
            summed = isal_zlib.crc32(piece, summed)
        if piece:
            yield piece
    if crc32 not in (None, summed):
        raise damaged("the checksum does not match")


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest, self._position = pieces, memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count


def streamed_array(opener: Opener, skip: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Stored:
    """The array that starts `skip` bytes into what `opener` gives."""
    shape = three_axes(shape)

    def one_pass() -> Generator[Voxels, Box, None]:
        voxels, left = np.empty(0, dtype), math.prod(shape)
        with opener() as stream:
            stream.read(skip)
            while left:
                voxels = np.empty(extent((yield voxels)), dtype)
                if stream.readinto(voxels.reshape(-1).view(np.uint8).data) < voxels.nbytes:
                    raise damaged("the voxels end early")
                left -= voxels.size
            while stream.read(_PIECE_BYTES):  # the checksum comes last
                pass
        yield voxels

    reading = one_pass()

    def read(box: Box) -> Voxels:
        nonlocal reading
        if not any(part.start for part in box):
            reading = one_pass()
            next(reading)
        return reading.send(box)

    return Stored(shape, dtype, read, grain=(1, 1, shape[2]), is_stream=True)
