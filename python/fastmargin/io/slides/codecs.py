"""Decoding that several formats share."""

import numpy as np
import simplejpeg

from fastmargin.io.failures import damaged
from fastmargin.io.slides.raster import Pixels

# An Adobe segment, which says that the components are RGB. A decoder otherwise assumes YCbCr.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def decode_jpeg(
    data: bytes, samples: int, *, stored_as_rgb: bool = False, eighth: bool = False
) -> Pixels:
    """Decode 8-bit JPEG, raising where other decoders fill damaged blocks with grey.

    With `eighth`, all the data is still read, but each 8 × 8 block gives one pixel.
    """
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    # Each 8 × 8 block takes a bit at least. The decoder would fill the whole image, then raise.
    if height * width > 64 * 8 * len(data):
        raise damaged(f"too little data for {width} × {height} pixels")
    if stored_as_rgb:
        data = data[:2] + _STORED_AS_RGB + data[2:]
    size = {"min_height": 1, "min_width": 1, "min_factor": 8} if eighth else {}
    colours = "RGB" if samples == 3 else "GRAY"
    return np.asarray(simplejpeg.decode_jpeg(data, colours, strict=True, **size))


def ycbcr_to_rgb(pixels: Pixels) -> Pixels:
    """Convert full-range 8-bit BT.601."""
    rgb = (pixels - np.array([0, 128, 128], np.float32)) @ _YCBCR_TO_RGB
    return np.asarray(rgb.round().clip(0, 255), np.uint8)
