"""Confocal results in words, for the terminal and the pages alike."""

import math
from collections import Counter
from collections.abc import Iterator

from fastmargin.confocal.measurement import Measurement, Site
from fastmargin.confocal.model import Model
from fastmargin.confocal.parameters import LUMEN_COUNT, PARAMETERS, STD_IND
from fastmargin.confocal.tree import Node, Split, tree_input
from fastmargin.confocal.verdict import Result, Verdict
from fastmargin.report import wording

PUBLISHED_LIMITS = (
    "The published tree is valid only for its paper's staining (proflavine) and optics "
    "(VivaScope 2500, 0.75 µm/px). Even there it found just 35 % of lobular carcinomas."
)
FLAWS = {
    "unknown_pixel_size": "the pixel size is unknown; give --pixel-size-um",
    "unwritten_space": "part of the file was never written; if it is whole, save it compressed",
    "blank": "nothing stands out from the noise",
    "partly_blank": "part of the field is empty or missing",
    "saturated": "too many pixels are at the detector's limit",
    "clipped_black": "most pixels are black, so faint nuclei and walls may have been cut off",
    "noisy": "the noise is too strong to tell nuclei from it",
    "false_nuclei": "many of the nuclei found are specks of noise; average more frames",
    "out_of_focus": "the image is blurred",
    "dim": "nuclei stand out by too few grey levels; for 16 bits, check --white-level",
    "inverted": "it shows dark spots on a bright ground, and nuclei must be bright",
    "too_few_nuclei": "there are too few nuclei for their statistics",
    "small_field": "it covers under half of a 750 µm field",
    "ducts_not_assessed": "ducts were not assessed",
    "ducts_uncertain": "a structure's lumens could not be counted; check its outline and threshold",
    "missed_nuclei": "most of the bright stain is in no nucleus or duct; nuclei may be confluent, "
    "or over --max-area",
    "coarse_pixels": "the pixels are much coarser than the model's",
}
_DUCT_MODES = {
    "auto": "found automatically, and checked by no one",
    "given": "as given",
    "skip": "not assessed",
}


def unpack(result: Result | Measurement) -> tuple[Measurement, Result | None]:
    wording.require_kind(result, Result, Measurement)
    return (result.measurement, result) if isinstance(result, Result) else (result, None)


def summarize(result: Result | Measurement, name: str | None = None) -> str:
    """The verdict, its grounds and the timings, as lines for a terminal."""
    measured, judged = unpack(result)
    said = statement(measured, judged, name or measured.image.source or "image")
    return said.text(wording.run_line(judged)) if judged else said.text()


def statement(measured: Measurement, judged: Result | None, name: str) -> wording.Statement:
    grounds = _grounds(measured, judged)
    if judged is None:
        return wording.Statement(headline(None), name, [], grounds)
    cautions = [PUBLISHED_LIMITS] * judged.model.published
    cautions += [wording.SYNTHETIC_MODEL] * judged.model.synthetic
    tone = wording.tone_of(judged.label)
    return wording.Statement(headline(judged), name, cautions, grounds, tone)


def headline(verdict: Verdict | None) -> str:
    return "MEASURED" if verdict is None else wording.headline(verdict.label, verdict.reason)


def summarize_training(model: Model) -> str:
    return "\n".join(_tree_lines(model.tree))


def _grounds(measured: Measurement, judged: Result | None) -> list[str]:
    sites, ducts = measured.sites, measured.ducts
    unresolved = sum(duct.doubt == "unresolved" for duct in ducts)
    counted = "" if measured.duct_mode == "skip" else f"{len(ducts) - unresolved:,}, "
    lines = [
        f"Nuclei: {len(measured.nuclei):,}. Ducts: {counted}{_DUCT_MODES[measured.duct_mode]}."
        + (f" Unresolved structures: {unresolved:,}." if unresolved else "")
    ]
    if len(sites) == 1:
        lines += _deciding_values(sites[0], judged)
    else:
        labels = Counter(verdict.label for verdict in judged.verdicts) if judged else Counter()
        tally = "".join(f", {count:,} {label}" for label, count in sorted(labels.items())[::-1])
        lines.append(f"{len(sites):,} fields{tally}.")
    for flaw, count in _flaw_counts(measured, judged).most_common():
        where = "" if len(sites) == 1 else f", in {count:,} of {len(sites):,} fields"
        lines.append(f"{flaw}{where}: {FLAWS[flaw]}.")
    return lines


def _flaw_counts(measured: Measurement, judged: Result | None) -> Counter[str]:
    """A blank field's other flaws follow from its being blank."""
    counts = Counter[str]()
    for index, site in enumerate(measured.sites):
        reason = judged.verdicts[index].reason if judged else None
        flaws = ["blank"] if "blank" in site.flaws else site.flaws
        counts.update(flaw for flaw in dict.fromkeys([*flaws, reason]) if flaw)
    return counts


def _deciding_values(site: Site, judged: Result | None) -> Iterator[str]:
    if judged is None:
        for name in ("density_per_mm2", STD_IND, LUMEN_COUNT):
            yield f"{PARAMETERS[name]}: {number(site.values[name])}"
        return
    for split in (node.split for node in judged.model.tree.nodes() if node.split):
        value = tree_input(site.values, split.parameter)
        side = "" if math.isnan(value) else f", {sides(split)[value >= split.cut]}"
        yield f"{PARAMETERS[split.parameter]}: {number(value)}{side}"


def sides(split: Split) -> tuple[str, str]:
    if split.parameter == LUMEN_COUNT:
        most = math.ceil(split.cut) - 1
        return f"at most {most}", f"more than {most}"
    return f"under {number(split.cut)}", f"{number(split.cut)} or more"


def _tree_lines(node: Node) -> list[str]:
    if node.split is None:
        return [f"{node.label} ({node.benign} benign and {node.malignant} malignant sites)"]
    lines = []
    for side, child in zip(sides(node.split), (node.split.below, node.split.above), strict=True):
        lines.append(f"{PARAMETERS[node.split.parameter]}, {side}:")
        lines += [f"  {line}" for line in _tree_lines(child)]
    return lines


def number(value: float) -> str:
    return "not measured" if math.isnan(value) else wording.significant(value, 4)
