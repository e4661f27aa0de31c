"""Files go through in slabs, and give what the array gives."""

import json
import tracemalloc

import numpy as np
import pytest
import tifffile

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.io.volumes import open_volume
from fastmargin.oct import scans
from fastmargin.oct.phantoms import layers, speckled_volume

VOXEL = (20, 25, 3.5)
STATED = ["--voxel-um", "20", "25", "3.5", "--scale", "db", "--axes", "yxz"]
VOLUME = 10 * np.log10(speckled_volume(layers((23, 70, 300), [(40, 2), (150, 6)])))


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "scan.npy", VOLUME)
    return tmp_path / "scan.npy"


def command(path, output, *options):
    return main(["oct", "attenuation", str(path), "-o", str(output), *options])


@pytest.mark.parametrize("rows", [1, 7, 100])
def test_results_do_not_depend_on_the_slabs_size(path, monkeypatch, rows):
    monkeypatch.setattr(scans, "SLAB_VOXELS", rows * VOLUME[0].size)
    with open_volume(path, voxel_um=VOXEL, scale="db", axes="yxz") as volume:
        for function in (fm.oct.fit_attenuation, fm.oct.en_face):
            expected = function(VOLUME, voxel_um=VOXEL, scale="db")
            np.testing.assert_equal(vars(function(volume)), vars(expected))


@pytest.mark.parametrize("method", ["fixed", "adaptive"])
def test_the_command_writes_an_ome_tiff_with_its_spacing(path, capsys, method):
    output = path.with_name("mu.ome.tif")
    assert command(path, output, *STATED, "--method", method) == 0
    printed = capsys.readouterr()
    assert "100% of the A-scans, and enough signal for a fit in 100%" in printed.out
    assert "Not calibrated" in printed.out
    assert "23/23" in printed.err
    with open_volume(output, scale="linear") as written:
        assert written.voxel_um == VOXEL
        expected = fm.oct.attenuation(VOLUME, VOXEL, method=method, scale="db")
        np.testing.assert_array_equal(written.read(slice(None)), expected)
    with tifffile.TiffFile(output) as file:
        assert "not calibrated" in file.ome_metadata
    assert (output.stat().st_size < VOLUME.nbytes / 10) == (method == "adaptive")


def test_json_is_all_that_is_printed(path, capsys):
    fm.oct.Calibration(500, 800).save(path.with_name("system.json"))
    options = ["--json", "--calibration", str(path.with_name("system.json")), "--noise-db", "-1"]
    assert command(path, path.with_name("mu.ome.tif"), *STATED, *options) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["calibrated"], record["method"]) == (True, "adaptive")
    assert record["noise_db"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("output", "options", "words"),
    [
        ("kept.ome.tif", STATED, "--overwrite"),
        ("scan.npy", [*STATED, "--overwrite"], "also an input"),
        ("mu.npy", STATED, "name it .ome.tif"),
        ("mu.ome.tif", STATED[4:], "--voxel-um"),
        ("mu.ome.tif", [*STATED, "--scale", "linear"], "--scale db"),
        ("kept.ome.tif", [*STATED, "--overwrite", "--refractive-index", "0"], "refractive-index"),
    ],
)
def test_a_mistake_is_named_and_no_file_changes(path, capsys, output, options, words):
    path.with_name("kept.ome.tif").write_text("earlier")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert command(path, path.with_name(output), *options) != 0
    assert words in capsys.readouterr().err
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_the_function_does_not_replace_its_own_scan(tmp_path):
    path = tmp_path / "scan.tif"
    tifffile.imwrite(path, VOLUME)
    options = {"voxel_um": VOXEL, "scale": "db", "axes": "yxz", "overwrite": True}
    with pytest.raises(fm.OutputError, match="also an input"):
        fm.oct.write_attenuation(path, path, **options)
    np.testing.assert_array_equal(tifffile.imread(path), VOLUME)


def test_writing_holds_a_few_slabs_and_not_the_volume(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "SLAB_VOXELS", 16 * VOLUME[0].size)
    volume, write = np.tile(VOLUME, (40, 1, 1)), fm.oct.write_attenuation
    tracemalloc.start()
    try:
        write(volume, tmp_path / "mu.ome.tif", voxel_um=VOXEL, scale="db")
        assert tracemalloc.get_traced_memory()[1] < volume.nbytes / 4
    finally:
        tracemalloc.stop()
