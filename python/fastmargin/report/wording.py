"""A result in words. Every output that people read takes its sentences from here."""

import dataclasses
import math

from fastmargin.duv.result import Focus, Result
from fastmargin.errors import InputError

NOTICE = "For research use only. Not a medical device."
_FOCI_LISTED = 5


def summarize(result: Result, name: str | None = None) -> str:
    """The verdict, its grounds, the foci and the timings, as lines for a terminal."""
    require_result(result)
    foci = [
        f"  {number}. {focus_size(focus)} {focus_place(focus)}"
        for number, focus in enumerate(result.foci[:_FOCI_LISTED], 1)
    ]
    if len(result.foci) > _FOCI_LISTED:
        foci.append(f"  and {len(result.foci) - _FOCI_LISTED} more")
    heading = "Malignant foci, the largest first:" if foci else foci_line(result)
    lines = [*cautions(result), *grounds(result), heading, *foci, _times(result)]
    title = printable(name or result.provenance.source or "image")
    return "\n  ".join([f"{title}: {headline(result)}", *lines])


def require_result(result: object) -> None:
    if not isinstance(result, Result):
        raise InputError(f"expected a Result, not {type(result).__name__}")


def headline(result: Result) -> str:
    return result.label.upper() + (f" ({result.reason})" if result.reason else "")


def grounds(result: Result) -> list[str]:
    settings, patches = result.provenance.settings, result.patches
    if result.reason == "no_tissue":
        return ["No cell holds enough tissue to classify."]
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


def cautions(result: Result) -> list[str]:
    lines = []
    if result.provenance.synthetic:
        lines.append(
            "SYNTHETIC MODEL: trained on generated images, it says nothing of real tissue."
        )
    if (
        result.importance_flat
        and len(result.patches)
        and result.provenance.settings.rule == "fusion"
    ):
        lines.append("The importance map was flat, so every patch counts.")
    return lines


def foci_line(result: Result) -> str:
    if not result.foci:
        return "No malignant foci." if len(result.patches) else "No foci could be sought."
    count = _count(len(result.foci), "malignant focus")
    return (
        f"{count}{', the largest' if len(result.foci) > 1 else ''} of {focus_size(result.foci[0])}."
    )


def focus_size(focus: Focus) -> str:
    area = "" if focus.area_mm2 is None else f" ({_three_figures(focus.area_mm2)} mm²)"
    return _count(focus.size, "patch") + area


def focus_place(focus: Focus) -> str:
    return f"at x {focus.x}-{focus.x + focus.width}, y {focus.y}-{focus.y + focus.height}"


def printable(text: str) -> str:
    """With control characters and undecodable bytes spelt out, so that a name stays a name."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _times(result: Result) -> str:
    seconds = dataclasses.asdict(result.timings)
    total, made = seconds.pop("total_s"), result.provenance
    stages = ", ".join(
        f"{name[:-2]} {_three_figures(1000 * s)}" for name, s in seconds.items() if s
    )
    again = f", {_count(result.rechecked, 'patch')} again in fp32" if result.rechecked else ""
    return (
        f"{_three_figures(1000 * total)} ms on {made.device}, {made.engine}, {made.precision}"
        f"{again} (stages overlap: {stages})"
    )


def _three_figures(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _count(number: int, noun: str) -> str:
    plural = noun[:-2] + "i" if noun.endswith("focus") else noun + "es"
    return f"{number} {noun if number == 1 else plural}"
