import gc
import json
import logging
import queue
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastmargin as fm
from fastmargin import ops
from fastmargin.duv import classifier as classifying
from fastmargin.duv import pipeline
from fastmargin.duv.assessment import _Answers
from fastmargin.duv.canvas import Delivery
from fastmargin.duv.timing import Stopwatch
from fastmargin.engines.engine import Engine
from tests.results import assert_same

HEIGHT, WIDTH = 433, 561
IMAGE = fm.duv.synthetic_specimen(HEIGHT, WIDTH, tumour=0.5, fill=0.8, seed=70)
OTHER = fm.duv.synthetic_specimen(HEIGHT, WIDTH, tumour=0.1, fill=0.5, seed=71)
WAIT_S = 60  # only so that a deadlock fails rather than hangs


@pytest.fixture(scope="module")
def tiny(tiny_model):
    with fm.Classifier(tiny_model, precision="fp32") as classifier:
        yield classifier


@pytest.fixture(scope="module")
def whole(tiny):
    return tiny.classify(IMAGE)


@pytest.fixture
def gate(monkeypatch):
    """Holds every network until it is set."""
    opened, run = threading.Event(), Engine.__call__
    monkeypatch.setattr(Engine, "__call__", lambda *a: opened.wait(WAIT_S) and run(*a))
    yield opened
    opened.set()


def tiles_of(image, height, width, overlap=0):
    return [
        (image[y : y + height + overlap, x : x + width + overlap], x, y)
        for y in range(0, image.shape[0], height)
        for x in range(0, image.shape[1], width)
    ]


@st.composite
def rectangles(draw, height=HEIGHT, width=WIDTH):
    y, x = draw(st.integers(0, height - 1)), draw(st.integers(0, width - 1))
    return slice(y, draw(st.integers(y + 1, height))), slice(x, draw(st.integers(x + 1, width)))


@given(st.data())
def test_any_tiling_and_order_with_rescans_gives_the_canvass_result(tiny, data):
    shape = data.draw(
        st.tuples(st.integers(60, HEIGHT), st.integers(60, WIDTH), st.integers(0, 30))
    )
    rescans = data.draw(st.lists(st.tuples(st.sampled_from([0, 1, 2]), rectangles()), max_size=5))
    sources = IMAGE, OTHER, np.zeros_like(IMAGE)
    tiles = tiles_of(IMAGE, *shape) + [(sources[i][r], r[1].start, r[0].start) for i, r in rescans]
    canvas = np.zeros_like(IMAGE)
    # A backlog of one makes cells be classified before they are painted over.
    with tiny.start_scan(HEIGHT, WIDTH, max_backlog=data.draw(st.sampled_from([1, 512]))) as scan:
        for tile, x, y in data.draw(st.permutations(tiles)):
            canvas[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
            if tile.any():
                scan.add_tile(tile, x, y)
            else:
                scan.add_background(x, y, tile.shape[1], tile.shape[0])
        result = scan.finish(WAIT_S)
    assert_array_equal(scan.canvas, canvas)
    assert_same(result, tiny.classify(canvas))


@given(st.lists(rectangles(45, 70), max_size=12), st.integers(3, 40))
def test_a_cell_is_whole_exactly_when_all_its_pixels_have_come(regions, patch_size):
    grid = ops.Grid.of_patches((45, 70), patch_size)
    delivery, come = Delivery(grid), np.zeros((45, 70), bool)
    for region in regions:
        delivery.mark(region)
        come[region] = True
    by_rows = np.logical_and.reduceat(come, grid.y_edges[:-1])
    assert_array_equal(delivery.whole, np.logical_and.reduceat(by_rows, grid.x_edges[:-1], 1))
    if not come.all():
        assert not come[delivery.first_missing()[::-1]]


def test_an_answer_for_old_pixels_never_replaces_or_stands_for_a_newer_one():
    answers = _Answers((1, 3), lambda features: features.repeat(3, 1), Stopwatch())
    answers.predict(np.array([3, 4, 1]), np.float32([[0.9], [0.8], [0.1]]))
    answers.predict(np.array([0, 2]), np.float32([[0.1], [0.1]]))
    assert_array_equal(answers.of(np.ones((1, 3), int))[0], np.float32([[0.9, 0.8, np.nan]]))


def test_the_real_networks_give_the_whole_images_result(classifier, specimen):
    with classifier.start_scan(*specimen.shape[:2], pixel_size_um=2.0) as scan:
        for tile, x, y in tiles_of(specimen, 700, 900, overlap=60):
            scan.add_tile(tile, x=x, y=y)
        result = scan.finish()
    assert_same(result, classifier.classify(specimen))
    assert result.foci[0].area_mm2 > 0
    assert scan.finish() is result


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (torch.tensor, {}),
        (lambda tile: tile[..., ::-1], {"channel_order": "bgr"}),
        (lambda tile: tile * np.uint16(257), {}),
        pytest.param(lambda tile: torch.tensor(tile).cuda(), {}, marks=pytest.mark.gpu),
    ],
)
def test_line_strips_of_any_kind(tiny, whole, stored, options):
    with tiny.start_scan(HEIGHT, WIDTH, **options) as scan:
        for tile, x, y in tiles_of(IMAGE, 1, WIDTH):
            scan.add_tile(stored(tile), x, y)
        assert_same(scan.finish(), whole)


def test_the_callers_buffer_may_be_reused_at_once(tiny, whole):
    buffer = np.empty((90, 90, 3), np.uint8)
    with tiny.start_scan(HEIGHT, WIDTH) as scan:
        for tile, x, y in tiles_of(IMAGE, 90, 90):
            held = buffer[: tile.shape[0], : tile.shape[1]]
            held[:] = tile
            scan.add_tile(held, x, y)
            buffer[:] = 255
        assert_same(scan.finish(), whole)


def test_threads_may_add_tiles_while_other_slides_are_classified(tiny, whole):
    with tiny.start_scan(HEIGHT, WIDTH, max_backlog=2) as scan, ThreadPoolExecutor(4) as pool:
        added = pool.map(lambda tile: scan.add_tile(*tile), tiles_of(IMAGE, 40, 50, overlap=9))
        assert_same(tiny.classify(IMAGE), whole)
        list(added)
        assert_same(scan.finish(), whole)


def test_one_missing_pixel_is_an_error_that_loses_nothing(tiny, whole):
    with tiny.start_scan(HEIGHT, WIDTH) as scan:
        for x, y, tile in [
            (0, 0, IMAGE[:200]),
            (0, 201, IMAGE[201:]),
            (0, 0, IMAGE[:, :333]),
            (334, 0, IMAGE[:, 334:]),
        ]:
            scan.add_tile(tile, x, y)
        with pytest.raises(fm.InputError, match=r"in 1 of the 24 cells.*x 333, y 200"):
            scan.finish()
        scan.add_tile(IMAGE[200:201, 333:334], 333, 200)
        assert_same(scan.finish(), whole)
        with pytest.raises(fm.InputError, match="no more tiles"):
            scan.add_tile(IMAGE, 0, 0)


def test_missing_area_may_be_declared_background(tiny):
    with tiny.start_scan(HEIGHT, WIDTH) as scan:
        scan.add_tile(IMAGE[:310], 0, 0)
        result = scan.finish(missing_is_background=True)
    assert_same(result, tiny.classify(np.pad(IMAGE[:310], [(0, HEIGHT - 310), (0, 0), (0, 0)])))
    assert tiny.start_scan(300, 300).finish(missing_is_background=True).reason == "no_tissue"


@pytest.mark.parametrize(
    ("tile", "x", "y", "cause"),
    [
        (OTHER, 1, 0, "reaches outside the scan of 561 × 433"),
        (OTHER[:9, :9], -1, 0, "x must be from 0"),
        (OTHER[:9, :9], 0, 0.5, "y must be a whole number"),
        (OTHER[:0], 0, 0, "height must be from 1"),
        (OTHER[..., 0], 0, 0, "must have shape"),
        (OTHER.astype(float), 0, 0, "not float64"),
        (OTHER.astype(np.uint16), 0, 0, "the tile is uint16, but the scan is uint8"),
        (None, 0, 0, "NoneType"),
    ],
)
def test_a_bad_tile_changes_nothing(tiny, whole, tile, x, y, cause):
    with tiny.start_scan(HEIGHT, WIDTH) as scan:
        scan.add_tile(IMAGE, 0, 0)
        with pytest.raises(fm.InputError, match=cause):
            scan.add_tile(tile, x, y)
        assert_same(scan.finish(), whole)


@pytest.mark.parametrize(
    ("size", "error", "cause"),
    [
        ((100, 900), fm.InputError, "at least 224"),
        ((900.0, 900), fm.InputError, "height must be a whole number"),
        ((10**6, 900), fm.InputError, "size limit"),
        ((200_000, 200_000), fm.DeviceError, "canvas needs 120.0 GB"),
    ],
)
def test_an_impossible_scan_is_refused_at_the_start(tiny, monkeypatch, size, error, cause):
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=2**34))
    with pytest.raises(error, match=cause):
        tiny.start_scan(*size)


def test_sixteen_bit_data_is_judged_by_the_final_canvas(tiny):
    with tiny.start_scan(HEIGHT, WIDTH, max_backlog=1) as scan:
        for gain in (257, 16):
            scan.add_tile(IMAGE * np.uint16(gain), 0, 0)
        with pytest.raises(fm.InputError, match="like 12-bit data"):
            scan.finish()


def test_snapshots_are_provisional_and_show_the_patches_so_far(tiny, whole):
    updates = queue.Queue()
    expected = whole.patches.probability[whole.patches.row < 2]
    with tiny.start_scan(HEIGHT, WIDTH, on_update=updates.put) as scan:
        assert (scan.snapshot().delivered, len(scan.snapshot().patches)) == (0, 0)
        scan.add_tile(IMAGE[:250], 0, 0)
        while len(updates.get(timeout=WAIT_S).patches) < len(expected):
            pass
        seen = scan.snapshot()
    assert (seen.provisional, seen.pending, seen.delivered) == (True, 0, 216 / HEIGHT)
    assert seen.patches.probability == pytest.approx(expected, abs=1e-5)
    assert sum(focus.size for focus in seen.foci) == (expected > 0.5).sum() > 0
    data = json.loads(json.dumps(seen.to_dict(), allow_nan=False))
    assert (data["provisional"], "label" in data, set(data["patches"]["importance"])) == (
        True,
        False,
        {None},
    )


def test_a_callback_that_fails_or_calls_finish_does_not_cost_the_verdict(tiny, whole, caplog):
    scan = tiny.start_scan(HEIGHT, WIDTH, on_update=lambda _: scan.finish())
    with caplog.at_level(logging.ERROR, "fastmargin"):
        scan.add_tile(IMAGE, 0, 0)
        assert_same(scan.finish(WAIT_S), whole)
    assert "finish cannot be called from on_update" in caplog.text


def test_a_full_backlog_pushes_back_and_timeouts_lose_nothing(tiny_model, request):
    with fm.Classifier(tiny_model, "cpu", threads=1) as classifier:
        expected, gate = classifier.classify(IMAGE), request.getfixturevalue("gate")
        scan = classifier.start_scan(HEIGHT, WIDTH, max_backlog=1)
        scan.add_tile(IMAGE, 0, 0)
        with pytest.raises(fm.ScanTimeoutError, match="no tile was added"):
            scan.add_tile(OTHER, 0, 0, timeout=0.05)
        with pytest.raises(fm.ScanTimeoutError, match="the work goes on"):
            scan.finish(timeout=0.05)
        gate.set()
        assert_same(scan.finish(WAIT_S), expected)


@pytest.mark.parametrize("stop", ["cancel", "close"])
def test_stopping_wakes_those_who_wait_and_gives_no_verdict(tiny_model, request, stop):
    with fm.Classifier(tiny_model, "cpu", threads=1) as classifier, ThreadPoolExecutor(2) as pool:
        gate = request.getfixturevalue("gate")
        scan = classifier.start_scan(HEIGHT, WIDTH)
        scan.add_tile(IMAGE, 0, 0)
        finishing = pool.submit(scan.finish)
        stopping = pool.submit(scan.cancel if stop == "cancel" else classifier.close)
        assert isinstance(
            finishing.exception(WAIT_S), fm.CancelledError
        )  # the network is still held
        gate.set()
        stopping.result(WAIT_S)
        for call in (scan.snapshot, scan.finish, lambda: scan.add_tile(IMAGE, 0, 0)):
            with pytest.raises(fm.CancelledError):
                call()
    with pytest.raises(fm.DeviceError, match="closed"):
        classifier.start_scan(HEIGHT, WIDTH)


@pytest.mark.parametrize("stop", ["cancel", "close"])
def test_a_signal_handler_may_stop_a_scan_in_the_middle_of_add_tile(tiny_model, monkeypatch, stop):
    classifier = fm.Classifier(tiny_model, "cpu")
    scan = classifier.start_scan(HEIGHT, WIDTH)
    handler = scan.cancel if stop == "cancel" else classifier.close
    monkeypatch.setattr(Delivery, "mark", lambda *_: handler())  # as if the signal came here
    adding = threading.Thread(target=scan.add_tile, args=(IMAGE, 0, 0), daemon=True)
    adding.start()
    adding.join(WAIT_S)
    assert not adding.is_alive()
    with pytest.raises(fm.CancelledError):
        scan.finish()
    classifier.close()


def test_two_callbacks_may_both_close_the_classifier(tiny_model):
    before, both = set(threading.enumerate()), threading.Barrier(2)
    classifier = fm.Classifier(tiny_model, "cpu")
    close = lambda _: (both.wait(WAIT_S), classifier.close())  # noqa: E731
    scans = [classifier.start_scan(HEIGHT, WIDTH, on_update=close) for _ in range(2)]
    started = set(threading.enumerate()) - before
    for scan in scans:
        scan.add_tile(IMAGE[:110], 0, 0)
    for thread in started:
        thread.join(WAIT_S)
        assert not thread.is_alive()


def test_a_scan_is_dropped_with_the_object_that_its_callback_belongs_to(tiny):
    class Viewer:
        def draw(self, snapshot): ...

    before, viewer = set(threading.enumerate()), Viewer()
    viewer.scan = tiny.start_scan(HEIGHT, WIDTH, on_update=viewer.draw)
    (thread,) = set(threading.enumerate()) - before
    del viewer
    gc.collect()
    thread.join(WAIT_S)
    assert not thread.is_alive()


def test_a_failure_in_the_network_reaches_the_caller(tiny_model, monkeypatch):
    with fm.Classifier(tiny_model, "cpu") as classifier:
        run = Engine.__call__
        monkeypatch.setattr(Engine, "__call__", lambda *arguments: run(*arguments) * torch.nan)
        scan = classifier.start_scan(HEIGHT, WIDTH)
        scan.add_tile(IMAGE, 0, 0)
        for call in (scan.finish, scan.snapshot):
            with pytest.raises(fm.ComputeError, match="not finite"):
                call()


@pytest.mark.parametrize("ending", ["finish", "cancel", "drop"])
def test_an_ended_scan_frees_its_thread_and_canvas_without_the_collector(tiny, ending):
    before = set(threading.enumerate())
    gc.disable()
    try:
        scan = tiny.start_scan(HEIGHT, WIDTH)
        scan.add_tile(IMAGE, 0, 0)
        canvas, (thread,) = (
            weakref.ref(scan._canvas.pixels),
            set(threading.enumerate()) - before,
        )
        if ending != "drop":
            getattr(scan, ending)()
        del scan
        thread.join(WAIT_S)
        assert canvas() is None
    finally:
        gc.enable()


def test_a_close_call_is_rechecked_while_the_scan_is_idle(tiny_model, monkeypatch):
    monkeypatch.setattr(classifying, "_feature_error", lambda *_: 10.0)  # all is in doubt
    rechecked, embed = queue.SimpleQueue(), pipeline.embed_exactly
    with fm.Classifier(tiny_model) as classifier:
        expected = classifier.classify(IMAGE)
        monkeypatch.setattr(pipeline, "embed_exactly", lambda *a: rechecked.put(embed(*a) or a[3]))
        with classifier.start_scan(HEIGHT, WIDTH) as scan:
            for image in (OTHER, IMAGE):  # the first answers must not outlive their pixels
                scan.add_tile(image, 0, 0)
                left = (ops.foreground_fraction(image, patch_size=100) >= 0.8).sum()
                while left > 0:
                    left -= rechecked.get(timeout=WAIT_S).sum()
            result = scan.finish()
    assert rechecked.empty()
    assert result.rechecked == expected.rechecked > 2
    assert_same(result, expected)
