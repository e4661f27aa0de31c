import csv
import itertools
import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import nibabel
import numpy as np
import psutil
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError
from fastmargin.io.volumes import copying, open_volume, raw, staging, volume_files
from tests.io.volumes import writers
from tests.io.volumes.writers import WRITERS

VOXELS = np.random.default_rng(0).uniform(1, 99, (11, 13, 17)).astype(np.float32)
STATED = {"voxel_um": (20, 10, 3.5), "scale": "db", "axes": "yxz"}
ORDERS = ["".join(order) for order in itertools.permutations("yxz")]
ALL = slice(None)


@pytest.fixture
def path(tmp_path, monkeypatch):
    for module in (raw, staging):
        monkeypatch.setattr(module, "BLOCK_BYTES", 500)
    monkeypatch.setattr(copying, "_TILE", 5)
    monkeypatch.setattr(copying, "_VOXELS_A_THREAD", 500)
    monkeypatch.setattr(copying, "_CACHED_VOXELS", 0)
    monkeypatch.setattr(raw, "_SOONER_READ_BYTES", 1000)
    return tmp_path / "volume"


def stored_as(axes):
    return np.ascontiguousarray(VOXELS.transpose(["yxz".index(axis) for axis in axes]))


def read(path, **options):
    with open_volume(path, **STATED | options) as volume:
        return volume.read(ALL)


@pytest.mark.parametrize("axes", ORDERS)
@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_in_every_order_gives_the_same_slabs(path, kind, axes):
    WRITERS[kind](path, stored_as(axes))
    with open_volume(path, **STATED | {"axes": axes}) as volume:
        assert (volume.shape, volume.source) == (VOXELS.shape, str(path))
        for part in (np.s_[7:99, :], np.s_[2:9, 3:5], np.s_[-1:, :], np.s_[4:4, :], np.s_[:, :]):
            np.testing.assert_array_equal(volume.read(*part), VOXELS[part], strict=True)


@pytest.mark.parametrize("kind", ["npy", "tiff", "mat 7", "hdf5", "nrrd gzip", "nifti"])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f8"])
def test_any_numbers_become_float32(path, kind, dtype):
    WRITERS[kind](path, VOXELS.astype(dtype))
    np.testing.assert_array_equal(read(path), VOXELS.astype(dtype).astype("f4"), strict=True)


@pytest.mark.parametrize("kind", ["npy", "tiff", "mat 5", "mat 7.3 compressed", "nrrd", "nifti"])
def test_one_b_scan_is_a_volume_and_an_axis_of_one_is_none(path, kind):
    WRITERS[kind](path, VOXELS[0].T)
    np.testing.assert_array_equal(read(path, axes="zx"), VOXELS[:1])
    WRITERS[kind](path, VOXELS[None])
    np.testing.assert_array_equal(read(path), VOXELS)


@given(st.sampled_from(ORDERS), st.slices(11), st.slices(13))
def test_an_array_is_sliced_as_numpy_slices_it(axes, ys, xs):
    ys, xs = slice(ys.start, ys.stop), slice(xs.start, xs.stop)
    volume = open_volume(stored_as(axes), voxel_um=(1, 2, 3), axes=axes)
    np.testing.assert_array_equal(volume.read(ys, xs), VOXELS[ys, xs])


def test_an_array_is_linear_and_is_not_copied():
    volume = open_volume(VOXELS, voxel_um=np.array([1, 2, 3]))
    assert (volume.scale, volume.voxel_um, volume.source) == ("linear", (1, 2, 3), None)
    assert np.shares_memory(volume.read(slice(2, 4), slice(1, 5)), VOXELS)
    assert open_volume(volume, scale="linear") is volume
    with pytest.raises(InputError, match="open already"):
        open_volume(volume, scale="db")
    with pytest.raises(InputError, match="step of 1"):
        volume.read(slice(0, 9, 2))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_a_slab_is_mapped_only_while_it_is_kept(path):
    writers.npy(path, VOXELS)
    with open_volume(path, **STATED) as volume:
        slab = volume.read(slice(3, 5))
        assert str(path) in Path("/proc/self/maps").read_text()
        del slab
        assert str(path) not in Path("/proc/self/maps").read_text()


def test_a_caller_may_keep_every_b_scan_without_a_descriptor_for_each(path):
    writers.npy(path, np.ones((300, 2, 2), np.float32))
    with open_volume(path, **STATED) as volume:
        before = psutil.Process().open_files()
        kept = [volume.read(slice(y, y + 1)) for y in range(300)]
        assert (len(kept), psutil.Process().open_files()) == (300, before)


def test_threads_share_one_pass_over_a_compressed_file(path, monkeypatch):
    WRITERS["nrrd gzip"](path, VOXELS)
    passes, blocks = [], staging._blocks
    monkeypatch.setattr(staging, "_blocks", lambda stored: passes.append(1) or blocks(stored))
    with open_volume(path, **STATED) as volume, ThreadPoolExecutor(4) as pool:
        slabs = list(pool.map(lambda y: volume.read(slice(y, y + 1)), range(11)))
    np.testing.assert_array_equal(np.concatenate(slabs), VOXELS)
    assert len(passes) == 1
    np.testing.assert_array_equal(volume.read(ALL), VOXELS)
    volume.close()


def test_too_little_temporary_space_is_named(path, monkeypatch):
    WRITERS["mat 7"](path, VOXELS)
    usage = staging.shutil.disk_usage(path)._replace(free=9)
    monkeypatch.setattr(staging.shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(InputError, match="set TMPDIR"):
        read(path)


def test_all_that_a_file_does_not_state_is_asked_for_at_once(path):
    writers.mat5(path, VOXELS)
    with pytest.raises(InputError, match=r"11 × 13 × 17 axes.*--axes.*--scale.*--voxel-um"):
        open_volume(path)


MICRONS = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", (20, 3.5, 10), strict=True)}
IMAGEJ = {"imagej": True, "resolution": (1 / 10, 1 / 3.5)}
DIRECTIONS = {"space dimension": 3, "space directions": np.diag([-0.02, 0.0035, 0.01])}


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (writers.tiff, {"ome": True, "metadata": {"axes": "ZYX", **MICRONS}}),
        (writers.tiff, IMAGEJ | {"metadata": {"unit": "micron", "spacing": 20}}),
        (writers.hdf5, {"attributes": {"element_size_um": (20, 3.5, 10)}}),
        (writers.write_nrrd, {"spacings": (20, 3.5, 10), "units": ["um"] * 3}),
        (writers.write_nrrd, DIRECTIONS | {"space units": ["mm"] * 3}),
        (writers.nifti, {"zooms": (0.02, 0.0035, 0.01), "unit": "mm"}),
    ],
)
def test_a_stated_spacing_follows_its_axis(path, write, options):
    write(path, stored_as("yzx"), **options)
    assert open_volume(path, scale="dB", axes="YZX").voxel_um == pytest.approx((20, 10, 3.5))
    assert open_volume(path, scale="db", axes="yzx", voxel_um=(1, 2, 3)).voxel_um == (1, 2, 3)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (writers.tiff, {"ome": True}),
        (writers.tiff, IMAGEJ | {"metadata": {"unit": "micron"}}),
        (writers.write_nrrd, DIRECTIONS),
        (writers.nifti, {"zooms": (20, 3.5, 10)}),
        (writers.nifti, {"unit": "mm"}),
        (writers.nifti, {"unit": "micron"}),
    ],
)
def test_a_spacing_without_a_unit_or_left_at_its_default_is_asked_for(path, write, options):
    write(path, VOXELS, **options)
    with pytest.raises(InputError, match="--voxel-um"):
        open_volume(path, scale="db", axes="yxz")


def test_nifti_values_are_rescaled(tmp_path):
    image = nibabel.Nifti1Image(VOXELS, np.eye(4), dtype=np.int16)
    nibabel.save(image, tmp_path / "packed.nii")
    np.testing.assert_allclose(read(tmp_path / "packed.nii"), VOXELS, atol=0.01)


@pytest.mark.parametrize("version", ["6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"])
def test_files_that_matlab_wrote_read_as_scipy_reads_them(version):
    path = Path(scipy.io.__file__).parent / f"matlab/tests/data/test3dmatrix_{version}.mat"
    if not path.exists():
        pytest.skip("this SciPy ships without its test data")
    np.testing.assert_array_equal(read(path), scipy.io.loadmat(path)["test3dmatrix"])


def test_myoct_codes_become_their_values_in_a_file_or_a_folder(path):
    codes = np.array([[0, 1], [32768, 65535]], np.uint16)
    software = json.dumps({"clim": [-20, 40], "version": 3})
    writers.folder(path, [codes], software=software)
    for source in (path, *volume_files(path)):
        np.testing.assert_array_equal(read(source, axes="yzx"), [[[np.nan, 10], [-20, 40]]])


def test_real_b_scans_have_the_range_that_their_index_gives(shared):
    folder = shared / "data/oct_myoct_bscans"
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        if row["clim_low"]:
            codes = tifffile.imread(folder / row["file"]).T
            low, high = float(row["clim_low"]), float(row["clim_high"])
            expected = np.where(codes, low + (codes - 1.0) * (high - low) / 65534, np.nan)
            np.testing.assert_allclose(
                read(folder / row["file"], axes="zx")[0], expected, atol=1e-4
            )


def test_one_of_several_arrays_must_be_chosen(path):
    with h5py.File(path, "w") as file:
        file["a/oct"], file["phase"] = VOXELS, -VOXELS
    with pytest.raises(InputError, match=r"a/oct \(11 × 13 × 17\), phase.*--dataset"):
        read(path)
    with pytest.raises(InputError, match="no array 'oct'"):
        read(path, dataset="oct")
    np.testing.assert_array_equal(read(path, dataset="/a/oct"), VOXELS)


def test_one_of_several_tiff_images_must_be_chosen(path):
    writers.tiff(path, VOXELS[:5])
    writers.tiff(path, VOXELS[5], append=True)
    with pytest.raises(InputError, match="--dataset"):
        read(path)
    np.testing.assert_array_equal(read(path, dataset="0"), VOXELS[:5])


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("member", ["data\\Intensity.data", "data/Intensity.data"])
def test_a_thorlabs_file_needs_no_option(path, method, member):
    writers.thorlabs(path, VOXELS, method, member)
    with open_volume(path) as volume:
        assert (volume.scale, volume.voxel_um) == ("db", pytest.approx((20, 10, 3.5)))
        np.testing.assert_array_equal(volume.read(ALL), VOXELS)
    with pytest.raises(InputError, match="states the scale db, not linear"):
        open_volume(path, scale="linear")
    with pytest.raises(InputError, match="states the axes yxz, not zxy"):
        open_volume(path, axes="zxy")
    writers.thorlabs(path, VOXELS[:1], method, member)
    assert open_volume(path).shape == (1, 13, 17)


def test_a_thorlabs_depth_is_taken_only_where_it_is_known_to_be_in_air(path):
    image = "<PixelSpacing><SpacingZ>0.0035</SpacingZ></PixelSpacing>"
    writers.thorlabs(path, VOXELS, index=1.4, divisor=1.4, image=image)
    assert open_volume(path).voxel_um[2] == pytest.approx(3.5)
    writers.thorlabs(path, VOXELS, index=1.4, image=image)
    with pytest.raises(InputError, match=r"in air is 3\.5 or 4\.9 µm.*--voxel-um"):
        open_volume(path)
    assert open_volume(path, voxel_um=(20, 10, 4.9)).voxel_um[2] == 4.9


def unfinished_hdf5(path, **options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("oct", VOXELS.shape, "f4", **options)
        if options:
            dataset[:9] = VOXELS[:9]


def folder_with(path, change):
    writers.folder(path, VOXELS)
    change(path / "scan 2_5.TIF")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such file"),
        (Path.touch, "empty"),
        (Path.mkdir, "no TIFF file"),
        (lambda path: path.write_text("text"), "unsupported format"),
        (lambda path: writers.npy(path, VOXELS * 1j), "complex"),
        (lambda path: writers.mat5(path, VOXELS * 1j), "complex"),
        (lambda path: writers.npz(path, VOXELS.astype(object)), "not numbers"),
        (lambda path: writers.npy(path, [VOXELS] * 2), "not a volume"),
        (lambda path: writers.tiff(path, [VOXELS] * 2), "not a volume"),
        (lambda path: writers.npy(path, np.ones((1, 100_001), "u1")), "size limit"),
        (lambda path: writers.mat5(path, {"inner": VOXELS}), "no volume"),
        (lambda path: tifffile.imwrite(path, np.ones((5, 9, 9, 3), "u1")), "in colour"),
        (lambda path: writers.write_nrrd(path, VOXELS, encoding="ascii"), "unsupported NRRD"),
        (lambda path: writers.thorlabs(path, VOXELS, member="data/Spectral0.data"), "raw spectra"),
        (lambda path: writers.thorlabs(path, VOXELS, data=b"1234"), "has 4 bytes"),
        (unfinished_hdf5, "never written"),
        (lambda path: unfinished_hdf5(path, chunks=(1, 13, 17)), "never written"),
        (lambda path: folder_with(path, Path.unlink), "uneven up to scan 2_6"),
        (lambda path: folder_with(path, lambda file: file.rename(path / "map.tif")), "not named"),
        (lambda path: folder_with(path, lambda file: writers.tiff(file, VOXELS[0, 1:])), "2_5.TIF"),
    ],
)
def test_a_file_that_is_no_volume_is_refused_on_opening(path, write, cause):
    write(path)
    with pytest.raises(InputError, match=f"^{path}: .*{cause}"):
        open_volume(path, **STATED)


@pytest.mark.parametrize(
    "options",
    [
        {"voxel_um": (0.02, 0.02, 0.0035)},
        {"voxel_um": (20, 3.5)},
        {"voxel_um": 3},
        {"voxel_um": "123"},
        {"scale": "log"},
        {"axes": "xxz"},
        {"axes": "zx"},
        {"dataset": "oct"},
        {"threads": 0},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        read(VOXELS, **options)


@pytest.mark.parametrize("kept", [0.3, 0.9])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_short_is_an_error(path, kind, kept):
    WRITERS[kind](path, VOXELS)
    last = volume_files(path)[-1]
    os.truncate(last, int(last.stat().st_size * kept))
    with pytest.raises(InputError, match=f"^{path}: "):
        read(path)


@pytest.mark.parametrize(
    "kind",
    [
        "npz",
        "npz compressed",
        "mat 7",
        "nrrd gzip",
        "nifti 2 gzip",
        "tiff compressed",
        "hdf5 chunked",
    ],
)
def test_a_changed_byte_is_an_error_where_the_format_has_a_checksum(path, kind):
    WRITERS[kind](path, VOXELS)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="corrupt"):
        read(path)


def test_space_that_was_never_written_is_an_error(path):
    np.lib.format.open_memmap(path, "w+", "f4", (9, 99, 99))[:3] = 1
    if path.stat().st_blocks * 512 >= path.stat().st_size:
        pytest.skip("this file system has no holes")
    with pytest.raises(InputError, match="never written"):
        read(path)


def test_a_file_that_changes_once_open_is_an_error(path):
    writers.npy(path, VOXELS)
    with open_volume(path, **STATED) as volume:
        os.truncate(path, 200)
        with pytest.raises(InputError, match="changed while being read"):
            volume.read(ALL)


def test_masked_voxels_are_no_data():
    masked = np.ma.masked_less(VOXELS, 50)
    np.testing.assert_array_equal(read(masked), np.where(VOXELS < 50, np.nan, VOXELS))


@pytest.mark.parametrize("name", ["npy", "tiff of ImageJ", "tiff big-endian", "nrrd", "nifti"])
def test_a_writer_that_stopped_short_of_its_zero_fill_is_an_error(path, name):
    WRITERS[name](path, VOXELS)
    data = path.read_bytes()
    path.write_bytes(data[:-6001] + bytes(6001))
    with pytest.raises(InputError, match="never written"):
        read(path)


@pytest.mark.parametrize("kept", [slice(2, 8), "fading"])
def test_a_volume_that_is_padded_or_fades_to_zero_is_whole(path, kept):
    voxels = np.zeros_like(VOXELS)
    if kept == "fading":
        voxels[:8] = VOXELS[:8] * (
            VOXELS[:8] > np.array([0, 20, 50, 70, 85, 93, 96, 98])[:, None, None]
        )
    else:
        voxels[kept] = VOXELS[kept]
    writers.npy(path, voxels)
    np.testing.assert_array_equal(read(path), voxels)
