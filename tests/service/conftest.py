import io
import sys

import pytest
from PIL import Image

import fastmargin as fm


@pytest.fixture(scope="session")
def images():
    """By label. Small, since most of these tests are about what surrounds a classification."""
    return {
        label: fm.duv.synthetic_specimen(400, 430, tumour=tumour, fill=1, seed=60)
        for tumour, label in enumerate(("benign", "malignant"))
    }


@pytest.fixture(scope="session")
def bitmaps(images):
    """BMP files, which are of equal length and carry no checksum."""
    files = {label: io.BytesIO() for label in images}
    for label, file in files.items():
        Image.fromarray(images[label]).save(file, "BMP")
    return {label: file.getvalue() for label, file in files.items()}


@pytest.fixture(scope="session")
def command(model_path):
    return lambda *words: [sys.executable, "-m", "fastmargin", *map(str, words), "-m", model_path]
