"""Where the time went."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Timings:
    """Seconds. Stages overlap, and add up over threads, so their sum may exceed the total."""

    read_s: float = 0  # opening and waiting for the decoder
    upload_s: float = 0  # staging and copying to the GPU
    scan_s: float = 0
    gather_s: float = 0
    features_s: float = 0
    trees_s: float = 0
    importance_s: float = 0
    fusion_s: float = 0
    recheck_s: float = 0  # all the steps of a close call's second look, in fp32
    total_s: float = 0  # by the wall clock, on warm engines


class Stopwatch:
    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._seconds = dataclasses.asdict(Timings())
        self._lock = threading.Lock()

    def add(self, stage: str, seconds: float) -> None:
        with self._lock:
            self._seconds[f"{stage}_s"] += seconds

    @contextlib.contextmanager
    def stage(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(stage, time.perf_counter() - start)

    def timings(self) -> Timings:
        return Timings(**self._seconds | {"total_s": time.perf_counter() - self._started})
