"""One contender's measurement, in a process of its own so that its start and memory are its own.

Nothing heavy is imported before a contender asks for it.
"""

import contextlib
import dataclasses
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import psutil

import fastmargin as fm

OURS = "fastmargin"
LEAST_ROUNDS = 3
P99_ROUNDS = 100  # with fewer, the 99th percentile is only the slowest round
# The files in a trial's folder.
MODEL, FEATURES, IMPORTANCE, TREES, PIXELS = "model", "features", "importance", "trees", "slide.npy"


@dataclass(frozen=True)
class Trial:
    name: str
    file: str | None  # the slide, or None for the array in the folder
    rounds: int | None
    seconds: float  # to fill with rounds, where their number is not given
    reading: dict[str, Any]  # options of `classify`
    compute: dict[str, Any]  # options of `Classifier`, with the device by name
    networks: tuple[str, str]
    patch_size: int
    start_only: bool = False


@dataclass(frozen=True)
class Figures:
    name: str
    engine: str
    precision: str
    patches: int
    cold_start_s: float  # from launching Python to the first verdict
    rounds: int
    median_s: float
    p99_s: float | None  # None under P99_ROUNDS
    slowest_s: float
    slides_per_s: float  # one after another
    patches_per_s: float
    peak_memory_mb: int  # of the whole process, in MiB
    peak_gpu_memory_mb: int | None  # that torch reserved
    latencies_s: list[float] = field(repr=False)
    # Only fastmargin has the rest.
    first_start_s: float | None = None  # on a CPU, with no networks in the cache
    stages_s: dict[str, float] | None = None  # medians; stages overlap, and add up over threads
    rechecked: int | None = None
    many_slides_per_s: float | None = None  # through classify_many


class TrialError(fm.FastMarginError):
    """The contender did not finish."""


def run_trial(trial: Trial, folder: Path) -> Figures:
    if not trial.name.startswith(OURS) or trial.compute["device"] != "cpu":
        return _launch(trial, folder)  # a GPU needs the user's cache, for compiled engines
    cache = {"FASTMARGIN_CACHE": str(folder / f"{trial.name} cache")}
    first = _launch(dataclasses.replace(trial, start_only=True), folder, **cache)
    return dataclasses.replace(_launch(trial, folder, **cache), first_start_s=first.cold_start_s)


def _launch(trial: Trial, folder: Path, **environment: str) -> Figures:
    answer = folder / f"{trial.name}.json"
    command = [sys.executable, "-P", "-m", __name__, str(folder), str(answer), repr(time.time())]
    done = subprocess.run(
        command, input=msgspec.json.encode(trial), capture_output=True, env=os.environ | environment
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        cause = said[-1] if said and done.returncode > 0 else "it was killed, perhaps for memory"
        raise TrialError(f"{trial.name} did not run: {cause}")
    return msgspec.json.decode(answer.read_bytes(), type=Figures)


def measure(trial: Trial, folder: Path, launched_s: float) -> Figures:
    start_s = time.time()
    image = trial.file or np.load(folder / PIXELS)
    launched_s += time.time() - start_s  # a caller would have the array already
    return (_ours if trial.name.startswith(OURS) else _peer)(trial, folder, image, launched_s)


def _ours(trial: Trial, folder: Path, image: Any, launched_s: float) -> Figures:
    with fm.Classifier(folder / MODEL, **trial.compute) as classifier:
        result = classifier.classify(image, **trial.reading)
        cold_s, timings = time.time() - launched_s, []
        made = result.provenance
        found = trial, made.engine, made.precision, len(result.patches), cold_s
        if trial.start_only:
            return _figures(*found, [result.timings.total_s])
        latencies = _rounds(
            lambda: timings.append(classifier.classify(image, **trial.reading).timings), trial
        )
        figures = _figures(*found, latencies)

        count = max(LEAST_ROUNDS + 1, len(latencies) // 2)
        start_s = time.perf_counter()
        for _ in classifier.classify_many([image] * count, **trial.reading):
            pass
        many_s = (time.perf_counter() - start_s) / count
    stages = [stage for stage in vars(result.timings) if stage != "total_s"]
    return dataclasses.replace(
        figures,
        stages_s={
            stage.removesuffix("_s"): statistics.median(vars(each)[stage] for each in timings)
            for stage in stages
        },
        rechecked=result.rechecked,
        many_slides_per_s=1 / many_s,
    )


def _peer(trial: Trial, folder: Path, image: Any, launched_s: float) -> Figures:
    import cv2
    import torch
    import xgboost

    from fastmargin.bench import peers

    if threads := trial.compute["threads"]:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    features, importance = trial.networks
    peer = getattr(peers, trial.name)(
        peers.load_network(features, (folder / FEATURES).read_bytes(), features_only=True),
        peers.load_network(importance, (folder / IMPORTANCE).read_bytes(), features_only=False),
        xgboost.Booster(model_file=bytearray((folder / TREES).read_bytes())),
        trial.compute["device"],
        trial.patch_size,
    )

    def classify() -> None:
        peer(peers.read_image(image) if trial.file else image)

    classify()
    cold_s = time.time() - launched_s
    return _figures(trial, "torch", peer.precision, peer.patches, cold_s, _rounds(classify, trial))


def _rounds(classify: Callable[[], object], trial: Trial) -> list[float]:
    """Each call ends with its verdict on the host, so a GPU needs no further waiting for."""
    latencies: list[float] = []
    end_s = time.perf_counter() + (0 if trial.rounds else trial.seconds)
    while len(latencies) < (trial.rounds or LEAST_ROUNDS) or time.perf_counter() < end_s:
        start_s = time.perf_counter()
        classify()
        latencies.append(time.perf_counter() - start_s)
    return latencies


def percentile_99(latencies: list[float]) -> float | None:
    """A time that was really measured, and that at least 99 % of the rounds kept to."""
    if len(latencies) < P99_ROUNDS:
        return None
    return float(np.quantile(latencies, 0.99, method="higher"))


def _figures(
    trial: Trial, engine: str, precision: str, patches: int, cold_s: float, latencies: list[float]
) -> Figures:
    import torch

    device, mean_s = trial.compute["device"], statistics.mean(latencies)
    return Figures(
        name=trial.name,
        engine=engine,
        precision=precision,
        patches=patches,
        cold_start_s=cold_s,
        rounds=len(latencies),
        median_s=statistics.median(latencies),
        p99_s=percentile_99(latencies),
        slowest_s=max(latencies),
        slides_per_s=1 / mean_s,
        patches_per_s=patches / mean_s,
        peak_memory_mb=_peak_bytes() >> 20,
        peak_gpu_memory_mb=None
        if device == "cpu"
        else torch.cuda.max_memory_reserved(device) >> 20,
        latencies_s=latencies,
    )


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    # On Linux, getrusage would give the parent's peak where that is higher.
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes, on macOS


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Trial)
    try:
        found = measure(asked, Path(sys.argv[1]), float(sys.argv[3]))
    except fm.FastMarginError as error:
        sys.exit(str(error))
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(found))
