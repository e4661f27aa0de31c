"""The BCI data set: HE/train and HE/test, with files named like 00001_train_3+.png."""

import re
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.her2.settings import BCI_PIXEL_UM, BCI_PX
from fastmargin.io.labels import LabelledFile
from fastmargin.io.paths import files_of
from fastmargin.io.problems import Problems
from fastmargin.io.slides import Slide
from fastmargin.io.tables import Row

_NAME = re.compile(r"\d+_(?P<split>train|test)_(?P<label>0|[123]\+)\.png", re.IGNORECASE)


def read_bci(folder: Path) -> list[LabelledFile]:
    """The H&E images under the folder, which is BCI's or any part of it. Empty if it is not."""
    pictures = [file for file in files_of(folder.absolute()) if file.suffix.lower() == ".png"]
    folders = {file.parent for file in pictures if _NAME.fullmatch(file.name)}
    stained = {each for each in folders if not _is_ihc(each)}
    if folders and not stained:
        raise InputError(f"{folder}: these are BCI's IHC images; give the folder that holds HE")
    files, places = [], dict[str, str]()
    with Problems() as problems:
        for path in (file for file in pictures if file.parent in stained):
            place = path.relative_to(folder.absolute()).as_posix()
            if not (match := _NAME.fullmatch(path.name)):
                problems.add(InputError(f"{folder}, {place}: not named like 00001_train_3+.png"))
                continue
            if (first := places.setdefault(path.name.lower(), place)) != place:
                raise InputError(
                    f"{folder}: {first} and {place} have one name, as an H&E image and its IHC "
                    "do; give the folder of the H&E images alone"
                )
            is_test = "test" in (match["split"].lower(), path.parent.name.lower())
            cells = {"file": place, "split": "test" if is_test else "train"}
            files.append(
                LabelledFile(path, match["label"], None, Row(folder, place, cells), (path,))
            )
    return files


def pixel_size_um(slide: Slide) -> float | None:
    """The slide's own, or BCI's for a file of its name and size, since those state none."""
    if slide.source and _NAME.fullmatch(Path(slide.source).name):
        if _is_ihc(Path(slide.source).parent):
            raise InputError(f"{slide.source}: it is among BCI's IHC images; give the H&E one")
        if slide.width == 2 * slide.height:
            raise InputError(f"{slide.source}: it seems to be H&E beside IHC; give the H&E alone")
        if slide.pixel_size_um is None and slide.height == slide.width == BCI_PX:
            return BCI_PIXEL_UM
    return slide.pixel_size_um


def _is_ihc(folder: Path) -> bool:
    """By its name, or a split's parent's. IHC images are named as the H&E, and show the answer."""
    folder = folder.resolve()
    named = folder.parent if folder.name.lower() in ("train", "val", "test") else folder
    words = re.findall(r"[a-z]+", named.name.lower())
    return "ihc" in words and "he" not in words
