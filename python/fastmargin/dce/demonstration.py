"""The whole pipeline on synthetic studies, scaled down to run quickly on a small CPU."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastmargin.dce import synthetic
from fastmargin.dce.cohort import read_cases
from fastmargin.dce.evaluation import Evaluation, evaluate
from fastmargin.dce.predictor import predict
from fastmargin.dce.result import Result
from fastmargin.engines.plan import choose

REDUCED: dict[str, Any] = {
    "width": 8,
    "slices": 4,
    "region_px": 32,
    "quarter_px": 64,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "epochs": 25,
    "detector_learning_rate": 1e-3,
    "detector_epochs": 8,
}
_PATIENTS, _TESTED = 112, 32


@dataclass(frozen=True)
class Demo:
    table: Path
    evaluation: Evaluation
    models: dict[str, Path]
    results: tuple[Result, ...]  # of three unseen studies, one by each model


def demo(
    folder: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
) -> Demo:
    """Write a cohort, then train, test and save all three models. Each file is named synthetic*."""
    plan = choose(device, engine, precision)
    table = synthetic.write_cohort(folder, _PATIENTS, _TESTED)
    evaluation = evaluate(
        table,
        cache=False,
        device=str(plan.device),
        precision="fp32",  # networks this narrow gain nothing from bf16
        threads=threads,
        progress=progress,
        **REDUCED,
    )
    models, results, unseen = {}, [], read_cases(table)[-_TESTED:]
    for (name, found), entry in zip(evaluation.networks.items(), unseen, strict=False):
        assert found.model is not None  # the table has its own split
        models[name] = Path(folder, f"synthetic-{name}.fmm")
        found.model.save(models[name])
        compute: dict[str, Any] = {"device": device, "precision": precision, "engine": engine}
        results.append(predict(entry.case, models[name], threads=threads, **compute))
    return Demo(table, evaluation, models, tuple(results))
