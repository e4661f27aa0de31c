"""Text, pictures, pages and tables from confocal results, evaluations and sweeps."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
