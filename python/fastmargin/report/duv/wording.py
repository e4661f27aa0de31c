"""A result and a model in words. Every output that people read takes its sentences from here."""

import math

from fastmargin.duv.model import Model, Tuning
from fastmargin.duv.result import Focus, Result
from fastmargin.learning.network_model import LEAST_AGREEMENT, LEAST_COMPARED
from fastmargin.report import wording
from fastmargin.report.wording import Statement

_FOCI_LISTED = 5


def summarize(result: Result, name: str | None = None) -> str:
    """The verdict, its grounds, the foci and the timings, as lines for a terminal."""
    wording.require_kind(result, Result)
    foci = [
        f"  {number}. {focus_size(focus)} {focus_place(focus)}"
        for number, focus in enumerate(result.foci[:_FOCI_LISTED], 1)
    ]
    if len(result.foci) > _FOCI_LISTED:
        foci.append(f"  and {len(result.foci) - _FOCI_LISTED} more")
    heading = "Malignant foci, the largest first:" if foci else foci_line(result)
    said = statement(result, name or result.provenance.source or "image")
    return said.text(heading, *foci, wording.run_line(result))


def statement(result: Result, name: str) -> Statement:
    headline, tone = wording.headline(result.label, result.reason), wording.tone_of(result.label)
    return Statement(headline, name, _cautions(result), _grounds(result), tone)


def _grounds(result: Result) -> list[str]:
    settings, patches = result.provenance.settings, result.patches
    if result.reason == "no_tissue":
        rows, cols = result.grid_shape
        return [
            f"No cell of the {cols} × {rows} grid is {settings.min_foreground:.0%} tissue.",
            "If the specimen is in view, check the exposure, and give the pixel size.",
        ]
    if result.reason == "blank":
        return ["The image is one even shade, as when the lamp is off or the field is empty."]
    score = score_text(result)
    side = "above" if result.score > result.threshold else "not above"
    every = _count(len(patches), "patch")
    fused = (patches.malignant & patches.important).sum()
    counted = {
        "fusion": f"{fused} of {every} malignant and important",
        "majority": f"{patches.malignant.sum()} of {every} malignant",
        "mean": f"the mean probability of {every}",
    }
    lines = [
        f"Score {score} ({counted[settings.rule]}), {side} the threshold {result.threshold:g}."
    ]
    if result.reason == "unlike_training" and result.likeness:
        subject = "The slide is"
        if result.likeness.distance <= 1:
            subject = f"Part of it ({len(result.likeness.unlike_patches)} of {every}) is"
        lines[:0] = [
            f"{subject} unlike the training slides, most of all in {result.likeness.measure}.",
            "Check its stain, colour order, focus and exposure. What follows cannot be trusted.",
        ]
    covered = f"{math.floor(100 * result.coverage)}% of the tissue lies in classified patches"
    if result.reason == "low_coverage":
        lines.append(f"Only {covered}; benign needs {100 * settings.min_coverage:g}%.")
    else:
        lines.append(f"{covered}.")
    if result.reason == "unwritten_space":
        lines.append("Part of the file was never written. If it is whole, save it compressed.")
    if result.reason == "focus":
        large = result.foci[0].size >= settings.focus_patches
        size = f"{_count(settings.focus_patches, 'patch')} or more" if large else "most patches"
        lines.append(f"A focus of {size} rules out benign.")
    return lines


def score_text(result: Result) -> str:
    """With as many decimals as show which side of the threshold it is on."""
    digits = 2
    while (round(result.score, digits) > result.threshold) != (result.score > result.threshold):
        digits += 1
    return f"{result.score:.{digits}f}"


def _cautions(result: Result) -> list[str]:
    lines = [wording.SYNTHETIC_MODEL] * result.provenance.synthetic
    if (
        result.importance_flat
        and len(result.patches)
        and result.provenance.settings.rule == "fusion"
    ):
        lines.append("The importance map was flat, so every patch counts.")
    return lines


def foci_line(result: Result) -> str:
    if not len(result.patches):
        return "No foci could be sought."
    if not result.foci:
        return "Not cleared, though no focus was found." if result.reason else "No malignant foci."
    count = _count(len(result.foci), "malignant focus")
    return (
        f"{count}{', the largest' if len(result.foci) > 1 else ''} of {focus_size(result.foci[0])}."
    )


def focus_size(focus: Focus) -> str:
    area = "" if focus.area_mm2 is None else f" ({wording.significant(focus.area_mm2)} mm²)"
    return _count(focus.size, "patch") + area


def focus_place(focus: Focus) -> str:
    return f"at x {focus.x}-{focus.x + focus.width}, y {focus.y}-{focus.y + focus.height}"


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
        use = "may use it"
        if name not in model.allowed_arithmetic:
            use = f"will not use it, which takes {LEAST_AGREEMENT:.0%} of {LEAST_COMPARED} or more"
        lines.append(
            f"{name} kept fp32's label on {round(each.share * each.patches)} of {each.patches} "
            f"patches; precision auto {use}."
        )
    return "\n  ".join(lines)


def tuning_text(tuning: Tuning) -> str:
    return (
        f"{tuning.rule} above {tuning.threshold:.3g}, which had sensitivity "
        f"{tuning.sensitivity:.2f} and specificity {tuning.specificity:.2f} where it was chosen"
    )


def _count(number: int, noun: str) -> str:
    plural = noun[:-2] + "i" if noun.endswith("focus") else noun + "es"
    return f"{number} {noun if number == 1 else plural}"
