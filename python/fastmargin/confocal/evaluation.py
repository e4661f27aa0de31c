"""The published tree and fitted ones, scored on sites that they were not fitted to."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.confocal import cart, training
from fastmargin.confocal.cohort import Entry, measure_entries, read_entries
from fastmargin.confocal.image import thread_count
from fastmargin.confocal.measurement import Site
from fastmargin.confocal.model import PUBLISHED
from fastmargin.confocal.parameters import LUMEN_COUNT, STD_IND, Floats
from fastmargin.confocal.settings import Settings
from fastmargin.confocal.statistics import ParameterFigures, rank_parameters
from fastmargin.confocal.tree import Node, paper_tree
from fastmargin.confocal.verdict import Verdict, judge
from fastmargin.io.plain import document
from fastmargin.learning.metrics import BinaryFigures, binary_figures
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.splits import Fold, number_patients, patient_folds

Score: TypeAlias = Callable[[Node, Site], float]

_SURE = 1e9  # beyond any distance from a cut, in µm


@dataclass(frozen=True)
class Method:
    figures: BinaryFigures  # an indeterminate site counts as wrong, whatever its label
    tree_alone: BinaryFigures  # as the paper scores: flaws do not rule out benign
    verdicts: tuple[Verdict, ...]  # of each site
    by_diagnosis: dict[str, dict[str, int]]  # how many sites got each label


@dataclass(frozen=True, eq=False)
class Evaluation:
    table: str
    settings: Settings
    synthetic: bool
    methods: dict[str, Method] = field(repr=False)
    parameters: tuple[ParameterFigures, ...] = field(repr=False)
    tree: Node = field(repr=False)  # as `train` would fit it to all the sites
    entries: tuple[Entry, ...] = field(repr=False)
    sites: tuple[Site, ...] = field(repr=False)
    sound: tuple[int, ...] = field(repr=False)  # indices of the sites that are fitted to

    def to_dict(self) -> dict[str, Any]:
        methods = {
            name: vars(method.figures)
            | {"tree_alone": method.tree_alone, "by_diagnosis": method.by_diagnosis}
            for name, method in self.methods.items()
        }
        names = "settings", "synthetic", "parameters", "tree"
        return document(self, *names, sites=len(self.sites), methods=methods)


def evaluate(
    table: str | os.PathLike[str],
    *,
    folds: int = 5,
    seed: int = 0,
    ducts: str = "auto",
    channels: str | int | None = None,
    pixel_size_um: float | None = None,
    white_level: int | None = None,
    threads: int | None = None,
    synthetic: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Evaluation:
    """Rank the parameters and cross-validate, on a table as `train` takes it.

    The methods are `published`; `cut_by_site`, the paper's leave-one-out that refits only the
    StdIND cut; and, where the table names patients, `cut_by_patient` and `tree_by_patient`, which
    refit that cut and the whole tree in `folds` folds. Without patients, `tree_by_site` stands in.
    """
    (chosen,) = from_keywords(settings, Settings)
    count = thread_count(threads)
    entries = read_entries(table, ducts, channels, pixel_size_um)
    training.require_enough(table, len(entries))
    patients = number_patients([entry.file.patient for entry in entries])
    grouped = patient_folds([entry.file.label for entry in entries], patients, folds, seed)
    sites = measure_entries(entries, chosen, channels, white_level, count, progress)
    sound = np.array(training.sound_sites(table, entries, sites))
    cases = _Cases(entries, sites, sound, patients, seed)

    everyone = np.arange(len(sites))
    one_out = (Fold(np.delete(everyone, i), everyone[i : i + 1]) for i in everyone)
    published = [(PUBLISHED.tree, PUBLISHED.pixel_size_um, everyone)]
    methods = {
        "published": cases.scored(published, _margin),
        "cut_by_site": cases.validated(one_out, cases.fit_cut, _margin),
    }
    if has_patients := entries[0].file.patient is not None:
        methods["cut_by_patient"] = cases.validated(grouped, cases.fit_cut, _margin)
    name = "tree_by_patient" if has_patients else "tree_by_site"
    methods[name] = cases.validated(grouped, cases.fit_tree, _malignant_share)
    ranked = rank_parameters([sites[i] for i in sound], cases.malignant[sound])
    return Evaluation(
        table=os.fsdecode(table),
        settings=chosen,
        synthetic=synthetic or any(entry.synthetic for entry in entries),
        methods=methods,
        parameters=tuple(ranked),
        tree=cases.fit_tree(sound),
        entries=tuple(entries),
        sites=tuple(sites),
        sound=tuple(sound.tolist()),
    )


class _Cases:
    def __init__(
        self,
        entries: Sequence[Entry],
        sites: Sequence[Site],
        sound: NDArray[np.int64],
        patients: NDArray[np.int64],
        seed: int,
    ) -> None:
        self.entries, self.sites, self.sound = entries, sites, sound
        self.patients, self.seed = patients, seed
        self.malignant = np.array([entry.is_malignant for entry in entries])
        self.std_ind = np.array([site.values[STD_IND] for site in sites])
        self.pixel_um = np.array([entry.pixel_size_um for entry in entries])

    def fit_cut(self, rows: NDArray[np.int64]) -> Node:
        cut = cart.fit_cut(self.std_ind[rows], self.malignant[rows]) if len(rows) else math.nan
        return paper_tree(cut)  # no site is on either side of NaN, so none is benign

    def fit_tree(self, rows: NDArray[np.int64]) -> Node:
        return training.fit([self.entries[i] for i in rows], [self.sites[i] for i in rows])

    def validated(
        self, folds: Iterable[Fold], fit: Callable[[NDArray[np.int64]], Node], score: Score
    ) -> Method:
        fitted = ((fold.train[np.isin(fold.train, self.sound)], fold.test) for fold in folds)
        trees = ((fit(rows), self.pixel_um[rows].max(initial=0), test) for rows, test in fitted)
        return self.scored(trees, score)

    def scored(
        self, trees: Iterable[tuple[Node, float, NDArray[np.int64]]], score: Score
    ) -> Method:
        """Each tree comes with its training pixel size, and the sites that it is tested on."""
        verdicts: dict[int, Verdict] = {}
        leaves, scores = np.empty(len(self.sites), object), np.empty(len(self.sites))
        for tree, trained_um, test in trees:
            for i in test.tolist():
                site = self.sites[i]
                verdicts[i] = judge(site, self.pixel_um[i], tree, trained_um)
                leaves[i], scores[i] = tree.decide(site.values), score(tree, site)
        ordered = tuple(verdicts[i] for i in range(len(self.sites)))
        labels = np.array([verdict.label for verdict in ordered], object)
        figures = self._figures(labels, scores)
        alone = figures if np.array_equal(labels, leaves) else self._figures(leaves, scores)
        return Method(figures, alone, ordered, _by_diagnosis(self.entries, ordered))

    def _figures(self, labels: NDArray[Any], scores: Floats) -> BinaryFigures:
        undecided = labels == "indeterminate"
        called = np.where(undecided, ~self.malignant, labels == "malignant")
        scores = np.where(undecided | np.isnan(scores), np.where(called, _SURE, -_SURE), scores)
        return binary_figures(self.malignant, called, scores, self.patients, self.seed)


def _margin(tree: Node, site: Site) -> float:
    """As in the paper's ROC curve: the StdIND cut moves, and the rule on lumens stays."""
    assert tree.split is not None
    return _SURE if site.values[LUMEN_COUNT] > 1 else tree.split.cut - site.values[STD_IND]


def _malignant_share(tree: Node, site: Site) -> float:
    leaves = tree.leaves_for(site.values)
    return min(leaf.malignant / max(1, leaf.benign + leaf.malignant) for leaf in leaves)


def _by_diagnosis(
    entries: Sequence[Entry], verdicts: Sequence[Verdict]
) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for entry, verdict in zip(entries, verdicts, strict=True):
        zeros = dict.fromkeys(("malignant", "benign", "indeterminate"), 0)
        counts.setdefault(entry.diagnosis, zeros)[verdict.label] += 1
    return counts
