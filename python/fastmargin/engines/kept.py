"""Networks kept on disk as they were rewritten.

A later start then imports no architecture, and neither traces nor quantises one.
"""

import functools
import hashlib
import importlib.metadata
import logging
import threading
from collections.abc import Callable
from pathlib import Path

from fastmargin.engines import form_data
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.plan import LOW_PRECISIONS, Plan
from fastmargin.engines.reference import Reference
from fastmargin.engines.rewriting import Form, rewrite
from fastmargin.io.cache import ArrayCache, cache_home, key_of

logger = logging.getLogger(__name__)

MAX_BYTES = 2 * 2**30  # about a dozen models


class KeptNetwork:
    """Makes its reference only if the cache lacks a form. Safe from several threads.

    `identity` holds plain values that name the architecture, the weights and the input. With
    None, nothing is kept.
    """

    def __init__(self, identity: object, make: Callable[[], Reference]) -> None:
        self._identity, self._make, self._lock = identity, functools.cache(make), threading.Lock()
        self._cache = ArrayCache(cache_home() / "networks", MAX_BYTES)

    def reference(self) -> Reference:
        with self._lock:
            return self._make()

    def form(self, plan: Plan, calibration: Calibration | None) -> Form:
        if self._identity is None or plan.engine != "onednn":
            return rewrite(self.reference(), plan, calibration)
        # fp32 and bf16 share a form: an engine converts it.
        coding = (plan.precision, calibration) if plan.precision in LOW_PRECISIONS else None
        key = key_of(self._identity, coding, _code())
        if arrays := self._cache.get(key):
            return form_data.of_arrays(arrays)
        form = rewrite(self.reference(), plan, calibration)
        if form.engine != plan.engine:
            return form
        try:
            self._cache.put(key, form_data.to_arrays(form))
            self._cache.trim([key])
        except form_data.UnwritableError as error:
            logger.debug("%s is not kept, since it holds %.200s", form.name, error)
        return form


@functools.cache
def _code() -> list[str]:
    """What else shapes a form. Our version would not tell one commit from the next."""
    sources = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        sources.update(path.read_bytes())
    versions = map(importlib.metadata.version, ("fastmargin", "torch", "timm"))
    return [sources.hexdigest(), *versions]
