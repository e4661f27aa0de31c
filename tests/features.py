import numpy as np

import fastmargin as fm
from fastmargin.duv import pipeline
from fastmargin.duv.backends.base import Job
from fastmargin.duv.timing import Stopwatch


def features_of(image, backend, settings, orientations=1, loose=None, **options):
    """The ids, in order, and the features that the pipeline sends to its sink; and its survey."""
    rows = []

    def keep(ids, features):
        rows.extend(zip(ids.tolist(), features.copy(), strict=True))

    with fm.open_slide(image, **options) as slide:
        job = Job(
            *pipeline.lay_grid(slide, settings), settings, keep, Stopwatch(), loosely_decoded=loose
        )
        found = pipeline.survey(slide, backend, job, orientations=orientations)
    rows.sort(key=lambda row: row[0])
    return [row[0] for row in rows], np.array([row[1] for row in rows]), found
