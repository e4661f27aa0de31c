"""Text, pictures, pages and tables from results.

The modules here are the frame that all pipelines share. Each pipeline's package has `wording.py`
(`summarize`), `files.py` (`write_report`) and `evaluation.py` (`write_evaluation`), and its pages
are in the folder of its name under `templates`. The functions named here are DUV's.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
