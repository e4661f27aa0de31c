"""A row for each slide of a cohort."""

import csv
import dataclasses
import io
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fastmargin.duv.result import Label
from fastmargin.report.exports import spreadsheet_text
from fastmargin.report.wording import printable
from fastmargin.service.failures import describe
from fastmargin.service.listing import Listed
from fastmargin.service.outcomes import Failed, Outcome


@dataclass(frozen=True)
class Row:
    file: str
    patient: str  # as the table gave it
    label: Label | Literal["failed"]
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    coverage: float | None = None
    patches: int | None = None
    foci: int | None = None
    largest_focus_patches: int | None = None
    largest_focus_mm2: float | None = None
    synthetic: bool | None = None
    folder: str | None = None  # of its report, within the output folder
    error: str | None = None  # why it has no verdict, or why the verdict was not saved


@dataclass(frozen=True)
class Summary:
    rows: tuple[Row, ...] = field(repr=False)  # in the order of the sources
    reused: int  # how many an earlier run had finished
    table: Path | None  # where the rows were written

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.error is not None]

    def __str__(self) -> str:
        counts: Counter[str] = Counter(row.label for row in self.rows)
        labels = ("malignant", "benign", "indeterminate", "failed")
        total = f"{len(self.rows)} slide{'s' * (len(self.rows) != 1)}"
        earlier = f" ({self.reused} from an earlier run)" if self.reused else ""
        synthetic = " SYNTHETIC MODEL." if any(row.synthetic for row in self.rows) else ""
        tally = ", ".join(f"{counts[label]} {label}" for label in labels)
        if unsaved := len(self.failures) - counts["failed"]:
            tally += f"; {unsaved} NOT SAVED"
        return f"{total}{earlier}: {tally}.{synthetic}"


def row_of(slide: Listed, outcome: Outcome) -> Row:
    if isinstance(outcome, Failed):
        return Row(slide.path, slide.patient, "failed", error=describe(outcome.error).message)
    result = outcome.result
    return Row(
        file=slide.path,
        patient=slide.patient,
        label=result.label,
        reason=result.reason,
        score=None if math.isnan(result.score) else result.score,
        threshold=result.threshold,
        coverage=result.coverage,
        patches=len(result.patches),
        foci=len(result.foci),
        largest_focus_patches=result.foci[0].size if result.foci else None,
        largest_focus_mm2=result.foci[0].area_mm2 if result.foci else None,
        synthetic=result.provenance.synthetic,
        folder=outcome.folder.name if outcome.folder else None,
        error=describe(outcome.unsaved).message if outcome.unsaved else None,
    )


def summary_csv(rows: tuple[Row, ...]) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(column.name for column in dataclasses.fields(Row))
    writer.writerows(map(_cell, vars(row).values()) for row in rows)
    return file.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads accents


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_text(printable(value))
    return int(value) if isinstance(value, bool) else value
