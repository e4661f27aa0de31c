"""What a result says, in the same words on a terminal and a page."""

from typing import TYPE_CHECKING

from fastmargin.her2.explanation import ExplainedTile, Explanation
from fastmargin.her2.result import Result
from fastmargin.her2.settings import SCORES
from fastmargin.report import wording

if TYPE_CHECKING:
    from fastmargin.her2.model import Model


def summarize(result: Result | Explanation, name: str | None = None) -> str:
    """The score, its grounds, any explained tiles and the timings, as lines for a terminal."""
    scored, tiles = parts(result)
    lines = []
    for tile in tiles:
        lines += [tile_title(tile), *(f"  {line}" for line in tile_notes(tile))]
    said = statement(scored, name or scored.provenance.source or "image")
    return said.text(*lines, wording.run_line(scored))


def statement(result: Result, name: str) -> wording.Statement:
    tone: wording.Tone = "indeterminate" if result.reason else "neutral"
    return wording.Statement(_headline(result), name, _cautions(result), _grounds(result), tone)


def parts(found: Result | Explanation) -> tuple[Result, tuple[ExplainedTile, ...]]:
    wording.require_kind(found, Result, Explanation)
    return (found.result, found.tiles) if isinstance(found, Explanation) else (found, ())


def _headline(result: Result) -> str:
    if result.reason:
        return wording.headline(result.label, result.reason)
    return f"HER2 {result.label}, predicted from H&E" if result.classes == SCORES else result.label


def _grounds(result: Result) -> list[str]:
    if result.reason == "no_tissue":
        least = result.provenance.settings.min_tissue
        return [
            f"No tile is {least:.0%} tissue in the colours of H&E. This is not a negative result."
        ]
    area = "" if result.tissue_mm2 is None else f", with {result.tissue_mm2:.3g} mm² of tissue"
    return [
        f"Scored {result.scored.sum():,} of {result.scored.size:,} tiles{area}.",
        "Probability: " + ", ".join(f"{v:.2f} of {k}" for k, v in result.probabilities.items()),
        "Share of tissue: " + ", ".join(f"{percent(v)} is {k}" for k, v in result.shares.items()),
    ]


def _cautions(result: Result) -> list[str]:
    provenance, lines = result.provenance, []
    if provenance.synthetic:
        lines.append(wording.SYNTHETIC_MODEL)
    if not provenance.scale_known:
        lines.append(
            "The model's training images stated no pixel size. The score holds only if this image "
            "is at their magnification."
        )
    if provenance.has_unwritten_space:
        lines.append("Parts of the file were never written, and were not scored.")
    if result.reason == "mixed":
        share = sum(result.shares[name] for name in result.upper_classes)
        lines.append(
            f"This is not a negative result: it is mostly {result.most_probable}, but "
            f"{percent(share)} of the tissue is in tiles of {' or '.join(result.upper_classes)}; "
            f"their largest group has {result.upper_focus_tiles:,}."
        )
    if (usual := result.most_probable) is not None:
        counts = (
            (name, int((result.tile_classes == number).sum()))
            for number, name in enumerate(result.classes)
            if number > result.classes.index(usual)
        )
        if listed := ", ".join(f"{count:,} of {name}" for name, count in counts if count):
            lines.append(f"Tiles above {usual}: {listed}. See the map.")
    return lines


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def tile_title(tile: ExplainedTile) -> str:
    return f"Row {tile.row}, column {tile.col}: {tile.target} at {tile.probability:.2f}"


def tile_notes(tile: ExplainedTile) -> list[str]:
    lines = [f"The region covers {tile.region.mean():.0%} of the tile."]
    if tile.nuclei is not None:
        lines.append(
            f"It holds {tile.in_region.sum():,} of the tile's {len(tile.nuclei):,} nuclei."
        )
    if tile.flat_layers:
        lines.append(f"The map is flat, and shows nothing, at {', '.join(tile.flat_layers)}.")
    return lines


def summarize_training(model: "Model") -> str:
    training = model.training
    counts = ", ".join(f"{count:,} of {label}" for label, count in training.images.items())
    kind = "synthetic images" if training.synthetic else "images"
    whose = "" if training.patients is None else f" of {training.patients:,} patients"
    lines = [
        f"Trained on {training.tiles:,} tiles from {kind}{whose}: {counts}.",
        f"{wording.kept_epoch(training.curves, 'accuracy', 'accuracy')} on tiles.",
    ]
    if training.patients is None:
        lines.append(wording.NO_PATIENTS)
    if not training.scale_known:
        lines.append("No image states a pixel size, so the model cannot rescale what it scores.")
    return "\n  ".join(map(wording.printable, lines))
