"""Pixels from the file that a client has mapped."""

import stat
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.service.worker.protocol import Pixels

_SPAN_BYTES = 2**19  # it stays in a core's cache
_WIDEST_GAP_BYTES = 2**16  # that is quicker to read than to skip


def read_pixels(pixels: Pixels) -> NDArray[Any]:
    """A copy, as RGB. The file is read, since a mapping of one that shrinks kills the process."""
    row_bytes = pixels.width * 3 * np.dtype(pixels.dtype).itemsize
    stride = row_bytes if pixels.row_stride is None else pixels.row_stride
    if stride < row_bytes:
        raise InputError(f"the row_stride is {stride}, but a row has {row_bytes} bytes")
    path, end = Path(pixels.path), pixels.offset + (pixels.height - 1) * stride + row_bytes
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: not a regular file")
        if status.st_size < end:
            raise InputError(f"{path}: the pixels end at byte {end}, the file at {status.st_size}")
        image = np.empty((pixels.height, pixels.width, 3), pixels.dtype)
        with path.open("rb") as file:
            rows = image.view(np.uint8).reshape(pixels.height, row_bytes)
            if stride == row_bytes:
                _fill(rows, file, pixels.offset)
            else:
                _fill_strided(rows, file, pixels.offset, stride)
    except OSError as error:
        raise InputError(f"{path}: cannot read the pixels: {error.strerror}") from error
    return image[..., ::-1] if pixels.channel_order == "bgr" else image


def _fill_strided(rows: NDArray[np.uint8], file: BufferedReader, offset: int, stride: int) -> None:
    """Many rows in a call, gaps and all, since each call takes the GIL from the networks."""
    count = max(1, _SPAN_BYTES // stride) if stride - rows.shape[1] < _WIDEST_GAP_BYTES else 1
    span = np.empty((count - 1) * stride + rows.shape[1], np.uint8)
    for top in range(0, len(rows), count):
        part = rows[top : top + count]
        _fill(span[: (len(part) - 1) * stride + rows.shape[1]], file, offset + top * stride)
        part[:] = np.ndarray(part.shape, np.uint8, span, strides=(stride, 1))


def _fill(buffer: NDArray[np.uint8], file: BufferedReader, offset: int) -> None:
    file.seek(offset)
    if file.readinto(buffer.data) != buffer.nbytes:
        raise InputError(f"{file.name}: the file shrank while it was read")
