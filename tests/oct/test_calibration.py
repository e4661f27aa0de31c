import dataclasses

import numpy as np
import pytest

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.oct.phantoms import layers, speckled_volume

VOXEL = (20, 20, 3.5)
DEPTH_UM = np.arange(800) * 3.5
SYSTEM = fm.oct.Calibration(900, 400, 1.0, 0.5, scan_depth_um=2800)


def suspension(system=SYSTEM, top=50):
    return speckled_volume(layers((16, 64, 800), [(top, 0.8)]), snr_db=40, calibration=system)


def mirror(depth_um, gain=1.0):
    peak = 1e6 * gain * SYSTEM.roll_off(depth_um) * np.exp(-(((DEPTH_UM - depth_um) / 4) ** 2))
    return peak + np.random.default_rng(depth_um).standard_exponential((1, 8, 800))


MIRRORS = [mirror(depth_um) for depth_um in (301, 803, 1405, 2002, 2600)]


@pytest.mark.parametrize("mirrors", [MIRRORS, [np.concatenate(MIRRORS)]], ids=["apart", "stacked"])
def test_the_focus_and_the_roll_off_are_recovered(mirrors):
    found = fm.oct.calibrate(suspension(), mirrors, voxel_um=VOXEL)
    np.testing.assert_allclose(dataclasses.astuple(found), dataclasses.astuple(SYSTEM), rtol=0.03)


@pytest.mark.parametrize(
    ("spheres", "mirrors", "words"),
    [
        (suspension, MIRRORS[:2] * 2, "3 depths or more"),
        (suspension, [], "3 depths or more"),
        (suspension, MIRRORS[0], "a list"),
        (suspension, [*MIRRORS, suspension()], "mirror scan 6 shows no"),
        (suspension, [*MIRRORS, mirror(1100, gain=10)], "misses the mirror's peaks"),
        (suspension, [scan[..., 50:] for scan in MIRRORS], "crop and sample both alike"),
        (lambda: suspension(top=400), MIRRORS, "does not show the focus"),
        (lambda: suspension(fm.oct.Calibration(0, 1e6, 1, 0.5)), MIRRORS, "not show the focus"),
        (lambda: MIRRORS[0], MIRRORS, "under 500 um of suspension"),
    ],
)
def test_scans_that_cannot_calibrate_are_refused(spheres, mirrors, words):
    with pytest.raises(fm.InputError, match=words):
        fm.oct.calibrate(spheres(), mirrors, voxel_um=VOXEL)


def test_a_file_holds_it_and_is_not_overwritten(tmp_path):
    SYSTEM.save(tmp_path / "system.json")
    with pytest.raises(fm.OutputError, match="exists"):
        fm.oct.Calibration(1, 1).save(tmp_path / "system.json")
    assert fm.oct.Calibration.load(tmp_path / "system.json") == SYSTEM


@pytest.mark.parametrize(
    ("old", "new"),
    [("{", "["), ('version": 1', 'version": 2'), ("400", "-400"), ("400", '"wide"')],
)
def test_a_damaged_file_is_refused(tmp_path, old, new):
    path = tmp_path / "system.json"
    SYSTEM.save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(fm.InputError, match=r"system\.json: not a calibration"):
        fm.oct.Calibration.load(path)


def test_a_cropped_scan_is_refused_since_its_focus_is_elsewhere():
    with pytest.raises(fm.InputError, match="2800 um"):
        fm.oct.attenuation(suspension()[..., 40:], VOXEL, calibration=SYSTEM)


def test_the_command_writes_a_calibration_that_corrects_tissue(tmp_path, capsys):
    paths = [str(tmp_path / f"{number}.npy") for number in range(6)]
    for path, scan in zip(paths, [suspension(), *MIRRORS], strict=True):
        np.save(path, 10 * np.log10(scan))
    stated = ["--voxel-um", "20", "20", "3.5", "--scale", "db", "--axes", "yxz"]
    scans = ["--microspheres", paths[0], "--mirrors", *paths[1:]]
    assert main(["oct", "calibrate", *scans, "-o", str(tmp_path / "system.json"), *stated]) == 0
    assert "focus is at" in capsys.readouterr().out

    tissue = speckled_volume(layers((8, 32, 800), [(60, 2)]), calibration=SYSTEM, seed=1)
    found = fm.oct.attenuation(tissue, VOXEL, calibration=tmp_path / "system.json")
    assert np.nanmedian(found) == pytest.approx(2, rel=0.03)
