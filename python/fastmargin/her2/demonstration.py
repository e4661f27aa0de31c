"""The whole pipeline on synthetic images, scaled down to run quickly on a small CPU."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastmargin.engines.plan import choose
from fastmargin.her2 import synthetic
from fastmargin.her2.explanation import Explanation, explain
from fastmargin.her2.model import Model
from fastmargin.her2.training import train

_TRAINING: dict[str, Any] = {
    "network": "resnet18.a1_in1k",
    "input_px": 128,
    "epochs": 8,
    "learning_rate": 3e-4,
}
_PATIENTS, _IMAGES_EACH = 5, 5


@dataclass(frozen=True)
class Demo:
    table: Path
    model: Model
    model_path: Path
    explanation: Explanation  # of an unseen slide, with its result
    agreement: tuple[int, int]  # of its tiles with tissue, those given the score drawn, and all


def demo(
    folder: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
) -> Demo:
    """Write a cohort, train on it, and score and explain a slide. Files are named synthetic*."""
    plan = choose(device, engine, precision)
    table = synthetic.write_cohort(folder, _PATIENTS, _IMAGES_EACH)
    model = train(
        table,
        device=str(plan.device),
        precision="fp32" if precision == "fp32" else "auto",
        threads=threads,
        progress=progress,
        **_TRAINING,
    )
    model_path, slide = Path(folder, "synthetic.fmm"), Path(folder, "synthetic-slide.png")
    model.save(model_path)
    synthetic.write_image(slide, synthetic.synthetic_slide())
    found = explain(
        slide, model_path, device=device, precision=precision, engine=engine, threads=threads
    )
    pairs = zip("".join(synthetic.SLIDE), found.result.tile_classes.flat, strict=True)
    agreed = [drawn == str(given) for drawn, given in pairs if drawn != "."]
    return Demo(table, model, model_path, found, (sum(agreed), len(agreed)))
