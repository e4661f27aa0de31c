"""Pictures to write, and the two things that a test does with a file."""

import numpy as np
import pytest

from fastmargin.errors import InputError
from fastmargin.io.slides import open_slide


def noise(height=70, width=90, channels=3, dtype=np.uint8):
    shape = (height, width, channels)
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def ramps(height=70, width=90):
    """Smooth colours, each channel unlike the others, which lossy codecs keep well."""
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    return np.dstack([40 + 200 * x, 20 + 120 * y, 200 - 90 * x * y]).astype(np.uint8)


def assert_close(pixels, expected):
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 2


def read(path, edges=None, threads=2, **options):
    """All of a slide's pixels, having checked that its bands keep their contract."""
    with open_slide(path, **options) as slide:
        edges = edges or [*range(0, slide.height, 23), slide.height]
        bands = list(slide.bands(edges, threads))
    bottoms = [band.y + len(band.pixels) for band in bands]
    assert [band.y for band in bands] == [0, *bottoms[:-1]]
    assert set(bottoms) <= set(edges)
    pixels = np.concatenate([band.pixels for band in bands])
    assert pixels.shape == (slide.height, slide.width, 3)
    return pixels


def refusal(path, **options):
    """Why a file cannot be read: what follows its path in a one-line InputError."""
    with pytest.raises(InputError) as caught:
        read(path, **options)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    return message.removeprefix(f"{path}: ")
