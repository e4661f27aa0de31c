import json
import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError
from fastmargin.io.annotations import read_outlines, reading

CLASSES = {"tumor": "malignant", "normal": "benign", "1": "malignant"}
SIZE = (100, 200)
WHOLE = [(0, 0, *SIZE)]


def ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


SQUARE = ring(20, 10, 60, 50)


def feature(coordinates=(SQUARE,), kind="Polygon", name="Tumor", **properties):
    named = {"classification": {"name": name, "color": [200, 0, 0]}} if name else {}
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": named | properties}


def region(points=SQUARE, **attributes):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
    text = " ".join(f'{key}="{value}"' for key, value in ({"Type": 0} | attributes).items())
    return f"<Region {text}><Attributes/><Vertices>{vertices}</Vertices></Region>"


def aperio(*regions, name="Tumor", attribute=""):
    attributes = f'<Attributes><Attribute Name="Description" Value="{attribute}"/></Attributes>'
    layer = f'<Annotation Id="1" Name="{name}">{attributes}<Regions>{"".join(regions)}</Regions>'
    return f"<Annotations>{layer}</Annotation></Annotations>"


@pytest.fixture
def read(tmp_path):
    def read(content, classes=CLASSES, **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "outlines").write_text(text)
        return read_outlines(tmp_path / "outlines", classes, SIZE, **options)

    return read


def tumour_area(outlines):
    return outlines.cover(WHOLE)["malignant"][0] * math.prod(SIZE)


@pytest.mark.parametrize(
    "content",
    [
        feature(),
        [feature()],
        {"type": "FeatureCollection", "features": [feature()]},
        "\ufeff\n " + json.dumps(feature(), indent=2),
        feature(name=" TUMOR"),
        feature(name=None, classification="Tumor"),
        feature(name=None, classification={"names": ["Tumor"]}),
        feature(name=None) | {"properties": {"name": "tumor"}},
        feature(measurements={"Area": math.nan}),
        feature([SQUARE[:-1]]),
        feature([[[*point, 0] for point in SQUARE[::-1]]]),
        feature(SQUARE, "LineString"),
        feature([[ring(20, 10, 50, 50)], [ring(30, 10, 60, 50)]], "MultiPolygon"),
        [feature(), feature([ring(30, 20, 40, 30)])],
        [feature(), feature([[0, 0], [9, 9]], "LineString", None)],
        {"geometry": {}, "properties": {"objectType": "root", "childObjects": [feature()]}},
        aperio(region()),
        aperio(region(Text="7"), region([(0, 0), (9, 9)], Type=4, Text="12 um")),
        aperio(region(Text="tumor"), name="Layer 1"),
        aperio(region(), name="", attribute="Tumor"),
        aperio(region(SQUARE[:4], Type=1)),
        aperio(region([("20,0", 10), (60, 50)], Type=1)),
    ],
)
def test_one_outline_reads_alike_however_it_was_saved(read, content):
    outlines = read(content)
    cover = outlines.cover([(10, 20, 40, 40), (0, 0, 20, 40), (50, 0, 9, 99), (10, 40, 40, 40)])
    assert cover["malignant"].tolist() == [1, 0.25, 0, 0.5]
    assert cover["benign"].tolist() == [0, 0, 0, 0]
    assert outlines.classes == ("malignant",)


@pytest.mark.parametrize(
    ("content", "area"),
    [
        (feature([SQUARE, ring(30, 20, 40, 30)]), 1500),
        (feature([[[0, 0], [40, 40], [40, 0], [0, 40]]]), 800),  # both loops of a figure of eight
        (feature([SQUARE + ring(30, 20, 40, 30)]), 1600),  # an inner loop is no hole
        (feature([ring(-5, 90, 10, 105)]), 100),
        (aperio(region([(20, 10), (60, 30)], Type=2)), math.pi * 200),
        (aperio(region(ring(30, 20, 40, 30), NegativeROA=1), region()), 1500),
        (
            aperio(
                region(), region(ring(30, 20, 40, 30), NegativeROA=1), region(ring(32, 22, 34, 24))
            ),
            1504,
        ),
    ],
)
def test_holes_loops_and_ellipses_have_their_area(read, content, area):
    assert tumour_area(read(content)) == pytest.approx(area, rel=2e-4)


def test_each_annotation_keeps_its_polygon_and_properties(read):
    touching = feature([ring(60, 10, 70, 50)], name="normal", isLocked=True)
    first, second = read([feature(), touching]).polygons
    assert (first.label, first.geometry.area) == ("malignant", 1600)
    assert (second.label, second.properties["isLocked"]) == ("benign", True)


@pytest.mark.parametrize("content", [{"type": "FeatureCollection", "features": []}, aperio()])
def test_a_file_may_say_that_there_is_nothing(read, content):
    assert read(content).polygons == ()


def test_the_default_serves_only_a_file_that_names_no_class(read):
    assert tumour_area(read(feature()["geometry"], default="malignant")) == 1600
    mixed = [feature(), feature([ring(0, 0, 200, 100)], name=None)]
    with pytest.raises(InputError, match="feature 2: it has no class"):
        read(mixed, default="malignant")
    assert read(mixed, CLASSES | {"": "benign"}).classes == ("malignant", "benign")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (feature(name="DCIS"), "feature 1: the class 'DCIS' is none of tumor, normal"),
        (feature(name=None, classification={"names": ["Normal", "Tumor"]}), "'Normal: Tumor'"),
        (
            feature(name=None, classification={"name": "normal", "parentClass": {"name": "Tumor"}}),
            "'Tumor: normal'",
        ),
        ([feature(name="a"), feature(name="b")], r"2 problems:\n.*'a'.*\n.*'b'"),
        (feature(SQUARE[:4], "LineString"), "an open line encloses no area"),
        (feature([3, 4], "Point", None), "encloses no area"),
        (feature(kind="Circle"), "no geometry of type 'Circle'"),
        (feature([ring(201, 0, 210, 9)]), "outside the image of 200 × 100"),
        (feature([ring(0, 0, 90, 180)]), "at another scale"),
        (feature([ring(0, 0, 9, math.inf)]), "not a finite number"),
        (
            [feature(), {"geometry": feature()["geometry"] | {"plane": {"z": 3}}}],
            "several z planes",
        ),
        ({"shapes": []}, "not GeoJSON"),
        (json.dumps(feature())[:-9], "truncated"),
        (aperio(region())[:-9], "truncated"),
        (aperio(region(Text="DCIS"), name="Normal"), "layer 1 region 1: the class 'DCIS'"),
        (aperio(region(Text="Tumor"), name="Normal"), "both Normal and Tumor"),
        (aperio(region(NegativeROA=1)), "negative, but cuts no region"),
        ("<ASAP_Annotations/>", "not Aperio's"),
        ("", "empty"),
        ("x,y", "not GeoJSON, Aperio XML, or a mask"),
    ],
)
def test_an_outline_is_never_dropped_quietly(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, default="malignant")


def test_a_file_past_the_limit_is_not_parsed(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_TEXT_BYTES", 10)
    with pytest.raises(InputError, match="at most"):
        read(feature())


def test_boxes_are_checked(read):
    assert read(feature()).cover([])["malignant"].shape == (0,)
    for boxes in ([(0, 0, 0, 5)], [(0, 0, 5)], [(0, math.nan, 5, 5)]):
        with pytest.raises(InputError, match="boxes must be"):
            read(feature()).cover(boxes)


@given(st.integers(0, 999))
def test_cover_is_the_area_of_the_intersection(read, seed):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    points = (100, 50) + random.uniform(30, 45, (400, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    boxes = random.uniform((-9, 40, 0.1, 0.1), (99, 150, 60, 60), (12, 4))
    y, x, height, width = boxes.T
    areas = shapely.area(shapely.box(x, y, x + width, y + height) & shapely.Polygon(points))
    cover = read(feature([points.tolist()])).cover(boxes)["malignant"]
    np.testing.assert_allclose(cover, areas / height / width, atol=1e-8)


def test_real_aperio_outlines_agree_with_their_mask(shared):
    folder, name = shared / "data/monuseg", "TCGA-A7-A13E-01Z-00-DX1"
    boxes = [(y, x, 100, 100) for y in range(0, 1000, 100) for x in range(0, 1000, 100)]
    drawn = read_outlines(folder / f"xml/{name}.xml", {"": "nucleus"}, (1000, 1000))
    numbers = dict.fromkeys(map(str, range(1, 999)), "nucleus")
    mask = read_outlines(folder / f"instance_masks/{name}.png", numbers, (1000, 1000))
    assert len(drawn.polygons) == (folder / f"xml/{name}.xml").read_text().count("<Region ")
    np.testing.assert_allclose(
        drawn.cover(boxes)["nucleus"], mask.cover(boxes)["nucleus"], atol=0.04
    )


@pytest.mark.parametrize("key", ["objectType", "object_type"])
def test_the_root_of_a_hierarchy_needs_no_geometry(read, key):
    root = {"type": "Feature", "properties": {key: "root", "childObjects": [feature()]}}
    assert [outline.geometry.area for outline in read(root).polygons] == [1600]
