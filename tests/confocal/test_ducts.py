import json
import math

import numpy as np
import pytest
from scipy import signal

import fastmargin as fm
from fastmargin.confocal.walls import wiener
from fastmargin.report.confocal import write_report
from tests.confocal import drawn

UM = 0.75


def measure(image, **options):
    return fm.confocal.measure(image, pixel_size_um=UM, **options)


def test_the_wiener_filter_is_the_zero_padded_one(site):
    field = site("duct")[400:520, 380:530]
    assert np.abs(wiener(field) - signal.wiener(field.astype(float), 3)).max() <= 0.51


@pytest.mark.parametrize("ducts", ["auto", [drawn.square(300, 300, 400)]], ids=["auto", "given"])
@pytest.mark.parametrize(("outer", "inner"), [(300, 220), (120, 70), (90, 50)])
def test_a_drawn_ring_is_measured_within_2_percent(ducts, outer, inner):
    image = drawn.canvas()
    drawn.ring(image, 300.3, 299.6, outer, inner)
    (duct,) = measure(image, ducts=ducts).ducts
    width, disc = (outer - inner) / 2 * UM, math.pi / 4 * UM**2
    expected = {
        "lumen_count": 1,
        "wall_width_mean_um": width,
        "wall_width_median_um": width,
        "wall_area_um2": disc * (outer**2 - inner**2),
        "lumen_area_um2": disc * inner**2,
    }
    for stem, diameter in (("duct", outer), ("lumen", inner)):
        expected |= {f"{stem}_{axis}_um": diameter * UM for axis in ("major", "minor")}
        expected |= {f"{stem}_ellipse_area_um2": disc * diameter**2, f"{stem}_solidity": 1}
    assert {name: duct.values[name] for name in expected} == pytest.approx(expected, rel=0.02)
    assert duct.values["wall_width_mode_um"] == round(width)
    assert duct.doubt is None


def test_a_tilted_duct_gives_its_axes_and_eccentricity():
    image = drawn.canvas()
    drawn.ellipse(image, 300, 300, 300, 180, 0.5, drawn.WALL)
    drawn.ellipse(image, 300, 300, 200, 56, 0.5, drawn.BACKGROUND)
    values = measure(image, ducts=[drawn.square(300, 300, 400)], duct_threshold=107).ducts[0].values
    names = ["major_um", "minor_um", "eccentricity"]
    assert [values[f"duct_{name}"] for name in names] == pytest.approx([225, 135, 0.8], rel=0.02)
    assert [values[f"lumen_{name}"] for name in names] == pytest.approx([150, 42, 0.96], rel=0.02)


def test_an_uneven_wall_gives_the_spread_of_its_width():
    image = drawn.canvas()
    drawn.ellipse(image, 300, 300, 300, level=drawn.WALL)
    drawn.ellipse(image, 340, 300, 140, level=drawn.BACKGROUND)
    angles = np.linspace(0, math.tau, 3600, endpoint=False)
    widths = (np.abs(150 * np.exp(1j * angles) - 40) - 70) * UM
    values = measure(image, ducts=[drawn.square(300, 300, 400)]).ducts[0].values
    found = [values[f"wall_width_{name}_um"] for name in ("mean", "std", "range", "iqr")]
    spread = np.ptp(np.percentile(widths, (25, 75)))
    assert found == pytest.approx([widths.mean(), widths.std(), 80 * UM, spread], rel=0.02)


def test_an_l_shaped_duct_gives_its_solidity():
    image = drawn.canvas()
    image[200:400, 200:400], image[200:300, 300:400] = drawn.WALL, drawn.BACKGROUND
    drawn.ellipse(image, 250, 350, 40, level=drawn.BACKGROUND)
    values = measure(image, ducts=[drawn.square(300, 300, 300)]).ducts[0].values
    assert values["duct_solidity"] == pytest.approx(3 / 3.5, rel=0.02)


def test_a_site_takes_the_duct_with_the_most_lumens_and_not_their_sum():
    image = drawn.canvas()
    drawn.ring(image, 150, 150, 200, 140)
    drawn.ring(image, 450, 150, 120, 70)
    values = measure(image).sites[0].values
    assert (values["lumen_count"], round(values["duct_major_um"])) == (1, 150)
    drawn.ellipse(image, 300, 450, 140, level=drawn.WALL)
    for x, diameter in ((270, 36), (330, 30), (300, 6)):  # the last is too small to count
        drawn.ellipse(image, x, 450, diameter, level=drawn.BACKGROUND)
    values = measure(image).sites[0].values
    assert (values["lumen_count"], round(values["duct_major_um"])) == (2, 105)
    assert values["lumen_major_um"] == pytest.approx(36 * UM, rel=0.02)


def test_a_nucleus_inside_a_loose_outline_is_no_part_of_the_wall():
    image = drawn.canvas()
    drawn.ring(image, 300, 300, 120, 70)
    drawn.ellipse(image, 150, 150, 20)
    (duct,) = measure(image, ducts=[drawn.square(300, 300, 400)]).ducts
    assert duct.values["duct_major_um"] == pytest.approx(90, rel=0.02)


def test_a_duct_on_a_seam_is_one_duct_and_counts_in_both_fields(site):
    image = np.hstack([site("fibrous"), site("fibrous", 1)])
    drawn.ellipse(image, 1000, 500, 220, level=drawn.WALL)
    for x in (950, 1050):
        drawn.ellipse(image, x, 500, 50, level=drawn.BACKGROUND)
    result = fm.confocal.classify(image, pixel_size_um=UM)
    assert [len(duct.lumens) for duct in result.measurement.ducts] == [2]
    assert [verdict.label for verdict in result.verdicts] == ["malignant"] * 2


def test_automatic_outlines_can_be_corrected_and_read_back(site, tmp_path):
    image = site("duct").copy()
    drawn.ellipse(image, 120, 120, 90, level=drawn.WALL)
    first = fm.confocal.classify(image, pixel_size_um=UM)
    path = write_report(first, tmp_path, name="site") / "ducts-auto.geojson"

    again = fm.confocal.classify(image, pixel_size_um=UM, ducts=path)
    assert first.reason == again.reason == "ducts_uncertain"
    assert again.to_dict()["ducts"] == first.to_dict()["ducts"]

    drawing = json.loads(path.read_text())
    names = [feature["properties"]["classification"]["name"] for feature in drawing["features"]]
    assert sorted(names) == ["Duct", "Unresolved"]
    del drawing["features"][names.index("Unresolved")]
    path.write_text(corrected := json.dumps(drawing))
    last = fm.confocal.classify(image, pixel_size_um=UM, ducts=path)
    assert last.label == "benign"
    write_report(last, tmp_path, name="site", overwrite=True)
    assert path.read_text() == corrected


def test_the_outlines_of_real_tissue_read_back_unchanged(shared, tmp_path):
    path = shared / "data" / "slide_formats" / "pyramid_2ch.ome.tiff"
    first = measure(path, channels=0)
    again = measure(path, channels=0, ducts=write_report(first, tmp_path) / "ducts-auto.geojson")
    assert len(first.ducts) > 3
    assert again.to_dict()["sites"] == first.to_dict()["sites"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ducts": [drawn.square(5000, 5000, 100)]}, "outside the image"),
        ({"ducts": [drawn.square(0, 0, 9000)]}, "draw one a duct"),
        ({"ducts": [[(1, 2), (3, 4)]]}, "three or more"),
        ({"ducts": [[(1, 2), (3, 4), (math.nan, 1)]]}, "three or more"),
        ({"ducts": None}, "ducts must be"),
        ({"ducts": "absent.geojson"}, "absent.geojson"),
        ({"duct_threshold": 255}, "from 1 to 254"),
    ],
)
def test_unusable_outlines_are_refused(options, message):
    with pytest.raises(fm.InputError, match=message):
        measure(drawn.canvas(), **options)
