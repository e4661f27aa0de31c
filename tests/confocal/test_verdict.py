import math

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import fastmargin as fm
from fastmargin.confocal.quality import block_flaw
from fastmargin.confocal.synthetic import KINDS
from tests.confocal import drawn

NOISE = np.random.default_rng(0).standard_normal((1000, 1000), np.float32)


def classify(image, pixel_size_um=0.75, **options):
    return fm.confocal.classify(image, pixel_size_um=pixel_size_um, **options)


def degraded(image, blur=0.0, gain=1.0, offset=0.0, noise=0.0, ceiling=255):
    blurred = cv2.GaussianBlur(image, (0, 0), blur) if blur > 0.1 else image
    return np.clip(blurred * np.float32(gain) + offset + noise * NOISE, 0, ceiling).astype(np.uint8)


@pytest.mark.parametrize(("kind", "label"), KINDS.items())
def test_the_published_tree_labels_each_kind_of_synthetic_site(site, kind, label):
    result = classify(site(kind))
    assert (result.label, result.reason) == (label, None)


@pytest.mark.parametrize(
    ("std_ind", "lumens", "label"),
    [
        (6.82, 0, "malignant"),
        (6.83, 0, "benign"),
        (6.83, 1, "benign"),
        (20, 2, "malignant"),
        (math.nan, 2, "malignant"),
        (math.nan, 1, "indeterminate"),
        (6.82, math.nan, "malignant"),
        (20, math.nan, "indeterminate"),
    ],
)
def test_the_published_tree_decides_only_what_the_values_settle(std_ind, lumens, label):
    values = {"ind_std_um": std_ind, "lumen_count": lumens}
    assert fm.confocal.PUBLISHED.tree.decide(values) == label


def test_unassessed_ducts_rule_out_benign_but_not_malignant(site):
    assert classify(site("fibrous"), ducts="skip").reason == "ducts_not_assessed"
    assert classify(site("cribriform"), ducts="skip").reason == "ducts_not_assessed"
    assert classify(site("invasive"), ducts="skip").label == "malignant"
    assert classify(site("fibrous"), ducts="none").label == "benign"


@pytest.mark.parametrize("kind", ["fibrous", "cribriform"])
def test_an_unknown_pixel_size_gives_no_verdict(site, kind):
    result = classify(site(kind), None)
    assert (result.label, result.reason) == ("indeterminate", "unknown_pixel_size")


def half(image, other):
    return np.hstack([image[:, :500], other[:, 500:]])


FAULTS = {
    "black": ("blank", np.zeros_like),
    "white": ("blank", lambda image: np.full_like(image, 255)),
    "noise": ("blank", lambda image: degraded(image, gain=0, offset=90, noise=20)),
    "lost tile": ("partly_blank", lambda image: half(image, 0 * image)),
    "overexposed": ("saturated", lambda image: degraded(image, gain=5.5)),
    "clipped low": ("saturated", lambda image: degraded(image, gain=3, ceiling=145)),
    "black level": ("clipped_black", lambda image: degraded(image, offset=-110)),
    "defocused": ("out_of_focus", lambda image: degraded(image, blur=5, noise=3)),
    "tilted": ("out_of_focus", lambda image: half(image, degraded(image, blur=6, noise=3))),
    "underexposed": ("dim", lambda image: degraded(image, gain=0.12)),
    "grainy": ("false_nuclei", lambda image: degraded(image, gain=0.35, offset=100, noise=30)),
    "negative": ("inverted", lambda image: 255 - image),
    "cropped": ("small_field", lambda image: image[:600, :600]),
}


@pytest.mark.parametrize(("flaw", "spoil"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_image_of_benign_tissue_is_not_benign(site, flaw, spoil):
    result = classify(spoil(site("fibrous")), ducts="none")
    assert result.label != "benign"
    assert result.measurement.sites[0].flaws[0] == flaw


def test_weak_spots_are_a_flaw_even_if_no_speck_passes_for_a_nucleus(site):
    assert block_flaw(FAULTS["grainy"][1](site("fibrous")), np.empty((0, 2)), 0.75, 6) == "noisy"


def discs(ground, level, diameter):
    """Unevenly spaced, as the published tree has it of benign tissue, with room for a duct."""
    image = np.full((1000, 1000), ground, np.uint8)
    places = np.indices((12, 12)).reshape(2, -1).T * 80 + 60
    for x, y in places + np.random.default_rng(0).integers(-26, 27, places.shape):
        if math.hypot(x - 500, y - 500) > 180:
            drawn.ellipse(image, x, y, diameter, level=level)
    return image


@pytest.mark.parametrize(("ground", "level"), [(0, 255), (20, 200)])
def test_plain_discs_and_a_ring_have_no_flaw(ground, level):
    image = discs(ground, level, 15)
    assert classify(image).label == "benign"
    drawn.ellipse(image, 500, 500, 300, level=level)
    drawn.ellipse(image, 500, 500, 220, level=ground)
    assert classify(image).label == "benign"


@pytest.mark.parametrize("noise", [2, 12])
@pytest.mark.parametrize("diameter_um", [9, 16])
def test_focus_is_judged_alike_for_small_and_large_nuclei(diameter_um, noise):
    image = discs(40, 200, diameter_um / 0.75)
    fields = (degraded(image, um / 0.75, noise=noise) for um in (1.2, 3.5))
    flaws = [block_flaw(field, np.empty((0, 2)), 0.75, 6) for field in fields]
    assert flaws == [None, "out_of_focus"]


def test_a_tumour_whose_nuclei_are_too_large_to_be_found_is_not_benign(site):
    image = site("fibrous").copy()
    for x in range(30, 980, 40):
        for y in range(30, 500, 40):
            drawn.ellipse(image, x, y, 28)
    result = classify(degraded(image, noise=2), ducts="none")
    assert fm.confocal.PUBLISHED.tree.decide(result.measurement.sites[0].values) == "benign"
    assert (result.label, result.reason) == ("indeterminate", "missed_nuclei")


def test_a_duct_that_was_overlooked_is_not_benign(site):
    assert classify(site("cribriform"), ducts="none").reason == "missed_nuclei"


def test_noise_alone_would_pass_the_tree_as_benign(site):
    result = classify(FAULTS["noise"][1](site("fibrous")), ducts="none")
    assert fm.confocal.PUBLISHED.tree.decide(result.measurement.sites[0].values) == "benign"
    assert result.reason == "blank"


@settings(max_examples=15)
@given(
    kind=st.sampled_from(["invasive", "cribriform"]),
    blur=st.floats(0, 12),
    gain=st.floats(-3.5, 1.8).map(math.exp),
    offset=st.floats(-130, 120),
    noise=st.floats(0, 30),
)
def test_no_degradation_makes_a_tumour_benign(site, kind, blur, gain, offset, noise):
    assert classify(degraded(site(kind), blur, gain, offset, noise)).label != "benign"


def test_pixels_much_coarser_than_the_models_rule_out_benign(site):
    halved = cv2.resize(site("fibrous"), (500, 500), interpolation=cv2.INTER_AREA)
    assert classify(halved, 1.5).reason == "coarse_pixels"


def solid(image):
    drawn.ellipse(image, 500, 500, 200, level=drawn.WALL)


def broken_ring(image):
    drawn.ring(image, 500, 500, 200, 140)
    image[480:520, 550:620] = drawn.BACKGROUND


def leaking(image, gap=6):
    solid(image)
    for x in (455, 545):
        drawn.ellipse(image, x, 500, 70, level=drawn.BACKGROUND)
    image[500 - gap // 2 : 500 + gap // 2, 545:620] = drawn.BACKGROUND


def faint(image):
    drawn.ellipse(image, 500, 500, 200, level=88)


def thick(image):
    drawn.ring(image, 500, 500, 260, 40)


def cut_off(image):
    drawn.ring(image, 85, 500, 200, 140)


@pytest.mark.parametrize(
    "draw", [solid, broken_ring, leaking, lambda image: leaking(image, 40), faint, thick, cut_off]
)
def test_a_structure_that_could_hide_lumens_rules_out_benign(site, draw):
    draw(image := drawn.stroma(site))
    assert classify(image).reason == "ducts_uncertain"


@pytest.mark.parametrize(("draw", "doubt"), [(solid, "no_lumen"), (leaking, "open_wall")])
def test_a_given_outline_whose_lumens_are_in_doubt_rules_out_benign(site, draw, doubt):
    draw(image := drawn.stroma(site))
    result = classify(image, ducts=[drawn.square(500, 500, 230)])
    assert (result.reason, result.measurement.ducts[0].doubt) == ("ducts_uncertain", doubt)


@pytest.mark.parametrize("threshold", [1, 60, 170, 254])
def test_a_wrong_threshold_does_not_make_a_cribriform_duct_benign(site, threshold):
    outline = classify(site("cribriform")).measurement.ducts[0].outline.exterior.coords
    for ducts in ("auto", [outline]):
        assert classify(site("cribriform"), ducts=ducts, duct_threshold=threshold).label != "benign"


def test_fat_cells_in_bright_stroma_are_not_taken_for_lumens(site):
    bright = degraded(site("adipose"), gain=2.2, offset=-20, ceiling=200)
    result = classify(np.hstack([site("fibrous"), bright]))
    assert not any(duct.lumens for duct in result.measurement.ducts)
    assert (result.label, result.reason) == ("indeterminate", "ducts_uncertain")


def test_noise_that_passes_the_threshold_is_not_taken_for_a_duct(site):
    result = classify(degraded(site("fibrous"), gain=0.5, offset=20, noise=20))
    assert not any(duct.lumens for duct in result.measurement.ducts)
    assert "ducts_uncertain" in result.measurement.sites[0].flaws


@pytest.mark.parametrize("grain_px", [0.1, 1])
def test_specks_of_noise_make_no_tumour_and_hide_none(site, grain_px):
    grain = cv2.GaussianBlur(NOISE, (0, 0), grain_px)
    benign, tumour = (
        np.clip(site(kind) + level * grain / grain.std(), 0, 255).astype(np.uint8)
        for kind, level in (("fibrous", 30), ("invasive", 10))
    )
    result = classify(np.hstack([tumour, benign]))
    assert fm.confocal.PUBLISHED.tree.decide(result.measurement.sites[1].values) == "malignant"
    found = [(verdict.label, verdict.reason) for verdict in result.verdicts]
    assert found == [("malignant", None), ("indeterminate", "false_nuclei")]


def test_real_nuclei_are_not_taken_for_noise(shared):
    paths = sorted((shared / "data/dsb2018_fluo/images").glob("*.png"))[::6]
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    dense = tifffile.imread(shared / "data/slide_formats/unmicst_105.tif", key=0)
    for image in [*images, cv2.convertScaleAbs(dense, alpha=255 / np.percentile(dense, 99.9))]:
        sites = classify(image, ducts="skip").measurement.sites
        assert not any("false_nuclei" in each.flaws for each in sites)


def test_a_mosaic_is_benign_only_if_every_field_is(site):
    def verdicts(*fields):
        result = classify(np.hstack(fields))
        return result.label, result.reason, [verdict.label[0] for verdict in result.verdicts]

    fat, tumour, empty = site("adipose"), site("invasive"), np.zeros((1000, 1000), np.uint8)
    assert verdicts(fat, site("duct")) == ("benign", None, ["b", "b"])
    assert verdicts(fat, empty) == ("indeterminate", "blank", ["b", "i"])
    assert verdicts(empty, fat, tumour) == ("malignant", None, ["i", "b", "m"])


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (2500, 2), (9, 7)])
def test_a_sliver_of_an_image_is_indeterminate(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert classify(pixels).label == "indeterminate"
