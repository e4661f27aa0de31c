"""HER2 scores from H&E images, their Grad-CAM maps, and nuclei."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
