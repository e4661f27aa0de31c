import base64
import csv
import io
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely.geometry
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageColor

import fastmargin as fm
from fastmargin.duv import Settings
from fastmargin.report import pictures
from fastmargin.report.duv import exports, wording
from fastmargin.report.wording import TONES, headline
from tests.results import result_of

FILES = {"report.html", "overlay.png", "patches.csv", "objects.geojson", "result.json"}
DRAWING = "MMMb. MbMbb MMMbb bbbMb M.bb~"
RESULT = result_of(DRAWING, patch_size=100, pixel_size_um=2.0)
GREY = np.full((500, 500, 3), 90, np.uint8)


def rows_of(data, **options):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig")), **options))


def slide_file(path, image=GREY):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, "PNG")
    return path


@pytest.mark.parametrize("drawing", [DRAWING, "..... " * 5, "b~~~~ " * 5, "bbbbb " * 5])
def test_every_verdict_gets_all_its_files(tmp_path, drawing):
    result = result_of(drawing, patch_size=100)
    folder = fm.report.write_report(result, GREY, tmp_path / "new" / "out")
    assert {file.name for file in folder.glob("[!.]*")} == FILES
    assert json.loads((folder / "result.json").read_text()) == result.to_dict()
    assert len(rows_of((folder / "patches.csv").read_bytes())) == len(result.patches)
    assert (
        f"<h1>{headline(result.label, result.reason)}</h1>" in (folder / "report.html").read_text()
    )
    banner = Image.open(folder / "overlay.png").getpixel((2, 2))
    assert banner == ImageColor.getrgb(TONES[result.label])


def test_the_table_holds_each_patch_and_its_focus():
    rows = rows_of(exports.patches_csv(RESULT, "é.png"))
    assert [float(row["probability"]) for row in rows] == pytest.approx(RESULT.patches.probability)
    assert [(r["slide"], r["x"], r["y"], r["malignant"], r["focus"]) for r in rows[-3:-1]] == [
        ("é.png", "0", "400", "1", "2"),
        ("é.png", "200", "400", "0", ""),
    ]


@pytest.mark.parametrize("name", ["=1+1.png", "+a.png", "-a.png", "@a.png", " =a.png", "a;=b.png"])
@pytest.mark.parametrize("separator", ",;")
def test_a_name_is_never_a_formula(name, separator):
    text = exports.patches_csv(RESULT, name).decode("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
    assert rows_of(text.encode())[0]["slide"].replace("'", "") == name


@given(st.lists(st.text("Mb.", min_size=6, max_size=6), min_size=1, max_size=6))
def test_geojson_shapes_are_valid_and_cover_exactly_their_patches(rows):
    result = result_of(" ".join(rows))
    features = json.loads(exports.objects_geojson(result))["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    kinds = [feature["properties"]["objectType"] for feature in features]
    assert kinds == ["annotation"] * len(result.foci) + ["tile"] * len(result.patches)
    assert all(shape.is_valid for shape in shapes)
    tiles = shapes[len(result.foci) :]
    corners = [tile.bounds[:2] for tile in tiles]
    assert corners == list(zip(result.patches.x, result.patches.y, strict=True))
    for focus, shape in zip(result.foci, shapes, strict=False):
        assert shape.area == focus.size * 400**2
        assert all(shape.contains(tiles[index]) for index in focus.patches)


def test_the_overlay_tells_patches_apart_by_shape_alone(tmp_path):
    """Only a malignant patch is marked in its middle."""
    folder = fm.report.write_report(RESULT, GREY, tmp_path)
    picture = np.asarray(Image.open(folder / "overlay.png").convert("L"))
    top = np.flatnonzero((picture[:, -20:-10] == 90).all(1))[0]
    middles = (np.arange(5) * 256 + 128)[:, None] + np.arange(-6, 7)
    marked = [[np.ptp(picture[np.ix_(top + y, x)]) > 40 for x in middles] for y in middles]
    assert_array_equal(marked, [[cell == "M" for cell in row] for row in DRAWING.split()])


def test_close_ups_show_their_focus_in_the_colours_that_were_classified(tmp_path):
    image = np.zeros((500, 500, 3), np.uint16)
    image[:400, :400], image[400:, :100] = (4095, 0, 0), (0, 0, 2048)
    result = result_of(DRAWING, Settings(white_level=4095), patch_size=100)
    page = (fm.report.write_report(result, image, tmp_path) / "report.html").read_text()
    found = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"', page)
    colours = [np.mean(Image.open(io.BytesIO(base64.b64decode(f))), axis=(0, 1)) for f in found]
    assert_allclose(colours, [(255, 0, 0), (0, 0, 128)], atol=3)


def test_pictures_do_not_depend_on_how_the_slide_is_cut(tmp_path, monkeypatch):
    for name, value in {"PREVIEW_SIDE": 200, "_BAND_ROWS": 50, "_TILE_COLUMNS": 130}.items():
        monkeypatch.setattr(pictures, name, value)
    y, x = np.indices((603, 781))
    image = np.dstack([y * 255 // 603, x * 255 // 781, y * 0]).astype(np.uint8)
    for slide in (
        fm.open_slide(slide_file(tmp_path / "slide.png", image)),
        fm.open_slide(image[..., ::-1].copy(), channel_order="bgr"),
    ):
        taken = pictures.take_pictures(slide, [(40, 120, 130, 99), (503, 0, 100, 781)], 65535, 2)
        assert_allclose(taken.preview, np.asarray(Image.fromarray(image).reduce(4), int), atol=2)
        assert_array_equal(taken.close_ups[0], image[40:170, 120:219])
        assert taken.close_ups[1].size == (391, 50)


def test_slides_of_one_name_keep_their_own_folders(tmp_path):
    first, second = (slide_file(tmp_path / name) for name in ("a/scan.png", "b/scan.tif"))
    (tmp_path / "out/scan").mkdir(parents=True)  # someone else's
    write = lambda path, **more: fm.report.write_report(RESULT, path, tmp_path / "out", **more).name  # noqa: E731
    assert [write(first), write(second, overwrite=True)] == ["scan-2", "scan-3"]
    with pytest.raises(fm.OutputError, match="scan-3 already holds results"):
        write(second)
    (tmp_path / "out/scan-2/notes.txt").write_text("mine")
    assert write(first, overwrite=True) == "scan-2"
    assert (tmp_path / "out/scan-2/notes.txt").read_text() == "mine"
    assert not list((tmp_path / "out/scan").iterdir())


def test_unnamed_arrays_are_never_taken_for_one_slide(tmp_path):
    folders = [fm.report.write_report(RESULT, GREY, tmp_path, overwrite=True) for _ in range(2)]
    assert [folder.name for folder in folders] == ["slide", "slide-2"]


def test_swapped_arguments_are_named(tmp_path):
    with pytest.raises(fm.InputError, match="expected a Result, not ndarray"):
        fm.report.write_report(GREY, RESULT, tmp_path)


def test_writers_at_the_same_moment_do_not_collide(tmp_path):
    slides = [slide_file(tmp_path / str(number) / "scan.png") for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        folders = pool.map(lambda s: fm.report.write_report(RESULT, s, tmp_path / "out"), slides)
    assert len(set(folders)) == 4


@pytest.mark.parametrize("name", ["../up", "/root", "..", "a\nb", "é" * 300, "\udcff"])
def test_any_name_stays_inside_the_directory(tmp_path, name):
    folder = fm.report.write_report(RESULT, GREY, tmp_path / "out", name=name)
    assert folder.resolve().parent == tmp_path / "out"


def test_a_full_disk_leaves_the_earlier_results_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    folder = fm.report.write_report(RESULT, GREY, tmp_path, name=7)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fm.OutputError, match="No space left"):
        fm.report.write_report(
            result_of("bbbbb " * 5, patch_size=100), GREY, tmp_path, name=7, overwrite=True
        )
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_another_image_than_the_one_classified_is_refused(tmp_path, classifier):
    with pytest.raises(fm.InputError, match="but the result is of one that is 500 × 500"):
        fm.report.write_report(RESULT, GREY[:400], tmp_path)
    path = slide_file(tmp_path / "latest.png")
    result = classifier.classify(path)
    slide_file(path, fm.duv.synthetic_specimen(500, 500))
    with pytest.raises(fm.InputError, match="changed since"):
        fm.report.write_report(result, path, tmp_path)


def test_a_score_is_never_rounded_across_the_threshold():
    assert wording.score_text(result_of("M" * 85 + "b" * 475)) == "0.152"
    assert wording.score_text(result_of("M" * 84 + "b" * 476)) == "0.15"


def test_a_summary_shows_foci_whatever_the_verdict_and_keeps_names_as_text():
    text = fm.report.summarize(result_of("Mb" * 7 + "b" * 50, source="a\nb: BENIGN\x1b[2J"))
    assert text.splitlines()[0] == r"a\nb: BENIGN\x1b[2J: BENIGN"
    assert "5. 1 patch at x 3200-3600, y 0-400\n    and 2 more" in text
