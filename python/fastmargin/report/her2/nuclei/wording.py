"""Nuclei, and their agreement with drawn ones, in words."""

from fastmargin.her2.nuclei.matching import MIN_IOU, Matches
from fastmargin.her2.nuclei.result import Nuclei
from fastmargin.report import wording

_UNITS = {"um": "µm", "um2": "µm²", "px": "px", "px2": "px²"}
_NO_SCALE = "The pixel size is not known, so sizes are in pixels. Give it with --pixel-size-um."


def summarize(result: Nuclei, name: str | None = None) -> str:
    """The count, the sizes and the timings, as lines for a terminal."""
    wording.require_kind(result, Nuclei)
    said = statement(result, name or result.provenance.source or "image")
    return said.text(wording.run_line(result))


def statement(nuclei: Nuclei, name: str) -> wording.Statement:
    summary, unit = nuclei.summary(), "um" if nuclei.pixel_size_um else "px"
    text = f"Nuclei cover {summary['area_fraction']:.1%} of the image"
    if (density := summary["density_per_mm2"]) is not None:
        text += f", at {density:,.0f} per mm²"
    if diameters := summary["quartiles"][f"diameter_{unit}"]:
        text += f", median diameter {diameters[1]:.1f} {_UNITS[unit]}"
    headline = f"{len(nuclei):,} {'nucleus' if len(nuclei) == 1 else 'nuclei'}"
    return wording.Statement(headline, name, [_NO_SCALE] * (unit == "px"), [f"{text}."])


def summarize_evaluation(found: Matches) -> str:
    return (
        f"F1 {found.f1:.3f} at IoU {MIN_IOU} (precision {found.precision:.3f}, recall "
        f"{found.recall:.3f}): {found.matched:,} matched of {found.drawn:,} drawn and "
        f"{found.found:,} found, in {found.images} image{'s' * (found.images != 1)}"
    )


def column_title(column: str) -> str:
    name, _, unit = column.rpartition("_")
    return (f"{name.replace('_', ' ')} ({_UNITS[unit]})" if name else column).capitalize()
