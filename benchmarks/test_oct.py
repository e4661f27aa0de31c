"""Attenuation imaging of synthetic phantoms, beside SciPy's fixed window.

FASTMARGIN_BENCH_FULL_SCAN=1 adds a 45 × 45 × 3.5 mm scan, which needs 21 GB of disk.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import ndimage

import fastmargin as fm
from benchmarks.sisters import time_command
from fastmargin.oct.phantoms import layers, speckled_volume
from tests.oct.test_calibration import MIRRORS, SYSTEM

VOXEL = (20, 20, 3.5)
READING = ("--voxel-um", *VOXEL, "--axes", "yxz")
METHODS = ("fixed", "adaptive", "depth-resolved")


def b_scans(rows, width):
    """Three layers, above the noise at nine depths in ten. Time grows with both."""
    mu = layers((rows, width, 1000), [(60, 1), (300, 3), (500, 1.5)])
    return speckled_volume(mu, backscatter=mu / 3, snr_db=55)


@pytest.fixture(scope="module")
def volume():
    return b_scans(96, 256)


def scipy_fixed(volume):
    z = np.arange(39, dtype=np.float32) - 19
    logs = np.log(ndimage.gaussian_filter(volume, 1, radius=2, axes=(0, 1)))
    return ndimage.correlate1d(logs, -z / (z @ z) / (2 * 3.5e-3 / 1.38), axis=2)


def scipy_in_threads(volume):
    """SciPy releases the GIL, so slabs can share the cores."""
    out = np.empty_like(volume)

    def fill(top):
        first = max(0, top - 2)
        out[top : top + 24] = scipy_fixed(volume[first : top + 26])[top - first :][:24]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(0, len(volume), 24)))
    return out


WAYS = {
    **{
        f"fastmargin {method}": lambda volume, method=method: fm.oct.attenuation(
            volume, VOXEL, method=method
        )
        for method in METHODS
    },
    "scipy fixed": scipy_fixed,
    "scipy fixed, in threads": scipy_in_threads,
}


def timed(benchmark, note, voxels, work):
    result = benchmark.pedantic(work, rounds=3 + 10**8 // 2 // voxels, warmup_rounds=1)
    if benchmark.stats:
        note(f"{voxels / benchmark.stats['median'] / 1e6:,.0f} Mvoxel/s")
    return result


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("rows", [4, 96])
def test_attenuation(benchmark, note, volume, rows, way):
    part = volume[:rows]
    benchmark.group = f"attenuation of {part.size / 1e6:.0f} Mvoxel"
    mu = timed(benchmark, note, part.size, lambda: WAYS[way](part))
    assert np.median(mu[..., 400]) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("method", ["surface only", "fixed", "adaptive"])
def test_en_face(benchmark, note, volume, method):
    def work():
        if method == "surface only":
            return fm.oct.find_surface(volume, VOXEL)
        return fm.oct.en_face(volume, (180, 200, 220), voxel_um=VOXEL, method=method).surface

    benchmark.group = "surface and en face images"
    assert np.median(timed(benchmark, note, volume.size, work)) == 60


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", METHODS)
def test_attenuation_in_gpu_memory(benchmark, note, volume, method):
    on_gpu = torch.from_numpy(volume).cuda().repeat(11, 4, 1)

    def work():
        mu = fm.oct.attenuation(on_gpu, VOXEL, method=method)
        torch.cuda.synchronize()
        return mu

    benchmark.group = "attenuation on the GPU"
    mu = timed(benchmark, note, on_gpu.numel(), work)
    assert float(mu[..., 400].nanmedian()) == pytest.approx(3, rel=0.1)


full_scan = pytest.mark.skipif(
    not os.environ.get("FASTMARGIN_BENCH_FULL_SCAN"), reason="set FASTMARGIN_BENCH_FULL_SCAN=1"
)


@pytest.fixture(scope="module", params=[25, 250, pytest.param(2250, marks=full_scan)])
def scan(request, tmp_path_factory):
    """B-scans of 2,250 × 1,000, in decibels."""
    path, block = tmp_path_factory.mktemp("oct") / "scan.npy", 10 * np.log10(b_scans(5, 2250))
    with path.open("wb") as file:
        shape = request.param, *block.shape[1:]
        header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(request.param // len(block)):
            block.tofile(file)
        os.fsync(file.fileno())
    yield path
    for each in path.parent.iterdir():
        each.unlink()


@pytest.mark.parametrize(("command", "name"), [("attenuation", "mu.ome.tif"), ("enface", "a.png")])
def test_command_from_file_to_file(benchmark, note, scan, command, name):
    benchmark.group, output = f"oct {command}, the command", scan.with_name(name)
    time_command(benchmark, note, "oct", command, scan, "-o", output, "--scale", "db", *READING)
    assert output.stat().st_size


@pytest.mark.benchmark(group="oct calibrate")
@pytest.mark.parametrize("way", ["function", "command"])
@pytest.mark.parametrize("rows", [32, 320])
def test_calibrate(benchmark, note, tmp_path, rows, way):
    block = speckled_volume(layers((32, 256, 800), [(50, 0.8)]), snr_db=40, calibration=SYSTEM)
    scans = np.tile(block, (rows // 32, 1, 1)), np.tile(np.vstack(MIRRORS), (6, 32, 1))
    if way == "function":
        found = benchmark.pedantic(
            fm.oct.calibrate, (scans[0], scans[1:]), {"voxel_um": VOXEL}, rounds=3
        )
    else:
        spheres, mirrors, output = (tmp_path / name for name in ("a.npy", "b.npy", "c.json"))
        np.save(spheres, scans[0]), np.save(mirrors, scans[1])
        words = "--microspheres", spheres, "--mirrors", mirrors, "-o", output, "--scale", "linear"
        time_command(benchmark, note, "oct", "calibrate", *words, *READING)
        found = fm.oct.Calibration.load(output)
    assert found.focus_um == pytest.approx(SYSTEM.focus_um, rel=0.03)
