"""Text, pictures, pages and tables from an image's nuclei."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_new = __getattr__  # BRIDGE
_OLD = {"agreement": "summarize_evaluation", "summarize_nuclei": "summarize"}  # BRIDGE
__getattr__ = lambda name: _new(_OLD.get(name, name))  # noqa: E731  # BRIDGE
write_nuclei_report = lambda *a, threads=0, **k: _new("write_report")(*a, **k)  # noqa: E731  # BRIDGE
