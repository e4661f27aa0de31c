"""Decoding that several formats share."""

import struct

import numpy as np
import simplejpeg

from fastmargin.io.failures import damaged
from fastmargin.io.slides.raster import Pixels

# An Adobe segment, which says that the components are RGB. A decoder otherwise assumes YCbCr.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_CODESTREAM, _CODING_STYLE, _COLOUR_TRANSFORM_AT = b"\xff\x4f\xff\x51", 0xFF52, 8
_END = b"\xff\xd9"
_COMPONENTS, _THREE_WHOLE_BYTES = slice(40, 51), b"\x00\x03" + b"\x07\x01\x01" * 3
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def decode_jpeg(
    data: bytes,
    samples: int,
    *,
    stored_as_rgb: bool = False,
    eighth: bool = False,
    out: Pixels | None = None,
) -> Pixels:
    """Decode 8-bit JPEG, raising where other decoders fill damaged blocks with grey.

    With `eighth`, all the data is still read, but each 8 × 8 block gives one pixel.
    """
    height, width, _, subsampling = simplejpeg.decode_jpeg_header(data)
    # Each 8 × 8 block takes a bit at least. The decoder would fill the whole image, then raise.
    if height * width > 64 * 8 * len(data):
        raise damaged(f"too little data for {width} × {height} pixels")
    # Converters call YCbCr tiles RGB. No writer subsamples green and blue, which gives them away.
    if stored_as_rgb and subsampling == "444":
        data = data[:2] + _STORED_AS_RGB + data[2:]
    size = {"min_height": 1, "min_width": 1, "min_factor": 8} if eighth else {}
    colours = "RGB" if samples == 3 else "GRAY"
    return np.asarray(simplejpeg.decode_jpeg(data, colours, buffer=out, strict=True, **size))


def decode_jpeg2000(data: bytes, *, stored_as_ycbcr: bool) -> Pixels:
    """Aperio's files, and DICOM made from them, hold YCbCr that the tile itself does not state."""
    import imagecodecs

    if data.endswith(bytes(4)) and not data.rstrip(b"\0").endswith(_END):  # which would decode
        raise damaged("a tile ends in zeros")
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
    return ycbcr_to_rgb(pixels) if stored_as_ycbcr and _is_decoded_as_stored(data) else pixels


def _is_decoded_as_stored(data: bytes) -> bool:
    """The decoder gives RGB of a JP2 file, subsampled components or a stated colour transform."""
    if not data.startswith(_CODESTREAM) or data[_COMPONENTS] != _THREE_WHOLE_BYTES:
        return False
    at = 2
    while struct.unpack_from(">H", data, at)[0] != _CODING_STYLE:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return not data[at + _COLOUR_TRANSFORM_AT]


def ycbcr_to_rgb(pixels: Pixels) -> Pixels:
    """Convert full-range 8-bit BT.601."""
    rgb = (pixels - np.array([0, 128, 128], np.float32)) @ _YCBCR_TO_RGB
    return np.asarray(rgb.round().clip(0, 255), np.uint8)
