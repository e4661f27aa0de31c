"""Reading a slide or a table, beside the libraries that read each format fastest.

fastmargin yields bands, as the pipeline takes them; a peer returns the whole image. Everyone may
use every core, and the file is in the page cache.
"""

import csv
import os
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import openpyxl
import pydicom
import pytest
import pyvips
import simplejpeg
import tifffile
from PIL import Image
from pydicom.uid import JPEGBaseline8Bit
from pylibCZIrw import czi

from fastmargin.io.slides import open_slide
from fastmargin.io.tables import read_table
from tests.io.slides.writers import write_czi, write_dicom

THREADS = os.cpu_count()


def tissue(side):
    """Texture at several scales with sensor noise, which compresses about as tissue does."""
    random = np.random.default_rng(0)
    layers = (random.integers(0, top, (n, n, 3), np.uint8) for n, top in [(16, 150), (200, 90)])
    patch = sum(cv2.resize(layer, (1000, 1000)) for layer in layers)
    patch += random.integers(0, 8, patch.shape, np.uint8)
    return np.tile(patch, (-(-side // 1000), -(-side // 1000), 1))[:side, :side]


def fastmargin(path):
    with open_slide(path) as slide:
        bands = slide.bands([*range(0, slide.height, 400), slide.height], THREADS)
        return sum(len(band.pixels) for band in bands)


def with_pillow(**options):
    return lambda path, image: Image.fromarray(image).save(path, **options)


def with_tifffile(**options):
    return lambda path, image: tifffile.imwrite(path, image, **options)


def with_libvips(path):
    source = pyvips.Source.new_from_file(str(path))  # a file name would be served from its cache
    return len(pyvips.Image.new_from_source(source, "", access="sequential").numpy())


def with_libczi(path):
    with czi.open_czi(str(path)) as reader:
        return len(reader.read())


def with_pydicom(path):
    """Its frames, which are not yet a picture."""
    header = pydicom.dcmread(path)
    assert len(header.pixel_array) == header.NumberOfFrames
    return header.TotalPixelMatrixRows


def as_czi(path, image):
    corners = [(y, x) for y in range(0, len(image), 2000) for x in range(0, len(image), 2000)]
    frames = [(image[y : y + 2000, x : x + 2000], {"location": (x, y)}) for y, x in corners]
    write_czi(path, *frames, compression="zstd1:ExplicitLevel=1")


READERS = {
    "libczi": with_libczi,
    "pydicom": with_pydicom,
    "fastmargin": fastmargin,
    "imagecodecs": lambda path: len(imagecodecs.imread(path)),
    "libvips": with_libvips,
    "opencv": lambda path: len(cv2.imread(path)),
    "simplejpeg": lambda path: len(simplejpeg.decode_jpeg(path.read_bytes())),
    "tifffile": lambda path: len(tifffile.imread(path, maxworkers=THREADS)),
}
TIFF_PEERS = ["tifffile", "libvips"]
FORMATS = {
    "baseline.jpg": (with_pillow(quality=90), ["simplejpeg", "opencv", "libvips"]),
    "restarts.jpg": (with_pillow(quality=90, restart_marker_rows=1), ["simplejpeg"]),
    "rgb.png": (with_pillow(compress_level=1), ["libvips", "imagecodecs", "opencv"]),
    "rgb.bmp": (with_pillow(), ["imagecodecs", "opencv"]),
    "uncompressed.tif": (with_tifffile(), TIFF_PEERS),
    "lzw-strips.tif": (with_tifffile(compression="lzw", predictor=True), TIFF_PEERS),
    "deflate-tiles.tif": (with_tifffile(compression="zlib", tile=(512, 512)), TIFF_PEERS),
    "jpeg-tiles.tif": (with_tifffile(compression="jpeg", tile=(256, 256)), TIFF_PEERS),
    "jpeg.dcm": (lambda *args: write_dicom(*args, JPEGBaseline8Bit, side=256), ["pydicom"]),
    "zstd.czi": (as_czi, ["libczi"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    yield folder
    for path in folder.iterdir():
        path.unlink()


@pytest.mark.parametrize(
    ("name", "reader"),
    [(name, reader) for name, (_, peers) in FORMATS.items() for reader in ["fastmargin", *peers]],
)
@pytest.mark.parametrize(("side", "rounds"), [(800, 15), (8000, 3)])
def test_read(benchmark, folder, name, reader, side, rounds):
    if not (path := folder / f"{side}-{name}").exists():
        FORMATS[name][0](path, tissue(side))
    benchmark.group = f"read {side} × {side} {name}"
    assert benchmark.pedantic(READERS[reader], (path,), rounds=rounds, warmup_rounds=1) == side


@pytest.mark.parametrize("reader", ["fastmargin", "library"])
@pytest.mark.parametrize(("count", "kind"), [(10_000, "csv"), (100_000, "csv"), (10_000, "xlsx")])
def test_table(benchmark, folder, count, kind, reader):
    """The library only splits cells: it finds no header or separator, and checks nothing."""
    rows = [
        ["file", "label", "patient"],
        *([f"{n}.png", n % 2, f"P{n // 9}"] for n in range(count)),
    ]
    if kind == "csv":
        (path := folder / "table.csv").write_text("\n".join(",".join(map(str, r)) for r in rows))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path := folder / "table.xlsx")

    def library():
        with path.open("r" if kind == "csv" else "rb") as file:
            if kind == "csv":
                return list(csv.DictReader(file))
            return list(openpyxl.load_workbook(file, read_only=True).active.values)[1:]

    benchmark.group = f"read {count:,} rows of {kind}"
    read = library if reader == "library" else lambda: read_table(path, ["file", "label"])
    assert len(benchmark.pedantic(read, rounds=3)) == count


STREAM = """
import re, sys
from fastmargin.io.slides import open_slide
slide = open_slide(sys.argv[1])
for band in slide.bands([*range(0, slide.height, 400), slide.height], int(sys.argv[2])):
    pass
print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("side", [10_000, 20_000, 40_000])
def test_stream(benchmark, folder, side):
    """A fresh process each, so that the peak is the reader's own. The time includes its start."""
    path, tile = folder / f"{side}.tif", imagecodecs.jpeg8_encode(tissue(256).copy(), 90)
    tiles = iter([tile] * (-(-side // 256)) ** 2)
    layout = {"shape": (side, side, 3), "dtype": "uint8", "tile": (256, 256)}
    tifffile.imwrite(path, tiles, compression="jpeg", bigtiff=True, **layout)
    command = [sys.executable, "-c", STREAM, path, str(THREADS)]
    benchmark.group = "stream a tiled JPEG TIFF"
    peak_mb = int(benchmark.pedantic(subprocess.check_output, (command,), rounds=1)) / 1024
    benchmark.extra_info["peak_mb"] = round(peak_mb)
    assert peak_mb < 1000
