"""Files in the formats that no single library call writes."""

import io
import itertools
import re
import struct

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pylibCZIrw import czi


def dataset(**elements):
    item = Dataset()
    item.update(elements)
    return item


def write_dicom(path, image, syntax=uid.ExplicitVRLittleEndian, kept=None, side=32, **elements):
    """Square frames. Other than three channels are optical paths; `kept` makes it sparse."""
    height, width, channels = image.shape
    samples = 3 if channels == 3 else 1
    padded = np.pad(image, ((0, -height % side), (0, -width % side), (0, 0)), "edge")
    grid = itertools.product(
        range(0, channels, samples), range(0, height, side), range(0, width, side)
    )
    places = kept or list(grid)
    frames = [padded[y : y + side, x : x + side, c : c + samples].copy() for c, y, x in places]
    encode, colours = {
        uid.JPEGBaseline8Bit: (lambda frame: imagecodecs.jpeg8_encode(frame, 98), "YBR_FULL_422"),
        uid.JPEG2000Lossless: (imagecodecs.jpeg2k_encode, "YBR_RCT"),
    }.get(syntax, (np.ndarray.tobytes, "RGB"))
    encoded = [bytes(encode(frame)) for frame in frames]
    header = dataset(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID="1.2.3",
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        DimensionOrganizationType="TILED_SPARSE" if kept else "TILED_FULL",
        TotalPixelMatrixRows=height,
        TotalPixelMatrixColumns=width,
        Rows=side,
        Columns=side,
        NumberOfFrames=len(frames),
        SamplesPerPixel=samples,
        PhotometricInterpretation=colours if samples == 3 else "MONOCHROME2",
        BitsAllocated=8 * image.itemsize,
        BitsStored=8 * image.itemsize,
        PlanarConfiguration=0,
        PixelRepresentation=0,
        OpticalPathSequence=[
            dataset(OpticalPathIdentifier=f"path{c}") for c in range(0, channels, samples)
        ],
        SharedFunctionalGroupsSequence=[
            dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[0.00025, 0.00025])])
        ],
        PerFrameFunctionalGroupsSequence=[_frame_at(*place) for place in kept or []],
        PixelData=pydicom.encaps.encapsulate(encoded)
        if syntax.is_compressed
        else b"".join(encoded),
    )
    header.update(elements)
    header.ensure_file_meta()
    header.file_meta.TransferSyntaxUID = syntax
    header.save_as(path, enforce_file_format=True)


def _frame_at(channel, y, x):
    position = dataset(
        RowPositionInTotalImagePixelMatrix=y + 1, ColumnPositionInTotalImagePixelMatrix=x + 1
    )
    return dataset(
        PlanePositionSlideSequence=[position],
        OpticalPathIdentificationSequence=[dataset(OpticalPathIdentifier=f"path{channel}")],
    )


def write_czi(path, *parts, compression=None, **metadata):
    """Each part is a pair: RGB or grey pixels, and where they go."""
    with czi.create_czi(str(path), exist_ok=True, compression_options=compression) as writer:
        for pixels, place in parts:
            writer.write(pixels[..., ::-1].copy(), **place)
        writer.write_metadata(**metadata)


def write_ndpi(path, image):
    """One JPEG with restart markers and a tag that lists them, then a larger macro picture."""
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=98, subsampling=0, restart_marker_blocks=4)
    jpeg = encoded.getvalue()
    scan = jpeg.index(b"\xff\xda")
    first = scan + 2 + struct.unpack_from(">H", jpeg, scan + 2)[0]
    starts = [first, *(first + m.end() for m in re.finditer(rb"\xff[\xd0-\xd7]", jpeg[first:]))]
    vendor = [(271, "s", 0, "Hamamatsu"), (65420, "I", 1, 1)]
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(
            iter([jpeg]),
            shape=image.shape,
            dtype=image.dtype,
            compression="jpeg",
            subsampling=(1, 1),
            rowsperstrip=len(image),
            resolution=(20_000, 20_000),
            resolutionunit="CENTIMETER",
            metadata=None,
            extratags=[*vendor, (65421, "f", 1, 20.0), (65426, "I", len(starts), starts)],
        )
        macro = np.zeros((200, 600, 3), np.uint8)
        tiff.write(macro, metadata=None, extratags=[*vendor, (65421, "f", 1, -1.0)])


def overwrite_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value, dtype="I")


def _with_pillow(format):
    return lambda path, image: Image.fromarray(image).save(path, format, quality=98)


WRITERS = {
    "jpeg": _with_pillow("JPEG"),
    "png": _with_pillow("PNG"),
    "bmp": _with_pillow("BMP"),
    "tiff": tifffile.imwrite,
    "tiled-tiff": lambda path, image: tifffile.imwrite(
        path, image, tile=(32, 32), compression="zlib"
    ),
    "dicom": write_dicom,
    "jpeg-dicom": lambda path, image: write_dicom(path, image, uid.JPEGBaseline8Bit),
    "czi": lambda path, image: write_czi(path, (image, {})),
}
