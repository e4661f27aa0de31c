"""A case, a result and a model in words."""

import math

from fastmargin.dce.model import Model
from fastmargin.dce.prepared import Prepared
from fastmargin.dce.result import Result
from fastmargin.dce.safeguards import doubt_of_case
from fastmargin.dce.settings import NETWORKS, Settings
from fastmargin.report.wording import printable

REASONS = {
    "no_enhancement": "Nothing enhances where and when the lesion should. Check the mask or the "
    "side and centre, the injection, and that the first phase, and no other, is before contrast.",
    "misplaced_region": "The region does not stand out from its surroundings, or lies behind the "
    "breasts. Check the mask.",
    "small_lesion": "No slice has more than 25 pixels of lesion, so the network has none to take.",
    "unequal_gain": "Most of the tissue is brighter or darker after contrast, as if the phases "
    "were scaled differently. Check the receiver's gain and the export.",
    "other_side": "The other breast enhances more in this slice. Check the side, or give a mask.",
    "unlike_training": "The spacing of the slices is unlike any that the model was trained on.",
}


def summarize(result: Result, name: str | None = None) -> str:
    """The label, its grounds and the timings, as lines for a terminal."""
    made, spent = result.provenance, result.timings
    times = (
        f"Read and prepared in {spent.prepare_s:.2f} s; network {spent.network_s:.2f} s "
        f"({made.device}, {made.engine}, {made.precision})."
    )
    title = f"{printable(name or made.source or 'study')}: {headline(result)}"
    return "\n  ".join([title, *cautions(result), *grounds(result), times])


def headline(result: Result) -> str:
    return result.label.upper() + (f" ({result.reason})" if result.reason else "")


def cautions(result: Result) -> list[str]:
    synthetic = (
        "SYNTHETIC MODEL: it was trained on generated studies, and says nothing of patients."
    )
    lines = [synthetic] if result.provenance.synthetic else []
    return [*lines, REASONS[result.reason]] if result.reason else lines


def grounds(result: Result) -> list[str]:
    settings, lines = result.provenance.settings, []
    if not math.isnan(result.score):
        top, title = max(result.evidence, key=lambda e: e.score), NETWORKS[settings.network].title
        rule = "not to be relied on" if result.reason else f"upgraded above {settings.threshold:g}"
        lines.append(
            f"{title}: score {result.score:.3f} ({rule}). "
            f"Slice {top.slice} scores highest, at {top.score:.3f}."
        )
    return lines + describe(result.prepared)


def describe(case: Prepared) -> list[str]:
    facts = case.facts
    lines = [
        f"{facts.side.capitalize()} breast, centred on slice {facts.centre_slice} of "
        f"{facts.shape[0]} from the feet (S {facts.centre_mm:.1f} mm)."
    ]
    if lesion := facts.lesion:
        rises = ", ".join(f"{rise:+.0%}" for rise in lesion.enhancement)
        height, width = lesion.region_mm
        lines.append(
            f"Lesion of {lesion.volume_ml:.2f} ml in a region of {width:.0f} × {height:.0f} mm; "
            f"enhancement {rises}."
        )
    return lines


def summarize_prepared(case: Prepared, name: str) -> str:
    reason = doubt_of_case(case, Settings())
    doubt = [f"DOUBTFUL ({reason}): {REASONS[reason]}"] if reason else []
    return "\n  ".join([printable(name), *describe(case), *doubt])


def summarize_training(model: Model) -> str:
    training, curves = model.training, model.training.curves
    counts = " and ".join(f"{count} {label}" for label, count in training.cases.items())
    kind = "synthetic cases" if training.synthetic else "cases"
    lines = [
        f"Trained the {NETWORKS[model.settings.network].title} on {counts} {kind}.",
        f"Kept epoch {curves.best_epoch + 1} of {curves.epochs}, with a validation loss of "
        f"{curves.validation['loss'][curves.best_epoch]:.3f}.",
    ]
    if training.left_out:
        lines.append(f"The safeguards left out {training.left_out} more.")
    return "\n  ".join(lines)
