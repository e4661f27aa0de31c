"""A training run and an evaluation in words."""

import math
from typing import TYPE_CHECKING

from fastmargin.duv.model import Model, Tuning
from fastmargin.learning.metrics import BinaryFigures

if TYPE_CHECKING:
    from fastmargin.duv.study.evaluation import Evaluation

FIGURES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
}
METHODS = {
    "fusion": "Fusion",
    "majority": "Majority vote",
    "mean": "Mean probability",
    "tuned": "Tuned",
    "whole_image": "Whole image",
}


def summarize_training(model: Model) -> str:
    made = model.training
    patches = {k: sum(slide.patches[k] for slide in made.slides) for k in ("benign", "malignant")}
    counted = " and ".join(f"{count:,} {label}" for label, count in patches.items())
    if made.ready_cut:
        source = f"ready cut, and taken to span {model.settings.patch_size} px of a slide"
    else:
        malignant = sum(slide.label == "malignant" for slide in made.slides)
        kind = "synthetic slides" if made.synthetic else "slides"
        source = f"from {len(made.slides) - malignant} benign and {malignant} malignant {kind}"
    lines = [f"Trained on {counted} patches, {source}."]
    if not made.ready_cut and not made.synthetic:
        bare = sum(slide.label == "malignant" and not slide.outlined for slide in made.slides)
        if bare:
            lines.append(f"Malignant slides without outlines, taught as all tumour: {bare}.")
    if made.tuning:
        lines.append(f"Tuned: {tuning_text(made.tuning)}. `evaluate --tune` gives fair figures.")
    if made.tuning and made.slides[0].patient is None:
        lines.append(
            "NO PATIENTS ARE NAMED: if one has several slides, that threshold is too high."
        )
    for name, each in made.agreement.items():
        use = "may use" if name in model.allowed_arithmetic else "will not use"
        lines.append(
            f"{name} kept fp32's label on {round(each.share * each.patches)} of {each.patches} "
            f"patches; precision auto {use} it."
        )
    return "\n  ".join(lines)


def tuning_text(tuning: Tuning) -> str:
    return (
        f"{tuning.rule} above {tuning.threshold:.3g}, which had sensitivity "
        f"{tuning.sensitivity:.2f} and specificity {tuning.specificity:.2f} where it was chosen"
    )


def summarize_evaluation(found: "Evaluation") -> str:
    table = [["", *FIGURES.values()]]
    table += [[name, *(figure(each, key) for key in FIGURES)] for name, each in rows(found).items()]
    lines = [design(found), *cautions(found), ""]
    lines += ["".join(cell.ljust(19) for cell in row).rstrip() for row in table]
    lines += ["", f"Labels by {METHODS[found.rule].lower()}, with the safeguards:"]
    for truth, counts in found.labels.items():
        said = ", ".join(f"{count} {label}" for label, count in counts.items())
        lines.append(f"  of {sum(counts.values())} {truth}: {said}")
    refused = [f"{count} {reason}" for reason, count in found.safeguards.items() if count]
    return "\n".join([*lines, f"  indeterminate: {', '.join(refused) or 'none'}"])


def design(found: "Evaluation") -> str:
    images = f"{len(found.slides):,} {'ready-cut patches' if found.ready_cut else 'slides'}"
    patients = "" if found.patients is None else f" of {found.patients:,} patients"
    return f"{found.folds}-fold cross-validation on {images}{patients}, with 95% intervals."


def cautions(found: "Evaluation") -> list[str]:
    lines = []
    if found.synthetic:
        lines.append("SYNTHETIC IMAGES: these figures say nothing of real tissue.")
    if found.patients is None:
        lines.append(
            "NO PATIENTS ARE NAMED: if one has several slides, these figures are too high."
        )
    if unscored := found.safeguards["no_tissue"]:
        lines.append(f"{unscored} with no valid patch have no score, and are not in the figures.")
    if not found.ready_cut and found.unoutlined:
        lines.append("Where a slide has no outlines, its patches are judged by the slide's label.")
    return lines


def rows(found: "Evaluation") -> dict[str, BinaryFigures]:
    slides = {} if found.ready_cut else {METHODS[k]: each for k, each in found.methods.items()}
    return slides | {"Patches": found.patches}


def figure(figures: BinaryFigures, name: str) -> str:
    value, (low, high) = getattr(figures, name), figures.intervals[name]
    return "unknown" if math.isnan(value) else f"{value:.2f} ({low:.2f}-{high:.2f})"
