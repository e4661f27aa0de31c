"""What a model says of one case."""

from dataclasses import dataclass, field
from typing import Any

from fastmargin.dce.prepared import Prepared
from fastmargin.dce.settings import Settings
from fastmargin.io.plain import document
from fastmargin.learning.provenance import NetworkProvenance


@dataclass(frozen=True)
class Evidence:
    """Of one slice. In a recurrent network, it also bears the marks of the slices before it."""

    slice: int  # from 1, at the feet
    score: float
    box: tuple[float, ...] | None  # the detector's: centre x, y, width, height in the quarter


@dataclass(frozen=True)
class Provenance(NetworkProvenance):
    lesion: str | None  # how the caller located it
    synthetic: bool  # it was trained on generated studies
    settings: Settings


@dataclass(frozen=True)
class Timings:
    prepare_s: float  # with reading
    network_s: float
    total_s: float


@dataclass(frozen=True)
class Result:
    label: str  # pure, upgraded or indeterminate
    reason: str | None  # why it is indeterminate
    score: float  # the probability of an upgrade; NaN where the network has no slice to take
    evidence: tuple[Evidence, ...] = field(repr=False)
    rechecked: int  # slices run again in fp32, because the call was close
    provenance: Provenance = field(repr=False)
    timings: Timings = field(repr=False)
    prepared: Prepared = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with null for NaN and no images."""
        names = "label", "reason", "score", "evidence", "rechecked", "provenance", "timings"
        return document(self, *names, case=self.prepared.facts)
