"""What the sister pipelines' benchmarks share."""

import dataclasses
import functools
import subprocess
import sys

import pytest
import safetensors.torch

from fastmargin.learning import rounding
from fastmargin.learning.trainer import Trainer

# The child reads its own high-water mark: getrusage would give it the parent's, if that is higher.
_COMMAND = """
from fastmargin.cli import program
try:
    program()
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def time_command(benchmark, note, *words):
    """A new process, with its imports, and any network in the cache. Gives what it printed."""
    command = [sys.executable, "-c", _COMMAND, *map(str, words), "--overwrite"]
    run = functools.partial(subprocess.run, command, capture_output=True, text=True)
    done = benchmark.pedantic(run, warmup_rounds=int("-m" in words))
    if done.returncode:
        pytest.fail(done.stderr)
    printed, peak = done.stdout.rstrip().rsplit("\n", 1)
    note(f"peak memory {int(peak) * 1024 / 1e9:.2f} GB")
    return printed


def as_if_trained(kind, model, inputs):
    """Sure of its first class, so that no call is close, and calibrated as `train` would.

    A close call is made again in fp32. `inputs` are groups: one to calibrate on, then 100 or more.
    """
    weights = safetensors.torch.load(model.weights)
    last = [name for name in weights if name.endswith("bias") and len(weights[name]) <= 4]
    weights[max(last)][0] += 4
    model = dataclasses.replace(model, weights=safetensors.torch.save(weights))
    trainer = Trainer(None, "auto", "auto", None, False)
    return rounding.with_rounding(kind, model, inputs[0], inputs[1:], trainer)
