"""Writing a result's files, at a small, the usual and ten times the usual size. All synthetic."""

import dataclasses
import json
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest

import fastmargin as fm
from fastmargin.confocal.synthetic import synthetic_mosaic
from tests.report import made
from tests.results import result_of


@pytest.fixture
def write(benchmark, note, tmp_path):
    """Times a `write_report`, and notes its peak memory in Python and NumPy and its page's size."""

    def run(writer, *arguments):
        def once():
            return writer(*arguments, tmp_path, name="a", overwrite=True)

        tracemalloc.start()
        page = once() / "report.html"
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        benchmark.pedantic(once, rounds=2)
        note(f"{peak / 1e6:.0f} MB at the peak; a page of {page.stat().st_size / 1e6:.1f} MB")

    return run


def repeated(tile, side):
    """A square of copies of the tile, whose rows share memory so that any size fits."""
    line = np.tile(tile, (1, -(-side // tile.shape[1]), 1))[:, :side]
    if side <= 12_000:
        return np.tile(line, (-(-side // len(line)), 1, 1))[:side]
    return np.lib.stride_tricks.as_strided(line.copy(), (side, side, 3), (3 * 400, 3, 1))


def opencv_files(result, image, folder):
    """The least that a user would write: two pictures and the JSON, with no page or GeoJSON."""
    zoom = min(1, 3072 / len(image))
    preview = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(folder / "preview.jpg"), preview, [cv2.IMWRITE_JPEG_QUALITY, 85])
    overlay, patches = cv2.resize(preview, (1280, 1280)), result.patches
    boxes = np.stack([patches.x, patches.y, patches.width, patches.height], 1) * 1280 // len(image)
    for box, malignant in zip(boxes.tolist(), patches.malignant, strict=True):
        cv2.rectangle(overlay, box, (0, 0, 255) if malignant else (0, 255, 0))
    cv2.imwrite(str(folder / "overlay.png"), overlay)
    (folder / "result.json").write_text(json.dumps(result.to_dict()))


@pytest.mark.parametrize(
    ("side", "who"),
    [(side, who) for side in (1200, 12_000) for who in ("fastmargin", "opencv")]
    + [(38_000, "fastmargin")],
)
def test_duv(benchmark, write, slide, tmp_path, side, who):
    benchmark.group = f"DUV report, {side} px"
    cells = np.random.default_rng(0).choice(list("Mb."), (side // 400,) * 2, p=(0.2, 0.6, 0.2))
    result, image = result_of(" ".join(map("".join, cells))), repeated(slide(1200, 1200), side)
    if who == "opencv":
        benchmark.pedantic(opencv_files, (result, image, tmp_path), rounds=2)
    else:
        write(fm.report.write_report, result, image)


@pytest.mark.parametrize("fields", [1, 3, 10])
def test_confocal(benchmark, write, fields):
    benchmark.group = "confocal report, by fields a side"
    pixels = np.tile(synthetic_mosaic([["fibrous"]]), (fields, fields))
    write(fm.report.confocal.write_report, fm.confocal.classify(pixels, pixel_size_um=0.75))


@pytest.fixture(scope="module")
def oct_result(tmp_path_factory):
    return made.oct(tmp_path_factory.mktemp("oct"))[0]


@pytest.mark.parametrize("copies", [1, 12, 38])  # 12 is the paper's 45 mm at 20 µm
def test_oct(benchmark, write, oct_result, copies):
    benchmark.group = "OCT report, by copies a side of 170 × 215 A-scans"
    images = {k: np.tile(getattr(oct_result, k), (copies,) * 2) for k in ("oct_db", "attenuation")}
    times = -(-copies // 5)  # the paper's sub-images are five times these, in A-scans
    cells = {
        key: np.tile(values, (times, times, 1)[: values.ndim])
        for key, values in vars(oct_result.sub_images).items()
    }
    found = dataclasses.replace(oct_result.sub_images, **cells)
    write(fm.report.oct.write_report, dataclasses.replace(oct_result, sub_images=found, **images))


def plain_geojson(nuclei):
    columns = {
        key: (1.0 * values).round(3).tolist() for key, values in nuclei.measurements().items()
    }
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
            "properties": {"measurements": {key: values[k] for key, values in columns.items()}},
        }
        for k, ring in enumerate(nuclei.outlines.round(2).tolist())
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


@pytest.mark.parametrize("who", ["fastmargin", "json.dumps"])
@pytest.mark.parametrize("count", [500, 5000, 50_000])
def test_nuclei_geojson(benchmark, count, who):
    benchmark.group = f"GeoJSON of {count} nuclei"
    few, _ = made.nuclei()
    nuclei = few.select(np.arange(count) % len(few))
    nuclei.measurements()
    encode = fm.report.her2.nuclei.nuclei_geojson if who == "fastmargin" else plain_geojson
    benchmark.pedantic(encode, (nuclei,), rounds=2)


@pytest.mark.parametrize("pipeline", ["oct", "confocal", "her2", "dce"])
def test_evaluation(benchmark, tmp_path, pipeline):
    benchmark.group = "evaluation files, of the smallest cohort"
    arguments = getattr(made, pipeline)(tmp_path)[1], tmp_path / "out"
    writer = getattr(fm.report, pipeline).write_evaluation
    benchmark.pedantic(writer, arguments, {"overwrite": True}, rounds=2, warmup_rounds=1)


FIRST_REPORT = """
import sys, time, numpy, fastmargin as fm
from tests.results import result_of
result, image = result_of("MMb bbM bbb"), numpy.zeros((1200, 1200, 3), "uint8")
for _ in range(2):
    start = time.perf_counter()
    fm.report.write_report(result, image, sys.argv[1])
    print(round(1000 * (time.perf_counter() - start)))
"""


def test_the_first_report_with_its_imports(note, tmp_path, pytestconfig):
    command = [sys.executable, "-c", FIRST_REPORT, tmp_path]
    cold, warm = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split()
    note(f"{cold} ms, and then {warm} ms")
