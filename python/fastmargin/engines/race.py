"""Builds, checks and times a plan and its rivals on this GPU."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from fastmargin.engines import compiled
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.engine import Engine
from fastmargin.engines.graphs import Replay, building, own_stream
from fastmargin.engines.plan import Plan
from fastmargin.engines.reference import Reference
from fastmargin.errors import ComputeError, DeviceError

_ROUNDS = 15


@dataclass(frozen=True)
class Trial:
    network: str
    engine: str
    precision: str
    images_per_s: float | None  # over one batch of each size that the pipeline uses
    error: float | None  # relative, from plain torch on the CPU
    failure: str | None  # why it has no figures, and is not used
    chosen: bool  # by engine "auto", from now on


def race(
    reference: Reference, plan: Plan, sizes: Sequence[int], calibration: Calibration | None
) -> list[Trial]:
    """Keeps the times, by which `compiled.fastest` chooses."""
    batch = max(sizes)
    figures: dict[Plan, tuple[float | None, float | None, str | None]] = {}
    for each in compiled.candidates(plan):
        entry = compiled.Entry(reference, each, batch, calibration)
        entry.keep_seconds(entry.seconds())  # an unwritable cache fails before the long work
        try:
            with building(plan.device):
                engine = Engine(reference, each, calibration, batch)
                seconds = _time(Replay(engine, sizes, own_stream(engine), search=True))
        except (DeviceError, ComputeError) as error:
            entry.discard()
            figures[each] = None, None, str(error)
        else:
            entry.keep_seconds(seconds)
            figures[each] = sum(sizes) / seconds, engine.error, None
    best = compiled.fastest(reference, plan, batch, calibration)
    return [
        Trial(reference.name, each.engine, each.precision, *found, each == best and not found[2])
        for each, found in figures.items()
    ]


def _time(replay: Replay) -> float:
    seconds = []
    with torch.cuda.stream(replay.stream):
        for _ in range(_ROUNDS):
            start = time.perf_counter()
            for size in replay.sizes:
                replay(size)
            replay.stream.synchronize()
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)
