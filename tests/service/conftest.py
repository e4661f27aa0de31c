import io
import os
import sys
from random import Random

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


@pytest.fixture
def crashing_decoder(tmp_path_factory, monkeypatch):
    """In child processes, opening a file named crash.* ends the process as a segfault would."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def crash(event, about):\n"
        "    if event == 'open' and os.path.basename(str(about[0])).startswith('crash.'):\n"
        "        if 'fastmargin/io/slides' in sys._getframe(2).f_code.co_filename:\n"
        "            os._exit(139)\n"
        "sys.addaudithook(crash)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def mutations():
    """Seeded: bytes changed, dropped or repeated, and the end cut off."""

    def mutated(data, count):
        random = Random(0)
        for _ in range(count):
            at, length = random.randrange(len(data)), random.choice((1, 1, 3, 20))
            new = bytes(random.choices(b'0123456789-.e"{}[]:,\\ ntf\0\xff', k=length))
            middle = random.choice((new, new, b"", data[at : at + length] * 2))
            yield data[:at] + middle + data[at + length :] * (random.random() < 0.9)

    return mutated
