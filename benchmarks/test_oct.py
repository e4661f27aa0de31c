"""Attenuation imaging of synthetic phantoms, beside SciPy's fixed window.

FASTMARGIN_BENCH_FULL_SCAN=1 adds a 45 × 45 × 3.5 mm scan, which needs 21 GB of disk.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import ndimage

import fastmargin as fm
from fastmargin.oct.phantoms import layers, speckled_volume

VOXEL = (20, 20, 3.5)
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


def timed(benchmark, note, voxels, work, rounds=5):
    result = benchmark.pedantic(work, rounds=rounds)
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

    work()
    benchmark.group = "attenuation on the GPU"
    mu = timed(benchmark, note, on_gpu.numel(), work)
    assert float(mu[..., 400].nanmedian()) == pytest.approx(3, rel=0.1)


# getrusage would count the parent's memory at the fork, so the child reads its own peak.
COMMAND = """
import re, sys
from fastmargin.cli import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
sys.exit(status)
"""

full_scan = pytest.mark.skipif(
    not os.environ.get("FASTMARGIN_BENCH_FULL_SCAN"), reason="set FASTMARGIN_BENCH_FULL_SCAN=1"
)


@pytest.mark.parametrize("rows", [225, pytest.param(2250, marks=full_scan)])
def test_command_from_file_to_file(benchmark, note, tmp_path, rows):
    shape, scan, output = (rows, 2250, 1000), tmp_path / "scan.npy", tmp_path / "mu.ome.tif"
    options = ["--voxel-um", "20", "20", "3.5", "--scale", "db", "--axes", "yxz"]
    command = [sys.executable, "-c", COMMAND, "oct", "attenuation", scan, "-o", output, *options]
    block = 10 * np.log10(b_scans(5, 2250))
    benchmark.group = "the command, adaptive"
    try:
        with scan.open("wb") as file:
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(rows // len(block)):
                block.tofile(file)
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # read from the disk
        printed = timed(
            benchmark, note, np.prod(shape), lambda: subprocess.check_output(command), 1
        )
    finally:
        scan.unlink(missing_ok=True)
        output.unlink(missing_ok=True)
    peak_gb = int(printed.split()[-1]) * 1024 / 1e9
    note(f"peak memory {peak_gb:.2f} GB")
    assert peak_gb < 4
