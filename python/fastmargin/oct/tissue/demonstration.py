"""The whole pipeline on synthetic specimens, scaled down to run quickly on a small CPU."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin.engines.plan import choose
from fastmargin.oct.tissue import labelling, synthetic
from fastmargin.oct.tissue.classifier import Classifier
from fastmargin.oct.tissue.model import Model
from fastmargin.oct.tissue.result import Result
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.oct.tissue.sub_images import lay_grid
from fastmargin.oct.tissue.training import train

_TRAINING: dict[str, Any] = {"input_px": 96, "epochs": 10, "batch_size": 32}
_PATIENTS = 6


@dataclass(frozen=True)
class Demo:
    table: Path
    model: Model
    model_path: Path
    results: tuple[Result, ...]  # of unseen specimens: one with a tumour, and one without
    agreement: tuple[int, int]  # of their classified sub-images, those of the class drawn, and all


def demo(
    folder: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
) -> Demo:
    """Write a cohort, train on it, and classify two more. Every file is named synthetic*."""
    plan = choose(device, engine, precision)
    table = synthetic.write_cohort(folder, _PATIENTS)
    model = train(
        table,
        device=str(plan.device),
        precision="fp32" if precision == "fp32" else "auto",
        threads=threads,
        progress=progress,
        **synthetic.READING,
        **_TRAINING,
    )
    model_path = Path(folder, "synthetic.fmm")
    model.save(model_path)

    results, agreed = [], []
    with Classifier(model_path, device, precision, engine, threads) as classifier:
        for seed, name in enumerate(("tumour", "no-tumour"), _PATIENTS + 1):
            path = Path(folder, f"synthetic-unseen-{name}.npy")
            volume, mask = synthetic.synthetic_specimen(tumour=name == "tumour", seed=seed)
            outlines = synthetic.write_specimen(path, volume, mask)
            results.append(classifier.classify(path, progress=False, **synthetic.READING))

            grid = lay_grid(mask.shape, synthetic.VOXEL_UM, model.settings)
            drawn = labelling.largest_class(labelling.open_outlines(outlines, grid), grid, mask > 0)
            found = results[-1].sub_images.label.ravel()
            agreed += list((found == np.array(labelling.LABELS)[drawn])[np.isin(found, CLASSES)])
    return Demo(table, model, model_path, tuple(results), (int(sum(agreed)), len(agreed)))
