"""Pixels from the file that a client has mapped."""

import stat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.service.protocol import Pixels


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
            for index, run in enumerate([image] if stride == row_bytes else image):
                file.seek(pixels.offset + index * stride)
                if file.readinto(run.data) != run.nbytes:
                    raise InputError(f"{path}: the file shrank while it was read")
    except OSError as error:
        raise InputError(f"{path}: cannot read the pixels: {error.strerror}") from error
    return image[..., ::-1] if pixels.channel_order == "bgr" else image
