import pytest
from PIL import Image

import fastmargin as fm


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """The table of six patients, each with a small synthetic slide of each class."""
    folder, rows = tmp_path_factory.mktemp("lab"), ["file,label,patient"]
    for tumour, label in enumerate(("benign", "malignant")):
        sheet = fm.duv.synthetic_specimen(256, 6 * 256, tumour=tumour, fill=1, seed=tumour)
        for k in range(6):
            Image.fromarray(sheet[:, 256 * k : 256 * (k + 1)]).save(folder / f"{label}-{k}.bmp")
            rows.append(f"{label}-{k}.bmp,{label},p{k}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@pytest.fixture(scope="session")
def options(tiny_options, tmp_path_factory):
    return tiny_options | {"patch_size": 128, "cache": tmp_path_factory.mktemp("features")}
