"""Confocal results in words, for the terminal and the pages alike."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastmargin.confocal.measurement import Measurement, Site
from fastmargin.confocal.model import Model
from fastmargin.confocal.parameters import LUMEN_COUNT, PARAMETERS, STD_IND
from fastmargin.confocal.tree import Node, Split, tree_input
from fastmargin.confocal.verdict import Result, Verdict
from fastmargin.errors import InputError
from fastmargin.report.wording import printable

if TYPE_CHECKING:  # they import scikit-learn, which classifying does not need
    from fastmargin.confocal.evaluation import Evaluation
    from fastmargin.confocal.tuning import Tuning
    from fastmargin.learning.metrics import BinaryFigures

PUBLISHED_LIMITS = (
    "The published tree is valid only for its paper's staining (proflavine) and optics "
    "(VivaScope 2500, 0.75 µm/px). Even there it found just 35 % of lobular carcinomas."
)
SYNTHETIC = "SYNTHETIC: fitted to generated images, it says nothing of real tissue."
FLAWS = {
    "unknown_pixel_size": "the pixel size is unknown; give --pixel-size-um",
    "unwritten_space": "part of the file was never written; if it is whole, save it compressed",
    "blank": "nothing stands out from the noise",
    "partly_blank": "part of the field is empty or missing",
    "saturated": "too many pixels are at the detector's limit",
    "clipped_black": "most pixels are black, so faint nuclei and walls may have been cut off",
    "noisy": "the noise is too strong to tell nuclei from it",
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
METHODS = {
    "published": "Published tree",
    "cut_by_site": "StdIND cut, by site",
    "cut_by_patient": "StdIND cut, by patient",
    "tree_by_patient": "Fitted tree, by patient",
    "tree_by_site": "Fitted tree, by site",
}
FIGURES = ("accuracy", "sensitivity", "specificity", "auc")
_DUCT_MODES = {
    "auto": "found automatically, and checked by no one",
    "given": "as given",
    "skip": "not assessed",
}


def unpack(result: Result | Measurement) -> tuple[Measurement, Result | None]:
    if isinstance(result, Result):
        return result.measurement, result
    if isinstance(result, Measurement):
        return result, None
    raise InputError(f"expected a confocal Result or Measurement, not {type(result).__name__}")


def summarize(result: Result | Measurement, name: str | None = None) -> str:
    measured, judged = unpack(result)
    title = printable(name or measured.image.source or "image")
    lines = [*grounds(measured, judged), *(cautions(judged.model) if judged else ())]
    return "\n  ".join([f"{title}: {headline(judged)}", *lines])


def headline(verdict: Verdict | None) -> str:
    if verdict is None:
        return "MEASURED"
    return verdict.label.upper() + (f" ({verdict.reason})" if verdict.reason else "")


def cautions(model: Model) -> list[str]:
    return [PUBLISHED_LIMITS] * model.published + [SYNTHETIC] * model.synthetic


def grounds(measured: Measurement, judged: Result | None) -> list[str]:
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


def tree_lines(node: Node) -> list[str]:
    if node.split is None:
        return [f"{node.label} ({node.benign} benign and {node.malignant} malignant sites)"]
    lines = []
    for side, child in zip(sides(node.split), (node.split.below, node.split.above), strict=True):
        lines.append(f"{PARAMETERS[node.split.parameter]}, {side}:")
        lines += [f"  {line}" for line in tree_lines(child)]
    return lines


def figure_rows(evaluation: "Evaluation") -> Iterator[tuple[str, "BinaryFigures"]]:
    for name, method in evaluation.methods.items():
        yield METHODS[name], method.figures
        if method.tree_alone is not method.figures:
            yield "  with flaws ignored", method.tree_alone


def evaluation_lines(evaluation: "Evaluation") -> list[str]:
    lines = [f"{'':24}" + "".join(f"{name:>13}" for name in FIGURES)]
    for title, figures in figure_rows(evaluation):
        lines.append(f"{title:24}" + "".join(f"{getattr(figures, key):13.2f}" for key in FIGURES))
    lines += [*evaluation_notes(evaluation), PUBLISHED_LIMITS]
    return lines + [SYNTHETIC] * evaluation.synthetic


def evaluation_notes(evaluation: "Evaluation") -> list[str]:
    flaws = Counter(site.flaws[0] for site in evaluation.sites if site.flaws)
    flawed = "".join(f", {count:,} with {flaw}" for flaw, count in flaws.most_common())
    notes = [
        f"{len(evaluation.sites):,} sites{flawed}. An indeterminate one counts as wrong.",
        "By site, a patient's other sites stay in the training set, which flatters the figures.",
    ]
    if "cut_by_patient" not in evaluation.methods:
        notes.append("The table names no patients, so nothing was validated by patient.")
    return notes


def tuning_lines(tuning: "Tuning") -> list[str]:
    lines = [f"{'area fraction at':24}{'benign':>10}{'malignant':>11}{'difference':>12}"]
    best = tuning.best
    for trial in tuning.trials:
        figures = f"{trial.benign:10.4f}{trial.malignant:11.4f}{trial.difference:12.4f}"
        mark = "  greatest" if best[trial.setting] == trial.value else ""
        lines.append(f"{f'{trial.setting} {trial.value:g}':24}{figures}{mark}")
    return [*lines, tuning_advice(tuning)]


def tuning_advice(tuning: "Tuning") -> str:
    options = " ".join(f"--{key.replace('_', '-')} {value:g}" for key, value in tuning.best.items())
    return f"If the overlays show nuclei at these values, train with: {options}"


def number(value: float) -> str:
    if math.isnan(value):
        return "not measured"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
