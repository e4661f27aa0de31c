import pytest
from PIL import Image

from fastmargin.her2.nuclei import NucleusDetector
from tests.her2.nuclei.made import dark_disc_model, discs


@pytest.fixture(scope="session")
def disc_detector():
    with NucleusDetector(dark_disc_model(), device="cpu", precision="fp32", threads=1) as detector:
        yield detector


@pytest.fixture
def mask_table(tmp_path):
    """Four patients, with an image of nine discs each."""
    for seed in range(4):
        image, labels, _ = discs(96, 96, seed)
        Image.fromarray(image).save(tmp_path / f"{seed}.png")
        Image.fromarray(labels).save(tmp_path / f"{seed}-mask.png")
    rows = "".join(f"{seed}.png,{seed}-mask.png,P{seed}\n" for seed in range(4))
    (tmp_path / "labels.csv").write_text(f"file,mask,patient\n{rows}")
    return tmp_path / "labels.csv"
