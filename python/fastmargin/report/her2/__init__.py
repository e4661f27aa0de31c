"""Text, pictures and pages from HER2 scores, their explanations and evaluations."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
