"""What every pipeline's outputs have in common."""

import csv
import dataclasses
import functools
import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
from PIL import Image, ImageColor

import fastmargin as fm
from fastmargin.report import exports, wording
from tests.report import made
from tests.results import result_of

# A formula, markup, a template, a line break, an accent, and a byte that is not UTF-8.
NAME = "=1+<i>{{ 7 * 7 }}\né\udcff"
SHOWN = "=1+&lt;i&gt;{{ 7 * 7 }}\\né\\udcff"
SISTERS = "oct", "confocal", "her2", "dce"


@pytest.fixture(scope="module")
def sister(tmp_path_factory):
    """A sister's result and evaluation."""
    return functools.cache(lambda name: getattr(made, name)(tmp_path_factory.mktemp(name)))


@pytest.fixture(params=["duv", "nuclei", *SISTERS])
def pipeline(request, sister):
    """Its reports' package, and the arguments of `write_report` before the folder."""
    if request.param == "duv":
        return fm.report.duv, (result_of("MMb bbM"), np.zeros((800, 1200, 3), np.uint8))
    if request.param == "nuclei":
        return fm.report.her2.nuclei, made.nuclei()
    return getattr(fm.report, request.param), sister(request.param)[:1]


def cells_of(path):
    return [cell for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for cell in row]


def renamed(found):
    """With NAME for every file and patient that it lists."""

    def each(item):
        if dataclasses.is_dataclass(item.__dict__.get("file")):
            return dataclasses.replace(item, file=each(item.file))
        keys = {"file", "patient"} & vars(item).keys()
        return dataclasses.replace(item, **{k: NAME for k in keys if type(vars(item)[k]) is str})

    (key,) = {"specimens", "images", "cases", "entries"} & vars(found).keys()
    return dataclasses.replace(found, **{key: tuple(map(each, getattr(found, key)))})


def assert_qupath_reads(path):
    """Its reader takes no null or collection, and rounds only valid shapes to 0.01 px safely."""
    for feature in json.loads(path.read_text())["features"]:
        known = feature["properties"]
        assert known["objectType"] in {"annotation", "tile", "detection"}
        assert all(type(value) in (int, float) for value in known["measurements"].values())
        assert len(known["classification"]["color"]) == 3
        assert feature["geometry"]["type"] in {"Polygon", "MultiPolygon"}
        assert shapely.geometry.shape(feature["geometry"]).is_valid


def test_a_result_has_the_same_files_and_rules_and_its_name_stays_text(pipeline, tmp_path):
    report, arguments = pipeline
    folder = report.write_report(*arguments, tmp_path, name=NAME)
    page = (folder / "report.html").read_text()
    assert f'<b id="name">{SHOWN}</b><br>{wording.NOTICE}' in page
    assert "<i>" not in page
    assert str(tmp_path.parent) not in page  # where the inputs lie
    assert json.loads((folder / "result.json").read_text()) == arguments[0].to_dict()
    tone = page.partition('<body class="')[2].partition('"')[0]
    with Image.open(folder / "overlay.png") as overlay:
        assert overlay.getpixel((2, 2)) == ImageColor.getrgb(wording.TONES[tone])
    for table in folder.glob("*.csv"):
        assert not [cell for cell in cells_of(table) if cell.startswith("=")]
    for shapes in folder.glob("*.geojson"):
        assert_qupath_reads(shapes)
    assert report.summarize(arguments[0], NAME).startswith(f"{wording.printable(NAME)}: ")

    with pytest.raises(fm.OutputError, match="--overwrite"):
        report.write_report(*arguments, tmp_path, name=NAME)
    assert report.write_report(*arguments, tmp_path, name=NAME, overwrite=True) == folder
    with pytest.raises(fm.InputError, match="not dict"):
        report.write_report({}, *arguments[1:], tmp_path)


@pytest.mark.parametrize("name", SISTERS)
def test_an_evaluation_has_the_same_files_and_rules_and_names_stay_text(sister, name, tmp_path):
    report, found = getattr(fm.report, name), renamed(sister(name)[1])
    page = report.write_evaluation(found, tmp_path)
    assert page == tmp_path / "evaluation.html"
    assert "<i>" not in page.read_text()
    assert f"'{wording.printable(NAME)}" in cells_of(tmp_path / "evaluation.csv")
    assert json.loads((tmp_path / "evaluation.json").read_text()) == found.to_dict()
    for text in (page.read_text(), report.summarize_evaluation(found)):
        assert wording.SYNTHETIC_COHORT in text
    with pytest.raises(fm.OutputError, match="--overwrite"):
        report.write_evaluation(found, tmp_path)


def test_nothing_of_an_indeterminate_slide_says_that_it_is_clear(tmp_path):
    result = result_of("bb bb", has_unwritten_space=True)
    folder = fm.report.write_report(result, np.zeros((800, 800, 3), np.uint8), tmp_path)
    page = (folder / "report.html").read_text()
    assert '<body class="indeterminate">' in page
    assert "No malignant foci" not in page + fm.report.summarize(result)
    assert "Benign" not in (folder / "objects.geojson").read_text()
    assert cells_of(folder / "patches.csv").count("indeterminate") == 4


@pytest.mark.parametrize("label", ["indeterminate", "background"])
def test_an_oct_scan_with_no_class_is_shown_as_indeterminate(sister, label, tmp_path):
    result, _ = sister("oct")
    same = functools.partial(np.full, result.sub_images.label.shape)
    found = dataclasses.replace(result.sub_images, label=same(label), reason=same("not_scanned"))
    folder = fm.report.oct.write_report(dataclasses.replace(result, sub_images=found), tmp_path)
    assert '<body class="indeterminate">' in (folder / "report.html").read_text()


def test_an_unknown_measurement_is_left_out_of_a_feature():
    feature = exports.feature({}, "tile", "A", (0, 0, 0), {"known": 1.5, "unknown": np.nan})
    assert feature["properties"]["measurements"] == {"known": 1.5}


def test_the_room_for_a_report_is_checked_without_the_networks():
    script = (
        "import sys, fastmargin as fm; r = fm.report\n"
        "for each in (r.oct, r.confocal, r.her2, r.her2.nuclei, r.dce): each.require_room\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
