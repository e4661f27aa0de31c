"""libfastmargin, built as the manual says and called through ctypes.

Each function does what a C caller does once, and returns the call to time and its output.
"""

import ctypes
import functools
import struct
import subprocess
from pathlib import Path

import numpy as np

from fastmargin.ops.gather import IMAGENET_MEAN, IMAGENET_STD
from fastmargin.ops.grid import grid_shape

ROOT = Path(__file__).parents[1]
DTYPES = {"bool": 1, "uint8": 2, "uint16": 3, "int64": 4, "float16": 5, "float32": 7}


@functools.cache
def library():
    build = ROOT / "build" / "c-library"
    subprocess.run(["cmake", "-S", ROOT, "-B", build, "-DFASTMARGIN_CUDA=OFF"], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "4"], check=True)
    return ctypes.CDLL(build / "csrc" / "capi" / "libfastmargin.so")


def described(array):
    """An fm_array. The header's structs have no padding."""
    shape, strides = ((*each, 0, 0, 0)[:4] for each in (array.shape, array.strides))
    head = array.ctypes.data, DTYPES[array.dtype.name], 0, 0, array.ndim
    return struct.pack("P4i8q", *head, *shape, *strides)


def as_image(pixels):
    return described(pixels) + struct.pack("2i", 0, 65535)


def prepared(name, *arguments):
    """On every core."""
    function = getattr(library(), name)

    def call():
        assert function(*arguments, 0, None) == 0

    return call


def scan(image):
    size = image.shape[:2]
    counts, place = np.zeros(grid_shape(size, 400), np.int64), struct.pack("4q", 0, 0, *size)
    source = as_image(image), place, ctypes.c_int64(400), 5, 1
    add = prepared("fm_scan", *source, described(counts), None, None)
    return lambda: (counts.fill(0), add()), counts


def gather(image, boxes):
    out = np.empty((len(boxes), 224, 224, 3), np.float16)
    table = np.pad(np.array(boxes, np.int64), [(0, 0), (0, 1)]).tobytes()
    scale = struct.pack("6f", *IMAGENET_MEAN, *IMAGENET_STD)
    source = as_image(image), table, ctypes.c_int64(len(boxes)), scale
    return prepared("fm_gather", *source, described(out)), out


def mser(gray):
    mask, table = np.empty(gray.shape, bool), np.empty((gray.size // 35, 11), np.int64)
    settings = struct.pack("3q2f", 6, 35, 500, 2.5, 0.5)
    outputs = described(mask), described(table), ctypes.pointer(ctypes.c_int64())
    return prepared("fm_mser", described(gray), 0, settings, *outputs), (mask, table)


def attenuation(volume, voxel_um):
    """With the fixed window, and no noise floor."""
    surface, mu = np.empty(volume.shape[:2], np.int64), np.empty(volume.shape, np.float32)
    source = described(volume) + struct.pack("i3fd2q", 1, *voxel_um, 0, 0, len(volume))
    fit = struct.pack("Pdfi", 0, 100, 1.38, 1)
    outputs = described(surface), described(mu), None, None, None
    return prepared("fm_oct_attenuation", source, fit, *outputs), (surface, mu)
