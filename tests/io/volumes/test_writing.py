import numpy as np
import pytest
import tifffile

from fastmargin import InputError
from fastmargin.io.volumes import open_volume, write_volume, writing

VOXELS = np.random.default_rng(0).uniform(1, 99, (7, 5, 3)).astype(np.float32)
VOXELS[2, 1] = np.nan
VOXEL_UM = (20, 10, 3.5)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:1], np.s_[:, :1], np.s_[..., :1], np.s_[:3]])
@pytest.mark.parametrize(("is_big", "compress"), [(False, False), (True, False), (False, True)])
def test_a_volume_reads_back_with_no_option(tmp_path, monkeypatch, part, is_big, compress):
    monkeypatch.setattr(writing, "STRIP_ROWS", 2)
    monkeypatch.setattr(writing, "CLASSIC_TIFF_BYTES", 0 if is_big else 9999)
    path, voxels = tmp_path / "µ.ome.tif", VOXELS[part]
    slabs = iter([voxels[:2], voxels[2:].astype(np.float64)])
    write_volume(
        path, slabs, voxels.shape, VOXEL_UM, scale="db", name="µ <mm⁻¹>", compress=compress
    )
    with open_volume(path) as volume:
        assert (volume.voxel_um, volume.scale) == (VOXEL_UM, "db")
        np.testing.assert_array_equal(volume.read(slice(None)), voxels, strict=True)
    with tifffile.TiffFile(path) as tiff:
        assert (tiff.is_ome, tiff.is_bigtiff, tiff.series[0].name) == (True, is_big, "µ <mm⁻¹>")
        np.testing.assert_array_equal(tiff.asarray().squeeze(), voxels.squeeze())


def test_a_spacing_of_one_is_believed_of_our_own_file(tmp_path):
    write_volume(tmp_path / "volume.tif", [VOXELS], VOXELS.shape, (1, 1, 1))
    assert open_volume(tmp_path / "volume.tif").voxel_um == (1, 1, 1)


class Failing:
    def __iter__(self):
        yield VOXELS
        raise InputError("the source broke")


@pytest.mark.parametrize(
    ("slabs", "cause"),
    [
        ([], "end at y = 0"),
        ([VOXELS[:6]], "end at y = 6"),
        ([VOXELS, VOXELS[:1]], "at y = 7"),
        ([VOXELS[:, 1:]], "7 × 4 × 3"),
        (Failing(), "the source broke"),
    ],
)
@pytest.mark.parametrize("compress", [False, True])
def test_a_failure_leaves_what_was_there(tmp_path, slabs, cause, compress):
    path = tmp_path / "volume.tif"
    path.write_text("earlier")
    with pytest.raises(InputError, match=cause):
        write_volume(path, slabs, VOXELS.shape, VOXEL_UM, compress=compress)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
