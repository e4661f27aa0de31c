"""The hardware and the libraries that a figure or a fault belongs to."""

import contextlib
import platform
import re
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from fastmargin import ops
from fastmargin.duv.classifier import versions


@dataclass(frozen=True)
class Machine:
    system: str
    python: str
    processor: str
    cores: int  # logical
    memory_mb: int
    isa: str
    gpus: tuple[str, ...]
    versions: dict[str, str]


def describe_machine() -> Machine:
    return Machine(
        system=platform.platform(),
        python=platform.python_version(),
        processor=_processor(),
        cores=psutil.cpu_count(),
        memory_mb=psutil.virtual_memory().total >> 20,
        isa=ops.active_isa(),
        gpus=tuple(map(_gpu, range(torch.cuda.device_count() * torch.cuda.is_available()))),
        versions=versions(),
    )


def _processor() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def _gpu(index: int) -> str:
    gpu = torch.cuda.get_device_properties(index)
    return f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}, {gpu.total_memory >> 20:,} MiB"
