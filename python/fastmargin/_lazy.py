"""Names that load on first use, so that importing a package does not import torch."""

import importlib
import sys
from collections.abc import Callable


def lazy_names(
    package: str, **homes: str | None
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    `homes` gives the submodule that defines each name, or None where the name is a submodule.
    """

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module

    return get, lambda: sorted({*vars(sys.modules[package]), *homes})
