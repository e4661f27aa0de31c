"""A table of labelled slides, checked as far as their headers allow."""

import contextlib
import dataclasses
import hashlib
import os
import statistics
from collections.abc import Iterator

from fastmargin.duv import pipeline
from fastmargin.duv.model import TrainingSlide
from fastmargin.duv.settings import Settings
from fastmargin.errors import InputError
from fastmargin.io.labels import LabelledFile, read_labels
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice

LABELS = {
    **dict.fromkeys(("benign", "normal", "0"), "benign"),
    **dict.fromkeys(("malignant", "tumor", "tumour", "1"), "malignant"),
}


class Cohort:
    def __init__(
        self,
        table: str | os.PathLike[str],
        settings: Settings,
        channels: ChannelChoice | None = None,
    ) -> None:
        self.files = read_labels(table, LABELS)
        self._channels = channels
        self.records = list(self._records())

        sizes = [record.pixel_size_um for record in self.records if record.pixel_size_um]
        if sizes and settings.pixel_size_um is None:
            settings = dataclasses.replace(settings, pixel_size_um=statistics.median_low(sizes))
        self.settings = settings
        for file in self.files:
            with self.open(file) as slide:
                pipeline.lay_grid(slide, settings)

    @contextlib.contextmanager
    def open(self, file: LabelledFile) -> Iterator[Slide]:
        """The file's slide. What is wrong with it is reported with its line of the table."""
        try:
            with open_slide(file.path, channels=self._channels) as slide:
                yield slide
        except InputError as error:
            raise file.row.error(str(error)) from error

    def _records(self) -> Iterator[TrainingSlide]:
        patients: dict[str, int] = {}
        seen: dict[str, LabelledFile] = {}
        for file in self.files:
            with self.open(file) as slide, file.path.open("rb") as content:
                sha256 = hashlib.file_digest(content, "sha256").hexdigest()
            first = seen.setdefault(sha256, file)
            if first.label != file.label:
                raise file.row.error(f"the same image is {first.label} on line {first.row.line}")
            patient = None
            if file.patient is not None:
                patient = patients.setdefault(file.patient.casefold(), len(patients))
            yield TrainingSlide(
                sha256=sha256,
                label=file.label,
                patient=patient,
                height=slide.height,
                width=slide.width,
                pixel_size_um=slide.pixel_size_um,
                patches=0,
            )
