"""The HTML report in headless Chromium."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

import fastmargin as fm
from tests.results import result_of

NAME = """<img src=x onerror="document.title='ran'"></script>{{ 7 * 7 }} é'.png"""
HEAT = np.tile(np.linspace(0, 1, 7, dtype=np.float32), (7, 1))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report, offline. No test may see an error or a request."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))

    def show(drawing="bbbbb MbbMM bbbMM bb.bb", pixel_size_um=2.0):
        result = result_of(drawing, heat=HEAT, pixel_size_um=pixel_size_um, synthetic=True)
        image = np.full((result.height, result.width, 3), 90, np.uint8)
        folder = fm.report.write_report(result, image, tmp_path, name=NAME)
        page.goto((folder / "report.html").as_uri())
        return page

    yield show
    context.close()
    assert not problems


def view_box(page):
    return [float(n) for n in page.get_attribute("#view", "viewBox").split()]


def on_screen(page, x, y):
    script = "([x, y]) => new DOMPoint(x, y).matrixTransform(view.getScreenCTM()).toJSON()"
    point = page.evaluate(script, [x, y])
    return point["x"], point["y"]


def lightness_at(page, *points):
    """The darkest and the lightest gray around each slide point."""
    picture = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L"), int)
    spots = [[round(at) for at in on_screen(page, *point)] for point in points]
    around = [picture[y - 4 : y + 5, x - 4 : x + 5] for x, y in spots]
    return [(values.min(), values.max()) for values in around]


def test_the_verdict_score_foci_and_notices_are_on_the_first_screen(show):
    page = show()
    for text in (
        "MALIGNANT",
        "score 0.21",
        "threshold 0.15",
        "2 malignant foci, the largest of 4 patches (2.56 mm²).",
        "SYNTHETIC MODEL",
        "For research use only",
    ):
        box = page.get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] < 800, text
    widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert widths == [400, 400]
    assert "densenet169.tv_in1k" in page.inner_text(".facts")


def test_the_name_stays_text(show):
    page = show()
    assert page.inner_text("#name") == NAME
    assert page.title() == f"MALIGNANT: {NAME}"


def test_each_layer_reads_without_colour(show):
    page, benign, malignant, hidden = show(), (1000, 600), (1400, 600), (200, 600)
    plain, crossed, slashed = lightness_at(page, benign, malignant, hidden)
    assert plain == (90, 90)
    assert min(np.ptp(crossed), np.ptp(slashed)) > 60

    page.get_by_label("Probability").check()
    low, high, unclassified = lightness_at(page, benign, malignant, (1000, 1400))
    assert high[0] > low[1] + 100
    assert unclassified == (90, 90)

    page.get_by_label("Importance").check()
    low, high = lightness_at(page, (100, 200), (1900, 200))
    assert high[0] > low[1] + 100

    page.get_by_label("Tissue only").check()
    assert lightness_at(page, malignant) == [(90, 90)]


def test_the_wheel_zooms_about_the_pointer_and_dragging_pans(show):
    page = show()
    x, y = on_screen(page, 1400, 600)
    page.mouse.move(x, y)
    assert "probability 0.9, importance 0.7" in page.inner_text("#readout")
    page.mouse.wheel(0, -200)
    page.wait_for_function("() => view.viewBox.baseVal.width < 1500")
    assert on_screen(page, 1400, 600) == pytest.approx((x, y), abs=1.5)
    page.mouse.down()
    page.mouse.move(x - 90, y + 40, steps=3)
    page.mouse.up()
    assert on_screen(page, 1400, 600) == pytest.approx((x - 90, y + 40), abs=1.5)
    page.get_by_text("Fit").click()
    assert view_box(page) == [0, 0, 2000, 1600]


def test_choosing_a_focus_shows_it(show):
    page = show()
    page.get_by_text("Focus 2").click()
    x, y, width, height = view_box(page)
    assert (x + width / 2, y + height / 2, width) == (200, 600, 1200)


@pytest.mark.parametrize("pixel_size_um", [2.0, None])
def test_the_scale_bar_is_true_at_every_zoom(show, pixel_size_um):
    page = show(pixel_size_um=pixel_size_um)
    for _ in range(4):
        number, unit = page.inner_text("#scale").split()
        assert (unit == "px") == (pixel_size_um is None)
        length_px = int(number) * (1000 if unit == "mm" else 1) / (pixel_size_um or 1)
        expected = on_screen(page, length_px, 0)[0] - on_screen(page, 0, 0)[0]
        assert page.locator("#scale").bounding_box()["width"] == pytest.approx(expected, abs=1)
        page.get_by_label("Zoom in").click()


def test_an_empty_slide_says_so_and_fits_a_phone(show):
    page = show("... ...")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.inner_text("h1") == "INDETERMINATE (no_tissue)"
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
