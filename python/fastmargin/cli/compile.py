"""Build a model's TensorRT engines for this GPU, and make engine auto use the fastest."""

import argparse
import dataclasses

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_weights(parser, of_model=True)
    common.add_json(parser)
    common.add_computing(parser, engine=False)
    parser.epilog = "Give the --precision in which you will classify."


def run(arguments: argparse.Namespace) -> int:
    model = common.load_model(arguments)
    import torch

    from fastmargin.duv.compiling import compile_engines

    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    trials = compile_engines(model, arguments.device, arguments.precision)
    width = max(len(trial.network) for trial in trials)
    for trial in trials:
        outcome = f"failed: {trial.failure}"
        if trial.failure is None:
            outcome = f"{trial.images_per_s:9,.0f} images/s  error {trial.error:.1e}"
        mark = "  chosen" if trial.chosen else ""
        line = f"{trial.network:{width}}  {trial.engine:8} {trial.precision:4}  {outcome}{mark}"
        common.show(arguments, dataclasses.asdict(trial), line)
    return int(any(trial.failure for trial in trials))
