"""Giving memory back to the system."""

import gc

from fastmargin import _core


def return_freed_memory() -> None:
    gc.collect()  # a traced network refers to itself
    _core.return_freed_memory()
