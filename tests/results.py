"""Results made from drawn maps, with no network."""

import dataclasses

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fastmargin import ops
from fastmargin.duv.result import Provenance
from fastmargin.duv.settings import Settings
from fastmargin.duv.verdict import Evidence, decide

PROBABILITY = {"M": 0.9, "b": 0.1, "h": 0.5, ".": np.nan, "~": np.nan}
FOREGROUND = {"M": 1, "b": 1, "h": 1, ".": 0, "~": 0.7}


def evidence_of(drawing, patch_size=400, **changes):
    """A word a row: M malignant, b benign, h exactly half, ~ too little tissue, . background."""
    cells = np.array([list(row) for row in drawing.split()])
    probability = np.vectorize(PROBABILITY.get)(cells).astype(np.float32)
    evidence = Evidence(
        grid=ops.Grid.of_patches(tuple(patch_size * n for n in cells.shape), patch_size),
        patch_size=patch_size,
        pixel_size_um=None,
        foreground=(np.vectorize(FOREGROUND.get, [float])(cells) * patch_size**2).astype(int),
        valid=~np.isnan(probability),
        probability=probability,
        heat=np.ones((7, 7), np.float32),
        contrast=30,
        likeness=None,
        has_unwritten_space=False,
    )
    return dataclasses.replace(evidence, **changes)


def result_of(drawing, settings=None, source=None, synthetic=False, **changes):
    provenance = Provenance(
        source=source,
        model="0" * 64,
        synthetic=synthetic,
        settings=settings or Settings(),
        feature_sha256="1" * 64,
        importance_sha256="2" * 64,
        device="cpu",
        engine="onednn",
        precision="fp32",
        isa="baseline",
        threads=2,
        versions={"fastmargin": "0"},
    )
    return decide(evidence_of(drawing, **changes), provenance)


def assert_same(found, expected):
    """Exactly on the CPU. On a GPU, cuDNN's rounding depends on the size of the batch."""
    exact = expected.provenance.device == "cpu"
    assert (found.label, found.reason, found.coverage) == (
        expected.label,
        expected.reason,
        expected.coverage,
    )
    for name in ("row", "col", "x", "y", "importance"):
        assert_array_equal(getattr(found.patches, name), getattr(expected.patches, name))
    assert_allclose(
        found.patches.probability, expected.patches.probability, 0, 0 if exact else 0.05
    )
