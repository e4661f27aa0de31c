"""Which cases train, validate and test. A patient is only ever in one of the three."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmargin.dce.cohort import Entry
from fastmargin.dce.settings import CLASSES
from fastmargin.errors import InputError
from fastmargin.learning.splits import VALIDATION_SHARE, hold_out, number_patients, patient_folds

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Split:
    train: Rows
    validation: Rows
    test: Rows


def patients_of(entries: list[Entry]) -> Rows:
    return number_patients([entry.file.group for entry in entries])


def split_for_training(entries: list[Entry], seed: int) -> Split:
    """The table's own, or else one that tests nothing."""
    given = _given(entries)
    train = np.arange(len(entries)) if given is None else given.train
    if given is not None and len(given.validation):
        return given
    return _with_validation(entries, train, train[:0] if given is None else given.test, seed)


def splits_for_evaluation(entries: list[Entry], folds: int | None, seed: int) -> list[Split]:
    """The table's own, unless it has none or `folds` is given."""
    if folds is None and _given(entries) is not None:
        split = split_for_training(entries, seed)
        if not len(split.test):
            raise InputError(f"{entries[0].file.row.table}: no row's split is test")
        return [split]
    labels = [entry.file.label for entry in entries]
    found = patient_folds(labels, patients_of(entries), 5 if folds is None else folds, seed)
    return [_with_validation(entries, fold.train, fold.test, seed) for fold in found]


def _with_validation(entries: list[Entry], rows: Rows, test: Rows, seed: int) -> Split:
    labels = [entries[row].file.label for row in rows]
    inner = hold_out(labels, patients_of(entries)[rows], VALIDATION_SHARE, seed)
    return Split(rows[inner.train], rows[inner.test], test)


def _given(entries: list[Entry]) -> Split | None:
    if not any(entry.split for entry in entries):
        return None
    first: dict[str, Entry] = {}
    for entry in entries:
        if entry.split is None:
            raise entry.file.row.error("the split is not given, though other rows have one")
        if (other := first.setdefault(entry.file.group, entry)).split != entry.split:
            place = other.file.row.place
            raise entry.file.row.error(f"the same patient's split is {other.split} on {place}")
    if {entry.file.label for entry in entries if entry.split == "train"} != set(CLASSES):
        raise InputError(f"{entries[0].file.row.table}: the split train needs both labels")
    names = np.array([entry.split for entry in entries])
    return Split(*(np.flatnonzero(names == name) for name in ("train", "validation", "test")))
