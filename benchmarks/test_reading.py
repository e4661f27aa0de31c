"""Reading a slide, beside the libraries that read each format fastest.

fastmargin yields bands, as the pipeline takes them; a peer returns the whole image. Everyone may
use every core, and the file is in the page cache.
"""

import os
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
import pyvips
import simplejpeg
import tifffile
from PIL import Image

from fastmargin.io.slides import open_slide

SIDE = 8000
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


READERS = {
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
    "rgb.png": (with_pillow(compress_level=1), ["libvips", "imagecodecs", "opencv"]),
    "rgb.bmp": (with_pillow(), ["imagecodecs", "opencv"]),
    "uncompressed.tif": (with_tifffile(), TIFF_PEERS),
    "lzw-strips.tif": (with_tifffile(compression="lzw", predictor=True), TIFF_PEERS),
    "deflate-tiles.tif": (with_tifffile(compression="zlib", tile=(512, 512)), TIFF_PEERS),
    "jpeg-tiles.tif": (with_tifffile(compression="jpeg", tile=(256, 256)), TIFF_PEERS),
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
def test_read(benchmark, folder, name, reader):
    if not (path := folder / name).exists():
        FORMATS[name][0](path, tissue(SIDE))
    benchmark.group = f"read {SIDE} × {SIDE} {name}"
    assert benchmark.pedantic(READERS[reader], (path,), rounds=3, warmup_rounds=1) == SIDE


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
