import contextlib
import itertools
import threading
import weakref

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fastmargin as fm
from fastmargin.duv.backends.cpu import CpuBackend
from fastmargin.duv.many import in_order
from fastmargin.io.slides.file import FileSlide
from tests.results import assert_same


@pytest.fixture(scope="module")
def tiny(tiny_model):
    with fm.Classifier(tiny_model) as warm:
        yield warm


@pytest.fixture(scope="module")
def images():
    return [fm.duv.synthetic_specimen(500, 630, tumour=n / 4, fill=1, seed=n) for n in range(5)]


def test_results_come_in_order_and_equal_those_of_classify(tiny, images, tmp_path):
    Image.fromarray(images[1]).save(tmp_path / "1.bmp")
    large = fm.duv.synthetic_specimen(1730, 2111, tumour=0.5)
    mixed = [large, tmp_path / "1.bmp", torch.from_numpy(images[2]), fm.open_slide(images[3])]
    for source in (mixed, iter(mixed)):
        for found, image in zip(tiny.classify_many(source), mixed, strict=True):
            assert_same(found, tiny.classify(image))


def test_files_are_decoded_while_another_slide_has_the_device(tiny, tmp_path, monkeypatch):
    """The CPU is made to take turns as a GPU does, and no turn comes until both are decoded."""
    image = fm.duv.synthetic_specimen(3000, 400, fill=0.1)
    Image.fromarray(image).save(tmp_path / "whole.jpg")
    tifffile.imwrite(tmp_path / "bands.tif", image, compression="zlib", tile=(128, 128))
    files = sorted(tmp_path.iterdir())
    expected = [tiny.classify(file) for file in files]
    decoded, bands = threading.Barrier(2, timeout=20), FileSlide.bands
    waited = set()

    def counted(slide, *arguments):
        for band in bands(slide, *arguments):
            slide.rows_read = band.y + len(band.pixels)
            local.slide = slide
            yield band

    @contextlib.contextmanager
    def turn(backend, job):
        if threading.get_ident() not in waited:  # a close call takes a second turn
            waited.add(threading.get_ident())
            assert local.slide.rows_read == 3000
            decoded.wait()
        yield

    local = threading.local()
    monkeypatch.setattr(FileSlide, "bands", counted)
    monkeypatch.setattr(CpuBackend, "turn", turn)
    monkeypatch.setattr(CpuBackend, "is_busy", lambda backend: True)
    for found, result in zip(tiny.classify_many(files), expected, strict=True):
        assert_same(found, result)


def test_an_iterator_may_refill_one_buffer(tiny, images):
    def refilled():
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[:] = image[..., ::-1]
            yield buffer
            buffer[:] = 0

    results = tiny.classify_many(refilled(), channel_order="bgr")
    for found, image in zip(results, images, strict=True):
        assert_same(found, tiny.classify(image))


def test_an_iterator_may_close_each_slide_as_it_advances(tiny, images, tmp_path):
    def opened():
        for image in images:
            Image.fromarray(image).save(tmp_path / "slide.bmp")
            with fm.open_slide(tmp_path / "slide.bmp") as slide:
                yield slide

    for found, image in zip(tiny.classify_many(opened()), images, strict=True):
        assert_same(found, tiny.classify(image))


def test_a_failure_is_raised_in_its_place_or_returned_on_request(tiny, images):
    sources = [images[0], "absent.tif", images[1]]
    results = tiny.classify_many(sources)
    assert isinstance(next(results), fm.Result)
    with pytest.raises(fm.InputError, match=r"(?s)absent.tif.*images\[1\]"):
        next(results)
    found = list(tiny.classify_many(iter([*sources, None]), return_exceptions=True))
    assert [type(each) for each in found] == [fm.Result, fm.InputError] * 2


@pytest.mark.parametrize("one", ["slide.tif", np.zeros((400, 400, 3), np.uint8), 7])
def test_one_image_is_not_taken_for_many(tiny, one):
    with pytest.raises(fm.InputError, match="use classify"):
        tiny.classify_many(one)


@given(st.integers(1, 4), st.integers(0, 20))
def test_no_more_is_taken_than_can_be_worked_on(threads, count):
    endless = itertools.count()
    assert list(itertools.islice(in_order(str, endless, threads), count)) == [
        str(n) for n in range(count)
    ]
    assert next(endless) <= count + threads


def test_items_overlap():
    both = threading.Barrier(2, timeout=20)
    assert sorted(in_order(lambda _: both.wait(), range(4), 2)) == [0, 0, 1, 1]


def test_what_came_before_an_iterators_own_error_is_not_lost():
    outputs = in_order(str, (1 // n for n in (1, 1, 0)), 4)
    assert [next(outputs), next(outputs)] == ["1", "1"]
    with pytest.raises(ZeroDivisionError):
        next(outputs)


def test_a_kept_error_does_not_keep_the_pixels():
    made = []

    def fail(_):
        pixels = np.zeros(9)
        made.append(weakref.ref(pixels))
        raise fm.InputError("damaged")

    (error,) = in_order(fail, [0], 1)
    assert (str(error), made[0]()) == ("damaged", None)
