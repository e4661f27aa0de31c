"""A model from the user's own sites."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmargin.confocal import cart
from fastmargin.confocal.cohort import Entry, measure_entries, read_entries
from fastmargin.confocal.image import thread_count
from fastmargin.confocal.measurement import Site
from fastmargin.confocal.model import Model
from fastmargin.confocal.parameters import NUCLEAR, PARAMETERS
from fastmargin.confocal.settings import Settings
from fastmargin.confocal.tree import Node, tree_input
from fastmargin.errors import InputError
from fastmargin.learning.settings import from_keywords

_log = logging.getLogger(__name__)
# These come of the tissue and not of its imaging, so a site with one is an example of its label.
_TISSUE_FLAWS = frozenset(("ducts_not_assessed", "ducts_uncertain", "missed_nuclei"))


def train(
    table: str | os.PathLike[str],
    *,
    ducts: str = "auto",
    channels: str | int | None = None,
    pixel_size_um: float | None = None,
    white_level: int | None = None,
    threads: int | None = None,
    synthetic: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Model:
    """Fit the pruned tree to a table of sites, measured as `measure` describes.

    The table has the columns file and label, and may have patient, diagnosis, ducts,
    duct_threshold and pixel_size_um. `synthetic`, or a column of that name, marks the model as
    fitted to generated images.
    """
    (chosen,) = from_keywords(settings, Settings)
    count = thread_count(threads)
    entries = read_entries(table, ducts, channels, pixel_size_um)
    require_enough(table, len(entries))
    sites = measure_entries(entries, chosen, channels, white_level, count, progress)
    sound = sound_sites(table, entries, sites)
    tree = fit([entries[i] for i in sound], [sites[i] for i in sound])
    if tree.split is None:
        raise InputError(f"{table}: no parameter tells its malignant sites from its benign ones")
    coarsest_um = max(entries[i].pixel_size_um for i in sound)
    synthetic = synthetic or any(entry.synthetic for entry in entries)
    return Model(tree, chosen, coarsest_um, synthetic=synthetic)


def require_enough(table: object, count: int, which: str = "") -> None:
    if count < cart.LEAST_TO_SPLIT:
        raise InputError(f"{table}: a tree needs {cart.LEAST_TO_SPLIT} sites, not {count}{which}")


def sound_sites(table: object, entries: Sequence[Entry], sites: Sequence[Site]) -> list[int]:
    """The indices of those fit to learn from. The others are logged."""
    sound, left_out = [], Counter[str]()
    for index, (entry, site) in enumerate(zip(entries, sites, strict=True)):
        if flaws := [flaw for flaw in site.flaws if flaw not in _TISSUE_FLAWS]:
            _log.warning("%s", entry.file.row.error(f"not fitted to: {', '.join(flaws)}"))
            left_out[flaws[0]] += 1
        else:
            sound.append(index)
    causes = ", ".join(f"{count} {flaw}" for flaw, count in left_out.most_common())
    require_enough(table, len(sound), f" (left out: {causes})")
    if len({entries[i].file.label for i in sound}) < 2:
        raise InputError(f"{table}: the sites of only one label can be used (left out: {causes})")
    return sound


def fit(entries: Sequence[Entry], sites: Sequence[Site]) -> Node:
    """On the ductal parameters too, unless some site's ducts were not assessed."""
    has_gaps = any("ducts_not_assessed" in site.flaws for site in sites)
    names = list(NUCLEAR if has_gaps else PARAMETERS)
    inputs = np.array([[tree_input(site.values, name) for name in names] for site in sites])
    return cart.fit_tree(inputs, np.array([entry.is_malignant for entry in entries], bool), names)
