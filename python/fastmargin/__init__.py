"""Margin assessment of breast specimens. Research software, not a medical device."""

import logging

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so this imports no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.1.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())
