"""Synthetic specimens as files, with a table of their labels."""

from pathlib import Path

from PIL import Image

from fastmargin.duv.synthetic import synthetic_specimen
from fastmargin.io.atomic import atomic_write, make_folder

PIXEL_SIZE_UM = 1.0  # nominal: it makes the generated nuclei about as large as real ones


def write_cohort(folder: Path, *, slides: int, side: int) -> Path:
    """Benign and malignant specimens in turn. Gives the path of their table."""
    make_folder(folder)
    rows = ["file,label,patient,synthetic"]
    for seed in range(slides):
        # Every patch takes its slide's label, so the malignant ones are nearly all tumour.
        label, tumour = ("malignant", 0.98) if seed % 2 else ("benign", 0)
        name = f"synthetic-{label}-{seed}.jpg"
        _write(folder / name, side, tumour, seed)
        rows.append(f"{name},{label},synthetic-{seed},1")
    table = folder / "synthetic-labels.csv"
    with atomic_write(table) as file:
        file.write("".join(f"{row}\n" for row in rows).encode())
    return table


def write_demo(folder: Path) -> tuple[Path, Path]:
    """A table to train on, and a specimen with one tumour that is not in it."""
    table = write_cohort(folder, slides=12, side=2000)
    unseen = folder / "synthetic-unseen.jpg"
    _write(unseen, 4800, tumour=0.3, seed=100)
    return table, unseen


def _write(path: Path, side: int, tumour: float, seed: int) -> None:
    picture = Image.fromarray(synthetic_specimen(side, side, tumour=tumour, seed=seed))
    with atomic_write(path) as file:
        picture.save(file, "JPEG", quality=92)
