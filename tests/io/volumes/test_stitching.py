import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError
from fastmargin.io.labels import read_labels
from fastmargin.io.volumes import open_volume, volume_files
from tests.io.volumes import writers

WHOLE = np.random.default_rng(0).uniform(1, 99, (24, 30, 5)).astype(np.float32)
TWO = "file,x_um,y_um\na.oct,0,0\nb.oct,100,0\n"


@pytest.fixture
def stitch(tmp_path):
    def stitch(table, a=WHOLE[:8, :14], b=WHOLE[:8, 10:24], **others):
        for name, tile in {"a": a, "b": b, **others}.items():
            writers.thorlabs(tmp_path / f"{name}.oct", tile)
        (tmp_path / "tiles.csv").write_text(table)
        return open_volume(tmp_path / "tiles.csv")

    return stitch


@pytest.mark.parametrize(
    "table",
    [
        TWO,
        "File;X (mm);Y (mm);z_mm\nb.oct;-12,4;7,5;3\na.oct;-12,501;7,5;3\n",
        "file\ty [µm]\tx [µm]\na.oct\t3\t1000\nb.oct\t0\t1100",
    ],
)
def test_subvolumes_open_as_the_whole(stitch, table):
    with stitch(table) as volume:
        assert (volume.shape, volume.scale) == ((8, 24, 5), "db")
        np.testing.assert_array_equal(volume.read(slice(None)), WHOLE[:8, :24])


def test_the_seam_runs_midway_and_nothing_is_blended(stitch):
    brighter = WHOLE[:8, 10:24] + 6
    expected = np.concatenate([WHOLE[:8, :12], brighter[:, 2:]], axis=1)
    np.testing.assert_array_equal(stitch(TWO, b=brighter).read(slice(None)), expected)


@given(st.integers(0, 12), st.integers(4, 16), st.integers(0, 20), st.integers(0, 20))
def test_any_slab_holds_the_data_that_there_is_and_nan_elsewhere(stitch, y, x, top, left):
    expected = np.full((y + 12, x + 14, 5), np.nan, np.float32)
    places = np.s_[:8, :14], np.s_[y : y + 12, x : x + 14]
    for place in places:
        expected[place] = WHOLE[place]
    table = f"file,x_um,y_um\na.oct,0,0\nb.oct,{x * 10},{y * 20}"
    part = np.s_[top : top + 7, left : left + 9]
    volume = stitch(table, *(WHOLE[place] for place in places))
    np.testing.assert_array_equal(volume.read(*part), expected[part])


@pytest.mark.parametrize(
    ("table", "tiles", "cause"),
    [
        (TWO.replace("_um", ""), {}, "needs the columns file, x_um and y_um"),
        (TWO.replace("100", ""), {}, "line 3: x_um must be a plain number"),
        (TWO.replace("100", "0.1"), {}, "line 3: other subvolumes hide this one"),
        (TWO.replace("_um", "_mm"), {}, "far apart"),
        (TWO.replace("b.oct", "a.oct"), {}, "line 3: a.oct is listed twice"),
        (TWO.replace("b.oct", "c.oct"), {}, "line 3: there is no file"),
        (TWO.replace("b.oct", "tiles.csv"), {}, "line 3: .*unsupported format"),
        (TWO, {"b": WHOLE[..., :4]}, "line 3: it has 4 depths.*the first has 5"),
        ("file,x_um,y_um,z_um\na.oct,0,0,0\nb.oct,100,0,7", {}, "line 3: its z differs"),
        ("file,x_um,y_um", {}, "must list 1 to"),
    ],
)
def test_a_bad_table_names_its_row(stitch, table, tiles, cause):
    with pytest.raises(InputError, match=cause):
        stitch(table, **tiles)


def test_specimens_with_equal_tables_differ_by_their_subvolumes(tmp_path):
    for gain, name in enumerate("pq"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tiles.csv").write_text(TWO)
        for tile in "ab":
            writers.thorlabs(tmp_path / name / f"{tile}.oct", WHOLE + gain)
    (tmp_path / "labels.csv").write_text("file,patient\np/tiles.csv,1\nq/tiles.csv,2")
    p, q = read_labels(tmp_path / "labels.csv", {}, labelled=False, parts=volume_files)
    assert p.sha256 != q.sha256
