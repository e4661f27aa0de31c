"""Reading an OCT volume, beside each format's own library; and outlines, beside shapely.

Everyone delivers float32 as y × x × z with depth contiguous, and looks at every voxel. fastmargin
gives slabs that overlap, as the kernels take them; a peer gives the whole volume. The file is in
the page cache, and the data is synthetic speckle.
"""

import functools
import json
import shutil
import subprocess
import sys
import zipfile

import h5py
import nibabel
import nrrd
import numpy as np
import pytest
import scipy.io
import shapely
import tifffile

from fastmargin.io.annotations import read_outlines
from fastmargin.io.volumes import open_volume, write_volume
from tests.io.volumes import writers
from tests.io.volumes.writers import WRITERS

SHAPE = (96, 320, 800)
SLAB_ROWS, HALO_ROWS = 32, 2


@functools.cache
def speckle():
    decay = np.exp(-np.arange(SHAPE[2], dtype=np.float32) / 100)
    return 10 * np.log10(np.random.default_rng(0).standard_exponential(SHAPE, "f4") * decay + 1e-4)


def in_slabs(path, axes):
    with open_volume(path, voxel_um=(20, 10, 3.5), scale="db", axes=axes) as volume:
        tops = range(0, volume.shape[0], SLAB_ROWS)
        slabs = (slice(max(0, top - HALO_ROWS), top + SLAB_ROWS + HALO_ROWS) for top in tops)
        return max(volume.read(rows).max() for rows in slabs)


def with_zipfile(path):
    with zipfile.ZipFile(path) as archive:
        return np.frombuffer(archive.read(archive.namelist()[1]), "f4").reshape(SHAPE)


def with_h5py(path, name="scan/oct"):
    with h5py.File(path) as file:
        return file[name][...]


def with_nibabel(path):
    return np.asanyarray(nibabel.load(path).dataobj)


PEERS = {
    "numpy": np.load,
    "numpy mapped": functools.partial(np.load, mmap_mode="r"),
    "zipfile": with_zipfile,
    "tifffile": tifffile.imread,
    "tifffile sequence": lambda path: tifffile.imread(sorted(path.glob("*.TIF"))),
    "h5py": with_h5py,
    "h5py reversed": lambda path: with_h5py(path, "oct").T,
    "scipy": lambda path: scipy.io.loadmat(path)["oct"],
    "pynrrd": lambda path: nrrd.read(str(path))[0],
    "nibabel": with_nibabel,
}
CASES = {  # the writer, the axes as its library lists them, and the peers
    "volume.npy": (writers.npy, "yxz", ["numpy", "numpy mapped"]),
    "stored.oct": (writers.thorlabs, "yxz", ["zipfile"]),
    "b-scans.tif": (writers.tiff, "yzx", ["tifffile"]),
    "en-face.tif": (writers.tiff, "zyx", ["tifffile"]),
    "deflate.tif": (WRITERS["tiff compressed"], "yzx", ["tifffile"]),
    "folder": (writers.folder, "yzx", ["tifffile sequence"]),
    "plain.h5": (writers.hdf5, "yxz", ["h5py"]),
    "v7.3.mat": (WRITERS["mat 7.3 compressed"], "zxy", ["h5py reversed"]),
    "v7.mat": (WRITERS["mat 7"], "zxy", ["scipy"]),
    "y-fastest.mat": (writers.mat5, "yxz", ["scipy"]),
    "gzip.nrrd": (WRITERS["nrrd gzip"], "zxy", ["pynrrd"]),
    "gzip.nii.gz": (WRITERS["nifti 2 gzip"], "xzy", ["nibabel"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("name", "reader"),
    [(name, reader) for name, (*_, peers) in CASES.items() for reader in ["fastmargin", *peers]],
)
def test_read(benchmark, folder, name, reader):
    write, axes, _ = CASES[name]
    if not (path := folder / name).exists():
        write(path, np.ascontiguousarray(speckle().transpose([*map("yxz".index, axes)])))

    def whole():
        return np.ascontiguousarray(PEERS[reader](path).transpose([*map(axes.index, "yxz")])).max()

    benchmark.group = f"read {speckle().size / 1e6:.0f} Mvoxel, {name}, {axes}"
    read = functools.partial(in_slabs, path, axes) if reader == "fastmargin" else whole
    assert benchmark.pedantic(read, rounds=9) == speckle().max()


STREAM = """
import re, sys
from fastmargin.io.volumes import open_volume
with open_volume(sys.argv[1], voxel_um=(20, 20, 3.5), scale="db", axes=sys.argv[2]) as volume:
    for top in range(0, volume.shape[0], 32):
        volume.read(slice(top, top + 32)).max()
print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("axes", ["yxz", "zyx", "zxy"])
@pytest.mark.parametrize("rows", [100, 1000])
def test_stream(benchmark, folder, note, rows, axes):
    """A fresh process each, so that the peak is the reader's own. The time includes its start."""
    path, sides = folder / "long.npy", dict(zip("yxz", (rows, *SHAPE[1:]), strict=True))
    np.save(path, np.ones([sides[axis] for axis in axes], np.float32))
    command = [sys.executable, "-c", STREAM, path, axes]
    benchmark.group = "stream a volume"
    peak_mb = int(benchmark.pedantic(subprocess.check_output, (command,), rounds=1)) / 1024
    note(f"{peak_mb:.0f} MB at the peak, for a file of {path.stat().st_size / 2**20:.0f} MB")
    assert peak_mb < 400


def test_write(benchmark, folder):
    """The time includes the wait for the disk."""
    arguments = folder / "written.ome.tif", np.split(speckle(), 3), SHAPE, (20, 10, 3.5)
    benchmark.group = f"write {speckle().size / 1e6:.0f} Mvoxel"
    benchmark.pedantic(write_volume, arguments, rounds=3)


SIDE, PATCH = 40_000, 400


@pytest.mark.parametrize("reader", ["fastmargin", "fastmargin mask", "shapely"])
def test_cover(benchmark, folder, reader):
    """One outline of 20,000 points, or its mask at a quarter of the scale, and 10,000 patches."""
    angles = np.linspace(-np.pi, np.pi, 20_000)

    def radius(angle):
        return SIDE * (0.35 + 0.05 * np.sin(9 * angle) + 0.01 * np.sin(200 * angle))

    ring = SIDE / 2 + radius(angles)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    ring[-1] = ring[0]
    path = folder / "outline"
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [ring.tolist()]}))
    if reader.endswith("mask"):
        x = np.arange(2, SIDE, 4, dtype=np.float32) - SIDE / 2
        mask = np.array([np.hypot(x, y) < radius(np.arctan2(y, x)) for y in x], np.uint8)
        tifffile.imwrite(path, mask, compression="zlib", tile=(512, 512))
    y, x = np.mgrid[0:SIDE:PATCH, 0:SIDE:PATCH].reshape(2, -1)

    def ours():
        outlines = read_outlines(path, {"tumor": "tumor"}, (SIDE, SIDE), default="tumor")
        return outlines.cover(np.c_[y, x, np.full((len(y), 2), PATCH)])["tumor"]

    def peer():
        outline = shapely.from_geojson(path.read_text())
        boxes = shapely.box(x, y, x + PATCH, y + PATCH)
        shapely.prepare(outline)
        shares = shapely.covers(outline, boxes).astype(float)
        cut = shapely.intersects(outline, boxes) & (shares == 0)
        shares[cut] = shapely.area(shapely.intersection(outline, boxes[cut])) / PATCH**2
        return shares

    benchmark.group = f"cover the patches of {SIDE} × {SIDE}"
    shares = benchmark.pedantic(peer if reader == "shapely" else ours, rounds=2)
    assert shares.sum() * PATCH**2 == pytest.approx(shapely.Polygon(ring).area, rel=1e-3)
