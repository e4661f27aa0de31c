"""A case, a result and a model in words."""

import math
from typing import TYPE_CHECKING

from fastmargin.dce.prepared import Prepared
from fastmargin.dce.result import Result
from fastmargin.dce.safeguards import doubt_of_case
from fastmargin.dce.settings import NETWORKS, Settings
from fastmargin.report import wording

if TYPE_CHECKING:
    from fastmargin.dce.model import Model

REASONS = {
    "no_enhancement": "Nothing enhances where and when the lesion should. Check the mask or the "
    "side and centre, the injection, and that the first phase, and no other, is before contrast.",
    "misplaced_region": "The region lies beside what enhances, does not stand out from its "
    "surroundings, or lies behind the breasts. Check the mask.",
    "no_baseline": "Part of the study darkens after the first phase, as if that had contrast "
    "already. Check that the phase before contrast was exported, and that the patient lay still.",
    "small_lesion": "No slice has more than 25 pixels of lesion, so the network has none to take.",
    "unequal_gain": "Most of the tissue is brighter or darker after contrast, as if the phases "
    "were scaled differently. Check the receiver's gain and the export.",
    "other_side": "The other breast enhances more in this slice. Check the side, or give a mask.",
    "unlike_training": "The spacing of the slices is unlike any that the model was trained on.",
}


def summarize(result: Result, name: str | None = None) -> str:
    """The label, its grounds and the timings, as lines for a terminal."""
    wording.require_kind(result, Result)
    said = statement(result, name or result.provenance.source or "study")
    return said.text(wording.run_line(result))


def statement(result: Result, name: str) -> wording.Statement:
    """Pure DCIS is still cancer, so it does not get benign's colour."""
    cautions = [wording.SYNTHETIC_MODEL] * result.provenance.synthetic
    cautions += [REASONS[result.reason]] if result.reason else []
    tone = "malignant" if result.label == "upgraded" else wording.tone_of(result.label)
    headline = wording.headline(result.label, result.reason)
    return wording.Statement(headline, name, cautions, _grounds(result), tone)


def _grounds(result: Result) -> list[str]:
    settings, lines = result.provenance.settings, []
    if not math.isnan(result.score):
        top, title = max(result.evidence, key=lambda e: e.score), NETWORKS[settings.network].title
        rule = "not to be relied on" if result.reason else f"upgraded above {settings.threshold:g}"
        lines.append(
            f"{title}: score {result.score:.3f} ({rule}). "
            f"Slice {top.slice} scores highest, at {top.score:.3f}."
        )
    if result.label == "pure":
        lines.append("A prediction of pure DCIS does not rule out invasion.")
    return lines + _describe(result.prepared)


def _describe(case: Prepared) -> list[str]:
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
    return "\n  ".join([wording.printable(name), *_describe(case), *doubt])


def summarize_training(model: "Model") -> str:
    training = model.training
    counts = " and ".join(f"{count} {label}" for label, count in training.cases.items())
    kind = "synthetic cases" if training.synthetic else "cases"
    lines = [
        f"Trained the {NETWORKS[model.settings.network].title} on {counts} {kind}.",
        f"{wording.kept_epoch(training.curves, 'loss', 'loss')}.",
    ]
    if training.left_out:
        lines.append(f"The safeguards left out {training.left_out} more.")
    return "\n  ".join(lines)
